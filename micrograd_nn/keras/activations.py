"""Keras's activations. Each takes a Value, a number, a row or a table, and gives the same kind.

>>> softmax([[0, 0], [0, 1000]]).tolist()
[[0.5, 0.5], [0.0, 1.0]]
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import functions, ops
from ..activation import choose_activation
from ..core.reals import NUMBERS
from ..engine import Value
from ..training.config import NamedFunction

__all__ = ["leaky_relu", "linear", "relu", "sigmoid", "softmax", "softplus", "tanh"]

_OUR_LEAKY_RELU = "mn.leaky_relu"  # how a file names the one whose slope is 0.01


def _cells(x: Any) -> Any:
    return x if isinstance(x, (Value, *NUMBERS)) else np.asanyarray(x)


def _named(function: Callable[..., Any], name: str, formula: str) -> NamedFunction:
    about = f"{name}(x) is {formula}. x is a Value, a number, a row or a table."
    about += f"\n\n>>> y = {name}([-1.0, 2.0])"
    return NamedFunction(lambda x, *a, **k: function(_cells(x), *a, **k), name, __name__, about)


def _softmax(x: Any, axis: int = -1) -> Any:
    if not np.ndim(x):
        raise ValueError("softmax compares several scores, but got one")
    return np.asanyarray(functions.softmax(x, axis=axis))


linear = _named(lambda x: x, "linear", "x itself")
relu = _named(functions.relu, "relu", "max(x, 0)")
sigmoid = _named(functions.sigmoid, "sigmoid", "1 / (1 + exp(-x))")
softplus = _named(functions.softplus, "softplus", "log(1 + exp(x))")
tanh = _named(functions.tanh, "tanh", "x squashed into (-1, 1)")
softmax = _named(_softmax, "softmax", "exp(x) / sum(exp(x)) along `axis`, by default the last")


def leaky_relu(x: Any, negative_slope: float = 0.2) -> Any:
    """x where it is positive, and else `negative_slope` times x.

    >>> leaky_relu(-1.0)
    -0.2
    """
    x = _cells(x)
    return ops.where(ops.gt(x, 0.0), x, negative_slope * x)


def get(activation: Any) -> Any:
    """The function for a name, or else the function itself."""
    if isinstance(activation, str) and activation in (*__all__, _OUR_LEAKY_RELU):
        return globals().get(activation, functions.leaky_relu)
    chosen = choose_activation(activation, False)
    if chosen == "leaky_relu":  # it was given as a function, whose slope is not Keras's
        return functions.leaky_relu
    return globals()[chosen] if isinstance(chosen, str) else activation


def serialize(activation: Any) -> Any:
    """The name for which `get` gives this function, or the function itself if it has none."""
    names = (name for name in (*__all__, _OUR_LEAKY_RELU) if get(name) is activation)
    return next(names, activation)
