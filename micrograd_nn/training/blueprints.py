"""How to make a built-in model, and how a Sequential was compiled, as plain data.

>>> rebuild(blueprint(MLP(2, [3, 1], activation="tanh")), limit=13)
MLP(2, [3, 1], activation='tanh')
"""

import random
import re
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np

from ..engine import Value
from ..module import trainable_parameters, weights
from ..nn import MLP, Layer, Neuron
from . import losses, metrics, optimizers
from .layers import Automatic, Dense, Input, Normalization
from .sequential import Sequential
from .state import field, floats
from .update import Memory

_LOSSES: dict[str, Any] = {
    kind.__name__: kind for kind in (*losses.NAMED.values(), *metrics.NAMED.values())
}


def blueprint(model: Any) -> dict[str, Any] | None:
    """None for a class of the user's own."""
    kind = type(model)
    if kind in (Neuron, Layer, MLP):
        layers = getattr(model, "layers", [model])
        if not all(type(layer) in (Neuron, Layer) for layer in layers):
            return None
        groups = [getattr(layer, "neurons", [layer]) for layer in layers]
        own = [{"units": len(group), "activation": group[0].activation} for group in groups]
        return {"kind": kind.__name__, "inputs": len(groups[0][0].w), "layers": own}
    if kind is Sequential and {Dense, Normalization}.issuperset(map(type, model.layers)):
        plan = {"kind": "Sequential", "name": model.name, "seed": model.seed, "inputs": model.width}
        return plan | {"layers": list(map(blueprint, model.layers))}
    if kind is Dense:
        plan = {"kind": "Dense", "name": _name(model), "units": model.units}
        inputs = len(model.neurons[0].w) if model.neurons else None
        return plan | {"activation": model.activation, "inputs": inputs}
    if kind is Normalization:
        return {"kind": "Normalization", "name": _name(model), "axis": model.axis}
    return None


def _name(layer: Any) -> str | None:
    return None if layer.name is None else str(layer.name)


def rebuild(plan: Any, limit: int) -> Any:
    """A model of the planned shape, which may not have more than `limit` parameters."""
    kind = field(plan, "kind", str)
    if kind == "Normalization":
        return _layer(plan)
    width = inputs = field(plan, "inputs", int, None)
    layers = [plan] if kind == "Dense" else field(plan, "layers", list)
    for layer in layers:
        if width is not None and not (isinstance(layer, dict) and "axis" in layer):
            units = field(layer, "units", int)
            limit, width = limit - (abs(width) + 1) * abs(units), units
    if limit < 0 or len(layers) > 1000:
        raise ValueError("its architecture is larger than its weights")
    if kind == "Sequential":
        first = [] if inputs is None else [Input(inputs)]
        name, seed = field(plan, "name", str), field(plan, "seed", int, None)
        return Sequential([*first, *map(_layer, layers)], name, seed)
    if kind == "Dense":
        dense = _layer(plan)
        if inputs is not None:
            dense.build(inputs, random.Random(0))
        return dense
    if kind not in ("Neuron", "Layer", "MLP") or inputs is None or not layers:
        raise ValueError(f"its architecture, of the kind {kind!r:.40}, is unknown or incomplete")
    widths = [field(layer, "units", int) for layer in layers]
    first, *_, last = [field(layer, "activation", str) for layer in layers] * 2
    model = MLP(inputs, widths, activation=first, output=last, seed=0)
    return {"MLP": model, "Layer": model.layers[0], "Neuron": model.layers[0].neurons[0]}[kind]


def _layer(plan: Any) -> Any:
    kind, name = field(plan, "kind", str), field(plan, "name", str, None)
    if name and re.fullmatch(rf"{re.escape(kind.lower())}(_\d+)?_*", name):
        name = Automatic(name)
    if kind == "Dense":
        return Dense(field(plan, "units", int), field(plan, "activation", str), name)
    if kind == "Normalization":
        return Normalization(field(plan, "axis", int, None), name)
    raise ValueError(f"it has a layer of the unknown kind {kind!r:.40}")


