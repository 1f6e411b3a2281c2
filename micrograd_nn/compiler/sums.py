"""Steps that add up products over the rows of a batch: parameters' gradients, and the loss.

Terms that share a gradient and aim at neighbouring targets form a row of an outer product.
Rows with the same inputs form a matrix, and a matrix used several times is summed in one go.

>>> list(_runs([4, 5, 6, 9, 10]))
[(0, 3), (3, 5)]
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from . import kernels, machine, team
from .kernels import BLOCK
from .loops import Scheduler
from .plan import Step, Sums


def _runs(numbers: Sequence[int]) -> Iterator[tuple[int, int]]:
    """Where each run of consecutive numbers starts and stops."""
    breaks = np.flatnonzero(np.diff(numbers) != 1) + 1
    return pairwise([0, *breaks.tolist(), len(numbers)])


def sum_steps(scheduler: Scheduler, sums: Sums, guarded: bool) -> list[Step]:
    """Each b must differ by row, and the graph must already have its 0 and 1 spread out."""
    graph, plan, at = scheduler.graph, scheduler.plan, scheduler.at
    zeros, ones, one = at([graph.spread(graph.zero), graph.spread(graph.one), graph.one])
    singles: Any = defaultdict(list)  # (a, b) -> target, factor, target, factor...
    by_gradient = defaultdict(list)
    for target, a, b in zip(*sums, strict=True):
        if a in graph.by_row or not graph.vectors:
            by_gradient[b].append((target, a))
        else:
            singles[ones, scheduler.address[b]] += target, scheduler.address[a]
    rows = defaultdict(list)  # (first target, length) -> (gradient, inputs) for each use
    for b, terms in by_gradient.items():
        targets, inputs = zip(*sorted(terms), strict=True)
        for start, stop in _runs(targets) if len(targets) > 1 else [(0, 1)]:
            rows[targets[start], stop - start].append((b, inputs[start:stop]))
    matrices = defaultdict(list)  # inputs of each use -> (first target, gradient of each use)
    for (first, _), uses in rows.items():
        gradients, inputs = zip(*uses, strict=True)
        matrices[inputs].append((first, at(gradients)))

    size = machine.host().depth // 2 * 2
    steps: list[Step] = []
    for inputs, units in matrices.items():
        columns = len(inputs[0])
        if columns < 2 or columns * len(units) < 4:
            for first, gradients in units:
                for gradient, own in zip(gradients, inputs, strict=True):
                    for k, x in enumerate(at(own)):
                        singles[x, gradient] += first + k, one
            continue
        # The last block of a row overlaps the one before, or else whatever follows a short row.
        cut = columns // BLOCK * BLOCK or columns
        padded = [at(own[:cut]) + [zeros] * (-columns % BLOCK) + at(own[cut:]) for own in inputs]
        blocks = [x for k in range(0, columns, BLOCK) for own in padded for x in own[k : k + BLOCK]]
        apart = (np.diff(sorted(first for first, _ in units)) >= max(columns, BLOCK)).all()
        cost = len(units) * len(inputs) * columns * plan.tile if apart else 0
        if len(units) % size:
            spare = plan.reserve(columns + BLOCK)
            units += [(spare, [zeros] * len(inputs))] * (-len(units) % size)
        kernel = (kernels.outer, size, plan.width, guarded)
        tables = [
            _outer_table(part, size, columns, blocks) for part in team.split(units, cost, size)
        ]
        steps.append(plan.together([(kernel, table) for table in tables]))
    if singles:
        end = 1 + 4 * len(singles)
        table, pairs = [end], list[int]()
        for factors, own_pairs in singles.items():
            table += *factors, end + len(pairs), end + len(pairs) + len(own_pairs)
            pairs += own_pairs
        steps.append(((kernels.totals, plan.width, guarded), table + pairs))
    return steps


def _outer_table(units: list[Any], size: int, columns: int, inputs: list[int]) -> list[int]:
    table = list(inputs)
    for i in range(0, len(units), size):
        firsts, gradients = zip(*units[i : i + size], strict=True)
        table += *firsts, *(g for use in zip(*gradients, strict=True) for g in use)
    return [len(units[0][1]), columns, 4 + len(inputs), 4 + len(table), *table]
