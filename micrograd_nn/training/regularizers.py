"""Penalties on weights, which `fit` and `evaluate` add to the loss.

Any Module can have a `kernel_regularizer` and a `bias_regularizer`. The second is for its
neurons' biases, and the first for all its other parameters.
"""

from dataclasses import dataclass, field
from itertools import filterfalse
from typing import Any

import numpy as np

from .. import module
from ..core.reals import NUMBERS
from ..engine import Value
from ..functions import dot
from ..nn import Neuron
from .config import Setting, lookup

__all__ = ["L1", "L1L2", "L2"]

SLOTS = ("kernel_regularizer", "bias_regularizer")


@dataclass(frozen=True)
class L1L2(Setting):
    """l1 · Σ|w| + l2 · Σw².

    >>> L1L2(1, 10)([-1.0, 2.0])
    53.0
    """

    l1: float = 0.0
    l2: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if min(self.l1, self.l2) < 0:
            raise ValueError(f"a penalty cannot be negative, got {self}")

    def __call__(self, weights: Any) -> Any:
        ws = np.asarray(weights).ravel().tolist()
        total = self.l2 * dot(ws, ws) if self.l2 else 0.0
        return total + self.l1 * dot([1.0] * len(ws), map(abs, ws)) if self.l1 else total


@dataclass(frozen=True)
class L1(L1L2):
    """l1 · Σ|w|, which drives some weights to 0.

    >>> L1(0.5)([-1.0, 2.0])
    1.5
    """

    l1: float = 0.01
    l2: float = field(default=0.0, init=False, repr=False)


@dataclass(frozen=True)
class L2(L1L2):
    """l2 · Σw², which keeps all weights small.

    >>> L2(0.5)([1.0, 2.0])
    2.5
    """

    l1: float = field(default=0.0, init=False, repr=False)
    l2: float = 0.01


def get(regularizer: Any) -> Any:
    if regularizer is None:
        return None
    return lookup(regularizer, {"l1": L1, "l2": L2}, "regularizer", "of an array of Values")


def assigned(part: Any, slot: str) -> Any:
    """A module's regularizer. A number in a class of the user's own is its author's business."""
    given = getattr(part, slot, None)
    return None if isinstance(given, NUMBERS) and not module.is_ours(type(part)) else get(given)


def penalties(model: Any) -> list[tuple[Any, list[Value]]]:
    """Each regularizer, with its weights. As in Keras, frozen ones are left out."""
    parts = module.modules(model)
    chosen = [
        (part, slot, rule) for part in parts for slot in SLOTS if (rule := assigned(part, slot))
    ]
    if not chosen:
        return []
    moving = set(module.trainable_parameters(model)) if hasattr(model, "parameters") else set()
    biases = {part.b for part in parts if isinstance(part, Neuron)}
    found = []
    for part, slot, rule in chosen:
        choose = filter if slot == "bias_regularizer" else filterfalse
        if not (own := list(choose(biases.__contains__, module.weights(part)))):
            raise ValueError(f"{part!r} has a {slot}, but no weights of that kind")
        if own := list(filter(moving.__contains__, own)):
            found.append((rule, own))
    return found
