"""Read a JSON file's entries, trusting none; and write objects, such as a loss, as entries.

>>> from micrograd_nn import losses
>>> revive(record(losses.BinaryCrossentropy(from_logits=True))).from_logits
True
"""

import sys
from collections.abc import Callable
from typing import Any

from ..module import Path, weights
from ..training.config import BUILT_IN, NamedFunction

CUSTOM = "a function of your own"

Change = tuple[Callable[..., Any], *tuple[Any, ...]]  # a function, such as setattr, and arguments


def dotted(path: Path) -> str:
    return ".".join(map(str, path))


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


def record(x: Any) -> Any:
    """A built-in object as its kind and its config. Code of the user's own gives CUSTOM."""
    if isinstance(x, list):
        return list(map(record, x))
    if BUILT_IN.get(type(x).__name__) is not type(x):
        return str(x) if isinstance(x, NamedFunction) else CUSTOM if callable(x) else x
    config = {name: record(part) for name, part in x.get_config().items()}
    spent = [name for name in config if name.endswith("initializer") and config[name] == CUSTOM]
    if spent and weights(x):  # an initializer is not needed again once the weights are there
        config |= dict.fromkeys(spent, "zeros")
    return {"kind": type(x).__name__} | config


def revive(entry: Any) -> Any:
    """The reverse. A class checks its own arguments, and one that a file lacks has its default."""
    if not isinstance(entry, dict):
        return list(map(revive, entry)) if isinstance(entry, list) else entry
    if (kind := BUILT_IN.get(field(entry, "kind", str))) is None:
        raise ValueError(f"it has an object of the unknown kind {entry['kind']!r:.40}")
    try:
        return kind.from_config({name: revive(x) for name, x in entry.items() if name != "kind"})
    except (TypeError, OverflowError, AttributeError) as error:
        raise ValueError(f"its {kind.__name__} is damaged ({error})") from None
