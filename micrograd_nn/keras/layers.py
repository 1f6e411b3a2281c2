"""Keras's layers, with its order of arguments and its defaults. Those without weights are here.

>>> Dense(3, "relu")(Embedding(10, 2)([[1, 5]])).shape
(1, 2, 3)
"""

import math
from functools import partial
from typing import Any

import numpy as np

from .. import ops
from ..activation import activate
from ..core import containers
from ..core.reals import NUMBERS
from ..engine import Value
from ..functions import softmax
from ..training import dropout
from ..training.config import bounded
from ..training.losses import mean
from ..training.randomness import checked_seed
from ..training.shapes import Shape, along_last_axis, flat, nested
from . import activations
from .base import BaseLayer, Input
from .normalization import Normalization
from .weighted import Dense, Embedding

# fmt: off
__all__ = [
    "Activation", "Dense", "Dropout", "Embedding", "Flatten", "GlobalAveragePooling1D", "Input",
    "InputLayer", "LeakyReLU", "Normalization", "ReLU", "Softmax",
]
# fmt: on


class InputLayer(Input):
    """An `Input`, which also takes its older keyword.

    >>> first = InputLayer(input_shape=(2,))
    """

    def __init__(self, shape: Any = None, *, input_shape: Any = None, name: Any = None) -> None:
        if (shape is None) == (input_shape is None):
            raise ValueError("InputLayer takes one shape, such as shape=(2,)")
        super().__init__(input_shape if shape is None else shape, name=name)


class Dropout(BaseLayer):
    """While `fit` trains, set each input to 0 with the probability `rate`, and scale the rest up.

    Each row gets a new mask, which follows from `seed`, or else from the seed of the fit.
    Outside `fit` it does nothing, unless it is called with `training=True`.

    >>> sorted(set(Dropout(0.5, seed=0)([[1.0] * 20], training=True)[0].tolist()))
    [0.0, 2.0]
    """

    _config = {"rate": partial(bounded, name="rate", limit=1), "seed": checked_seed}
    _saved = ("rate", "seed")

    def __init__(self, rate: float, *, seed: int | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.rate, self.seed, self._masks = rate, seed, dropout.Masks()

    def _row(self, x: Any) -> Any:
        if isinstance(x, np.ndarray):
            return np.reshape(self._row(x.ravel().tolist()), x.shape).view(type(x))
        if isinstance(x, (list, tuple)) and x and containers.parts(x[0]):
            return [self._row(part) for part in x]
        cells = [x] if isinstance(x, (Value, *NUMBERS)) else list(x)
        if self.rate and (draws := self._masks.draw(len(cells), self.seed)):
            gains = [ops.where(ops.lt(u, self.rate), 0.0, 1 / (1 - self.rate)) for u in draws]
            cells = [cell * gain for cell, gain in zip(cells, gains, strict=True)]
        return cells[0] if isinstance(x, (Value, *NUMBERS)) else cells


class Flatten(BaseLayer):
    """Make each row flat, such as an image or the vectors from an `Embedding`.

    >>> Flatten()([[[1, 2], [3, 4]]]).tolist()
    [[1.0, 2.0, 3.0, 4.0]]
    """

    def _plan(self, shape: Shape) -> tuple[Shape, int]:
        return (math.prod(shape),), 0

    def _row(self, x: Any) -> Any:
        return flat(nested(x))


class GlobalAveragePooling1D(BaseLayer):
    """The mean of a row's vectors: (rows, steps, features) becomes (rows, features).

    >>> GlobalAveragePooling1D()([[[1, 2], [3, 4]]]).tolist()
    [[2.0, 3.0]]
    """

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


class Activation(BaseLayer):
    """An activation as a layer of its own. It takes what `Dense` takes as its `activation`.

    >>> layer = Activation("tanh")
    """

    _config = {"activation": activations.get}

    def __init__(self, activation: Any, **options: Any) -> None:
        super().__init__(**options)
        self.activation = activation

    def _row(self, x: Any) -> Any:
        return _activated(self.activation, x)


class ReLU(BaseLayer):
    """The same as `Activation("relu")`.

    >>> layer = ReLU()
    """

    def _row(self, x: Any) -> Any:
        return _activated("relu", x)


class Softmax(BaseLayer):
    """The same as `Activation("softmax")`.

    >>> layer = Softmax()
    """

    def _row(self, x: Any) -> Any:
        return _activated("softmax", x)


class LeakyReLU(BaseLayer):
    """x where it is positive, and else `negative_slope` times x.

    >>> LeakyReLU(0.5)([[-2, 3]]).tolist()
    [[-1.0, 3.0]]
    """

    _config = {"negative_slope": partial(bounded, name="negative_slope")}

    def __init__(self, negative_slope: float = 0.3, **options: Any) -> None:
        super().__init__(**options)
        self.negative_slope = negative_slope

    def _row(self, x: Any) -> Any:
        return _activated(lambda z: activations.leaky_relu(z, self.negative_slope), x)
