"""Weighted sums that share their inputs, as the elements of a matrix product do.

An ordinary `dot` node lists all its inputs. One of these points to two `Side`s, a row and a column,
so that a product's memory does not grow with its inner size. `view` shows it as an ordinary `dot`.

>>> from . import view
>>> w, x = Value(2.0), Value(3.0)
>>> z = dot(side(0.5, [w]), side(1.0, [x]))
>>> z.data, view.inputs(z) == (w, x, 0.5)
(6.5, True)
"""

from collections.abc import Iterator, Sequence
from itertools import chain
from operator import mul
from typing import Any

from .. import ops
from ..core.reals import PLAIN
from ..engine import Value, _new, _record
from ..protocols import split
from ..special import shared_dot

# The Values, with None for a plain number, or () if all are plain; and all the numbers.
Side = tuple[tuple[Value | None, ...], tuple[float, ...]]


class _Both:
    """The inputs of two sides, without a copy of either."""

    __slots__ = ("weights", "values")

    def __init__(self, weights: Sequence[Any], values: Sequence[Any]) -> None:
        self.weights, self.values = weights, values

    def __iter__(self) -> Iterator[Any]:
        return chain(self.weights, self.values)

    def __reduce__(self) -> Any:
        return _Both, (self.weights, self.values)


def side(first: float, items: Sequence[Any]) -> Side:
    """The bias and the weights, or 1.0 and the values. The items are Values and floats."""
    if {float}.issuperset(map(type, items)):
        return (), (first, *items)
    try:
        return (None, *items), (first, *[x._data for x in items])
    except AttributeError:
        return split((first, *items))


def dot(weights: Side, values: Side, data: float | None = None) -> Value:
    """The node. `data` is its number, if the caller has worked that out."""
    (a, x), (b, y) = weights, values
    data = sum(map(mul, x, y), -0.0) if data is None else data
    inputs = _Both(a, b) if a and b else a or b
    return _record(_new(Value), data, shared_dot, many=(inputs, (weights, values)))


def unshared(op: ops.Op, factors: Sequence[Any], bias: Any) -> Value | None:
    """An ordinary `dot` or `chain`, made quickly. None unless all the factors are Values."""
    try:
        source, last = (None, float(bias)) if type(bias) in PLAIN else (bias, bias._data)
        numbers = *[x._data for x in factors], last
    except AttributeError:
        return None
    if type(data := op.forward(*numbers)) is not float:  # a masked array has a `_data` too
        return None
    return _record(_new(Value), data, op, many=((*factors, source), numbers))
