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

import numpy as np

from .. import ops
from ..core.reals import PLAIN
from ..engine import Value, _record
from . import view

# The Values, with None for a plain number, or () if all are plain; and all their numbers.
Side = tuple[tuple[Value | None, ...], tuple[float, ...]]


def side(first: Any, items: Sequence[Any]) -> Side:
    """The bias and the weights, or 1.0 and the values."""
    try:
        numbers = [x._data for x in items]
        if type(first) is float:
            return (None, *items), (first, *numbers)
        return (first, *items), (first._data, *numbers)
    except AttributeError:
        given = [x.item() if isinstance(x, np.ndarray) else x for x in (first, *items)]
        sources, mixed = view.split(given)
        return () if {*map(type, sources)} == {NoneType} else sources, mixed


def dot(weights: Side, values: Side, data: float | None = None) -> Value:
    """The node. `data` is its number, if the caller has worked that out."""
    (a, x), (b, y) = weights, values
    return _record(ops.dot, sum(map(mul, x, y), -0.0) if data is None else data, a, x, b, y)


def unshared(op: ops.Op, factors: Sequence[Any], bias: Any) -> Value | None:
    """A `dot` or `chain` that shares no side, so keeps one tuple. None unless all are Values."""
    try:
        source, last = (None, float(bias)) if type(bias) in PLAIN else (bias, bias._data)
        numbers = *[x._data for x in factors], last
    except AttributeError:
        return None
    data = op.forward(*numbers)  # a masked array has a `_data` too
    return _record(op, data, (*factors, source), numbers) if type(data) is float else None
