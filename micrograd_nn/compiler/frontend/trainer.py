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
from time import perf_counter
from typing import Any, cast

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
    finish = partial(add_gradient, len(parameters))
    with collector_paused():
        traced = trace(lambda row: body(row[:-1]), rows, parameters, finish=finish, once=once)
        old = list(filter(view.inputs, traced.graph.captured[len(parameters) :]))
    if old:
        raise TraceError(
            f"The model uses {old[0]!r}, which was computed before the call. "
            "Compute it inside __call__, or detach() it."
        )
    return traced


@collector_paused()
def _plan(
    traced: Trace, count: int, update: Update, data: Sequence[Array], batch: int, zero_safe: bool
) -> tuple[TrainingPlan, Bind]:
    key: Any = traced.graph.key, update.key, len(data), min(batch, MAX_TURN), zero_safe
    if traced.has_primitives:  # their rules can change, and can read Values of their own
        add_gradient(count, traced)
        key = *key, traced.program.key()

    def build() -> TrainingPlan:
        add_gradient(count, traced)
        return TrainingPlan(traced.program, len(data), count, update, batch, zero_safe)

    plan = cached(key, build)
    return plan, partial(_bind, plan, data, len(traced.inputs) - 2, batch)


def _bind(
    plan: TrainingPlan, data: Sequence[Array], columns: int, batch: int, space: Workspace
) -> Callable[[Any], tuple[int, Array]]:
    """Its function trains on from a state, and gives the new count of rows and the new state."""
    plan.loop.give(space, data, columns)
    job, state, held = space.job(plan.loop.job), space.work[: plan.logs.stop], None
    changed = state[plan.columns[1] : plan.logs.start + 1]

    def call(arguments: Any) -> tuple[int, Array]:
        nonlocal held
        before, order, log, done, goal, first = arguments
        if before is not held:
            state[:] = before
        held, rows = None, order.shape[-1]
        job.done, job.goal, job.rows, job.batch = done, goal, rows, batch
        job.first_order, job.order_step = order.ctypes.data, rows * (order.ndim - 1)
        job.first_counter, job.log = first, log.ctypes.data
        space.run()
        losses = log[done // rows : job.done // rows, 0]
        if not (np.isfinite(changed).all() and np.isfinite(losses).all()):
            raise NotFinite
        return job.done, (held := state.copy())

    return call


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
        self.trace, self.update = traced, update
        self._stride = 1  # rows per call, which grows until a call takes long enough
        # A nan could get lost in a derivative that the model itself takes.
        prepare = partial(_plan, traced, len(parameters), update, data, batch)
        self._runner = Runner(prepare, zero_safe=traced.takes_derivatives)
        self._plan = cast(TrainingPlan, self._runner.plan)  # a zero-safe one has the same layout
        self._captured = (traced.lowering if traced.has_primitives else traced.graph).captured
        self._state = np.zeros(self._plan.logs.stop)  # the latest that is known to be finite

    def load(self, states: Any, shared: Sequence[float]) -> None:
        """Take the Values' present numbers, and the update's. Any state not given stays."""
        plan, self._state = self._plan, self._state.copy()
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
                job = self._state, order, log, done, stop, first
                reached, self._state = self._runner.run(job)
                break
            except NotFinite:
                if stop - done == 1:
                    return done
                stop = done + (stop - done) // 2  # close in on the step that failed
        pace = (reached - done) / max(perf_counter() - began, 1e-6)
        self._stride = int(pace * _SECONDS_PER_CALL) + 1
        return int(reached)
