"""Optimizers. Each update is written once for one weight, and runs on arrays or is compiled.

>>> get("adam")
Adam(learning_rate=0.001)
"""

from typing import Any

import numpy as np

from ..core.tracebacks import filtered
from .optimizer_base import Optimizer

__all__ = ["SGD", "Adam", "Optimizer", "RMSprop"]


def _flushed(x: Any) -> Any:
    """An average that fades for ever would reach the subnormal numbers, which are very slow."""
    return x * (abs(x) > 1e-290)


class SGD(Optimizer):
    """Gradient descent: `w -= learning_rate * gradient`.

    With `momentum`, that share of the last step is added to this one; `nesterov` looks one such
    step ahead. The other options are those of `Optimizer`.

    >>> from micrograd_nn import Value
    >>> w = Value(1.0)
    >>> (w * w).backward()
    >>> SGD(0.1).step([w])
    >>> w.data
    0.8
    """

    setting_names, flag_names, average_count = ("momentum",), ("nesterov",), 1

    @filtered
    def __init__(
        self, learning_rate: float = 0.01, momentum: float = 0, nesterov: bool = False, **more: Any
    ) -> None:
        super().__init__(learning_rate, **more)
        self.momentum, self.nesterov = momentum, nesterov

    def averages_used(self) -> int:
        return int(self.momentum > 0)

    def descend(self, w: Any, g: Any, averages: Any, clocks: Any) -> tuple[Any, Any, Any]:
        step = self.learning_rate * g
        if not averages:
            return w - step, [], []
        velocity = _flushed(self.momentum * averages[0] - step)
        return w + (self.momentum * velocity - step if self.nesterov else velocity), [velocity], []


class Adam(Optimizer):
    """Steps scaled by running averages of the gradient and its square, exactly as in Keras.

    `beta_1` and `beta_2` are the shares of those averages that each step keeps, and `epsilon`
    guards the division. The other options are those of `Optimizer`; `weight_decay` makes it AdamW.

    >>> optimizer = Adam(0.01, weight_decay=0.1)  # for `fit`, or call its `step`
    """

    setting_names = ("beta_1", "beta_2", "epsilon")
    average_count = clock_count = 2

    @filtered
    def __init__(
        self,
        learning_rate: float = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        **more: Any,
    ) -> None:
        super().__init__(learning_rate, **more)
        self.beta_1, self.beta_2, self.epsilon = beta_1, beta_2, epsilon

    def descend(self, w: Any, g: Any, averages: Any, clocks: Any) -> tuple[Any, Any, Any]:
        m, v = averages
        m = _flushed(m + (g - m) * (1 - self.beta_1))
        v = _flushed(v + (g * g - v) * (1 - self.beta_2))
        # Each clock is its beta to the power of the step.
        clocks = [_flushed(clocks[0] * self.beta_1), _flushed(clocks[1] * self.beta_2)]
        step_size = self.learning_rate * np.sqrt(1 - clocks[1]) / (1 - clocks[0])
        return w - m * step_size / (np.sqrt(v) + self.epsilon), [m, v], clocks


class RMSprop(Optimizer):
    """Steps divided by the root of a running average of the squared gradient, as in Keras.

    `rho` is the share of that average that each step keeps, and `epsilon` guards the division.
    `centered` uses the gradient's variance instead. The other options are those of `Optimizer`.

    >>> optimizer = RMSprop(0.01, momentum=0.5)  # for `fit`, or call its `step`
    """

    setting_names, flag_names, average_count = ("rho", "momentum", "epsilon"), ("centered",), 3

    @filtered
    def __init__(
        self,
        learning_rate: float = 0.001,
        rho: float = 0.9,
        momentum: float = 0,
        epsilon: float = 1e-7,
        centered: bool = False,
        **more: Any,
    ) -> None:
        super().__init__(learning_rate, **more)
        self.rho, self.momentum, self.epsilon, self.centered = rho, momentum, epsilon, centered

    def averages_used(self) -> int:
        return 3 if self.centered else 1 + (self.momentum > 0)

    def descend(self, w: Any, g: Any, averages: Any, clocks: Any) -> tuple[Any, Any, Any]:
        square, velocity, mean = [*averages, 0.0, 0.0][:3]
        spread = square = _flushed(self.rho * square + (1 - self.rho) * (g * g))
        if self.centered:
            mean = _flushed(self.rho * mean + (1 - self.rho) * g)
            spread = square - mean * mean
        step = self.learning_rate * g / np.sqrt(spread + self.epsilon)
        if len(averages) > 1:
            step = velocity = _flushed(self.momentum * velocity + step)
        return w - step, [square, velocity, mean][: len(averages)], []


NAMED: dict[str, type[Optimizer]] = {"sgd": SGD, "adam": Adam, "rmsprop": RMSprop}


def get(optimizer: Any) -> Optimizer:
    if isinstance(optimizer, str) and optimizer.lower() in NAMED:
        return NAMED[optimizer.lower()]()
    if isinstance(optimizer, type) and issubclass(optimizer, Optimizer):
        raise ValueError(f"the optimizer is a class; pass an instance: {optimizer.__name__}()")
    if not isinstance(optimizer, Optimizer):
        raise ValueError(
            f"unknown optimizer {optimizer!r}; use 'sgd', 'adam', 'rmsprop', or one with its "
            "learning rate, such as mn.optimizers.Adam(0.01)"
        )
    if type(optimizer).step is not Optimizer.step:
        raise ValueError("fit never calls an optimizer's own step(); write descend() instead")
    return optimizer
