"""The graph as a learner would write it: one box per value, with each `dot` spelled out.

>>> from micrograd_nn import dot
>>> w, x = Value(2.0, label="w"), Value(3.0, label="x")
>>> [(box.kind, box.data) for box in spell_out(Scene(dot([w], [x], 1)))]
[('parameter', 2.0), ('input', 3.0), ('result', 6.0), ('constant', 1.0), ('result', 7.0)]
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from .. import ops
from ..core import view
from ..engine import Value
from ..tracing import require_rule
from .scene import Scene
from .text import figure, operand, shorten

_IN_FORMULA = 16  # characters of an operand's name; its own box has the rest
_MOST_OPERANDS = 6
_AS_WRITTEN = 7  # digits of a constant, so that 0.99999 does not read as 1
_INFIX = frozenset({"+", "-", "*", "/", "**", "<", "<=", ">", ">=", "==", "!="})


@dataclass(eq=False)
class Box:
    """A Value, a constant, or the product numbered `term` inside the `dot` that is `node`."""

    id: str
    name: str
    kind: str
    data: float
    grad: float | None
    node: Value | None = None
    term: int | None = None
    on_path: bool = False
    formula: str = ""
    inputs: list["Box"] = field(default_factory=list)
    cut: bool = False  # whether some of its inputs are left out

    @property
    def is_sum(self) -> bool:
        return self.term is None and self.node is not None and view.is_dot(self.node)

    def written(self, spell: Callable[["Box"], str]) -> str:
        """The operation, with `spell(box)` standing for each input."""
        assert self.node is not None
        operands = [spell(source) for source in self.inputs]
        if view.is_dot(self.node):
            return (" + " if self.is_sum else " * ").join(operands)
        return _written(self.node, operands)

    def slopes(self) -> Sequence[float]:
        """The local derivative by each input."""
        node = self.node
        assert node is not None
        require_rule(node, "A picture of the chain rule")
        if self.is_sum:
            return [1.0] * len(self.inputs)
        if self.term is not None:
            return ops.mul.partials(self.data, *_factors(view.numbers(node), self.term))
        return view.slopes(node)


def count_boxes(scene: Scene) -> int:
    """How many values there are to show, products included and constants not."""
    return len(scene.nodes) + sum(
        len(view.terms(view.inputs(v)).weights) for v in scene.nodes if view.is_dot(v)
    )


def spell_out(scene: Scene, most: int | None = None, deepest: int | None = None) -> list[Box]:
    """Boxes with inputs before their users: all of them, or the `most` nearest the roots.

    The order follows the graph's shape alone, so the same graph gets the same layout.
    """
    speller = _Speller(scene)
    roots = [speller.value(root) for root in scene.roots[: most and most // 4]]
    queue = [(root, 0) for root in roots]
    seen, everywhere = set(roots), not any(root.on_path for root in roots)
    for box, depth in queue:
        room = None
        if most is not None:
            wanted = depth != deepest and (box.on_path or everywhere)
            room = min(max(most - len(queue), 0), _MOST_OPERANDS) if wanted else 0
            room *= room > 1  # half of `a - b` would mislead
        sources = speller.inputs(box)
        box.inputs = list(islice(sources, room))
        box.cut = next(sources, None) is not None
        for source in box.inputs:
            if source not in seen:
                seen.add(source)
                queue.append((source, depth + 1))
    return _inputs_first(roots)


def formula(scene: Scene, node: Value) -> str:
    """The operation that made the node, with its operands in written order."""
    if view.is_dot(node):
        bias = view.inputs(node)[-1]
        return "sum" if _is_zero(bias) else f"Σ + {_operand(scene, bias)}"
    return _written(node, [_operand(scene, x) for x in view.inputs(node)[: _MOST_OPERANDS + 1]])


def _written(node: Value, operands: list[str]) -> str:
    name = shorten(view.name(node))
    if name in _INFIX and len(operands) == 2:
        return f" {name} ".join(operands)
    if view.op(node) is ops.neg:
        return f"-{operands[0]}"
    shown = operands[:_MOST_OPERANDS] + ["…"] * (len(operands) > _MOST_OPERANDS)
    return f"{name or 'f'}({', '.join(shown)})" if operands else name


class _Speller:
    """Makes boxes on demand, so that a corner of a huge graph costs little."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.made: dict[Value, Box] = {}

    def value(self, node: Value) -> Box:
        if node not in self.made:
            scene = self.scene
            numbers = scene.data[node], scene.gradients.get(node)
            box = Box("", scene.name(node), scene.kind(node), *numbers)
            box.node, box.on_path, box.formula = node, node in scene.path, formula(scene, node)
            self.made[node] = box
        return self.made[node]

    def inputs(self, box: Box) -> Iterator[Box]:
        if box.node is None:
            return
        sources = view.inputs(box.node)
        if box.is_sum:
            for term in range(len(view.terms(sources).weights)):
                yield self._product(box.node, term)
            sources = () if _is_zero(sources[-1]) else sources[-1:]
        elif box.term is not None:
            sources = _factors(sources, box.term)
        for x in sources:
            if isinstance(x, Value):
                yield self.value(x)
            else:
                yield Box("", figure(x, _AS_WRITTEN), "constant", x, None)

    def _product(self, node: Value, term: int) -> Box:
        factors = _factors(view.inputs(node), term)
        name = " * ".join(_operand(self.scene, x) for x in factors)
        data = ops.mul.forward(*_factors(view.numbers(node), term))
        on_path = node in self.scene.path and not self.scene.path.isdisjoint(factors)
        return Box("", name, "result", data, self.scene.gradients.get(node), node, term, on_path)


def _inputs_first(roots: list[Box]) -> list[Box]:
    """Order the boxes depth first, and number them."""
    order: list[Box] = []
    entered: set[Box] = set()
    stack = roots[::-1]
    while stack:
        box = stack[-1]
        if box not in entered:
            entered.add(box)
            stack += [source for source in reversed(box.inputs) if source not in entered]
        elif not stack.pop().id:
            box.id = f"n{len(order)}"
            order.append(box)
    return order


def _is_zero(x: Any) -> bool:
    return type(x) is float and x == 0


def _factors(inputs: tuple[Any, ...], term: int) -> tuple[Any, ...]:
    weights, values, _ = view.terms(inputs)
    return weights[term], values[term]


def _operand(scene: Scene, x: Any) -> str:
    if isinstance(x, Value):
        return shorten(scene.names[x], _IN_FORMULA).replace("\n", " ")
    return operand(x, _AS_WRITTEN)
