"""Metrics: functions of one row, like losses, that are averaged and never differentiated.

>>> Accuracy(cut=None)(2, [0.1, 0.2, 0.7])
1.0
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import ops
from . import losses
from .data import Table, refuse
from .losses import listed, mean

Metric = Callable[[Any, Any], Any]
_ACCURACY = ("accuracy", "acc")


@dataclass(frozen=True)
class Accuracy:
    """1 if the row is classified rightly: each output against `cut`, or else by the largest."""

    cut: float | None

    def __call__(self, y_true: Any, y_pred: Any) -> Any:
        ys, outputs = listed(y_true), listed(y_pred)
        if self.cut is None:
            return ops.eq(ys[0] if len(ys) == 1 else _argmax(ys), _argmax(outputs))
        pairs = zip(ys, outputs, strict=True)
        return mean([ops.eq(ops.gt(y, 0.5), ops.gt(output, self.cut)) for y, output in pairs])


def _argmax(xs: list[Any]) -> Any:
    index, largest = 0.0, xs[0]
    for k, x in enumerate(xs[1:], 1):
        index, largest = ops.where(ops.gt(x, largest), float(k), index), ops.maximum(largest, x)
    return index


def _accuracy(loss: Any, y: Table, outputs: int) -> Accuracy:
    binary = isinstance(loss, losses.BinaryCrossentropy)
    if outputs > 1 and not binary:
        return Accuracy(None)
    if not binary:
        refuse(
            ~np.isin(y, (-1, 0, 1)), y, "y", "is no label for accuracy; use 0 and 1, or -1 and 1"
        )
    signed = isinstance(loss, losses.Hinge) or getattr(loss, "from_logits", False) or y.min() < 0
    return Accuracy(0.0 if signed else 0.5)


def by_name(metrics: Any) -> dict[str, Any]:
    """Each metric under its name in the history."""
    found = {}
    for metric in [metrics] if isinstance(metrics, str) or callable(metrics) else metrics or ():
        if not (callable(metric) or metric in (*_ACCURACY, *losses.NAMED)):
            raise ValueError(
                f"unknown metric {metric!r}; use 'accuracy', the name of a loss such as 'mae', "
                "or a function (y_true, y_pred)"
            )
        name = metric if isinstance(metric, str) else getattr(metric, "__name__", None)
        name = str(name or type(metric).__name__).strip("<>")
        while name in found or name == "loss":
            name += "_"
        found[name] = metric
    return found


def get(metric: Any, loss: Any, y: Table, outputs: int) -> Metric:
    """What accuracy means depends on the loss, the targets and the number of outputs."""
    return _accuracy(loss, y, outputs) if metric in _ACCURACY else losses.get(metric)
