"""What a jitted function returns, as a flat list of numbers and the way back to its form.

>>> results = Results({"sum": 3.0, "pair": (None, [1.0, 2.0])})
>>> reader(results.outline, np.array(results.numbers) * 10, [])()
{'sum': 30.0, 'pair': (None, array([10., 20.]))}
"""

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...arrays.array import objects
from ...core import containers
from ...core.protocols import is_truth
from ...core.reals import NUMBERS
from ...engine import Value
from .batched import Batched

_KINDS = "a jitted function must return numbers, arrays, or lists, tuples and dicts of them"


class _Span(NamedTuple):
    start: int
    shape: tuple[int, ...]
    is_truth: bool
    is_table: bool = False  # then `start` counts tables


class _Kept(NamedTuple):
    item: Any


class _Nested(NamedTuple):
    kind: Any
    parts: dict[Any, Any]


class Results:
    def __init__(self, result: Any) -> None:
        self.numbers: list[Any] = []
        self.tables: list[Batched] = []  # those that have a row for each row of the data
        self.outline = self._flatten(result)

    def _flatten(self, x: Any) -> Any:
        if type(x) is Batched:
            self.tables.append(x)
            return _Span(len(self.tables) - 1, x.shape, _are_truths(objects(x.cell)), True)
        if x is None or isinstance(x, (str, int, np.integer, np.bool_)):
            return _Kept(x)
        if isinstance(x, (dict, tuple)) or (isinstance(x, list) and _shape(x) is None):
            parts = {key: self._flatten(part) for key, part in containers.parts(x) or ()}
            return _Nested(dict if isinstance(x, dict) else getattr(x, "_make", type(x)), parts)
        if not isinstance(x, (list, Value, *NUMBERS)) and not hasattr(x, "__array__"):
            raise TypeError(f"{_KINDS}, but got a {type(x).__name__}")
        try:
            items, start = objects(x), len(self.numbers)
        except (TypeError, ValueError) as error:
            raise TypeError(f"{_KINDS}: {error}") from None
        self.numbers.extend(items.flat)
        return _Span(start, items.shape, _are_truths(items))


def reader(outline: Any, numbers: NDArray[np.float64], tables: list[Any]) -> Callable[[], Any]:
    """A function that copies a result out of `numbers` and `tables`, as they then are."""
    if isinstance(outline, _Kept):
        return lambda: outline.item
    if isinstance(outline, _Span):

        def table() -> Any:
            return tables[outline.start].reshape(outline.shape)

        copy: Callable[[], Any] = table
        if not outline.is_table:
            own = numbers[outline.start :][: prod(outline.shape)].reshape(outline.shape)
            copy = own.copy if outline.shape else own.item
        return (lambda: copy() != 0) if outline.is_truth else copy
    readers = {key: reader(part, numbers, tables) for key, part in outline.parts.items()}
    if outline.kind is dict:
        return lambda: {key: read() for key, read in readers.items()}
    if outline.kind is tuple and len(readers) == 2:  # a value and its gradient, in the least time
        first, second = readers.values()
        return lambda: (first(), second())
    return lambda: outline.kind([read() for read in readers.values()])


def _are_truths(items: NDArray[Any]) -> bool:
    return items.size > 0 and all(map(is_truth, items.flat))


def _shape(x: Any) -> tuple[int, ...] | None:
    """The shape of a rectangular list of numbers, which is returned as an array."""
    if not isinstance(x, (list, tuple)):
        return () if isinstance(x, (Value, *NUMBERS)) else None
    shapes = set(map(_shape, x)) or {()}
    shape = shapes.pop()
    return None if shapes or shape is None else (len(x), *shape)
