"""The loop over rows, for `jit`, `predict` and `fit` alike.

Threads share it by taking some of the rows each, in a replica of the loop's memory.

>>> loop = RowLoop(Plan(), tables=1)
>>> [step.kernel[0].__name__ for step in loop.steps(Body(0, [], []), range(0), range(0), parts=2)]
['share', 'spans']
"""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..llvm import drivers
from ..llvm.drivers import INTERLEAVED, Span
from ..runtime.plan import Plan, Step
from ..runtime.workspace import Array, Workspace
from .tiles import Body


class RowLoop:
    """Its memory starts here. Reserve its captured numbers next, and then the rest."""

    def __init__(self, plan: Plan, tables: int, is_training: bool = False) -> None:
        self._plan, self._is_training = plan, is_training
        self.job = plan.reserve(ctypes.sizeof(drivers.Job) // 8)
        self.arrays = plan.add_arrays(1 + tables)  # the results, and then the tables

    def steps(self, body: Body, captured: range, sums: range, parts: int = 1) -> list[Step]:
        """They add to the sums, once the body's prologue has run."""
        plan, outputs = self._plan, body.outputs
        width = plan.width if plan.tile > 1 else 1
        kernel = drivers.tiles, width, min(len(outputs), INTERLEAVED + 1), self._is_training
        form = self.job, plan.tile, body.inputs, outputs.start, len(outputs), len(self.arrays) - 1
        first, *others = (
            Step(kernel, drivers.Tiles(*form, part, parts), [body.steps], self.arrays)
            for part in range(parts)
        )
        if not others:
            return [first]
        shares, offsets = [first], plan.replicate(self.job, len(others))
        for step, offset in zip(others, offsets, strict=True):
            copy = plan.spans("copy", Span(self.job, self.job - offset, captured.stop - self.job))
            own = [copy, clearing(plan, sums), *body.prologue, step]
            shares.append(Step((drivers.in_replica,), [offset], [own]))
        totals = (Span(sums.start, sums.start + offset, len(sums)) for offset in offsets)
        return [plan.together(shares), plan.spans("add", *totals)]

    def give(self, space: Workspace, tables: Sequence[Array], columns: int) -> None:
        """It is the one check between a caller and raw memory."""
        if not all(x.dtype == np.float64 and x.flags.aligned and x.ndim == 2 for x in tables):
            raise ValueError("compiled code needs tables of float64")
        if len(set(map(len, tables))) != 1 or sum(x.shape[1] for x in tables) != columns:
            raise ValueError(f"this code needs tables of one length, with {columns} columns in all")
        for place, table in zip(self.arrays[1:], tables, strict=True):
            space.arrays[place] = table


def clearing(plan: Plan, numbers: range) -> Step:
    return plan.spans("clear", Span(numbers.start, 0, len(numbers)))


def copying(plan: Plan, start: int, sources: Any) -> list[Step]:
    """Lay the numbers at these addresses side by side from `start`."""
    firsts = np.flatnonzero(np.diff(sources, prepend=-2) != 1)
    spans = np.column_stack([start + firsts, sources[firsts], np.diff(firsts, append=len(sources))])
    return [plan.spans("copy", *spans.tolist())] if len(sources) else []
