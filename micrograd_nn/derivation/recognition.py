"""Recognise activations and softmax in a graph, however they were written.

Formulas, pictures, plots, checks and `fit` all ask here, so they agree on what a node is.

>>> z = Value(2.0)
>>> activation(1 / (1 + (-z).exp())) == (ops.sigmoid, z)
True
>>> terms = [z.exp(), Value(3.0).exp()]
>>> total = sum(terms)
>>> ending([term / total for term in terms])
'softmax'
"""

import math
from collections.abc import Container, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import ops
from ..engine import Value
from ..graph import view, walks

ACTIVATIONS = (ops.sigmoid, ops.tanh, ops.relu, ops.leaky_relu, ops.softplus)

_MOST_STEPS, _MOST_BRANCHES = 12, 5  # of an activation that is written out
_MOST_ADDENDS = 1_000_000  # a sum that reuses its own parts can stand for 2**n of them
_ARITHMETIC = {ops.add, ops.sub, ops.mul, ops.div, ops.neg, ops.power}
# Not `detach` or a user's primitive, which may give the same numbers with another derivative.
_INGREDIENTS = _ARITHMETIC | {ops.exp, ops.pow_, ops.log, ops.log1p, ops.maximum, ops.abs_}
_INGREDIENTS |= {ops.where, ops.lt, ops.le, ops.gt, ops.ge}
# The far points tell an activation from a clipped one. A formula may overflow there.
_NEAR, _FAR = (-3.0, -0.5, 0.7, 4.0), (-1e9, -300.0, -30.0, -9.0, 9.0, 30.0, 300.0, 1e9)


class Activation(NamedTuple):
    """A node that equals `op(input)`."""

    op: ops.Op
    input: Value


def inputs_if(op: ops.Op, node: Any) -> tuple[Any, ...]:
    """The node's inputs if this operation made it, or else nothing."""
    return view.inputs(node) if isinstance(node, Value) and view.op(node) is op else ()


def activation(node: Any, stops: Container[Value] = ()) -> Activation | None:
    """The activation that a node is the result of. The search does not look behind `stops`.

    There are many ways to write `1/(1 + exp(-z))`, so a formula is recognised by its numbers.
    """
    if not isinstance(node, Value):
        return None
    if (op := view.op(node)) and op in ACTIVATIONS:
        return Activation(op, view.sources(node)[0])
    steps: list[Value] = []
    frontier, curved = {node}, False
    while len(steps) < _MOST_STEPS and 0 < len(frontier) <= _MOST_BRANCHES:
        step = max(frontier, key=view.created)
        if (op := view.op(step)) not in _INGREDIENTS or (steps and step in stops):
            break
        steps.insert(0, step)
        frontier.remove(step)
        frontier.update(view.sources(step))
        curved |= op not in _ARITHMETIC
        if curved and len(frontier) == 1 and (found := _matching(steps, *frontier)):
            return found
    return None


def _matching(steps: list[Value], z: Value) -> Activation | None:
    """The activation that these steps compute from `z`, which is all that they depend on."""
    recorded = dict(zip(view.inputs(steps[0]), view.numbers(steps[0]), strict=True))[z]
    result = view.data(steps[-1])

    def agrees(op: ops.Op, x: float) -> bool:
        with np.errstate(all="ignore"):
            y = walks.replay(steps, {z: x})[steps[-1]]
        overflowed = x in _FAR and not math.isfinite(y)
        return overflowed or math.isclose(y, op.forward(x), rel_tol=1e-12, abs_tol=1e-15)

    for op in ACTIVATIONS:
        # The recorded numbers rule out most candidates without running anything again.
        differs = math.isfinite(result) and abs(op.forward(recorded) - result) > 1e-6
        if not differs and all(agrees(op, x) for x in _NEAR + _FAR):
            return Activation(op, z)
    return None


def logit(probability: Any) -> Value | None:
    """The z of a node that equals `sigmoid(z)`."""
    found = activation(probability)
    return found.input if found and found.op is ops.sigmoid else None


def _share(node: Any) -> tuple[Any, Any]:
    """The x and total of `exp(x) / total`, `exp(x) * total**-1` or `exp(x - log(total))`."""
    if logarithm := inputs_if(ops.exp, node):
        exponent, log_total = inputs_if(ops.sub, *logarithm) or (None, None)
        return exponent, next(iter(inputs_if(ops.log, log_total)), None)
    term, total = inputs_if(ops.div, node) or (None, None)
    if factors := inputs_if(ops.mul, node):
        base, power = inputs_if(ops.power, factors[1]) or (None, None)
        term, total = factors[0], base if power == -1 else None
    return next(iter(inputs_if(ops.exp, term)), None), total


def exponents(total: Any) -> list[Value]:
    """Each x, if the total is `exp(x) + exp(x) + ...`, and otherwise nothing."""
    pending = [total]
    found: list[Value] = []
    while pending and len(found) < _MOST_ADDENDS:
        node = pending.pop()
        if exponent := inputs_if(ops.exp, node):
            found += exponent
        elif addends := inputs_if(ops.add, node):
            pending += reversed(addends)
        elif operands := inputs_if(ops.dot, node):  # an array's sum has weights of 1
            weights, values, bias = view.terms(operands)
            if any(isinstance(weight, Value) or weight != 1 for weight in weights):
                return []
            pending += bias, *reversed(values)
        elif isinstance(node, Value) or node:  # Python's `sum` starts from 0
            return []
    return [] if pending else found


def unshifted(exponents: Sequence[Value]) -> tuple[list[Any], Any]:
    """The scores, and the one shift that was subtracted from them all, or None."""
    pairs = [inputs_if(ops.sub, x) for x in exponents]
    if all(pairs) and len({shift for _, shift in pairs}) == 1:
        return [score for score, _ in pairs], pairs[0][1]
    return list(exponents), None


def softmax_scores(outputs: Sequence[Any]) -> list[Any] | None:
    """The scores, in the order of the outputs, if the outputs are the whole of one softmax."""
    shares = list(map(_share, outputs))
    if len(shares) < 2 or len({id(total) for _, total in shares}) > 1:
        return None
    given = [exponent for exponent, _ in shares]
    whole = sorted(map(id, given)) == sorted(map(id, exponents(shares[0][1])))
    return unshifted(given)[0] if whole else None


def ending(outputs: Sequence[Any]) -> str | None:
    """The name of the activation, or "softmax", that is the last thing done to all the outputs."""
    if softmax_scores(outputs):
        return "softmax"
    names = {found.op.name if found else None for found in map(activation, outputs)}
    return names.pop() if len(names) == 1 else None
