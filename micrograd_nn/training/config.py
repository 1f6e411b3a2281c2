"""The protocol by which layers, losses, metrics, initializers and regularizers are saved.

>>> lookup("LIST", {"list": list}, "container", "()")
[]
"""

import math
from collections.abc import Callable
from dataclasses import fields
from numbers import Integral
from typing import Any, Self

from ..core.reals import NUMBERS
from ..core.tracebacks import filtered
from ..module import is_ours

BUILT_IN: dict[str, type["Configurable"]] = {}  # by name, the only classes that a file can ask for


class Configurable:
    """An object that can be made again from the arguments that `get_config` gives."""

    def __init_subclass__(cls) -> None:
        if is_ours(cls):
            BUILT_IN[cls.__name__] = cls
            if constructor := vars(cls).get("__init__"):
                cls.__init__ = filtered(constructor)  # type: ignore[method-assign]

    def get_config(self) -> dict[str, Any]:
        """The constructor's arguments for another object like this one, by name."""
        raise NotImplementedError

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        """A new object, from what `get_config` gave. A layer gets new weights."""
        return cls(**config)


class Setting(Configurable):
    """A frozen dataclass whose fields are checked numbers, flags and text."""

    def __post_init__(self: Any) -> None:
        for field in fields(self) if is_ours(type(self)) else ():
            x, kinds = getattr(self, field.name), getattr(field.type, "__args__", [field.type])
            if bool in kinds and x in (True, False):
                x = bool(x)
            elif float in kinds and isinstance(x, NUMBERS) and math.isfinite(x):
                x = float(x)
            elif int in kinds and isinstance(x, Integral):
                x = int(x)
            elif type(x) not in kinds or type(x) is float:
                wanted = {bool: "True or False", str: "text"}.get(kinds[0], "a finite number")
                raise ValueError(f"{field.name} must be {wanted}, got {x!r:.60}")
            object.__setattr__(self, field.name, x)

    def get_config(self: Any) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self) if field.init}


class NamedFunction:
    """A function that equals its own name, which is how a file keeps it."""

    def __init__(self, function: Callable[..., Any], name: str, home: str, about: str) -> None:
        self.__wrapped__, self.__name__, self.__module__, self.__doc__ = function, name, home, about

    def __call__(self, *args: Any, **options: Any) -> Any:
        return self.__wrapped__(*args, **options)

    def __eq__(self, other: object) -> bool:
        return other is self or (isinstance(other, str) and other == self.__name__)

    def __hash__(self) -> int:
        return hash(self.__name__)

    def __repr__(self) -> str:
        return self.__name__

    __reduce__ = __repr__


def lookup(given: Any, named: dict[str, Any], what: str, arguments: str) -> Any:
    """An instance for a name or a class, or else the user's own function."""
    if isinstance(given, (str, NamedFunction)):
        plain = {name.replace("_", ""): kind for name, kind in named.items()}
        given = plain.get(str(given).lower().replace("_", ""), given)
    if isinstance(given, type) and (given in named.values() or issubclass(given, Setting)):
        return given()
    if not callable(given):
        raise ValueError(
            f"unknown {what} {given!r:.60}; use one of {', '.join(named)}, "
            f"or a function {arguments}"
        )
    return given


def bounded(x: Any, name: str, limit: float = math.inf) -> float:
    if not (isinstance(x, NUMBERS) and not isinstance(x, bool) and 0 <= x < limit):
        raise ValueError(f"{name} must be a number in [0, {limit}), got {x!r:.60}")
    return float(x)
