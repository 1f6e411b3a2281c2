"""Steps for a group of weighted sums. Those that share their inputs are a matrix product.

>>> _table([([7, 0], [(1, 2, 3)])], size=1)
[6, 6, 8, 1, 2, 3, 7, 0]
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any

import numpy as np

from . import kernels, machine, team
from .kernels import BLOCK
from .plan import Plan, Step
from .products import Graph

Matrix = tuple[list[int], list[Any]]  # its (input, column)s; its (result, bias, row, extras...)s


def product_steps(
    graph: Graph, plan: Plan, at: Callable[[Iterable[int]], list[int]], group: list[int]
) -> list[Step]:
    """`at` gives the addresses of nodes."""
    alike = defaultdict(list)  # sums of the same inputs, whose weights are spaced in the same way
    for node in group:
        product = graph.as_product(node)
        assert product
        form, args, extras = product
        n = len(args) // 2
        weights = np.array(at(args[:n]), np.int64)
        unit = at([node, args[-1], args[0], *extras])
        alike[args[n:-1], (weights - weights[0]).tobytes()].append(unit)
    width, rows = (plan.width, plan.tile) if group[0] in graph.by_row else (1, 1)

    def step(matrices: list[Matrix], size: int) -> Step:
        return (kernels.products, size, width, machine.host().depth, *form), _table(matrices, size)

    steps = []
    light: dict[int, list[Matrix]] = {BLOCK: [], 1: []}
    for (inputs, columns), units in alike.items():
        pairs = np.column_stack([at(inputs), np.frombuffer(columns, np.int64)]).ravel().tolist()
        size = BLOCK if form[0] and len(units) > 2 else 1
        parts = team.split(units, len(units) * len(inputs) * rows, size)
        if len(parts) > 1:
            steps.append(plan.together([step([(pairs, part)], size) for part in parts]))
        else:
            light[size].append((pairs, units))
    return steps + [step(matrices, size) for size, matrices in light.items() if matrices]


def _table(matrices: list[Matrix], size: int) -> list[int]:
    end = 1 + sum(-(-len(units) // size) * (2 + len(units[0]) * size) for _, units in matrices)
    blocks, pairs = [end], list[int]()
    for own_pairs, units in matrices:
        first = end + len(pairs)
        pairs += own_pairs
        units = units + units[-1:] * (-len(units) % size)  # doing the last one twice is harmless
        for i in range(0, len(units), size):
            blocks += first, end + len(pairs), *chain(*zip(*units[i : i + size], strict=True))
    return blocks + pairs
