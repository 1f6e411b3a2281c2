"""Forward functions that never raise an error, and neither overflow nor lose a nan needlessly.

>>> sigmoid(-1000.0), softplus(1000.0), maximum(math.nan, 1.0)
(0.0, 1000.0, nan)
"""

import math
import operator
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

LEAK = 0.01  # the slope of leaky_relu below zero


def ieee(fast: Callable[..., float], careful: Any) -> Callable[..., float]:
    """Python raises outside a function's domain, where NumPy warns and gives inf or nan."""

    @wraps(fast)
    def forward(x: float, y: float | None = None) -> float:  # quicker than *xs
        try:
            return fast(x) if y is None else fast(x, y)
        except (ArithmeticError, ValueError):
            return float(careful(x) if y is None else careful(x, y))

    return forward


div, power = ieee(operator.truediv, np.divide), ieee(math.pow, np.power)
exp, log, log1p = ieee(math.exp, np.exp), ieee(math.log, np.log), ieee(math.log1p, np.log1p)
sqrt, sin, cos = ieee(math.sqrt, np.sqrt), ieee(math.sin, np.sin), ieee(math.cos, np.cos)


def sigmoid(x: float) -> float:
    small = math.exp(-abs(x))  # cannot overflow
    return (1.0 if x >= 0 else small) / (1.0 + small)


def softplus(x: float) -> float:
    return max(x, 0.0) + math.log1p(math.exp(-abs(x)))


def relu(x: float) -> float:
    return 0.0 if x <= 0 else x


def leaky_relu(x: float) -> float:
    return x if x > 0 else LEAK * x


def step(x: float) -> float:
    return 1.0 if x > 0 else 0.0 if x <= 0 else x


def maximum(x: float, y: float) -> float:
    return x if x > y or x != x else y  # `x != x` is true only of nan


def minimum(x: float, y: float) -> float:
    return x if x < y or x != x else y


def dot(*xs: float) -> float:
    """The inputs are n weights, n values and a bias."""
    n = len(xs) // 2
    return sum(map(operator.mul, xs[:n], xs[n:]), xs[-1])


def chain(*xs: float) -> float:
    """`dot`, but a zero factor beats inf and nan, as it does in `backward`."""
    n = len(xs) // 2
    return sum((a * b for a, b in zip(xs[:n], xs[n:-1], strict=True) if a and b), xs[-1])
