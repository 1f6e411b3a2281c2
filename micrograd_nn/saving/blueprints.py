"""How to make a built-in model again, as plain data.

>>> rebuild(blueprint(MLP(2, [3, 1], activation="tanh")), limit=13)
MLP(2, [3, 1], activation='tanh')
"""

import re
from importlib import import_module
from itertools import pairwise
from typing import Any

from ..module import is_ours
from ..nn import MLP, Layer, Neuron
from ..training.layers import Dense, Dropout, Embedding
from ..training.normalization import Normalization
from ..training.sequential import Automatic, Sequential
from ..training.shapes import Shape, row_shape
from ..training.stage import Stage
from .records import field, made, record, revive

_STAGES = {kind.__name__: kind for kind in (Sequential, Dense, Dropout, Embedding, Normalization)}
_KERAS = f"{__name__.partition('.')[0]}.keras"
_MAX_LAYERS = 1000
_NOT_ARGUMENTS = ("kind", "name", "keras", "inputs", "layers")


def blueprint(model: Any) -> dict[str, Any] | None:
    """None for a class of the user's own."""
    if isinstance(model, Stage):
        return _stage_plan(model) if is_ours(type(model)) else None
    layers = getattr(model, "layers", [model])
    if type(model) not in (Neuron, Layer, MLP) or {*map(type, layers)} - {Neuron, Layer}:
        return None
    groups = [getattr(layer, "neurons", [layer]) for layer in layers]
    own = [{"units": len(group), "activation": group[0].activation} for group in groups]
    return {"kind": type(model).__name__, "inputs": len(groups[0][0].w), "layers": own}


def _stage_plan(stage: Stage) -> dict[str, Any] | None:
    plan: dict[str, Any] = {"kind": type(stage).__name__, "name": stage.name and str(stage.name)}
    if type(stage).__module__.startswith(_KERAS):
        plan["keras"] = True
    for name, x in stage._arguments().items():
        if not callable(x) or (x := record(x)):
            plan[name] = x
        elif not (name.endswith("initializer") and stage.built):  # which has done its work
            return None
    shape = stage._shapes[0] if stage._shapes else stage._declared
    plan["inputs"] = shape and (shape[0] if len(shape) == 1 else list(shape))
    if isinstance(stage, Sequential):
        plan["layers"] = list(map(blueprint, stage.layers))
    return plan


def rebuild(plan: Any, limit: int) -> Any:
    """A model of the planned shape, which may not have more than `limit` weights."""
    kind = field(plan, "kind", str)
    if kind in ("Neuron", "Layer", "MLP"):
        return _network(kind, field(plan, "inputs", int), field(plan, "layers", list), limit)
    _check_size(_table_sizes(plan), limit)
    stage = _stage(plan)
    if (inputs := plan.get("inputs")) is not None:
        connect(stage, row_shape(inputs), limit)
    return stage


def connect(stage: Stage, shape: Shape, limit: int) -> None:
    _check_size(stage._plan(shape)[1], limit)
    stage._connect(shape)


def _check_size(count: int, limit: int) -> None:
    if count > limit:
        raise ValueError("its architecture is larger than its weights")


def _layers(plan: Any) -> list[Any]:
    layers: list[Any] = (
        field(plan, "layers", list) if field(plan, "kind", str) == "Sequential" else []
    )
    _check_size(len(layers), _MAX_LAYERS)
    return layers


def _table_sizes(plan: Any) -> int:
    """An Embedding can make its weights at once, so they are counted beforehand."""
    if field(plan, "kind", str) == "Embedding" and "count" in plan:
        return abs(int(field(plan, "count", int) * field(plan, "width", int)))
    return sum(map(_table_sizes, _layers(plan)))


def _network(kind: str, inputs: int, layers: list[Any], limit: int) -> Any:
    widths = [field(layer, "units", int) for layer in layers]
    activations = [field(layer, "activation", str) for layer in layers] or [None]
    _check_size(sum((abs(a) + 1) * abs(b) for a, b in pairwise([inputs, *widths])), limit)
    model = MLP(inputs, widths, activation=activations[0], output=activations[-1], seed=0)
    return {"MLP": model, "Layer": model.layers[0], "Neuron": model.layers[0].neurons[0]}[kind]


def _stage(plan: Any) -> Any:
    """A layer or a stack, which does not yet know the shape of its input."""
    kinds = import_module(f"{_KERAS}.models").STAGES if plan.get("keras") else _STAGES
    kind, name = field(plan, "kind", str), field(plan, "name", str, None)
    if kind not in kinds:
        raise ValueError(f"it has a layer of the unknown kind {kind!r:.40}")
    if name and re.fullmatch(rf"{kind.lower()}(_\d+)?_*", name):
        name = Automatic(name)
    arguments = {key: revive(x) for key, x in plan.items() if key not in _NOT_ARGUMENTS}
    if kind == "Sequential":
        arguments["layers"] = list(map(_stage, _layers(plan)))
    if unknown := arguments.keys() - {"layers", *kinds[kind]._config}:
        raise ValueError(f"its {kind} has the unknown setting {min(unknown)!r:.40}")
    return made(kinds[kind], arguments | {"name": name})
