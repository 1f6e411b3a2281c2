"""The script of the stepper: the forward pass, then the backward pass, one box at a time.

Every number and every line of text is made here. The page only shows them.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from ... import ops
from ...core.safe import quietly
from ...derivation.terms import Call, Term, evaluate, mapped, times
from ...derivation.text import POWER, Text, figure, operand, rounded, with_numbers, worked
from ...graph import walks
from ..boxes import Box, Link, Product
from ..cards import OFF
from ..colours import Scale
from ..scene import Scene
from ..text import formula, on_a_card, reading

Step = dict[str, Any]
Line = dict[str, Any]  # its `parts`, the `grad` that it writes on cards, and what a quiz may `ask`

_LONGEST = 200  # characters of a local derivative
_SLACK = 2e-3  # the share of each part that is lost by working to three or four digits
_MOST_SLACK = 0.02  # of the answer


def script(scene: Scene, boxes: list[Box], quiz: bool = False) -> tuple[list[Step], Scale]:
    """The steps, and the colour scale for their gradients. No `.grad` is read or changed."""
    created: dict[Any, int] = {node: i for i, node in enumerate(scene.book.nodes)}
    values = [box for box in boxes if box.node is not None]
    # The products of a dot come before their sum.
    values.sort(key=lambda box: (created[box.node], getattr(box, "position", math.inf)))
    with quietly():
        steps = [*_forward(scene, values, quiz), *_Backward(scene, values, quiz).steps()]
    lines = [line for step in steps for line in step["lines"]]
    scale = Scale(grad for line in lines for grad in line["grad"].values())
    for line in lines:
        line["grad"] = {
            box.id: [figure(g), OFF["fillcolor"] if box.node in scene.off else scale.fill(g)]
            for box, g in line["grad"].items()
        }
    return steps, scale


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
    leaves = {box.id: reading(box.data) for box in values if not box.inputs and not box.hidden}
    onward = "Step forward, or press Last for the first question." if quiz else "Step forward."
    yield _step("start", f"The inputs and parameters are known. {onward}", [], data=leaves)
    for card, covered in _by_card(values):
        off = card.node in scene.off
        title = f"Compute {card.name}." + " It is off, so no gradient will pass through it." * off
        data = {card.id: reading(card.data) + " (off)" * off}
        yield _step("forward", title, [_line(*_computed(box)) for box in covered], card, data=data)


def _computed(box: Box) -> list[str]:
    made, numbers = box.definition(), {str(source.symbol): source.data for source in box.inputs}
    symbols = f"= {formula(made)}" * (not isinstance(box, Product))  # its name says as much

    def named(x: str | float) -> Term:  # so that a long constant is rounded like the rest
        if isinstance(x, str) or rounded(x) == x:
            return x
        numbers[name := f"constant {x!r}"] = x
        return name

    working = Text().write(with_numbers(mapped(named, made), numbers))
    return [box.name, symbols, f"= {working} = {reading(box.data)}"]


class _Backward:
    def __init__(self, scene: Scene, values: list[Box], quiz: bool) -> None:
        self.scene, self.values, self.root, self.quiz = scene, values, values[-1], quiz
        # A probability that the loss never reads is there only for the formulas that mention it.
        self.used = set(walks.upstream([self.root], lambda box: box.inputs))
        self.links = {box: _links(box) if box in self.used else {} for box in values}
        self.uses = Counter(source for links in self.links.values() for source in links)
        self.users: dict[Box, list[Box]] = defaultdict(list)  # those that have added their part
        self.shown = {str(box.symbol): on_a_card(box.data) for box in values}
        self.simplified = scene.book.cross_entropies(scene.names)
        self.grads = dict.fromkeys(values, 0.0) | {self.root: 1.0}

    def steps(self) -> Iterator[Step]:
        root = self.root
        title = (
            f"{root.name} changes one for one with itself. Every other gradient starts at 0, "
            "and turns orange if it is positive or blue if it is negative."
        )
        unasked = (box for box in self.values if not self.quiz or box not in self.used)
        zeros = {box: 0.0 for box in unasked if not box.hidden}
        seed = _line(self._by(root), "= 1") | {"grad": zeros | {root: 1.0}}
        yield _step("backward", title, [seed], node=root.id)
        for card, covered in reversed(list(_by_card(self.values))):
            if card in self.used:
                lines = [self._pass(box, x) for box in reversed(covered) for x in self.links[box]]
                yield _step("backward", self._title(card), lines, card)
        leaves = [box for box in self.values if not box.inputs]
        lines = [_line(self._whole(box), f"= {self.grads[box]!r}") for box in leaves]
        yield _step("done", "These are the gradients that backward() gives.", lines)

    def _title(self, card: Box) -> str:
        if not any(link.derivative for link in self.links[card].values()):
            off = "is off, so it " * (card.node in self.scene.off)
            return f"The gradient stops here: {card.name} {off}has a local derivative of 0."
        why = f" Each of its {self.uses[card]} uses has added its part." * (self.uses[card] > 1)
        return f"The gradient of {card.name} is complete, so it can be passed back.{why}"

    def _by(self, box: Box) -> str:
        return _derivative(self.root, box)

    def _whole(self, box: Box) -> str:
        """The gradient's name, and its `p - y` if it is that of a score in a cross-entropy."""
        if box.node in self.simplified and not isinstance(box, Product):
            return f"{self._by(box)} = {formula(self.simplified[box.node])}"
        return self._by(box)

    def _chain_rule(self, box: Box, source: Box) -> str:
        """A local derivative is marked as direct where other paths join the same two boxes."""
        others = [x for x in self.links[box] if x is not source]
        direct = self.uses[source] > 1 and source in walks.upstream(others, self.links.__getitem__)
        if box is self.root and not direct:  # the local derivative is the gradient itself
            return self._by(source)
        local = _derivative(box, source) + " (direct)" * direct
        return f"{self._by(source)} += {self._by(box)} × {local}"

    def _pass(self, box: Box, source: Box) -> Line:
        """One line of the chain rule. It adds this box's part to the gradient of the source."""
        (derivative, term), grad, users = (
            self.links[box][source],
            self.grads[box],
            self.users[source],
        )
        old, new = self.grads[source], times(derivative, grad)
        self.grads[source] = old + new
        users.append(box)
        complete, notes = len(users) == self.uses[source], []
        if self.uses[source] > 1:
            added = worked(Call(ops.add, ("old", "new")), {"old": old, "new": new})
            notes.append(f"adds up: {added} (part {len(users)} of {self.uses[source]})")
        if complete and self._whole(source) != self._by(source):
            notes.append(f"so {self._whole(source)}")
        rule = f"{self._by(box)} × {_factor(term)}"
        numbers = f"= {figure(grad)} × {operand(derivative)} = {figure(new)}"
        line = _line(self._chain_rule(box, source), f"= {rule}", numbers, ", ".join(notes))
        line["grad"] = {source: old + new}
        if self.quiz and complete:
            earlier = f" The other uses of {source.name} have added {figure(old)}."
            earlier *= len(users) > 1
            line["ask"] = self._marking(source, old, evaluate(term, self.shown)) | {
                "name": self._by(source),
                "given": f"{' '.join(filter(None, _computed(box)))}.{earlier}",
                "hint": f"{self._by(source)} = {f'{figure(old)} + ' * bool(earlier)}{rule}",
            }
        return line

    def _marking(self, source: Box, old: float, by_hand: float) -> dict[str, Any]:
        """What quiz.js needs to work the answer out again from a learner's rounded numbers."""
        answer, users = self.grads[source], self.users[source]
        marking: dict[str, Any] = {"id": source.id, "answer": repr(answer)}
        parts = [(user.id, self.grads[user], self.links[user][source].derivative) for user in users]
        size = abs(old) + abs(answer - old)
        # JSON has no inf. In a finite answer, one can only have been multiplied by 0.
        parts = [
            part if math.isfinite(part[1] * part[2]) else (part[0], 0.0, 0.0) for part in parts
        ]
        if math.isfinite(size):
            # Where parts nearly cancel, their slack would cover any small number of either sign.
            marking["slack"] = min(_SLACK * size, _MOST_SLACK * abs(answer)) + 1e-12 * size
            marking["parts"] = parts
            marking["derivatives"] = list(filter(math.isfinite, [parts[-1][2], by_hand]))
        return marking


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
