"""Networks: a neuron is one weighted sum and an activation, and the rest is lists.

They inherit `parameters()`, which lists the Values in their attributes, and `zero_grad()`.
"""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from . import ops
from .activation import Activation, activate, choose_activation
from .arguments import Checked, Seed, as_row, check_widths, generator
from .engine import Value, apply
from .functions import softmax
from .labels import Labelled, describe
from .module import Module as Module


class Neuron(Labelled):
    """activation(w . x + b) of `nin` inputs. `w` starts uniform on (-1, 1), and `b` at 0.

    `activation` is a name or any function of a Value; the default is relu, and `nonlin=False`
    means none. `layer` and `index` go into the labels of its Values.

    >>> Neuron(2, activation="sigmoid")([0, 0]).data
    0.5
    """

    def __init__(
        self, nin: int, nonlin: bool | Activation = True, *,
        activation: Activation = None, seed: Seed = None, layer: int = 1, index: int = 1,
    ) -> None:  # fmt: skip
        check_widths(nin, [1])
        self.activation, draw = choose_activation(activation, nonlin), generator(seed).uniform
        self.w = [Value(draw(-1, 1)) for _ in range(nin)]
        self.b = Value(0.0)
        self._label_weights(layer, index)

    def __call__(self, x: Any) -> Any:
        if type(x) is not Checked:  # it comes from you, and not from a Layer
            if self.activation == "softmax":
                raise ValueError("softmax compares neurons, so it needs a Layer of two or more")
            x = as_row(x, self)
        if len(x) != len(self.w):
            raise ValueError(f"this neuron takes {len(self.w)} inputs, got {len(x)}")
        z = apply(ops.dot, (*self.w, *x, self.b))  # w[0]*x[0] + w[1]*x[1] + ... + b, as one node
        return self._label_nodes(z, activate(self.activation, z))

    def __repr__(self) -> str:
        return f"Neuron({len(self.w)}, activation={self.place.activation!r})"


class Layer(Module):
    """`nout` neurons on the same `nin` inputs. It gives a list, or one Value if `nout` is 1.

    The other arguments are those of `Neuron`, and `activation` may also be "softmax".

    >>> [p.data for p in Layer(3, 2, activation="softmax")([0, 0, 0])]
    [0.5, 0.5]
    """

    def __init__(
        self, nin: int, nout: int, nonlin: bool | Activation = True, *,
        activation: Activation = None, seed: Seed = None, layer: int = 1,
    ) -> None:  # fmt: skip
        check_widths(nin, [nout])
        activation, source = choose_activation(activation, nonlin, nout), generator(seed)
        self.neurons = [
            Neuron(nin, activation=activation, seed=source, layer=layer, index=index)
            for index in range(1, nout + 1)
        ]

    def __call__(self, x: Any) -> Any:
        x = Checked(as_row(x, self))
        outputs = [neuron(x) for neuron in self.neurons]
        if self.neurons[0].activation == "softmax":  # which needs all the sums at once
            outputs = list(map(Neuron._label_nodes, self.neurons, outputs, softmax(outputs)))
        return outputs[0] if len(outputs) == 1 else outputs

    def __repr__(self) -> str:
        nin, activation = len(self.neurons[0].w), self.neurons[0].place.activation
        return f"Layer({nin}, {len(self.neurons)}, activation={activation!r})"


class MLP(Module):
    """Layers in a row: `nin` inputs, then one layer for each width in `nouts`.

    `activation` is for the hidden layers and `output` for the last; each is a name, any
    function of a Value, or None for none. Without `seed`, weights come from `random`.

    >>> model = MLP(2, [3, 1], seed=0)
    >>> model, len(model.parameters()), model([1.0, 2.0]).label
    (MLP(2, [3, 1], activation='relu'), 13, 'z1_2')
    """

    def __init__(
        self, nin: int, nouts: Iterable[int],
        activation: Activation = "relu", output: Activation = None, seed: Seed = None,
    ) -> None:  # fmt: skip
        widths, source = check_widths(nin, nouts), generator(seed)
        activations = [choose_activation(activation, False)] * (len(widths) - 2) + [output]
        self.layers = [
            Layer(inputs, outputs, False, activation=activations[i], seed=source, layer=i + 1)
            for i, (inputs, outputs) in enumerate(pairwise(widths))
        ]

    def __call__(self, x: Any) -> Any:
        for layer in self.layers:
            x = layer(x)
        return x

    def __repr__(self) -> str:
        return describe([layer.neurons for layer in self.layers])
