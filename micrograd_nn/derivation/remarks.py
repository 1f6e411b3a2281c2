"""Why a gradient is zero, tiny, nan or inf."""

import math
from collections.abc import Iterator
from itertools import islice

from .. import ops
from ..engine import Value
from ..graph import view, walks
from .folding import Routes
from .terms import Call, Term, arguments
from .text import TOTAL, Sentence, rounded

SATURATED = 0.01  # a squashing function with a smaller derivative is worth a remark
MOST_REMARKS = 3
_PRODUCTS = (ops.mul, ops.dot, ops.chain)


def remarks(routes: Routes) -> list[Sentence]:
    """Remarks on the first inf or nan, and on the factors that stop the gradient."""
    found = list(_not_finite(routes))
    if not routes.between and routes.wrt is not routes.root:
        if routes.wrt in routes.gradient:
            reason = (
                "{} reaches {} only through a comparison, rounding, detach or a branch not taken."
            )
        elif routes.root in walks.upstream([routes.wrt]):
            reason = "The second argument, {}, is computed from the first, {}."
            reason += " Give the result first: explain(result, input)."
        else:
            reason = "This {} was never used to compute {}, or only through .data or detach."
        found.append(Sentence(reason, (routes.name[routes.wrt], routes.name[routes.root])))
    found += islice(_cancelled(routes), MOST_REMARKS)
    stoppers = list(_stoppers(routes))
    found += [_stopped(routes, *stopper) for stopper in stoppers[:MOST_REMARKS]]
    if more := len(stoppers[MOST_REMARKS:]):
        found.append(Sentence(f"Likewise at {more:,} more, further from the output."))
    return found


def _cancelled(routes: Routes) -> Iterator[Sentence]:
    """The `p - y` that the factors of a softmax and a cross-entropy multiply out to."""
    if any(node in routes.book.softmaxes for node in routes.stops[1:-1]):
        simplified = routes.book.cross_entropies(routes.name).items()
        # Only a few are shown, so the right class's `p - 1` goes before each plain `p`.
        for score, formula in sorted(simplified, key=lambda x: not arguments(x[1], ops.add)):
            if score in routes.links:
                derivative = Call(TOTAL, (routes.name[routes.root], routes.name[score]))
                yield Sentence("Softmax and its log simplify to {} = {}.", (derivative, formula))


def _about(routes: Routes, node: Value, remark: str, *terms: Term) -> Sentence:
    """A sentence whose subject is the node: its name, if it has one, and how it was made."""
    name = routes.name[node]
    subject: list[Term] = [name] * (not view.op(node) or routes.term(node) == name)
    if op := view.op(node):
        made = routes.shortened(routes.definition(node))
        # Tidied, x**0 would be only "1", which nobody could find in their program.
        tidied_away = not isinstance(made, Call) and op not in _PRODUCTS
        subject.append(Call(op, tuple(routes.operands(node))) if tidied_away else made)
    return Sentence(" = ".join(["{}"] * len(subject)) + remark, (*subject, *terms))


def _stoppers(routes: Routes) -> Iterator[tuple[Value, int, float]]:
    """The steps that get a gradient and hand on little or none, nearest the output first.

    Each comes with the position of its steepest input, and the derivative with respect to that.
    """
    for node in reversed(routes.between):
        if routes.gradient[node]:
            index, _, derivative = max(routes.steps(node), key=lambda step: abs(step.derivative))
            if not derivative or (_squashes(routes.seen_as(node)) and abs(derivative) < SATURATED):
                yield node, index, derivative


def _squashes(node: Value) -> bool:
    op = view.op(node)
    return bool(op and op.kind == "squash")


def _stopped(routes: Routes, node: Value, index: int, derivative: float) -> Sentence:
    twin = routes.seen_as(node)
    rule = view.op(twin)
    if rule in _PRODUCTS:
        operands = routes.operands(node)
        weights, values, _ = view.terms([*operands, 0.0] if rule is ops.mul else operands)
        partner = [*values, *weights][index]
        zero = "{}" if isinstance(partner, float) else "{}, which is 0"
        remark = f"{{}} is multiplied by {zero}, so no gradient passes that way."
        return Sentence(remark, (operands[index], partner))
    if _squashes(twin):
        passed = "little" if derivative else "no"
        remark = f" is saturated, with its input at {{}}, so {passed} gradient passes."
    elif rule is ops.relu:
        remark = " is off, with its input at {}, so no gradient passes through it."
    elif rule in (ops.maximum, ops.minimum):
        remark = " chose the other side, so no gradient goes to the one at {}."
    else:
        remark = " has derivative 0, with its input at {}, so no gradient passes through it."
    return _about(routes, node, remark, rounded(view.numbers(twin)[index]))


def _not_finite(routes: Routes) -> Iterator[Sentence]:
    for node in routes.nodes:
        if not math.isfinite(view.data(node)):
            inputs = [rounded(x) for x in view.numbers(node)] if len(view.numbers(node)) < 3 else []
            origin = ", from " + " and ".join(["{}"] * len(inputs)) if inputs else ""
            remark = f" is the first nan or inf: {{}}{origin}."
            yield _about(routes, node, remark, view.data(node), *inputs)
            break
    steep = (
        (node, rounded(view.numbers(node)[index]), derivative)
        for node in reversed(routes.between)
        for index, _, derivative in routes.steps(node)
        if not math.isfinite(derivative)
    )
    if math.isfinite(routes.gradient.get(routes.wrt, 0.0)):
        for node, _, derivative in steep:
            yield _about(
                routes, node, " has derivative {}, but a factor of 0 cancels it.", derivative
            )
            return
    elif math.isfinite(view.data(routes.root)):
        for node, at, derivative in steep:
            if routes.gradient[node]:
                yield _about(
                    routes, node, " has derivative {}, with its input at {}.", derivative, at
                )
                return
        yield Sentence("Each local derivative is finite, but their product overflows.")
