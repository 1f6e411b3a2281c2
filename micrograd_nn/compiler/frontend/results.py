"""What a jitted function returns, as a flat list of numbers and the way back to its form.

>>> results = Results({"sum": 3.0, "pair": (None, [1.0, 2.0])})
>>> reader(results.outline, np.array(results.numbers) * 10, [])()
{'sum': 30.0, 'pair': (None, [10.0, 20.0])}
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import prod
from operator import call
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...arrays.array import holds_values, objects
from ...core import containers
from ...core.reals import NUMBERS
from ...engine import Value
from ...graph import view
from ...protocols import is_truth
from .batched import Batched
from .tensors.tensor import Tensor

_KINDS = "a jitted function must return numbers, arrays, or lists, tuples and dicts of them"


def _arithmetic(name: str) -> Callable[..., Any]:
    def method(*operands: Any) -> Any:
        result = getattr(float, name)(*operands)
        return Detached(result) if type(result) is float else result

    return method


class Detached(float):
    """What a jitted function gives in place of a Value: a float that has `.data`, but no graph."""

    __slots__ = ()
    data = property(float, doc="The number, as a plain float.")
    __add__, __radd__, __sub__ = map(_arithmetic, ["__add__", "__radd__", "__sub__"])
    __rsub__, __mul__, __rmul__ = map(_arithmetic, ["__rsub__", "__mul__", "__rmul__"])
    __truediv__, __pow__, __neg__ = map(_arithmetic, ["__truediv__", "__pow__", "__neg__"])

    def item(self) -> float:
        return float(self)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"a jitted function's result has no .{name}: machine code keeps no graph. Use .data, "
            "or move this step, such as backward(), into the function"
        )


class DetachedArray(np.ndarray[Any, Any]):
    """The same in place of an array of Values."""

    data: Any = property(np.asarray, doc="The numbers, as a plain array.")


def detached(result: Any) -> Any:
    """A result of plain Python, with its Values as machine code would give them."""

    def leaf(x: Any) -> Any:
        return _cast_like(x)(numbers_of(x)[()]) if _has_values(x) else x

    return containers.mapped(leaf, result) if any(map(_has_values, _leaves(result))) else result


def _leaves(result: Any) -> list[Any]:
    return [x for _, x in containers.leaves(result)]


def _has_values(x: Any) -> bool:
    return isinstance(x, (Value, np.ndarray)) and holds_values(x)


def numbers_of(x: Any) -> NDArray[np.float64]:
    """Of a number, a Value or an array."""
    if _has_values(x):
        return np.reshape(view.plain(objects(x).flat), np.shape(x))
    return np.asarray(x, float)


def _cast_like(real: Any) -> Callable[[Any], Any]:
    """The function that gives a float, or an array of them, the type of a real run's result."""
    if _has_values(real):
        if objects(real).size and all(map(is_truth, objects(real).flat)):
            return _as_truth
        return Detached if isinstance(real, Value) else _as_detached
    if isinstance(real, np.ndarray):
        return np.asarray if real.dtype == np.float64 else partial(np.asarray, dtype=real.dtype)
    kind = type(real)
    if issubclass(kind, (float, np.floating)):
        return kind
    return lambda x: kind(x) if kind(x) == x else x  # `max(0, x)` is an int on some calls only


def _as_detached(x: Any) -> Any:
    return np.asarray(x).view(DetachedArray)


def _as_truth(x: Any) -> Any:
    return x != 0 if np.ndim(x) else bool(x)


@dataclass
class _Span:
    start: int
    shape: tuple[int, ...]
    cast: Callable[[Any], Any]
    is_table: bool = False  # then `start` counts tables


class Results:
    """`is_number` says which traced Values stand for plain numbers, until a real run shows it."""

    def __init__(
        self, result: Any, is_number: Callable[[Any], bool] = lambda _: True, types: Any = ()
    ) -> None:
        self.numbers: list[Any] = []
        self.tables: list[Any] = []  # the arrays that are traced whole, or for one row
        self._is_number, self._types = is_number, types
        self.outline = containers.mapped(self._span, result)

    def _span(self, x: Any) -> Any:
        if x is None or isinstance(x, (str, int, np.integer, np.bool_)):
            return x
        if type(x) is Tensor:
            self.tables.append(x)
            cast: Any = np.asarray if x.dtype != float or self._is_number(x) else _as_detached
            return _Span(len(self.tables) - 1, x.shape, cast, True)
        if not isinstance(x, (Value, *NUMBERS)) and not hasattr(x, "__array__"):
            raise TypeError(f"{_KINDS}, but got a {type(x).__name__}")
        try:
            items = objects(x.cell if type(x) is Batched else x)
        except (TypeError, ValueError) as error:
            raise TypeError(f"{_KINDS}: {error}") from None
        cast = _cast_like(items if type(x) is Batched else x)
        if cast is not _as_truth and self._is_number(x):
            cast = np.asarray if isinstance(x, np.ndarray) else float
            if id(x) in self._types and self._types[id(x)] == {np.int64}:  # a count, or an argmax
                cast = np.int64
        if type(x) is Batched:
            self.tables.append(x)
            return _Span(len(self.tables) - 1, x.shape, cast, True)
        self.numbers.extend(items.flat)
        return _Span(len(self.numbers) - items.size, items.shape, cast)


def learn_types(outline: Any, real: Any) -> None:
    """From now on, give each result the type that it has in this result of plain Python."""
    for span, x in zip(containers.flattened(outline), containers.flattened(real), strict=True):
        if type(span) is _Span:
            span.cast = _cast_like(x)


def reader(outline: Any, numbers: NDArray[np.float64], tables: list[Any]) -> Callable[[], Any]:
    """A function that copies a result out of `numbers` and `tables`, as they then are."""
    if type(outline) is _Span:
        if outline.is_table:
            return lambda: outline.cast(tables[outline.start].reshape(outline.shape))
        own = numbers[outline.start :][: prod(outline.shape)].reshape(outline.shape)
        copy = own.copy if outline.shape else own.item
        same = np.asarray if outline.shape else float
        return lambda: copy() if outline.cast is same else outline.cast(copy())
    if containers.parts(outline) is None:
        return lambda: outline
    kind = type(outline)
    if kind not in (tuple, list):
        each = [reader(leaf, numbers, tables) for leaf in containers.flattened(outline)]
        return lambda: containers.filled(outline, map(call, each))
    if len(outline) > 2 and all(type(x) is _Span and not x.shape for x in outline):
        run = numbers[outline[0].start :][: len(outline)]
        return lambda: kind([x.cast(n) for x, n in zip(outline, run.tolist(), strict=True)])
    readers = [reader(part, numbers, tables) for part in outline]
    if kind is tuple and len(readers) == 2:  # a value and its gradient, in the least time
        first, second = readers
        return lambda: (first(), second())
    return lambda: kind(map(call, readers))
