"""The graph as a learner would write it: one box per value, with each `dot` written out.

>>> from micrograd_nn import dot
>>> w, x = Value(2.0, label="w"), Value(3.0, label="x")
>>> [(box.kind, box.data) for box in spell_out(Scene(dot([w], [x], 1)))]
[('parameter', 2.0), ('input', 3.0), ('result', 6.0), ('constant', 1.0), ('result', 7.0)]
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from typing import Any, NamedTuple, Self

from .. import ops
from ..core.safe import quietly
from ..derivation.terms import Call, Term, total
from ..engine import Value
from ..graph import view
from ..graph.tape import require_rule
from .scene import Scene
from .text import captioned, formula, shorten

_MOST_OPERANDS = 6  # of one box, in a picture of part of a graph


class Link(NamedTuple):
    """A local derivative, as a number and in symbols."""

    derivative: float
    formula: Term


@dataclass(eq=False)
class Box:
    """A Value or a constant. `symbol` stands for it in formulas."""

    scene: Scene
    symbol: Term
    kind: str
    data: float
    node: Value | None = None
    on_path: bool = False
    inputs: list["Box"] = field(default_factory=list)
    cut: bool = False  # whether some of its inputs are left out
    hidden: bool = False  # whether it is inside a neuron that is shown as one box
    id: str = ""

    @property
    def name(self) -> str:
        return shorten(self.symbol) if isinstance(self.symbol, str) else formula(self.symbol)

    @cached_property
    def caption(self) -> str:
        """What made the node, for its card."""
        assert self.node is not None
        if view.inputs(self.node):
            return captioned(self.definition(), self.scene.blank)
        return shorten(view.name(self.node))

    @classmethod
    def of(cls, scene: Scene, node: Value, name: str, **more: Any) -> Self:
        return cls(
            scene, name, scene.kind(node), scene.data[node], node, node in scene.path, **more
        )

    def operands(self) -> list[Term]:
        """The symbol of each input of the node, even of those that are left out."""
        assert self.node is not None
        return [_symbol(self.scene, x) for x in view.inputs(self.scene.book.written(self.node))]

    def shown_inputs(self) -> list["Box"]:
        found = (source.shown_inputs() if source.hidden else [source] for source in self.inputs)
        return list(dict.fromkeys(chain.from_iterable(found)))

    def definition(self) -> Term:
        assert self.node is not None
        if self.node in self.scene.book.softmaxes:
            return self.scene.book.definition(self.node, self.operands())
        op = view.op(self.scene.book.written(self.node))  # None if it is hand-made
        return Call(op or ops.Op(view.name(self.node) or "f", float, tuple), tuple(self.operands()))

    def links(self) -> dict["Box", Link]:
        """The inputs that a gradient passes to, once each: the derivative of a*a is 2*a."""
        found: dict[Box, Link] = {}
        for source, derivative, term in self._derivatives():
            if source.node is not None:
                before = found.get(source, Link(0.0, 0.0))
                found[source] = Link(before.derivative + derivative, total([before.formula, term]))
        return found

    def _derivatives(self) -> Iterable[tuple["Box", float, Term]]:
        assert self.node is not None
        book, written = self.scene.book, self.scene.book.written(self.node)
        terms = book.derivatives(self.node, self.symbol, self.operands(), self.scene.names)
        with quietly():
            derivatives = view.derivatives(written)
        shown = [i for i in view.passing(written) if i < len(self.inputs)]
        return [(self.inputs[i], derivatives[i], terms[i]) for i in shown]


class Sum(Box):
    """A `dot`, as the sum of its products and its bias."""

    @cached_property
    def caption(self) -> str:
        bias = self.operands()[-1]
        return "sum" if bias == 0 else f"Σ + {formula(bias)}"

    def definition(self) -> Term:
        return Call(ops.add, tuple(source.symbol for source in self.inputs))

    def _derivatives(self) -> Iterable[tuple[Box, float, Term]]:
        return [(source, 1.0, 1.0) for source in self.inputs]


@dataclass(eq=False)
class Product(Box):
    """One weight times its value. Its `node` is the `dot` that it is part of."""

    position: int = 0

    def definition(self) -> Term:
        return Call(ops.mul, tuple(source.symbol for source in self.inputs))

    def _derivatives(self) -> Iterable[tuple[Box, float, Term]]:
        pairs = zip(self.inputs, reversed(self.inputs), strict=True)
        return [(source, other.data, other.symbol) for source, other in pairs]


def count_boxes(scene: Scene) -> int:
    """How many values there are to show, products included and constants not."""
    dots = filter(view.is_dot, scene.nodes)
    weights = chain.from_iterable(view.terms(view.inputs(node)).weights for node in dots)
    return len(scene.book.nodes) + sum(not _is_one(weight) for weight in weights)


def _is_one(weight: Value | float) -> bool:
    """The sum of an array is a `dot` with plain ones, which nobody would write out."""
    return type(weight) is float and weight == 1


def spell_out(scene: Scene, most: int | None = None, deepest: int | None = None) -> list[Box]:
    """Boxes with inputs before their users: all of them, or the `most` nearest the roots.

    The order follows the graph's shape alone, so the same graph gets the same layout.
    """
    speller = _Speller(scene)
    ends = [*scene.book.softmaxes, *scene.roots] if most is None else scene.roots[: most // 4]
    roots = list(map(speller.box, ends))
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
    return inputs_first(roots)


def _symbol(scene: Scene, x: Value | float) -> Term:
    return scene.names[x] if isinstance(x, Value) else x


class _Speller:
    """Makes boxes on demand, so that a corner of a huge graph costs little."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.made: dict[Value, Box] = {}

    def box(self, x: Value | float) -> Box:
        if not isinstance(x, Value):
            return Box(self.scene, x, "constant", x)
        if x not in self.made:
            kind = Sum if view.is_dot(x) else Box
            self.made[x] = kind.of(self.scene, x, self.scene.names[x])
        return self.made[x]

    def inputs(self, box: Box) -> Iterator[Box]:
        if box.node is None:
            return
        if box.on_path:
            require_rule(box.node, "A picture of the chain rule")
        sources = view.inputs(self.scene.book.written(box.node))
        if isinstance(box, Product):
            weights, values, _ = view.terms(sources)
            sources = weights[box.position], values[box.position]
        elif isinstance(box, Sum):
            weights, values, bias = view.terms(sources)
            for position, factors in enumerate(zip(weights, values, strict=True)):
                yield self._product(box.node, position, factors)
            sources = () if _symbol(self.scene, bias) == 0 else (bias,)
        yield from map(self.box, sources)

    def _product(self, node: Value, position: int, factors: tuple[Any, Any]) -> Box:
        a, b = map(self.box, factors)
        if _is_one(factors[0]):
            return b
        symbol = formula(Call(ops.mul, (a.symbol, b.symbol)))
        on_path = node in self.scene.path and (a.on_path or b.on_path)
        data = a.data * b.data
        return Product(self.scene, symbol, "result", data, node, on_path, position=position)


def inputs_first(roots: list[Box]) -> list[Box]:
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
