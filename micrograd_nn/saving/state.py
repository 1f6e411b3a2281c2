"""A model's numbers by the paths that lead to them, as plain lists, and the way back.

>>> numbers(parts(Neuron(1, seed=0)))
{'activation': 'relu', 'w': [0.6888437030500962], 'b': 0.0}
"""

import math
from collections import deque
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..engine import Value
from ..graph import view
from ..graph.tape import Given
from ..module import Module, children, walk, weights
from ..nn import Neuron
from ..training.normalization import Normalization
from .records import CUSTOM, Change, assignments, dotted, field, floats, names

_SEQUENCES = (list, tuple, deque, np.ndarray)


def parts(model: Any, version: int = 2) -> dict[str, Any]:
    """Each path's Value, list of Values, Normalization or activation name. Frozen ones count."""
    parameters = dict.fromkeys(model.parameters())
    computed = set(weights(model))
    found: dict[str, Any] = {}
    seen: set[Value] = set()

    def is_weight(x: Any) -> bool:  # a stored input or output is not
        known = isinstance(x, Value) and (x in parameters or x in computed)
        return known or (isinstance(x, Value) and not (view.inputs(x) or type(x) is Given))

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
            raise ValueError(f"the shapes differ: only {side} has {extra[0]!r:.80}")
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
            todo += [(setattr, value, "data", x) for value, x in pairs]
    return todo


def _normalization(layer: Normalization, given: Any, path: str) -> list[Change]:
    if given is None:
        return assignments(layer, mean=None, variance=None, _columns=None)
    mean = floats(field(given, "mean", list), f"{path}.mean")
    variance = floats(field(given, "variance", list), f"{path}.variance", len(mean))
    if not mean or min(variance) < 0:
        raise ValueError(f"{path} has no features, or a negative variance")
    return assignments(
        layer, mean=np.array(mean), variance=np.array(variance), _columns=names(given)
    )
