"""Steps for a group of per-row weighted sums. Those that share their inputs are a matrix product.

>>> product = Product(terms=[7, 0], units=[Unit(result=1, bias=2, weights=3)])
>>> product_step(Plan(), [product], 1, Form(shared=True, zero_safe=False)).table
[6, 11, 0, 0, 7, 0, 4, 6, 1, 2, 3]
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, repeat
from operator import sub
from typing import NamedTuple

from ... import ops
from ...graph import view
from ..llvm import machine
from ..llvm.matmul import BLOCK, Block, Form, Lanes, Unit, products
from ..llvm.tables import Table
from ..passes.fuse import Fused
from ..program import Program
from ..runtime.plan import Plan, Step, padded
from .addresses import Addresses


class Product(NamedTuple):
    terms: list[int]  # input, column, input, column...
    units: Sequence[Sequence[int]]  # each a Unit, and then its extras


def _taken_apart(program: Program, node: int) -> tuple[Form, view.Terms[int], Sequence[int]]:
    """A sum's form, its terms, and the other operands of its epilogue."""
    op, args = program.nodes[node]
    epilogue, start, stop = ops.detach, 0, len(args)
    if isinstance(op, Fused):
        epilogue, start, stop, op = op.outer, op.position, op.position + op.arity, op.inner
    extras = args[:start] + args[stop:]
    form = Form(args[start] not in program.per_row, op is ops.chain, epilogue, start, len(extras))
    return form, view.terms(args[start:stop]), extras


def matrix_steps(addresses: Addresses, group: list[int]) -> list[Step]:
    plan, of, spelled_out = addresses.plan, addresses.of, addresses.program.spelled_out
    kinds: dict[tuple[int, ...], int] = {}  # the ways in which weights are spaced, numbered
    kind_of: dict[Sequence[int], int] = {}  # of each list of weights, as it may be used again
    alike = defaultdict(list)  # sums of the same inputs, whose weights are spaced in the same way
    for node in group:
        form, (weights, inputs, bias), extras = _taken_apart(addresses.program, node)
        if weights not in kind_of:
            places = of(spelled_out(weights))
            columns = tuple(map(sub, places, repeat(places[0])))
            kind_of[weights] = kinds.setdefault(columns, len(kinds))
        alike[inputs, kind_of[weights]].append(of([*Unit(node, bias, weights[0]), *extras]))
    steps, spacing = [], list(kinds)
    light: dict[int, list[Product]] = {BLOCK: [], 1: []}
    for (inputs, kind), units in alike.items():
        terms = list(chain.from_iterable(zip(of(spelled_out(inputs)), spacing[kind], strict=True)))
        count = BLOCK if form.shared and len(units) > 2 else 1
        parts = plan.split(units, len(units) * len(spacing[kind]) * plan.tile, count)
        if len(parts) > 1:
            shares = [product_step(plan, [Product(terms, part)], count, form) for part in parts]
            steps.append(plan.together(shares))
        else:
            light[count].append(Product(terms, units))
    return steps + [product_step(plan, own, count, form) for count, own in light.items() if own]


def product_step(
    plan: Plan, matrices: list[Product], count: int, form: Form, lanes: int = 0
) -> Step:
    """The matrices' units, `count` at a time, on so many lanes or else on the rows in flight."""
    depth = machine.host().depth if count > 1 else 4
    turns, rest = divmod(padded(lanes or plan.tile, plan.width) // plan.width, depth)
    if turns and (depth, rest) == (3, 1):  # with one vector, each addition waits for the last
        turns, rest = turns - 1, 2
    table = Table()
    table.put(Lanes(turns * depth * plan.width, lanes))
    for terms, units in matrices:
        block = Block(*table.put(terms))
        units = [*units, *[units[-1]] * (-len(units) % count)]  # doing one twice is harmless
        for i in range(0, len(units), count):
            table.add(block, *units[i : i + count])
    return Step((products, count, plan.width, (depth * bool(turns), rest), form), table.numbers())
