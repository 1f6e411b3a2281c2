"""How a neuron labels its Values for pictures and formulas, and how a network prints.

>>> from micrograd_nn import Neuron
>>> neuron = Neuron(2, layer=3, index=1)
>>> [p.label for p in neuron.parameters()], neuron([1, 2]).label
(['w11_3', 'w21_3', 'b1_3'], 'a1_3')
"""

from collections.abc import Sequence
from typing import Any

from .activation import activation_name, choose_activation
from .engine import Value
from .graph.view import Place
from .module import Module


class _Activation:
    """Checks an assignment, and keeps the neuron's place up to date. Reading needs no help."""

    def __set__(self, neuron: "Labelled", activation: Any) -> None:
        vars(neuron)["activation"] = activation = choose_activation(activation, False)
        if hasattr(neuron, "place"):
            neuron.place = neuron.place._replace(activation=activation_name(activation))


class Labelled(Module):
    """The base class of Neuron."""

    _settings = ("activation", "nonlin")
    activation: Any = _Activation()
    place: Place
    w: list[Value]
    b: Value

    @property
    def nonlin(self) -> bool:
        """Whether there is an activation. Assigning True gives relu."""
        return bool(self.activation != "linear")

    @nonlin.setter
    def nonlin(self, nonlin: bool) -> None:
        self.activation = choose_activation(None, nonlin)

    def _label_weights(self, layer: int, index: int) -> None:
        for i, weight in enumerate(self.w, 1):
            # w111_1 could be input 11 to neuron 1 or the reverse, so wide indices stay apart.
            weight.label = f"w{i}{'_' * (max(i, index) > 9)}{index}_{layer}"
        self.b.label, labels = f"b{index}_{layer}", (f"z{index}_{layer}", f"a{index}_{layer}")
        self.place = Place(layer, index, activation_name(self.activation), f"layer {layer}", labels)

    def _label_nodes(self, z: Value, a: Any) -> Any:
        """Label the sum `z` and the output `a`, unless that has a label already, and give `a`."""
        z._place = place = self.place
        z.label, label = place.labels
        if isinstance(a, Value) and not a.label:
            a.label, a._place = label, place
        return a


def describe(layers: Sequence[Sequence[Labelled]]) -> str:
    """The call that makes an MLP with these layers of neurons."""
    first, last = layers[0][0], layers[-1][0]
    hidden = f", activation={first.place.activation!r}" if len(layers) > 1 else ""
    output = f", output={last.place.activation!r}" if last.nonlin else ""
    return f"MLP({len(first.w)}, {list(map(len, layers))}{hidden}{output})"
