"""Losses, each a function of one row's targets and outputs.

Cross-entropies look behind a sigmoid or softmax and use its input, so that they stay
exact where a probability rounds to 0 or 1. Nothing is clipped.

>>> z = Value(1000.0)
>>> BinaryCrossentropy()(0, z.sigmoid()).backward()
>>> z.grad
1.0
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import ops
from ..engine import Value
from ..functions import dot, log_softmax
from .data import Table, refuse

__all__ = [
    "BinaryCrossentropy",
    "CategoricalCrossentropy",
    "Hinge",
    "MeanAbsoluteError",
    "MeanSquaredError",
    "SparseCategoricalCrossentropy",
]

# Through these alone, a change of weights can carry a number anywhere.
_UNBOUNDED = {ops.add, ops.sub, ops.mul, ops.neg, ops.dot, ops.relu, ops.leaky_relu, ops.softplus}


def listed(x: Any) -> list[Any]:
    """One number or several, as a list."""
    return [x] if isinstance(x, (Value, *ops.NUMBERS)) else list(x)


def mean(xs: Sequence[Any]) -> Any:
    return xs[0] if len(xs) == 1 else sum(xs[1:], xs[0]) / len(xs)


class Loss:
    """Call it as `loss(y_true, y_pred)` on one row, or on two tables for their rows' mean."""

    def __call__(self, y_true: Any, y_pred: Any) -> Any:
        ys, outputs = listed(y_true), listed(y_pred)
        if not isinstance(outputs[0], (Value, *ops.NUMBERS)):
            return mean([self(y, row) for y, row in zip(ys, outputs, strict=True)])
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
    """(y - output)², averaged over the outputs. Its string is "mse"."""

    def _pair(self, y: Any, output: Any) -> Any:
        return (y - output) ** 2


@dataclass(frozen=True)
class MeanAbsoluteError(Loss):
    """|y - output|, averaged over the outputs. Its string is "mae"."""

    def _pair(self, y: Any, output: Any) -> Any:
        return abs(y - output)


@dataclass(frozen=True)
class Hinge(Loss):
    """max(0, 1 - y * output), for targets of -1 and 1. Targets of 0 and 1 count as -1 and 1."""

    def _pair(self, y: Any, output: Any) -> Any:
        return ops.relu(1.0 - ops.where(y, y, -1.0) * output)

    def check_targets(self, y: Table, outputs: int, name: str) -> None:
        super().check_targets(y, outputs, name)
        low = -1 if (y == -1).any() else 0
        refuse((y != 1) & (y != low), y, name, "is no hinge target; use -1 and 1, or 0 and 1")


@dataclass(frozen=True)
class _Crossentropy(Loss):
    from_logits: bool = False

    def check_outputs(self, outputs: list[Any], predictions: Callable[[], Table]) -> None:
        binary, name = isinstance(self, BinaryCrossentropy), type(self).__name__
        squash = "sigmoid" if binary else "softmax"
        activations = {x._place.activation for x in outputs if getattr(x, "_place", None)}
        if self.from_logits:
            if squashed := activations & {"sigmoid", "softmax"}:
                raise ValueError(
                    f"{name} has from_logits=True, but the model ends in {min(squashed)} and "
                    "so gives probabilities. Drop one of the two"
                )
            return
        if activations == {"softmax"} or (binary and all(_is(x, ops.sigmoid) for x in outputs)):
            return
        problem = (
            f"{name} needs {'a probability' if binary else 'a probability for each class'}, "
            f"but the model's output {{}}. End it with {squash}, or pass {name}(from_logits=True)"
        )
        if any(_is(x, ops.tanh) or _is_unbounded(x) for x in outputs):
            raise ValueError(problem.format("is not kept within [0, 1]"))
        p = predictions()
        bad = (p < 0).any(axis=1) | (p > 1).any(axis=1)
        bad |= (abs(p.sum(axis=1) - 1) > 1e-6) & (not binary)
        if bad.any():
            raise ValueError(problem.format(f"at row {bad.argmax()} is {p[bad.argmax()]}"))

    def _logs(self, wanted: list[Any], outputs: list[Any]) -> list[Any]:
        """The logarithm of each class's probability, wherever `wanted` is not 0."""
        if self.from_logits:
            return log_softmax(outputs)
        return [
            p._inputs[0] if _is(p, ops.exp) else _log_probability(y, p)
            for y, p in zip(wanted, outputs, strict=True)
        ]


