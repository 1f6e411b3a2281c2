"""Layers that learn their input's shape from their place, in a Sequential or any other Module.

>>> layer = Dense(3, "relu")
>>> layer([[1, 5], [4, 5]]).shape, layer.count_params()
((2, 3), 9)
"""

import random
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

import numpy as np

from .. import module, ops
from ..activation import Activation, activation_name, choose_activation
from ..arrays.indexing import take
from ..core import containers
from ..core.reals import NUMBERS
from ..engine import Value
from ..graph.tape import is_tracing
from ..nn import Layer, check_count, positive
from . import dropout, initializers, regularizers
from .randomness import checked_seed, fresh_seed
from .shapes import Shape, along_last_axis, nested, row_shape, shape_of
from .stage import Stage


class Input:
    """The shape of a row, first in a Sequential: `Input(shape=(2,))`."""

    def __init__(self, shape: Sequence[int] | int, *, name: str | None = None) -> None:
        self.shape, self.name = row_shape(shape), name

    def __iter__(self) -> NoReturn:
        raise TypeError("a layer cannot be called on an Input; put both in a Sequential")

    def __repr__(self) -> str:
        return f"Input(shape={self.shape})"


def _source(seed: int | None, place: Any) -> random.Random:
    return random.Random(fresh_seed() if seed is None else f"{seed} {place}")


class Dense(Stage, Layer):
    """A Layer of `units` neurons with Glorot-uniform weights, and no activation unless given.

    It gets its weights from its place in a Sequential, or on its first call.
    """

    _config = ("units", "activation", "use_bias", "kernel_initializer", "bias_initializer")
    _fixed = ("units", "use_bias", "kernel_initializer", "bias_initializer")
    _settings, _depth = _config, 1

    def __init__(
        self,
        units: int,
        activation: Activation = None,
        name: str | None = None,
        *,
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        **options: Any,
    ) -> None:
        self.neurons = []
        super().__init__(name, **options)
        if use_bias not in (True, False) or (bias_regularizer and not use_bias):
            raise ValueError(
                f"use_bias must be True, or False with no bias_regularizer: {use_bias!r}"
            )
        self.units, self.activation = positive(units, "units"), activation
        self.use_bias = bool(use_bias)
        self.kernel_initializer = initializers.get(kernel_initializer)
        self.bias_initializer = initializers.get(bias_initializer)
        self.kernel_regularizer = regularizers.get(kernel_regularizer)
        self.bias_regularizer = regularizers.get(bias_regularizer)

    def __setattr__(self, name: str, x: Any) -> None:
        if name == "activation":
            x = choose_activation(x, False)
            for neuron in self.neurons:
                neuron.activation = x
        super().__setattr__(name, x)

    def _plan(self, shape: Shape) -> tuple[Shape, int]:
        if self.neurons and (takes := len(self.neurons[0].w)) != shape[-1]:
            raise ValueError(f"{self!r} takes {takes} inputs, but would get {shape[-1]} here")
        return (*shape[:-1], self.units), (shape[-1] + self.use_bias) * self.units

    def _make(self, shape: Shape, seed: int | None, depth: int) -> None:
        if self.neurons:
            return
        source = _source(seed, depth)
        kernel = initializers.start(self.kernel_initializer, (shape[-1], self.units), source)
        biases = initializers.start(self.bias_initializer, (self.units,), source)
        Layer.__init__(self, shape[-1], self.units, activation=self.activation, seed=0, layer=depth)
        for neuron, numbers in zip(self.neurons, np.c_[kernel.T, biases].tolist(), strict=True):
            neuron.place = neuron.place._replace(layer_name=self.name or neuron.place.layer_name)
            for weight, x in zip([*neuron.w, neuron.b], numbers, strict=True):
                weight.data = x
            if not self.use_bias:
                neuron.b = 0.0  # type: ignore[assignment]
        if module.flag(self) is not None:
            self.trainable = self.trainable  # for the new neurons

    def _row(self, x: Any) -> Any:
        row = nested(x, self)
        if not self.neurons:
            self._connect(shape_of(row))
        return along_last_axis(lambda cells: Layer.__call__(self, cells), row)

    def _variables(self) -> dict[str, Any]:
        found = {"kernel": np.array([neuron.w for neuron in self.neurons], object).T}
        if self.use_bias:
            found["bias"] = np.array([neuron.b for neuron in self.neurons], object)
        return found if self.neurons else {}

    def __repr__(self) -> str:
        name = f", name={self.name!r}" if self.name else ""
        return f"Dense({self.units}, activation={activation_name(self.activation)!r}{name})"


