"""The graph as a derivation sees it: the named nodes ("stops"), joined by local derivatives.

Unnamed steps fold into the link between two stops. Where a formula would grow too long, an
unnamed node becomes a stop too, so the work stays linear in the graph.

>>> from micrograd_nn.engine import history
>>> x = Value(3.0, label="x")
>>> e = (2 * x + 1) ** 2
>>> folding = Folding(history(e))
>>> folding.links[e][x], evaluate(folding.formula(e, x), {"x": 3.0})
(28.0, 28.0)
"""

import math
from collections.abc import Callable, Container, Mapping
from functools import cache, cached_property
from typing import NamedTuple

from .. import ops
from ..core.safe import quietly
from ..engine import Value
from ..graph import view, walks
from ..graph.tape import require_rule
from .names import labels_of
from .rules import as_activation
from .softmax import Textbook
from .terms import Call, Term, arguments, evaluate, product, tidy, times, total
from .text import DIRECT, TOTAL

MOST_FOLDED = 30  # the cost of the steps in one link: 1 for a sum or a stop, 5 for the others
MOST_INLINE = 14  # the size of an unnamed expression that is written out where it is used
MOST_TERMS = 8  # of a longer sum, `shortened` gives the tail as one number


class Step(NamedTuple):
    """An input that gets a gradient: its position, the input, and the local derivative."""

    position: int
    source: Value
    derivative: float


class Folding:
    """A history with its unnamed steps folded away.

    `stops` lists what is left, oldest first. `links[user][source]` is the derivative between
    two neighbouring stops. `labels` stands in for the nodes' own, and an unnamed expression that
    is larger than `longest` is a stop too.
    """

    def __init__(
        self,
        nodes: list[Value],
        labels: Mapping[Value, str] | None = None,
        longest: int = MOST_INLINE,
        book: Textbook | None = None,
    ) -> None:
        self.nodes, self.root = nodes, nodes[-1]
        labels = labels_of(nodes) if labels is None else labels
        self.named = {*labels, self.root}
        self.book = book or Textbook(nodes, self.named)
        self.name = self.book.names(labels)
        self._longest = longest
        self._derivatives: dict[Value, list[Term]] = {}
        self._steps: dict[Value, list[Step]] = {}
        self._seen_as: dict[Value, Value] = {}
        self.links: dict[Value, dict[Value, float]] = {}
        with quietly():
            self._fold()

    def _fold(self) -> None:
        self._stops = self._by_name = self._needing_names(self.named)
        self._recognise_activations(self.book.nodes)
        for node in self.book.nodes:
            self.links[node] = {} if view.is_hand_made(node) else self._join(node)
        self.stops = [node for node in self.book.nodes if node in self._stops]

    def _needing_names(self, named: set[Value]) -> set[Value]:
        book = self.book
        parts = (x for p in book.softmaxes for x in (p, *book.sources(p)))
        return by_name(book.nodes, named.union(parts), self._longest, book.written)

    def _recognise_activations(self, nodes: list[Value]) -> None:
        for node in nodes:
            if (twin := as_activation(node, self._stops)) is not None:
                self._seen_as[node] = twin

    def _join(self, node: Value) -> dict[Value, float]:
        links: dict[Value, float] = {}
        for _, source, derivative in self.steps(node):
            if source in self._stops:
                links[source] = links.get(source, 0.0) + derivative
                continue
            for stop, rest in self.links[source].items():
                links[stop] = links.get(stop, 0.0) + times(derivative, rest)
        return links

    def seen_as(self, node: Value) -> Value:
        """The node, or the sigmoid, tanh or softmax that it and the steps before it amount to."""
        return self._seen_as.get(node, self.book.written(node))

    def steps(self, node: Value) -> list[Step]:
        """The inputs that a gradient goes on to."""
        if node not in self._steps:
            twin = self.seen_as(node)
            inputs, derivatives = view.inputs(twin), view.derivatives(twin)
            passing = (i for i in view.passing(twin) if inputs[i] in self.links)
            self._steps[node] = [Step(i, inputs[i], derivatives[i]) for i in passing]
        return self._steps[node]

    @cached_property
    def gradient(self) -> dict[Value, float]:
        """The root's derivative with respect to each node."""
        with quietly():
            return self.book.completed(walks.gradients(self.nodes))

    @cached_property
    def values(self) -> dict[str, float]:
        """The number behind each name, as it was in the forward pass."""
        numbers = view.recorded(self.nodes)
        return {name: numbers.get(node, view.data(node)) for node, name in self.name.items()}

    def formula(self, node: Value, stop: Value) -> Term:
        """A node's derivative with respect to a stop, with the steps between them folded in."""
        if node not in self._derivatives:
            made = self._seen_as.get(node, node)
            out, inputs = self.term(node), self.operands(made)
            self._derivatives[node] = self.book.derivatives(made, out, inputs, self.name)
        terms = []
        for index, source, _ in self.steps(node):
            if source is stop:
                terms.append(self._derivatives[node][index])
            elif source not in self._stops and stop in self.links[source]:
                terms.append(product([self._derivatives[node][index], self.formula(source, stop)]))
        return total(terms)

    def term(self, node: Value) -> Term:
        """A node as it appears in a formula: by name, or written out if it is short and unnamed."""
        return self.name[node] if node in self._by_name else self.definition(node)

    def definition(self, node: Value) -> Term:
        """How a node was computed. One that has no rule is just its number."""
        if node in self.book.softmaxes:
            return self.book.definition(node, self.operands(node))
        op = view.op(self.book.written(node))
        return tidy(op, *self.operands(node)) if op else view.data(node)

    def operands(self, node: Value) -> list[Term]:
        """A node's inputs, as they appear in a formula."""
        return operands(self.book.written(node), self.term, self._by_name)

    def sources(self, stop: Value) -> list[Value]:
        """The stops that this one was computed from, whether or not a gradient passes."""
        inner = walks.upstream(
            self.book.sources(stop), lambda x: () if x in self._by_name else self.book.sources(x)
        )
        return [x for x in inner if x in self._by_name]


