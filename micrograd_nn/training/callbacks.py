"""Code that runs between epochs: a function `(epoch, logs)`, or a `Callback` as in Keras."""

import inspect
import math
from collections.abc import Callable
from typing import Any

from .. import module
from ..core.reals import NUMBERS

__all__ = ["Callback", "EarlyStopping", "LearningRateScheduler"]

Logs = dict[str, float]


class Callback:
    """Subclass it and write any of its methods. `fit` sets `model`, `optimizer` and `params`.

    To stop, return True from `on_epoch_end`, or set `self.model.stop_training = True`.

    >>> class Talk(Callback):
    ...     def on_epoch_end(self, epoch, logs=None):
    ...         print(epoch, logs["loss"])
    """

    model: Any = None
    optimizer: Any = None
    params: dict[str, Any]  # "epochs", "steps" in each, and the "names" that the logs will have

    def on_train_begin(self, logs: Any = None) -> None:
        """Runs before the first epoch."""

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        """Runs before each epoch, which counts from 0."""

    def on_epoch_end(self, epoch: int, logs: Any = None) -> Any:
        """Runs after each epoch. What it adds to `logs` goes into the history."""

    def on_train_end(self, logs: Any = None) -> None:
        """Runs after the last epoch, unless the fit failed."""


class _Function(Callback):
    def __init__(self, function: Callable[[int, Logs], Any]) -> None:
        self.function = function

    def on_epoch_end(self, epoch: int, logs: Any = None) -> Any:
        return self.function(epoch, dict(logs))


def get(callback: Any) -> Callback:
    if isinstance(callback, Callback):
        if unheard := [x for x in dir(callback) if x[:3] == "on_" and not hasattr(Callback, x)]:
            raise TypeError(f"{unheard[0]} would never run: callbacks run only between epochs")
        return callback
    if not callable(callback) or isinstance(callback, type):
        raise TypeError(f"a callback is a function (epoch, logs) or a Callback: {callback!r:.80}")
    return _Function(callback)


class LearningRateScheduler(Callback):
    """Before each epoch, set the learning rate to `schedule(epoch, learning_rate)`.

    A schedule may also take just the epoch, which counts from 0.

    >>> callbacks = [LearningRateScheduler(lambda epoch, learning_rate: learning_rate / 2)]
    """

    def __init__(self, schedule: Callable[..., float], verbose: int = 0) -> None:
        self.schedule, self.verbose = schedule, verbose
        try:
            inspect.signature(schedule).bind(0, 0.1)
        except TypeError:
            inspect.signature(schedule).bind(0)
            self.schedule = lambda epoch, _: schedule(epoch)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.optimizer.learning_rate = self.schedule(epoch, self.optimizer.learning_rate)
        if self.verbose:
            print(f"Epoch {epoch + 1}: the learning rate is {self.optimizer.learning_rate:g}.")

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        logs["learning_rate"] = self.optimizer.learning_rate


class EarlyStopping(Callback):
    """Stop once `monitor` has not improved by `min_delta` for `patience` epochs, as in Keras.

    mode: "min" or "max". "auto" knows the built-in losses and metrics.
    baseline: patience runs out unless the score also beats this.
    restore_best_weights: end with the weights of `best_epoch`.

    >>> callbacks = [EarlyStopping("val_loss", patience=5, restore_best_weights=True)]
    """

    def __init__(
        self,
        monitor: str = "val_loss",
        min_delta: float = 0,
        patience: int = 0,
        verbose: int = 0,
        mode: str = "auto",
        baseline: float | None = None,
        restore_best_weights: bool = False,
        start_from_epoch: int = 0,
    ) -> None:
        if mode not in ("auto", "min", "max"):
            raise ValueError(f"mode must be 'auto', 'min' or 'max', got {mode!r}")
        if not (isinstance(patience, NUMBERS) and patience >= 0):
            raise ValueError(f"patience must be a number of epochs, got {patience!r}")
        self.monitor, self.min_delta, self.patience = monitor, abs(min_delta), patience
        self.verbose, self.mode, self.baseline = verbose, mode, baseline
        self.restore_best_weights, self.start_from_epoch = restore_best_weights, start_from_epoch
        self.wait = self.stopped_epoch = self.best_epoch = 0

    def on_train_begin(self, logs: Any = None) -> None:
        mode = self.params["names"].get(self.monitor) if self.mode == "auto" else self.mode
        if mode is None:
            self._check(self.params["names"])
            raise ValueError(
                f"say whether {self.monitor!r} should fall or rise: mode='min' or 'max'"
            )
        self._sign = 1 if mode == "min" else -1
        self.wait = self.stopped_epoch = self.best_epoch = 0
        self.best = self._sign * math.inf
        self._kept: dict[Any, float] = {}

    def _check(self, names: Any) -> None:
        if self.monitor not in names:
            unscored = self.monitor.startswith("val_") and "val_loss" not in names
            hint = "; pass validation_data or validation_split" * unscored
            raise ValueError(f"EarlyStopping monitors {self.monitor!r}, not in {list(names)}{hint}")

    def _beats(self, score: float, other: float) -> bool:
        return self._sign * score + self.min_delta < self._sign * other

    def on_epoch_end(self, epoch: int, logs: Any = None) -> bool:
        self._check(logs)
        if epoch < self.start_from_epoch:
            return False
        score, self.wait = logs[self.monitor], self.wait + 1
        improved = self._beats(score, self.best)
        if self.restore_best_weights and (improved or not self._kept):
            every = [*module.weights(self.model), *self.model.parameters()]
            self._kept, self.best_epoch = {w: w.data for w in every}, epoch
        if improved:
            self.best, self.best_epoch = score, epoch
            if self.baseline is None or self._beats(score, self.baseline):
                self.wait = 0
        elif self.wait >= self.patience and epoch > 0:
            self.stopped_epoch = epoch
        return self.stopped_epoch > 0

    def on_train_end(self, logs: Any = None) -> None:
        for weight, x in self._kept.items():
            weight.data = x
        if self.verbose and self.stopped_epoch:
            print(f"Epoch {self.stopped_epoch + 1}: early stopping.")
        if self.verbose and self._kept:
            print(f"The weights are those of the best epoch, {self.best_epoch + 1}.")


def may_print(callback: Callback) -> bool:
    is_ours = type(callback) in (EarlyStopping, LearningRateScheduler)
    return not is_ours or bool(vars(callback)["verbose"])
