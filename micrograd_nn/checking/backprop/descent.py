"""Turn a script's step into a problem, by taking the optimizer off each update.

What is left of `w - rate * m / sqrt(v)` without the weight itself, the optimizer state, the
adaptive denominator and any clipping is a multiple of the learner's own gradient.
"""

import operator
from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from ..recording.graph import MOVES, Cells, Node, ancestors, descendants, in_order, same, unmoved
from ..recording.source import VARIABLES, Site
from .losses import find_errors, implied_losses, own_losses
from .problem import Part, Problem, Weight, live_nodes
from .steps import SUMS, Update, other_updates

MOST_NAMED = 12  # updates by one line that are judged one by one
ADAPTIVE = "adaptive"  # in place of the name of a learning rate
DECAY = "The update also has weight decay."
_CLIPS = ("clip", "maximum", "minimum", "sign")
_NORMS = ("sqrt", "norm", "rsqrt", "abs")
_LINEAR = {"negative", *MOVES} - {"put", "setitem", "list"}


class Descent:
    """`problems` has the step as it is, and then without its weight decay, if it has any.

    `used` has what the updates are computed from, and `backward` the part after the errors.
    `current` has all that comes of these weights, and not of the next. `unjudged` has updates
    that cannot be gradients.
    """

    def __init__(self, nodes: list[Node], steps: list[list[Update]], number: int) -> None:
        step, self.steps, self.cells = steps[number], steps, Cells()
        self.notes: dict[str, None] = {}
        self.never_reset: list[Site] = []
        end = steps[number + 1][0].node.index if steps[number + 1 :] else np.inf
        nodes = [node for node in nodes if node.index < end]
        self.nodes = set(nodes)
        live = descendants((x for update in step for x in update.places), nodes)
        self.updates, self.unjudged = list(step), list[Update]()
        start = steps[number - 1][-1].node.index if number else 0
        for each in other_updates(step, [x for x in nodes if x.index > start], live):
            is_gradient = each.places and (each.change in live or not np.any(each.change.value))
            (self.updates if is_gradient else self.unjudged).append(each)
        holders = {x for update in self.updates for x in update.places}
        results, graph = {x.node for x in self.updates}, live_nodes(holders, nodes)
        self.live = {*graph, *holders}
        earlier = {x for each in steps[:number] for update in each for x in update.places}
        self.stale = descendants(earlier, nodes) - self.live
        self.used = ancestors(results, set(graph))
        self.current = in_order(set(graph) - descendants(results, graph))
        self.errors = find_errors(in_order(self.used - results), self.live)
        self.backward = descendants((error.node for error in self.errors), graph) & self.used
        losses = [*own_losses(self.current, self.used), *implied_losses(self.errors)]
        kept = {*self.used, *self.current, *(x for loss in losses for x in loss.nodes)}
        self._unclip()
        self.problems = []
        for keeps_decay in (True, False):
            self.made, self.keeps_decay = list[Node](), keeps_decay
            weights = self._weights()
            if keeps_decay or DECAY in self.notes:
                graph = in_order([*kept, *self.made])
                self.problems.append(Problem(graph, weights, losses, True, [*self.notes]))

    def _moving(self, node: Node) -> list[Node]:
        return [*dict.fromkeys(x for x in node.inputs if x in self.live)]

    def _unclip(self) -> None:
        for node in in_order(x for x in self.backward if x.name in _CLIPS):
            first, *others = self._moving(node)
            is_relu = any(x.number == 0 for x in node.inputs)
            if node.site and not (others or is_relu or self._is_adaptive(first)):
                self.notes[f"The gradient was judged before {node.site.where} clips it."] = None
                node.function, node.inputs, node.name, node.site = same, (first,), "same", None

    def _weights(self) -> list[Weight]:
        groups: dict[Any, list[Update]] = defaultdict(list)
        counts = Counter(key for x in self.updates for key in (x.node.site, x.node.label))
        for update in self.updates:
            node = update.node
            is_nameless = node.size == 1 and not node.shape and counts[node.label] > 1
            is_many = counts[node.site] > (MOST_NAMED if node.shape else MOST_NAMED // 3)
            groups[node.path if is_nameless or is_many else node].append(update)
        names, weights = _names([group[0] for group in groups.values()], self.steps), []
        for name, group in zip(names, groups.values(), strict=True):
            self.rate = _rate(group[0], self.live)
            parts = [Part(x.old.shape, x.places, self._gradient(x)) for x in group]
            weights.append(Weight(name, parts, group[0].node.site, self.rate))
        return weights

    def _gradient(self, update: Update) -> Node:
        """A copy of the update's last, linear operations, without the optimizer's terms."""
        linear: dict[Node, list[Node]] = {}
        stack = [update.node]
        while stack:
            if (node := stack.pop()) not in linear:
                linear[node] = [x for x in self._linear_in(node) if x in self.used]
                stack += linear[node]
        plain: dict[Node, Node] = {}
        for node in in_order(x for x in linear if linear[x] or x is update.node):
            inputs = [plain.get(x, x) for x in node.inputs]
            for k, x in enumerate(node.inputs):
                if node.name in SUMS and self._is_dropped(x, node, update):
                    inputs[k] = Node(np.zeros(x.shape)[()])
                elif node.name not in SUMS and x not in linear[node] and self._is_adaptive(x):
                    inputs[k], self.rate = Node(np.ones(x.shape)[()]), ADAPTIVE
                    self.notes["The optimizer rescales each gradient; that is not checked."] = None
            if inputs != [*node.inputs]:
                plain[node] = replace(node, inputs=tuple(inputs))
                plain[node].value = _recomputed(plain[node])
        result = plain.get(update.node, update.node)
        self.made += [*plain.values(), Node(-result.value, "derived", operator.neg, (result,))]
        return self.made[-1]

    def _linear_in(self, node: Node) -> list[Node]:
        """Its inputs, if the optimizer might be among them. An error, `a - y`, is past that."""
        moving = self._moving(node)
        if node.name in SUMS:
            fixed = (x for x in node.inputs if x not in self.live and x not in self.stale)
            return [] if any(np.any(x.value) for x in fixed) else moving
        if node.name in ("multiply", "divide"):
            others = [x for x in node.inputs if x in self.live and not self._is_adaptive(x)]
            is_linear = len(others) == 1 and (
                node.name == "multiply" or others[0] is node.inputs[0]
            )
            return others if is_linear else []
        return moving[:1] if node.name in _LINEAR else []

    def _is_adaptive(self, node: Node) -> bool:
        """Whether it is a factor such as `1 / (sqrt(v) + epsilon)`, or `limit / norm(g)`."""
        while node in self.backward:
            if node.name in _NORMS or (node.name == "power" and abs(node.inputs[1].number) == 0.5):
                return True
            node, *others = self._moving(node)
            if others:
                break
        return False

    def _is_dropped(self, term: Node, total: Node, update: Update) -> bool:
        """Whether a term of a sum is the weight itself, optimizer state or weight decay."""
        if term is update.old and (total is update.node or total is update.node.inputs[0]):
            return True
        if term in self.stale:
            if total.site and unmoved(term).site is total.site:
                self.never_reset.append(total.site)
            self.notes["The update has momentum; the gradient that goes into it was judged."] = None
            return True
        scaled = term
        while scaled.name in ("multiply", "divide", "negative") and scaled is not update.old:
            if len(self._moving(scaled)) != 1:
                return False
            scaled = self._moving(scaled)[0]
        if scaled.shape != update.old.shape or unmoved(scaled) is not unmoved(update.old):
            return False
        is_decay = np.array_equal(self.cells.of(scaled), self.cells.of(update.old))
        if is_dropped := is_decay and (not self.keeps_decay or term is update.node.inputs[0]):
            self.notes[DECAY] = None
        return is_dropped


def _recomputed(node: Node) -> Any:
    assert node.function
    return node.function(*(x.value for x in node.inputs))


def _rate(update: Update, live: set[Node]) -> str:
    """The name of the number that the update's own line multiplies its change by."""
    node, site = update.change, update.change.site
    if node.name != "multiply" or not site or site.statement is not update.node.path[-1].statement:
        return ""
    pairs = zip(node.inputs, site.operands, strict=False)
    trees = (tree for x, tree in pairs if x not in live and x.size == 1 and not x.inputs)
    return "".join(site.text(tree) for tree in trees if isinstance(tree, VARIABLES))


def _names(updates: list[Update], steps: list[list[Update]]) -> list[str]:
    """As the updates spell them, unless a loop over layers gives several one name."""
    first: dict[Node, str] = {}  # the variable that a weight started in
    for update in (update for step in steps for update in step):
        holder = next(iter(update.places))
        first[update.node] = first.get(holder, holder.label)
    options = [[x.name, first.get(x.node, ""), x.node.label] for x in updates]
    counts = [Counter(column) for column in zip(*options, strict=True)]
    names, seen = [], Counter[str]()
    for own in options:
        seen[own[0]] += 1
        unique = (x for x, count in zip(own, counts, strict=True) if x and count[x] == 1)
        names.append(next(unique, f"{own[0]} #{seen[own[0]]}"))
    return names
