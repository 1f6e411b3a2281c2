"""A weighted sum as one node, whose two inputs are tuples: the weights and the values.

So sums can share a side, as the neurons of a layer do their values, and the elements of a matrix
product its rows and columns. The bias is the first weight, and its value is 1.

>>> w, x = Value(2.0), Value(3.0)
>>> z = dot(side(0.5, [w]), side(1.0, [x]))
>>> z.data, view.inputs(z) == (w, x, 0.5)
(6.5, True)
"""

from collections.abc import Sequence
from operator import mul
from types import NoneType
from typing import Any

from .. import ops
from ..engine import Value, _record
from . import view
from .reals import number

Side = tuple[tuple[Value | None, ...], tuple[float, ...]]  # as from `view.split`


def side(first: Any, items: Sequence[Any]) -> Side:
    """The bias and the weights, or 1.0 and the values."""
    try:
        numbers = [x._data for x in items]
    except AttributeError:  # some are plain numbers. If all are, `backward` need not look at them
        sources, mixed = view.split([first, *items])
        return () if {*map(type, sources)} == {NoneType} else sources, mixed
    if isinstance(first, Value):
        return (first, *items), (first._data, *numbers)
    return (None, *items), (number(first), *numbers)


def dot(weights: Side, values: Side, data: float | None = None) -> Value:
    """The node. `data` is its number, if the caller has worked that out."""
    (a, x), (b, y) = weights, values
    return _record(ops.dot, sum(map(mul, x, y), -0.0) if data is None else data, a, x, b, y)
