"""The usual slips of a backward pass, each as the change to one expression that would mend it.

A slip is named only if the learner's own code, so changed, gives the true gradient.
"""

import ast
import operator
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ..recording.graph import Edits, Function, Node, in_order, same, unmoved
from ..slips import FACTORS
from .layout import RULES, Activation, Layout, Rule, Spot, operand_trees

TRANSPOSE = "a transpose is missing, or is one too many"
# The smaller the edit, the likelier it is to be the one that was meant.
SMALL, FORMULA, ADDED, VAGUE = range(4)
_OPERATORS: dict[str, tuple[str, Function]] = {
    "add": ("+", np.add),
    "subtract": ("-", np.subtract),
    "multiply": ("*", np.multiply),
    "divide": ("/", np.divide),
    "matmul": ("@", np.matmul),
}
_CONFUSED = {
    "add": ["subtract", "multiply"],
    "subtract": ["add"],
    "divide": ["multiply"],
    "matmul": ["multiply"],
    "multiply": ["divide", "add"],
}


class Repair(NamedTuple):
    """Each time that the spot runs, `function` of some `inputs` takes its place."""

    rank: int
    slip: str
    spot: Spot
    function: Function
    inputs: Sequence[Sequence[Node]]
    text: str | None = None

    @property
    def edits(self) -> Edits:
        edits: Edits = {}
        for uses, extra in zip(self.spot.uses, self.inputs, strict=True):
            for user, k in uses:
                function, inputs = edits.get(user) or (user.function, user.inputs)
                edits[user] = (
                    partial(_with, function, k, self.function, len(inputs)),
                    (*inputs, *extra),
                )
        return edits

    @property
    def mended(self) -> str:
        return self.spot.site.mended(self.spot.trees, self.text) if self.text else ""


def _with(function: Any, k: int, new: Function, count: int, *values: Any) -> Any:
    return function(*values[:k], new(*values[count:]), *values[k + 1 : count])


def scale_slip(ratio: float, rows: int) -> str | None:
    """The slip that makes a gradient so many times too large, if it is a usual one."""
    known, what = dict(FACTORS), f"the factor 1/m, for m = {rows} rows,"
    if rows > 2:
        known |= {rows: f"{what} is missing", 1 / rows: f"{what} is there once too often"}
        known[-rows] = f"the sign is flipped and {what} is missing"
    return next((known[k] for k in known if abs(ratio / k - 1) < 1e-4), None)


def repairs(spot: Spot, layout: Layout, ratio: float) -> Iterator[Repair]:
    """`ratio` is how many times too large the wrong gradient is, if it is that simple."""
    if spot.is_operation:
        yield from _of_operation(spot)
        yield from _of_reduction(spot)
    if not spot.is_operation or spot.sources[0].name in ("same", "transpose"):
        yield from _of_variable(spot, layout)
    if isinstance(spot.trees[0], ast.stmt) or len(spot.trees) == 1:
        yield from _of_factor(spot, layout, ratio)
        for activations in layout.activations_for(spot):
            yield from _of_activation(spot, layout, activations)
    yield from _of_total(spot, layout)


def _enclosed(text: str) -> str:
    """In parentheses, unless it is one word or one call."""
    try:
        is_loose = isinstance(
            ast.parse(text, mode="eval").body, (ast.BinOp, ast.Compare, ast.UnaryOp, ast.IfExp)
        )
    except SyntaxError:
        return text
    return f"({text})" if is_loose else text


def _turned(text: str) -> str:
    return text.removesuffix(".T") if text.endswith(".T") else f"{_enclosed(text)}.T"


