"""Networks: a neuron is one weighted sum and an activation, and the rest is lists.

>>> model = MLP(2, [3, 1], seed=0)
>>> model, len(model.parameters()), model([1.0, 2.0]).label
(MLP(2, [3, 1], activation='relu'), 13, 'z1_2')
"""

import random
from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import pairwise
from numbers import Integral
from typing import Any, NamedTuple

from . import columns, functions
from .activation import Activation, activate, activation_name, choose_activation
from .engine import Value
from .graph import dots
from .module import Module as Module
from .module import modules

MAX_WEIGHTS = 10_000_000  # as Values, these take some gigabytes
_OF_A_NEURON = {"activation", "w", "b", "place", "_labels"}

Seed = int | random.Random | None


class Place(NamedTuple):
    """Where a neuron sits. Its sum and its output carry this, so that pictures can box them."""

    layer: int
    neuron: int
    activation: str
    layer_name: str


class _Network(Module):
    """A training loop asks for the parameters twice a step, so these can skip the search."""

    def _as_built(self: Any) -> list[Any] | None:
        """None if any part has been subclassed, patched or given more attributes."""
        patched = not (MLP.parameters is Layer.parameters is Neuron.parameters is Module.parameters)
        if patched or not (MLP.trainable is Layer.trainable is Neuron.trainable):
            return None
        found: list[Any] = []
        n: Any
        for layer in self.layers if type(self) is MLP and len(vars(self)) == 1 else [self]:
            for n in layer.neurons if type(layer) is Layer and len(vars(layer)) == 1 else [layer]:
                as_built = type(n) is Neuron and vars(n).keys() == _OF_A_NEURON
                if not (as_built and type(n.w) is list and type(n.activation) is str):
                    return None
                found += *n.w, n.b
        return found


class Neuron(_Network):
    """activation(w . x + b), with weights `w` drawn from (-1, 1) and the bias `b` at 0.

    `activation` is a name or any function of a Value; the default is relu, and
    `nonlin=False` means none. `layer` and `index` go into the names of its Values.
    """

    _settings = ("activation", "nonlin")

    def __init__(
        self,
        nin: int,
        nonlin: bool | Activation = True,
        *,
        activation: Activation = None,
        seed: Seed = None,
        layer: int = 1,
        index: int = 1,
    ) -> None:
        self.activation = choose_activation(activation, nonlin)
        check_size([positive(nin, "nin"), 1])
        draw = generator(seed).uniform
        self.w = [
            # w111_1 could be input 11 to neuron 1 or the reverse, so wide indices stay apart.
            Value(draw(-1, 1), label=f"w{i}{'_' * (max(i, index) > 9)}{index}_{layer}")
            for i in range(1, nin + 1)
        ]
        self.b = Value(0.0, label=f"b{index}_{layer}")
        self.place = Place(layer, index, activation_name(self.activation), f"layer {layer}")
        self._labels = f"z{index}_{layer}", f"a{index}_{layer}"

    def __setattr__(self, name: str, x: Any) -> None:
        if name == "activation" and hasattr(self, "place"):
            x = choose_activation(x, False)
            self.place = self.place._replace(activation=activation_name(x))
        super().__setattr__(name, x)

    @property
    def nonlin(self) -> bool:
        return bool(self.activation != "linear")

    @nonlin.setter
    def nonlin(self, nonlin: bool) -> None:
        self.activation = choose_activation(None, nonlin)

    def __call__(self, x: Any) -> Any:
        if self.activation == "softmax":
            raise ValueError("softmax compares neurons, so it needs a Layer of two or more")
        row = as_row(x, self)
        return self._fire(row, dots.side(1.0, row))

    def _fire(self, row: list[Value], values: dots.Side) -> Any:
        """The output for a row. All the neurons of a layer share it as `values`."""
        if len(row) != len(self.w):
            raise ValueError(f"this neuron takes {len(self.w)} inputs, got {len(row)}")
        z = dots.dot(dots.side(self.b, self.w), values)
        z.label, z._place = self._labels[0], self.place
        return self.claim(activate(self.activation, z))

    def claim(self, a: Any) -> Any:
        """Name a node as this neuron's output, unless it has a name already."""
        if isinstance(a, Value) and not a.label:
            a.label, a._place = self._labels[1], self.place
        return a

    def __repr__(self) -> str:
        return f"Neuron({len(self.w)}, activation={activation_name(self.activation)!r})"


