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
    _birth: int
    _a: Any
    _x: Any
    _b: Any
    _y: Any
    _inputs: Any
    _numbers: Any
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
    if node._y is not None:
        return node._x if a is None else a, node._y if b is None else b
    if a is not None:
        return (a,)
    values: tuple[Any, ...] = node._inputs
    if node._rule is shared_dot:
        (a, x), (b, y) = node._numbers
        values = _bias_last(a or x, b or y)
    if NoneType not in map(type, values):
        return values
    return tuple([x if v is None else v for v, x in zip(values, numbers(node), strict=True)])


def numbers(node: Fields) -> tuple[float, ...]:
    """The inputs' data when the operation ran, though a leaf may since have moved."""
    if (x := node._x) is not None:
        return (x,) if node._y is None else (x, node._y)
    if node._rule is shared_dot:
        (_, x), (_, y) = node._numbers
        return _bias_last(x, y)
    if type(node._rule) is HandMade:  # which records none
        return tuple([v._data for v in node._inputs])
    return node._numbers  # type: ignore[no-any-return]


def _bias_last(weights: tuple[Any, ...], values: tuple[Any, ...]) -> tuple[Any, ...]:
    return weights[1:] + values[1:] + weights[:1]
