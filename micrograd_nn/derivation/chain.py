"""The graph as a derivation sees it: stops at the named nodes, joined by local slopes.

Unnamed steps fold into the link between two stops. Where a link's formula would grow too long,
an unnamed node becomes a stop too, so the work stays linear in the graph.

>>> from micrograd_nn.engine import history
>>> x = Value(3.0, label="x")
>>> e = (2 * x + 1) ** 2
>>> chain = Chain(history(e), x)
>>> chain.links[e][x], evaluate(chain.formula(e, x), {"x": 3.0})
(28.0, 28.0)
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from .. import ops
from ..engine import Value
from ..tracing import require_rule
from .backward import backward_aside, recorded
from .formulas import local_terms, passes_gradient, quietly
from .names import labels_of, names
from .notation import DIRECT, SLOPE
from .terms import Call, Term, arguments, evaluate, product, tidy, total

MOST_FOLDED = 30  # the cost of the steps in one link: 1 for a sum or a stop, 5 for the others
MOST_INLINE = 14  # the size of an unnamed expression that is written out where it is used
MOST_TERMS = 8  # of a longer sum, the tail is given as one number


class Chain:
    """Every route from `wrt` to the last of `nodes`.

    `links[user][source]` is the slope between two neighbouring stops, `users` is the same the
    other way round, and `gradient` has the root's slope by any node. `stops` runs backward.
    """

    def __init__(
        self, nodes: list[Value], wrt: Value, labels: Mapping[Value, str] | None = None
    ) -> None:
        self.nodes, self.root, self.wrt = nodes, nodes[-1], wrt
        labels = labels_of(nodes) if labels is None else labels
        self.name = names(nodes, labels)
        if wrt not in self.name:
            self.name[wrt] = labels.get(wrt) or str(wrt.label) or "v0"
        self.named = {*labels, self.root, wrt}
        self.links: dict[Value, dict[Value, float]] = {wrt: {}}
        self._stops = {wrt}
        self._slopes: dict[Value, list[Term]] = {}
        self.route = self._find_route()
        with quietly():
            self.gradient = backward_aside(nodes)
            self._fold()
        self.stops = [node for node in reversed(self.route) if node in self._stops] + [wrt]
        self.users: dict[Value, list[Value]] = {stop: [] for stop in self.stops}
        for stop in self.stops:
            for source in self.links[stop]:
                self.users[source].append(stop)

    def _find_route(self) -> list[Value]:
        """The nodes after `wrt` that its gradient passes through, oldest first."""
        moving: set[object] = {self.wrt}
        for node in self.nodes:
            if not moving.isdisjoint(self._sources(node)):
                moving.add(node)
        route, reached = [], set[object]([self.root])
        for node in reversed(self.nodes):
            if node in reached and node in moving and node is not self.wrt:
                require_rule(node, "A derivation")
                reached.update(self._sources(node))
                route.append(node)
        return route[::-1]

    def _sources(self, node: Value) -> Sequence[Value | float | None]:
        """The inputs, with None for those that pass no gradient."""
        if node._rule is ops.where and node._inputs[0] not in self._varying:
            _, yes, no = node._inputs  # a fixed choice, as of a row's class, is only a look-up
            return (None, yes, None) if node._numbers[0] else (None, None, no)
        sources = passes_gradient(node)
        return (None,) * (len(node._inputs) - len(sources)) + sources

    @cached_property
    def _varying(self) -> set[Value]:
        varying = set(self.named)
        for node in self.nodes:
            if not varying.isdisjoint(node._inputs):
                varying.add(node)
        return varying

    def _fold(self) -> None:
        cost = {self.wrt: 1}
        self.links.update((node, {}) for node in self.route)
        if math.isfinite(self.gradient.get(self.wrt, 0.0)):
            # Some zero must be cancelling any infinite slope. In one formula, that would be nan.
            for node in self.route:
                for _, source, slope in self.steps(node):
                    if not math.isfinite(slope):
                        self._stops |= {node, source}
        for node in self.route:
            links: dict[Value, float] = {}
            spent = 1 if node._rule in (ops.add, ops.sub, ops.neg) else 5
            for _, source, slope in self.steps(node):
                spent += cost[source]
                onward = {source: 1.0} if source in self._stops else self.links[source]
                for stop, rest in onward.items():
                    links[stop] = links.get(stop, 0.0) + ops.chain.forward(slope, rest, 0.0)
            if node in self.named or node in self._stops or spent > MOST_FOLDED:
                self._stops.add(node)
                spent = 1
            self.links[node], cost[node] = links, spent

    def steps(self, node: Value) -> Iterator[tuple[int, Value, float]]:
        """The position of each input that lies on the route, the input, and the slope by it."""
        assert node._rule
        slopes = node._rule.partials(node._data, *node._numbers)
        for index, source in enumerate(self._sources(node)):
            if source in self.links:
                yield index, node._inputs[index], slopes[index]

    def symbol(self, user: Value, source: Value) -> Term:
        """The name of a link. It is marked as direct if other routes join the same two stops."""
        pending = [stop for stop in self.users[source] if stop is not user]
        seen = set(pending)
        while pending and len(self.links[user]) > 1 and user not in seen:
            fresh = [x for x in self.users[pending.pop()] if x not in seen]
            seen.update(fresh)
            pending += [x for x in fresh if x._birth < user._birth]
        return Call(DIRECT if user in seen else SLOPE, (self.name[user], self.name[source]))

    def formula(self, node: Value, stop: Value) -> Term:
        """The slope of a node by a stop, with the steps between them folded in."""
        if node not in self._slopes:
            self._slopes[node] = local_terms(node, self.term(node), self.operands(node))
        terms = []
        for index, source, _ in self.steps(node):
            if source is stop:
                terms.append(self._slopes[node][index])
            elif source not in self._stops and stop in self.links[source]:
                terms.append(product([self._slopes[node][index], self.formula(source, stop)]))
        return self._bounded(total(terms))

    def term(self, node: Value) -> Term:
        """A node as it appears in a formula: by name, or written out if it is short and unnamed."""
        return self.name[node] if node in self._by_name else self.definition(node)

    def definition(self, node: Value) -> Term:
        """How a node was computed."""
        if not node._rule:
            return node._data
        operands = self.operands(node)
        if node._rule is ops.where and _is_guard(node._inputs[0]):
            # A guard against inf, as on the shift in a softmax. Show only the side that applies.
            return operands[1 if node._numbers[0] else 2]
        return self._bounded(tidy(node._rule, *operands))

    def operands(self, node: Value) -> list[Term]:
        """A node's inputs, as they appear in a formula."""
        return [
            self.term(x) if isinstance(x, Value) and (x._rule or x in self._by_name) else number
            for x, number in zip(node._inputs, node._numbers, strict=True)
        ]

    @cached_property
    def _by_name(self) -> set[Value]:
        by_name, size = self.named | self._stops, dict[Value, int]()
        for node in self.nodes:
            if node._inputs and node not in by_name:
                size[node] = 1 + sum(size.get(x, 1) for x in node._inputs)
                if size[node] > MOST_INLINE or not node._rule:
                    by_name.add(node)
                    del size[node]
        return by_name

    @cached_property
    def values(self) -> dict[str, float]:
        """The number behind each name, as it was in the forward pass."""
        numbers = recorded(self.nodes)
        return {name: numbers.get(node, node._data) for node, name in self.name.items()}

    def _bounded(self, term: Term) -> Term:
        parts = arguments(term, ops.add)
        if len(parts) <= MOST_TERMS:
            return term
        tail = evaluate(Call(ops.add, parts[MOST_TERMS - 1 :]), self.values)
        return total([*parts[: MOST_TERMS - 1], tail])


def _is_guard(test: Value | float) -> bool:
    return isinstance(test, Value) and test._rule is ops.lt and test._numbers[1] == math.inf
