"""What kind of numbers a model gives, read from the graph of one row's outputs.

>>> ending([Value(0.0).sigmoid()]), is_unbounded(2 * Value(0.0))
('sigmoid', True)
"""

from collections.abc import Sequence
from typing import Any

from .. import ops
from ..engine import Value
from ..graph import view, walks

# Through these alone, a change of weights can carry a number anywhere.
_UNBOUNDED = {ops.add, ops.sub, ops.mul, ops.neg, ops.dot, ops.relu, ops.leaky_relu, ops.softplus}


def made_by(x: Any, op: ops.Op) -> bool:
    return isinstance(x, Value) and view.op(x) is op


def ending(outputs: list[Any]) -> str | None:
    """ "sigmoid", "tanh" or "softmax", if that is the last thing done to all the outputs."""
    for op in ops.sigmoid, ops.tanh:
        if all(made_by(x, op) for x in outputs):
            return op.name
    # Either exp(z - log(total)) or exp(z) / total, where the total is of just those terms.
    if all(made_by(x, ops.exp) and made_by(view.inputs(x)[0], ops.sub) for x in outputs):
        terms, logs = zip(*(view.inputs(view.inputs(x)[0]) for x in outputs), strict=True)
        if all(x is logs[0] for x in logs) and made_by(logs[0], ops.log):
            added = _addends(view.inputs(logs[0])[0])
            if all(made_by(x, ops.exp) for x in added):
                return _softmax_if(terms, [view.inputs(x)[0] for x in added])
    if all(made_by(x, ops.div) and made_by(view.inputs(x)[0], ops.exp) for x in outputs):
        terms, totals = zip(*(view.inputs(x) for x in outputs), strict=True)
        if all(x is totals[0] for x in totals):
            return _softmax_if(terms, _addends(totals[0]))
    return None


def _softmax_if(terms: Sequence[Any], added: Sequence[Any]) -> str | None:
    return (
        "softmax" if len(terms) > 1 and sorted(map(id, terms)) == sorted(map(id, added)) else None
    )


def _addends(total: Any) -> list[Any]:
    pending = [total]
    found: list[Any] = []
    while pending and len(found) < 100_000:  # a sum that reuses its parts can be vast
        if made_by(x := pending.pop(), ops.add):
            pending += view.inputs(x)
        elif isinstance(x, Value) or x:
            found.append(x)
    return found


def is_unbounded(output: Any) -> bool:
    """Whether a weight or an input reaches it through nothing that squashes."""
    if not isinstance(output, Value):
        return False
    nodes = walks.upstream([output], lambda x: view.sources(x) if view.op(x) in _UNBOUNDED else ())
    return any(not view.inputs(node) for node in nodes[1:])
