"""A model's numbers by the paths that lead to them, as plain lists, and the way back.

>>> numbers(parts(Neuron(1, seed=0), version=3))
{'activation': 'relu', 'w': [0.6888437030500962], 'b': 0.0}
"""

import math
import re
from collections import deque
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..engine import Value
from ..graph import view
from ..graph.tape import InputValue
from ..module import Module, children, walk, weights
from ..nn import Neuron
from ..training.shapes import Shaped
from .records import CUSTOM, Change, dotted, field, floats, names

_SEQUENCES = (list, tuple, deque, np.ndarray)


def _is_normalization(x: Any) -> bool:
    return isinstance(x, Shaped) and hasattr(x, "adapt")


def is_computed(x: Any) -> bool:
    """Whether it is an input or a result of some forward pass."""
    return isinstance(x, Value) and (bool(view.inputs(x)) or isinstance(x, InputValue))


def parts(model: Any, version: int) -> dict[str, Any]:
    """Each path's Value, list of Values, Normalization or activation name. Frozen ones count."""
    parameters = dict.fromkeys(model.parameters())
    known = {*parameters, *weights(model)}
    found: dict[str, Any] = {}
    seen: set[Value] = set()

    def is_weight(x: Any) -> bool:  # a stored input or output is not
        return isinstance(x, Value) and (x in known or not is_computed(x))

    def row(item: Any) -> list[Value]:
        cells = [x for _, x in children(item, model)] if isinstance(item, _SEQUENCES) else []
        return cells if all(map(is_weight, cells)) else []

    def inside(item: Any) -> Iterable[tuple[Any, Any]]:
        # Version 1 looked into no helper objects or sets.
        hidden = version == 1 and not isinstance(item, (Module, dict, *_SEQUENCES, type(model)))
        return () if hidden or _is_normalization(item) or row(item) else children(item, model)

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
        elif _is_normalization(item):
            found[path] = item
        elif is_weight(item) and item not in seen:
            found[path] = item
            seen.add(item)
    if hidden := [p for p in parameters if p not in seen]:
        found["parameters()"] = hidden
    return found


def numbers(found: dict[str, Any]) -> dict[str, Any]:
    def plain(path: str, part: Any) -> Any:
        if isinstance(part, list):
            return [plain(path, value) for value in part]
        if _is_normalization(part):
            if part.mean is None:
                return None
            mean, variance = (
                np.ravel(x).astype(float).tolist() for x in (part.mean, part.variance)
            )
            return {"mean": mean, "variance": variance, "columns": part._adapted_columns}
        if isinstance(part, Value) and not math.isfinite(part.data):
            raise ValueError(f"cannot save {path}, which is {part.data}; weights must be finite")
        return part.data if isinstance(part, Value) else part

    return {path: plain(path, part) for path, part in found.items()}


def changes(found: dict[str, Any], saved: dict[str, Any]) -> list[Change]:
    """What would give the parts their saved numbers. It checks everything and changes nothing."""
    if extra := [path for path in [*found, *saved] if (path in found) != (path in saved)]:
        raise ValueError(f"the shapes differ: {_difference(extra[0], found, saved)}")
    todo: list[Change] = []
    for path, part in found.items():
        given = saved[path]
        if isinstance(part, str):
            if given != part:
                raise ValueError(f"{path} is {given!r:.40} in the file but {part!r} in the model")
        elif _is_normalization(part):
            todo += _normalization(part, given, path)
        else:
            values, given = (part, given) if isinstance(part, list) else ([part], [given])
            pairs = zip(values, floats(given, path, len(values)), strict=True)
            todo += [(setattr, value, "data", x) for value, x in pairs]
    return todo


def _difference(path: str, found: dict[str, Any], saved: dict[str, Any]) -> str:
    """The lengths of the first list on this path that has another length in the file."""
    for index in re.finditer(r"\.\d+\b", path):
        start = path[: index.start() + 1]
        ours, theirs = (
            len({key[len(start) :].split(".")[0] for key in keys if key.startswith(start)})
            for keys in (found, saved)
        )
        if ours != theirs:
            return f"{start[:-1]:.80} has {theirs} items in the file but {ours} in the model"
    return f"only {'the model' if path in found else 'the file'} has {path!r:.80}"


def _normalization(layer: Any, given: Any, path: str) -> list[Change]:
    new: dict[str, Any] = dict.fromkeys(["mean", "variance", "_adapted_columns"])
    if given is not None:
        mean = floats(field(given, "mean", list), f"{path}.mean")
        variance = floats(field(given, "variance", list), f"{path}.variance", len(mean))
        if not mean or min(variance) < 0:
            raise ValueError(f"{path} has no features, or a negative variance")
        new.update(mean=np.array(mean), variance=np.array(variance), _adapted_columns=names(given))
    return [(setattr, layer, *pair) for pair in new.items()]