class Embedding(Stage):
    """A table of `count` rows of `width` weights. An index gives its row, as a list of Values.

    A list of indices gives a list of rows. Weights start uniform on (-0.05, 0.05); without
    `seed` they come from `random`.
    """

    _config = _fixed = ("count", "width", "initializer")

    def __init__(
        self,
        count: int,
        width: int,
        *,
        initializer: Any = "uniform",
        seed: int | None = None,
        **options: Any,
    ) -> None:
        self.table: list[list[Value]] = []
        super().__init__(**options)
        self.count, self.width = positive(count, "count"), positive(width, "width")
        self.initializer = initializers.get(initializer)
        check_count(self.count * self.width)
        self._start(checked_seed(seed))

    def _start(self, seed: int | None) -> None:
        self._make((), random.getrandbits(51) if seed is None else seed, 1)

    def build(self, input_shape: Any = None) -> None:
        """Make the table, which is the same for rows of any shape."""
        self._make((), None, 1)

    def _plan(self, shape: Shape) -> tuple[Shape, int]:
        return (*shape, self.width), self.count * self.width

    def _make(self, shape: Shape, seed: int | None, depth: int) -> None:
        if not self.table:
            size, source = (self.count, self.width), _source(seed, f"table {depth}")
            numbers = initializers.start(self.initializer, size, source).tolist()
            self.table = [
                [Value(x, label=f"e{i}_{j}") for j, x in enumerate(row)]
                for i, row in enumerate(numbers)
            ]

    def _row(self, x: Any) -> Any:
        self.build()
        if is_tracing() and type(x) is list and x and isinstance(x[0], Value):
            return take(self.table, x).tolist()  # a traced look-up reads the whole table
        if not isinstance(x, Value) and isinstance(x, Iterable) and getattr(x, "shape", None) != ():
            return [self._row(index) for index in x]
        return list(take(self.table, x))

    def _variables(self) -> dict[str, Any]:
        return {"table": np.array(self.table, object)} if self.table else {}

    def __repr__(self) -> str:
        return f"Embedding({self.count}, {self.width})"


class Dropout(Stage):
    """While `fit` trains, set each input to 0 with the chance `rate`, and scale the rest up.

    Each row gets a new mask, which follows from `seed`, or else from the seed of the fit.
    """

    _config = _settings = ("rate", "seed")

    def __init__(self, rate: float, *, seed: int | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.rate, self.seed = rate, seed

    def __setattr__(self, name: str, x: Any) -> None:
        if name == "rate":
            if not (isinstance(x, NUMBERS) and 0 <= x < 1):
                raise ValueError(f"rate must be a number in [0, 1), got {x!r:.60}")
            x = float(x)
        super().__setattr__(name, checked_seed(x) if name == "seed" else x)

    def _row(self, x: Any) -> Any:
        if isinstance(x, np.ndarray):
            return np.reshape(self._row(x.ravel().tolist()), x.shape).view(type(x))
        if isinstance(x, (list, tuple)) and x and containers.parts(x[0]):
            return [self._row(part) for part in x]
        cells = [x] if isinstance(x, (Value, *NUMBERS)) else list(x)
        if self.rate and (chances := dropout.draws(len(cells), self.seed)):
            gains = [ops.where(ops.lt(u, self.rate), 0.0, 1 / (1 - self.rate)) for u in chances]
            cells = [cell * gain for cell, gain in zip(cells, gains, strict=True)]
        return cells[0] if isinstance(x, (Value, *NUMBERS)) else cells
