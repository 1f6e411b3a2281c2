"""The script of the stepper: the forward pass, then the backward pass, one node at a time.

Every number and every line of text is made here. The page only shows them.

>>> from micrograd_nn import Value
>>> from micrograd_nn.visual.boxes import spell_out
>>> x = Value(3.0, label="x")
>>> scene = Scene(x * x)
>>> script(scene, spell_out(scene))[0][-2]["lines"][1][2:]
['= 1 × 3 = 3', 'adds up: 3 + 3 = 6 (part 2 of 2)']
"""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

from ...core import view
from ...derivation.rules import local_formulas, quietly
from ..boxes import Box
from ..colours import Scale
from ..scene import Scene
from ..text import figure, operand, shorten

Step = dict[str, Any]


def script(scene: Scene, boxes: list[Box]) -> tuple[list[Step], Scale]:
    """The steps, and the colour scale for their gradients. No `.grad` is read or changed."""
    values = [box for box in boxes if box.kind != "constant"]
    values.sort(key=_age)
    with quietly():
        steps = [*_forward(values), *_backward(scene, values)]
    scale = Scale(grad for step in steps for grad in step["grad"].values())
    for step in steps:
        step["data"] = {box.id: figure(box.data) for box in step["data"]}
        step["grad"] = {box.id: [figure(g), scale.fill(g)] for box, g in step["grad"].items()}
    return steps, scale


def _age(box: Box) -> tuple[int, float]:
    """The order in which the values were made: a dot's products, and then their sum."""
    assert box.node is not None
    return view.birth(box.node), math.inf if box.term is None else box.term


def _step(phase: str, title: str, box: Box | None = None, **shown: Any) -> Step:
    """`lines` are rows of text; `data` and `grad` are what appears on the cards at this step."""
    edges = [f"{box.id}-{i}" for i in range(len(box.inputs))] if box else []
    sources = [source.id for source in box.inputs] if box else []
    focus = {"node": box and box.id, "sources": sources, "edges": edges}
    return {"phase": phase, "title": title, "lines": [], "data": [], "grad": {}, **focus, **shown}


def _forward(values: list[Box]) -> Iterator[Step]:
    leaves = [box for box in values if not box.inputs]
    yield _step("start", "The inputs and parameters are known. Step forward.", data=leaves)
    for box in values:
        if box.inputs:
            line = [box.name, f"= {box.written(lambda b: b.name)}" * (box.term is None)]
            line += [f"= {box.written(lambda b: operand(b.data))}", f"= {figure(box.data)}"]
            yield _step("forward", f"Compute {box.name}.", box, lines=[line], data=[box])


def _backward(scene: Scene, values: list[Box]) -> Iterator[Step]:
    root = values[-1]
    grads = dict.fromkeys(values, 0.0) | {root: 1.0}
    uses = Counter(source for box in values for source in box.inputs)
    heard: Counter[Box] = Counter()
    title = f"{root.name} changes one for one with itself. Every other gradient starts at 0."
    seed = _step("backward", title, lines=[[_slope(root, root), "= 1"]], grad=dict(grads))
    yield seed | {"node": root.id}
    for box in reversed(values):
        if not box.inputs:
            continue
        lines, grad = [], grads[box]
        for source, slope, formula in zip(
            box.inputs, box.slopes(), _formulas(scene, box), strict=True
        ):
            if source.kind == "constant":
                continue
            before = grads[source]
            part = slope * grad if slope and grad else 0.0  # as in backward, 0 beats inf and nan
            grads[source] += part
            heard[source] += 1
            count = f"(part {heard[source]} of {uses[source]})"
            tally = f"adds up: {figure(before)} + {operand(part)} = {figure(grads[source])} {count}"
            lines.append(
                [
                    f"{_slope(root, source)} += {_slope(root, box)} × {_slope(box, source)}",
                    f"= {_slope(root, box)} × {formula}",
                    f"= {figure(grad)} × {operand(slope)} = {figure(part)}",
                    tally * (uses[source] > 1),
                ]
            )
        why = f" All {uses[box]} of its uses have added their part." * (uses[box] > 1)
        title = f"The gradient of {box.name} is complete, so it can be passed back.{why}"
        changed = {source: grads[source] for source in box.inputs if source in grads}
        yield _step("backward", title, box, lines=lines, grad=changed)
    leaves = [box for box in values if not box.inputs]
    title = "These are the gradients that backward() gives."
    yield _step("done", title, lines=[[_slope(root, b), f"= {grads[b]!r}"] for b in leaves])


def _formulas(scene: Scene, box: Box) -> list[str]:
    """Each local derivative in symbols, ready to stand in a product."""
    if box.is_sum:
        return ["1"] * len(box.inputs)
    if box.term is not None:
        return [source.name for source in reversed(box.inputs)]
    assert box.node is not None
    names = {b.node: b.name for b in (box, *box.inputs) if b.node is not None}
    texts = [shorten(text, 300) for text in local_formulas(box.node, names)]
    return [t if t in names.values() or t.isdigit() else f"({t})" for t in texts]


def _slope(top: Box, bottom: Box) -> str:
    return "/".join(f"∂{b.name}" if b.term is None else f"∂({b.name})" for b in (top, bottom))
