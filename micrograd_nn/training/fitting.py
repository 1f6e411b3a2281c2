"""The one training loop.

>>> from micrograd_nn import Neuron, optimizers
>>> line = Neuron(1, nonlin=False, seed=0)
>>> fit(line, [0, 1, 2], [1, 3, 5], loss="mse", optimizer=optimizers.SGD(0.2), epochs=200,
...     verbose=False).epoch[-1]
199
>>> round(line.w[0].data, 3), round(line.b.data, 3)
(2.0, 1.0)
"""

from collections.abc import Callable, Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from .. import columns
from ..core.tape import TraceError
from ..module import trainable_parameters, weights
from ..nn import positive
from ..ops import NUMBERS
from . import optimizers, postmortem
from .data import Table, check_columns, check_names, check_targets, column_names, examples
from .descent import Compiled, Diverged, Eager
from .inference import Scorer, warn_slow
from .metrics import Accuracy
from .objective import Objective
from .progress import Progress

Callback = Callable[[int, dict[str, float]], Any]
Data = tuple[Table, Table]

_ROWS_PER_BLOCK = 2**18  # short epochs are shuffled and run this many rows at a time


class History:
    """What `fit` returns. `history` maps "loss", each metric and each "val_..." to a list."""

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


def fit(
    model: Any,
    X: Any,
    y: Any,
    *,
    loss: Any,
    optimizer: Any,
    epochs: int = 1,
    batch_size: int = 32,
    shuffle: bool = True,
    validation_data: Any = None,
    validation_split: float = 0.0,
    metrics: Sequence[Any] = (),
    callbacks: Iterable[Callback] = (),
    seed: int | None = None,
    verbose: bool = True,
    compiled: bool = True,
) -> History:
    """Train a Module's parameters in place, and return each epoch's mean loss and metrics.

    model: takes one row as a list of Values, and returns a Value or a list of them.
    X, y: lists, arrays or data frames, with one row per example.
    loss: one from `mn.losses`, its name, or a function `(y_true, y_pred)` of one row.
    optimizer: one from `mn.optimizers`, or its name. Pass the same object again to continue.
    validation_data: a pair (X, y) to score after each epoch; or else
    validation_split: the share of rows, from the end, to hold out for that.
    metrics: "accuracy", names of losses, or functions like the loss.
    callbacks: functions `(epoch, logs)`, called after each epoch. They may change the model or
        the learning rate, and return True to stop.
    seed: makes the shuffles repeatable.
    compiled: False takes the same steps on plain Values, far more slowly.

    If the loss or a weight becomes inf or nan, it raises FloatingPointError. After that or
    Ctrl-C, the model and the optimizer stand at the last good step.
    """
    if not (callable(model) and hasattr(model, "parameters")) or isinstance(model, type):
        raise TypeError(f"fit needs an instance of an mn.Module, got {model!r:.60}")
    epochs, batch = positive(epochs, "epochs"), positive(batch_size, "batch_size")
    callbacks = list(callbacks or ())
    if not all(map(callable, callbacks)):
        raise TypeError(f"callbacks must be functions (epoch, logs), got {callbacks!r:.80}")
    seed = checked_seed(seed)
    optimizer, data = optimizers.get(optimizer), examples(X, y)
    check_names(model, X, y)
    objective = Objective(model, loss, metrics, *data, compiled)
    if isinstance(objective.functions[0], Accuracy):
        raise ValueError("accuracy has no slope to descend; put it in metrics, and choose a loss")
    known = columns.fitted(model)
    names = columns.Names(column_names(X) or known.X, column_names(y) or known.y)
    data, held_out = _split(data, validation_data, validation_split)
    if validation_data is not None and held_out:
        check_names(model, validation_data[0])
        check_columns(names.X, validation_data[0], "validation X")
        check_targets(names.y, validation_data[1], "validation y")
        objective.check(*held_out, "validation ")
    run = _Run(objective, optimizer, data, min(batch, len(data[0])), compiled, callbacks)
    columns.remember(model, names)
    run.hold_out(held_out)
    run.train(epochs, shuffle, seed, verbose)
    return run.history


def checked_seed(seed: Any) -> int | None:
    if not (seed is None or (isinstance(seed, Integral) and int(seed) >= 0)):
        raise ValueError(f"seed must be a whole number of at least 0, or None; got {seed!r}")
    return None if seed is None else int(seed)


def _split(data: Data, given: Any, share: Any) -> tuple[Data, Data | None]:
    if not (isinstance(share, NUMBERS) and 0 <= share < 1):
        raise ValueError(f"validation_split must be a number in [0, 1), got {share!r}")
    if given is not None:
        if share or not (isinstance(given, (tuple, list)) and len(given) == 2):
            raise ValueError("validation_data must be a pair (X, y), with no validation_split")
        return data, examples(given[0], given[1], "validation ")
    if not share:
        return data, None
    X, y = data
    cut = int(len(X) * (1 - share))
    if not 0 < cut < len(X):
        raise ValueError(f"validation_split={share} of {len(X)} rows leaves one side with no rows")
    return (X[:cut], y[:cut]), (X[cut:], y[cut:])


