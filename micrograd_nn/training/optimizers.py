"""Optimizers. Each update is written once, and runs on arrays or is traced and compiled.

>>> w = Value(1.0)
>>> (w * w).backward()
>>> SGD(0.1).step([w])
>>> w.data
0.8
"""

import math
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any

import numpy as np

from ..engine import Value
from ..ops import NUMBERS
from .data import Table

__all__ = ["SGD", "Adam"]

BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-7
_LIMITS = {"learning_rate": math.inf, "weight_decay": math.inf, "momentum": 1.0}


@dataclass
class Memory:
    """All that an optimizer remembers about one list of parameters."""

    averages: Table  # one row for each running average, one column for each parameter
    clocks: list[float]
    seed: int | None = None
    shuffler: "np.random.Generator | None" = None

    def commit(self, parameters: Sequence[Value], rows: Any, clocks: list[float]) -> None:
        """Set the weights, from the first row, and the averages. Ctrl-C cannot cut in."""
        averages = self.averages.copy()
        for i, row in enumerate(rows[1:]):
            averages[i] = row
        owners = chain((self, self), parameters)
        names = chain(("averages", "clocks"), repeat("_data"))
        # Python looks for Ctrl-C between bytecodes, and this loop has none.
        deque(map(setattr, owners, names, [averages, clocks, *rows[0].tolist()]), maxlen=0)


class Optimizer:
    """A rule for one weight, and what it remembers from step to step."""

    learning_rate: float
    weight_decay: float
    setting_names: tuple[str, ...] = ("learning_rate", "weight_decay")
    average_count = clock_count = 0
    _watched = ()  # no model's output depends on its optimizer

    def __init__(self, learning_rate: float, weight_decay: float | None) -> None:
        self.learning_rate, self.weight_decay = learning_rate, weight_decay or 0.0
        if not learning_rate:  # a schedule may reach 0, but starting there is a slip
            raise ValueError("learning_rate must be above 0, got 0")
        self._memories: dict[tuple[Value, ...], Memory] = {}

    def __setattr__(self, name: str, x: Any) -> None:
        if name in self.setting_names:
            if not (isinstance(x, NUMBERS) and not isinstance(x, bool) and 0 <= x < _LIMITS[name]):
                raise ValueError(f"{name} must be a number in [0, {_LIMITS[name]}), got {x!r:.60}")
            x = float(x)
        elif name == "lr" or (type(self) in NAMED.values() and not name.startswith("_")):
            raise AttributeError(f"{name} is no setting here; there are {self.setting_names}")
        super().__setattr__(name, x)

    def settings(self) -> dict[str, float]:
        """The numbers that may change between steps, by name."""
        return {name: getattr(self, name) for name in self.setting_names}

    def memory(self, parameters: Iterable[Value]) -> Memory:
        """What this optimizer remembers about exactly these parameters."""
        key = tuple(parameters)
        if (found := self._memories.get(key)) is None:
            averages = np.zeros((self.average_count, len(key)))
            found = self._memories[key] = Memory(averages, [1.0] * self.clock_count)
        return found

    def averages_used(self) -> int:
        """How many running averages the present settings need."""
        return self.average_count

    def update(
        self, g: Any, w: Any, averages: Sequence[Any], clocks: Sequence[Any], settings: Any
    ) -> Any:
        """The new weight and averages, and the new clocks."""
        if self.weight_decay:
            w = w - w * (settings["weight_decay"] * settings["learning_rate"])
        return self._descend(g, w, averages, clocks, settings)

    def _descend(self, g: Any, w: Any, averages: Any, clocks: Any, settings: Any) -> Any:
        raise NotImplementedError

    def propose(self, parameters: Sequence[Value], gradients: Table) -> Any:
        """The arguments for `Memory.commit` that would take one step."""
        memory, weights = self.memory(parameters), np.array([p.data for p in parameters])
        return self.update(
            gradients, weights, list(memory.averages), memory.clocks, self.settings()
        )

    def step(self, parameters: Iterable[Value]) -> None:
        """Move each parameter against its `.grad`. Call `zero_grad` before the next backward."""
        unique = tuple(dict.fromkeys(parameters))
        gradients = np.array([p.grad for p in unique], float)
        self.memory(unique).commit(unique, *self.propose(unique, gradients))

    def __repr__(self) -> str:
        shown = (f"{name}={x}" for name, x in self.settings().items() if x)
        return f"{type(self).__name__}({', '.join(shown)})"


def _flushed(x: Any) -> Any:
    """An average that fades for ever would reach the subnormal numbers, which are very slow."""
    return x * (abs(x) > 1e-290)


class SGD(Optimizer):
    """Gradient descent: `w -= learning_rate * gradient`.

    With `momentum`, that share of the last step is added to this one. `weight_decay` shrinks
    each parameter by `learning_rate * weight_decay` of itself at every step, as in Keras.
    """

    setting_names = ("learning_rate", "momentum", "weight_decay")
    average_count = 1

    def __init__(
        self, learning_rate: float = 0.01, momentum: float = 0, *, weight_decay: float | None = 0
    ) -> None:
        super().__init__(learning_rate, weight_decay)
        self.momentum = momentum

    def averages_used(self) -> int:
        return int(self.momentum > 0)

    def _descend(self, g: Any, w: Any, averages: Any, clocks: Any, settings: Any) -> Any:
        step = settings["learning_rate"] * g
        if not self.momentum:
            return [w - step], []
        velocity = _flushed(settings["momentum"] * averages[0] - step)
        return [w + velocity, velocity], []


class Adam(Optimizer):
    """Steps scaled by running averages of the gradient and its square, exactly as in Keras.

    `weight_decay` shrinks each parameter by `learning_rate * weight_decay` of itself at every
    step, apart from the averages (AdamW).
    """

    average_count = clock_count = 2

    def __init__(self, learning_rate: float = 0.001, *, weight_decay: float | None = 0) -> None:
        super().__init__(learning_rate, weight_decay)

    def _descend(self, g: Any, w: Any, averages: Any, clocks: Any, settings: Any) -> Any:
        m, v = averages
        m, v = _flushed(m + (g - m) * (1 - BETA_1)), _flushed(v + (g * g - v) * (1 - BETA_2))
        clocks = [_flushed(clocks[0] * BETA_1), _flushed(clocks[1] * BETA_2)]  # beta ** step
        rate = settings["learning_rate"] * np.sqrt(1 - clocks[1]) / (1 - clocks[0])
        return [w - m * rate / (np.sqrt(v) + EPSILON), m, v], clocks


NAMED: dict[str, type[SGD | Adam]] = {"sgd": SGD, "adam": Adam}


def get(optimizer: Any) -> Optimizer:
    if isinstance(optimizer, str) and optimizer.lower() in NAMED:
        return NAMED[optimizer.lower()]()
    if not isinstance(optimizer, Optimizer):
        raise ValueError(
            f"unknown optimizer {optimizer!r}; use 'sgd', 'adam', or one with its rate, "
            "such as mn.optimizers.Adam(0.01)"
        )
    if type(optimizer).step is not Optimizer.step:
        raise ValueError("fit never calls an optimizer's own step(); use it in a loop of your own")
    return optimizer
