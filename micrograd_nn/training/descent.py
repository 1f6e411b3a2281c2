"""Take steps of gradient descent: on plain Values, or the same steps in machine code.

Both count progress in rows, on through the epochs of a log, which gets each epoch's sums.

>>> from micrograd_nn import Neuron, optimizers
>>> model, X = Neuron(1, nonlin=False, seed=0), np.ones((4, 1))
>>> objective, log = Objective(model, "mse", (), (X, X)), np.zeros((1, 1))
>>> descent = Eager(objective, model.parameters(), optimizers.SGD(0.1), (X, X), batch=2)
>>> descent.advance(np.arange(4), log, 0)
2
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..calculus import differentiating
from ..compiler.frontend.rows import Trainer
from ..compiler.frontend.trace import trace
from ..compiler.schedule.update import Update
from ..core.tape import Given, TraceError
from ..engine import NO_GRADIENT, Value
from ..module import groups, trainable_parameters
from .data import Table, Tables
from .objective import Objective
from .optimizers import Optimizer

_ROWS_PER_GRAPH = 32  # so that memory does not grow with the batch
_SECONDS_PER_CALL = 0.1  # machine code hears no Ctrl-C, and draws no progress


class Diverged(Exception):
    """The step at this count of rows gave inf or nan, and was not taken."""


class Eager:
    """One batch at a time, with `backward`. The model is up to date after every step."""

    def __init__(
        self,
        objective: Objective,
        parameters: list[Value],
        optimizer: Optimizer,
        data: Tables,
        batch: int,
    ) -> None:
        self.objective, self.parameters, self.optimizer = objective, parameters, optimizer
        self.data, self.batch, self.rows = data, batch, len(data[0])
        self.memory = optimizer.memory(parameters)
        self.groups = self._groups()
        self.sums = np.zeros(len(objective.names))  # of the epoch so far
        self.gradients = np.zeros(len(parameters))  # of the last batch

    def _groups(self) -> list[int]:
        """For clipping: the parameters whose gradients count in one norm get one number."""
        if self.optimizer.clipnorm:
            return groups(self.objective.model, self.parameters)
        return [0] * len(self.parameters) if self.optimizer.global_clipnorm else []

    def advance(self, order: NDArray[np.int64], log: Table, done: int) -> int:
        """Train a little further, and give the new count of rows done.

        `order` has the rows' numbers: for each epoch of the log, or once for all.
        """
        self._take_key()
        epoch, start = divmod(done, self.rows)
        chosen = (order[epoch] if order.ndim > 1 else order)[start : start + self.batch]
        gradients = np.zeros(len(self.parameters))
        with np.errstate(all="ignore"):
            for first in range(0, len(chosen), _ROWS_PER_GRAPH):
                rows = self.rows_at(chosen[first : first + _ROWS_PER_GRAPH], done + first)
                gradients += self._gradients(rows, len(chosen))
            state, clocks = self.optimizer.propose(self.parameters, gradients, self.groups)
        if not (np.isfinite(self.sums[0]) and np.isfinite(state).all()):
            raise Diverged(done)
        self.memory.commit(self.parameters, state, clocks)
        self.gradients = gradients
        if start + len(chosen) == self.rows:
            log[epoch], self.sums[:] = self.sums, 0.0
        return done + len(chosen)

    def _take_key(self) -> bool:
        """Give the objective the optimizer's key for dropout, and say whether it is a new one."""
        key, before = self.memory.dropout_key or 0, self.objective.dropout_key.data
        self.objective.dropout_key.data = key
        return key != before

    def rows_at(self, chosen: NDArray[np.int64], done: int) -> list[list[float]]:
        """These rows as the objective trains on them, once `done` rows are done."""
        counts = self.memory.rows_seen + done + np.arange(len(chosen))
        return np.column_stack([*(table[chosen] for table in self.data), counts]).tolist()  # type: ignore[no-any-return]

    def _gradients(self, rows: list[list[float]], batch: int) -> list[float]:
        with differentiating():
            results = [self.objective.training(list(map(Given, row))) for row in rows]
        totals = [sum(column[1:], column[0]) for column in zip(*results, strict=True)]
        totals[0] += self.objective.penalty() * len(rows)
        self.sums += [x.data if isinstance(x, Value) else x for x in totals]
        if not isinstance(totals[0], Value):
            return [0.0] * len(self.parameters)
        with self._showing([NO_GRADIENT] * len(self.parameters)):
            (totals[0] / batch).backward()
            return [p.grad for p in self.parameters]

    def showing_gradients(self) -> AbstractContextManager[None]:
        """Meanwhile, each parameter's `.grad` is that of the last batch."""
        return self._showing(self.gradients.tolist())

    @contextmanager
    def _showing(self, gradients: list[float]) -> Iterator[None]:
        before = [p.grad for p in self.parameters]
        try:
            for p, grad in zip(self.parameters, gradients, strict=True):
                p.grad = grad
            yield
        finally:
            for p, grad in zip(self.parameters, before, strict=True):
                p.grad = grad

    def write_back(self) -> None:
        """Bring the model and the optimizer up to date."""

    def read_again(self) -> bool:
        """Take in what the user's code has changed. False means that we must be made anew."""
        self.memory = self.optimizer.memory(self.parameters)
        same = trainable_parameters(self.objective.model) == self.parameters
        return self.objective.refresh() and same and self._groups() == self.groups


