"""The functions that users call. Each takes Values, numbers or arrays, and gives the same kind.

>>> sigmoid(0), sigmoid(Value(0))
(0.5, Value(data=0.5, grad=0.0))
"""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any, Protocol, cast, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import ops, special
from .arrays.array import Array, grouped, holds_values, kept_whole, objects, wrapped
from .engine import Value
from .graph import dots
from .special import clip

# fmt: off
__all__ = [
    "exp", "expm1", "exp2", "log", "log1p", "log2", "log10", "sqrt", "square", "power", "absolute",
    "sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2", "hypot",
    "sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh", "erf", "gammaln",
    "sigmoid", "relu", "leaky_relu", "softplus", "logaddexp", "logsumexp", "softmax",
    "floor", "ceil", "sign", "maximum", "minimum", "clip", "where", "dot",
]
# fmt: on


class _Unary(Protocol):
    @overload
    def __call__(self, x: Value) -> Value: ...
    @overload
    def __call__(self, x: float) -> float: ...
    @overload
    def __call__(self, x: Array) -> Array: ...
    @overload
    def __call__(self, x: NDArray[Any]) -> NDArray[np.float64]: ...


class _Binary(Protocol):
    @overload
    def __call__(self, x: Value, y: Value | float, /) -> Value: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, x: float, y: Value, /) -> Value: ...
    @overload
    def __call__(self, x: float, y: float, /) -> float: ...
    @overload
    def __call__(self, x: ArrayLike | Value, y: ArrayLike | Value, /) -> NDArray[Any]: ...


def _described(function: Any, name: str, example: tuple[float, ...], doc: str) -> Any:
    """Name it, for help and pickle. The example is its arguments and then its result."""
    function.__name__ = function.__qualname__ = name
    function.__doc__ = (
        f"{doc}\n\nIt takes Values, numbers or arrays of either, and returns the same kind.\n\n"
        f">>> round({name}({', '.join(map(str, example[:-1]))}), 3)\n{example[-1]}"
    )
    return function


def _unary(
    op: Callable[[Any], Any], example: tuple[float, ...], doc: str, name: str = ""
) -> _Unary:
    return cast(_Unary, _described(lambda x: op(x), name or cast(ops.Op, op).name, example, doc))


def _binary(op: ops.Op, example: tuple[float, ...], doc: str, name: str = "") -> _Binary:
    return cast(_Binary, _described(lambda x, y: op(x, y), name or op.name, example, doc))


exp = _unary(ops.exp, (1, 2.718), "e to the power x.")
expm1 = _unary(special.expm1, (0.5, 0.649), "exp(x) - 1, accurate even when x is tiny.")
exp2 = _unary(special.exp2, (3, 8.0), "2 to the power x.")
log = _unary(
    ops.log, (2, 0.693), "The natural logarithm: -inf at 0 and nan below, with a RuntimeWarning."
)
log1p = _unary(ops.log1p, (0.5, 0.405), "log(1 + x), accurate even when x is tiny.")
log2 = _unary(special.log2, (8, 3.0), "The logarithm to base 2.")
log10 = _unary(special.log10, (100, 2.0), "The logarithm to base 10.")
sqrt = _unary(ops.sqrt, (9, 3.0), "The square root: nan below 0. Its derivative at 0 is inf.")
sin = _unary(ops.sin, (0.5, 0.479), "The sine of x, which is in radians.")
cos = _unary(ops.cos, (0.5, 0.878), "The cosine of x, which is in radians.")
tan = _unary(special.tan, (0.5, 0.546), "The tangent of x, which is in radians.")
arcsin = _unary(special.arcsin, (0.5, 0.524), "The inverse sine, in radians: nan outside [-1, 1].")
arccos = _unary(
    special.arccos, (0.5, 1.047), "The inverse cosine, in radians: nan outside [-1, 1]."
)
arctan = _unary(special.arctan, (0.5, 0.464), "The inverse tangent, in radians.")
sinh = _unary(special.sinh, (0.5, 0.521), "The hyperbolic sine.")
cosh = _unary(special.cosh, (0.5, 1.128), "The hyperbolic cosine.")
tanh = _unary(ops.tanh, (0.5, 0.462), "The hyperbolic tangent, which squashes x into (-1, 1).")
arcsinh = _unary(special.arcsinh, (0.5, 0.481), "The inverse hyperbolic sine.")
arccosh = _unary(special.arccosh, (2, 1.317), "The inverse hyperbolic cosine: nan below 1.")
arctanh = _unary(
    special.arctanh, (0.5, 0.549), "The inverse hyperbolic tangent: nan outside [-1, 1]."
)
sigmoid = _unary(
    ops.sigmoid, (0.5, 0.622), "1 / (1 + exp(-x)), which squashes x into (0, 1) without overflow."
)
relu = _unary(ops.relu, (-2, 0.0), "x where it is positive, else 0. Its derivative at 0 is 0.")
leaky_relu = _unary(
    ops.leaky_relu, (-2, -0.02), "x where it is positive, else 0.01 * x, even at 0."
)
softplus = _unary(ops.softplus, (0.5, 0.974), "log(1 + exp(x)), a smooth relu. It never overflows.")
erf = _unary(special.erf, (0.5, 0.52), "The error function.")
gammaln = _unary(special.gammaln, (4, 1.792), "The logarithm of the gamma function's magnitude.")
floor = _unary(special.floor, (1.5, 1.0), "x rounded down. Its derivative is 0.")
ceil = _unary(special.ceil, (1.5, 2.0), "x rounded up. Its derivative is 0.")
sign = _unary(
    special.sign, (-2, -1.0), "-1, 0 or 1, as x is negative, zero or positive. Its derivative is 0."
)
absolute = _unary(ops.abs_, (-2, 2.0), "As `abs`. Its derivative at 0 is 0.", "absolute")
square = _unary(lambda x: ops.power(x, 2.0), (3, 9.0), "x ** 2.", "square")

