"""Make a second derivative nan where it would rest on 0 * inf.

In the chain rule a 0 beats inf, which is right on a branch not taken. Where the 0 is only a
passing one, the rule still gives the derivative that users want, but a wrong second derivative.

>>> from micrograd_nn import grad, jit, relu, sqrt
>>> passing, not_taken = lambda x: sqrt(x * x) ** 2, lambda x: sqrt(relu(x - 1))
>>> [jit(f)(0.0) for f in (grad(passing), grad(grad(passing)), grad(grad(not_taken)))]
[0.0, nan, 0.0]
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from .. import ops
from ..engine import Value
from ..graph import view, walks
from ..graph.tape import is_tracing
from ..special import is_finite
from .derivatives import Part, Terms, is_felt, links, total


def with_nans(root: Value, xs: Sequence[Value], derivatives: Sequence[Any]) -> Sequence[Any]:
    """The root's gradient, with the same numbers, but with derivatives of nan where due."""
    nodes = [v for v in walks.recent(root, since=view.created(xs[-1]) + 1) if view.sources(v)]
    if not (steep := set(filter(_may_be_steep, nodes))) or root not in (gates := _gates(nodes, xs)):
        return derivatives
    variables = set(xs)
    # What reaches a node through an infinite derivative.
    beyond: dict[Value, Terms] = defaultdict(list)

    def onward(node: Value) -> list[tuple[Value, Any]]:
        return [(source, gate) for source, _, gate in gates[node]]

    def add_up(node: Value, parts: list[Part]) -> Any:
        return total([x for part in parts for x in part])

    for node, heard in walks.walk_back(list(gates), 1.0, onward, add_up):
        past = total(beyond.pop(node, []))
        for source, derivative, gate in gates[node]:
            if is_felt(past):
                beyond[source] += gate, past
            if node in steep and (source in gates or source in variables):
                beyond[source] += 1.0 - is_finite(derivative), heard
    reached = {v: ops.ne(total(terms), 0.0) for v, terms in beyond.items()}
    level = ops.chain(*reached.values(), *reached, 0.0)
    zero = level - ops.detach(level)  # a 0 that moves with everything that was reached
    return [
        ops.chain(ops.where(reached[x] * is_finite(derivative), math.nan, 0.0), zero, derivative)
        if x in reached
        else derivative
        for x, derivative in zip(xs, derivatives, strict=True)
    ]


def _may_be_steep(node: Value) -> bool:
    """Whether a derivative of this node is not finite. Under a trace: whether it could ever be."""
    rule = view.op(node)
    if rule is ops.power:
        possible = 0 < view.numbers(node)[1] < 1
    else:
        possible = rule is not None and (rule.kind == "steep" or rule not in ops.BUILT_IN)
    if not possible or is_tracing():
        return possible
    return not all(
        math.isfinite(derivative) for _, derivative in links(node, False, set(view.sources(node)))
    )


def _gates(nodes: list[Value], xs: Sequence[Value]) -> dict[Value, list[tuple[Value, Any, Any]]]:
    """Each link, with its derivative and its gate: 0 if the derivative is 0 near this point."""
    moves: dict[Value, Any] = dict.fromkeys(xs, 1.0)  # nonzero if it moves with xs near here
    gates: dict[Value, list[tuple[Value, Any, Any]]] = {}
    for node in nodes:
        if any(source in moves for source in view.sources(node)):
            rule = view.op(node)
            can_shut = rule is ops.mul or view.is_dot(node) or (rule and rule.kind == "kink")
            gates[node] = []
            terms: Terms = []
            for source, derivative in links(node, True, set(view.sources(node))):
                gate = 1.0
                if can_shut and isinstance(derivative, Value):
                    gate = total([1.0, derivative != 0, 1.0, moves.get(derivative, 0.0)])
                gates[node].append((source, derivative, gate))
                if source in moves:
                    terms += gate, moves[source]
            moves[node] = total(terms)
    return gates
