"""Forward functions that never raise an error, and neither overflow nor lose a nan needlessly.

>>> sigmoid(-1000.0), softplus(1000.0), maximum(math.nan, 1.0)
(0.0, 1000.0, nan)
"""

import math
import operator
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import wraps
from typing import Any

import numpy as np

from .origin import warn

LEAK = 0.01  # the slope of leaky_relu below zero


def ieee(fast: Callable[..., float], careful: Any) -> Callable[..., float]:
    """Python raises outside a function's domain, where NumPy warns and gives inf or nan."""

    @wraps(fast)
    def forward(x: float, y: float | None = None) -> float:  # quicker than *xs
        try:
            return fast(x) if y is None else fast(x, y)
        except (ArithmeticError, ValueError):
            return _warning(careful, x) if y is None else _warning(careful, x, y)

    # Python's math module wraps C's, under the same names.
    vars(forward)["_libm"] = fast.__name__ if fast.__module__ == "math" else ""
    return forward


def _warning(f: Any, *xs: float) -> float:
    """NumPy's result. It obeys `np.errstate`, but a warning names the user's line and not ours."""
    modes: Any = {error: "call" for error, mode in np.geterr().items() if mode == "warn"}

    def report(problem: str, _: int) -> None:
        warn(f"{problem} encountered in {f.__name__}", RuntimeWarning)

    with np.errstate(call=report, **modes) if modes else nullcontext():
        return float(f(*xs))


div, power = ieee(operator.truediv, np.divide), ieee(math.pow, np.power)
exp, log, log1p = ieee(math.exp, np.exp), ieee(math.log, np.log), ieee(math.log1p, np.log1p)
sqrt, sin, cos = ieee(math.sqrt, np.sqrt), ieee(math.sin, np.sin), ieee(math.cos, np.cos)


@contextmanager
def quietly() -> Iterator[None]:
    """The forward pass has warned of its inf and nan already; reading it again should not."""
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        yield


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


def where(condition: float, x: float, y: float) -> float:
    return x if condition else y


def maximum(x: float, y: float) -> float:
    return x if x > y or x != x else y  # `x != x` is true only of nan


def minimum(x: float, y: float) -> float:
    return x if x < y or x != x else y


def amax(*xs: float) -> float:
    return math.nan if any(map(math.isnan, xs)) else max(xs)


def amin(*xs: float) -> float:
    return math.nan if any(map(math.isnan, xs)) else min(xs)


def sign(x: float) -> float:
    return 1.0 if x > 0 else -1.0 if x < 0 else abs(x)


def floor(x: float) -> float:
    return math.copysign(math.floor(x), x) if math.isfinite(x) else x


def ceil(x: float) -> float:
    return math.copysign(math.ceil(x), x) if math.isfinite(x) else x


def rint(x: float) -> float:
    return math.copysign(round(x), x) if math.isfinite(x) else x


def mod(x: float, y: float) -> float:
    return x % y if y else math.nan


def logaddexp(x: float, y: float) -> float:
    return maximum(x, y) + softplus(0.0 if x == y else -abs(x - y))  # inf - inf would be nan


def digamma(x: float) -> float:
    """The derivative of gammaln: Stirling's series, taken ten steps to the right."""
    if x <= 0 and not x % 1 > 0:
        return -math.inf if math.isfinite(x) else math.nan
    mirror = math.pi / math.tan(math.pi * (x - round(x))) if x < 0 else 0.0
    x = 1.0 - x if x < 0 else x
    r, tail = 1.0 / (x + 10.0), 0.0
    for c in 1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12:
        tail = (tail + c) * (r * r)
    return math.log(x + 10.0) - 0.5 * r - tail - sum([1.0 / (x + k) for k in range(10)]) - mirror


def uniform(counter: float, stream: float) -> float:
    """SplitMix64 of two integers, as a fraction in [0, 1)."""
    if not math.isfinite(counter + stream):
        return math.nan
    z = (int(counter) * 0x9E3779B97F4A7C15 + int(stream) * 0xD1B54A32D192ED03) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return (z >> 11) * 2.0**-53


def dot(*xs: float) -> float:
    """The inputs are n weights, n values and a bias."""
    return sum(map(operator.mul, xs, xs[len(xs) // 2 : -1]), xs[-1])


def chain(*xs: float) -> float:
    """`dot`, but a zero factor beats inf and nan, as it does in `backward`."""
    if (plain := dot(*xs)) == plain:
        return plain
    n = len(xs) // 2
    return sum((a * b for a, b in zip(xs[:n], xs[n:-1], strict=True) if a and b), xs[-1])


def differ(x: float, y: float) -> float:
    """From Python 3.12, `!=` on a nan sets the processor's invalid flag, and NumPy would warn."""
    return float(operator.ne(x, y))
