"""What each module is set to, by its path: frozen or not, its penalties, dropout and shape.

>>> settings(Dropout(0.5))
{'': {'rate': 0.5, 'seed': None}}
"""

from collections.abc import Iterable, Iterator
from operator import setitem
from typing import Any

from ..module import Module, flag, walk
from ..training import regularizers
from ..training.layers import Dropout
from ..training.shapes import Shape, row_shape
from ..training.stage import Stage
from .records import CUSTOM, Change, assignments, dotted, field, made, record, revive


def flags(model: Any) -> dict[str, bool]:
    """Each `trainable` that was assigned, by its module's path."""
    return {path: given for path, x in _modules(model).items() if (given := flag(x)) is not None}


def settings(model: Any) -> dict[str, dict[str, Any]]:
    """The regularizers and dropout settings that there are, by their module's path."""
    found = {}
    for path, part in _modules(model).items():
        rules = {slot: regularizers.assigned(part, slot) for slot in regularizers.SLOTS}
        own = {slot: record(rule) or CUSTOM for slot, rule in rules.items() if rule}
        if own := own | (part._arguments() if isinstance(part, Dropout) else {}):
            found[path] = own
    return found


def shapes(model: Any) -> dict[str, list[int]]:
    """The shape of a row, for each layer that has learnt it."""
    found = _modules(model).items()
    return {path: list(x._shapes[0]) for path, x in found if isinstance(x, Stage) and x._shapes}


def waiting(model: Any, saved: dict[str, Any]) -> Iterator[tuple[Stage, Shape]]:
    """Each layer that has yet to learn a shape that the file knows. A stack precedes its layers."""
    for path, part in _modules(model).items():
        if isinstance(part, Stage) and not part.built and path in saved:
            yield part, row_shape(saved[path])


def _modules(model: Any, needed: Iterable[str] = ()) -> dict[str, Module]:
    found = {dotted(path): x for path, x in walk(model) if isinstance(x, Module)}
    if lost := set(needed) - found.keys():
        raise ValueError(f"the shapes differ: only the file has {min(lost)!r:.80}")
    return found


def flag_changes(model: Any, saved: dict[str, Any]) -> list[Change]:
    found = _modules(model, saved)
    return [(setitem, vars(found[path]), "trainable", field(saved, path, bool)) for path in saved]


def setting_changes(model: Any, saved: dict[str, Any]) -> list[Change]:
    found, todo = _modules(model, saved), []
    for path in saved:
        part, entries = found[path], dict(field(saved, path, dict))
        for slot in entries.keys() & regularizers.SLOTS:
            if (entry := entries.pop(slot)) != CUSTOM:
                todo += assignments(part, **{slot: regularizers.get(revive(entry))})
            elif not regularizers.assigned(part, slot):
                raise ValueError(f"the {slot} of {path!r} was {CUSTOM}; give it to this model")
        if entries and not isinstance(part, Dropout):
            raise ValueError(f"the shapes differ: only in the file is {path!r:.80} a Dropout")
        todo += assignments(part, **made(Dropout, entries)._arguments()) if entries else []
    return todo
