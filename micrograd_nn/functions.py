"""The functions that users call. Each takes Values or numbers, and gives the same kind.

>>> from micrograd_nn import Value
>>> sigmoid(0), sigmoid(Value(0))
(0.5, Value(data=0.5, grad=0.0))
"""

from collections.abc import Iterable
from functools import reduce
from typing import Any

from . import ops
from .engine import _record


def exp(x: Any) -> Any:
    """e to the power x, for a Value, a number or an array of either."""
    return ops.exp(x)


def log(x: Any) -> Any:
    """The natural logarithm: -inf at 0 and nan below, with a RuntimeWarning."""
    return ops.log(x)


def log1p(x: Any) -> Any:
    """log(1 + x), accurate even when x is tiny."""
    return ops.log1p(x)


def sqrt(x: Any) -> Any:
    """The square root: nan below 0. Its slope at 0 is inf."""
    return ops.sqrt(x)


def sin(x: Any) -> Any:
    """The sine of x, which is in radians."""
    return ops.sin(x)


def cos(x: Any) -> Any:
    """The cosine of x, which is in radians."""
    return ops.cos(x)


def tanh(x: Any) -> Any:
    """The hyperbolic tangent, which squashes x into (-1, 1)."""
    return ops.tanh(x)


def sigmoid(x: Any) -> Any:
    """1 / (1 + exp(-x)), which squashes x into (0, 1). It never overflows."""
    return ops.sigmoid(x)


def relu(x: Any) -> Any:
    """x where it is positive, else 0. The slope at 0 is 0."""
    return ops.relu(x)


def leaky_relu(x: Any) -> Any:
    """x where it is positive, else 0.01 * x. The slope at 0 is 0.01."""
    return ops.leaky_relu(x)


def softplus(x: Any) -> Any:
    """log(1 + exp(x)), a smooth relu. It never overflows."""
    return ops.softplus(x)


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
    return dot_node((*ws, *xs, bias))


def dot_node(inputs: tuple[Any, ...]) -> Any:
    """`dot` of n weights, n values and a bias, for a caller that has counted them."""
    try:
        numbers = tuple([x._data for x in inputs])
    except AttributeError:  # some are plain numbers
        return ops.dot(*inputs)
    return _record(ops.dot, ops.dot.forward(*numbers), inputs, numbers)


def _shifted(xs: Iterable[Any], name: str) -> tuple[Any, list[Any], Any]:
    """Subtract the largest, so that exp cannot overflow. The shift cancels out of any slope."""
    xs = list(xs)
    if not xs:
        raise ValueError(f"{name} needs at least one number, got none")
    if getattr(xs[0], "ndim", 0) or isinstance(xs[0], (list, tuple)):
        raise ValueError(f"{name} takes one row, got a table; use [{name}(row) for row in table]")
    largest = reduce(ops.maximum, xs)
    shift = ops.detach(ops.where(ops.lt(abs(largest), float("inf")), largest, 0.0))
    shifted = [x - shift for x in xs]
    return shift, shifted, ops.log(reduce(ops.add, map(ops.exp, shifted)))


def logsumexp(xs: Iterable[Any]) -> Any:
    """log(exp(xs[0]) + exp(xs[1]) + ...), without overflow."""
    shift, _, log_total = _shifted(xs, "logsumexp")
    return shift + log_total


def log_softmax(xs: Iterable[Any]) -> list[Any]:
    """The logarithms of `softmax(xs)`, exact even where the probabilities round to 0."""
    _, shifted, log_total = _shifted(xs, "softmax")
    return [x - log_total for x in shifted]


def softmax(xs: Iterable[Any]) -> list[Any]:
    """Scores as a list of probabilities that sum to 1, without overflow.

    >>> softmax([0, 0])
    [0.5, 0.5]
    """
    return [ops.exp(x) for x in log_softmax(xs)]
