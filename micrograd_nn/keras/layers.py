"""Keras's layers, with its order of arguments and its defaults.

>>> Flatten()([[[1, 2], [3, 4]]]).tolist()
[[1.0, 2.0, 3.0, 4.0]]
"""

import math
from typing import Any

import numpy as np

from ..functions import softmax
from ..nn import activate, choose_activation, positive
from ..training import layers, regularizers
from ..training.data import Table, table
from ..training.layers import Dropout, Input
from ..training.stage import Assignment, Shape, Stage, along_last_axis, flat, nested
from . import activations

# fmt: off
__all__ = [
    "Activation", "Dense", "Dropout", "Embedding", "Flatten", "Input", "InputLayer",
    "Normalization",
]
# fmt: on


class InputLayer(Input):
    """An `Input`, which also takes its older keyword `input_shape`."""

    def __init__(self, shape: Any = None, *, input_shape: Any = None, name: Any = None) -> None:
        if (shape is None) == (input_shape is None):
            raise ValueError("InputLayer takes one shape, such as shape=(2,)")
        super().__init__(input_shape if shape is None else shape, name=name)


class Dense(layers.Dense):
    """activation(inputs @ kernel + bias). The other options are those of `mn.Dense`."""

    def __init__(
        self, units: int, activation: Any = None, use_bias: bool = True, **options: Any
    ) -> None:
        super().__init__(units, activation, use_bias=use_bias, **options)

    def __setattr__(self, name: str, x: Any) -> None:
        super().__setattr__(name, activations.get(x) if name == "activation" else x)

    def _arguments(self) -> dict[str, Any]:
        return super()._arguments() | {"activation": activations.name_of(self.activation)}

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
    embeddings_initializer = property(lambda self: self.initializer, doc="How the weights start.")


class Normalization(layers.Normalization):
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

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)

    def _plan(self, shape: Shape) -> tuple[Shape, int]:
        return (math.prod(shape),), 0

    def _row(self, x: Any) -> Any:
        return flat(nested(x))


class Activation(Stage):
    """An activation as a layer of its own."""

    _config = _settings = ("activation",)

    def __init__(self, activation: Any, **options: Any) -> None:
        super().__init__(**options)
        self.activation = activation

    def __setattr__(self, name: str, x: Any) -> None:
        is_activation = name == "activation"
        super().__setattr__(
            name, choose_activation(activations.get(x), False) if is_activation else x
        )

    def _arguments(self) -> dict[str, Any]:
        return {"activation": activations.name_of(self.activation)}

    def _row(self, x: Any) -> Any:
        return along_last_axis(self._apply, nested(x))

    def _apply(self, row: list[Any]) -> Any:
        if self.activation == "softmax":
            if len(row) == 1:
                raise ValueError("softmax of one number is always 1; use 'sigmoid'")
            return list(softmax(row))
        outputs = [activate(self.activation, z) for z in row]
        return outputs[0] if len(outputs) == 1 else outputs
