"""What losses, metrics, regularizers and initializers share: checked fields, and names.

>>> lookup("LIST", {"list": list}, "container", "()")
[]
"""

import math
from dataclasses import fields
from numbers import Integral
from typing import Any

from ..core.reals import NUMBERS


class Setting:
    """A frozen dataclass of numbers, flags and text, so that a file can hold it."""

    def __post_init__(self) -> None:
        for field in fields(self) if type(self).__module__.startswith(__package__) else ():  # type: ignore[arg-type]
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


def lookup(given: Any, named: dict[str, Any], what: str, arguments: str) -> Any:
    """An instance for a name or a class, or else the user's own function."""
    if isinstance(given, str):
        plain = {name.replace("_", ""): kind for name, kind in named.items()}
        given = plain.get(given.lower().replace("_", ""), given)
    if isinstance(given, type) and (given in named.values() or issubclass(given, Setting)):
        return given()
    if not callable(given):
        raise ValueError(
            f"unknown {what} {given!r:.60}; use one of {', '.join(named)}, "
            f"or a function {arguments}"
        )
    return given
