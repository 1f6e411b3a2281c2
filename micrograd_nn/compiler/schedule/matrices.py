"""Steps for a group of per-row weighted sums. Those that share their inputs are a matrix product.

>>> product = Product(terms=[7, 0], units=[Unit(result=1, bias=2, weights=3)])
>>> product_step([product], 1, Form(shared=True, guarded=False)).table
[4, 10, 7, 0, 2, 4, 1, 1, 2, 3]
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ... import ops
from ...core import view
from ..llvm import machine
from ..llvm.products import BLOCK, Block, Form, Unit, products
from ..llvm.tables import Table
from ..passes.fuse import Fused
from ..program import Program
from ..runtime.plan import Step
from .addresses import Addresses


class Product(NamedTuple):
    terms: list[int]  # input, column, input, column...
    units: Sequence[Sequence[int]]  # each a Unit, and then its extras
    lanes: int = 1


def taken_apart(program: Program, node: int) -> tuple[Form, view.Terms[int], Sequence[int]]:
    """A sum's form, its terms, and the other operands of the operation that finishes it."""
    op, args = program.nodes[node]
    finish, start, stop = ops.detach, 0, len(args)
    if isinstance(op, Fused):
        finish, start, stop, op = op.outer, op.position, op.position + op.arity, op.inner
    extras = args[:start] + args[stop:]
    form = Form(args[start] not in program.per_row, op is ops.chain, finish, start, len(extras))
    return form, view.terms(args[start:stop]), extras


def matrix_steps(addresses: Addresses, group: list[int]) -> list[Step]:
    plan, of = addresses.plan, addresses.of
    alike = defaultdict(list)  # sums of the same inputs, whose weights are spaced in the same way
    for node in group:
        form, (weights, inputs, bias), extras = taken_apart(addresses.program, node)
        places = np.array(of(weights))
        unit = (*Unit(*of([node, bias, weights[0]])), *of(extras))
        alike[inputs, (places - places[0]).astype(np.int64).tobytes()].append(unit)
    steps = []
    light: dict[int, list[Product]] = {BLOCK: [], 1: []}
    for (inputs, columns), units in alike.items():
        terms = np.column_stack([of(inputs), np.frombuffer(columns, np.int64)]).ravel().tolist()
        count = BLOCK if form.shared and len(units) > 2 else 1
        parts = plan.split(units, len(units) * len(inputs) * plan.tile, count)
        if len(parts) > 1:
            shares = [product_step([Product(terms, part)], count, form) for part in parts]
            steps.append(plan.together(shares))
        else:
            light[count].append(Product(terms, units))
    return steps + [product_step(own, count, form) for count, own in light.items() if own]


def product_step(matrices: list[Product], count: int, form: Form) -> Step:
    """The matrices' units, `count` at a time."""
    table, host = Table(), machine.host()
    for terms, units, lanes in matrices:
        block = Block(*table.put(terms), lanes)
        units = [*units, *[units[-1]] * (-len(units) % count)]  # doing one twice is harmless
        for i in range(0, len(units), count):
            table.add(block, *units[i : i + count])
    return Step((products, count, host.width, host.depth, form), table.numbers())
