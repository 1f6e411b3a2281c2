"""Metrics: functions of one row, like losses, that are averaged and never differentiated.

>>> list(by_name(["accuracy", BinaryAccuracy()]))
['accuracy', 'binary_accuracy']
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .. import ops
from ..derivation.recognition import ending
from . import losses
from .data import Table, refuse

__all__ = [
    "BinaryAccuracy",
    "CategoricalAccuracy",
    "RootMeanSquaredError",
    "SparseCategoricalAccuracy",
]

_ACCURACY = ("accuracy", "acc")


class Metric(losses.Loss):
    """A score that cannot serve as the loss of a fit."""


@dataclass(frozen=True)
class RootMeanSquaredError(Metric):
    """The root of the mean squared error over all rows, which is no mean of roots.

    >>> RootMeanSquaredError()([0, 0], [1, 7])
    5.0
    """

    def __call__(self, y_true: Any, y_pred: Any) -> Any:
        return ops.sqrt(losses.MeanSquaredError()(y_true, y_pred))


class Accuracy(Metric):
    """The share of right decisions."""


@dataclass(frozen=True)
class BinaryAccuracy(Accuracy):
    """Each output is a yes if it is above `threshold`. Labels are 1 for yes, and 0 or -1 for no.

    The default is 0 for a tanh, for logits and for the hinge loss, and otherwise 0.5.

    >>> BinaryAccuracy()([1, 0], [0.9, 0.6])
    0.5
    """

    threshold: float | None = None

    def _pair(self, y: Any, output: Any) -> Any:
        threshold = 0.5 if self.threshold is None else self.threshold
        return ops.eq(ops.gt(y, 0.5), ops.gt(output, threshold))

    def check_targets(self, y: Table, outputs: int, name: str) -> None:
        super().check_targets(y, outputs, name)
        bad = ((y < 0) & (y != -1)) | (y > 1)
        refuse(bad, y, name, "is no label for accuracy; use 0 and 1, or -1 and 1")


@dataclass(frozen=True)
class _Labelled(BinaryAccuracy):
    """What "accuracy" means where only the last activation tells: its two ends are the labels."""

    def check_targets(self, y: Table, outputs: int, name: str) -> None:
        super().check_targets(y, outputs, name)
        low, last = (0, "sigmoid") if self.threshold else (-1, "tanh")
        problem = f"is no label for the accuracy of a {last}; use {low} and 1, or {_THRESHOLD}"
        refuse((y != 1) & (y != low), y, name, problem)


@dataclass(frozen=True)
class CategoricalAccuracy(Accuracy):
    """Whether the largest output is where a one-hot or soft target is largest.

    >>> CategoricalAccuracy()([0, 1], [0.3, 0.7])
    1.0
    """

    def _row(self, ys: list[Any], outputs: list[Any]) -> Any:
        return ops.eq(_argmax(ys), _argmax(outputs))

    def check_targets(self, y: Table, outputs: int, name: str) -> None:
        if outputs < 2 or y.shape[1] != outputs:
            raise ValueError(
                f"categorical accuracy needs a column of {name} and an output for each class; "
                f"{name} has {y.shape[1]} and the model gives {outputs}"
            )


@dataclass(frozen=True)
class SparseCategoricalAccuracy(Accuracy):
    """Whether the target, one of 0, 1, 2..., is the position of the largest output.

    >>> SparseCategoricalAccuracy()(2, [0.1, 0.2, 0.7])
    1.0
    """

    def _row(self, ys: list[Any], outputs: list[Any]) -> Any:
        return ops.eq(ys[0], _argmax(outputs))

    def _check_width(self, targets: int, outputs: int) -> None:
        if targets != 1:
            raise ValueError(f"class labels need one column, but y has {targets}")

    def check_targets(self, y: Table, outputs: int, name: str) -> None:
        losses.SparseCategoricalCrossentropy().check_targets(y, outputs, name)


NAMED: dict[str, type[Metric]] = {
    "root_mean_squared_error": RootMeanSquaredError,
    "binary_accuracy": BinaryAccuracy,
    "categorical_accuracy": CategoricalAccuracy,
    "sparse_categorical_accuracy": SparseCategoricalAccuracy,
}
_THRESHOLD = "pass mn.metrics.BinaryAccuracy(threshold=...)"


def _argmax(xs: list[Any]) -> Any:
    index, largest = 0.0, xs[0]
    for k, x in enumerate(xs[1:], 1):
        index, largest = ops.where(ops.gt(x, largest), float(k), index), ops.maximum(largest, x)
    return index


def threshold_for(loss: Any, last: str | None) -> float | None:
    """Where a yes begins, if the last activation or the loss says so."""
    if last in ("sigmoid", "tanh"):
        return 0.5 if last == "sigmoid" else 0.0
    if isinstance(loss, losses.BinaryCrossentropy):
        return 0.0 if loss.from_logits else 0.5
    return 0.0 if isinstance(loss, losses.Hinge) else None


def _accuracy(loss: Any, outputs: list[Any], targets: int) -> Accuracy:
    """What "accuracy" means follows from the loss and the last activation, never from labels."""
    last, binary = ending(outputs), isinstance(loss, losses.BinaryCrossentropy)
    categorical = losses.CategoricalCrossentropy, losses.SparseCategoricalCrossentropy
    if isinstance(loss, categorical) or (last == "softmax" and not binary):
        return SparseCategoricalAccuracy() if targets == 1 else CategoricalAccuracy()
    threshold = threshold_for(loss, last)
    if last != "softmax" and threshold is not None and (binary or len(outputs) == 1):
        checked = binary or isinstance(loss, losses.Hinge)  # these know their own labels
        return (BinaryAccuracy if checked else _Labelled)(threshold)
    ways = f"{_THRESHOLD} with 0 for a logit or labels of -1 and 1, or 0.5 for labels of 0 and 1"
    if len(outputs) > 1:
        ways = (
            "pass 'categorical_accuracy' or 'sparse_categorical_accuracy' if the largest output "
            f"names the class, or {_THRESHOLD} if each is a yes or no of its own"
        )
    raise ValueError(
        "this loss and this model's outputs do not settle what 'accuracy' means. "
        f"In metrics, {ways}; for a regression, use 'mae'"
    )


def _name(metric: Any) -> str:
    if isinstance(metric, losses.Loss):
        return metric.name or re.sub("(?<=.)(?=[A-Z])", "_", type(metric).__name__).lower()
    own = metric if isinstance(metric, str) else getattr(metric, "__name__", type(metric).__name__)
    return str(own).strip("<>")


def by_name(metrics: Any) -> dict[str, Any]:
    """Each metric under its name in the history."""
    found = {}
    for metric in [metrics] if isinstance(metrics, str) or callable(metrics) else metrics or ():
        if not (callable(metric) or metric in (*_ACCURACY, *NAMED, *losses.NAMED)):
            raise ValueError(
                f"unknown metric {metric!r}; use 'accuracy', {', '.join(map(repr, NAMED))}, "
                "the name of a loss such as 'mae', "
                "or a function (y_true, y_pred)"
            )
        name = _name(metric)
        while name in found or name == "loss":
            name += "_"
        found[name] = metric
    return found


def get(metric: Any, loss: Any, outputs: list[Any], targets: int) -> Callable[..., Any]:
    """The function for a metric, given the model's outputs on one row and the width of y."""
    if metric in _ACCURACY:
        return _accuracy(loss, outputs, targets)
    found = losses.get(NAMED.get(metric, metric) if isinstance(metric, str) else metric)
    if type(found) is BinaryAccuracy and found.threshold is None:
        return BinaryAccuracy(threshold_for(loss, ending(outputs)))
    return found
