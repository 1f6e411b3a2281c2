"""The activations of a recorded forward pass, and which one a line of the backward pass is about.

They are recognised by their numbers, as there are many ways to write each.

>>> dict(wrong_derivatives(RULES[1]))["the activation, tanh, stands in for its own derivative"]
'a'
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..recording.graph import Node, nearby
from .layout import Layout, Spot

_KINKS = ("maximum", "relu", "where", "clip", "multiply")  # the last operation of a relu
_CURVES = ("divide", "tanh", "sigmoid", "softmax", "power", "subtract", "vectorize")


class Rule(NamedTuple):
    """`derivative` is a formula of the input `z` and the output `a`; see `repairs`."""

    name: str
    forward: Callable[[Any], Any]
    derivative: str


def _softmax(axis: int) -> Rule:
    def forward(z: Any) -> Any:
        terms = np.exp(z - np.max(z))
        return terms / np.sum(terms, axis, keepdims=True) if np.size(z) > 1 else np.nan

    return Rule("softmax", forward, f"a * (x - np.sum((x) * a, axis={axis}, keepdims=True))")


RULES = (
    Rule("sigmoid", lambda z: 1 / (1 + np.exp(-z)), "a * (1 - a)"),
    Rule("tanh", np.tanh, "1 - a**2"),
    Rule("relu", lambda z: np.maximum(z, 0), "z > 0"),
    Rule("leaky relu", lambda z: np.maximum(z, 0.01 * z), "np.where(z > 0, 1, 0.01)"),
    _softmax(-1),
    _softmax(0),
)
_APPLIED = {"sigmoid": "(1 / (1 + np.exp(-{})))", "tanh": "np.tanh({})"}


def wrong_derivatives(rule: Rule) -> Iterator[tuple[str, str]]:
    """What learners write for the derivative of an activation."""
    name, right = rule.name, rule.derivative
    misplaced = f"the derivative of the activation, {name}, is taken at the wrong variable"
    yield f"{misplaced}: its input, not its output", right.replace("a", "z")
    yield (
        f"{name} is applied twice: {misplaced}",
        right.replace("a", _APPLIED.get(name, "{}").format("a")),
    )
    lost = ", without its (1 - a)" * (name == "sigmoid")
    yield f"the activation, {name}, stands in for its own derivative{lost}", "a"
    yield f"the derivative of {name} is multiplied in once too often", f"({right}) * ({right})"
    for other in (x for x in RULES[:3] if x is not rule):
        for output in "a", _APPLIED.get(other.name, "{}").format("z"):
            yield (
                f"the derivative of {other.name} is used for {name}",
                other.derivative.replace("a", output),
            )


class Activation(NamedTuple):
    rule: Rule
    z: Node
    a: Node


class Activations:
    """`all` has the first activation of each node of the forward pass that has one."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.live = layout, layout.problem.live
        self.ends: dict[Node, Activation] = {}  # by its input, and by its output
        for a in (x for x in layout.problem.graph if x.name in _KINKS + _CURVES and x.is_float):
            before = nearby(a, 1 + 5 * (a.name in _CURVES), self.live)[1:12]
            rules = [rule for rule in RULES if ("relu" in rule.name) == (a.name in _KINKS)]
            for z in (
                x for x in before if x.is_float and x.shape == a.shape and x in layout.forward
            ):
                values = layout.values if a in layout.values else {}  # an unused one has none
                x, y = (values.get(each, each.value) for each in (z, a))
                for rule in (
                    rules if self.ends.keys().isdisjoint((z, a)) and z.name != "negative" else ()
                ):
                    if np.max(np.abs(rule.forward(x) - y)) < 1e-7:
                        self.ends[z] = self.ends[a] = Activation(rule, z, a)
        self.all = [*dict.fromkeys(self.ends.values())]

    def mix_up(self, used: Node, meant: Node) -> str | None:
        """The slip, if these are the two ends of one activation."""
        each, values = self.ends.get(meant), self.layout.values
        if not each or each.rule.name == "softmax" or used.shape != meant.shape:
            return None
        seen, right = (values.get(x, x.value) for x in (used, meant))
        if used is each.z or np.allclose(seen, each.rule.forward(right)):
            return [*wrong_derivatives(each.rule)][used is not each.z][0]
        return None

    def guesses(self, spot: Spot) -> list[list[Activation]]:
        """Each guess has an activation for each time that the spot runs."""
        sources = spot.sources
        shapes = {x.shape for x in sources}
        alike = [each for each in self.all if each.a.shape in shapes]
        guesses: list[list[Any]] = [
            [*map(self._nearest, sources)],
            [*map(self._behind_weight, sources)],
            *(alike[::-1][k : k + len(sources)] for k in range(3)),
            alike[: len(sources)],
        ]
        wanted = [x.shape for x in sources]
        fitting = (tuple(guess) for guess in guesses if [x and x.a.shape for x in guess] == wanted)
        return [*map(list, dict.fromkeys(fitting))]

    def _nearest(self, node: Node) -> Activation | None:
        return next((self.ends[x] for x in nearby(node, 5, self.live) if x in self.ends), None)

    def _behind_weight(self, node: Node) -> Activation | None:
        """In `dA = dZ @ W.T`, the activation whose output the forward pass multiplied by W."""
        for x in (x for each in nearby(node, 5, self.layout.backward) for x in each.inputs):
            if products := [each for each in self.layout.products(x) if each.index < node.index]:
                return self._nearest(products[-1])
        return None
