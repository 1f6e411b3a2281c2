"""What every level of picture needs to know about a graph.

>>> w = Value(2.0, label="w")
>>> scene = Scene(w * Value(3.0, label="x") + 1, highlight="w")
>>> [scene.kind(node) for node in scene.nodes], len(scene.path)
(['parameter', 'input', 'result', 'result'], 3)
"""

import math
import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from ..core import graph, view
from ..core.layers import last_passes, layer_calls
from ..derivation.names import names
from ..derivation.text import figure
from ..engine import Value, history
from .text import shorten

# Bare Values do not say which of them are learned, but their customary names do.
_WEIGHT = re.compile(r"(w|weights?|bias|theta|θ)([\d_\[]|$)", re.IGNORECASE)
_BIAS = re.compile(r"b([\d_\[]|$)", re.IGNORECASE)


class TooLarge(ValueError):
    """This level of picture cannot be laid out. The message says what to ask for."""


class Scene:
    """The graph behind one or more roots, and the paths to them from `highlight`."""

    def __init__(self, root: Any, highlight: Value | str | None = None) -> None:
        self.roots = _roots(root)
        self.nodes = history(*self.roots)
        self.calls = layer_calls(self.nodes, bare=False)
        self.layers = last_passes(self.calls)
        self.start = None if highlight is None else self._find(highlight)
        self.path = set() if self.start is None else self._route(self.start)

    def _route(self, start: Value) -> set[Value]:
        moved = graph.downstream(self.nodes, [start], view.taken)
        return moved.intersection(graph.upstream(self.roots, view.taken)) | {start}

    @cached_property
    def names(self) -> dict[Value, str]:
        return names(self.nodes)

    def name(self, node: Value) -> str:
        return shorten(self.names[node])

    def own_name(self, node: Value) -> str:
        """The name in a picture of one pass, where no label needs telling from its repeats."""
        return shorten(node.label) if node.label else self.name(node)

    @cached_property
    def data(self) -> dict[Value, float]:
        """The numbers that the forward pass used, though training may since have moved a leaf."""
        return view.recorded(self.nodes)

    @cached_property
    def gradients(self) -> dict[Value, float]:
        """The `.grad` of each node that a `backward` has come to."""
        users = [node for node in self.nodes if view.gradient(node) is not None]
        # `backward` never touches a leaf that only zeros reach, but its gradient is known.
        leaves = [x for node in users for x in view.sources(node) if not view.inputs(x)]
        return {node: float(node.grad) for node in users + leaves}

    def kind(self, node: Value) -> str:
        if view.name(node) or view.inputs(node):
            return "result"
        return "parameter" if node in self._parameters else "input"

    @cached_property
    def _parameters(self) -> set[Value]:
        found = {parameter for layer in self.layers for parameter in layer.parameters}
        others = [v for v in self.nodes if v.label and v not in found and not view.inputs(v)]
        found.update(v for v in others if _WEIGHT.match(str(v.label)))
        if found:  # without a weight, `b` is only the letter after `a`
            found.update(v for v in others if _BIAS.match(str(v.label)))
        return found

    @cached_property
    def trouble(self) -> Value | None:
        """The first node whose data, or failing that whose gradient, became nan or inf."""
        for node in self.nodes:
            if not math.isfinite(self.data[node]):
                return node
        return next((v for v in reversed(self.nodes) if not math.isfinite(v.grad)), None)

    def notes(self) -> list[str]:
        """What the reader must be told about the highlight and about any nan or inf."""
        notes = []
        if self.start is not None:
            cut = self.path.isdisjoint(self.roots)
            lead = "No gradient can reach" if cut else "Bold: the paths from"
            notes.append(f"{lead} {self.name(self.start)}.")
        if (node := self.trouble) is not None:
            data = self.data[node]
            what, x = ("gradient", node.grad) if math.isfinite(data) else ("data", data)
            made = f", made by {shorten(view.name(node))}" * bool(
                view.name(node) and what == "data"
            )
            notes.append(f"First {figure(x)}: the {what} of {self.name(node)}{made}.")
        return notes

    def _find(self, wanted: Value | str) -> Value:
        if not isinstance(wanted, (Value, str)):
            raise TypeError(f"highlight must be a Value or its name, got {wanted!r:.60}")
        for node in self.nodes:
            if node is wanted or (isinstance(wanted, str) and self.names[node] == wanted):
                return node
        raise ValueError(
            f"cannot highlight {wanted!r:.80}: the root was not computed from it. "
            "Give a Value that the forward pass used, or its name"
        )


def _roots(root: Any) -> list[Value]:
    roots = list(getattr(root, "flat", root)) if isinstance(root, Iterable) else [root]
    if not roots or not all(isinstance(item, Value) for item in roots):
        raise TypeError(
            f"a picture needs a Value or a list of Values, got {root!r:.60}. "
            "For a network, give the result of a forward pass, such as model(x)"
        )
    return list(dict.fromkeys(roots))
