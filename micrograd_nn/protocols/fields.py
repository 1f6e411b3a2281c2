"""A node's fields, and the way between them and a plain list of inputs. See `engine._record`.

>>> from micrograd_nn import Value, where
>>> x = Value(3.0)
>>> inputs(where(1, x, 5)) == (1.0, x, 5.0), numbers(where(1, x, 5))
(True, (1.0, 3.0, 5.0))
"""

from collections.abc import Callable, Iterable, Sequence
from types import NoneType
from typing import Any

import numpy as np

from ..core.operation import HandMade, Op
from ..core.reals import number
from ..special import shared_dot


class Fields:
    """The first base class of Value. It only declares what engine.py defines."""

    _data: float
    _grad: float
    label: str
    _rule: Op | None
    _out: float
    _created: int
    _a: Any
    _x: Any
    _b: Any
    _y: Any
    _many: Any
    _apply: Callable[[Op, Sequence[Any]], Any]
    _chain_rule: Callable[[Iterable[Any]], None]


def split(given: Iterable[Any]) -> tuple[tuple[Any, ...], tuple[float, ...]]:
    """Many inputs as a node keeps them: the Values, with None for a number, and all the numbers."""
    values: list[Any] = []
    found: list[float] = []
    for x in given:
        if type(x) is float:
            values.append(None)
            found.append(x)
        elif isinstance(x, Fields) or isinstance(x := _item(x), Fields):
            values.append(x)
            found.append(x._data)
        else:
            values.append(None)
            found.append(number(x))
    return tuple(values), tuple(found)


def _item(x: Any) -> Any:
    return x.item() if isinstance(x, np.ndarray) else x


def inputs(node: Fields) -> tuple[Any, ...]:
    """Values, and floats for constants, in written order. A leaf has none."""
    a, b = node._a, node._b
    if not node._many:
        if node._y is None:
            return () if a is None else (a,)
        return node._x if a is None else a, node._y if b is None else b
    values: tuple[Any, ...] = node._many[0]
    if node._rule is shared_dot:
        (a, x), (b, y) = node._many[1]
        values = _bias_last(a or x, b or y)
    if NoneType not in map(type, rest := values[:-1]):  # the usual sum, whose bias may be plain
        return (*rest, numbers(node)[-1]) if values and values[-1] is None else values
    return tuple([x if v is None else v for v, x in zip(values, numbers(node), strict=True)])


def numbers(node: Fields) -> tuple[float, ...]:
    """The inputs' data when the operation ran, though a leaf may since have moved."""
    if not node._many:
        x, y = node._x, node._y
        return () if x is None else (x,) if y is None else (x, y)
    values, found = node._many
    if node._rule is shared_dot:
        return _bias_last(found[0][1], found[1][1])
    # A hand-made node records none.
    return tuple([v._data for v in values]) if type(node._rule) is HandMade else found


def _bias_last(weights: tuple[Any, ...], values: tuple[Any, ...]) -> tuple[Any, ...]:
    return weights[1:] + values[1:] + weights[:1]