def _of_operation(spot: Spot) -> Iterator[Repair]:
    node, tree = spot.sources[0], spot.trees[0]
    inputs = [x.inputs for x in spot.sources]
    texts = [_enclosed(spot.site.text(x)) for x in operand_trees(node) if x]
    repair = partial(Repair, SMALL, spot=spot, inputs=inputs)
    is_statement = isinstance(tree, ast.stmt)
    if node.name in _OPERATORS and len(texts) == len(node.inputs) == 2:
        (left, right), sign = texts, _OPERATORS[node.name][0]
        right = spot.site.text(tree.value) if is_statement else right
        for other in _CONFUSED[node.name]:
            new, function = _OPERATORS[other]
            text = f"{left} {new}{'=' * is_statement} {right}"
            is_sign = {sign, new} == {"+", "-"}
            slip = f"{'the sign is flipped: ' * is_sign}`{sign}` is used where `{new}` belongs"
            yield repair(slip, function=function, text=text)
        if node.name in ("subtract", "divide") and not is_statement:
            function = partial(_reversed, _OPERATORS[node.name][1])
            yield repair(
                "the operands are swapped", function=function, text=f"{right} {sign} {left}"
            )
        for k in (0, 1) if node.name != "matmul" else ():
            what = "term" if sign in "+-" else "factor"
            slip, text = (
                f"the {what} {texts[1 - k]} does not belong here",
                None if is_statement else texts[k],
            )
            if k == 0 or (what == "factor" and sign == "*") or sign == "+":
                yield repair(slip, function=partial(_operand, k), text=text)
        if node.name in ("multiply", "matmul") and all(x.shape for x in node.inputs):
            slip = (
                TRANSPOSE if node.name == "matmul" else "`*` is used where a matrix product belongs"
            )
            for swap, *turns in product((False, True), repeat=3):
                words = [_turned(x) if turn else x for x, turn in zip(texts, turns, strict=True)]
                text = " @ ".join(words[::-1] if swap else words)
                why = "the matrix product is the wrong way round" if swap and sign == "@" else slip
                yield Repair(
                    FORMULA, why, spot, partial(_matrix_product, swap, turns), inputs, text
                )
        if node.name in ("multiply", "matmul") and all(len(x.shape) == 1 for x in node.inputs):
            yield repair(
                "`*` is used where an outer product belongs",
                function=np.outer,
                text=f"np.outer({left}, {right})",
            )
    elif (
        node.name
        in ("clip", "negative", "abs", "power", "square", "maximum", "minimum", "round", "sign")
        and texts
    ):
        what = (
            "the gradient is clipped"
            if node.name in ("clip", "maximum", "minimum")
            else f"{node.name} does not belong here"
        )
        yield repair(what, function=same, text=None if is_statement else texts[0])
    if node.name == "outer" and len(texts) == 2:
        text = f"{spot.site.text(tree.func)}({texts[1]}, {texts[0]})"
        yield repair(TRANSPOSE, function=partial(_reversed, np.outer), text=text)


def _operand(k: int, *values: Any) -> Any:
    return values[k]


def _reversed(function: Function, a: Any, b: Any) -> Any:
    return function(b, a)


def _matrix_product(swap: bool, turns: Sequence[bool], *values: Any) -> Any:
    left, right = (np.transpose(x) if turn else x for x, turn in zip(values, turns, strict=True))
    return right @ left if swap else left @ right


def _of_reduction(spot: Spot) -> Iterator[Repair]:
    node, trees = spot.sources[0], operand_trees(spot.sources[0])
    if node.name not in ("sum", "mean") or not node.inputs[0].shape:
        return
    inputs, call = [x.inputs[:1] for x in spot.sources], spot.trees[0]
    start = f"{spot.site.text(call.func)}({spot.site.text(trees[0]) + ', ' if call.args and trees[0] is call.args[0] else ''}"
    has_axis = any(
        isinstance(x.value, int) and not isinstance(x.value, bool) for x in node.inputs[1:]
    )
    slip = f"a {node.name} runs over the wrong axis"
    if not has_axis:
        slip = f"a {node.name} has no axis, so it runs over every unit as well as every row"
    for axis, keep in product(range(len(node.inputs[0].shape)), (False, True)):
        function = partial(getattr(np, node.name), axis=axis, keepdims=keep)
        text = f"{start}axis={axis}{', keepdims=True' * keep})"
        yield Repair(SMALL, slip, spot, function, inputs, text)


