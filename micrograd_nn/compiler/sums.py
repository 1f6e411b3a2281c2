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

from . import kernels, machine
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

    size, spare = machine.host().depth, 0
    steps: list[Step] = []
    for inputs, units in matrices.items():
        columns = len(inputs[0])
        if columns < 2 or columns * len(units) < 4:
            for first, gradients in units:
                for gradient, own in zip(gradients, inputs, strict=True):
                    for k, x in enumerate(at(own)):
                        singles[x, gradient] += first + k, one
            continue
        padded = [at(own) + [zeros] * (-columns % BLOCK) for own in inputs]
        table = [x for k in range(0, columns, BLOCK) for own in padded for x in own[k : k + BLOCK]]
        first_block = 4 + len(table)
        if len(units) % size:
            spare = plan.reserve(columns + BLOCK)
        units += [(spare, [zeros] * len(inputs))] * (-len(units) % size)
        for i in range(0, len(units), size):
            firsts, gradients = zip(*units[i : i + size], strict=True)
            table += *firsts, *(g for use in zip(*gradients, strict=True) for g in use)
        header = [len(inputs), columns, first_block, 4 + len(table)]
        steps.append(((kernels.outer, size, plan.width, guarded), header + table))
    if singles:
        end = 1 + 4 * len(singles)
        table, pairs = [end], list[int]()
        for factors, own_pairs in singles.items():
            table += *factors, end + len(pairs), end + len(pairs) + len(own_pairs)
            pairs += own_pairs
        steps.append(((kernels.totals, plan.width, guarded), table + pairs))
    return steps