class _Run:
    """One call of `fit`."""

    def __init__(
        self,
        objective: Objective,
        optimizer: optimizers.Optimizer,
        data: Data,
        batch: int,
        compiled: bool,
        callbacks: list[Callback],
    ) -> None:
        self.objective, self.optimizer, self.data = objective, optimizer, data
        self.batch, self.rows, self.compiled = batch, len(data[0]), compiled
        self.callbacks, self.history = callbacks, History()
        self.scorer: Scorer | None = None
        self.descent = self._begin()
        self._choices = _choices(objective.model)

    def hold_out(self, data: Data | None) -> None:
        self.held_out, self.scorer = data, Scorer(self.objective, data) if data else None

    def _begin(self) -> Eager:
        parameters = trainable_parameters(self.objective.model)
        if not parameters and weights(self.objective.model):
            raise ValueError("all of the model is frozen; set .trainable = True on some part")
        if not parameters:
            raise ValueError("the model has no parameters; keep its Values in its attributes")
        if bad := [p for p in parameters if p._data - p._data]:
            raise ValueError(f"the parameter {bad[0]!r} is not finite; give it a starting number")
        job = self.objective, parameters, self.optimizer, self.data, self.batch
        if self.compiled:
            try:
                return Compiled(*job, watched=bool(self.callbacks))
            except TraceError as reason:
                warn_slow(reason)
                self.compiled = False
        return Eager(*job)

    def train(self, epochs: int, shuffle: bool, seed: int | None, verbose: bool) -> None:
        # The optimizer keeps the shuffles' place, so that two short fits equal one long one.
        memory, in_order = self.descent.memory, np.arange(self.rows, dtype=np.int64)
        if shuffle and (memory.shuffler is None or seed not in (None, memory.seed)):
            memory.seed, memory.shuffler = seed, np.random.default_rng(seed)
        block = 1 if self.callbacks or self.scorer else max(1, _ROWS_PER_BLOCK // self.rows)
        self.progress = Progress(epochs, -(-self.rows // self.batch)) if verbose else None
        try:
            for first in range(0, epochs, block):
                order, count = in_order, min(block, epochs - first)
                earlier, memory = memory, self.descent.memory  # a callback may have replaced it
                if shuffle:
                    if not memory.shuffler:
                        memory.seed = earlier.seed if earlier.shuffler else seed
                        memory.shuffler = earlier.shuffler or np.random.default_rng(seed)
                    order = np.tile(in_order, (count, 1))
                    memory.shuffler.permuted(order, axis=1, out=order)
                if self._record(first, self._run_epochs(first, count, order)):
                    break
        finally:
            self.descent.write_back()
            if self.progress:
                self.progress.close()

    def _run_epochs(self, first: int, count: int, order: Any) -> dict[str, list[float]]:
        names, done, shown = self.objective.names, 0, 0
        log = np.zeros((count, len(names)))
        while done < count * self.rows:
            try:
                done = self.descent.advance(order, log, done)
            except Diverged as failure:
                epoch, row = divmod(failure.args[0], self.rows)
                chosen = (order[epoch] if order.ndim > 1 else order)[row : row + self.batch]
                raise self._diverged(first + epoch + 1, row // self.batch + 1, chosen) from None
            if self.progress:
                epoch, row = divmod(done, self.rows)
                for past in range(shown, min(epoch, count - 1)):
                    self._show(first + past, self.rows, log[past])
                if row:
                    self._show(first + epoch, row, self.descent.sums)
                shown = epoch
        return dict(zip(names, (log / self.rows).T.tolist(), strict=True))

    def _show(self, epoch: int, rows: int, sums: Table) -> None:
        assert self.progress
        means = dict(zip(self.objective.names, (sums / rows).tolist(), strict=True))
        self.progress.show(epoch, -(-rows // self.batch), means)

    def _record(self, first: int, means: dict[str, list[float]]) -> bool:
        """Finish a block of epochs, and say whether to stop."""
        epoch = first + len(means["loss"]) - 1
        if self.callbacks or self.scorer:
            self.descent.write_back()
        if self.scorer:
            scores = self.scorer(self.compiled, check=bool(self.callbacks))
            means |= {f"val_{name}": [x] for name, x in zip(list(means), scores, strict=True)}
        for name, xs in means.items():
            self.history.history.setdefault(name, []).extend(xs)
        logs = {name: xs[-1] for name, xs in means.items()}
        if self.progress:
            self.progress.show(epoch, -(-self.rows // self.batch), logs)
        # Only True stops, since a lambda may return a list or a figure by accident.
        if not self.callbacks:
            return False
        with self.descent.showing_gradients():
            answers = [callback(epoch, dict(logs)) for callback in self.callbacks]
        if any(answer is True or answer is np.True_ for answer in answers):
            return True
        if self._follow_compile() or not self.descent.read_again():
            self.descent = self._begin()
        return False

    def _follow_compile(self) -> bool:
        """Take up what `compile` or `load` chose in a callback, and say if there was any."""
        model, before = self.objective.model, self._choices
        self._choices = _choices(model)
        if not before or self._choices == before:
            return False
        objective = Objective(model, model.loss, model.metrics, *self.data, self.compiled)
        if objective.names != self.objective.names:
            raise ValueError("a callback changed the metrics; do that between two fits")
        self.objective, self.optimizer = objective, optimizers.get(model.optimizer)
        self.hold_out(self.held_out)
        return True

    def _diverged(self, epoch: int, step: int, chosen: Any) -> FloatingPointError:
        self.descent.write_back()
        rows = np.hstack([table[chosen] for table in self.data]).tolist()
        rate = None if (epoch, step) == (1, 1) else self.optimizer.learning_rate
        cause = postmortem.cause(
            self.objective, dict(zip(chosen.tolist(), rows, strict=True)), rate
        )
        return FloatingPointError(
            f"training diverged in epoch {epoch}, step {step}: {cause}. "
            "The model keeps its last finite weights."
        )


def _choices(model: Any) -> list[Any] | None:
    from .sequential import Sequential  # which is built on this module

    is_compiled = isinstance(model, Sequential) and model.loss is not None
    return [model.optimizer, model.loss, *model.metrics] if is_compiled else None
