"""Say why a step gave inf or nan, by taking it again on plain Values.

>>> _written(Value(4.0).sqrt())
'sqrt(4)'
"""

import math
from collections.abc import Sequence

import numpy as np

from .. import ops
from ..calculus.transforms import differentiating
from ..derivation.terms import Call
from ..derivation.text import Text, rounded
from ..engine import Value, history
from ..graph import view, walks
from ..graph.tape import InputValue
from .objective import Objective

_HUGE = 1e100  # a number this large comes from an overflow in the making, not from a formula


def cause(objective: Objective, rows: dict[int, list[float]], learning_rate: float | None) -> str:
    """`rows` are the failed batch, by their numbers. `learning_rate` is None before any step."""
    overflow = "the data or the starting weights are too large: scale them with Normalization"
    if learning_rate is not None:
        overflow = (
            f"the learning rate ({learning_rate:g}) is too high, or the inputs need Normalization"
        )
    for number, row in rows.items():
        with np.errstate(all="ignore"), differentiating():
            loss = objective.penalised(list(map(InputValue, row)))[0]
            found = isinstance(loss, Value) and (_bad_number(loss) or _bad_derivative(loss))
        if not found:
            continue
        node, what = found
        if view.op(node) is ops.exp or not all(abs(x) < _HUGE for x in view.numbers(node)):
            return f"on row {number}, {what}. Most likely {overflow}"
        advice = f"In the model or the loss, keep {_domain(view.op(node))}"
        if view.op(node) is ops.log:
            advice += (
                ". A probability can round to 0 or 1: the cross-entropies of mn.losses stay "
                "exact there, after a sigmoid or softmax or with from_logits=True"
            )
        return f"on row {number}, {what}. {advice}"
    return f"the step overflowed. Most likely {overflow}"


def _bad_number(loss: Value) -> tuple[Value, str] | None:
    """The first operation whose inf or nan reached the loss."""
    if math.isfinite(loss.data):
        return None

    def bad_sources(node: Value) -> list[Value]:
        sources = view.taken(node) if view.op(node) is ops.where else view.sources(node)
        return [x for x in sources if not math.isfinite(x.data)]

    first = min(walks.upstream([loss], bad_sources), key=view.created)
    return first, f"{_written(first)} gave {first.data}"


def _bad_derivative(loss: Value) -> tuple[Value, str] | None:
    """The first operation, going backward, that handed on inf or nan towards a weight."""
    nodes = history(loss)
    grads = walks.gradients(nodes)
    weights = (node for node in nodes if not view.inputs(node) and type(node) is not InputValue)

    def if_spoilt(node: Value) -> Sequence[Value]:
        return () if math.isfinite(grads[node]) else view.sources(node)

    # The weights with such a gradient, and the ways to them.
    spoilt = walks.downstream(nodes, (w for w in weights if not math.isfinite(grads[w])), if_spoilt)
    for node in reversed(nodes):
        if grads[node] and not spoilt.isdisjoint(view.inputs(node)):
            return node, f"the derivative of {_written(node)} is not finite"
    return None


def _written(node: Value) -> str:
    op, numbers = view.op(node), tuple(rounded(x, 4) for x in view.numbers(node))
    if op and len(numbers) < 4 and op is not ops.dot:
        return Text().call(op, numbers)[0] if op is ops.where else Text().write(Call(op, numbers))
    return node.label or ("a weighted sum" if op is ops.dot else view.name(node) or "a number")


def _domain(op: ops.Op | None) -> str:
    low, high = op.domain if op else (-math.inf, math.inf)
    if low == -math.inf:
        return "that operation within its domain"
    return f"its input above {low}" if high == math.inf else f"its input between {low} and {high}"
