"""What readers do with a graph: search it, run it again, and walk it backward.

`through(node)` gives the inputs to follow: `view.sources` (all), `view.differentiable`,
`view.taken`, or a reader's own choice. Nodes may be Values or anything else that hashes.

>>> from ..engine import history
>>> x = Value(3.0)
>>> e = x * x + (x > 0)
>>> [view.name(node) for node in route(history(e), [x])], gradients(history(e))[x]
(['', '*', '+'], 6.0)
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from .. import special
from ..engine import Value
from . import view

N = TypeVar("N")
Through = Callable[[Any], Iterable[Any]]


def upstream(roots: Iterable[N], through: Through = view.sources) -> list[N]:
    """The roots and all that they reach, once each, nearest first."""
    nodes = list(dict.fromkeys(roots))
    seen = set(nodes)
    for node in nodes:
        for source in through(node):
            if source not in seen:
                seen.add(source)
                nodes.append(source)
    return nodes


def recent(*roots: Value, since: int) -> list[Value]:
    """The roots' `history`, without going back to nodes that were created before `since`."""
    nodes = upstream(roots, lambda node: [x for x in view.sources(node) if x._created >= since])
    return sorted(nodes, key=view.created)


def downstream(nodes: Iterable[N], starts: Iterable[N], through: Through = view.sources) -> set[N]:
    """`starts`, and those of `nodes` (oldest first) that depend on any of them."""
    found = set(starts)
    for node in nodes:
        if not found.isdisjoint(through(node)):
            found.add(node)
    return found


def route(nodes: Sequence[N], starts: Iterable[N], through: Through = view.taken) -> list[N]:
    """The nodes on any way from `starts` to the last of `nodes`, ends included, oldest first."""
    between = downstream(nodes, starts, through).intersection(upstream(nodes[-1:], through))
    return [node for node in nodes if node in between]


def replay(nodes: Iterable[Value], given: Mapping[Value, Any]) -> dict[Value, Any]:
    """What `nodes` (oldest first) would hold, if the `given` held these numbers or arrays.

    It leaves out those that would not change. What a hand-made node would hold is not known: nan.
    """
    found = dict(given)
    for node in nodes:
        if node not in found and not found.keys().isdisjoint(view.sources(node)):
            inputs = map(found.get, view.inputs(node), view.numbers(node))
            op = view.op(node)
            found[node] = op(*inputs) if op and op is not special.custom else math.nan
    return found


def walk_back(
    nodes: Sequence[N],
    seed: Any,
    links: Callable[[N], Iterable[tuple[N, Any]]],
    total: Callable[[N, list[tuple[Any, Any]]], Any],
) -> Iterator[tuple[N, Any]]:
    """The chain rule, from the last of `nodes` to the first: each node with its gradient.

    `links(node)` gives its sources, each with its local derivative. `total(node, parts)` adds up
    the (derivative, gradient) pairs that a node's users sent, or gives None to pass nothing on.
    They may be numbers, Values or formulas. The root's one part is (1.0, seed).
    """
    arriving: dict[N, list[tuple[Any, Any]]] = defaultdict(list, {nodes[-1]: [(1.0, seed)]})
    for node in reversed(nodes):
        gradient = total(node, arriving.pop(node, []))
        yield node, gradient
        if gradient is not None:
            for source, derivative in links(node):
                arriving[source].append((derivative, gradient))


def gradients(nodes: Sequence[Value]) -> dict[Value, float]:
    """What `backward` gives each node of a `history`, with every `.grad` left as it was.

    It runs the nodes' own steps, since a hand-made one can write nowhere but to `.grad`.
    """
    before = [node._grad for node in nodes]
    try:
        for node in nodes:
            node._grad = 0.0
        nodes[-1].backward()
        return {node: node._grad for node in nodes}
    finally:
        for node, grad in zip(nodes, before, strict=True):
            node._grad = grad
