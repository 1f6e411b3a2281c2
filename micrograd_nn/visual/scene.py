"""What every level of picture needs to know about a graph.

>>> w = Value(2.0, label="w")
>>> scene = Scene(w * Value(3.0, label="x") + 1, highlight="w")
>>> [scene.kind(node) for node in scene.nodes], len(scene.path)
(['parameter', 'input', 'result', 'result'], 3)
"""

import math
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import Any

from .. import ops
from ..core.safe import quietly
from ..derivation.names import labels_of
from ..derivation.softmax import Textbook
from ..derivation.text import figure
from ..derivation.units import last_passes, neuron_calls
from ..engine import Value, history
from ..graph import view, walks
from .text import reading, shorten

# Bare Values do not say which of them are learned, but their customary names do.
_WEIGHT = re.compile(r"(w|weights?|bias|theta|θ)([\d_\[]|$)|e\d+_\d+$", re.IGNORECASE)
_BIAS = re.compile(r"b([\d_\[]|$)", re.IGNORECASE)


class TooLarge(ValueError):
    """This level of picture cannot be laid out. The message says what to ask for."""


class Scene:
    """The graph behind one or more roots, and the paths to them from `highlight`.

    A `blank` scene is an exercise. It gives out no number but a leaf's.
    """

    def __init__(
        self, root: Any, highlight: Value | str | None = None, blank: bool = False
    ) -> None:
        self.roots, self.blank = _roots(root), blank
        self.nodes = history(*self.roots)
        marked = [highlight] if isinstance(highlight, Value) else []
        self.labels = labels_of(self.nodes)
        self.book = Textbook(self.nodes, {*self.labels, *self.roots, *marked})
        self.calls = neuron_calls(self.nodes)
        self.layers = last_passes(self.calls)
        self.start = None if highlight is None else self._find(highlight)
        self.path = set() if self.start is None else self._route(self.start)

    def _route(self, start: Value) -> set[Value]:
        # Which branch of a `where` was taken is one of an exercise's answers.
        passing = view.differentiable if self.blank else view.taken

        def links(node: Value) -> list[Value]:
            return passing(self.book.written(node))

        moved = walks.downstream(self.book.nodes, [start], links)
        return moved.intersection(walks.upstream(self.roots, links)) | {start}

    @cached_property
    def names(self) -> dict[Value, str]:
        several = enumerate(self.roots if len(self.roots) > 1 else ())
        return self.book.names({root: f"out_{i}" for i, root in several} | self.labels)

    def name(self, node: Value) -> str:
        return shorten(self.names[node])

    def own_name(self, node: Value) -> str:
        """The name in a picture of one pass, where no label needs telling from its repeats."""
        return shorten(node.label) if node.label else self.name(node)

    @cached_property
    def data(self) -> dict[Value, float]:
        """The numbers that the forward pass used, though training may since have moved a leaf."""
        return view.recorded(self.nodes) | {p: view.data(p) for p in self.book.added}

    @cached_property
    def gradients(self) -> dict[Value, float]:
        """The `.grad` of each node that a `backward` has come to."""
        held = {v: float(g) for v in self.nodes if (g := view.gradient(v)) is not None}
        # `backward` never touches a leaf that only zeros reach, but its gradient is known.
        reached = filter(held.__contains__, history(*self.roots, leaves=False))
        untouched = [x for node in reached for x in view.sources(node) if x not in held]
        held |= {x: 0.0 for x in untouched if not view.inputs(x)}
        return {} if self.blank else self.book.completed(held)

    def answer(self, x: float | None) -> str:
        """A computed number as it is shown: not at all, in an exercise."""
        return "" if self.blank else reading(x)

    @cached_property
    def off(self) -> set[Value]:
        """The relus, and the neurons like them, that give 0 and pass nothing back."""
        units = {u.output for call in self.calls for u in call.units if u.output is not u.sum}
        gates = (v for v in filter(view.op, self.nodes) if v in units or _is_relu(v))
        zeros = (v for v in gates if view.data(v) == 0 and not self.blank)
        with quietly():
            return {v for v in zeros if not any(view.derivatives(v)[i] for i in view.passing(v))}

    def network_size(self) -> tuple[int, int, int]:
        """The number of weights, the most values in a column, and the number of layers."""
        weights = sum(len(unit.sources) for layer in self.layers for unit in layer.units)
        widths = [max(len(layer.units), len(layer.units[0].sources)) for layer in self.layers]
        return weights, max([len(self.roots), *widths]), len(self.layers)

    def too_large(self, problem: str) -> TooLarge:
        instead = 'level="neuron" or level="layer"' if self.layers else 'level="auto"'
        return TooLarge(
            f"this graph has {len(self.nodes):,} nodes, and {problem}. "
            f"Use draw(root) with {instead}, or take a smaller graph, such as one example's loss"
        )

    def kind(self, node: Value) -> str:
        if view.name(node) or view.inputs(node):
            return "result"
        return "parameter" if node in self._parameters else "input"

    @cached_property
    def _parameters(self) -> set[Value]:
        found = {parameter for layer in self.layers for parameter in layer.parameters}
        others = [v for v in self.labels if v not in found and not view.inputs(v)]
        found.update(v for v in others if _WEIGHT.match(str(v.label)))
        if found:  # without a weight, `b` is only the letter after `a`
            found.update(v for v in others if _BIAS.match(str(v.label)))
        return found

    @cached_property
    def trouble(self) -> Value | None:
        """The first node whose data, or failing that whose gradient, became nan or inf."""
        data, gradients = self.data, self.gradients
        numbers = chain(map(data.__getitem__, self.nodes), gradients.values())
        if self.blank or all(map(math.isfinite, numbers)):
            return None
        forward = (v for v in self.nodes if not math.isfinite(data[v]))
        backward = (v for v in reversed(self.nodes) if not math.isfinite(gradients.get(v, 0)))
        return next(chain(forward, backward), None)

    def lead(self, advice: str) -> str:
        """One line on the highlight, or on the exercise."""
        task = "Fill in each result from the inputs on, then each gradient from the root back."
        if self.start is None:
            return task * self.blank
        name = shorten(self.names[self.start], 16).replace("\n", " ")
        if self.path.isdisjoint(self.roots):
            return f"No gradient can reach {name}."
        return f"Bold: the paths from {name}. {advice}"

    def warnings(self) -> Iterator[str]:
        """What would otherwise mislead: a nan or inf, and a gradient from more than this pass."""
        if (node := self.trouble) is not None:
            data = self.data[node]
            what, x = ("gradient", node.grad) if math.isfinite(data) else ("data", data)
            op = shorten(view.name(node))
            made = f", made by {op}" if op and what == "data" else ""
            yield f"First {figure(x)}: the {what} of {self.name(node)}{made}."
        held, root = self.gradients, self.nodes[-1]
        if held.keys().isdisjoint(self.roots) and (left := [v for v, g in held.items() if g]):
            yield (
                f"{self.name(left[0])}.grad is {figure(held[left[0]])}, which is left over from "
                "another graph. Set it to 0, and call backward() on this one."
            )
        if self.roots != [root] or held.get(root) != 1 or any(map(view.is_hand_made, self.nodes)):
            return
        with quietly():
            fresh = self.book.completed(walks.gradients(self.nodes))
        leaves = (v for v, g in held.items() if g != fresh[v] and not view.inputs(v))
        finite = (v for v in leaves if math.isfinite(fresh[v]))
        if stale := [v for v in finite if not math.isclose(held[v], fresh[v], abs_tol=1e-300)]:
            leaf = min(stale, key=lambda v: (v is not self.start, self.kind(v) != "parameter"))
            yield (
                f"{self.name(leaf)}.grad is {figure(held[leaf])}, but this pass alone gives "
                f"{figure(fresh[leaf])}. Each backward() adds to it, until you set it to 0."
            )

    def _find(self, wanted: Value | str) -> Value:
        if not isinstance(wanted, (Value, str)):
            raise TypeError(f"highlight must be a Value or its name, got {wanted!r:.60}")
        for node in self.book.nodes:
            if node is wanted or (isinstance(wanted, str) and self.names[node] == wanted):
                return node
        raise ValueError(
            f"cannot highlight {wanted!r:.80}: the root was not computed from it. "
            "Give a Value that the forward pass used, or the name that mn.label gave it"
        )


def _is_relu(node: Value) -> bool:
    """Also as NumPy code writes it, `maximum(z, 0)`."""
    op = view.op(node)
    return op is ops.relu or (op is ops.maximum and len(view.sources(node)) == 1)


def _roots(root: Any) -> list[Value]:
    roots = list(getattr(root, "flat", root)) if isinstance(root, Iterable) else [root]
    if not roots or not all(isinstance(item, Value) for item in roots):
        raise TypeError(
            f"a picture needs a Value or a list of Values, got {root!r:.60}. "
            "For a network, give the result of a forward pass, such as model(x)"
        )
    return list(dict.fromkeys(roots))
