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
from contextlib import contextmanager
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..calculus.transforms import differentiating
from ..compiler import Recent, Trainer, trace_loss
from ..compiler.frontend.checks import MISMATCH, SHARE, SpotChecks, agree
from ..compiler.frontend.trace import collector_paused
from ..core.origin import warn
from ..core.reals import NO_GRADIENT
from ..engine import Value
from ..graph import view
from ..graph.tape import InputValue, TraceError
from ..module import chooses_parameters, groups, trainable_parameters
from .data import Table, Tables
from .objective import Objective
from .optimizers import Optimizer

_ROWS_PER_GRAPH = 32  # so that memory does not grow with the batch
_last_fit: Recent[tuple[Objective, list[Value], Any] | None] = Recent(1)  # by the id of its model
_checks: Recent[SpotChecks] = Recent(16)  # for each model's machine code
_CHECKED_ROWS = 2
_NUDGE = 1e-13  # of a weight: several hundred rounding errors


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
        self.state = optimizer.state_for(parameters)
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
        chosen = self.next_batch(order, done)
        sums, gradients, proposal, clocks = self._step(chosen, done)
        self.sums = self.sums + sums
        if not (np.isfinite(self.sums[0]) and np.isfinite(proposal).all()):
            raise Diverged(done)
        self.state.commit(self.parameters, proposal, clocks)
        self.gradients = gradients
        if start + len(chosen) == self.rows:
            log[epoch], self.sums[:] = self.sums, 0.0
        return done + len(chosen)

    def _step(self, chosen: NDArray[np.int64], done: int) -> tuple[Table, Table, Any, list[float]]:
        """A batch's sums and gradients, and the new weights and optimizer state, uncommitted."""
        sums, gradients = np.zeros(len(self.sums)), np.zeros(len(self.parameters))
        with np.errstate(all="ignore"):
            for first in range(0, len(chosen), _ROWS_PER_GRAPH):
                rows = self.rows_at(chosen[first : first + _ROWS_PER_GRAPH], done + first)
                gradients += self._gradients(rows, len(chosen), sums)
            return sums, gradients, *self.optimizer.propose(self.parameters, gradients, self.groups)

    def _take_key(self) -> bool:
        """Give the objective the optimizer's key for dropout, and say whether it is a new one."""
        key, before = self.state.dropout_key or 0, self.objective.dropout_key.data
        self.objective.dropout_key.data = key
        return key != before

    def next_batch(self, order: NDArray[np.int64], done: int) -> NDArray[np.int64]:
        """The numbers of the rows that come next, once `done` rows are done."""
        epoch, start = divmod(done, self.rows)
        return (order[epoch] if order.ndim > 1 else order)[start : start + self.batch]

    def rows_at(self, chosen: NDArray[np.int64], done: int) -> list[list[float]]:
        """These rows as the objective trains on them, once `done` rows are done."""
        counts = self.state.rows_seen + done + np.arange(len(chosen))
        return np.column_stack([*(table[chosen] for table in self.data), counts]).tolist()  # type: ignore[no-any-return]

    def _gradients(self, rows: list[list[float]], batch: int, sums: Table) -> list[float]:
        with differentiating():
            results = [self.objective.training(list(map(InputValue, row))) for row in rows]
        totals = [sum(column[1:], column[0]) for column in zip(*results, strict=True)]
        totals[0] += self.objective.penalty() * len(rows)
        sums += view.plain(totals)
        if not isinstance(totals[0], Value):
            return [0.0] * len(self.parameters)
        with self.showing([NO_GRADIENT] * len(self.parameters)):
            (totals[0] / batch).backward()
            return [p.grad for p in self.parameters]

    @contextmanager
    def showing(self, gradients: list[float]) -> Iterator[None]:
        """Meanwhile, the parameters have these as their `.grad`."""
        before = [p.grad for p in self.parameters]
        try:
            for p, grad in zip(self.parameters, gradients, strict=True):
                p.grad = grad
            yield
        finally:
            for p, grad in zip(self.parameters, before, strict=True):
                p.grad = grad

    def passes_check(self) -> bool:
        """Between epochs: whether plain Python agrees with our steps, if a check is due."""
        return True

    def write_back(self) -> None:
        """Bring the model and the optimizer up to date."""

    def read_again(self) -> bool:
        """Take in what the user's code has changed. False means that we must be made anew."""
        self.state = self.optimizer.state_for(self.parameters)
        return self._same_parts()

    def _same_parts(self) -> bool:
        same = trainable_parameters(self.objective.model) == self.parameters
        return self.objective.refresh() and same and self._groups() == self.groups


