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
from .terms import Call, Term

SATURATED = 0.01  # a squashing function with less slope than this is worth a remark
MOST_NOTES = 3
_PRODUCTS = (ops.mul, ops.dot, ops.chain)
_SQUASHES = (ops.sigmoid, ops.tanh, ops.softplus)


def notes(chain: Chain) -> list[Note]:
    """Remarks on the first inf or nan, and on the factors that stop the gradient."""
    found = list(_not_finite(chain))
    if not chain.route and chain.wrt is not chain.root:
        if chain.wrt in chain.gradient:
            reason = "{} reaches {} only through a comparison, detach or a branch not taken."
        else:
            reason = "This {} was never used to compute {}, or only through .data or detach."
        found.append(Note(reason, (chain.name[chain.wrt], chain.name[chain.root])))
    stoppers = list(_stoppers(chain))
    found += [_stopped(chain, *stopper) for stopper in stoppers[:MOST_NOTES]]
    if more := len(stoppers[MOST_NOTES:]):
        found.append(Note(f"Likewise at {more:,} more, further from the output."))
    return found


def _about(chain: Chain, node: Value, remark: str, *terms: Term) -> Note:
    """A sentence whose subject is the node: its name, if it has one, and how it was made."""
    name = chain.name[node]
    subject: list[Term] = [name] * (not node._rule or chain.term(node) == name)
    if node._rule:
        made = chain.definition(node)
        # Tidied, x**0 would be only "1", which nobody could find in their program.
        tidied_away = not isinstance(made, Call) and node._rule not in _PRODUCTS
        subject.append(Call(node._rule, tuple(chain.operands(node))) if tidied_away else made)
    return Note(" = ".join(["{}"] * len(subject)) + remark, (*subject, *terms))


def _stoppers(chain: Chain) -> Iterator[tuple[Value, int, float]]:
    """The steps that get a gradient and hand on little or none, nearest the output first.

    Each comes with the position of its steepest input, and the slope by that.
    """
    for node in reversed(chain.route):
        if chain.gradient[node]:
            index, _, slope = max(chain.steps(node), key=lambda step: abs(step[2]))
            if not slope or (node._rule in _SQUASHES and slope < SATURATED):
                yield node, index, slope


def _stopped(chain: Chain, node: Value, index: int, slope: float) -> Note:
    rule = node._rule
    if rule in _PRODUCTS:
        operands = chain.operands(node)
        half = len(operands) // 2
        partner = operands[(index + half) % (2 * half)]
        zero = "{}" if isinstance(partner, float) else "{}, which is 0"
        remark = f"{{}} is multiplied by {zero}, so no gradient passes that way."
        return Note(remark, (operands[index], partner))
    if rule in _SQUASHES:
        passed = "little" if slope else "no"
        remark = f" is saturated, with its input at {{}}, so {passed} gradient passes."
    elif rule is ops.relu:
        remark = " is off, with its input at {}, so no gradient passes through it."
    elif rule in (ops.where, ops.maximum, ops.minimum):
        remark = " chose the other side, so no gradient goes to the one at {}."
    else:
        remark = " has slope 0, with its input at {}, so no gradient passes through it."
    return _about(chain, node, remark, rounded(node._numbers[index]))


def _not_finite(chain: Chain) -> Iterator[Note]:
    for node in chain.nodes:
        if not math.isfinite(node._data):
            inputs = [rounded(x) for x in node._numbers] if len(node._numbers) < 3 else []
            origin = ", from " + " and ".join(["{}"] * len(inputs)) if inputs else ""
            remark = f" is the first nan or inf: {{}}{origin}."
            yield _about(chain, node, remark, node._data, *inputs)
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
