"""The script of the stepper: the forward pass, then the backward pass, one node at a time.

Every number and every line of text is made here. The page only shows them.

>>> from micrograd_nn import Value
>>> from micrograd_nn.visual.boxes import spell_out
>>> from micrograd_nn.visual.scene import Scene
>>> x = Value(3.0, label="x")
>>> script(spell_out(Scene(x * x)))[0][-2]["lines"][0][1:3]
['= ∂e/∂e × (2*x)', '= 1 × 6 = 6']
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from ... import ops
from ...core import graph, view
from ...derivation.rules import quietly
from ...derivation.terms import Call, times
from ...derivation.text import figure, operand, worked
from ..boxes import Box, Link, Product
from ..colours import Scale
from ..text import formula, shorten

Step = dict[str, Any]


def script(boxes: list[Box]) -> tuple[list[Step], Scale]:
    """The steps, and the colour scale for their gradients. No `.grad` is read or changed."""
    values = [box for box in boxes if box.kind != "constant"]
    values.sort(key=_age)
    with quietly():
        steps = [*_forward(values), *_backward(values)]
    scale = Scale(grad for step in steps for grad in step["grad"].values())
    for step in steps:
        step["data"] = {box.id: figure(box.data) for box in step["data"]}
        step["grad"] = {box.id: [figure(g), scale.fill(g)] for box, g in step["grad"].items()}
    return steps, scale


def _age(box: Box) -> tuple[int, float]:
    """The order in which the values were made: a dot's products, and then their sum."""
    assert box.node is not None
    return view.birth(box.node), box.position if isinstance(box, Product) else math.inf


def _step(phase: str, title: str, box: Box | None = None, **shown: Any) -> Step:
    """`lines` are rows of text; `data` and `grad` are what appears on the cards at this step."""
    edges = [f"{box.id}-{i}" for i in range(len(set(box.inputs)))] if box else []
    sources = [source.id for source in box.inputs] if box else []
    focus = {"node": box and box.id, "sources": sources, "edges": edges}
    return {"phase": phase, "title": title, "lines": [], "data": [], "grad": {}, **focus, **shown}


def _forward(values: list[Box]) -> Iterator[Step]:
    leaves = [box for box in values if not box.inputs]
    yield _step("start", "The inputs and parameters are known. Step forward.", data=leaves)
    for box in values:
        if box.inputs:
            made, numbers = box.definition(), {str(b.symbol): b.data for b in box.inputs}
            line = [box.name, f"= {formula(made)}" * (not isinstance(box, Product))]
            line.append(f"= {worked(made, numbers)}")
            yield _step("forward", f"Compute {box.name}.", box, lines=[line], data=[box])


def _backward(values: list[Box]) -> Iterator[Step]:
    root, links = values[-1], {box: _links(box) for box in values}
    uses = Counter(source for box in values for source in links[box])
    title = f"{root.name} changes one for one with itself. Every other gradient starts at 0."
    grads = dict.fromkeys(values, 0.0) | {root: 1.0}
    seed = _step("backward", title, lines=[[_slope(root, root), "= 1"]], grad=grads)
    yield seed | {"node": root.id}
    parts: dict[Box, list[float]] = defaultdict(list)
    leaves: list[list[str]] = []
    for box, grad in graph.walk_back(
        values,
        1.0,
        lambda box: [(source, link.slope) for source, link in links[box].items()],
        lambda _, pairs: sum(times(*pair) for pair in pairs),
    ):
        if not box.inputs:
            leaves.insert(0, [_slope(root, box), f"= {grad!r}"])
            continue
        lines = []
        for source, (slope, term) in links[box].items():
            parts[source].append(times(slope, grad))
            factor = formula(term) if isinstance(term, str) else _factor(formula(term))
            lines.append(
                [
                    f"{_slope(root, source)} += {_slope(root, box)} × {_slope(box, source)}",
                    f"= {_slope(root, box)} × {factor}",
                    f"= {figure(grad)} × {operand(slope)} = {figure(parts[source][-1])}",
                    _tally(parts[source], uses[source]),
                ]
            )
        why = f" All {uses[box]} of its uses have added their part." * (uses[box] > 1)
        title = f"The gradient of {box.name} is complete, so it can be passed back.{why}"
        changed = {source: sum(parts[source]) for source in links[box]}
        yield _step("backward", title, box, lines=lines, grad=changed)
    yield _step("done", "These are the gradients that backward() gives.", lines=leaves)


def _links(box: Box) -> dict[Box, Link]:
    """A link to each input that is a Value, even where nothing passes."""
    nothing = {source: Link(0.0, 0.0) for source in box.inputs if source.node is not None}
    return nothing | box.links() if box.inputs else {}


def _factor(text: str) -> str:
    return text if text.isdigit() else f"({shorten(text, 300)})"


def _tally(parts: list[float], uses: int) -> str:
    added = worked(Call(ops.add, ("old", "new")), {"old": sum(parts[:-1]), "new": parts[-1]})
    return f"adds up: {added} (part {len(parts)} of {uses})" * (uses > 1)


def _slope(top: Box, bottom: Box) -> str:
    return "/".join(
        f"∂({b.name})" if isinstance(b, Product) else f"∂{b.name}" for b in (top, bottom)
    )
