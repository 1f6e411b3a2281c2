"""Losses, each a function of one row's targets and outputs.

Cross-entropies look behind a sigmoid or softmax and use its input, so that they stay
exact where a probability rounds to 0 or 1. Nothing is clipped.

>>> get("mse")
MeanSquaredError()
"""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import ops
from ..columns import row_labels
from ..core.reals import NUMBERS
from ..derivation.recognition import ending, inputs_if, logit, softmax_scores
from ..engine import Value
from ..functions import dot, log_softmax
from ..graph import view, walks
from .config import Setting, lookup
from .data import Table, check_targets, column_names, refuse, table
from .traced import ever

__all__ = [
    "BinaryCrossentropy",
    "CategoricalCrossentropy",
    "Hinge",
    "MeanAbsoluteError",
    "MeanSquaredError",
    "SparseCategoricalCrossentropy",
]

LossLike = str | Callable[[Any, Any], Any]

# Through these alone, a change of weights can carry a number anywhere.
_UNBOUNDED = {ops.add, ops.sub, ops.mul, ops.neg, ops.dot, ops.relu, ops.leaky_relu, ops.softplus}


def listed(x: Any) -> list[Any]:
    """One number or several, as a list."""
    if column_names(x) and not isinstance(x, (list, tuple)):  # a frame iterates over its names
        return list(table(x, "a loss's argument"))
    if hasattr(x, "__array__") and not isinstance(x, Value):
        return list(np.atleast_1d(np.asarray(x)))
    if isinstance(x, (Mapping, Set)):
        raise TypeError(f"a loss takes numbers in order, as in a list; got {x!r:.60}")
    return [x] if isinstance(x, (Value, *NUMBERS)) else list(x)


def mean(xs: Sequence[Any]) -> Any:
    return xs[0] if len(xs) == 1 else sum(xs[1:], xs[0]) / len(xs)


@dataclass(frozen=True)
class Loss(Setting):
    """Call it as `loss(y_true, y_pred)` on one row, or on two tables for their rows' mean."""

    name: str | None = field(default=None, kw_only=True, repr=False)  # in a history, as a metric

    def __call__(self, y_true: Any, y_pred: Any) -> Any:
        ys, outputs = listed(y_true), listed(y_pred)
        check_targets(column_names(y_true), y_pred, "y_pred")
        labels = row_labels(y_true), row_labels(y_pred)
        if labels[0] and labels[1] and labels[0] != labels[1] and {*labels[0]} == {*labels[1]}:
            raise ValueError("y_true and y_pred have the same labels in different orders")
        if not (ys and outputs):
            raise ValueError(f"{type(self).__name__} needs at least one target and one output")
        if not isinstance(outputs[0], (Value, *NUMBERS)):
            if len(ys) != len(outputs):
                raise ValueError(f"y_true has {len(ys)} rows but y_pred has {len(outputs)}")
            return mean([self(y, row) for y, row in zip(ys, outputs, strict=True)])
        if not isinstance(ys[0], (Value, *NUMBERS)):  # a column, beside one output a row
            return self(ys, [outputs] if len(ys) == 1 else [[x] for x in outputs])
        self._check_width(len(ys), len(outputs))
        return self._row(ys, outputs)

    def _row(self, ys: list[Any], outputs: list[Any]) -> Any:
        return mean(list(map(self._pair, ys, outputs)))

    def _pair(self, y: Any, output: Any) -> Any:
        raise NotImplementedError

    def _check_width(self, targets: int, outputs: int) -> None:
        if targets != outputs:
            hint = "; for class numbers, use 'sparse_categorical_crossentropy'" * (targets == 1)
            raise ValueError(
                f"{type(self).__name__} needs one column of y for each output: "
                f"y has {targets} and the model gives {outputs}{hint}"
            )

    def check_targets(self, y: Table, outputs: int, name: str) -> None:
        """Refuse targets for which this loss means nothing."""
        self._check_width(y.shape[1], outputs)

    def check_outputs(self, outputs: list[Any], predictions: Callable[[], Table]) -> None:
        """Refuse a model for which this loss means nothing, given its outputs on one row."""


