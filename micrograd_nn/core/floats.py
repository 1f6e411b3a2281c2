"""The numbers on which a user's own operation runs.

They are Python's floats in all but one way: `~` of a comparison means `not`, as it does on Values
and arrays. Python itself would give -2 for `~True`, which `where` would take for true.

>>> x = Float(0.7)
>>> (x > 0) + (x > 0.5), bool(~(2 * x > 1))
(2, False)
"""

from collections.abc import Callable
from typing import Any


def _keeping(inherited: Callable[..., Any]) -> Callable[..., Any]:
    """A method of float whose result is one of the two classes here, if it can be."""

    def method(self: Any, *other: Any) -> Any:
        result = inherited(self, *other)
        return _CLASSES[type(result)](result) if type(result) in _CLASSES else result

    return method


class Truth(int):
    """What a comparison gives. Python allows no subclass of bool."""

    def __invert__(self) -> "Truth":
        return Truth(not self)

    def __and__(self, other: Any) -> "Truth":
        return Truth(bool(self and other))

    def __or__(self, other: Any) -> "Truth":
        return Truth(bool(self or other))

    __rand__, __ror__ = __and__, __or__


class Float(float):
    """Its arithmetic gives another, and its comparisons give a Truth."""


_CLASSES = {bool: Truth, float: Float}
for _name in "add", "sub", "mul", "truediv", "floordiv", "mod", "pow":
    for _method in f"__{_name}__", f"__r{_name}__":
        setattr(Float, _method, _keeping(getattr(float, _method)))
for _name in "neg", "pos", "abs", "lt", "le", "gt", "ge", "eq", "ne":
    setattr(Float, f"__{_name}__", _keeping(getattr(float, f"__{_name}__")))
