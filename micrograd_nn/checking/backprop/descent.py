"""Turn a script's step into a problem, by taking the optimizer off each update.

What is left of `w - rate * m / sqrt(v)` without the weight itself, the optimizer state, the
adaptive denominator and any clipping is a multiple of the learner's own gradient.
"""

import operator
from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from ..recording.graph import MOVES, Cells, Node, ancestors, descendants, in_order, nearby
from ..recording.graph import same, unmoved
from ..recording.source import VARIABLES, Site
from .losses import find_errors, implied_losses, own_losses
from .problem import Part, Problem, Weight, live_nodes
from .steps import SUMS, Update, idle_updates

MOST_NAMED = 4  # floats from one line that are judged one by one
_CLIPS = ("clip", "maximum", "minimum", "sign")
_NORMS = ("sqrt", "norm", "rsqrt", "abs")


class Descent:
    """`problems` has the step as it is, and then without its weight decay, if it has any."""

    def __init__(self, nodes: list[Node], steps: list[list[Update]], number: int) -> None:
        step, self.steps, self.cells = steps[number], steps, Cells()
        self.notes: dict[str, None] = {}
        self.never_reset: list[Site] = []
        later = {update.node for each in steps[number + 1 :] for update in each}
        holders = {holder for update in step for holder in update.places}
        following = steps[number + 1][0].node.index if later else np.inf
        nodes = [node for node in nodes if node.index < following]
        self.idle = idle_updates(step, nodes, descendants(holders, nodes))
        self.updates = step + [update for update in self.idle if update.places]
        holders |= {holder for update in self.idle for holder in update.places}
        results = {update.node for update in self.updates}
        graph = live_nodes(holders, nodes)
        self.live = {*graph, *holders}
        earlier = {x for each in steps[:number] for update in each for x in update.places}
        self.stale = descendants(earlier, nodes) - self.live
        self.used = ancestors(results, set(graph))
        self.current = in_order(set(graph) - descendants(results, graph))
        self.errors = find_errors(in_order(self.used - results), self.live)
        self.backward = descendants((error.node for error in self.errors), graph) & self.used
        self.own = list(own_losses(self.current, self.used))
        losses = [*self.own, *implied_losses(self.errors)]
        kept = self.used | set(self.current)
        graph = [x for x in graph if x in kept] + [
            x for loss in losses if not loss.site for x in loss.nodes
        ]
        self._unclip()
        self.problems = []
        for keeps_decay in (True, False):
            self.made: list[Node] = []
            self.decayed = False
            weights = self._weights(keeps_decay)
            if keeps_decay or self.decayed:
                notes = [*self.notes, *["The update also has weight decay."] * self.decayed]
                self.problems.append(
                    Problem(in_order(graph + self.made), weights, losses, True, notes)
                )

    def _unclip(self) -> None:
        for node in in_order(self.backward):
            moving = tuple({x for x in node.inputs if x in self.live})
            is_clip = node.name in _CLIPS and not any(x.number == 0 for x in node.inputs)
            if is_clip and len(moving) == 1 and node.site and not self._is_adaptive(moving[0]):
                self.notes[f"The gradient was judged before {node.site.where} clips it."] = None
                node.function, node.inputs, node.name, node.site = same, moving, "same", None

    def _weights(self, keeps_decay: bool) -> list[Weight]:
        groups: dict[Any, list[Update]] = defaultdict(list)
        counts = Counter(key for x in self.updates for key in (x.node.site, x.node.label))
        for update in self.updates:
            site, whole = update.node.site, unmoved(update.old)
            is_piece = update.old.size == 1 or whole.size > update.old.size * 2
            many = (
                counts[site] > 3 * MOST_NAMED
                or is_piece
                and (counts[site] > MOST_NAMED or counts[update.node.label] > 1)
                and update.old.size < 1000
            )
            groups[update.node.path if many else update.node].append(update)
        weights = []
        for group, name in zip(
            groups.values(),
            _names([group[0] for group in groups.values()], self.steps),
            strict=True,
        ):
            self.rate = _rate(group[0], self.live)
            parts = [Part(x.old.shape, x.places, self._gradient(x, keeps_decay)) for x in group]
            weights.append(Weight(name, parts, group[0].node.site, self.rate))
        return weights

    def _gradient(self, update: Update, keeps_decay: bool) -> Node:
        spine: dict[Node, tuple[Node, ...]] = {}
        stack = [update.node]
        while stack:
            if (node := stack.pop()) not in spine:
                spine[node] = self._linear_inputs(node, update)
                stack += spine[node]
        plain: dict[Node, Node] = {}
        for node in in_order(spine):
            inputs = tuple(plain.get(x, x) for x in node.inputs)
            if node.name in SUMS and spine[node]:
                inputs = tuple(
                    _constant(0.0, x) if self._is_dropped(x, node, update, keeps_decay) else new
                    for x, new in zip(node.inputs, inputs, strict=True)
                )
            elif spine[node]:
                inputs = tuple(
                    _constant(1.0, x) if self._is_adaptive(x) and x not in spine[node] else new
                    for x, new in zip(node.inputs, inputs, strict=True)
                )
            if inputs != node.inputs:
                plain[node] = replace(node, inputs=inputs)
                self.made.append(plain[node])
        result = plain.get(update.node, update.node)
        self.made.append(Node(result.value, "derived", operator.neg, (result,)))
        return self.made[-1]

    def _linear_inputs(self, node: Node, update: Update) -> tuple[Node, ...]:
        """The inputs that an update is linear in, as far back as the optimizer might reach."""
        moving = tuple(x for x in node.inputs if x in self.used and x is not update.old)
        if node.name in SUMS:
            fixed = (x for x in node.inputs if x not in self.live and x not in self.stale)
            return () if any(np.any(x.value) for x in fixed) else moving
        if node.name in ("multiply", "divide") and len(node.inputs) == 2:
            others = tuple(x for x in node.inputs if x in self.live and not self._is_adaptive(x))
            if len(others) == 1 and (node.name == "multiply" or others[0] is node.inputs[0]):
                if len(moving) == 2:
                    self.rate = self.rate or "its own"
                    self.notes[
                        "The optimizer rescales each gradient; that formula is not checked."
                    ] = None
                return others if others[0] in moving else ()
        return (
            moving[:1]
            if node.name == "negative" or node.name in MOVES - {"put", "setitem", "list"}
            else ()
        )

    def _is_adaptive(self, node: Node) -> bool:
        """Whether it is a factor such as `1 / (sqrt(v) + epsilon)`, or `limit / norm(g)`."""
        while node in self.backward:
            if node.name in _NORMS or (node.name == "power" and abs(node.inputs[1].number) == 0.5):
                return True
            moving = [x for x in node.inputs if x in self.live]
            if len(moving) != 1:
                return False
            node = moving[0]
        return False

    def _is_dropped(self, term: Node, total: Node, update: Update, keeps_decay: bool) -> bool:
        if term is update.old and total is update.node:
            return True
        if term in self.stale:
            before = unmoved(term)
            if before.site is total.site and total.site and total is not update.node:
                self.never_reset.append(total.site)
            self.notes[
                "The update has momentum, and the gradient that goes into it was judged."
            ] = None
            return True
        scaled = term
        while scaled.name in ("multiply", "divide", "negative") and scaled is not update.old:
            moving = [x for x in scaled.inputs if x in self.live]
            if len(moving) != 1 or any(x.size > 1 for x in scaled.inputs if x not in self.live):
                return False
            scaled = moving[0]
        if scaled.shape != update.old.shape or not scaled.is_float:
            return False
        if not np.array_equal(self.cells.of(scaled), self.cells.of(update.old)):
            return False
        if (
            update.old in (term, scaled)
            and term in nearby(update.node, 2, self.live)
            and term not in nearby(update.change, 2, self.live)
        ):
            if term is not update.old:
                self.notes["The update also has weight decay."] = None
            return True
        self.decayed |= not keeps_decay
        return not keeps_decay


