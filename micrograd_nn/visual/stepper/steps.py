"""The script of the stepper: the forward pass, then the backward pass, one box at a time.

Every number and every line of text is made here. The page only shows them.

>>> from micrograd_nn import Value
>>> from micrograd_nn.visual.boxes import spell_out
>>> x = Value(3.0, label="x")
>>> scene = Scene(x * x)
>>> script(scene, spell_out(scene))[0][-2]["lines"][0]["parts"]
['∂e/∂x += ∂e/∂e × ∂e/∂x', '= ∂e/∂e × (2*x)', '= 1 × 6 = 6', '']
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from ... import ops
from ...core.safe import quietly
from ...derivation.terms import Call, Term, evaluate, times
from ...derivation.text import POWER, figure, operand, rounded, worked
from ...graph import view, walks
from ..boxes import Box, Link, Product
from ..cards import OFF
from ..colours import Scale
from ..scene import Scene
from ..text import formula

Step = dict[str, Any]
Line = dict[str, Any]  # its `parts`, the `grad` that it writes on cards, and what a quiz may `ask`

_LONGEST = 200  # characters of a local derivative
_SLACK = 2e-3  # the share of each part that is lost by working to three or four digits
_MOST_SLACK = 0.02  # of the answer


def script(scene: Scene, boxes: list[Box], quiz: bool = False) -> tuple[list[Step], Scale]:
    """The steps, and the colour scale for their gradients. No `.grad` is read or changed."""
    values = sorted((box for box in boxes if box.node is not None), key=_age)
    with quietly():
        steps = [*_forward(scene, values, quiz), *_Backward(values, quiz).steps()]
    lines = [line for step in steps for line in step["lines"]]
    scale = Scale(grad for line in lines for grad in line["grad"].values())
    for line in lines:
        line["grad"] = {
            box.id: [figure(g), OFF["fillcolor"] if box.node in scene.off else scale.fill(g)]
            for box, g in line["grad"].items()
        }
    return steps, scale


def _age(box: Box) -> tuple[int, float]:
    """The order in which the values were made: a dot's products, and then their sum."""
    assert box.node is not None
    return view.birth(box.node), box.position if isinstance(box, Product) else math.inf


def _by_card(values: list[Box]) -> Iterator[tuple[Box, list[Box]]]:
    """Each computed box that is shown, with those that its step covers: a neuron's sum too."""
    cards = {source: box for box in values for source in box.inputs if source.hidden}
    computed = [box for box in values if box.inputs]
    for card, covered in groupby(computed, lambda box: cards.get(box, box)):
        yield card, list(covered)


def _step(phase: str, title: str, lines: list[Line], box: Box | None = None, **more: Any) -> Step:
    """`data` is what appears on the cards at this step."""
    sources = [source.id for source in box.shown_inputs()] if box else []
    focus = {"node": box and box.id, "sources": sources}
    return {"phase": phase, "title": title, "lines": lines, "data": {}, **focus, **more}


def _line(*parts: str) -> Line:
    return {"parts": list(parts), "grad": {}}


def _forward(scene: Scene, values: list[Box], quiz: bool) -> Iterator[Step]:
    leaves = {box.id: figure(box.data) for box in values if not box.inputs and not box.hidden}
    onward = "Step forward, or press Last for the first question." if quiz else "Step forward."
    yield _step("start", f"The inputs and parameters are known. {onward}", [], data=leaves)
    for card, covered in _by_card(values):
        off = card.node in scene.off
        title = f"Compute {card.name}." + " It is off, so no gradient will pass through it." * off
        data = {card.id: figure(card.data) + " (off)" * off}
        yield _step("forward", title, [_line(*_computed(box)) for box in covered], card, data=data)


def _computed(box: Box) -> list[str]:
    made, numbers = box.definition(), {str(source.symbol): source.data for source in box.inputs}
    symbols = f"= {formula(made)}" * (not isinstance(box, Product))  # its name says as much
    return [box.name, symbols, f"= {worked(_lifted(made, numbers), numbers)}"]


def _lifted(term: Term, numbers: dict[str, float]) -> Term:
    """The term with its long constants moved into `numbers`, to be rounded like the rest."""
    if isinstance(term, Call):
        return Call(term.op, tuple(_lifted(arg, numbers) for arg in term.args))
    if isinstance(term, str) or rounded(term) == term:
        return term
    numbers[name := f"constant {term!r}"] = term
    return name


