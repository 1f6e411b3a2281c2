"""Gradient descent in machine code, on a copy of the weights that it keeps between calls.

>>> w = Value(0.0)
>>> update = trace_update(lambda xs: [xs[1] - xs[2] * xs[0]], states=0, shared=1)
>>> data = [np.full((2, 1), 3.0)]
>>> loss = trace_loss(lambda row: [(w - row[0]) ** 2], [w], data, once=True)
>>> trainer = Trainer(loss, [w], update, data, batch=2)
>>> trainer.load(states=[], shared=[0.25])
>>> trainer.advance(np.arange(2), log := np.zeros((1, 1)), done=0), log.tolist()
(2, [[18.0]])
>>> trainer.result()[0].tolist()
[[1.5]]
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...engine import Value
from ...graph import view
from ...graph.tape import TraceError
from ..llvm import machine
from ..runtime.plan import cached
from ..runtime.runner import Bind, NotFinite, Runner
from ..runtime.workspace import Array, Workspace
from ..schedule.update import Update
from ..training_plan import MAX_TURN, TrainingPlan
from .gradient import add_gradient
from .mapper import examples
from .trace import Body, Trace, collector_paused, trace

_SECONDS_PER_CALL = 0.1  # machine code hears no Ctrl-C, and draws no progress


def trace_update(body: Body, states: int, shared: int, groups: Sequence[int] = ()) -> Update:
    """An optimizer's step for one weight. `Update` lists the body's inputs and outputs."""
    traced = trace(body, [[0.5] * (2 + states + shared + bool(groups))])
    if traced.lowering.captured:
        raise TraceError("The optimizer's descend() reads a Value. Use a plain number.")
    return Update(traced.program, states, groups)


def trace_loss(body: Body, parameters: list[Value], data: Sequence[Array], once: bool) -> Trace:
    """`body` takes a row of the tables and then that row's count. It gives the loss, and then
    the metrics."""
    machine.host()
    rows = examples(*data, extra=[0.0, 1.0])  # the last input is the row's share of its batch
    finish = partial(add_gradient, parameters)
    with collector_paused():
        traced = trace(lambda row: body(row[:-1]), rows, parameters, finish=finish, once=once)
        old = list(filter(view.inputs, traced.graph.outside[len(parameters) :]))
    if old:
        raise TraceError(
            f"The model uses {old[0]!r}, which was computed before the call. "
            "Compute it inside __call__, or detach() it."
        )
    return traced


class Trainer:
    """It takes what `trace_loss` gave, and is right for as long as that `holds()`."""

    def __init__(
        self,
        traced: Trace,
        parameters: list[Value],
        update: Update,
        data: Sequence[Array],
        batch: int,
    ) -> None:
        self.trace, self.update, self._data, self._batch = traced, update, data, batch
        self._gradient, self._count = partial(add_gradient, parameters), len(parameters)
        self._stride = 1  # rows per call, which grows until a call takes long enough
        self._holder: Workspace | None = None  # the one that has the present state, if any
        # A nan could get lost in a derivative that the model itself takes.
        self._runner = Runner(self._prepare, zero_safe=traced.takes_derivatives)
        self._state = np.zeros(self._plan.logs.stop)  # the latest that is known to be finite

    @collector_paused()
    def _prepare(self, zero_safe: bool) -> tuple[TrainingPlan, Bind]:
        traced, outside, tables = self.trace, self.trace.graph.outside, len(self._data)
        batch = min(self._batch, MAX_TURN)
        key: Any = traced.graph.key, self.update.key, tables, batch, zero_safe
        if traced.has_primitives:  # their rules can change, and can read Values of their own
            self._gradient(traced)
            key, outside = (*key, traced.program.key()), traced.lowering.captured

        def build() -> tuple[TrainingPlan, list[int]]:
            self._gradient(traced)
            plan = TrainingPlan(traced.program, tables, self._count, self.update, batch, zero_safe)
            place = dict(zip(outside[self._count :], count(self._count)))
            return plan, [place[x] for x in traced.lowering.captured[self._count :]]

        self._plan, places = cached(key, build)
        self._captured = outside[: self._count] + [outside[i] for i in places]
        return self._plan, self._bind

    def _bind(self, space: Workspace) -> Callable[[Any], int]:
        plan, job = self._plan, space.job(self._plan.loop.job)
        plan.loop.give(space, self._data, len(self.trace.inputs) - 2)
        state = space.work[: plan.logs.stop]
        changed = state[plan.columns[1] : plan.logs.start + 1]

        def call(arguments: Any) -> int:
            (order, log, done, goal, first), holder = arguments, self._holder
            if holder is not space:
                state[:] = self._state
            self._holder, rows = None, order.shape[-1]
            job.done, job.goal, job.rows, job.batch = done, goal, rows, self._batch
            job.first_order, job.order_step = order.ctypes.data, rows * (order.ndim - 1)
            job.first_counter, job.log = first, log.ctypes.data
            space.run()
            losses = log[done // rows : job.done // rows, 0]
            if not (np.isfinite(changed).all() and np.isfinite(losses).all()):
                raise NotFinite
            self._state, self._holder = state.copy(), space
            return int(job.done)

        return call

    def load(self, states: Any, shared: Sequence[float]) -> None:
        """Take the Values' present numbers, and the update's. Any state not given stays."""
        plan, self._holder = self._plan, None
        self._state[plan.captured] = np.fromiter(map(view.data, self._captured), float)
        for start, numbers in zip(plan.columns[2:], states, strict=False):
            self._state[start + plan.order] = numbers
        self._state[plan.shared :][: len(shared)] = shared

    def result(self) -> tuple[Array, list[float]]:
        """A row for the weights and one for each part of the state, and the shared numbers."""
        plan = self._plan
        shared = self._state[plan.shared :][: self.update.shared]
        return self._state[np.add.outer(plan.columns[1:], plan.order)], shared.tolist()

    def sums(self) -> Array:
        """Of the loss and each metric, over this epoch so far."""
        return self._state[self._plan.logs.start :]

    def advance(self, order: NDArray[np.int64], log: Array, done: int, first: int = 0) -> int:
        """Train for a moment, and give the new count of rows done, through the epochs of `log`.

        It is `done` itself if the next step would give inf or nan. `order` has the rows' numbers:
        for each epoch, or once for all. A row's count is `first` plus the rows done before it.
        """
        rows, began = order.shape[-1], perf_counter()
        assert order.shape in ((rows,), (len(log), rows)) and order.dtype == np.int64
        assert order.flags.c_contiguous and log.shape[1] == len(self.trace.results)
        assert 0 <= done < len(log) * rows
        stop = min(done + self._stride, len(log) * rows)
        while True:
            try:
                reached: int = self._runner.run((order, log, done, stop, first))
                break
            except NotFinite:
                if stop - done == 1:
                    return done
                stop = done + (stop - done) // 2  # close in on the step that failed
        pace = (reached - done) / max(perf_counter() - began, 1e-6)
        self._stride = int(pace * _SECONDS_PER_CALL) + 1
        return reached