def _constant(number: float, like: Node) -> Node:
    return Node(np.full(like.shape, number)[()])


def _rate(update: Update, live: set[Node]) -> str:
    """The name of the number that a change is last multiplied by."""
    node = update.change
    if node.name != "multiply" or not node.site or len(node.site.operands) != 2:
        return ""
    pairs = zip(node.inputs, node.site.operands, strict=False)
    trees = (tree for x, tree in pairs if x not in live and x.size == 1)
    return "".join(node.site.text(tree) for tree in trees if isinstance(tree, VARIABLES))


def _names(updates: list[Update], steps: list[list[Update]]) -> list[str]:
    """As the updates spell them, unless a loop over layers gives several one name."""
    first: dict[Node, str] = {}  # the variable that a weight started in
    for update in (update for step in steps for update in step):
        holder = next(iter(update.places))
        first[update.node] = first.get(holder, holder.label)
    options = [[x.name, x.node.label, first.get(x.node, "")] for x in updates]
    counts = [Counter(column) for column in zip(*options, strict=True)]
    names, seen = [], Counter[str]()
    for own in options:
        seen[own[0]] += 1
        unique = (
            name for name, count in zip(own, counts, strict=True) if name and count[name] == 1
        )
        names.append(next(unique, f"{own[0]} #{seen[own[0]]}"))
    return names
