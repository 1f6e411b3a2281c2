"""What a neuron does with its sum: one of the named activations, or any function of a Value.

>>> activate(choose_activation(Value.relu, nonlin=True), Value(-2.0)).data
0.0
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from . import functions, ops
from .engine import Value, apply
from .graph import view, walks

Activation = str | Callable[[Value], Any] | None

ACTIVATIONS = {
    "linear": None,
    "relu": ops.relu,
    "leaky_relu": ops.leaky_relu,
    "sigmoid": ops.sigmoid,
    "softplus": ops.softplus,
    "tanh": ops.tanh,
    "softmax": None,  # it needs all the sums, so the layer applies it
}


def choose_activation(activation: Activation, nonlin: Any, width: int | None = None) -> Any:
    """A name if it has one, or else the user's function. `width` is that of the layer."""
    if activation is None:
        activation = nonlin if isinstance(nonlin, str) or callable(nonlin) else None
    if activation is None:
        return "relu" if nonlin else "linear"
    for name in ACTIVATIONS:  # mn.tanh is "tanh", which can be saved
        own = (name, getattr(functions, name, name), getattr(Value, name, name))
        if activation in own:
            if name == "softmax" and width == 1:
                raise ValueError("softmax of one neuron is always 1; use 'sigmoid' or more neurons")
            return name
    if not callable(activation):
        raise ValueError(
            f"unknown activation {activation!r}; use one of {', '.join(ACTIVATIONS)}, "
            "or a function of a Value"
        )
    return activation


def activation_name(activation: Any) -> str:
    if isinstance(activation, str):
        return activation
    return str(getattr(activation, "__name__", None) or getattr(activation, "name", "custom"))


def activate(activation: Any, z: Value) -> Any:
    if isinstance(activation, str):
        return apply(op, (z,)) if (op := ACTIVATIONS[activation]) else z
    if _cancels(z, a := activation(z)):
        raise ValueError(
            "the activation compares a number with itself, so every output would be the same: "
            "it gets one neuron's sum, not the layer's. Use 'softmax', or work on the list "
            "that a layer with no activation gives"
        )
    return a


def _cancels(z: Value, a: Any) -> bool:
    """Whether `a` is f(z) / f(z) or f(z) - f(z), as when NumPy takes a sum or maximum of one z."""
    if not isinstance(a, Value) or view.op(a) not in (ops.div, ops.sub):
        return False
    level, probes = (1, (-5.0, 0.5, 300.0)) if view.op(a) is ops.div else (0, (-300.0, 0.5, 300.0))
    if abs(view.data(a) - level) > 1e-4:
        return False
    # Run it again at other sums. It gives nan if it depends on any Value but z.
    nodes = walks.recent(a, since=view.created(z))
    computed = {node for node in nodes if view.sources(node)}
    unknown = {x: np.nan for node in computed for x in view.sources(node) if x not in computed}
    with np.errstate(all="ignore"):
        return all(abs(walks.replay(nodes, unknown | {z: x})[a] - level) < 1e-4 for x in probes)