@dataclass(frozen=True)
class MeanSquaredError(Loss):
    """(y - output)², averaged over the outputs. Its string is "mse".

    >>> MeanSquaredError()([1, 2], [1, 5])
    4.5
    """

    def _pair(self, y: Any, output: Any) -> Any:
        return (y - output) ** 2


@dataclass(frozen=True)
class MeanAbsoluteError(Loss):
    """|y - output|, averaged over the outputs. Its string is "mae".

    >>> MeanAbsoluteError()([1, 2], [1, 5])
    1.5
    """

    def _pair(self, y: Any, output: Any) -> Any:
        return abs(y - output)


@dataclass(frozen=True)
class Hinge(Loss):
    """max(0, 1 - y * output), for targets of -1 and 1. Targets of 0 and 1 count as -1 and 1.

    >>> Hinge()(1, 0.25)
    0.75
    """

    def _pair(self, y: Any, output: Any) -> Any:
        return ops.relu(1.0 - ops.where(y, y, -1.0) * output)

    def check_targets(self, y: Table, outputs: int, name: str) -> None:
        super().check_targets(y, outputs, name)
        low = -1.0 * ((y == -1).sum() > 0)
        refuse((y != 1) & (y - low != 0), y, name, "is no hinge target; use -1 and 1, or 0 and 1")


@dataclass(frozen=True)
class _Crossentropy(Loss):
    from_logits: bool = False

    def check_outputs(self, outputs: list[Any], predictions: Callable[[], Table]) -> None:
        binary, name = isinstance(self, BinaryCrossentropy), type(self).__name__
        squash = "sigmoid" if binary else "softmax"
        last = ending(outputs)
        if self.from_logits:
            if last in ("sigmoid", "softmax"):
                raise ValueError(
                    f"{name} has from_logits=True, but the model ends in {last} and "
                    "so gives probabilities. Drop one of the two"
                )
            return
        if last == "softmax" or (binary and last == "sigmoid"):
            return
        problem = (
            f"{name} needs {'a probability' if binary else 'a probability for each class'}, "
            f"but the model's output {{}}. End it with {squash}, or pass {name}(from_logits=True)"
        )
        if any(inputs_if(ops.tanh, x) or _is_unbounded(x) for x in outputs):
            raise ValueError(problem.format("is not kept within [0, 1]"))
        p = predictions()
        bad = (p < 0).any(axis=1) | (p > 1).any(axis=1)
        bad |= (abs(p.sum(axis=1) - 1) > 1e-6) & (not binary)
        if ever(bad):
            raise ValueError(problem.format(f"at row {bad.argmax()} is {p[bad.argmax()]}"))

    def _logs(self, wanted: list[Any], outputs: list[Any]) -> list[Any]:
        """The logarithm of each class's probability, wherever `wanted` is not 0."""
        if all(inputs_if(ops.exp, p) for p in outputs) and not self.from_logits:
            return [view.inputs(p)[0] for p in outputs]
        if scores := outputs if self.from_logits else softmax_scores(outputs):
            return log_softmax(scores)
        return list(map(_log_probability, wanted, outputs))


def _is_unbounded(output: Any) -> bool:
    """Whether a weight or an input reaches it through nothing that squashes."""
    if not isinstance(output, Value):
        return False
    nodes = walks.upstream([output], lambda x: view.sources(x) if view.op(x) in _UNBOUNDED else ())
    return any(not view.inputs(node) for node in nodes[1:])


def _log_probability(weight: Any, p: Any) -> Any:
    """log(p), except that 0 * log(0) must be 0, and that a p below 0 must always show as nan."""
    return ops.log(ops.where(weight, p, ops.where(ops.lt(p, 0.0), p, 1.0)))


@dataclass(frozen=True)
class BinaryCrossentropy(_Crossentropy):
    """-log of the probability given to the target, which is 0, 1 or in between.

    The output is a probability, or with `from_logits=True` what a sigmoid would take.

    >>> BinaryCrossentropy()(0, Value(1000.0).sigmoid()).data
    1000.0
    """

    def _pair(self, y: Any, output: Any) -> Any:
        if (z := output if self.from_logits else logit(output)) is not None:
            return ops.softplus(z) - y * z
        no = 1.0 - y
        return -(y * _log_probability(y, output) + no * _log_probability(no, 1.0 - output))

    def check_targets(self, y: Table, outputs: int, name: str) -> None:
        super().check_targets(y, outputs, name)
        refuse((y < 0) | (y > 1), y, name, "is outside [0, 1], as binary cross-entropy needs")


