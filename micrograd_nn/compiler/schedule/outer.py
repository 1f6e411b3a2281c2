"""Steps that add gradient * input, summed over the rows of a tile, to a matrix of sums.

With rows in the lanes, each sum ends by adding up its lanes. Where that would take longer than
transposing the inputs, the matrix's columns go in the lanes instead.

>>> from ..program import Program
>>> addresses = Addresses(Program(0, []), Plan(), captured=[])
>>> addresses.plan.tile = 8
>>> rows = [Row(target=100 + 17 * i, gradients=(i,)) for i in range(16)]
>>> [step.kernel[0].__name__ for step in outer_steps(addresses, (range(17),), rows, False)]
['transpose', 'products', 'outer']
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from ... import ops
from ..llvm import machine, sums
from ..llvm.matmul import BLOCK, Form, Unit
from ..llvm.tables import Table
from ..runtime.plan import Plan, Step, padded
from .addresses import Addresses
from .matrices import Product, product_step

Inputs = Sequence[Sequence[int]]  # for each use of the matrix, one for each column

_TALL = 8  # rows of a matrix, enough to pay for transposing its inputs
_PANEL = 2048  # numbers of the transposed inputs that are used together, and fit the L1 cache


class Row(NamedTuple):
    """A row of the matrix."""

    target: int
    gradients: Sequence[int]  # one for each use


def outer_steps(
    addresses: Addresses, inputs: Inputs, rows: list[Row], zero_safe: bool
) -> list[Step]:
    """The rows are in the order of their targets."""
    plan, columns = addresses.plan, len(inputs[0])
    apart = all(b.target - a.target >= max(columns, BLOCK) for a, b in pairwise(rows))
    cost = len(rows) * len(inputs) * columns * plan.tile if apart else 0  # else threads would race
    alone = len(plan.split(rows, cost, 1)) == 1  # or the transposed inputs would cross cores
    is_large = len(rows) >= max(_TALL, plan.tile / 4) and columns >= 2 * plan.width
    if not (alone and is_large and len(inputs) == 1):
        return [_rows_in_lanes(plan, inputs, rows, cost, zero_safe)]
    cut = columns // plan.width * plan.width
    steps = _columns_in_lanes(addresses, inputs[0][:cut], rows, zero_safe)
    if cut < columns:
        rest = [Row(target + cut, gradients) for target, gradients in rows]
        steps.append(_rows_in_lanes(plan, [inputs[0][cut:]], rest, 0, zero_safe))
    return steps


def _filled(plan: Plan, rows: list[Row], count: int, columns: int) -> list[Row]:
    """Up to a multiple of `count`, with rows whose sums go nowhere."""
    if not (missing := -len(rows) % count):
        return rows
    return rows + [Row(plan.reserve(columns + BLOCK), rows[0].gradients)] * missing


def _rows_in_lanes(plan: Plan, inputs: Inputs, rows: list[Row], cost: int, zero_safe: bool) -> Step:
    count, columns = machine.host().depth // 2 * 2, len(inputs[0])  # so many rows at once
    # The last block of a row overlaps the one before, or else whatever follows a short row.
    cut = columns // BLOCK * BLOCK or columns
    zeros = [plan.reserve(plan.tile)] * (-columns % BLOCK) if columns % BLOCK else []
    filled = [[*own[:cut], *zeros, *own[cut:]] for own in inputs]
    blocks = [x for k in range(0, columns, BLOCK) for own in filled for x in own[k : k + BLOCK]]
    parts = []
    for part in plan.split(_filled(plan, rows, count, columns), cost, count):
        table = Table()
        table.put([*sums.Matrix(len(inputs), columns), *blocks])
        for i in range(0, len(part), count):
            targets, gradients = zip(*part[i : i + count], strict=True)
            table.add(targets, *zip(*gradients, strict=True))
        parts.append(Step((sums.outer, count, plan.width, zero_safe), table.numbers()))
    return plan.together(parts)


def _columns_in_lanes(
    addresses: Addresses, inputs: Sequence[int], rows: list[Row], zero_safe: bool
) -> list[Step]:
    plan, table, zero = addresses.plan, Table(), addresses.at[addresses.zero]
    count = -(-len(inputs) * plan.tile // _PANEL)
    length = padded(-(-len(inputs) // count), machine.host().depth * plan.width)
    rows = _filled(plan, rows, BLOCK, len(inputs))
    panels = defaultdict(list)  # by their count of columns
    for first in range(0, len(inputs), length):
        own = inputs[first : first + length]
        start = plan.reserve(plan.tile * len(own))
        for k in range(0, len(own), plan.width):
            table.add((start + k, len(own)), own[k : k + plan.width])
        terms = [x for row in range(plan.tile) for x in (start + row * len(own), row)]
        units = [(*Unit(at + first, zero, g), at + first) for at, (g,) in rows]
        panels[len(own)].append(Product(terms, units))
    form = Form(True, zero_safe, ops.add, extras=1, over_rows=True)
    steps = [product_step(plan, products, BLOCK, form, lanes) for lanes, products in panels.items()]
    return [Step((sums.transpose, plan.width), table.numbers()), *steps]
