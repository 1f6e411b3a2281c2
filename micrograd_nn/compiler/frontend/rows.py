"""Compiled code for rows of data: map a function over them, or train on them.

>>> X = np.array([[1.0, 2.0], [3.0, 4.0]])
>>> Mapper(lambda row: [row[0] * row[1]], X)(X).tolist()
[[2.0], [12.0]]
"""

from collections.abc import Sequence
from functools import cache, partial
from itertools import chain, count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.derivatives import pullback
from ...core.tape import Tape, TraceError
from ...engine import Value
from ..llvm import machine
from ..planner import cached
from ..program import Sums
from ..runtime.rows import RowMap
from ..runtime.workspace import Workspace
from ..schedule.update import Update
from ..training_plan import MAX_TURN, TrainingPlan, plan_training
from .trace import Body, Trace, collector_paused, trace

Table = NDArray[np.float64]


def numbers_of(values: Sequence[Value]) -> list[float]:
    return [value._data for value in values]


def _examples(*tables: Table, extra: Sequence[float] = ()) -> list[list[float]]:
    """The first row and the last."""
    ends = [0, -1][: len(tables[0])]
    return [[*chain.from_iterable(t[end].tolist() for t in tables), *extra] for end in ends]


class Mapper:
    """A function of one row of the tables, compiled to run on many while `trace.holds()`."""

    def __init__(self, body: Body, *tables: Table, last: Trace | None = None) -> None:
        machine.host()
        with collector_paused():
            self.trace = trace(body, _examples(*tables), last=last)
            self._map = RowMap(self.trace.program)
        self._body, self._captured = body, self.trace.lowering.captured

    def __call__(self, *tables: Table) -> Table:
        """The outputs for each row of the tables, side by side."""
        return self._map(tables, numbers_of(self._captured))[0]


class Trainer:
    """Gradient descent in machine code. `body` gives a row's loss, and then its metrics.

    Weights and the optimizer's state live in `space.work` while it runs. Unless `guarded`, the
    chain rule uses plain products: faster, and the same unless the result is nan.

    After the columns of `data`, a `counted` body gets the row's number: `first_count` plus the
    rows done before it.
    """

    def __init__(
        self,
        body: Body,
        parameters: list[Value],
        update: Update,
        data: Sequence[Table],
        batch: int,
        guarded: bool,
        counted: bool = False,
    ) -> None:
        machine.host()
        self._data, self.first_count, end = data, 0, -1 if counted else -2
        gradient = cache(partial(_add_gradient, parameters))
        with collector_paused():
            examples = _examples(*data, extra=[0.0, 1.0])
            self.trace = trace(lambda row: body(row[:end]), examples, parameters, finish=gradient)
            traced, self._count = self.trace, len(parameters)
            outside = traced.graph.outside
            if old := [v for v in outside[self._count :] if v._inputs]:
                raise TraceError(
                    f"The model uses {old[0]!r}, which was computed before the call. "
                    "Compute it inside __call__, or detach() it."
                )
            # A nan could get lost in a derivative that the model itself takes.
            self.guarded = guarded or traced.takes_derivatives
            key: Any = traced.graph.key, update.key, min(batch, MAX_TURN), self.guarded
            if traced.has_primitives:  # their rules can change, and can read Values of their own
                gradient(traced)
                key += (traced.program.key(),)
                outside = traced.lowering.captured

            def build() -> tuple[TrainingPlan, list[int]]:
                gradient(traced)
                job = self._count, update, batch, self.guarded
                place = dict(zip(outside, count()))
                places = list(map(place.__getitem__, traced.lowering.captured))
                return plan_training(traced.program, *job), places

            plan, places = cached(key, build)
            self._captured = list(map(outside.__getitem__, places))
        self.space, self.logged = Workspace(plan), len(traced.results)
        self.space.read_from(data, len(traced.inputs) - 2)
        job, self.layout = self.space.job, plan.state
        job.rows, job.batch, job.turn, job.output_count = len(data[0]), batch, MAX_TURN, self.logged
        self.state = self.space.work[: self.layout.size]
        self.shared = self.state[self.layout.shared :][: update.shared]
        self.sums = self.state[plan.outputs :][: self.logged]  # of this epoch so far
        # One row of addresses for the weights, and one for each of the optimizer's memories.
        self.places = np.add.outer(self.layout.arrays[1:], self.layout.order)

    def is_finite(self) -> bool:
        """Whether the weights, their gradients, the optimizer's state and the loss all are."""
        return bool(np.isfinite(self.state[: self.space.plan.outputs + 1]).all())

    def read_values(self) -> None:
        self.space.work[self.space.plan.captured] = numbers_of(self._captured)

    def advance(self, order: NDArray[np.int64], log: Table, start: int, stop: int) -> int:
        """Train until at least `stop` rows are done, counting on through the epochs of `log`.

        `order` has the rows' numbers: for each epoch, or once for all. It gives the count reached.
        """
        rows = len(self._data[0])
        assert order.shape in ((rows,), (len(log), rows)) and order.dtype == np.int64
        assert order.flags.c_contiguous and log.shape[1] == self.logged
        assert 0 <= start < stop <= len(log) * rows
        job = self.space.job
        job.order, job.order_step = order.ctypes.data, rows * (order.ndim - 1)
        job.start, job.stop, job.out, job.counter = start, stop, log.ctypes.data, self.first_count
        self.space.run()
        return int(job.start)


def _add_gradient(parameters: list[Value], traced: Trace) -> None:
    """Add the gradient to a traced loss. The last input is the row's share of its batch."""
    loss, share = traced.results[0], traced.inputs[-1]
    with np.errstate(all="ignore"), Tape() as tape:
        terms = (
            pullback(loss, parameters, share, True, share._birth) if isinstance(loss, Value) else {}
        )
    each = [terms.get(parameter, ()) for parameter in parameters]
    targets = np.repeat(np.arange(len(each)), np.array(list(map(len, each))) // 2).tolist()
    factors = traced.lowering.add(list(chain.from_iterable(each)), tape.nodes)
    traced.program.sums = Sums(targets, factors[::2], factors[1::2])
