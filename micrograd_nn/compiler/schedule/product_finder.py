"""Find the matrix products among the sums of one level, in a program that has no rows.

A sum has two lists of factors. A family of sums that share those lists is a matrix product: the
same weights on several inputs, or the gradients of a matrix over its uses. The lists of one side
go in the lanes of a vector.

>>> dots = [Dot(0, a, b, 0) for a in [(1, 2), (3, 4)] for b in [(5, 6), (7, 8)]]
>>> [len(family) for family in _families([*dots, Dot(0, (9, 9), (9, 9), 0)])]
[4, 1]
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from ... import ops
from ...graph import walks
from ..llvm.matmul import BLOCK, Form, Unit
from ..runtime.plan import Step, padded
from .addresses import Addresses
from .matrices import Product, product_step

# Cycles, roughly, for a term in a reduction, a vector in a product, a number copied, and a step.
_REDUCTION, _PRODUCT, _COPY, _STEP = 1.5, 0.7, 0.9, 60


class Dot(NamedTuple):
    node: int
    a: Sequence[int]
    b: Sequence[int]
    bias: int


class ProductFinder:
    """`copy` lays numbers side by side, by a step of its own, and gives their place."""

    def __init__(
        self, addresses: Addresses, steps: list[Step], copy: Callable[[list[int]], int]
    ) -> None:
        self.addresses, self.steps, self.copy = addresses, steps, copy
        self.width = addresses.plan.width
        self._copies: dict[bytes, int] = {}

    def multiply(self, op: ops.Op, dots: list[Dot]) -> Iterator[tuple[Dot, int | None]]:
        """Each sum, with its address if a product has done all of it but the bias."""
        for family in _families(dots):
            yield from zip_longest(family, self._product(op, family) or ())

    def _product(self, op: ops.Op, family: list[Dot]) -> list[int] | None:
        """Each sum's address, or None if a product would be too slow."""
        budget = _REDUCTION * len(family) * len(family[0].a) - _STEP
        if len(family) == 1 or budget < _STEP:
            return None
        sides = [self._side([dot.a for dot in family]), self._side([dot.b for dot in family])]
        (units, unit_of), (lanes, lane_of) = min(
            sides, sides[::-1], key=lambda pair: self._cost(pair[0][0], pair[1][0])
        )
        if self._cost(units, lanes) > budget:
            return None
        if not _is_matrix(units):
            units = self._copied(units)
        if not _is_runs(lanes):
            lanes = self._copied(lanes.T).T
        stride = padded(len(lanes), self.width)
        start = self.addresses.plan.reserve(len(units) * stride)
        zero, firsts = self.addresses.at[self.addresses.zero], units[:, 0].tolist()
        records = [Unit(start + u * stride, zero, first) for u, first in enumerate(firsts)]
        terms = np.column_stack([lanes[0], units[0] - units[0, 0]]).ravel().tolist()
        count, form = BLOCK if len(units) > 2 else 1, Form(True, op is ops.chain)
        self.steps.append(
            product_step(self.addresses.plan, [Product(terms, records)], count, form, len(lanes))
        )
        return [start + u * stride + lane for u, lane in zip(unit_of, lane_of, strict=True)]

    def _side(self, lists: list[Sequence[int]]) -> tuple[Any, list[int]]:
        """The different lists as rows of addresses, in order, and which row each list is."""
        numbers: dict[Sequence[int], int] = {}
        which = [numbers.setdefault(factors, len(numbers)) for factors in lists]
        rows = np.array(list(map(self.addresses.of, numbers)))
        order = np.argsort(rows[:, 0], kind="stable")
        return rows[order], np.argsort(order)[which].tolist()

    def _cost(self, units: Any, lanes: Any) -> float:
        vectors = units.size * padded(len(lanes), self.width) / self.width
        copies = [units] * (not _is_matrix(units)) + [lanes.T] * (not _is_runs(lanes))
        new = [rows.size for rows in copies if rows.tobytes() not in self._copies]
        return float(_PRODUCT * vectors + _COPY * sum(new) + _STEP * len(new))

    def _copied(self, rows: Any) -> Any:
        """The addresses of a copy in which each row is a run."""
        if (key := rows.tobytes()) not in self._copies:
            self._copies[key] = self.copy(rows.ravel().tolist())
        return self._copies[key] + np.arange(rows.size).reshape(rows.shape)


def _is_matrix(rows: Any) -> bool:
    """Whether all rows are spaced alike."""
    return bool((rows - rows[:, :1] == rows[0] - rows[0, 0]).all())


def _is_runs(rows: Any) -> bool:
    """Whether each column lies side by side."""
    return bool((np.diff(rows, axis=0) == 1).all())


def _families(dots: list[Dot]) -> list[list[Dot]]:
    """The sums that are linked by sharing their lists."""
    numbers: dict[Any, int] = {}
    linked: dict[int, list[int]] = defaultdict(list)
    sums: dict[int, list[Dot]] = defaultdict(list)
    for dot in dots:
        a, b = numbers.setdefault(dot.a, len(numbers)), ~numbers.setdefault(dot.b, len(numbers))
        linked[a].append(b)
        linked[b].append(a)
        sums[a].append(dot)
    families = []
    for first in list(sums):
        if first in sums:
            reached = walks.upstream([first], linked.__getitem__)
            families.append([dot for side in reached for dot in sums.pop(side, ())])
    return families
