"""The two layers that have weights to train."""

import random
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from .. import module
from ..activation import Activation, activation_name
from ..arguments import check_count, positive
from ..arrays.indexing import take
from ..engine import Value
from ..graph.tape import is_tracing
from ..nn import Layer
from ..training import regularizers
from ..training.randomness import checked_seed, fresh_seed
from ..training.shapes import Shape, along_last_axis, nested, shape_of
from . import activations, initializers
from .base import BaseLayer


def _source(seed: int | None, place: Any) -> random.Random:
    return random.Random(fresh_seed() if seed is None else f"{seed} {place}")


def _use_bias(x: Any) -> bool:
    if x not in (True, False):
        raise ValueError(f"use_bias must be True or False, got {x!r:.60}; a name needs name=")
    return bool(x)


class Dense(BaseLayer, Layer):
    """`units` neurons on the last axis of the input: activation(inputs @ kernel + bias).

    activation: a name from `keras.activations`, a function of a Value, or None for none.
    kernel_initializer, bias_initializer: how the weights start; see `keras.initializers`.
    kernel_regularizer, bias_regularizer: a penalty that `fit` adds; see `keras.regularizers`.

    It gets its weights from its place in a Sequential, or on its first call.

    >>> layer = Dense(3, "relu")
    >>> layer([[1, 5], [4, 5]]).shape, layer.kernel.shape
    ((2, 3), (2, 3))
    """

    _config = {
        "units": partial(positive, name="units"),
        "activation": activations.get,
        "use_bias": _use_bias,
        "kernel_initializer": initializers.get,
        "bias_initializer": initializers.get,
        "kernel_regularizer": regularizers.get,
        "bias_regularizer": regularizers.get,
    }
    _state, _depth = ("neurons",), 1

    def __init__(
        self,
        units: int,
        activation: Activation = None,
        use_bias: bool = True,
        *,
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        **options: Any,
    ) -> None:
        if isinstance(activation, int):
            raise TypeError(f"Dense takes only its number of outputs: write Dense({activation})")
        self.neurons = []
        super().__init__(**options)
        self.units, self.activation, self.use_bias = units, activation, use_bias
        if bias_regularizer and not use_bias:
            raise ValueError("a bias_regularizer needs use_bias=True")
        self.kernel_initializer, self.bias_initializer = kernel_initializer, bias_initializer
        self.kernel_regularizer, self.bias_regularizer = kernel_regularizer, bias_regularizer

    kernel = property(lambda self: self.weights[0], doc="A read-only copy, as (inputs, units).")
    bias = property(lambda self: [*self.weights, None][1], doc="A read-only copy, or None.")

    @property
    def activation(self) -> Any:
        """The function that each neuron applies to its sum."""
        return self._activation

    @activation.setter
    def activation(self, function: Any) -> None:
        self._activation = function
        for neuron in self.neurons:
            neuron.activation = function

    def _plan(self, shape: Shape) -> tuple[Shape, int]:
        if self.neurons and (takes := len(self.neurons[0].w)) != shape[-1]:
            raise ValueError(f"{self!r} takes {takes} inputs, but would get {shape[-1]} here")
        return (*shape[:-1], self.units), (shape[-1] + self.use_bias) * self.units

    def _make(self, shape: Shape, seed: int | None, depth: int) -> None:
        if self.neurons:
            return
        source = _source(seed, depth)
        kernel = initializers.draw(self.kernel_initializer, (shape[-1], self.units), source)
        biases = initializers.draw(self.bias_initializer, (self.units,), source)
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


class Embedding(BaseLayer):
    """A `table` with a row of `output_dim` weights for each index below `input_dim`.

    An index gives its row as a list of Values, and a list of indices gives a list of rows.
    The weights are made at once, by default uniform on (-0.05, 0.05). They follow from `seed`,
    or else from the seed of the Sequential that takes the new layer, or else from `random`.

    >>> [weight.label for weight in Embedding(5, 2)(3)]
    ['e3_0', 'e3_1']
    """

    _config = {
        "input_dim": partial(positive, name="input_dim"),
        "output_dim": partial(positive, name="output_dim"),
        "embeddings_initializer": initializers.get,
        "embeddings_regularizer": regularizers.get,
    }
    _state = ("table", "_unseeded")

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        embeddings_initializer: Any = "uniform",
        embeddings_regularizer: Any = None,
        *,
        input_length: int | None = None,
        seed: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__(input_dim=input_length, **options)
        self.input_dim, self.output_dim = input_dim, output_dim
        self.embeddings_initializer = embeddings_initializer
        self.embeddings_regularizer = embeddings_regularizer
        check_count(self.input_dim * self.output_dim)
        numbers = self._draw(random.getrandbits(51) if seed is None else checked_seed(seed), 1)
        self._unseeded: Any = numbers if seed is None else None
        self.table = [
            [Value(x, label=f"e{i}_{j}") for j, x in enumerate(row)]
            for i, row in enumerate(numbers.tolist())
        ]

    embeddings = property(lambda self: self.weights[0], doc="A read-only copy of the table.")
    embeddings_regularizer = property(
        lambda self: self.kernel_regularizer,
        lambda self, x: setattr(self, "kernel_regularizer", x),
        doc="The penalty on the table, which `fit` knows as any module's `kernel_regularizer`.",
    )

    def _draw(self, seed: int | None, depth: int) -> Any:
        size, source = (self.input_dim, self.output_dim), _source(seed, f"table {depth}")
        return initializers.draw(self.embeddings_initializer, size, source)

    def _adopt_seed(self, seed: int, depth: int) -> None:
        """Draw the weights again, unless they were seeded, set, trained or used in a model."""
        if not self.built and np.array_equal(self._unseeded, self.embeddings):
            self.set_weights([self._draw(seed, depth)])
        self._unseeded = None

    def build(self, input_shape: Any = None) -> None:
        """Do nothing, since the table is there already and suits rows of any shape."""

    def _plan(self, shape: Shape) -> tuple[Shape, int]:
        return (*shape, self.output_dim), self.input_dim * self.output_dim

    def _row(self, x: Any) -> Any:
        if isinstance(x, np.ndarray) and x.ndim == 1 and x.dtype != object:
            return take(self.table, x)
        if is_tracing() and type(x) is list and x and isinstance(x[0], Value):
            return take(self.table, x).tolist()  # a traced look-up reads the whole table
        if not isinstance(x, Value) and isinstance(x, Iterable) and getattr(x, "shape", None) != ():
            return [self._row(index) for index in x]
        return list(take(self.table, x))

    def _variables(self) -> dict[str, Any]:
        return {"table": np.array(self.table, object)}