def _is(x: Any, op: ops.Op) -> bool:
    return isinstance(x, Value) and x._rule is op


def _is_unbounded(output: Any) -> bool:
    pending, seen = [output], set()
    while pending:
        node = pending.pop()
        if isinstance(node, Value) and node not in seen:
            seen.add(node)
            if node._rule in _UNBOUNDED:
                pending += node._inputs
            elif not node._inputs and node is not output:
                return True
    return False


def _log_probability(weight: Any, p: Any) -> Any:
    """log(p), except that 0 * log(0) must be 0, and that a p below 0 must always show as nan."""
    return ops.log(ops.where(weight, p, ops.where(ops.lt(p, 0.0), p, 1.0)))


class BinaryCrossentropy(_Crossentropy):
    """-log of the probability given to the target, which is 0, 1 or in between.

    The output is a probability, or with `from_logits=True` what a sigmoid would take.
    """

    def _pair(self, y: Any, output: Any) -> Any:
        if self.from_logits or _is(output, ops.sigmoid):
            z = output if self.from_logits else output._inputs[0]
            return ops.softplus(z) - y * z
        no = 1.0 - y
        return -(y * _log_probability(y, output) + no * _log_probability(no, 1.0 - output))

    def check_targets(self, y: Table, outputs: int, name: str) -> None:
        super().check_targets(y, outputs, name)
        if y.min() < 0 or y.max() > 1:
            refuse((y < 0) | (y > 1), y, name, "is outside [0, 1], as binary cross-entropy needs")


class CategoricalCrossentropy(_Crossentropy):
    """-log of the probability given to the right class, for one-hot or soft targets.

    The outputs are probabilities, or with `from_logits=True` what a softmax would take.
    """

    def _row(self, ys: list[Any], outputs: list[Any]) -> Any:
        return -dot(ys, self._logs(ys, outputs))

    def check_targets(self, y: Table, outputs: int, name: str) -> None:
        super().check_targets(y, outputs, name)
        _check_classes(outputs)
        refuse((y < 0) | (y > 1), y, name, "is outside [0, 1]; targets must be one-hot or soft")
        if (bad := abs(y.sum(axis=1) - 1) > 0.02).any():  # room for rounded soft targets
            row = bad.argmax()
            raise ValueError(f"{name} at row {row} sums to {y[row].sum()}; targets must sum to 1")


class SparseCategoricalCrossentropy(_Crossentropy):
    """-log of the probability given to the right class, for targets 0, 1, 2...

    The outputs are probabilities, or with `from_logits=True` what a softmax would take.
    """

    def _row(self, ys: list[Any], outputs: list[Any]) -> Any:
        label = ys[0]._data if isinstance(ys[0], Value) else ys[0]
        if label not in range(len(outputs)):
            raise ValueError(f"the class label must be in 0 to {len(outputs) - 1}, got {label}")
        hot = [ops.eq(ys[0], float(k)) for k in range(len(outputs))]
        picked = list(map(ops.where, hot, self._logs(hot, outputs), [0.0] * len(hot)))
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
        refuse(y != np.floor(y), y, name, "is fractional; a class label is a whole number")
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
    if isinstance(loss, str):
        loss = NAMED.get(loss.lower(), loss)
    if isinstance(loss, type) and issubclass(loss, Loss):
        return loss()
    if not callable(loss):
        raise ValueError(
            f"unknown loss {loss!r}; use one of {', '.join(NAMED)}, or a function (y_true, y_pred)"
        )
    return loss  # type: ignore[no-any-return]
