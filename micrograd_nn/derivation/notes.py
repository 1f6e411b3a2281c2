"""Why a gradient is zero, tiny, nan or inf.

>>> from micrograd_nn.engine import history
>>> x = Value(-1.0, label="x")
>>> notes(Chain(history(x.relu()), x))[0].template
'{} = {} is off, with its input at {}, so no gradient passes through it.'
"""

import math
from collections.abc import Iterator

from .. import ops
from ..engine import Value
from .chain import Chain
from .notation import Note, rounded
from .terms import Term

SATURATED = 0.01  # a squashing function with less slope than this is worth a remark
MOST_NOTES = 3


def notes(chain: Chain) -> list[Note]:
    """Remarks on the first inf or nan, and on the factors that stop the gradient."""
    found = list(_not_finite(chain))
    if not chain.route and chain.wrt is not chain.root:
        if chain.wrt in chain.gradient:
            reason = "{} reaches {} only through a comparison or detach, which pass no gradient."
        else:
            reason = "This {} was never used to compute {}, or only through .data or detach."
        found.append(Note(reason, (chain.name[chain.wrt], chain.name[chain.root])))
    stoppers = list(_stoppers(chain))
    found += [_about(chain, *stopper) for stopper in stoppers[:MOST_NOTES]]
    if more := len(stoppers[MOST_NOTES:]):
        found.append(Note(f"Likewise at {more:,} more, further from the output."))
    return found


def _about(chain: Chain, node: Value, remark: str, *terms: Term) -> Note:
    """A sentence whose subject is the node: its name, if it has one, and how it was made."""
    subject = dict.fromkeys([chain.term(node), chain.definition(node)])
    if not node._rule:
        subject = {chain.name[node]: None}
    return Note(" = ".join(["{}"] * len(subject)) + remark, (*subject, *terms))


def _stoppers(chain: Chain) -> Iterator[tuple[Value, str, float]]:
    """The steps that get a gradient and hand on little or none, nearest the output first."""
    for node in reversed(chain.route):
        if not chain.gradient[node]:
            continue
        steps = list(chain.steps(node))
        index, _, slope = max(steps, key=lambda step: abs(step[2]))
        at, rule = rounded(node._numbers[index]), node._rule
        if rule in (ops.sigmoid, ops.tanh, ops.softplus) and slope < SATURATED:
            passed = "little" if slope else "no"
            yield node, f" is saturated, with its input at {{}}, so {passed} gradient passes.", at
        elif slope:
            continue
        elif rule is ops.relu:
            yield node, " is off, with its input at {}, so no gradient passes through it.", at
        elif rule in (ops.where, ops.maximum, ops.minimum):
            yield node, " chose the other side, so no gradient goes to the one at {}.", at
        else:
            yield node, " has slope 0, with its input at {}, so no gradient passes through it.", at


def _not_finite(chain: Chain) -> Iterator[Note]:
    for node in chain.nodes:
        if not math.isfinite(node._data):
            inputs = [rounded(x) for x in node._numbers[:3]] if node._rule else []
            origin = ", from " + " and ".join(["{}"] * len(inputs)) if 0 < len(inputs) < 3 else ""
            terms = inputs if origin else []
            yield _about(
                chain, node, f" is the first nan or inf: {{}}{origin}.", node._data, *terms
            )
            break
    steep = (
        (node, rounded(node._numbers[index]), slope)
        for node in reversed(chain.route)
        for index, _, slope in chain.steps(node)
        if not math.isfinite(slope)
    )
    if math.isfinite(chain.gradient.get(chain.wrt, 0.0)):
        for node, _, slope in steep:
            yield _about(chain, node, " has slope {}, but a factor of 0 cancels even that.", slope)
            return
    elif math.isfinite(chain.root._data):
        for node, at, slope in steep:
            if chain.gradient[node]:
                yield _about(chain, node, " has slope {}, with its input at {}.", slope, at)
                return
        yield Note("Each slope is finite, but their product overflows.")
