"""A model's numbers by the paths that lead to them, as plain lists, and the way back.

>>> numbers(parts(Neuron(1, seed=0)))
{'activation': 'relu', 'w': [0.6888437030500962], 'b': 0.0}
"""

import math
import sys
from collections import deque
from collections.abc import Callable, Iterable
from operator import setitem
from typing import Any

import numpy as np

from ..core.tape import Given
from ..engine import Value
from ..module import Module, Path, children, flag, walk, weights
from ..nn import Neuron
from .layers import Normalization

CUSTOM = "a function of your own"

_SEQUENCES = (list, tuple, deque, np.ndarray)

Change = tuple[Callable[..., Any], Any, Any, Any]  # setattr or setitem, and its arguments


def dotted(path: Path) -> str:
    return ".".join(map(str, path))


def assignments(owner: Any, **new: Any) -> list[Change]:
    return [(object.__setattr__, owner, name, x) for name, x in new.items()]


def parts(model: Any, version: int = 2) -> dict[str, Any]:
    """Each path's Value, list of Values, Normalization or activation name. Frozen ones count."""
    parameters = dict.fromkeys(model.parameters())
    computed = set(weights(model))
    found: dict[str, Any] = {}
    seen: set[Value] = set()

    def is_weight(x: Any) -> bool:  # a stored input or output is not
        known = isinstance(x, Value) and (x in parameters or x in computed)
        return known or (isinstance(x, Value) and not (x._inputs or type(x) is Given))

    def row(item: Any) -> list[Value]:
        cells = [x for _, x in children(item, model)] if isinstance(item, _SEQUENCES) else []
        return cells if all(map(is_weight, cells)) else []

    def inside(item: Any) -> Iterable[tuple[Any, Any]]:
        # Version 1 looked into no helper objects or sets.
        hidden = version == 1 and not isinstance(item, (Module, dict, *_SEQUENCES, type(model)))
        return (
            () if hidden or isinstance(item, Normalization) or row(item) else children(item, model)
        )

    for steps, item in walk(model, inside, whole_rows=False):
        path = dotted(steps)
        if isinstance(item, Neuron):
            name = item.activation if isinstance(item.activation, str) else CUSTOM
            found[dotted((*steps, "activation"))] = name
        while path in found:
            path += "'"
        if cells := row(item):
            found[path] = cells
            seen.update(cells)
        elif isinstance(item, Normalization):
            found[path] = item
        elif is_weight(item) and item not in seen:
            found[path] = item
            seen.add(item)
    if hidden := [p for p in parameters if p not in seen]:
        found["parameters()"] = hidden
    return found


def flags(model: Any) -> dict[str, bool]:
    """Each `trainable` that was assigned, by its module's path."""
    return {dotted(path): given for path, x in walk(model) if (given := flag(x)) is not None}


def flag_changes(model: Any, saved: dict[str, Any]) -> list[Change]:
    found = {dotted(path): x for path, x in walk(model) if isinstance(x, Module)}
    if lost := saved.keys() - found.keys():
        raise ValueError(f"the shapes differ: only the file has {min(lost)!r:.80}")
    return [(setitem, vars(found[path]), "trainable", field(saved, path, bool)) for path in saved]


def numbers(found: dict[str, Any]) -> dict[str, Any]:
    def plain(path: str, part: Any) -> Any:
        if isinstance(part, list):
            return [plain(path, value) for value in part]
        if isinstance(part, Normalization):
            if part.mean is None:
                return None
            mean, variance = (
                np.ravel(x).astype(float).tolist() for x in (part.mean, part.variance)
            )
            return {"mean": mean, "variance": variance, "columns": part._columns}
        if isinstance(part, Value) and not math.isfinite(part.data):
            raise ValueError(f"cannot save {path}, which is {part.data}; weights must be finite")
        return part.data if isinstance(part, Value) else part

    return {path: plain(path, part) for path, part in found.items()}


def changes(found: dict[str, Any], saved: dict[str, Any]) -> list[Change]:
    """What would give the parts their saved numbers. It checks everything and changes nothing."""
    for one, other, side in (found, saved, "the model"), (saved, found, "the file"):
        if extra := [path for path in one if path not in other]:
            hint = "; a Sequential has no weights until it has an Input or has seen data"
            unbuilt = one is saved and extra[0].endswith("neurons.0.activation")
            raise ValueError(f"the shapes differ: only {side} has {extra[0]!r:.80}{hint * unbuilt}")
    todo: list[Change] = []
    for path, part in found.items():
        given = saved[path]
        if isinstance(part, str):
            if given != part:
                raise ValueError(f"{path} is {given!r:.40} in the file but {part!r} in the model")
        elif isinstance(part, Normalization):
            todo += _normalization(part, given, path)
        else:
            values, given = (part, given) if isinstance(part, list) else ([part], [given])
            pairs = zip(values, floats(given, path, len(values)), strict=True)
            todo += [(setattr, value, "_data", x) for value, x in pairs]
    return todo


def _normalization(layer: Normalization, given: Any, path: str) -> list[Change]:
    if given is None:
        return assignments(layer, mean=None, variance=None, _columns=None)
    mean = floats(field(given, "mean", list), f"{path}.mean")
    variance = floats(field(given, "variance", list), f"{path}.variance", len(mean))
    if not mean or min(variance) < 0:
        raise ValueError(f"{path} has no features, or a negative variance")
    return assignments(
        layer, mean=np.array(mean), variance=np.array(variance), _columns=columns(given)
    )


def field(record: Any, name: str, *kinds: type | None) -> Any:
    """One entry of a JSON object, which must be there and be of one of these types."""
    if not isinstance(record, dict) or name not in record:
        raise ValueError(f"the entry {name!r} is missing")
    if (None if record[name] is None else type(record[name])) not in kinds:
        raise ValueError(f"the entry {name!r} cannot be {record[name]!r:.40}")
    return record[name]


def floats(given: Any, name: str, count: int | None = None) -> list[float]:
    if not (isinstance(given, list) and {int, float}.issuperset(map(type, given))):
        raise ValueError(f"{name} must hold numbers, but has {given!r:.40}")
    if count not in (None, len(given)):
        raise ValueError(f"{name} has {len(given)} numbers in the file but {count} in the model")
    if not all(abs(x) <= sys.float_info.max for x in given):
        raise ValueError(f"{name} holds a number that is not finite")
    return list(map(float, given))


def columns(record: Any, entry: str = "columns") -> list[str] | None:
    names = field(record, entry, list, None)
    if not all(isinstance(name, str) for name in names or ()):
        raise ValueError(f"column names must be text, not {names!r:.40}")
    return names  # type: ignore[no-any-return]
