"""A step that adds gradient * input, summed over the rows of a tile, to a matrix of sums.

>>> rows = [Row(target=100 + 17 * i, gradients=(i,)) for i in range(16)]
>>> outer_step(Plan(), (range(17),), rows, zero_safe=False).kernel[0].__name__
'outer'
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from ..llvm import machine, sums
from ..llvm.matmul import BLOCK
from ..llvm.tables import Table
from ..runtime.plan import Plan, Step

Inputs = Sequence[Sequence[int]]  # for each use of the matrix, one for each column


class Row(NamedTuple):
    """A row of the matrix."""

    target: int
    gradients: Sequence[int]  # one for each use


def outer_step(plan: Plan, inputs: Inputs, rows: list[Row], zero_safe: bool) -> Step:
    """The rows are in the order of their targets."""
    count, columns = machine.host().depth // 2 * 2, len(inputs[0])  # so many rows at once
    apart = all(b.target - a.target >= max(columns, BLOCK) for a, b in pairwise(rows))
    cost = len(rows) * len(inputs) * columns * plan.tile if apart else 0  # else threads would race
    if missing := -len(rows) % count:  # add rows whose sums go nowhere
        rows = rows + [Row(plan.reserve(columns + BLOCK), rows[0].gradients)] * missing
    # The last block of a row overlaps the one before, or else whatever follows a short row.
    cut = columns // BLOCK * BLOCK or columns
    zeros = [plan.reserve(plan.tile)] * (-columns % BLOCK) if columns % BLOCK else []
    filled = [[*own[:cut], *zeros, *own[cut:]] for own in inputs]
    blocks = [x for k in range(0, columns, BLOCK) for own in filled for x in own[k : k + BLOCK]]
    parts = []
    for part in plan.split(rows, cost, count):
        table = Table()
        table.put([*sums.Matrix(len(inputs), columns), *blocks])
        for i in range(0, len(part), count):
            targets, gradients = zip(*part[i : i + count], strict=True)
            table.add(targets, *zip(*gradients, strict=True))
        parts.append(Step((sums.outer, count, plan.width, zero_safe), table.numbers()))
    return plan.together(parts)
