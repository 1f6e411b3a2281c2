"""The one training loop: shuffle, descend, score, record, and call back."""

from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..graph import view
from ..graph.tape import TraceError
from ..module import trainable_parameters, weights
from . import optimizers, postmortem
from .callbacks import Callback, may_print
from .data import Table, Tables
from .descent import Compiled, Diverged, Eager
from .inference import scores
from .objective import Objective
from .progress import Progress
from .rows import may_hit_breakpoint, warn_slow
from .shapes import is_stack

_ROWS_PER_BLOCK = 2**18  # short epochs are shuffled and run this many rows at a time


class History:
    """What `fit` returns. `history` maps "loss", each metric and each "val_..." to a list.

    >>> History().history
    {'loss': []}
    """

    _guarded = ()

    def __init__(self) -> None:
        self.history: dict[str, list[float]] = {"loss": []}

    @property
    def epoch(self) -> list[int]:
        """The number of each finished epoch, from 0."""
        return list(range(len(self.history["loss"])))

    def __repr__(self) -> str:
        last = "".join(f", {name}={xs[-1]:.4g}" for name, xs in self.history.items() if xs)
        return f"History({len(self.epoch)} epochs{last})"


class Run:
    """One call of `fit`, whose arguments have been checked."""

    def __init__(
        self,
        objective: Objective,
        optimizer: optimizers.Optimizer,
        data: tuple[Tables, Tables | None],
        batch: int,
        compiled: bool,
        callbacks: list[Callback],
    ) -> None:
        self.model, (self.data, self.held_out) = objective.model, data
        self.rows, self.compiled, self.callbacks = len(self.data[0]), compiled, callbacks
        self.batch, self.history = min(batch, self.rows), History()
        self.steps = -(-self.rows // self.batch)
        self.progress: Progress | None = None
        self._is_stack = is_stack(self.model)
        self._choices = self._compiled_with()
        self.objective, self.optimizer = objective, optimizer

    def _begin(self) -> Eager:
        if self.callbacks:
            self.objective.refresh()
        parameters = trainable_parameters(self.model)
        if not parameters and weights(self.model):
            raise ValueError("all of the model is frozen; set .trainable = True on some part")
        if not parameters:
            raise ValueError("the model has no parameters; keep its Values in its attributes")
        if not (finite := np.isfinite(np.fromiter(map(view.data, parameters), float))).all():
            bad = parameters[finite.argmin()]
            raise ValueError(f"the parameter {bad!r} is not finite; give it a starting number")
        job = self.objective, parameters, self.optimizer, self.data, self.batch
        own = [*self.objective.functions, self.optimizer, *(r for r, _ in self.objective.penalties)]
        if self.compiled and not may_hit_breakpoint(self.model, own):
            try:
                return Compiled(*job, watched=bool(self.callbacks))
            except TraceError as reason:
                warn_slow(reason)
                self.compiled = False
        return Eager(*job)

    def train(self, epochs: int, shuffle: bool, seed: int | None, verbose: bool) -> History:
        if self._is_stack:
            self.model.history = self.history
        names = self.objective.directions()
        names |= {f"val_{name}": way for name, way in names.items() if self.held_out}
        self._params = {"epochs": epochs, "steps": self.steps, "names": names}
        self._asked_to_stop()
        self._tell("on_train_begin", {})
        self._tell("on_epoch_begin", 0, {})
        self.descent = self._begin()
        self.descent.state.seed_randomness(seed)
        try:
            if verbose:
                self.progress = Progress(epochs, self.steps)
            self._loop(epochs, shuffle)
        except BaseException as error:
            self._explain(error)
            raise
        finally:
            self.descent.write_back()
            if self.progress:
                self.progress.finish_line()
        self._tell("on_train_end", {name: xs[-1] for name, xs in self.history.history.items()})
        return self.history

    def _loop(self, epochs: int, shuffle: bool) -> None:
        block = 1 if self.callbacks or self.held_out else max(1, _ROWS_PER_BLOCK // self.rows)
        for first in range(0, epochs, block):
            count = min(block, epochs - first)
            order: NDArray[np.int64] = np.arange(self.rows, dtype=np.int64)
            if shuffle and (shuffler := self.descent.state.shuffler):
                order = np.tile(order, (count, 1))
                shuffler.permuted(order, axis=1, out=order)
            if not self.descent.passes_check():
                self.compiled = False
                self.descent = self._begin()
            self._run_block(first, count, order)
            if self._finish(first + count - 1, is_last=first + count == epochs):
                break

    def _run_block(self, first: int, count: int, order: Any) -> None:
        log, state, done = np.zeros((count, len(self.objective.names))), self.descent.state, 0
        try:
            while done < count * self.rows:
                before, done = done, self.descent.advance(order, log, done)
                if self.progress:
                    epoch, row = divmod(done, self.rows)
                    for past in range(before // self.rows, min(epoch, count - 1)):
                        self._show(first + past, self.rows, log[past])
                    if row:
                        self._show(first + epoch, row, self.descent.sums)
        except Diverged as failure:
            raise self._diverged(first, order, failure.args[0]) from None
        finally:
            state.rows_seen += done
            means = self.objective.means(log[: done // self.rows], self.rows)
            for name, xs in zip(self.objective.names, means.T.tolist(), strict=True):
                self.history.history.setdefault(name, []).extend(xs)

    def _show(self, epoch: int, rows: int, sums: Table) -> None:
        assert self.progress
        means = zip(self.objective.names, self.objective.means(sums, rows).tolist(), strict=True)
        self.progress.show(epoch, -(-rows // self.batch), dict(means))

    def _finish(self, epoch: int, is_last: bool) -> bool:
        """Score the epoch that has just ended and call back. Say whether to stop."""
        history, names = self.history.history, self.objective.names
        # They go back in with the scores, so that after Ctrl-C all the lists are of one length.
        logs = {name: history[name].pop() for name in names}
        if self.callbacks or self.held_out:
            self.descent.write_back()
        if self.held_out:
            may_be_stale = bool(self.callbacks) or not epoch
            means = scores(self.objective, self.held_out, self.compiled, may_be_stale)
            logs |= {f"val_{name}": x for name, x in zip(names, means, strict=True)}
        self._record(logs, [])
        if self.progress:
            self.progress.show(epoch, self.steps, dict(logs))
        if not self.callbacks:
            return False
        known = list(logs)
        with self.descent.showing(self.descent.gradients.tolist()):
            answers = self._tell("on_epoch_end", epoch, logs)
        self._record(logs, known)
        # Only True stops, since a lambda may return a list or a figure by accident.
        if self._asked_to_stop() or is_last or any(x is True or x is np.True_ for x in answers):
            return True
        self._tell("on_epoch_begin", epoch + 1, {})
        earlier = self.descent.state
        if self.descent.objective is not self.objective or not self.descent.read_again():
            self.descent = self._begin()
        self.descent.state.inherit(earlier)
        return False

    def _record(self, logs: dict[str, float], known: list[str]) -> None:
        for name in (name for name in logs if name not in known):
            self.history.history.setdefault(name, []).append(logs[name])

    def _asked_to_stop(self) -> bool:
        if asked := getattr(self.model, "stop_training", None) is True:
            self.model.stop_training = False
        return asked

    def _tell(self, event: str, *arguments: Any) -> list[Any]:
        """Run the callbacks, and take up what `compile`, `load` or an assignment chose in them."""
        answers = []
        for callback in self.callbacks:
            vars(callback).update(model=self.model, optimizer=self.optimizer, params=self._params)
            with (
                self.progress.making_way()
                if self.progress and may_print(callback)
                else nullcontext()
            ):
                answers.append(getattr(callback, event)(*arguments))
            if (choices := self._compiled_with()) != self._choices:
                model, self._choices = self.model, choices
                objective = Objective(model, model.loss, model.metrics, self.data, self.compiled)
                if objective.names != self.objective.names:
                    raise ValueError("a callback changed the metrics; do that between two fits")
                self.objective, self.optimizer = objective, optimizers.get(model.optimizer)
        return answers

    def _compiled_with(self) -> list[Any]:
        model = self.model
        return [model.optimizer, model.loss, *model.metrics] if self._is_stack else []

    def _diverged(self, first: int, order: Any, done: int) -> FloatingPointError:
        self.descent.write_back()
        epoch, start = divmod(done, self.rows)
        chosen = self.descent.next_batch(order, done)
        rows = dict(zip(chosen.tolist(), self.descent.rows_at(chosen, done), strict=True))
        learning_rate = self.optimizer.learning_rate if first or done else None
        return FloatingPointError(
            f"training diverged in epoch {first + epoch + 1}, step {start // self.batch + 1}: "
            f"{postmortem.cause(self.objective, rows, learning_rate)}. "
            "The model keeps its last finite weights."
        )

    def _explain(self, error: BaseException) -> None:
        """Let the error carry the history so far, and say where that is."""
        count = len(self.history.history["loss"])
        vars(error).setdefault("history", self.history)
        place = "model.history, and " * self._is_stack
        where = (
            f"The history of the {count} finished epochs is {place}this error's .history "
            "(sys.last_value.history at a prompt)."
        )
        if isinstance(error, KeyboardInterrupt) and not error.args:
            error.args = (f"training stopped in epoch {count + 1}, at a whole step.",)
        if type(error) in (KeyboardInterrupt, FloatingPointError) and len(error.args) == 1:
            error.args = (f"{error.args[0]} {where}",)
        else:
            error.add_note(where)
