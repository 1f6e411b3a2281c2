"""The functions that users call. Each takes Values, numbers or arrays, and gives the same kind.

>>> from micrograd_nn import Value
>>> sigmoid(0), sigmoid(Value(0))
(0.5, Value(data=0.5, grad=0.0))
"""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

import numpy as np

from . import ops
from .arrays.array import grouped, holds_values, objects, wrapped
from .core import special
from .core.special import clip
from .graph import dots

# fmt: off
__all__ = [
    "exp", "expm1", "exp2", "log", "log1p", "log2", "log10", "sqrt", "square", "power", "absolute",
    "sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2", "hypot",
    "sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh", "erf", "gammaln",
    "sigmoid", "relu", "leaky_relu", "softplus", "logaddexp", "logsumexp", "softmax",
    "floor", "ceil", "sign", "maximum", "minimum", "clip", "where", "dot",
]
# fmt: on


def _unary(op: ops.Op, doc: str) -> Callable[[Any], Any]:
    def function(x: Any) -> Any:
        return op(x)

    function.__name__ = function.__qualname__ = op.name  # for help and pickle
    function.__doc__ = doc
    return function


exp = _unary(ops.exp, "e to the power x.")
expm1 = _unary(special.expm1, "exp(x) - 1, accurate even when x is tiny.")
exp2 = _unary(special.exp2, "2 to the power x.")
log = _unary(ops.log, "The natural logarithm: -inf at 0 and nan below, with a RuntimeWarning.")
log1p = _unary(ops.log1p, "log(1 + x), accurate even when x is tiny.")
log2 = _unary(special.log2, "The logarithm to base 2.")
log10 = _unary(special.log10, "The logarithm to base 10.")
sqrt = _unary(ops.sqrt, "The square root: nan below 0. Its slope at 0 is inf.")
sin = _unary(ops.sin, "The sine of x, which is in radians.")
cos = _unary(ops.cos, "The cosine of x, which is in radians.")
tan = _unary(special.tan, "The tangent of x, which is in radians.")
arcsin = _unary(special.arcsin, "The inverse sine, in radians: nan outside [-1, 1].")
arccos = _unary(special.arccos, "The inverse cosine, in radians: nan outside [-1, 1].")
arctan = _unary(special.arctan, "The inverse tangent, in radians.")
sinh = _unary(special.sinh, "The hyperbolic sine.")
cosh = _unary(special.cosh, "The hyperbolic cosine.")
tanh = _unary(ops.tanh, "The hyperbolic tangent, which squashes x into (-1, 1).")
arcsinh = _unary(special.arcsinh, "The inverse hyperbolic sine.")
arccosh = _unary(special.arccosh, "The inverse hyperbolic cosine: nan below 1.")
arctanh = _unary(special.arctanh, "The inverse hyperbolic tangent: nan outside [-1, 1].")
sigmoid = _unary(ops.sigmoid, "1 / (1 + exp(-x)), which squashes x into (0, 1) without overflow.")
relu = _unary(ops.relu, "x where it is positive, else 0. The slope at 0 is 0.")
leaky_relu = _unary(ops.leaky_relu, "x where it is positive, else 0.01 * x, even at 0.")
softplus = _unary(ops.softplus, "log(1 + exp(x)), a smooth relu. It never overflows.")
erf = _unary(special.erf, "The error function.")
gammaln = _unary(special.gammaln, "The logarithm of the gamma function's magnitude.")
floor = _unary(special.floor, "x rounded down. Its slope is 0.")
ceil = _unary(special.ceil, "x rounded up. Its slope is 0.")
sign = _unary(special.sign, "-1, 0 or 1, as x is negative, zero or positive. Its slope is 0.")


def absolute(x: Any) -> Any:
    """The magnitude of x, as `abs` gives. The slope at 0 is 0."""
    return ops.abs_(x)


def square(x: Any) -> Any:
    """x ** 2."""
    return ops.power(x, 2.0)


def power(x: Any, y: Any) -> Any:
    """x ** y, but nan where Python would give a complex number."""
    return ops.pow_(x, y)


def arctan2(y: Any, x: Any) -> Any:
    """The angle of the point (x, y), in radians from -pi to pi."""
    return special.arctan2(y, x)


