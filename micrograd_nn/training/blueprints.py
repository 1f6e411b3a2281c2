"""How to make a built-in model, and how a Sequential was compiled, as plain data.

>>> rebuild(blueprint(MLP(2, [3, 1], activation="tanh")), weights=13)
MLP(2, [3, 1], activation='tanh')
"""

import random
from dataclasses import asdict
from typing import Any

import numpy as np

from ..engine import Value
from ..nn import MLP, Layer, Neuron
from . import losses, optimizers
from .layers import Dense, Input, Normalization
from .sequential import Sequential
from .state import Change, field, floats

_LOSSES = {kind.__name__: kind for kind in losses.NAMED.values()}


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
        plan = {"kind": "Dense", "name": model.name, "units": model.units}
        inputs = len(model.neurons[0].w) if model.neurons else None
        return plan | {"activation": model.activation, "inputs": inputs}
    if kind is Normalization:
        return {"kind": "Normalization", "name": model.name, "axis": model.axis}
    return None


def rebuild(plan: Any, weights: int) -> Any:
    """A model of the planned shape, which may not have more than `weights` parameters."""
    kind = field(plan, "kind", str)
    if kind == "Normalization":
        return _layer(plan)
    width = inputs = field(plan, "inputs", int, None)
    layers = [plan] if kind == "Dense" else field(plan, "layers", list)
    for layer in layers:
        if width is not None and not (isinstance(layer, dict) and "axis" in layer):
            weights -= (abs(width) + 1) * abs(width := field(layer, "units", int))
    if weights < 0 or len(layers) > 1000:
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
    units = [field(layer, "units", int) for layer in layers]
    first, *_, last = [field(layer, "activation", str) for layer in layers] * 2
    model = MLP(inputs, units, activation=first, output=last, seed=0)
    return {"MLP": model, "Layer": model.layers[0], "Neuron": model.layers[0].neurons[0]}[kind]


def _layer(plan: Any) -> Any:
    kind, name = field(plan, "kind", str), field(plan, "name", str, None)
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

    optimizer, memory = model.optimizer, model.optimizer.memory(model.parameters())
    return {
        "loss": record(model.loss),
        "metrics": list(filter(None, map(record, model.metrics))),
        "optimizer": {"kind": type(optimizer).__name__, **optimizer.settings()},
        "averages": memory.averages.tolist(),
        "clocks": memory.clocks,
        "seed": memory.seed,
        "shuffler": memory.shuffler and memory.shuffler.bit_generator.state,
    }


def resume(model: Sequential, record: Any) -> list[Change]:
    """What would put the model's training back where `record` left it."""
    compiled = Sequential()  # it checks the choices, and leaves `model` alone
    loss = field(record, "loss", dict, None)
    metrics = [m if isinstance(m, str) else _loss(m) for m in field(record, "metrics", list)]
    compiled.compile(
        _optimizer(record, model.parameters()), _loss(loss) if loss else "mse", metrics
    )
    own_metrics = [m for m in model.metrics if not isinstance(m, (str, losses.Loss))]
    return [
        (model, "optimizer", compiled.optimizer),
        (model, "loss", compiled.loss if loss else model.loss),
        (model, "metrics", model.metrics if own_metrics else compiled.metrics),
    ]


def _loss(record: Any) -> losses.Loss:
    if (kind := _LOSSES.get(field(record, "kind", str))) is None:
        raise ValueError(f"the loss {record['kind']!r:.40} is unknown")
    return kind(*(field(record, name, bool) for name in asdict(kind())))  # type: ignore[call-overload]


def _optimizer(record: Any, parameters: list[Value]) -> optimizers.Optimizer:
    settings = field(record, "optimizer", dict)
    optimizer = optimizers.get(field(settings, "kind", str))
    for name in optimizer.setting_names:
        setattr(optimizer, name, *floats([field(settings, name, float, int)], name))
    memory, averages = optimizer.memory(parameters), field(record, "averages", list)
    if len(averages) != optimizer.average_count:
        raise ValueError(f"{optimizer} needs {optimizer.average_count} lists of averages")
    memory.averages[:] = [floats(row, "averages", len(parameters)) for row in averages]
    memory.clocks = floats(field(record, "clocks", list), "clocks", optimizer.clock_count)
    if (memory.averages[1:] < 0).any() or not all(0 <= x <= 1 for x in memory.clocks):
        raise ValueError("the optimizer's state is out of range")
    memory.seed = field(record, "seed", int, None)
    if (state := field(record, "shuffler", dict, None)) is not None:
        memory.shuffler = np.random.Generator(np.random.PCG64(0))
        try:
            memory.shuffler.bit_generator.state = state
        except (KeyError, TypeError, OverflowError) as error:
            raise ValueError(f"the shuffler's state is damaged ({error!r})") from None
    return optimizer
