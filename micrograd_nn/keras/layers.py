"""Keras's layers, with its order of arguments and its defaults.

>>> Flatten()([[[1, 2], [3, 4]]]).tolist()
[[1.0, 2.0, 3.0, 4.0]]
"""

import math
from typing import Any

import numpy as np

from ..activation import activate, activation_name
from ..core.reals import NUMBERS
from ..functions import softmax
from ..nn import positive
from ..training import layers, normalization, regularizers
from ..training.data import Table, table
from ..training.layers import Dropout, Input
from ..training.losses import mean
from ..training.shapes import Shape, along_last_axis, flat, nested
from ..training.stage import Assignment, Stage
from . import activations

# fmt: off
__all__ = [
    "Activation", "Dense", "Dropout", "Embedding", "Flatten", "GlobalAveragePooling1D", "Input",
    "InputLayer", "LeakyReLU", "Normalization", "ReLU", "Softmax",
]
# fmt: on


class InputLayer(Input):
    """An `Input`, which also takes its older keyword `input_shape`."""

    def __init__(self, shape: Any = None, *, input_shape: Any = None, name: Any = None) -> None:
        if (shape is None) == (input_shape is None):
            raise ValueError("InputLayer takes one shape, such as shape=(2,)")
        super().__init__(input_shape if shape is None else shape, name=name)


class _Activated(Stage):
    """A layer whose `activation` is one of Keras's functions, and is saved by its name."""

    activation: Any

    def __setattr__(self, name: str, x: Any) -> None:
        super().__setattr__(name, x := activations.get(x) if name == "activation" else x)
        if name == "activation":
            vars(self)[name] = x

    def _arguments(self) -> dict[str, Any]:
        name = activation_name(self.activation)
        is_keras = getattr(activations, name, None) == self.activation
        return super()._arguments() | {"activation": str(name) if is_keras else self.activation}


class Dense(_Activated, layers.Dense):
    """activation(inputs @ kernel + bias). The other options are those of `mn.Dense`."""

    def __init__(
        self, units: int, activation: Any = None, use_bias: bool = True, **options: Any
    ) -> None:
        super().__init__(units, activation, use_bias=use_bias, **options)

    kernel = property(lambda self: self.weights[0], doc="A read-only copy, as (inputs, units).")
    bias = property(
        lambda self: self.weights[1] if self.use_bias else None, doc="A read-only copy."
    )


class Embedding(layers.Embedding):
    """A row of `output_dim` weights for each index below `input_dim`."""

    _config = ("input_dim", "output_dim", "embeddings_initializer")

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        embeddings_initializer: Any = "uniform",
        embeddings_regularizer: Any = None,
        *,
        input_length: int | None = None,
        name: str | None = None,
        trainable: bool = True,
        input_shape: Any = None,
    ) -> None:
        sizes = positive(input_dim, "input_dim"), positive(output_dim, "output_dim")
        options = {"name": name, "trainable": trainable, "input_shape": input_shape}
        super().__init__(
            *sizes, initializer=embeddings_initializer, input_dim=input_length, **options
        )
        self.kernel_regularizer = regularizers.get(embeddings_regularizer)

    def _start(self, seed: int | None) -> None:
        """Wait for a place in a model, whose seed then applies."""

    def _row(self, x: Any) -> Any:
        is_column = isinstance(x, np.ndarray) and x.ndim == 1 and x.dtype != object
        return self._table(x[:, None], None)[:, 0] if is_column else super()._row(x)

    input_dim = property(lambda self: self.count, doc="How many rows there are.")
    output_dim = property(lambda self: self.width, doc="How many weights each row has.")
    embeddings = property(lambda self: self.weights[0], doc="A read-only copy of the table.")
    embeddings_initializer = property(lambda self: self.initializer, doc="How the weights start.")


class Normalization(normalization.Normalization):
    """`mn.Normalization`, whose weights are its mean, its variance and a count that stays 0."""

    def __init__(self, axis: int | None = -1, **options: Any) -> None:
        super().__init__(axis, **options)

    def get_weights(self) -> list[Table]:
        """Copies of [mean, variance, count], once the width is known."""
        if not self._shapes:
            return []
        if self.mean is None:
            return [np.zeros(self._shapes[0][-1]), np.ones(self._shapes[0][-1]), np.array(0.0)]
        return [self.mean.copy(), self.variance.copy(), np.array(0.0)]

    def _assignments(self, arrays: list[Any]) -> list[Assignment]:
        found: list[Assignment] = []
        for name, array, own in zip(("mean", "variance"), arrays, self.get_weights(), strict=False):
            numbers = table(np.ravel(array), f"the {name}").ravel().copy()
            if self.axis is None and len(numbers) == 1:
                numbers = np.resize(numbers, own.shape)
            if numbers.shape != own.shape or (name == "variance" and numbers.min() < 0):
                raise ValueError(f"the {name} must be {len(own)} numbers, and no variance below 0")
            found.append((self, name, numbers))
        return found


class Flatten(Stage):
    """Make each row flat, such as an image or the vectors from an `Embedding`."""

    def _plan(self, shape: Shape) -> tuple[Shape, int]:
        return (math.prod(shape),), 0

    def _row(self, x: Any) -> Any:
        return flat(nested(x))


class GlobalAveragePooling1D(Stage):
    """The mean of a row's vectors, such as those from an `Embedding`."""

    def _plan(self, shape: Shape) -> tuple[Shape, int]:
        if len(shape) != 2:
            raise ValueError(f"{self!r} takes rows of shape (steps, features), not {shape}")
        return shape[1:], 0

    def _row(self, x: Any) -> Any:
        return list(map(mean, zip(*nested(x), strict=True)))


def _activated(activation: Any, x: Any) -> Any:
    def apply(row: list[Any]) -> Any:
        if activation == "softmax":
            if len(row) == 1:
                raise ValueError("softmax of one number is always 1; use 'sigmoid'")
            return list(softmax(row))
        outputs = [activate(activation, z) for z in row]
        return outputs[0] if len(outputs) == 1 else outputs

    return along_last_axis(apply, nested(x))


class Activation(_Activated):
    """An activation as a layer of its own."""

    _config = _settings = ("activation",)

    def __init__(self, activation: Any, **options: Any) -> None:
        super().__init__(**options)
        self.activation = activation

    def _row(self, x: Any) -> Any:
        return _activated(self.activation, x)


class ReLU(Stage):
    """`Activation("relu")`."""

    def _row(self, x: Any) -> Any:
        return _activated("relu", x)


class Softmax(Stage):
    """`Activation("softmax")`."""

    def _row(self, x: Any) -> Any:
        return _activated("softmax", x)


class LeakyReLU(Stage):
    """x where it is positive, and else `negative_slope` times x."""

    _config = ("negative_slope",)

    def __init__(self, negative_slope: float = 0.3, **options: Any) -> None:
        super().__init__(**options)
        if not (isinstance(negative_slope, NUMBERS) and 0 <= negative_slope < math.inf):
            raise ValueError(f"negative_slope must be at least 0, got {negative_slope!r:.60}")
        self.negative_slope = float(negative_slope)

    def _row(self, x: Any) -> Any:
        return _activated(lambda z: activations.leaky_relu(z, self.negative_slope), x)
