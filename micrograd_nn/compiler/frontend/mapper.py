"""A function of one row of data, compiled to run on many.

>>> X = np.array([[1.0, 2.0], [3.0, 4.0]])
>>> Mapper(lambda row: [row[0] * row[1]], X)(X).tolist()
[[2.0], [12.0]]
"""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from ...graph import view
from ..llvm import machine
from ..row_map import RowMap
from .trace import Body, Trace, collector_paused, trace

Table = NDArray[np.float64]


def examples(*tables: Table, extra: Sequence[float] = ()) -> list[list[float]]:
    """The first row and the last."""
    ends = [0, -1][: len(tables[0])]
    return [[*chain.from_iterable(t[end].tolist() for t in tables), *extra] for end in ends]


class Mapper:
    """A function of one row of the tables, compiled to run on many while `trace.holds()`."""

    def __init__(self, body: Body, *tables: Table, last: Trace | None = None) -> None:
        machine.host()
        with collector_paused():
            self.trace = trace(body, examples(*tables), last=last)
            self._map = RowMap(self.trace.program)
        self._body, self._captured = body, self.trace.lowering.captured

    def __call__(self, *tables: Table) -> Table:
        """The outputs for each row of the tables, side by side."""
        shared = np.fromiter(map(view.data, self._captured), float, len(self._captured))
        return self._map(tables, shared)[0]
