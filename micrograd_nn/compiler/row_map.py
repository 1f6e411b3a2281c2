"""Run a program on the rows of arrays: its outputs for each row, or their sums over the rows.

Memory does not grow with the rows, and the result does not depend on the number of threads.

>>> from .. import ops
>>> from .program import INPUT
>>> program = Program(2, [(INPUT, ())] * 2 + [(ops.mul, (0, 1))], outputs=[2, 2])
>>> each, sums = RowMap(program, summed=1)([np.array([[1.0, 2.0], [3.0, 4.0]])], shared=[])
>>> each.tolist(), sums.tolist()
([[2.0], [12.0]], [14.0])
"""

import math
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from .. import ops
from .passes.plain_products import with_nan_check
from .planner import plan_rows
from .program import Program
from .runtime import threads
from .runtime.workspace import Array, Workspace

_ROUND = 200_000_000  # operands between returns to Python, which is when Ctrl-C is heard
_WORTH_COPYING = 20_000  # numbers
_FEW = 200
_WORTH_THREADS = 4_000_000


class RowMap:
    """The program's inputs differ by row, and its last outputs are `summed` over the rows.

    Any number of threads may call it at once.
    """

    def __init__(self, program: Program, summed: int = 0) -> None:
        self._program, self._summed = program, summed
        operations = [program.nodes[node] for node in program.operations()]
        self._cost = 10 + 4 * program.inputs + sum(len(args) + op.cost for op, args in operations)
        # In a few operations, zero-safe products cost less than the NaN check would.
        fast = with_nan_check(program, checked=summed) if summed or self._cost > _FEW else None
        zero_safe = not fast and any(op is ops.chain for op, _ in operations)
        self._use(fast or program, zero_safe)

    def _use(self, program: Program, zero_safe: bool) -> None:
        checks = len(program.outputs) - len(self._program.outputs)
        idle: list[Workspace] = []
        self._current = plan_rows(program, self._summed + checks, zero_safe), zero_safe, idle

    def bind(self, rows: int, tables: Sequence[tuple[Any, int]]) -> Callable[..., Any]:
        """For one caller at a time: a function of a list of arguments, and of `shared`.

        Each table is an array or a place in that list, and comes with its number of columns.
        """

        def in_place(arguments: Sequence[Any], shared: Array) -> tuple[Array, Array]:
            found = (arguments[x] if isinstance(x, int) else x for x, _ in tables)
            return self([np.require(x, float, "A").reshape(rows, -1) for x in found], shared)

        (plan, _, _), has_table = self._current, len(self._program.outputs) > self._summed
        is_long = rows * self._cost >= _WORTH_THREADS or self._summed > _FEW
        if has_table or is_long or rows * self._program.inputs > _WORTH_COPYING:
            return in_place
        # For a few rows, copying them to where the code already looks is the quickest way.
        space, copies = Workspace(plan), [np.empty((rows, count)) for _, count in tables]
        space.read_from(copies, self._program.inputs)
        space.job.stop, work, start, places = rows, space.work, space.run, plan.sums
        captured, arguments_to = work[: len(plan.captured)], []
        for (source, _), copy in zip(tables, copies, strict=True):
            if isinstance(source, int):
                arguments_to.append((source, copy.reshape(-1)))
            else:
                copy[...] = source.reshape(rows, -1)

        def copied(arguments: Sequence[Any], shared: Array, _: Any = (space, copies)) -> Any:
            for place, flat in arguments_to:
                flat[...] = np.asarray(arguments[place]).ravel()
            captured[...], work[places] = shared, 0.0
            start()
            sums = work[places]
            if math.isnan(sum(sums.tolist())):  # it may be for the zero-safe plan
                return in_place(arguments, shared)
            return None, sums[: self._summed]

        return copied

    def __call__(
        self, tables: Sequence[Array], shared: Array | Sequence[float]
    ) -> tuple[Array, Array]:
        """The tables' columns are the inputs, and `shared` has the captured Values' numbers."""
        (plan, zero_safe, idle), rows = self._current, len(tables[0])
        each = np.empty((rows, len(self._program.outputs) - self._summed))
        sums = np.zeros(len(plan.sums))

        def run(parts: list[range]) -> list[Array]:
            try:
                space = idle.pop()
            except IndexError:
                space = Workspace(plan)
            space.read_from(tables, self._program.inputs)
            space.work[: len(plan.captured)] = shared  # they come first
            job, found = space.job, []
            job.out, job.output_count = each.ctypes.data, each.shape[1]
            for part in parts:
                space.work[plan.sums], job.start, job.stop = 0.0, part.start, part.stop
                space.run()
                found.append(space.work[plan.sums])
            idle.append(space)
            return found

        if rows * self._cost < _WORTH_THREADS:
            (sums,) = run([range(rows)]) if rows else [sums]
        else:
            length = max(_ROUND // self._cost, plan.tile * threads.MAX_THREADS)
            for start in range(0, rows, length):
                own = range(start, min(start + length, rows))
                parts = threads.split(
                    own, 1 if plan.calls_python else threads.MAX_THREADS, plan.tile
                )
                found = threads.each(run, threads.split(parts, threads.count(), 1))
                with np.errstate(all="ignore"):
                    sums = sum(chain.from_iterable(found), sums)
        if len(sums) and not zero_safe and np.isnan(sums).any():  # perhaps only of a 0 * inf
            self._use(self._program, zero_safe=True)
            return self(tables, shared)
        return each, sums[: self._summed]
