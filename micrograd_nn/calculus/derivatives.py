"""`backward` with its results kept aside, as numbers or as one more graph.

>>> x = Value(3.0)
>>> total(pullback(x * x, [x], 1.0, as_graph=False, since=0)[x])
6.0
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from functools import reduce
from typing import Any

from .. import ops
from ..engine import Value
from ..graph import dots, lookup, view, walks
from ..graph.tape import require_rule

Part = tuple[
    Any, Any
]  # a local derivative and a gradient, whose product is one term of the chain rule
Terms = list[Any]  # local derivative, gradient, local derivative, gradient...


def pullback(
    root: Value, wrt: Iterable[Value], seed: Any, as_graph: bool, since: int, inner: bool = False
) -> dict[Value, Terms]:
    """The chain rule's terms for each of `wrt`, starting from the gradient `seed` at the root.

    No node created before `since` may depend on them. `inner` adds the nodes between.
    """
    ends, nodes = set(wrt), walks.recent(root, since=since)
    moving = walks.downstream(nodes, ends)  # only these need a gradient
    found: dict[Value, Terms] = {}

    def add_up(node: Value, parts: list[Part]) -> Any:
        if node in ends:
            found[node] = terms_of(parts)
        elif parts and is_felt(gradient := added_up(node, parts)):
            if inner:
                found[node] = [1.0, gradient]
            return gradient
        return None

    if root in moving:
        path = [*ends - {root}, *(v for v in nodes if v in moving and (v not in ends or v is root))]
        for _ in walks.walk_back(path, seed, lambda v: links(v, as_graph, moving), add_up):
            pass
    return {node: terms for node, terms in found.items() if terms}


def pushforward(
    roots: Sequence[Value], wrt: Sequence[Value], as_graph: bool, since: int
) -> dict[Value, dict[Value, Any]]:
    """Forward mode: each node's derivative with respect to each of `wrt`, for all roots at once."""
    slopes: dict[Value, dict[Value, Any]] = {v: {v: 1.0} for v in wrt}
    for node in walks.recent(*roots, since=since):
        if node not in slopes and any(map(slopes.get, view.sources(node))):
            parts: dict[Value, list[Part]] = defaultdict(list)
            for source, slope in links(node, as_graph, slopes):
                for v, so_far in slopes[source].items():
                    parts[v].append((slope, so_far))
            slopes[node] = {v: added_up(node, each) for v, each in parts.items()}
    return slopes


def is_felt(x: Any) -> bool:
    """Whether a derivative or gradient is anything but a plain 0, which passes nothing on."""
    return type(x) is not float or x != 0


def links(node: Value, as_graph: bool, among: Container[Value]) -> list[tuple[Value, Any]]:
    """The node's inputs that are `among` these, each with its local derivative, unless 0."""
    rule, inputs = view.op(node), view.inputs(node)
    if rule is None:
        require_rule(node, "Differentiation")
        return []
    slopes = rule.partials(node, *inputs) if as_graph else view.slopes(node)
    pairs = zip(inputs, slopes)  # noqa: B905, as strict is slow
    return [(x, s) for x, s in pairs if x in among and (type(s) is not float or s)]


def added_up(node: Value, parts: list[Part]) -> Any:
    """A node's gradient, from what its users sent."""
    if lookup.is_vector(node):
        return lookup.gathered(node, parts)
    if len(parts) == 1 and type(slope := parts[0][0]) is float and slope == 1:  # as in any sum
        return parts[0][1]
    return total(terms_of(parts))


def terms_of(parts: list[Part]) -> Terms:
    """The parts in one flat list, with any look-ups done."""
    terms: Terms = []
    for part in parts:
        terms += (1.0, part[0].of(part[1])) if type(part[0]) is lookup.At else part
    return terms


def total(terms: Terms) -> Any:
    """Add up the terms of one gradient. It takes a single node, and none where none is needed."""
    if terms and {Value}.issuperset(map(type, terms)):  # the usual long sum, and the quick way
        return dots.unshared(ops.chain, (*terms[::2], *terms[1::2]), 0.0)
    bias, slopes, gradients = [], [], []
    for slope, gradient in zip(terms[::2], terms[1::2]):  # noqa: B905
        if type(slope) is float and slope == 1:
            bias.append(gradient)
        elif type(gradient) is float and gradient == 1:
            bias.append(slope)
        else:
            slopes.append(slope)
            gradients.append(gradient)
    bare = reduce(ops.add, bias) if bias else 0.0
    return ops.chain(*slopes, *gradients, bare) if slopes else bare
