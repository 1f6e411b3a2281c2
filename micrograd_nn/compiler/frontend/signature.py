"""The arguments of a jitted call: their form, which decides the trace, and their leaves.

>>> leaves = []
>>> describe({"w": [1.0, 2.0], "name": "net"}, leaves, fixed=())[0], leaves
(<class 'dict'>, [[1.0, 2.0], 'net'])
"""

from collections.abc import Callable, Container
from types import MethodType
from typing import Any

import numpy as np

from ...core import containers
from ...core.reals import NUMBERS
from ...engine import Value

_TRUTHS = {bool, np.bool_}
_FLOATS = {float, np.float64}


class Fixed:
    """The form of a leaf that is built into the trace."""

    def __init__(self, item: Any) -> None:
        self.item = item  # kept, so that its id is not used again
        self._key: Any = id(item)
        if isinstance(item, (str, int, np.integer, np.bool_, range, MethodType)):
            self._key = type(item), item
        elif is_whole(item):
            self._key = type(item), np.shape(item), repr(np.ravel(item).tolist())

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fixed) and self._key == other._key


class Weights(Fixed):
    """The form of a leaf that holds Values. A new list of the same ones is the same."""

    def __init__(self, item: Any, items: Any) -> None:
        self.item, self._key = item, (type(item), getattr(item, "shape", ()), *map(id, items))


def describe(x: Any, leaves: list[Any], fixed: Container[int]) -> Any:
    """The form of x, whose leaves are appended. Whole numbers at `fixed` places are built in."""
    if (inside := _parts(x)) is not None:
        return type(x), *[(key, describe(part, leaves, fixed)) for key, part in inside]
    leaves.append(x)
    return form_of(x, len(leaves) - 1 in fixed)


def form_of(leaf: Any, is_fixed: bool) -> Any:
    if isinstance(leaf, Value):
        return Weights(leaf, [leaf])
    if type(leaf) in _TRUTHS or (is_fixed and is_whole(leaf)):
        return Fixed(leaf)
    if isinstance(leaf, NUMBERS):
        return int if is_whole(leaf) else float
    if type(leaf) in (list, tuple):
        if leaf and type(leaf[0]) is Value:
            return Weights(leaf, leaf)
        return type(leaf), len(leaf), is_whole(leaf)
    if isinstance(leaf, np.ndarray) and leaf.dtype == object:
        kinds = set(map(type, items := np.asarray(leaf).ravel().tolist()))
        if any(issubclass(kind, Value) for kind in kinds):
            return Weights(leaf, items)
        if all(issubclass(kind, NUMBERS) for kind in kinds):
            return leaf.shape
    elif isinstance(leaf, np.ndarray) and not (hasattr(leaf, "mask") or type(leaf) is np.matrix):
        if leaf.dtype.kind not in "fiub":
            raise TypeError(f"jit needs real numbers, got an array of {leaf.dtype}")
        return leaf.shape if leaf.dtype.kind == "f" else (leaf.dtype.kind, leaf.shape)
    return Fixed(leaf)


def is_whole(leaf: Any) -> bool:
    """Whether it could be meant as counts, indices or a mask."""
    if type(leaf) in (list, tuple):
        return bool(leaf) and isinstance(leaf[0], (int, np.integer)) and all(map(is_whole, leaf))
    if isinstance(leaf, np.ndarray):
        return leaf.dtype.kind in "iub" and not hasattr(leaf, "mask")
    return isinstance(leaf, (int, np.integer))


def replaced(arguments: Any, new: Callable[[Any], Any]) -> Any:
    """The same containers around `new` of each leaf, taken in the order of `describe`."""
    return containers.mapped(new, arguments, _parts)


def _parts(x: Any) -> containers.Parts:
    """A list of numbers or Values is one leaf. So is a tuple, unless only some are whole."""
    if type(x) is dict:
        return x.items()
    if type(x) in (list, tuple):
        kinds = set(map(type, x))
        if kinds <= _FLOATS or kinds == {Value}:
            return None
        numbers = _TRUTHS.isdisjoint(kinds) and all(issubclass(kind, NUMBERS) for kind in kinds)
        return None if numbers and (type(x) is list or is_whole(x)) else enumerate(x)
    return enumerate(x) if isinstance(x, tuple) and hasattr(x, "_make") else None