power = _binary(ops.pow_, (2, 3, 8.0), "x ** y, but nan in place of a complex number.", "power")
hypot = _binary(special.hypot, (3, 4, 5.0), "sqrt(x*x + y*y), without overflow.")
logaddexp = _binary(special.logaddexp, (0, 0, 0.693), "log(exp(x) + exp(y)), without overflow.")
maximum = cast(_Binary, lambda a, b: ops.maximum(a, b))
_described(maximum, "maximum", (1, 2, 2.0), "The larger, or nan. A tie shares the gradient.")
minimum = cast(_Binary, lambda a, b: ops.minimum(a, b))
_described(minimum, "minimum", (1, 2, 1.0), "The smaller, or nan. A tie shares the gradient.")
arctan2 = cast(_Binary, lambda y, x: special.arctan2(y, x))
_described(arctan2, "arctan2", (1, 0, 1.571), "The angle of the point (x, y), from -pi to pi.")


def where(condition: Any, a: Any, b: Any) -> Any:
    """`a if condition else b`, recorded in the graph so that it can be compiled.

    Write the condition as `x > 0`, and combine conditions with `&`, `|` and `~`.
    The side not taken gets no gradient, even if it is nan.

    >>> where(Value(2) > 0, Value(10), 20)
    Value(data=10.0, grad=0.0)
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


def _shift(largest: Any) -> Any:
    return ops.detach(ops.where(ops.lt(abs(largest), float("inf")), largest, 0.0))


def _shifted(xs: list[Any]) -> tuple[Any, list[Any], Any]:
    """Subtract the largest, so that exp cannot overflow. The shift cancels out of any gradient."""
    if not xs:
        raise ValueError("softmax and logsumexp need at least one number, got none")
    shift = _shift(reduce(ops.maximum, xs))
    shifted = [x - shift for x in xs]
    return shift, shifted, ops.log(reduce(ops.add, map(ops.exp, shifted)))


def _along(f: Callable[[list[Any]], Any], xs: Any, axis: Any, reduces: bool = False) -> Any:
    """f of one row, or of each run of an array along an axis."""
    if (whole := kept_whole([xs])) is not None and (axis is not None or whole.ndim == 1):
        shift = _shift(whole.max(axis, keepdims=True))
        log_total = ops.log(ops.exp(shifted := whole - shift).sum(axis, keepdims=True))
        return np.squeeze(shift + log_total, axis) if reduces else ops.exp(shifted - log_total)
    if hasattr(xs, "_map_cells") and isinstance(axis, int) and axis % xs.ndim:
        return xs._map_cells(lambda cell: _along(f, cell, axis % xs.ndim - 1, reduces), xs)
    if not isinstance(xs, Iterable):
        raise TypeError(f"expected a list or an array of scores, got one {type(xs).__name__}")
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


def logsumexp(
    xs: Iterable[Any], axis: int | tuple[int, ...] | None = None, *, keepdims: bool = False
) -> Any:
    """log(exp(xs[0]) + exp(xs[1]) + ...), without overflow.

    A row of Values gives a Value. A table needs an `axis`, and gives an array without that axis,
    or with `keepdims` one in which that axis has length 1.

    >>> logsumexp([1000, -1000]), logsumexp(np.zeros((2, 1)), axis=1, keepdims=True).shape
    (1000.0, (2, 1))
    """
    result = _along(_logsumexp, xs, axis, reduces=True)
    if not keepdims:
        return result
    shape = np.expand_dims(np.broadcast_to(0, np.shape(result)), axis or 0).shape
    return (np.float64(result) if type(result) is float else result).reshape(shape)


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
