"""Layers in Keras's spelling. They learn their input width from their place.

>>> scale = Normalization()
>>> scale.adapt([[1, 5], [3, 5]])
>>> scale([[1, 5], [4, 5]]).tolist()
[[-1.0, 0.0], [2.0, 0.0]]
"""

import math
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import module
from ..columns import row_labels
from ..engine import Value
from ..nn import Activation, Layer, Module, activation_name, as_row, choose_activation, positive
from .data import Table, check_columns, column_names, table


class Automatic(str):
    """A layer's name that nobody chose."""


class Input:
    """The number of features, first in a Sequential: `Input(shape=(2,))`."""

    def __init__(self, shape: Sequence[int] | int) -> None:
        sizes = tuple(shape) if isinstance(shape, Sequence) else (shape,)
        if len(sizes) != 1:
            raise ValueError(f"a row is flat, so shape must be like (2,); got {shape!r}")
        self.shape = (positive(sizes[0], "the input width"),)

    def __repr__(self) -> str:
        return f"Input(shape={self.shape})"


class Dense(Layer):
    """A Layer of `units` neurons with Glorot-uniform weights, and no activation unless given.

    It gets its weights from its place in a Sequential, or on its first call.
    """

    _settings = ("activation", "units")

    def __init__(self, units: int, activation: Activation = None, name: str | None = None) -> None:
        self.units, self.name = positive(units, "units"), name
        self.neurons = []
        self.activation = activation

    def __setattr__(self, name: str, x: Any) -> None:
        if name == "units" and getattr(self, "neurons", None) and x != self.units:
            raise AttributeError("this layer has its weights already; make a new Dense")
        if name == "activation":
            x = choose_activation(x, False)
            for neuron in self.neurons:
                neuron.activation = x
        super().__setattr__(name, x)

    def build(self, width: int, source: random.Random, layer: int = 1) -> None:
        """Make the weights for `width` inputs."""
        super().__init__(width, self.units, activation=self.activation, seed=source, layer=layer)
        if module.flag(self) is not None:
            self.trainable = self.trainable  # for the new neurons
        limit = math.sqrt(6 / (width + self.units))
        for neuron in self.neurons:
            neuron.place = neuron.place._replace(layer_name=self.name or neuron.place.layer_name)
            for w in neuron.w:
                w._data *= limit

    def __call__(self, x: Any) -> Any:
        if not self.neurons:
            self.build(len(x := as_row(x)), random.Random())
        return super().__call__(x)

    def count_params(self) -> int:
        """The number of weights and biases."""
        return len(module.weights(self))

    def get_weights(self) -> list[Table]:
        """Copies of [kernel, bias]. The kernel is (inputs, units): PyTorch's weight, transposed."""
        if not self.neurons:
            return []
        kernel = np.array([[w.data for w in neuron.w] for neuron in self.neurons])
        return [kernel.T.copy(), np.array([neuron.b.data for neuron in self.neurons])]

    def set_weights(self, weights: Sequence[Any]) -> None:
        """Set [kernel, bias], in the shapes that `get_weights` gives."""
        set_weights([self], weights)

    def __repr__(self) -> str:
        name = f", name={self.name!r}" if self.name else ""
        return f"Dense({self.units}, activation={activation_name(self.activation)!r}{name})"


def set_weights(layers: Sequence[Dense], weights: Sequence[Any]) -> None:
    """Check every array before changing any weight."""
    weights = list(weights)
    if not all(layer.neurons for layer in layers):
        raise ValueError("there are no weights to set yet; start the model with Input(shape=...)")
    if len(weights) != 2 * len(layers):
        raise ValueError(
            f"set_weights needs {2 * len(layers)} arrays, a kernel and a bias for each Dense "
            f"layer; got {len(weights)}"
        )
    changes: list[tuple[Value, float]] = []
    for layer, kernel, bias in zip(layers, weights[::2], weights[1::2], strict=True):
        title, needed = f"of {layer.name or layer!r}", (len(layer.neurons[0].w), layer.units)
        kernel, biases = table(kernel, f"the kernel {title}"), table(bias, f"the bias {title}")
        if kernel.shape != needed:
            hint = "; it looks transposed, so pass kernel.T" * (kernel.shape == needed[::-1])
            raise ValueError(
                f"the kernel {title} must have shape (inputs, units) = {needed}, "
                f"got {kernel.shape}{hint}"
            )
        if biases.shape != (layer.units, 1):
            raise ValueError(f"the bias {title} must have shape {needed[1:]}, got {np.shape(bias)}")
        for neuron, numbers in zip(layer.neurons, np.hstack([kernel.T, biases]), strict=True):
            changes += zip([*neuron.w, neuron.b], numbers.tolist(), strict=True)
    for parameter, x in changes:
        parameter.data = x


class Normalization(Module):
    """(x - mean) / deviation for each feature, with both learnt by `adapt` and never trained.

    Call it on a table to get an array, or put it in a model, where it acts on each row.
    """

    def __init__(self, axis: int | None = -1, name: str | None = None) -> None:
        if axis not in (-1, 1, None):
            raise ValueError(f"Normalization works on columns, so axis must be -1; got {axis!r}")
        self.axis, self.name = axis, name
        self.mean: Any = None
        self.variance: Any = None
        self._columns: list[str] | None = None

    def adapt(self, X: Any) -> None:
        """Learn `mean` and `variance` from the rows of X: by column, or overall if axis=None."""
        rows = table(X, "X")
        cells = rows.reshape(-1, 1) if self.axis is None else rows
        with np.errstate(all="ignore"):
            # Measured from the first row, a constant column has its exact mean.
            offsets = cells - cells[0]
            mean, variance = cells[0] + offsets.mean(axis=0), offsets.var(axis=0)
        if not np.isfinite(variance).all():
            raise ValueError(f"column {np.isfinite(variance).argmin()} of X is too large to square")
        self.mean, self.variance = (np.resize(x, rows.shape[1]) for x in (mean, variance))
        self._columns = column_names(X)

    def __call__(self, x: Any) -> Any:
        if self.mean is None:
            raise ValueError("Normalization has no mean or variance yet; call adapt(X) first")
        deviation = np.sqrt(self.variance)
        constant = deviation <= 10 * np.finfo(float).eps * np.abs(self.mean)  # but for rounding
        deviation = np.where(constant, 1.0, np.maximum(deviation, 1e-7))
        labels = row_labels(x) if len(self.mean) > 1 else None
        if self._columns and labels and labels != self._columns and {*labels} & {*self._columns}:
            raise ValueError(f"the row has {labels}, but the columns fitted were {self._columns}")
        cells = x if isinstance(x, (list, tuple)) else np.ravel(np.asarray(x))[:1]
        if any(isinstance(v, Value) for v in cells):
            row = as_row(x)
            self._check_width(len(row))
            parts = zip(row, self.mean.tolist(), deviation.tolist(), strict=True)
            return [(v - mean) / scale for v, mean, scale in parts]
        rows = table(x, "X")
        check_columns(self._columns, x, "X")
        flat = np.ndim(x) == 1 and not column_names(x)
        if flat and len(self.mean) > 1:  # a single row
            rows = rows.T
        self._check_width(rows.shape[1])
        return ((rows - self.mean) / deviation).reshape(-1 if flat else rows.shape)

    def _check_width(self, width: int) -> None:
        if width != len(self.mean):
            raise ValueError(f"Normalization was adapted to {len(self.mean)} columns, got {width}")

    def __repr__(self) -> str:
        return f"Normalization({'not adapted' if self.mean is None else f'mean={self.mean}'})"
