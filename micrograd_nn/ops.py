"""The table of operations: one row each, and the only place that holds a derivative.

A row is a name, a forward function, and the *local* derivatives: how the output
moves with each input. A rule receives the output and then the inputs.

>>> mul.forward(2.0, 5.0), mul.partials(10.0, 2.0, 5.0)
(10.0, (5.0, 2.0))

Rules use arithmetic and other rows, never `if`. So a rule that gives `backward`
its numbers also works on Values, where it gives a graph: a higher derivative, a
formula to print, or a program to compile.

Kinks follow PyTorch: `relu` and `abs` have slope 0 at 0, `leaky_relu` has its
small slope there, and a tie in `maximum` or `minimum` is shared equally.
"""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

LEAK = 0.01  # the slope of leaky_relu below zero
NUMBERS: Any = (float, int, Real, np.bool_)


@dataclass(frozen=True, eq=False, slots=True)
class Op:
    """One row. Calling it on numbers gives a number; on Values, a new Value."""

    name: str
    forward: Callable[..., float]
    partials: Callable[..., Sequence[Any]]

    def __call__(self, *inputs: Any) -> Any:
        for x in inputs:
            if type(x) is not float:
                break
        else:
            return self.forward(*inputs)
        if any(isinstance(x, np.ndarray) and x.ndim for x in inputs):
            return np.array(np.frompyfunc(self, len(inputs), 1)(*inputs).tolist())
        for x in inputs:
            if hasattr(x, "_apply"):
                return x._apply(self, inputs)
        return self.forward(*map(number, inputs))


def number(x: Any) -> float:
    """Any real number as a float64. Text and the like are refused, not parsed."""
    if isinstance(x, NUMBERS):
        return float(x)
    if isinstance(x, np.ndarray) and x.ndim == 0:
        return number(x.item())
    raise TypeError(f"expected one real number, got {type(x).__name__}: {x!r:.60}")


def _ieee(fast: Callable[..., float], careful: Any) -> Callable[..., float]:
    """Python raises outside a function's domain, where NumPy warns and gives inf or nan."""

    def forward(*xs: float) -> float:
        try:
            return fast(*xs)
        except (ArithmeticError, ValueError):
            return float(careful(*xs))

    return forward


def _sigmoid(x: float) -> float:
    small = math.exp(-abs(x))  # cannot overflow
    return (1.0 if x >= 0 else small) / (1.0 + small)


def _softplus(x: float) -> float:
    return max(x, 0.0) + math.log1p(math.exp(-abs(x)))


def _dot(*xs: float) -> float:
    """The inputs are n weights, n values and a bias."""
    n = len(xs) // 2
    return sum(map(operator.mul, xs[:n], xs[n:]), xs[-1])


def _chain(*xs: float) -> float:
    """`dot`, but a zero factor beats inf and nan, as it does in `backward`."""
    n = len(xs) // 2
    return sum((a * b for a, b in zip(xs[:n], xs[n:-1], strict=True) if a and b), xs[-1])


def _dot_partials(out: Any, *xs: Any) -> Sequence[Any]:
    n = len(xs) // 2
    return xs[n:-1] + xs[:n] + (1.0,)


def _pow_partials(out: Any, x: Any, y: Any) -> Sequence[Any]:
    # Each `where` swaps a base of 0 for 1 just where the slope is 0, to avoid 0 * inf.
    return y * pow_(where(abs(x) + abs(y), x, 1.0), y - 1.0), out * log(where(x, x, 1.0))


def _share(x: Any, y: Any) -> Any:
    """1 if x is the larger, 0 if y is, and a half at a tie."""
    return gt(x, y) + 0.5 * eq(x, y)


_div, _pow = _ieee(operator.truediv, np.divide), _ieee(math.pow, np.power)

# fmt: off
add   = Op("+",   operator.add, lambda out, x, y: (1.0, 1.0))
sub   = Op("-",   operator.sub, lambda out, x, y: (1.0, -1.0))
mul   = Op("*",   operator.mul, lambda out, x, y: (y, x))
div   = Op("/",   _div,         lambda out, x, y: (div(1.0, y), -div(out, y)))
neg   = Op("neg", operator.neg, lambda out, x: (-1.0,))
abs_  = Op("abs", abs,          lambda out, x: (step(x) - step(-x),))
pow_  = Op("**",  _pow,         _pow_partials)
# A plain number as the exponent needs no slope of its own, so x may be negative.
power = Op("**",  _pow,         lambda out, x, n: (n * power(x, where(n, n - 1.0, 0.0)), 0.0))
dot   = Op("dot", _dot,         _dot_partials)
chain = Op("chain", _chain,     _dot_partials)

exp   = Op("exp",   _ieee(math.exp, np.exp),     lambda out, x: (out,))
log   = Op("log",   _ieee(math.log, np.log),     lambda out, x: (div(1.0, x),))
log1p = Op("log1p", _ieee(math.log1p, np.log1p), lambda out, x: (div(1.0, 1.0 + x),))
sqrt  = Op("sqrt",  _ieee(math.sqrt, np.sqrt),   lambda out, x: (div(0.5, out),))
sin   = Op("sin",   _ieee(math.sin, np.sin),     lambda out, x: (cos(x),))
cos   = Op("cos",   _ieee(math.cos, np.cos),     lambda out, x: (-sin(x),))

tanh       = Op("tanh",     math.tanh, lambda out, x: (1.0 - out * out,))
sigmoid    = Op("sigmoid",  _sigmoid,  lambda out, x: (out * (1.0 - out),))
softplus   = Op("softplus", _softplus, lambda out, x: (sigmoid(x),))
relu       = Op("relu",       lambda x: 0.0 if x <= 0 else x,    lambda out, x: (step(x),))
leaky_relu = Op("leaky_relu", lambda x: x if x > 0 else LEAK * x,
                lambda out, x: (where(step(x), 1.0, LEAK),))

# `x != x` is true only of nan, which must not get lost.
maximum = Op("maximum", lambda x, y: x if x > y or x != x else y,
             lambda out, x, y: (_share(x, y), _share(y, x)))
minimum = Op("minimum", lambda x, y: x if x < y or x != x else y,
             lambda out, x, y: (_share(y, x), _share(x, y)))
where   = Op("where",   lambda c, x, y: x if c else y,
             lambda out, c, x, y: (0.0, ne(c, 0.0), eq(c, 0.0)))

# These pass no gradient back.
step   = Op("step",   lambda x: x if x != x else float(x > 0), lambda out, x: (0.0,))
detach = Op("detach", lambda x: x,                lambda out, x: (0.0,))
lt     = Op("<",      lambda x, y: float(x < y),  lambda out, x, y: (0.0, 0.0))
le     = Op("<=",     lambda x, y: float(x <= y), lambda out, x, y: (0.0, 0.0))
gt     = Op(">",      lambda x, y: float(x > y),  lambda out, x, y: (0.0, 0.0))
ge     = Op(">=",     lambda x, y: float(x >= y), lambda out, x, y: (0.0, 0.0))
eq     = Op("==",     lambda x, y: float(x == y), lambda out, x, y: (0.0, 0.0))
ne     = Op("!=",     lambda x, y: float(x != y), lambda out, x, y: (0.0, 0.0))
# fmt: on

COMPARISONS = frozenset({lt, le, gt, ge, eq, ne})
TABLE = {name: row for name, row in globals().items() if isinstance(row, Op)}
BUILT_IN = frozenset(TABLE.values())
