"""What each module is set to, by its path: its input's shape, its penalties, whether it trains.

>>> from micrograd_nn import Dropout
>>> saved(Dropout(0.5))
{'': {'rate': 0.5, 'seed': None}}
"""

from collections.abc import Iterator
from copy import copy
from operator import setitem
from typing import Any

from ..module import Module, flag, walk
from ..training import regularizers
from ..training.shapes import Shape, Shaped, row_shape
from .records import CUSTOM, Change, dotted, field, record, revive


def by_path(model: Any) -> dict[str, Any]:
    return {dotted(path): x for path, x in walk(model) if isinstance(x, Module)}


def saved(model: Any) -> dict[str, dict[str, Any]]:
    found = {}
    for path, part in by_path(model).items():
        shapes = part._shapes if isinstance(part, Shaped) else None
        own = {slot: record(regularizers.assigned(part, slot)) for slot in regularizers.SLOTS}
        own |= {"trainable": flag(part), "inputs": shapes and list(shapes[0])}
        found[path] = {name: x for name, x in own.items() if x is not None}
        found[path] |= {name: getattr(part, name) for name in getattr(part, "_saved", ())}
    return {path: own for path, own in found.items() if own}


def unbuilt(model: Any, entries: Any) -> Iterator[tuple[Shaped, Shape]]:
    """Each layer that has yet to learn a shape that the file knows. A stack precedes its layers."""
    for path, part in by_path(model).items():
        if isinstance(part, Shaped) and not part.built and "inputs" in entries.get(path, ()):
            yield part, row_shape(entries[path]["inputs"])


def changes(model: Any, entries: Any) -> Iterator[Change]:
    """What would give the modules their saved settings. It checks them and changes nothing."""
    found = by_path(model)
    for path, name, x in ((path, *pair) for path, own in entries.items() for pair in own.items()):
        known = "trainable", *regularizers.SLOTS, *getattr(part := found.get(path), "_saved", ())
        if name == "inputs":
            continue
        if part is None or name not in known:
            raise ValueError(f"the shapes differ: only the file has the {name:.40} of {path!r:.80}")
        if name == "trainable":
            field(entries[path], name, bool)
        elif name not in regularizers.SLOTS:
            setattr(copy(part), name, x)  # which checks it
        elif x != CUSTOM:
            x = regularizers.get(revive(x))
        elif not (x := regularizers.assigned(part, name)):
            raise ValueError(f"the {name} of {path!r} was {CUSTOM}; give it to this model")
        yield setitem, vars(part), name, x