class Routes(Folding):
    """Only what lies on the routes from `wrt` to the root.

    `between` has the nodes after `wrt`, and `users[source]` the stops that link to a stop.
    """

    def __init__(
        self, nodes: list[Value], wrt: Value, labels: Mapping[Value, str] | None = None
    ) -> None:
        self.wrt = wrt
        labels = labels_of(nodes) if labels is None else labels
        super().__init__(nodes, labels, book=Textbook(nodes, {*labels, nodes[-1], wrt}))
        self.name.setdefault(wrt, labels.get(wrt) or str(wrt.label) or "v0")
        self._order = {stop: i for i, stop in enumerate(self.stops)}
        self.users: dict[Value, list[Value]] = {stop: [] for stop in self.stops}
        for stop in reversed(self.stops):
            for source in self.links[stop]:
                self.users[source].append(stop)

    def _fold(self) -> None:
        self.named.add(self.wrt)
        self._stops = self.named.union(*(x.probabilities for x in self.book.softmaxes.values()))
        taken = cache(lambda node: view.taken(self.book.written(node)))
        nodes = [x for x in self.book.nodes if view.inputs(x) or x is self.wrt or x is self.root]
        route = walks.route(nodes, [self.wrt], taken)
        self._recognise_activations(route[1:])
        if self._seen_as:
            route = walks.route(route, [self.wrt], lambda node: view.taken(self.seen_as(node)))
        self.between = route[1:]
        self.links = {node: {} for node in [self.wrt, *self.between]}
        for node in self.between:
            require_rule(node, "A derivation")
        if math.isfinite(self.gradient.get(self.wrt, 0.0)):
            # Some zero must be cancelling any infinite derivative. One formula would give nan.
            for node in self.between:
                for _, source, derivative in self.steps(node):
                    if not math.isfinite(derivative):
                        self._stops |= {node, source}
        cost: dict[Value, int] = {}
        for node in self.between:
            self.links[node] = self._join(node)
            spent = 1 if view.op(node) in (ops.add, ops.sub, ops.neg) else 5
            spent += sum(cost.get(step.source, 1) for step in self.steps(node))
            if node in self._stops or spent > MOST_FOLDED:
                self._stops.add(node)
            else:
                cost[node] = spent
        self.stops = [node for node in self.links if node in self._stops]
        self._by_name = self._needing_names(self._stops)

    def symbol(self, user: Value, source: Value) -> Term:
        """The name of a link. It is marked as direct if other routes join the same two stops."""

        def onward(stop: Value) -> list[Value]:
            return self.users[stop] if self._order[stop] < self._order[user] else []

        others = (stop for stop in self.users[source] if stop is not user)
        direct = len(self.links[user]) > 1 and user in walks.upstream(others, onward)
        return Call(DIRECT if direct else TOTAL, (self.name[user], self.name[source]))

    def shortened(self, term: Term) -> Term:
        """A long sum with its tail given as one number."""
        parts = arguments(term, ops.add)
        if len(parts) <= MOST_TERMS:
            return term
        tail = evaluate(Call(ops.add, parts[MOST_TERMS - 1 :]), self.values)
        return total([*parts[: MOST_TERMS - 1], tail])


def operands(node: Value, term: Callable[[Value], Term], named: Container[Value]) -> list[Term]:
    """A node's inputs as terms. A leaf that has no name is just its number."""
    return [
        term(x) if isinstance(x, Value) and (view.op(x) or x in named) else number
        for x, number in zip(view.inputs(node), view.numbers(node), strict=True)
    ]


def by_name(
    nodes: list[Value],
    named: set[Value],
    longest: int,
    written: Callable[[Value], Value] = lambda x: x,
) -> set[Value]:
    """The named nodes, and those that need a name as they cannot be written out in that size."""
    found, size = set(named), dict[Value, int]()
    for node in nodes:
        if node not in found and (inputs := view.inputs(written(node))):
            size[node] = 1 + sum(size.get(x, 1) for x in inputs)
            if size[node] > longest or not view.op(node):
                found.add(node)
                del size[node]
    return found