class Compiled(Eager):
    """Many batches at a time, on a copy of the weights."""

    def __init__(self, *args: Any, watched: bool) -> None:
        super().__init__(*args)
        self._update, self._keeps_gradients = _update(self.optimizer, self.groups, watched), watched
        self._stride = 1  # rows per call, which grows until a call takes long enough
        self._start(guarded=False)
        self._read()

    def _start(self, guarded: bool) -> None:
        job = self.parameters, self._update, self.data, self.batch
        self._trainer = Trainer(self.objective.penalised, *job, guarded, counted=True)
        self.sums = self._trainer.sums

    def _read(self) -> None:
        trainer = self._trainer
        trainer.read_values()
        averages = self.optimizer.averages_used()
        trainer.state[trainer.places[1 : 1 + averages]] = self.memory.averages[:averages]
        trainer.shared[:] = [*self.memory.clocks, *self.optimizer.settings().values()]
        self._sound = trainer.state.copy()  # the latest state known to be finite
        self._unwritten = False

    def advance(self, order: NDArray[np.int64], log: Table, done: int) -> int:
        if self._take_key():
            self._read()
        stop = min(done + self._stride, len(log) * self.rows)
        began = perf_counter()
        while True:
            trainer = self._trainer
            trainer.first_count = self.memory.rows_seen
            reached = trainer.advance(order, log, done, stop)
            losses = log[done // self.rows : reached // self.rows, 0]
            if trainer.is_finite() and np.isfinite(losses).all():
                break
            if not trainer.guarded:  # it may be only a 0 * inf, which the chain rule counts as 0
                self._start(guarded=True)
            elif stop - done > 1:  # close in on the step that failed
                stop = done + (stop - done) // 2
            else:
                raise Diverged(done)
            self._trainer.state[:] = self._sound
        self._unwritten = True
        self._sound = trainer.state.copy()
        pace = (reached - done) / max(perf_counter() - began, 1e-6)
        self._stride = int(pace * _SECONDS_PER_CALL) + 1
        return reached

    def write_back(self) -> None:
        if self._unwritten:
            start = self._trainer.layout.shared
            clocks = self._sound[start : start + self.optimizer.clock_count].tolist()
            state = self._sound[self._trainer.places]
            if self._keeps_gradients:
                state, self.gradients = state[:-1], state[-1]
            self.memory.commit(self.parameters, state, clocks)
            self._unwritten = False

    def read_again(self) -> bool:
        if not (super().read_again() and self._trainer.trace.holds()):
            return False
        try:
            update = _update(self.optimizer, self.groups, self._keeps_gradients)
        except TraceError:
            return False
        if update.key != self._update.key:
            return False
        self._read()
        return True


_programs: dict[Any, Any] = {}


def _update(optimizer: Optimizer, groups: list[int], keeps_gradients: bool) -> Update:
    """The optimizer's step for one weight, traced."""
    form, settings = optimizer.form(), optimizer.settings()
    averages, clocks = optimizer.averages_used(), optimizer.clock_count
    memories = averages + keeps_gradients  # callbacks read the gradient, which the update clears

    def body(inputs: list[Value]) -> list[Any]:
        g, w, *rest = inputs
        squares = rest.pop() if groups else None
        given = dict(zip(settings, rest[memories + clocks :], strict=True))
        state, ticks = optimizer.update(
            g, w, rest[:averages], rest[memories:][:clocks], given, squares
        )
        return [*state, *[g] * keeps_gradients, *ticks]

    if not (form and (form, keeps_gradients) in _programs):
        traced = trace(body, [[0.5] * (2 + memories + clocks + len(settings) + bool(groups))])
        if traced.lowering.captured:
            raise TraceError("The optimizer's descend() reads a Value. Use a plain number.")
        if not form:
            return Update(traced.program, memories, groups)
        _programs[form, keeps_gradients] = traced.program
    return Update(_programs[form, keeps_gradients], memories, groups)
