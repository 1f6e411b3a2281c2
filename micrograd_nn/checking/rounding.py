"""How far honest work can drift when each step is rounded to a few digits.

The learner's working is itself a graph: the forward pass, and then the chain rule. Its gradient by
each step says how much of that step's rounding reaches the answer. So an answer that rests on
`1 - 0.9987` gets more room than one that does not.

>>> x = Value(0.99871)
>>> f"{allowance(value_working(history(1 - x)), digits=4):.1g}"
'5e-05'
"""

import math
from collections.abc import Iterator
from functools import reduce
from typing import Any

from .. import ops
from ..derivation.folding import Routes
from ..derivation.terms import pairs
from ..derivation.text import rounded
from ..engine import Value, history
from ..graph import view, walks

DEVIATIONS = 4  # many small roundings hardly ever add up to more than this many standard ones


def unit(digits: int) -> float:
    """The most that one rounding can change a number, relative to its size."""
    return 5.001 * 10.0**-digits


def agrees(claimed: float, right: float, digits: int) -> bool:
    """Whether this is the right number, rounded once to so many digits."""
    if not math.isfinite(right):
        return claimed == right or (math.isnan(claimed) and math.isnan(right))
    return abs(claimed - right) <= unit(digits) * abs(right)


def allowance(working: Value, digits: int, decimals: bool = False) -> float:
    """How far off it can be, if each step keeps so many digits, or perhaps so many `decimals`."""
    room = _drift(working, digits, decimals=False)
    if not decimals:
        return room
    # Nobody rounds a small number away and then multiplies it up again, so this room has a limit.
    limit = 3 * 10.0**-digits + 10.0 ** (-digits / 2) * abs(view.data(working))
    return max(room, min(_drift(working, digits, decimals=True), limit))


def value_working(nodes: list[Value]) -> Value:
    """For the forward value of the last of these nodes."""
    return _replay(nodes)[nodes[-1]]


def derivative_working(routes: Routes, direct: bool = False) -> Value:
    """For the root's derivative; if `direct`, over the routes with no named node on them."""
    if not routes.between:
        return Value(0.0)
    copies = _replay(routes.nodes)

    def links(node: Value) -> Iterator[tuple[Value, Any]]:
        if node is routes.wrt or (direct and node in routes.named and node is not routes.root):
            return
        twin = routes.seen_as(node)
        if (op := view.op(twin)) and op in ops.BUILT_IN:
            derivatives = op.partials(copies[node], *(copies.get(x, x) for x in view.inputs(twin)))
        else:  # a primitive need not have a second derivative
            derivatives = list(map(Value, view.derivatives(twin)))
        for position, source, _ in routes.steps(node):
            yield source, derivatives[position]

    def total(node: Value, parts: list[tuple[Any, Any]]) -> Any:
        return sum((derivative * gradient for derivative, gradient in parts), Value(0.0))

    nodes = [routes.wrt, *routes.between]
    gradient: dict[Value, Value] = dict(walks.walk_back(nodes, 1.0, links, total))
    return gradient[routes.wrt]


def _replay(nodes: list[Value]) -> dict[Any, Value]:
    """The recorded pass as it is done by hand. Constants are rounded too, so they get nodes."""
    numbers, copies = view.recorded(nodes), dict[Any, Value]()
    for node in nodes:
        op, inputs = view.op(node), view.inputs(node)
        copies |= {x: Value(x) for x in inputs if type(x) is float and x not in copies}
        given: Any = tuple(copies[x] for x in inputs)
        if view.is_dot(node):
            copies[node] = reduce(ops.add, [*(ops.mul(*pair) for pair in pairs(given)), given[-1]])
        else:
            copies[node] = op(*given) if op else Value(numbers[node])
    return copies


def _drift(answer: Value, digits: int, decimals: bool) -> float:
    errors = []
    for node, derivative in walks.gradients(history(answer)).items():
        size = abs(view.data(node))
        if size and math.isfinite(size * derivative):
            errors.append(
                1e-12 * size * abs(derivative)
            )  # what terms that cancel leave, even in floats
            # A number that is short already, or is only passed on, is not rounded again.
            short = round(size, digits) if decimals else rounded(size, digits)
            if short != size and size not in map(abs, view.numbers(node)):
                scale = 0.1 if decimals else 10.0 ** math.floor(math.log10(size))
                errors.append(unit(digits) * scale * abs(derivative))
    deviation = math.hypot(*errors) / math.sqrt(3)  # of uniform errors
    return min(sum(errors), DEVIATIONS * deviation)