def hypot(x: Any, y: Any) -> Any:
    """sqrt(x*x + y*y), without overflow."""
    return special.hypot(x, y)


def logaddexp(x: Any, y: Any) -> Any:
    """log(exp(x) + exp(y)), without overflow."""
    return special.logaddexp(x, y)


def maximum(a: Any, b: Any) -> Any:
    """The larger of the two, or nan if either is. At a tie each gets half the gradient."""
    return ops.maximum(a, b)


def minimum(a: Any, b: Any) -> Any:
    """The smaller of the two, or nan if either is. At a tie each gets half the gradient."""
    return ops.minimum(a, b)


def where(condition: Any, a: Any, b: Any) -> Any:
    """`a if condition else b`, recorded in the graph so that it can be compiled.

    Write the condition as `x > 0`, and combine conditions with `&`, `|` and `~`.
    The side not taken gets no gradient, even if it is nan.
    """
    return ops.where(condition, a, b)


def dot(ws: Iterable[Any], xs: Iterable[Any], bias: Any = 0) -> Any:
    """bias + ws[0]*xs[0] + ws[1]*xs[1] + ..., as a single node.

    >>> dot([1, 2], [3, 4], bias=5)
    16.0
    """
    ws, xs = tuple(ws), tuple(xs)
    if len(ws) != len(xs):
        raise ValueError(f"dot needs one weight per value, got {len(ws)} and {len(xs)}")
    node = dots.unshared(ops.dot, ws + xs, bias) if ws else None
    return ops.dot(*ws, *xs, bias) if node is None else node


def _shifted(xs: list[Any]) -> tuple[Any, list[Any], Any]:
    """Subtract the largest, so that exp cannot overflow. The shift cancels out of any slope."""
    if not xs:
        raise ValueError("softmax and logsumexp need at least one number, got none")
    largest = reduce(ops.maximum, xs)
    shift = ops.detach(ops.where(ops.lt(abs(largest), float("inf")), largest, 0.0))
    shifted = [x - shift for x in xs]
    return shift, shifted, ops.log(reduce(ops.add, map(ops.exp, shifted)))


def _along(f: Callable[[list[Any]], Any], xs: Any, axis: Any, reduces: bool = False) -> Any:
    """f of one row, or of each run of an array along an axis."""
    if hasattr(xs, "_map_cells") and isinstance(axis, int) and axis % xs.ndim:
        return xs._map_cells(lambda cell: _along(f, cell, axis % xs.ndim - 1, reduces), xs)
    if axis is None and not isinstance(xs, np.ndarray):
        xs = list(xs)
        if not (xs and (getattr(xs[0], "ndim", 0) or isinstance(xs[0], (list, tuple)))):
            return f(xs)
    items = objects(xs)
    if axis is None and items.ndim > 1:
        raise ValueError("expected one row, got a table; pass axis=-1 to treat each row alone")
    rows, rest, _ = grouped(items, axis)
    results = np.array([f(row) for row in rows.tolist()], object)
    if reduces:
        results = results.reshape(rest)
    else:
        places, flat = grouped(np.arange(items.size).reshape(items.shape), axis)[0], results.ravel()
        results = flat[np.argsort(places.ravel())].reshape(items.shape)
    return wrapped(results) if holds_values(items) else results.astype(float)[()]


def _logsumexp(xs: list[Any]) -> Any:
    shift, _, log_total = _shifted(xs)
    return shift + log_total


def logsumexp(xs: Iterable[Any], axis: int | tuple[int, ...] | None = None) -> Any:
    """log(exp(xs[0]) + exp(xs[1]) + ...), without overflow. A table needs an `axis`."""
    return _along(_logsumexp, xs, axis, reduces=True)


def log_softmax(xs: Iterable[Any]) -> list[Any]:
    """The logarithms of `softmax(xs)`, exact even where the probabilities round to 0."""
    _, shifted, log_total = _shifted(list(xs))
    return [x - log_total for x in shifted]


def softmax(xs: Iterable[Any], axis: int | tuple[int, ...] | None = None) -> Any:
    """Scores as probabilities that sum to 1, without overflow. A table needs an `axis`.

    >>> softmax([0, 0])
    [0.5, 0.5]
    """
    return _along(lambda row: [ops.exp(x) for x in log_softmax(row)], xs, axis)