class _Backward:
    def __init__(self, values: list[Box], quiz: bool) -> None:
        self.values, self.root, self.quiz = values, values[-1], quiz
        self.links = {box: _links(box) for box in values}
        self.uses = Counter(source for links in self.links.values() for source in links)
        self.parts: dict[Box, list[float]] = defaultdict(list)
        self.shown = {str(box.symbol): rounded(box.data, 4) for box in values}
        self.grads = dict(
            walks.walk_back(
                values,
                1.0,
                lambda box: [(source, link.slope) for source, link in self.links[box].items()],
                lambda _, pairs: sum((times(*pair) for pair in pairs), 0.0),
            )
        )

    def steps(self) -> Iterator[Step]:
        root = self.root
        title = (
            f"{root.name} changes one for one with itself. Every other gradient starts at 0, "
            "and turns orange if it is positive or blue if it is negative."
        )
        zeros = {box: 0.0 for box in self.values if not (box.hidden or self.quiz)}
        seed = _line(self._by(root), "= 1") | {"grad": zeros | {root: 1.0}}
        yield _step("backward", title, [seed], node=root.id)
        for card, covered in reversed(list(_by_card(self.values))):
            why = f" Each of its {self.uses[card]} uses has added its part."
            title = f"The gradient of {card.name} is complete, so it can be passed back."
            lines = [self._pass(box, x) for box in reversed(covered) for x in self.links[box]]
            yield _step("backward", title + why * (self.uses[card] > 1), lines, card)
        leaves = [box for box in self.values if not box.inputs]
        lines = [_line(self._by(box), f"= {self.grads[box]!r}") for box in leaves]
        yield _step("done", "These are the gradients that backward() gives.", lines)

    def _by(self, box: Box) -> str:
        return _derivative(self.root, box)

    def _pass(self, box: Box, source: Box) -> Line:
        """One line of the chain rule."""
        (slope, term), grad, parts = self.links[box][source], self.grads[box], self.parts[source]
        old, new = sum(parts, 0.0), times(slope, grad)
        parts.append(new)
        added = worked(Call(ops.add, ("old", "new")), {"old": old, "new": new})
        rule = f"{self._by(box)} × {_factor(term)}"
        line = _line(
            f"{self._by(source)} += {self._by(box)} × {_derivative(box, source)}",
            f"= {rule}",
            f"= {figure(grad)} × {operand(slope)} = {figure(new)}",
            f"adds up: {added} (part {len(parts)} of {self.uses[source]})"
            * (self.uses[source] > 1),
        )
        line["grad"] = {source: old + new}
        if self.quiz and len(parts) == self.uses[source]:
            earlier = f" The other uses of {source.name} have added {figure(old)}." * (
                len(parts) > 1
            )
            by_hand = rounded(old, 4) + times(rounded(grad, 4), evaluate(term, self.shown))
            line["ask"] = {
                "name": self._by(source),
                "given": f"{' '.join(filter(None, _computed(box)))}.{earlier}",
                "hint": f"{self._by(source)} = {f'{figure(old)} + ' * bool(earlier)}{rule}",
                "answer": repr(old + new),
                "ranges": _ranges(old + new, by_hand, abs(old) + abs(new)),
            }
        return line


def _ranges(answer: float, by_hand: float, parts: float) -> list[list[float]]:
    """Around the answer, and around what the page's rounded numbers give. None for nan or inf."""
    if not math.isfinite(answer + parts):
        return []
    # Where the parts nearly cancel, their slack would cover any small number of either sign.
    slack = min(_SLACK * parts, _MOST_SLACK * abs(answer)) + 1e-12 * parts
    return [[x - slack, x + slack] for x in (answer, by_hand) if math.isfinite(x)]


def _links(box: Box) -> dict[Box, Link]:
    """A link to each input that is a Value, even where nothing passes."""
    nothing = {source: Link(0.0, 0.0) for source in box.inputs if source.node is not None}
    return nothing | box.links() if box.inputs else {}


def _factor(term: Term) -> str:
    text = formula(term, POWER)
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST].rpartition(' ')[0]} …)"


def _derivative(top: Box, bottom: Box) -> str:
    names = (f"({box.name})" if isinstance(box, Product) else box.name for box in (top, bottom))
    return "∂{}/∂{}".format(*names)
