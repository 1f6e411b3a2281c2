"""The levels of detail: which boxes each one has, and which is the finest that stays legible.

>>> from micrograd_nn import MLP
>>> scene = Scene(MLP(2, [2, 1], seed=0)([1, 2]))
>>> [sum(not box.hidden for box in boxes(scene, level, 99)) for level in ("op", "named", "neuron")]
[22, 16, 5]
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from ..derivation.folding import Folding
from ..derivation.terms import Term, symbols
from ..engine import Value
from ..graph import view
from ..graph.tape import require_rule
from .boxes import Box, count_boxes, inputs_first, spell_out
from .scene import Scene
from .text import shorten

_LONGEST = 40  # operations and operands in one formula: a neuron of nine inputs, written out
_ON_A_SLIDE, _IN_A_NETWORK, _LEGIBLE = 20, 50, 120  # boxes


@dataclass(eq=False)
class Folded(Box):
    """A named node, with the unnamed steps before it folded in."""

    folding: Folding = field(kw_only=True)

    def operands(self) -> list[Term]:
        assert self.node is not None
        return list(map(self.folding.term, view.sources(self.node)))

    def definition(self) -> Term:
        assert self.node is not None
        is_hand_made = view.is_hand_made(self.node)
        return super().definition() if is_hand_made else self.folding.definition(self.node)

    def _derivatives(self) -> Iterable[tuple[Box, float, Term]]:
        assert self.node is not None
        require_rule(self.node, "A picture of the chain rule")
        links = self.folding.links[self.node]
        for source in self.inputs:
            if source.node is not None and source.node in links:
                yield source, links[source.node], self.folding.formula(self.node, source.node)


def choose(scene: Scene, level: str, levels: tuple[str, ...]) -> str:
    """The level that was asked for, checked, or for "auto" the finest that stays legible."""
    if level == "auto":
        return _finest_legible(scene)
    if level not in levels:
        hint = "; to write a file, call .save(path) on the result" * ("." in str(level))
        raise ValueError(f"level must be 'auto' or one of {levels}, got {level!r:.60}{hint}")
    if level in ("neuron", "layer") and not scene.layers:
        raise ValueError(
            "this graph has no neurons: none of it was made by a Neuron, a Layer or an MLP. "
            'Use level="op", level="named" or level="auto"'
        )
    inner = (v for v in scene.nodes if v not in scene.roots or not view.inputs(v))
    if level == "named" and not scene.blank and not any(v.label for v in inner):
        raise ValueError(
            'level="named" shows the nodes that have names, and none has one. Call '
            'mn.label(locals()) after the forward pass, or use level="op"'
        )
    return level


def _finest_legible(scene: Scene) -> str:
    """A level, or "" if only a part of the graph can be shown."""
    count = len(scene.nodes)
    if count <= _LEGIBLE * _LONGEST:  # or it is past every limit, even without its products
        count = count_boxes(scene)
    if scene.layers:
        weights, tallest, depth = scene.network_size()
        small = weights <= 600 and tallest <= 16 and depth <= 6
        return "op" if count <= _IN_A_NETWORK else "neuron" if small else "layer"
    if _ON_A_SLIDE < count <= _LEGIBLE * _LONGEST:
        unnamed = {scene.kind(node) for node in scene.nodes if not node.label}
        steps = [node for node in scene.nodes[:-1] if node.label and view.inputs(node)]
        # An unnamed leaf would be folded away, and its gradient with it.
        worthwhile = unnamed == {"result"} and (steps or count > _LEGIBLE)
        if worthwhile and len(fold(scene, _named(scene)).stops) <= _LEGIBLE:
            return "named"
    return "op" if count <= _LEGIBLE else ""


def boxes(scene: Scene, level: str, most: int) -> list[Box]:
    """The boxes of "op", "named" or "neuron", or a quick refusal if over `most` would show."""
    problem = f"at most {most:,} can be laid out one by one"
    if level == "op":
        if count_boxes(scene) > most:
            raise scene.too_large(problem)
        return spell_out(scene)
    calls = scene.calls if level == "neuron" else []
    units = [unit for call in calls for unit in call.units]
    weights, sums = {x for call in calls for x in call.parameters}, {unit.sum for unit in units}
    kept = _named(scene).union(sums, *map(view.sources, sums))
    if len(kept - weights - sums) > most or len(scene.nodes) > most * _LONGEST:
        raise scene.too_large(problem)
    made = _folded(scene, fold(scene, kept))
    uses = Counter(source for box in made.values() for source in box.inputs)
    for weight in weights:
        made[weight].hidden = not view.inputs(weight)
    for unit in units:
        z, a = made[unit.sum], made[unit.output]
        z.caption = "Σ w·x" + " + b" * (unit.parameters[-1] in weights)
        if uses[z] == 1 and a.inputs == [z]:  # a softmax reads every sum, so those stay apart
            z.hidden, a.caption = True, f"{shorten(unit.place.activation)}({z.caption})"
    if sum(not box.hidden for box in made.values()) > most:
        raise scene.too_large(problem)
    return inputs_first([made[end] for end in (*scene.book.softmaxes, *scene.roots)])


def fold(scene: Scene, kept: Iterable[Value]) -> Folding:
    """The graph with all but these nodes folded away, as far as formulas stay short."""
    return Folding(scene.nodes, {node: scene.names[node] for node in kept}, _LONGEST, scene.book)


def _named(scene: Scene) -> set[Value]:
    """In an exercise every leaf stays, since a formula would work out sums of plain numbers."""
    kept = {v for v in scene.nodes if v.label or (scene.blank and not view.inputs(v))}
    return kept.union(scene.roots, [scene.start] if scene.start is not None else [])


def _folded(scene: Scene, folding: Folding) -> dict[Value, Box]:
    made: dict[Value, Box] = {}
    for node in folding.stops:
        box = made[node] = Folded.of(scene, node, folding.name[node], folding=folding)
        box.inputs = [made[source] for source in folding.sources(node)]
        written = {name: i for i, name in enumerate(symbols(box.definition()))}
        if node not in scene.book.softmaxes:  # whose scores stay in their own order
            box.inputs.sort(key=lambda source: written.get(str(source.symbol), len(written)))
    return made
