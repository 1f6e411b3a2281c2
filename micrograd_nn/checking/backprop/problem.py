"""What is to be judged: weights, their gradients, and the losses that they might be gradients of.

>>> subjects("dL_dW1"), subjects("grad_b")
(['L_dW1', 'W1'], ['b'])
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..claims import splits
from ..recording.graph import Node, Values, ancestors, descendants, in_order
from ..recording.source import Site

Places = Mapping[Node, tuple[Any, Any]]  # see `Cells.places`
TINY = 1e-3  # a smaller constant beside a log or a division only keeps it from 0


class Part(NamedTuple):
    """One float or array among the weights: where its numbers come from, and its gradient."""

    shape: tuple[int, ...]
    places: Places
    gradient: Node


@dataclass(eq=False)
class Weight:
    """An array, or the floats that one line updates. `rate` is the learning rate on that line."""

    name: str
    parts: list[Part]
    site: Site | None = None
    rate: float = np.nan
    rescaled: str = ""  # see `descent`

    @cached_property
    def sizes(self) -> list[int]:
        return [int(np.prod(part.shape)) for part in self.parts]

    @property
    def gradients(self) -> list[Node]:
        return [part.gradient for part in self.parts]

    @property
    def holders(self) -> set[Node]:
        return {holder for part in self.parts for holder in part.places}

    def misfit(self, values: Values) -> tuple[int, ...] | None:
        """The gradient's shape, if that is wrong. A vector may stand for a row or a column."""
        for shape, _, gradient in self.parts:
            own = np.shape(values.get(gradient, gradient.value))
            squeezed = [n for n in own if n != 1] == [n for n in shape if n != 1]
            if own != shape and not (squeezed and len(own) != len(shape)):
                return tuple(own)
        return None

    def claim(self, values: Values) -> Any:
        """Its gradient as one vector."""
        found = [values.get(x, x.value) for x in self.gradients]
        if len(found) == sum(self.sizes) and all(isinstance(x, float) for x in found):
            return np.array(found)
        if self.misfit(values) is not None:
            return np.full(sum(self.sizes), np.nan)
        return np.concatenate([*map(np.ravel, found)])

    def numbers(self, values: Values) -> Any:
        found = [np.zeros(size) for size in self.sizes]
        for flat, part in zip(found, self.parts, strict=True):
            for holder, (which, where) in part.places.items():
                flat[which] = np.ravel(values.get(holder, holder.value))[where]
        return np.concatenate(found)

    def moved(self, values: Values, change: Any) -> Values:
        """New values for its holders, with a vector added to its numbers."""
        found: Values = {}
        ends = np.cumsum(self.sizes)
        for k in np.unique(np.searchsorted(ends, np.flatnonzero(change), side="right")):
            piece = change[ends[k] - self.sizes[k] : ends[k]]
            for holder, (which, where) in self.parts[k].places.items():
                if holder not in found:
                    found[holder] = np.array(values.get(holder, holder.value), float, order="C")
                found[holder].reshape(-1)[where] += piece[which]
        return {holder: array[()] for holder, array in found.items()}


@dataclass(eq=False)
class Loss:
    """The sum of these nodes. It has a `site` if the learner computed it herself."""

    name: str
    nodes: list[Node]
    site: Site | None = None
    outputs: tuple[Node, ...] = ()  # the predictions, of a loss that she did not compute


@dataclass(eq=False)
class Problem:
    """`graph` has the nodes that depend on the weights, in order.

    If the gradients were read from updates, `is_scaled` is true: they hold the learning rate.
    """

    graph: list[Node]
    weights: list[Weight]
    losses: list[Loss]
    is_scaled: bool = False

    def __post_init__(self) -> None:
        self.holders = {holder for weight in self.weights for holder in weight.holders}
        self.live = set(self.graph) - self.holders
        self.decisions = [node for node in self.graph if node.name == "decision"]
        self.forward = ancestors((x for loss in self.losses for x in loss.nodes), self.live)
        self.used = ancestors((x for weight in self.weights for x in weight.gradients), self.live)
        overwritten = [x.replaced for x in self.live if x.replaced and x.replaced.path == x.path]
        others = ancestors([*self.decisions, *overwritten], self.live)
        self.needed = in_order(self.forward | self.used | others)


def live_nodes(holders: set[Node], nodes: list[Node]) -> list[Node]:
    """The nodes that depend on the weights, with no guards against log(0) or 1/0.

    A learner's formulas are for `log(a)`, though she may compute `log(a + 1e-8)`.
    """
    live = descendants(holders, nodes)
    for node in live:
        guarded = {"log": node.inputs[:1], "divide": node.inputs[1:]}.get(node.name, ())
        for x in (x for x in guarded if x.name in ("add", "clip", "maximum") and x in live):
            moving = [k for k, each in enumerate(x.inputs) if each in live]
            if len(moving) == 1 and any(
                0 < each.number < TINY for each in x.inputs if each not in live
            ):
                x.function = lambda *values, k=moving[0]: values[k]
    return in_order(live - holders)


def subjects(name: str) -> list[str]:
    """What a variable of this name might be the gradient of: `dW`, `dL_dW`, `grad_W`, `W_grad`."""
    found = [name.removeprefix(prefix) for prefix in ("d", "gradient", "grad", "nabla")]
    found += [name.removesuffix("_grad"), *(bottom for _, bottom in splits(name))]
    return [each.removeprefix("_") for each in found if each != name]
