"""Keras's activations. Each works on a Value or a number, a row of them, or a table.

>>> softmax([[0, 0], [0, 1000]]).tolist()
[[0.5, 0.5], [0.0, 1.0]]
"""

from typing import Any

import numpy as np

from .. import functions, ops
from ..activation import choose_activation
from ..core.reals import NUMBERS
from ..engine import Value

__all__ = ["leaky_relu", "linear", "relu", "sigmoid", "softmax", "softplus", "tanh"]


def _cells(x: Any) -> Any:
    return x if isinstance(x, (Value, *NUMBERS)) else np.asanyarray(x)


class _Named(str):
    """An activation that is also its own name, so that `layer.activation == relu` holds."""

    __name__ = property(str)

    def __call__(self, x: Any) -> Any:
        return _cells(x) if self == "linear" else getattr(functions, self)(_cells(x))


class _Softmax(_Named):
    """Scores as probabilities that sum to 1 along `axis`."""

    def __call__(self, x: Any, axis: int = -1) -> Any:
        if not np.ndim(cells := _cells(x)):
            raise ValueError("softmax compares several scores, but got one")
        return np.asanyarray(functions.softmax(cells, axis=axis))


linear, relu, sigmoid = _Named("linear"), _Named("relu"), _Named("sigmoid")
softplus, tanh, softmax = _Named("softplus"), _Named("tanh"), _Softmax("softmax")


def leaky_relu(x: Any, negative_slope: float = 0.2) -> Any:
    """x where it is positive, and else `negative_slope` times x."""
    x = _cells(x)
    return ops.where(ops.gt(x, 0.0), x, negative_slope * x)


def get(activation: Any) -> Any:
    """The function for a name, or else the function itself."""
    if isinstance(activation, str) and activation in __all__:
        return globals()[activation]  # not through `choose_activation`: our leaky slope differs
    chosen = choose_activation(activation, False)
    return globals()[chosen] if isinstance(chosen, str) and chosen != "leaky_relu" else activation