class Layer(_Network):
    """`nout` neurons on the same `nin` inputs. It gives a list, or one Value if `nout` is 1.

    The other arguments are those of `Neuron`; `activation` may also be "softmax".
    """

    def __init__(
        self,
        nin: int,
        nout: int,
        nonlin: bool | Activation = True,
        *,
        activation: Activation = None,
        seed: Seed = None,
        layer: int = 1,
    ) -> None:
        activation, source = choose_activation(activation, nonlin), generator(seed)
        if activation == "softmax" and nout == 1:
            raise ValueError("softmax of one neuron is always 1; use 'sigmoid' or more neurons")
        check_size([positive(nin, "nin"), positive(nout, "nout")])
        self.neurons = [
            Neuron(nin, activation=activation, seed=source, layer=layer, index=index)
            for index in range(1, nout + 1)
        ]

    def __call__(self, x: Any) -> Any:
        values = dots.side(1.0, row := as_row(x, self))
        outputs = [neuron._fire(row, values) for neuron in self.neurons]
        if self.neurons[0].activation == "softmax":
            outputs = list(map(Neuron.claim, self.neurons, functions.softmax(outputs)))
        return outputs[0] if len(outputs) == 1 else outputs

    def __repr__(self) -> str:
        first = self.neurons[0]
        name = activation_name(first.activation)
        return f"Layer({len(first.w)}, {len(self.neurons)}, activation={name!r})"


class MLP(_Network):
    """Layers in a row: `nin` inputs, then one layer for each width in `nouts`.

    `activation` is for the hidden layers and `output` for the last; each is a name, any
    function of a Value, or None for none. Without `seed`, weights come from `random`.
    """

    def __init__(
        self,
        nin: int,
        nouts: Iterable[int],
        activation: Activation = "relu",
        output: Activation = None,
        seed: Seed = None,
    ) -> None:
        widths = [nin, *nouts] if isinstance(nouts, Iterable) else []
        if len(widths) < 2:
            raise ValueError(f"nouts must list the layers' widths, such as [16, 1]; got {nouts!r}")
        check_size([positive(nin, "nin"), *(positive(n, "nout") for n in widths[1:])])
        kinds = [choose_activation(activation, False)] * (len(widths) - 2) + [output]
        source = generator(seed)
        self.layers = [
            Layer(widths[i], widths[i + 1], False, activation=kind, seed=source, layer=i + 1)
            for i, kind in enumerate(kinds)
        ]

    def __call__(self, x: Any) -> Any:
        for layer in self.layers:
            x = layer(x)
        return x

    def __repr__(self) -> str:
        firsts = [layer.neurons[0] for layer in self.layers]
        text = f"MLP({len(firsts[0].w)}, {[len(layer.neurons) for layer in self.layers]}"
        if len(firsts) > 1:
            text += f", activation={activation_name(firsts[0].activation)!r}"
        if firsts[-1].nonlin:
            text += f", output={activation_name(firsts[-1].activation)!r}"
        return text + ")"


def check_size(widths: Sequence[int]) -> None:
    check_count(sum((int(a) + 1) * int(b) for a, b in pairwise(widths)))


def check_count(count: int) -> None:
    if count > MAX_WEIGHTS:
        raise ValueError(f"this network would have {count:,} weights; the limit is {MAX_WEIGHTS:,}")


def as_row(x: Any, reader: Module | None = None) -> list[Value]:
    """One input or several as a list of Values. Plain numbers become x1, x2..."""
    if type(x) in (float, Value):
        x = [x]
    elif type(x) is not list:
        if isinstance(x, (Mapping, Set)) or hasattr(type(x), "columns"):
            raise TypeError(f"a network takes one row, in order; for many, use predict: {x!r:.60}")
        check_order(columns.row_labels(x), reader)
        x = list(x) if isinstance(x, Iterable) and getattr(x, "ndim", True) else [x]
    try:
        if {Value}.issuperset(map(type, x)):
            return list(x)
        return [v if isinstance(v, Value) else Value(v, label=f"x{i}") for i, v in enumerate(x, 1)]
    except TypeError as error:
        raise TypeError(f"a network takes one row; for many, use predict ({error})") from None


def check_order(labels: list[str] | None, reader: Module | None) -> None:
    """Refuse the columns that the reader's model was fitted on, if they come in another order."""
    for model, names in columns.fitted_in_another_order(labels) if labels else ():
        if any(part is reader for part in modules(model)):
            raise ValueError(f"the input has {labels}, but those fitted were {names}")


def generator(seed: Seed) -> Any:
    """The source of weights. With no seed it is `random` itself, so `random.seed` applies."""
    if seed is None:
        return random
    return random.Random(int(seed)) if isinstance(seed, Integral) else seed


def positive(count: Any, name: str) -> int:
    if not isinstance(count, Integral) or isinstance(count, bool) or count < 1:
        raise ValueError(f"{name} must be a whole number of at least 1, got {count!r}")
    return int(count)
