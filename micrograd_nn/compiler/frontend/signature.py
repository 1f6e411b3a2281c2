"""The arguments of a jitted call: their leaves, and the signature that selects machine code.

>>> leaves = []
>>> describe({"w": [1.0, 2.0], "name": "net"}, leaves, Hints())[0], leaves
(<class 'dict'>, [[1.0, 2.0], 'net'])
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import MethodType
from typing import Any

import numpy as np

from ...arrays.array import Array
from ...core import containers
from ...engine import Value
from .places import Place

FLOAT64 = np.dtype(float)
Arguments = tuple[dict[int, Any], dict[str, Any]]  # by position, and by keyword

_TRUTHS = {bool, np.bool_}
_NUMBERS = (float, int, np.floating, np.integer)


@dataclass
class Hints:
    """What earlier calls have shown about a function. Leaves are known by their position."""

    static: dict[int, str] = field(default_factory=dict)  # integers that are constants, and why
    fresh: set[int] = field(default_factory=set)  # Values that are new on each call
    state: dict[Any, Place] = field(default_factory=dict)  # numbers that the function assigns
    moving: dict[Any, Place] = field(default_factory=dict)  # numbers that its caller assigns
    lines: dict[Any, Any] = field(default_factory=dict)  # of a run that took every line there is
    may_vary: bool = True  # until making inputs of the `fresh` or `moving` has failed
    cause: str = ""  # of the latest call that ran as Python


class Static:
    """The signature of a leaf that is compiled as a constant."""

    def __init__(self, item: Any) -> None:
        self.item = item  # kept, so that its id is not used again
        self._key: Any = id(item)
        if isinstance(item, (str, int, np.integer, np.bool_, range, MethodType)):
            self._key = type(item), item
        elif is_integer(item):
            self._key = type(item), np.shape(item), repr(np.ravel(item).tolist()), *types_in(item)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and self._key == other._key


class Weights(Static):
    """The signature of a leaf that holds Values. A new list of the same ones is the same."""

    def __init__(self, item: Any, items: Sequence[Value] = ()) -> None:
        """The guard keeps an array's Values alive. Its bytes are their addresses."""
        self.item, self.values = item, items
        addresses = item.tobytes() if isinstance(item, np.ndarray) else tuple(map(id, items))
        self._key = type(item), getattr(item, "shape", ()), addresses

    def __hash__(self) -> int:
        return hash(self._key[-1][:64])


def describe_call(args: Any, kwargs: Any, leaves: list[Any], hints: Hints) -> Any:
    signature = tuple([describe(x, leaves, hints) for x in args])
    return (*signature, None, describe(kwargs, leaves, hints)) if kwargs else signature


def describe(x: Any, leaves: list[Any], hints: Hints) -> Any:
    """The signature of x, whose leaves are appended."""
    if type(x) is np.ndarray and x.dtype is FLOAT64:  # as most are, and a dtype is slow to hash
        leaves.append(x)
        return x.shape
    if (inside := _parts(x)) is not None:
        return type(x), *[(key, describe(part, leaves, hints)) for key, part in inside]
    leaves.append(x)
    return signature_of(x, len(leaves) - 1, hints)


def signature_of(leaf: Any, position: int, hints: Hints) -> Any:
    if type(leaf) in _TRUTHS or (position in hints.static and is_integer(leaf)):
        return Static(leaf)
    if isinstance(leaf, _NUMBERS):
        return type(leaf)
    if type(leaf) is Array and leaf.size and position not in hints.fresh:
        return Weights(leaf)  # with no visit to each Value
    if values := values_of(leaf):
        if position in hints.fresh:
            return Value, type(leaf), getattr(leaf, "shape", ()), len(values)
        return Weights(leaf, values)
    if type(leaf) in (list, tuple):
        return type(leaf), len(leaf), types_in(leaf)
    if type(leaf) is np.ndarray and all(
        issubclass(x, (*_NUMBERS, np.bool_)) for x in types_in(leaf)
    ):
        return leaf.shape, leaf.dtype
    return Static(leaf)


def is_input(leaf: Any, position: int, hints: Hints) -> bool:
    """Whether the leaf's plain numbers are inputs of the machine code."""
    return not (isinstance(signature_of(leaf, position, hints), Static) or values_of(leaf))


def types_in(leaf: Any) -> frozenset[type]:
    """The types of its numbers."""
    if isinstance(leaf, np.ndarray):
        return frozenset(map(type, leaf.flat) if leaf.dtype == object else [leaf.dtype.type])
    return frozenset(map(type, leaf) if type(leaf) in (list, tuple) else [type(leaf)])


def values_of(leaf: Any) -> list[Value]:
    """The items of a leaf that holds only Values."""
    if isinstance(leaf, np.ndarray):
        leaf = np.asarray(leaf).ravel().tolist() if leaf.dtype == object else []
    items = list(leaf) if type(leaf) in (list, tuple) else [leaf]
    return items if items and all(issubclass(kind, Value) for kind in {*map(type, items)}) else []


def is_integer(leaf: Any) -> bool:
    """Whether it could be meant as counts, indices or a mask."""
    if isinstance(leaf, np.ndarray):
        return leaf.dtype.kind in "iub" and type(leaf) is np.ndarray
    kinds = types_in(leaf)
    return bool(kinds) and all(issubclass(kind, (int, np.integer)) for kind in kinds)


def replaced(arguments: Any, new: Callable[[Any], Any]) -> Any:
    """The same containers around `new` of each leaf, taken in the order of `describe`."""
    return containers.mapped(new, arguments, _parts)


def _parts(x: Any) -> containers.Parts:
    """A list of numbers or Values is one leaf. So is a tuple, unless only some are integers."""
    if type(x) is dict:
        return x.items()
    if type(x) in (list, tuple):
        kinds = set(map(type, x))
        if kinds <= {float, np.float64} or kinds == {Value}:
            return None
        numbers = _TRUTHS.isdisjoint(kinds) and all(issubclass(kind, _NUMBERS) for kind in kinds)
        return None if numbers and (type(x) is list or is_integer(x)) else enumerate(x)
    return enumerate(x) if isinstance(x, tuple) and hasattr(x, "_make") else None
