"""Add a pass over rows to a plan: a program's outputs for each row, or their sums over the rows.

Memory does not grow with the rows, and the result does not depend on the number of threads.

>>> from .program import INPUT
>>> program = Program(2, [(INPUT, ())] * 2 + [(ops.mul, (0, 1))], outputs=[2, 2])
>>> over_rows = RowPass(plan := Plan(), program, tables=1, summed=1, zero_safe=False)
>>> plan.compile()
>>> each = over_rows.give(space := Workspace(plan), [np.array([[1.0, 2.0], [3.0, 4.0]])])
>>> space.run()
>>> each.tolist(), space.work[over_rows.sums].tolist()
([[2.0], [12.0]], [14.0])
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from .. import ops
from .llvm.matmul import BLOCK
from .passes.dots import gather_dots
from .passes.plain_products import with_nan_check
from .passes.terms import as_terms
from .program import DOTS, Program
from .runtime import threads
from .runtime.plan import Plan, Step, between_calls, every_step, in_python
from .runtime.workspace import Array, Workspace
from .schedule.rows import RowLoop, clearing, copying
from .schedule.sums import positions
from .schedule.tiles import MAX_TILE, schedule_rows

_ROUND = 200_000_000  # operands between returns to Python, which is when Ctrl-C is heard
_FEW = 200  # operands for one row
_WORTH_THREADS = 4_000_000  # operands for all


class RowPass:
    """The program's inputs are the columns of some tables, and its last outputs are `summed`.

    sources   where its captured numbers lie; without them, the caller puts those at `captured`
    rows      their number, if it is known
    checks    if the number at one of these addresses is nan, a zero-safe plan may give another
    """

    def __init__(
        self,
        plan: Plan,
        program: Program,
        tables: int,
        summed: int,
        zero_safe: bool,
        sources: Any = (),
        rows: int | None = None,
    ) -> None:
        operations = [program.nodes[node] for node in program.operations()]
        self._cost = 10 + 4 * program.inputs + sum(len(args) + op.cost for op, args in operations)
        blocks = (args[0] for op, args in operations if op in DOTS and args[0] in program.blocks)
        self._cost += sum(2 * len(program.blocks[x]) for x in blocks)
        self._inputs, self._outputs = program.inputs, len(program.outputs) - summed
        # In a few operations, zero-safe products cost less than the NaN check would.
        may_gain = not zero_safe and (summed or self._cost > _FEW)
        fast = with_nan_check(program, checked=summed) if may_gain else None
        zero_safe = not fast and any(op is ops.chain for op, _ in operations)
        plan.tile, plan.threaded = MAX_TILE, False
        plan.is_zero_safe &= not fast

        self._loop = loop = RowLoop(plan, tables)
        count = summed + bool(fast)
        self.captured = plan.run_of(len(program.captured))
        # The padding takes the zeros that an outer product adds past the end of a row.
        sums = plan.run_of(count + BLOCK)
        terms = as_terms(gather_dots(fast or program), count, zero_safe)
        addresses = sums.start + positions(terms, count)
        self.sums, self.checks = addresses[:summed], addresses if fast else addresses[:0]
        body = schedule_rows(terms, plan, self.captured, addresses, zero_safe)

        plan.steps += copying(plan, self.captured.start, np.asarray(sources, int))
        plan.steps += [clearing(plan, sums)] * bool(count) + body.prologue
        alone = loop.steps(body, self.captured, sums)
        if rows is not None and rows * self._cost < _WORTH_THREADS:
            plan.fills.append((loop.job, 2, np.array([0, rows], np.int64).view(float)))
            plan.steps += alone
        else:
            calls_python = any(x.kernel[0] is in_python for x in every_step(alone + body.prologue))
            parts = 1 if calls_python else threads.MAX_THREADS
            inner = [alone, loop.steps(body, self.captured, sums, parts)]
            plan.steps.append(Step((between_calls, self._in_rounds), inner=inner))
        plan.tile, plan.threaded = 1, True

    def _in_rounds(self, space: Workspace, *runs: Callable[[], None]) -> Callable[[], None]:
        return partial(self._run, space.arrays, space.job(self._loop.job), *runs)

    def _run(self, arrays: list[Any], job: Any, alone: Any, together: Any) -> None:
        rows = len(arrays[self._loop.arrays[0]])
        run = alone if rows * self._cost < _WORTH_THREADS else together
        length = max(_ROUND // self._cost, MAX_TILE * threads.MAX_THREADS)
        for start in range(0, rows, length):
            job.start, job.stop = start, min(start + length, rows)
            run()

    def give(self, space: Workspace, tables: Sequence[Array]) -> Array:
        """The next run takes these, and fills in the result with the outputs of each row."""
        self._loop.give(space, tables, self._inputs)
        each = space.arrays[self._loop.arrays[0]] = np.empty((len(tables[0]), self._outputs))
        return each
