"""`backward` with its results kept aside, as numbers or as one more graph.

>>> x = Value(3.0)
>>> total(pullback(x * x, [x], 1.0, as_graph=False, since=0)[x])
6.0
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from functools import lru_cache, reduce
from itertools import chain
from typing import Any, NamedTuple

from .. import ops
from ..engine import Value
from ..graph import lookup, view, walks
from ..graph.tape import require_rule

Part = tuple[Any, Any]  # a local derivative and a gradient, whose product is one term
Terms = list[Any]  # local derivative, gradient, local derivative, gradient...
Side = tuple[Value, ...]  # the weights of a dot, or its values, or the items of a table
Use = tuple[Sequence[Any], Any]  # a local derivative for each Value of a side, and one gradient


class Arrivals(NamedTuple):
    """What the chain rule has sent to single Values and to whole sides, and the sums so far."""

    parts: dict[Value, list[Part]]
    uses: dict[Side, list[Use]]
    gradients: dict[Value, Any]

    def spread(self, side: Side) -> None:
        """Hand each Value of the side its own parts."""
        derivatives, gradients = zip(*self.uses.pop(side), strict=True)
        for x, own in zip(side, zip(*derivatives, strict=True), strict=True):
            self.parts[x] += zip(own, gradients)  # noqa: B905, as strict is slow


def pullback(
    root: Value, wrt: Iterable[Value], seed: Any, as_graph: bool, since: int, inner: bool = False
) -> dict[Value, Terms]:
    """The chain rule's terms for each of `wrt`, starting from the gradient `seed` at the root.

    No node created before `since` may depend on them. `inner` adds the nodes between.
    """
    ends = set(wrt)
    sent = send_back(root, walks.recent(root, since=since), ends, seed, as_graph)
    for side in list(sent.uses):
        sent.spread(side)
    found = {node: terms_of(parts) for node, parts in sent.parts.items() if node in ends}
    return found | {node: [1.0, g] for node, g in sent.gradients.items()} if inner else found


def send_back(
    root: Value, nodes: Sequence[Value], ends: set[Value], seed: Any, as_graph: bool
) -> Arrivals:
    """Go through the nodes, newest first, and leave what reaches the `ends` unsummed.

    Many dots share a side. Its uses are collected whole, and handed out just before the first of
    its Values needs them, so the work in Python grows with the neurons and not with the weights.
    """
    moving = walks.downstream(nodes, ends, view.inputs)  # only these need a gradient
    parts, uses, gradients = sent = Arrivals(defaultdict(list), {}, {})
    due: dict[Value, list[Side]] = defaultdict(list)
    if root in moving:
        parts[root].append((1.0, seed))
    for node in reversed(nodes):
        if node in ends or node not in moving:
            continue
        for side in due.pop(node, ()):
            sent.spread(side)
        if node not in parts or not is_felt(gradient := added_up(node, parts.pop(node))):
            continue
        gradients[node] = gradient
        sides, singles = _sides(node) if as_graph else ([], [])
        for source, derivative in singles if sides else links(node, as_graph, moving):
            parts[source].append((derivative, gradient))
        for side, derivatives in sides:
            if (own := uses.get(side)) is None:
                if not ends.issuperset(side):
                    if moving.isdisjoint(side):
                        continue
                    if between := moving.intersection(side) - ends:
                        due[max(between, key=view.created)].append(side)
                own = uses[side] = []
            own.append((derivatives, gradient))
    return sent


def _sides(node: Value) -> tuple[list[tuple[Side, Sequence[Any]]], list[tuple[Value, float]]]:
    """A node's sides, if it has any of Values alone, and its bias. Each has its derivatives."""
    if view.is_dot(node):
        ws, xs, bias = view.terms(inputs := view.inputs(node))
        if float not in map(type, inputs[:-1]):
            return [(tuple(ws), xs), (tuple(xs), ws)], [(bias, 1.0)] * (type(bias) is not float)
    elif view.op(node) is lookup.table and float not in map(type, items := view.inputs(node)):
        return [(items, _places(len(items)))], []
    return [], []


@lru_cache(4)  # an embedding has a table for each of its columns
def _places(count: int) -> Sequence[lookup.At]:
    return [lookup.At(float(k)) for k in range(count)]


def pushforward(
    roots: Sequence[Value], wrt: Sequence[Value], as_graph: bool, since: int
) -> dict[Value, dict[Value, Any]]:
    """Forward mode: each node's derivative with respect to each of `wrt`, for all roots at once."""
    derivatives: dict[Value, dict[Value, Any]] = {v: {v: 1.0} for v in wrt}
    for node in walks.recent(*roots, since=since):
        if node not in derivatives and any(map(derivatives.get, view.sources(node))):
            parts: dict[Value, list[Part]] = defaultdict(list)
            for source, derivative in links(node, as_graph, derivatives):
                for v, so_far in derivatives[source].items():
                    parts[v].append((derivative, so_far))
            derivatives[node] = {v: added_up(node, each) for v, each in parts.items()}
    return derivatives


def is_felt(x: Any) -> bool:
    """Whether a derivative or gradient is anything but a plain 0, which passes nothing on."""
    return type(x) is not float or x != 0


def links(node: Value, as_graph: bool, among: Container[Value]) -> list[tuple[Value, Any]]:
    """The node's inputs that are `among` these, each with its local derivative, unless 0."""
    rule, inputs = view.op(node), view.inputs(node)
    if rule is None:
        require_rule(node, "Differentiation")
        return []
    derivatives = rule.partials(node, *inputs) if as_graph else view.derivatives(node)
    pairs = zip(inputs, derivatives)  # noqa: B905, as strict is slow
    return [(x, s) for x, s in pairs if x in among and (type(s) is not float or s)]


def added_up(node: Value, parts: list[Part]) -> Any:
    """A node's gradient, from what its users sent."""
    if lookup.is_vector(node):
        return parts[0][0].gathered(node, parts)
    if len(parts) == 1 and type(derivative := parts[0][0]) is float and derivative == 1:
        return parts[0][1]  # as in any sum
    return total(terms_of(parts))


def terms_of(parts: list[Part]) -> Terms:
    """The parts in one flat list, with any linear maps applied, such as a `lookup.At`."""
    terms = list(chain.from_iterable(parts))
    if not {Value, float}.issuperset(map(type, terms[::2])):
        for i, (derivative, gradient) in enumerate(parts):
            if isinstance(derivative, tuple):
                terms[2 * i : 2 * i + 2] = 1.0, derivative.of(gradient)  # type: ignore[attr-defined]
    return terms


def total(terms: Terms) -> Any:
    """Add up the terms of one gradient. It takes a single node, and none where none is needed."""
    derivatives, gradients, bias = terms[::2], terms[1::2], []
    for ones, others in (derivatives, gradients), (gradients, derivatives):
        if float in map(type, ones):  # a factor of 1 needs no product
            for i in reversed([i for i, x in enumerate(ones) if type(x) is float and x == 1]):
                del ones[i]
                bias.append(others.pop(i))
    bare = reduce(ops.add, reversed(bias)) if bias else 0.0
    return ops.chain(*derivatives, *gradients, bare) if derivatives else bare
