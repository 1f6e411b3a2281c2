"""A function of one row of data, compiled to run on many.

>>> X = np.array([[1.0, 2.0], [3.0, 4.0]])
>>> Mapper(lambda row: [row[0] * row[1]], X)(X).tolist()
[[2.0], [12.0]]
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...graph import view
from ..llvm import machine
from ..program import Program
from ..row_pass import RowPass
from ..runtime.plan import Plan, cached
from ..runtime.runner import Bind, NotFinite, Runner
from ..runtime.workspace import Workspace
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
            self._runner = Runner(partial(_plan, self.trace.program, len(tables)))
        self._body, self._captured = body, self.trace.lowering.captured

    def __call__(self, *tables: Table) -> Table:
        """The outputs for each row of the tables, side by side."""
        shared = np.fromiter(map(view.data, self._captured), float, len(self._captured))
        outputs: Table = self._runner.run((tables, shared))
        return outputs


def _plan(program: Program, tables: int, zero_safe: bool) -> tuple[Plan, Bind]:
    """It is one pass over the rows, with no update."""

    def build() -> tuple[Plan, Bind]:
        over_rows = RowPass(plan := Plan(), program, tables, 0, zero_safe)
        plan.compile()
        return plan, partial(_bind, over_rows)

    return cached(("rows", program.key(), tables, zero_safe), build)


def _bind(over_rows: RowPass, space: Workspace) -> Callable[[Any], Table]:
    captured = space.work[over_rows.captured.start : over_rows.captured.stop]

    def call(arguments: Any) -> Table:
        tables, captured[:] = arguments
        outputs = over_rows.give(space, tables)
        space.run()
        space.arrays[:] = [None] * len(space.arrays)
        if len(over_rows.checks) and np.isnan(space.work[over_rows.checks]).any():
            raise NotFinite
        return outputs

    return call
