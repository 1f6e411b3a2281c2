"""Read a JSON file's entries, trusting none; and write settings, such as a loss, as entries.

>>> revive(record(losses.BinaryCrossentropy(from_logits=True))).from_logits
True
"""

import sys
from collections.abc import Callable
from dataclasses import fields
from typing import Any

from ..module import Path
from ..training import initializers, losses, metrics, regularizers

CUSTOM = "a function of your own"

Change = tuple[Callable[..., Any], Any, Any, Any]  # setattr or setitem, and its arguments

_SETTINGS: dict[str, Any] = {
    kind.__name__: kind
    for named in (losses.NAMED, metrics.NAMED, initializers.NAMED)
    for kind in (*named.values(), regularizers.L1, regularizers.L2, regularizers.L1L2)
}


def dotted(path: Path) -> str:
    return ".".join(map(str, path))


def assignments(owner: Any, **new: Any) -> list[Change]:
    return [(object.__setattr__, owner, name, x) for name, x in new.items()]


def field(entries: Any, name: str, *kinds: type | None) -> Any:
    """One entry of a JSON object, which must be there and be of one of these types."""
    if not isinstance(entries, dict) or name not in entries:
        raise ValueError(f"the entry {name!r} is missing")
    if (None if entries[name] is None else type(entries[name])) not in kinds:
        raise ValueError(f"the entry {name!r} cannot be {entries[name]!r:.40}")
    return entries[name]


def floats(given: Any, name: str, count: int | None = None) -> list[float]:
    if not (isinstance(given, list) and {int, float}.issuperset(map(type, given))):
        raise ValueError(f"{name} must hold numbers, but has {given!r:.40}")
    if count not in (None, len(given)):
        raise ValueError(f"{name} has {len(given)} numbers in the file but {count} in the model")
    if not all(abs(x) <= sys.float_info.max for x in given):
        raise ValueError(f"{name} holds a number that is not finite")
    return list(map(float, given))


def names(entries: Any, name: str = "columns") -> list[str] | None:
    found: list[str] | None = field(entries, name, list, None)
    if not all(isinstance(x, str) for x in found or ()):
        raise ValueError(f"column names must be text, not {found!r:.40}")
    return found


def record(setting: Any) -> Any:
    """A built-in loss, metric, initializer or regularizer as an entry. A name stays a name.

    Code of the user's own gives None.
    """
    if type(setting) not in _SETTINGS.values():
        return setting if isinstance(setting, str) else None
    own = {x.name: getattr(setting, x.name) for x in fields(setting) if x.init}
    return {"kind": type(setting).__name__} | {name: x for name, x in own.items() if x is not None}


def revive(entry: Any) -> Any:
    if not isinstance(entry, dict):
        return entry
    if (kind := _SETTINGS.get(field(entry, "kind", str))) is None:
        raise ValueError(f"the setting {entry['kind']!r:.40} is unknown")
    return made(kind, {name: x for name, x in entry.items() if name != "kind"})


def made(kind: Any, arguments: dict[str, Any]) -> Any:
    """An instance. A class checks its own arguments, and one that a file lacks has its default."""
    try:
        return kind(**arguments)
    except (TypeError, OverflowError) as error:
        raise ValueError(f"its {kind.__name__} is damaged ({error})") from None