def _of_variable(spot: Spot, layout: Layout) -> Iterator[Repair]:
    sources, is_turned = spot.sources, spot.text.endswith(".T")
    if len(sources[0].shape) == 2:
        yield Repair(
            SMALL, TRANSPOSE, spot, np.transpose, [[x] for x in sources], _turned(spot.text)
        )
    if isinstance(spot.trees[0], ast.Constant):
        return
    times = [uses[0][0].index for uses in spot.uses]
    options: dict[tuple[Any, ...], str | None] = {}
    for activations in layout.activations_for(spot):
        options |= {tuple(each[k] for each in activations): None for k in (1, 2)}
    for text in layout.variables:
        options[tuple(layout.variable(text, spot.site, time) for time in times)] = text
    for nodes, name in options.items():
        for turn in (is_turned, not is_turned)[: 1 + (len(sources[0].shape) == 2)]:
            shapes = [
                x and x.is_float == sources[0].is_float and x.shape[:: -1 if turn else 1]
                for x in nodes
            ]
            if shapes == [x.shape for x in sources] and nodes != tuple(sources):
                slip = _mix_up(sources[0], nodes[0], spot.text, name, layout)
                text = name and (_turned(name) if turn else name)
                yield Repair(
                    SMALL, slip, spot, np.transpose if turn else same, [[x] for x in nodes], text
                )
    if all(x.site and isinstance(x.site.tree, ast.AugAssign) and x.shape for x in sources):
        slip = f"{spot.text} was already changed in place, at {sources[0].site and sources[0].site.where}"
        yield Repair(VAGUE, slip, spot, same, [x.inputs[:1] for x in sources])


def _mix_up(used: Node, meant: Node, text: str, name: str | None, layout: Layout) -> str:
    used, meant = unmoved(used), unmoved(meant)
    for rule, z, a in layout.activations:
        misplaced = f"the derivative of the activation, {rule.name}, is taken at the wrong variable"
        is_factor = any(
            user.name in ("matmul", "outer")
            for user, _ in layout.users[used]
            + [y for x, _ in layout.users[used] for y in layout.users[x]]
            if user in layout.backward
        )
        if (used, meant) == (z, a) and not is_factor:
            return f"{misplaced}: its input, not its output"
        if (used, meant) == (a, z):
            return f"{rule.name} is applied twice: {misplaced}, its output"
    what = "weight" if {used, meant} <= layout.problem.holders else "variable"
    return f"the wrong {what} is used: {name or meant.label or 'another'} belongs where {text} is"


def _of_factor(spot: Spot, layout: Layout, ratio: float) -> Iterator[Repair]:
    own, text = [[x] for x in spot.sources], _enclosed(spot.text)
    number, (user, k) = spot.sources[0].number, spot.uses[0][0]
    if spot.sources[0] not in layout.problem.live:
        if (
            user.name == "divide"
            and k == 1
            and np.isfinite(right := number * ratio)
            and abs(right - layout.rows) < 1e-3
        ):
            slip = f"it is divided by {number:g}, but the batch has m = {layout.rows} rows"
            yield Repair(SMALL, slip, spot, lambda x: layout.rows, own, str(layout.rows))
        return
    if not spot.is_operation:
        return
    is_statement = isinstance(spot.trees[0], ast.stmt)
    for factor in dict.fromkeys([-1, 0.5, 2, layout.rows or 1, 1 / (layout.rows or 1), -0.5, -2]):
        if slip := scale_slip(factor, layout.rows):
            new = {-1: f"-{text}", 0.5: f"2 * {text}", -0.5: f"-2 * {text}"}.get(factor)
            new = new or (f"{text} / {factor}" if abs(factor) > 1 else f"{text} * {layout.rows}")
            yield Repair(
                ADDED,
                slip,
                spot,
                partial(operator.mul, 1 / factor),
                own,
                None if is_statement else new,
            )
    for node, k in layout.constants:
        assert node.site
        sign, function = _OPERATORS[node.name]
        name = node.site.text(operand_trees(node)[k])
        if all(
            np.broadcast_shapes(node.inputs[k].shape, ()) in ((), x.shape) for x in spot.sources
        ):
            slip = f"the forward pass has `{sign} {name}` ({node.site.where}), and the backward pass leaves it out"
            shown = (
                node.site.scope is spot.site.scope
                or name.startswith("self.")
                or not name[0].isalpha()
            )
            new = f"{text} {sign} {_enclosed(name)}" if shown and not is_statement else None
            yield Repair(
                ADDED, slip, spot, function, [[x, node.inputs[k]] for x in spot.sources], new
            )


