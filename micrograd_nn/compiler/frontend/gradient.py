"""The gradient of a traced loss, as the terms of its program's sums over rows.

A dot's weights go in as a block, so the work in Python grows with the neurons and not the weights.

>>> from .trace import trace
>>> w = Value(2.0)
>>> add_gradient([w], traced := trace(lambda row: [w * row[0]], [[3.0, 1.0]], [w]))
>>> str(traced.program).splitlines()[-1]
'sum 0 += x0 * x1'
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...calculus.derivatives import Part, added_up, is_felt, links, terms_of
from ...engine import Value
from ...graph import lookup, view, walks
from ...graph.tape import Tape
from ..program import Sums
from .early_dots import join_sums
from .trace import Trace


def add_gradient(parameters: list[Value], traced: Trace) -> None:
    """The parameters are the first captured Values, and the last input is the loss's gradient."""
    if traced.has_gradient:
        return
    if not traced.has_primitives:  # or the trace has yet to be compared with others
        join_sums(traced.nodes)
    loss, share, own = traced.results[0], traced.inputs[-1], set(parameters)
    moving = walks.downstream(traced.nodes, own)
    gradients: dict[Value, Any] = {}
    targets, a, b = list[Value](), list[Any](), list[Any]()

    def add(weights: Sequence[Value], slopes: Sequence[Any], gradient: Any) -> None:
        targets.extend(weights)
        a.extend(slopes)
        b.extend([gradient] * len(weights))

    def add_up(node: Value, parts: list[Part]) -> Any:
        if parts and is_felt(gradient := added_up(node, parts)):
            gradients[node] = gradient
        return gradients.get(node)

    def pass_on(node: Value) -> list[tuple[Value, Any]]:
        gradient = gradients[node]
        if view.op(node) is lookup.table and own.issuperset(items := view.inputs(node)):
            add(items, list(map(float, range(len(items)))), gradient)  # which is a scatter
            return []
        if block := _block(node, own):
            ws, xs, bias = block
            add(ws, xs, gradient)
            pairs = [x for x in zip((*xs, bias), (*ws, 1.0), strict=True) if x[0] in moving]
        else:
            pairs = links(node, True, moving)
        for source, slope in [pair for pair in pairs if pair[0] in own]:
            left, right = terms_of([(slope, gradient)])
            add([source], [left], right)
        return pairs

    with np.errstate(all="ignore"), Tape() as tape:
        if loss in own:
            add([loss], [1.0], share)
        elif loss in moving:
            path = [x for x in traced.nodes if x in moving and view.birth(x) <= view.birth(loss)]
            for _ in walks.walk_back(path, share, pass_on, add_up):
                pass
    numbers, count = traced.lowering.add([*targets, *a, *b], tape.nodes), len(targets)
    places = [x - len(traced.inputs) for x in numbers[:count]]
    traced.program.sums = Sums(places, numbers[count : 2 * count], numbers[2 * count :])
    traced.has_gradient = True


def _block(node: Value, parameters: set[Value]) -> view.Terms[Any] | None:
    """A dot's terms, if one side is all parameters and the other all Values."""
    if view.is_dot(node):
        a, b, bias = view.terms(view.inputs(node))
        for ws, xs in (a, b), (b, a):
            if parameters.issuperset(ws) and float not in map(type, xs):
                return view.Terms(ws, xs, bias)
    return None
