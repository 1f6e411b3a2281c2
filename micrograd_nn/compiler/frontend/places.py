"""A place where a program keeps something: an item of a list or dict, or an attribute.

>>> place = Place(counts := {"steps": 3}, "steps")
>>> place.set(place.get() + 1)
>>> counts, is_numeric(place.get()), is_numeric([0.5, "text"])
({'steps': 4}, True, False)
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...arrays.fields import Field

MISSING: Any = object()
_NUMBERS = {float, int, np.float64}
ARRAYS = np.ndarray, Field  # the second is what `.data` and `.grad` give in plain code


@dataclass(frozen=True, eq=False)
class Attributes:
    """An object's attributes as items, for those that are in no `__dict__` that can be written."""

    of: Any

    def __getitem__(self, name: str) -> Any:
        return getattr(self.of, name)

    def __setitem__(self, name: str, x: Any) -> None:
        setattr(self.of, name, x)

    def __delitem__(self, name: str) -> None:
        delattr(self.of, name)


class Place(NamedTuple):
    owner: Any
    key: Any

    @property
    def identity(self) -> tuple[int, Any]:
        return id(self.owner.of if type(self.owner) is Attributes else self.owner), self.key

    def get(self) -> Any:
        try:
            is_absent = isinstance(self.owner, dict) and self.key not in self.owner
            return MISSING if is_absent else self.owner[self.key]
        except (IndexError, AttributeError, ValueError):  # an empty cell raises the last
            return MISSING

    def set(self, x: Any) -> None:
        if x is not MISSING:
            self.owner[self.key] = x
        else:
            with suppress(KeyError, AttributeError):
                del self.owner[self.key]


def is_numeric(x: Any, is_traced: Callable[[Any], bool] = lambda _: False) -> bool:
    """Whether it is a number, a list of numbers or an array of floats, plain or traced."""
    if isinstance(x, np.ndarray):
        return (type(x) in ARRAYS and x.dtype == float) or is_traced(x)
    items = x if type(x) is list else [x]
    return bool(items) and all(
        type(item) in _NUMBERS or (getattr(item, "ndim", 1) == 0 and is_traced(item))
        for item in items
    )
