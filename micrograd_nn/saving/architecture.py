"""How to make a built-in model again, as plain data.

>>> rebuild(described(MLP(2, [3, 1], activation="tanh")), limit=13)
MLP(2, [3, 1], activation='tanh')
"""

from itertools import pairwise
from typing import Any

from ..nn import MLP, Layer, Neuron
from .records import field, record, revive

_MAX_LAYERS = 1000


def described(model: Any) -> Any:
    """A layer's or a stack's config, or the widths and activations of micrograd's networks."""
    layers = getattr(model, "layers", [model])
    if type(model) not in (Neuron, Layer, MLP) or {*map(type, layers)} - {Neuron, Layer}:
        return record(model)
    groups = [getattr(layer, "neurons", [layer]) for layer in layers]
    own = [{"units": len(group), "activation": record(group[0].activation)} for group in groups]
    return {"kind": type(model).__name__, "inputs": len(groups[0][0].w), "layers": own}


def rebuild(plan: Any, limit: int) -> Any:
    """A new model from its description. It may not make more than `limit` weights."""
    if (kind := field(plan, "kind", str)) not in ("Neuron", "Layer", "MLP"):
        check_size(_made_at_once(plan), limit)
        return revive(plan)
    inputs, layers = field(plan, "inputs", int), field(plan, "layers", list)
    widths = [field(layer, "units", int) for layer in layers]
    activations = [field(layer, "activation", str) for layer in layers] or [None]
    check_size(sum((abs(a) + 1) * abs(b) for a, b in pairwise([inputs, *widths])), limit)
    model = MLP(inputs, widths, activation=activations[0], output=activations[-1], seed=0)
    return {"MLP": model, "Layer": model.layers[0], "Neuron": model.layers[0].neurons[0]}[kind]


def check_size(count: int, limit: int) -> None:
    if count > limit:
        raise ValueError(f"the architecture, with {count:,} parts, is larger than its weights")


def _made_at_once(plan: Any) -> int:
    """The weights of the embeddings. The other layers wait for a shape, which no config has."""
    kind = field(plan, "kind", str)
    if plan.keys() & {"input_shape", "input_length", "input_dim" * (kind != "Embedding")}:
        raise ValueError(f"its {kind:.40} has a shape among its settings")
    if kind == "Embedding":
        return abs(int(field(plan, "input_dim", int) * field(plan, "output_dim", int)))
    layers = field(plan, "layers", list) if kind == "Sequential" else []
    check_size(len(layers), _MAX_LAYERS)
    return sum(map(_made_at_once, layers))