class Compiled(Eager):
    """Many batches at a time, on a copy of the weights."""

    @collector_paused()
    def __init__(self, *args: Any, watched: bool) -> None:
        super().__init__(*args)
        update, self._keeps_gradients = self.optimizer.traced(self.groups, watched), watched
        self._trainer = Trainer(
            self._trace(watched), self.parameters, update, self.data, self.batch
        )
        # The trace's guard covers the model's parts, but not what a `parameters` method reads.
        self._guard_suffices = watched and not chooses_parameters(self.objective.model)
        self._clips = bool(self.optimizer.clipnorm), bool(self.optimizer.global_clipnorm)
        self._unread, self._unwritten, self._is_new = True, False, True
        # Our own layers give the same machine code for the same graph, whichever model has them.
        traced = self._trainer.trace
        owner = id(self.objective.model) if traced.ran_users_code else None
        self._key = owner, hash(traced.graph.key), update.key, self.batch
        # Without the user's code there is little to go wrong, so a slow check waits to be paid for.
        operations = 0 if traced.ran_users_code else len(self.parameters)
        self._checks = _checks.get(self._key) or _checks.put(self._key, SpotChecks(operations))

    def _trace(self, watched: bool) -> Any:
        """The last fit's trace, if it still holds and is of the same work, or else a new one."""
        objective, key = self.objective, (id(self.objective.model), len(self.data))
        if not watched and (last := _last_fit.get(key)):  # a callback may change this fit's loss
            earlier, parameters, traced = last
            is_same = objective.work() == earlier.work() and parameters == self.parameters
            if is_same and traced.holds():
                objective.dropout_key = earlier.dropout_key
                return traced
        traced = trace_loss(objective.penalised, self.parameters, self.data, once=not watched)
        if traced.ran_users_code and not watched:
            _last_fit.put(key, (objective, self.parameters, traced))
        return traced

    def _same_parts(self) -> bool:
        if self._clips != (bool(self.optimizer.clipnorm), bool(self.optimizer.global_clipnorm)):
            return False
        return self._guard_suffices or super()._same_parts()

    def _read(self) -> None:
        shared = [*self.state.clocks, *self.optimizer.settings().values()]
        self._trainer.load(self.state.averages[: self.optimizer.averages_used()], shared)
        self._unread = False

    def advance(self, order: NDArray[np.int64], log: Table, done: int) -> int:
        if self._take_key() or self._unread:
            self._read()
        self._unwritten, began = True, perf_counter()
        reached = self._trainer.advance(order, log, done, self.state.rows_seen)
        self._checks.saved += perf_counter() - began
        if reached == done:
            raise Diverged(done)
        self.sums = self._trainer.sums()
        return reached

    def passes_check(self) -> bool:
        checks, began = self._checks, perf_counter()
        is_new, self._is_new = self._is_new, False
        if not (checks.is_due() and (is_new or checks.saved * SHARE >= checks.cost)):
            return True
        self.write_back()
        self._take_key()
        self._read()
        self._unread = True  # so the trial step is forgotten
        if passed := self._takes_the_same_step():
            checks.record(perf_counter() - began)
        else:
            _checks.put(self._key, SpotChecks())
            _last_fit.put((id(self.objective.model), len(self.data)), None)
            warn(MISMATCH)
        return passed

    def _takes_the_same_step(self) -> bool:
        """Try both ways on an epoch of just a few rows."""
        order = np.arange(min(_CHECKED_ROWS, self.batch), dtype=np.int64)
        order = (order * (self.rows // 2) + 7919 * self._checks.count) % self.rows
        log, before = np.zeros((1, len(self.sums))), np.array(view.plain(self.parameters))

        def plain(weights: Table) -> list[Any]:
            sums, _, proposal, clocks = self._step(order, 0)
            return [sums, proposal[0] - weights, *proposal[1:], clocks]

        expected = plain(before)
        if self._trainer.advance(order, log, 0, self.state.rows_seen) == 0:
            return not np.isfinite([expected[0][0], *np.concatenate(expected[1:])]).all()
        proposal, shared = self._trainer.result()
        used, clocks = len(expected) - 2, shared[: self.optimizer.clock_count]
        found = [log[0], proposal[0] - before, *proposal[1:used], clocks]
        scales = [0.0, abs(before).max(), *[0.0] * (len(found) - 2)]
        if all(map(agree, found, expected, scales)):
            return True
        # At a kink or a minimum, rounding alone can change a step. A nudge shows by how much.
        nudge = before * _NUDGE * np.random.default_rng(0).uniform(-1, 1, len(before))
        try:
            for weights in before + nudge, before - nudge:
                self.state.commit(self.parameters, [weights], self.state.clocks)
                for i, (x, y) in enumerate(zip(plain(weights), expected, strict=True)):
                    scales[i] = max(scales[i], 1e11 * np.abs(np.subtract(x, y)).max(initial=0.0))
        finally:
            self.state.commit(self.parameters, [before], self.state.clocks)
        return all(map(agree, found, expected, scales))

    def write_back(self) -> None:
        if self._unwritten:
            proposal, shared = self._trainer.result()
            if self._keeps_gradients:
                proposal, self.gradients = proposal[:-1], proposal[-1]
            self.state.commit(self.parameters, proposal, shared[: self.optimizer.clock_count])
            self._unwritten = False

    def read_again(self) -> bool:
        if not (super().read_again() and self._trainer.trace.holds()):
            return False
        try:
            update = self.optimizer.traced(self.groups, self._keeps_gradients)
        except TraceError:
            return False
        if update.key != self._trainer.update.key:
            return False
        self._unread = True
        return True
