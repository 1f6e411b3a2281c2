"""How a layer's weights start, as in Keras. Call an initializer with a shape to get an array.

>>> Constant(0.5)((2,)).tolist()
[0.5, 0.5]
"""

import math
from dataclasses import dataclass, field
from random import Random
from typing import Any

import numpy as np

from ..training.config import Setting, lookup
from ..training.data import Table
from ..training.randomness import checked_seed, fresh_seed

_TRUNCATED = 0.87962566103423978  # the deviation of a unit normal that is cut at ±2


@dataclass(frozen=True)
class Initializer(Setting):
    """With a `seed` it gives the same numbers each time, whatever the model's seed."""

    seed: int | None = field(default=None, kw_only=True)

    def _one(self, source: Random, inputs: int, outputs: int) -> float:
        raise NotImplementedError

    def __call__(self, shape: tuple[int, ...], *, source: Random | None = None) -> Table:
        if checked_seed(self.seed) is not None or source is None:
            source = Random(fresh_seed() if self.seed is None else self.seed)
        numbers = [self._one(source, shape[0], shape[-1]) for _ in range(math.prod(shape))]
        return np.reshape(numbers, shape[::-1]).T  # neuron by neuron


@dataclass(frozen=True)
class GlorotUniform(Initializer):
    """Uniform, with a variance of 2 / (inputs + units).

    >>> kernel = GlorotUniform(seed=0)((20, 10))
    """

    def _one(self, source: Random, inputs: int, outputs: int) -> float:
        return source.uniform(-1, 1) * math.sqrt(6 / (inputs + outputs))


@dataclass(frozen=True)
class GlorotNormal(Initializer):
    """Normal without its tails, with a variance of 2 / (inputs + units).

    >>> kernel = GlorotNormal(seed=0)((20, 10))
    """

    def _one(self, source: Random, inputs: int, outputs: int) -> float:
        while abs(x := source.gauss()) > 2:
            pass
        return x * math.sqrt(2 / (inputs + outputs)) / _TRUNCATED


@dataclass(frozen=True)
class HeUniform(GlorotUniform):
    """Uniform, with a variance of 2 / inputs, which suits relu.

    >>> kernel = HeUniform(seed=0)((20, 10))
    """

    def _one(self, source: Random, inputs: int, outputs: int) -> float:
        return super()._one(source, inputs, 0)


@dataclass(frozen=True)
class HeNormal(GlorotNormal):
    """Normal without its tails, with a variance of 2 / inputs, which suits relu.

    >>> kernel = HeNormal(seed=0)((20, 10))
    """

    def _one(self, source: Random, inputs: int, outputs: int) -> float:
        return super()._one(source, inputs, 0)


@dataclass(frozen=True)
class RandomUniform(Initializer):
    """Uniform between `minval` and `maxval`.

    >>> kernel = RandomUniform(-1, 1)((20, 10))
    """

    minval: float = -0.05
    maxval: float = 0.05

    def _one(self, source: Random, inputs: int, outputs: int) -> float:
        return source.uniform(self.minval, self.maxval)


@dataclass(frozen=True)
class RandomNormal(Initializer):
    """Normal, with this `mean` and the standard deviation `stddev`.

    >>> kernel = RandomNormal(0, 0.1)((20, 10))
    """

    mean: float = 0.0
    stddev: float = 0.05

    def _one(self, source: Random, inputs: int, outputs: int) -> float:
        return source.gauss(self.mean, self.stddev)


@dataclass(frozen=True)
class Constant(Initializer):
    """The same `value` everywhere.

    >>> bias = Constant(0.1)((10,))
    """

    value: float = 0.0

    def _one(self, source: Random, inputs: int, outputs: int) -> float:
        return self.value


@dataclass(frozen=True)
class Zeros(Constant):
    """0 everywhere.

    >>> bias = Zeros()((10,))
    """

    value: float = field(default=0.0, init=False)


@dataclass(frozen=True)
class Ones(Constant):
    """1 everywhere.

    >>> bias = Ones()((10,))
    """

    value: float = field(default=1.0, init=False)


glorot_normal, glorot_uniform = GlorotNormal, GlorotUniform
he_normal, he_uniform = HeNormal, HeUniform
normal = random_normal = RandomNormal
uniform = random_uniform = RandomUniform
constant, ones, zeros = Constant, Ones, Zeros

_NAMED = {x: kind for x, kind in vars().items() if x.islower() and hasattr(kind, "_one")}
__all__ = [*_NAMED, *sorted({kind.__name__ for kind in _NAMED.values()})]


def get(initializer: Any) -> Any:
    """The initializer for a name such as "he_normal", or else the user's function of a shape."""
    return lookup(initializer, _NAMED, "initializer", "(shape)")


def draw(initializer: Any, shape: tuple[int, ...], source: Random) -> Table:
    """The starting numbers, from one of our initializers or from any function of a shape."""
    built_in = type(initializer).__call__ is Initializer.__call__
    numbers = np.array(initializer(shape, source=source) if built_in else initializer(shape), float)
    if numbers.shape != shape or not np.isfinite(numbers).all():
        raise ValueError(f"the initializer must give finite numbers of shape {shape}")
    return numbers
