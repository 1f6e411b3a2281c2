"""The usual slips of a backward pass, each with the expression that would mend it.

A slip is named only if the learner's own code, so changed, gives the true gradient. A repair is a
formula, which is both evaluated and shown. In it, `x` is the expression as it stands, `l` and `r`
are its operands, `z` and `a` are an activation's input and output, and `v` is another variable.

>>> scale_slip(0.5, rows=7), scale_slip(7.0, rows=7)
('a factor 2 is missing', 'the factor 1/m, for m = 7 rows, is missing')
"""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from ..recording.graph import MOVES, Edits, Function, Node, descendants, in_order, nearby, unmoved
from ..slips import FACTORS
from .activations import Activation, Activations, wrong_derivatives
from .layout import Layout, Spot, operand_trees
from .steps import SUMS

# The smaller the edit, the likelier it is to be the one that was meant.
PLAIN, SMALL, FORMULA, ADDED, VAGUE = range(5)
TRANSPOSE = "a transpose is missing, or is one too many"
_PRODUCTS = [f"{l} @ {r}" for l in ("l", "l.T") for r in ("r", "r.T")]  # noqa: E741
_REVERSED = [f"{r} @ {l}" for l in ("l", "l.T") for r in ("r", "r.T")]  # noqa: E741
_MATRIX = [*_PRODUCTS, *_REVERSED, "l[:, None] * r"]
_SIGNS = ("l + r", "l - r")
_AXES = [f"l, axis={k}{keep}" for k in (0, 1, -1) for keep in ("", ", keepdims=True")]
_AXIS = "has no axis, or the wrong one, so it does not run over the examples alone"
_CLIPPED = {"the gradient is clipped": ["l"]}
# fmt: off
OF_OPERATIONS = {
    "add":      {"the sign is flipped: `+` is used where `-` belongs": ["l - r"],
                 "`+` is used where `*` belongs": ["l * r"],
                 "the term {r} does not belong here": ["l"],
                 "the term {l} does not belong here": ["r"]},
    "subtract": {"the sign is flipped": ["r - l"],
                 "the sign is flipped: `-` is used where `+` belongs": ["l + r"],
                 "the term {r} does not belong here": ["l"]},
    "multiply": {"`*` is used where `/` belongs": ["l / r"],
                 "`*` is used where `+` belongs": ["l + r"],
                 "the factor {r} does not belong here": ["l"],
                 "the factor {l} does not belong here": ["r"],
                 "`*` is used where a matrix product belongs": _MATRIX},
    "divide":   {"`/` is used where `*` belongs": ["l * r"],
                 "the division by {r} does not belong here": ["l"]},
    "matmul":   {"`@` is used where `*` belongs": ["l * r"],
                 TRANSPOSE: ["x.T", "l.T @ r.T"],
                 "the matrix product is the wrong way round": _REVERSED},
    "outer":    {TRANSPOSE: ["np.outer(r, l)"]},
    "negative": {"the sign is flipped": ["l"]},
    "power":    {"the power does not belong here": ["l"]},
    "abs":      {"the absolute value does not belong here": ["l"]},
    "sum":      {f"a sum {_AXIS}": ["l", *(f"np.sum({axis})" for axis in _AXES)],
                 "a sum is used where a mean belongs": [f"np.mean({axis})" for axis in _AXES]},
    "mean":     {f"a mean {_AXIS}": ["l", *(f"np.mean({axis})" for axis in _AXES)],
                 "a mean is used where a sum belongs": [f"np.sum({axis})" for axis in _AXES]},
    "clip": _CLIPPED, "maximum": _CLIPPED, "minimum": _CLIPPED,
}
SCALINGS = {-1: "-x", 0.5: "2 * x", 2: "x / 2", -0.5: "-2 * x", -2: "-x / 2"}
# fmt: on
_NAMES = re.compile(r"\b[xlrzav]\b")


class Term(NamedTuple):
    """What a letter stands for each time that a spot runs, and its name there if it has one."""

    nodes: Sequence[Node]
    text: str | None


class Repair(NamedTuple):
    rank: int
    slip: str
    spot: Spot
    formula: str
    terms: Mapping[str, Term]

    def value(self, turn: int) -> tuple[Function, list[Node]]:
        """What takes the spot's place this time: a function, and its inputs."""
        names = sorted({*_NAMES.findall(self.formula)})
        return compiled(self.formula, ", ".join(names)), [self.terms[x].nodes[turn] for x in names]

    def edits(self, earlier: Edits) -> Edits:
        edits: Edits = {}
        for turn, uses in enumerate(self.spot.uses):
            new, extra = self.value(turn)
            for user, k in uses:
                old, inputs = edits.get(user) or earlier.get(user) or (user.function, user.inputs)
                edits[user] = partial(_with, old, k, new, len(inputs)), (*inputs, *extra)
        return edits

    @property
    def mended(self) -> str:
        if not all(self.terms[name].text for name in _NAMES.findall(self.formula)):
            return ""
        text = _NAMES.sub(lambda name: f"({self.terms[name[0]].text})", self.formula)
        return self.spot.site.mended(self.spot.trees, text)