@dataclass(frozen=True)
class CategoricalCrossentropy(_Crossentropy):
    """-log of the probability given to the right class, for one-hot or soft targets.

    The outputs are probabilities, or with `from_logits=True` what a softmax would take.

    >>> round(CategoricalCrossentropy()([0, 1], [0.5, 0.5]), 3)
    0.693
    """

    def _row(self, ys: list[Any], outputs: list[Any]) -> Any:
        pairs = zip(ys, self._logs(ys, outputs), strict=True)
        terms = [(y, log) for y, log in pairs if isinstance(y, Value) or y]
        if len(terms) == 1 and not isinstance(terms[0][0], Value) and terms[0][0] == 1:
            return -terms[0][1]  # a one-hot row of numbers, as in a textbook
        return -dot([y for y, _ in terms], [log for _, log in terms])

    def check_targets(self, y: Table, outputs: int, name: str) -> None:
        super().check_targets(y, outputs, name)
        _check_classes(outputs)
        refuse((y < 0) | (y > 1), y, name, "is outside [0, 1]; targets must be one-hot or soft")
        if ever(bad := abs(y.sum(axis=1) - 1) > 0.02):  # room for rounded soft targets
            row = bad.argmax()
            raise ValueError(f"{name} at row {row} sums to {y[row].sum()}; targets must sum to 1")


@dataclass(frozen=True)
class SparseCategoricalCrossentropy(_Crossentropy):
    """-log of the probability given to the right class, for targets 0, 1, 2...

    The outputs are probabilities, or with `from_logits=True` what a softmax would take.

    >>> SparseCategoricalCrossentropy(from_logits=True)(0, [0, 1000])
    1000.0
    """

    def _row(self, ys: list[Any], outputs: list[Any]) -> Any:
        label = view.data(ys[0]) if isinstance(ys[0], Value) else ys[0]
        if label not in range(len(outputs)):
            raise ValueError(f"the class label must be in 0 to {len(outputs) - 1}, got {label}")
        hot = [ops.eq(ys[0], float(k)) for k in range(len(outputs))]
        logs = self._logs(hot, outputs)
        if not isinstance(ys[0], Value):
            return -logs[int(label)]
        picked = list(map(ops.where, hot, logs, [0.0] * len(hot)))
        return -sum(picked[1:], picked[0])

    def _check_width(self, targets: int, outputs: int) -> None:
        if targets != 1:
            raise ValueError(
                f"class labels need one column, but y has {targets}; "
                "for one-hot targets, use 'categorical_crossentropy'"
            )

    def check_targets(self, y: Table, outputs: int, name: str) -> None:
        super().check_targets(y, outputs, name)
        _check_classes(outputs)
        refuse(y % 1 != 0, y, name, "is fractional; a class label is an integer")
        problem = f"is out of range; with {outputs} outputs, class labels are 0 to {outputs - 1}"
        refuse((y < 0) | (y >= outputs), y, name, problem)


def _check_classes(outputs: int) -> None:
    if outputs < 2:
        raise ValueError(
            "categorical cross-entropy needs one output per class, but the model gives one; "
            "for two classes and one output, use 'binary_crossentropy'"
        )


NAMED: dict[str, type[Loss]] = {
    "mse": MeanSquaredError,
    "mae": MeanAbsoluteError,
    "mean_squared_error": MeanSquaredError,
    "mean_absolute_error": MeanAbsoluteError,
    "hinge": Hinge,
    "binary_crossentropy": BinaryCrossentropy,
    "categorical_crossentropy": CategoricalCrossentropy,
    "sparse_categorical_crossentropy": SparseCategoricalCrossentropy,
}


def get(loss: Any) -> Callable[[Any, Any], Any]:
    """The loss for a name, or else the function itself."""
    return lookup(loss, NAMED, "loss", "(y_true, y_pred)")  # type: ignore[no-any-return]