def training(model: Any) -> dict[str, Any] | None:
    """The loss, metrics and optimizer of a compiled Sequential. Functions cannot be saved."""
    if not isinstance(model, Sequential) or type(model.optimizer) not in optimizers.NAMED.values():
        return None

    def record(loss: Any) -> Any:
        if type(loss) in _LOSSES.values():
            return {"kind": type(loss).__name__, **asdict(loss)}
        return loss if isinstance(loss, str) else None

    optimizer, parameters = model.optimizer, trainable_parameters(model)
    memory, columns = optimizer.memory(parameters), _columns(model)
    averages = np.zeros((optimizer.average_count, len(columns)))
    averages[:, [columns[p] for p in parameters]] = memory.averages
    return {
        "loss": record(model.loss),
        "metrics": list(filter(None, map(record, model.metrics))),
        "optimizer": {"kind": type(optimizer).__name__, **_settings(optimizer)},
        "averages": averages.tolist(),
        "clocks": memory.clocks,
        "seed": memory.seed,
        "shuffler": memory.shuffler and memory.shuffler.bit_generator.state,
    }


def _settings(optimizer: optimizers.Optimizer) -> dict[str, Any]:
    return {name: x for name, x in vars(optimizer).items() if not name.startswith("_")}


def _columns(model: Sequential) -> dict[Value, int]:
    """Where each weight's averages are in the file. The frozen have a place too."""
    overrides = type(model).parameters is not Sequential.parameters
    every = dict.fromkeys(model.parameters() if overrides else weights(model))
    return {weight: i for i, weight in enumerate(every)}


def resume(model: Sequential, record: Any) -> Callable[[], None]:
    """Check the record, and give a function that puts training back where the record left it."""
    compiled = Sequential()  # it checks the choices, and leaves `model` alone
    loss, columns = field(record, "loss", dict, None), _columns(model)
    wanted = [m if isinstance(m, str) else _loss(m) for m in field(record, "metrics", list)]
    compiled.compile(_optimizer(record), _loss(loss) if loss else "mse", wanted)
    saved = _memory(record, compiled.optimizer, len(columns))

    def apply() -> None:
        # The same object goes on, since a running fit or a callback may hold it.
        if type(model.optimizer) is not type(compiled.optimizer):
            model.optimizer = compiled.optimizer
        vars(model.optimizer).update(_settings(compiled.optimizer))
        parameters = trainable_parameters(model)
        kept = [columns.get(p, -1) for p in parameters]  # -1 is the column of zeros
        saved.averages = np.pad(saved.averages, [(0, 0), (0, 1)])[:, kept]
        vars(model.optimizer.memory(parameters)).update(vars(saved))
        if loss:
            model.loss = compiled.loss
        if all(isinstance(m, str) or type(m) in _LOSSES.values() for m in model.metrics):
            model.metrics = compiled.metrics

    return apply


def _loss(record: Any) -> Any:
    if (kind := _LOSSES.get(field(record, "kind", str))) is None:
        raise ValueError(f"the loss {record['kind']!r:.40} is unknown")
    kinds = {"from_logits": (bool,), "threshold": (float, int, None)}
    return kind(**{name: field(record, name, *kinds[name]) for name in asdict(kind())})


def _optimizer(record: Any) -> optimizers.Optimizer:
    settings = field(record, "optimizer", dict)
    optimizer = optimizers.get(field(settings, "kind", str))
    for name in settings.keys() - {"kind"}:  # one that came after the file keeps its default
        if name not in _settings(optimizer):
            raise ValueError(f"the optimizer's setting {name!r:.40} is unknown")
        if type(settings[name]) is int:
            floats([settings[name]], name)
        setattr(optimizer, name, field(settings, name, float, int, bool, None))
    return optimizer


def _memory(record: Any, optimizer: optimizers.Optimizer, count: int) -> Memory:
    averages = field(record, "averages", list)
    if len(averages) != optimizer.average_count:
        raise ValueError(f"{optimizer} needs {optimizer.average_count} lists of averages")
    memory = Memory(
        np.array([floats(row, "averages", count) for row in averages]),
        floats(field(record, "clocks", list), "clocks", optimizer.clock_count),
        field(record, "seed", int, None),
    )
    squares = memory.averages[
        {optimizers.Adam: [1], optimizers.RMSprop: [0]}.get(type(optimizer), [])
    ]
    if (squares < 0).any() or not all(0 <= x <= 1 for x in memory.clocks):
        raise ValueError("the optimizer's state is out of range")
    if (state := field(record, "shuffler", dict, None)) is not None:
        memory.shuffler = np.random.Generator(np.random.PCG64(0))
        try:
            memory.shuffler.bit_generator.state = state
        except (KeyError, TypeError, OverflowError) as error:
            raise ValueError(f"the shuffler's state is damaged ({error!r})") from None
    return memory