@cache
def compiled(formula: str, names: str) -> Function:
    """Formulas come from the tables here, and never from the learner's text."""
    function: Function = eval(f"lambda {names}: {formula}", {"np": np})
    return function


def _with(function: Any, k: int, new: Function, count: int, *values: Any) -> Any:
    return function(*values[:k], new(*values[count:]), *values[k + 1 : count])


def scale_slip(ratio: float, rows: int) -> str | None:
    """The slip that makes a gradient so many times too large, if it is a usual one."""
    known, what = dict(FACTORS), f"the factor 1/m, for m = {rows} rows,"
    if rows > 2:
        known |= {rows: f"{what} is missing", 1 / rows: f"{what} is there once too often"}
        known[-rows] = f"the sign is flipped and {what} is missing"
    return next((known[k] for k in known if abs(ratio / k - 1) < 1e-4), None)


def repairs(spot: Spot, layout: Layout, activations: Activations) -> Iterator[Repair]:
    terms = {"x": Term(spot.sources, spot.text)}
    first, guesses = spot.sources[0], activations.guesses(spot)
    is_update = any(spot.site is weight.site for weight in layout.problem.weights)
    if spot.is_operation:
        for k, (name, tree) in enumerate(zip("lr", operand_trees(first), strict=False)):
            terms[name] = Term([x.inputs[k] for x in spot.sources], tree and spot.site.text(tree))
        for slip, formulas in OF_OPERATIONS.get(first.name, {}).items():
            slip = slip.format(**{name: terms[name].text if name in terms else "" for name in "lr"})
            for formula in formulas:
                if {*_NAMES.findall(formula)} <= {*terms} and (formula in _SIGNS or not is_update):
                    yield Repair(FORMULA if ".T" in formula else SMALL, slip, spot, formula, terms)
        if is_update:  # whose weight has been taken out, so that only its sign can be changed
            return
        yield from _of_total(spot, layout)
    elif not (is_update and spot.site.operands[0] in spot.trees):
        yield from _of_variable(spot, layout, activations, guesses)
    if spot.is_operation or spot.is_whole:
        yield from _of_factor(spot, layout, terms)
    for guess in guesses if len(spot.trees) == 1 else ():
        yield from _of_activation(spot, layout, guess, terms)


def _of_variable(
    spot: Spot, layout: Layout, activations: Activations, guesses: list[list[Activation]]
) -> Iterator[Repair]:
    sources, first = spot.sources, spot.sources[0]

    def repair(slip: str, formula: str, nodes: Any, text: str | None, rank: int = SMALL) -> Repair:
        return Repair(rank, slip, spot, formula, {"v": Term(nodes, text)})

    if len(first.shape) == 2:
        yield repair(TRANSPOSE, "v.T", sources, spot.text)
    if first.size == 1 and first not in layout.problem.live and layout.rows > 2:
        slip = f"{spot.text} is used where the number of rows, m = {layout.rows}, belongs"
        yield repair(slip, str(layout.rows), sources, None, FORMULA)
    options: dict[Any, Any] = {
        tuple(each[k] for each in guess): None for guess in guesses for k in (1, 2)
    }
    for nodes, name in (options | layout.alternatives(spot)).items():
        if nodes != tuple(sources) and not isinstance(spot.trees[0], ast.Constant):
            used, meant = unmoved(first), unmoved(nodes[0])
            what = "weight" if {used, meant} <= layout.problem.holders else "variable"
            right = name or meant.label or "another"
            slip = f"the wrong {what} is used: {right} belongs where {spot.text} is"
            is_input = spot.uses[0][0][0].name in ("matmul", "outer", "transpose")
            slip = slip if is_input else activations.mix_up(used, meant) or slip
            for formula, turn in ("v", 1), ("v.T", -1):
                if all(
                    _fills(x.shape[::turn], old.shape)
                    for x, old in zip(nodes, sources, strict=True)
                ):
                    yield repair(slip, formula, nodes, name, SMALL if turn == 1 else FORMULA)


def _fills(shape: tuple[int, ...], old: tuple[int, ...]) -> bool:
    """A wrong variable has the right one's shape, or is quietly broadcast to it."""
    return len(shape) == len(old) and all(n in (1, m) for m, n in zip(shape, old, strict=True))