def _wrong_derivatives(rule: Rule) -> Iterator[tuple[str, Function]]:
    """What learners write for the derivative of an activation, from its input and its output."""
    name, right = rule.name, rule.derivative
    misplaced = f"the derivative of the activation, {name}, is taken at the wrong variable"
    yield f"{misplaced}: its input, not its output", lambda z, a: right(z, z)
    yield (
        f"{name} is applied twice: {misplaced}, its output",
        lambda z, a: right(a, rule.forward(a)),
    )
    yield f"the activation, {name}, stands in for its own derivative", lambda z, a: a
    yield f"the derivative of {name} is multiplied in once too often", lambda z, a: right(z, a) ** 2
    for other in (x for x in RULES[:3] if x is not rule):
        slip = f"the derivative of {other.name} is used for {name}"
        yield slip, other.derivative
        yield slip, lambda z, a, other=other: other.derivative(z, other.forward(z))


def _of_activation(spot: Spot, layout: Layout, activations: list[Activation]) -> Iterator[Repair]:
    rule, z, a = activations[0]
    inputs = [[x, each.z, each.a] for x, each in zip(spot.sources, activations, strict=True)]

    def shaped(function: Function) -> Function:
        return lambda x, z, a: function(x, np.reshape(z, np.shape(x)), np.reshape(a, np.shape(x)))

    if rule.name == "softmax":
        slip = (
            "softmax's Jacobian is taken element by element, but each output depends on every input"
        )
        yield Repair(
            FORMULA, slip, spot, partial(_softmax_backward, int(rule.formula), True), inputs
        )
        slip = "the derivative of the activation, softmax, is missing"
        yield Repair(
            VAGUE, slip, spot, partial(_softmax_backward, int(rule.formula), False), inputs
        )
        return
    names = {
        key: layout.name_for([getattr(each, key) for each in activations], spot) for key in "za"
    }
    if rule.name == "relu":
        names["z"] = names["z"] or names["a"]
    known = all(names[key] for key in names if f"{{{key}}}" in rule.formula)
    formula = (
        rule.formula.format(**names) if known and not isinstance(spot.trees[0], ast.stmt) else None
    )
    now = [layout.values.get(x, x.value) for x in inputs[0]]
    slips = (
        slip
        for slip, wrong in _wrong_derivatives(rule)
        if np.allclose(np.ravel(wrong(*now[1:])), np.ravel(now[0]))
    )
    slip = next(slips, f"this is not the derivative of the activation, {rule.name}")
    yield Repair(
        FORMULA, slip, spot, shaped(lambda x, z, a: rule.derivative(z, a)), inputs, formula
    )
    if spot.is_operation:
        slip = f"the derivative of the activation, {rule.name}, is missing"
        text = (
            formula
            and f"{_enclosed(spot.text)} * {formula if rule.name == 'sigmoid' else f'({formula})'}"
        )
        yield Repair(
            ADDED, slip, spot, shaped(lambda x, z, a: x * rule.derivative(z, a)), inputs, text
        )
        for slip, wrong in _wrong_derivatives(rule) if spot.sources[0].name == "multiply" else ():
            mend = shaped(lambda x, z, a, wrong=wrong: x * rule.derivative(z, a) / wrong(z, a))
            rank = FORMULA if "stands in" in slip else VAGUE
            text = (
                f"{spot.text} * (1 - {names['a']})"
                if formula and rank == FORMULA and rule.name == "sigmoid"
                else None
            )
            yield Repair(rank, slip, spot, mend, inputs, text)


def _softmax_backward(axis: int, undo: bool, x: Any, z: Any, a: Any) -> Any:
    upstream = x / (a * (1 - a)) if undo else x
    return a * (upstream - np.sum(upstream * a, axis, keepdims=True))


def _of_total(spot: Spot, layout: Layout) -> Iterator[Repair]:
    """`g = part` in a loop, or on a second path, throws away what `g` held."""
    statement = spot.site.statement
    if not isinstance(statement, ast.Assign) or spot.trees != [statement.value]:
        return
    inputs = []
    for node in spot.sources:
        inputs.append([node])
        while (node := node.replaced) in layout.problem.live and node not in layout.forward and node.index < inputs[-1][-1].index:
            inputs[-1].append(node)
    if any(len(each) > 1 for each in inputs):
        text = f"{spot.site.text(statement.targets[0])} += {spot.text}"
        slip = "`=` is used where `+=` belongs, so the earlier parts of the gradient are lost"
        yield Repair(
            SMALL, slip, spot._replace(trees=[statement]), lambda *parts: sum(parts), inputs, text
        )