def early_updates(layout: Layout, own: set[Node]) -> Iterator[Repair]:
    """The repair for weights that were updated before these nodes were computed from them."""
    sums = (x for x in in_order(layout.backward) if x.name in SUMS and x.site)
    updates = [x for x in sums if unmoved(x.inputs[0]) in layout.problem.holders]
    readers = descendants(updates, in_order(own)) - {*updates}
    if reader := next((x for x in in_order(readers) if x.name not in MOVES and x.site), None):
        site = next(x for x in nearby(reader, 9, own) + updates if x in updates).path[-1]
        uses = [[use for use in layout.users[x] if use[0].name not in SUMS] for x in updates]
        slip = (
            f"{site.text(site.operands[0])} was already updated ({site.where}) when the backward "
            "pass used it. Compute every gradient first, and then update"
        )
        spot = Spot(reader.path[-1], [], updates, uses, False)
        yield Repair(PLAIN, slip, spot, "v", {"v": Term([x.inputs[0] for x in updates], None)})


def _of_factor(spot: Spot, layout: Layout, terms: dict[str, Term]) -> Iterator[Repair]:
    rows, name = layout.rows or 1, layout.name_of_rows(spot)
    for ratio, formula in (
        SCALINGS | {rows: "x / v", 1 / rows: "x * v"} if rows > 2 else SCALINGS
    ).items():
        count = Term([Node(rows)] * len(spot.sources), name)
        yield Repair(ADDED, scale_slip(ratio, rows) or "", spot, formula, terms | {"v": count})
    for nodes, text in layout.alternatives(spot).items():
        if nodes[0].shape in ((), spot.sources[0].shape) and spot.is_whole:
            term = Term(nodes, text)
            yield Repair(VAGUE, f"the factor {text} is missing", spot, "x * v", terms | {"v": term})
    for node, k in layout.constants:
        site, constant = node.path[-1], node.inputs[k]
        if constant.shape in ((), spot.sources[0].shape):
            sign, text = "*" if node.name == "multiply" else "/", site.text(operand_trees(node)[k])
            slip = f"the backward pass leaves out the forward pass's `{sign} {text}` ({site.where})"
            shown = text if site.scope is spot.site.scope or text.startswith("self.") else None
            term = Term([constant] * len(spot.sources), shown)
            yield Repair(ADDED, slip, spot, f"x {sign} v", terms | {"v": term})


def _of_activation(
    spot: Spot, layout: Layout, guess: list[Activation], terms: dict[str, Term]
) -> Iterator[Repair]:
    (name, _, formula), *ends = guess[0]
    for k, letter in enumerate("za", 1):
        nodes: Any = tuple(each[k] for each in guess)
        terms = terms | {letter: Term(nodes, layout.alternatives(spot).get(nodes))}
    missing = f"the derivative of the activation, {name}, is missing"
    if name == "softmax":
        slip = (
            "softmax's Jacobian is taken element by element, but each output depends on every input"
        )
        yield Repair(FORMULA, slip, spot, formula.replace("(x", "(x / (a * (1 - a))"), terms)
        yield Repair(VAGUE, missing, spot, formula, terms)
        return
    x, z, a = (layout.values.get(node, node.value) for node in (spot.sources[0], *ends))
    wrong = list(wrong_derivatives(guess[0].rule))
    seen = (slip for slip, each in wrong if np.allclose(compiled(each, "z, a")(z, a), x))
    slip = next(seen, f"this is not the derivative of the activation, {name}")
    yield Repair(FORMULA, slip, spot, formula, terms)
    if spot.is_operation:
        yield Repair(ADDED, missing, spot, f"x * ({formula})", terms)
    if spot.is_operation and spot.sources[0].name == "multiply":
        hidden = terms | {"x": Term(spot.sources, None)}  # such a line is better written afresh
        yield from (
            Repair(VAGUE, slip, spot, f"x * ({formula}) / ({each})", hidden) for slip, each in wrong
        )


def _of_total(spot: Spot, layout: Layout) -> Iterator[Repair]:
    """`g = part` in a loop, or on a second path, throws away what `g` held."""
    statement = spot.site.statement
    if isinstance(statement, ast.Assign) and spot.is_whole:
        lost = [layout.overwritten(node) for node in spot.sources]
        if any(each.inputs for each in lost):
            terms = {
                "x": Term(spot.sources, spot.text),
                "v": Term(lost, spot.site.text(statement.targets[0])),
            }
            slip = "`=` is used where `+=` belongs, so the earlier parts of the gradient are lost"
            yield Repair(SMALL, slip, spot._replace(trees=[statement]), "v + x", terms)
