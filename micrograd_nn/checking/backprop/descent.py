"""Turn a script's step into a problem, by taking the optimizer off each update.

What is left of `w - rate * m / sqrt(v)` without the weight itself, the optimizer state, the
adaptive denominator and any clipping is a multiple of the learner's own gradient.
"""

import operator
from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from ..recording.graph import MOVES, Node, ancestors, descendants, evaluate, in_order, same, unmoved
from ..recording.operations import Unfollowed
from ..recording.source import Site
from .losses import find_errors, implied_losses, own_losses
from .problem import Part, Problem, Weight, live_nodes
from .steps import SUMS, Update, other_updates, rate_of

MOST_NAMED = 12  # updates by one line that are judged one by one
ADAPTIVE, NORMED = "each entry", "its norm"  # what an optimizer rescales a gradient by
DECAY = "The update also has weight decay."
_CLIPS = ("clip", "maximum", "minimum")
_NORMS = ("sqrt", "norm", "rsqrt", "abs")
_LINEAR = {"negative", *MOVES} - {"put", "setitem", "list"}


class Descent:
    """`problem` is one step, and `notes` says what was taken off its updates.

    `used` has what the updates are computed from, and `backward` the part after the errors.
    `current` has all that comes of these weights, and not of the next. `unjudged` has updates
    that cannot be gradients.
    """

    def __init__(self, nodes: list[Node], steps: list[list[Update]], number: int) -> None:
        step, self.steps = steps[number], steps
        self.notes: dict[str, None] = {}
        self.never_reset: list[Site] = []
        self._decayed: dict[Node, tuple[Node, ...]] = {}
        end = steps[number + 1][0].node.index if steps[number + 1 :] else np.inf
        nodes = [node for node in nodes if node.index < end]
        self.nodes = set(nodes)
        live = descendants((x for update in step for x in update.places), nodes)
        _require_repeatable(step, live)
        self.updates, self.unjudged = list(step), list[Update]()
        start = steps[number - 1][-1].node.index if number else 0
        for each in other_updates(step, [x for x in nodes if x.index > start], live):
            is_gradient = each.places and (each.change in live or not np.any(each.change.value))
            (self.updates if is_gradient else self.unjudged).append(each)
        holders = self.holders = {x for update in self.updates for x in update.places}
        results, graph = {x.node for x in self.updates}, live_nodes(holders, nodes)
        self.live = {*graph, *holders}
        earlier = {x for each in steps[:number] for update in each for x in update.places}
        self.stale = descendants(earlier, nodes) - self.live
        self.used = ancestors(results, set(graph))
        self.current = in_order(set(graph) - descendants(results, graph))
        self.errors = [
            error
            for error in find_errors(in_order(self.used - results), self.live)
            if error.target not in self.stale
            and not (error.node.shape and self._is_penalty(error.output))
        ]
        self.backward = descendants((error.node for error in self.errors), graph) & self.used
        # A running mean, `m += 0.1 * (x - m)`, neither leads to an error nor comes of one.
        read = ancestors((error.node for error in self.errors), self.live)
        learned = [x for x in self.updates if x.change in self.backward or read & {*x.places}]
        self.updates = learned or self.updates
        after = descendants((error.node for error in self.errors), graph)
        self.unjudged = [
            x for x in self.unjudged if x.places or x.change in after or not x.old.is_float
        ]
        losses = [*own_losses(self.current, self.used), *implied_losses(self.errors)]
        self._unclip()
        self.made = [x for loss in losses for x in loss.nodes]
        weights = self._weights()
        graph = in_order({*self.used, *self.current, *self.made})
        self.problem = Problem(graph, weights, losses, is_scaled=True)

    def _is_penalty(self, node: Node) -> bool:
        """Whether it is computed from weights and single constants, with no data."""
        behind = ancestors([node], self.live)
        fixed = (x for each in behind - self.holders for x in each.inputs if x not in self.live)
        return bool(behind) and len(behind) < 12 and all(x.size == 1 for x in fixed)

    def swap_decay(self) -> bool:
        """Take the terms of weight decay out of the graph, or put them back. Are there any?"""
        if not self._decayed:
            late = {x.index for x in self.backward} - {x.node.index for x in self.errors}
            for node in (x for x in self.problem.used if x.name in SUMS and x.index in late):
                self._decayed[node] = tuple(
                    Node(0.0) if x not in self.backward and self._is_penalty(x) else x
                    for x in node.inputs
                )
        for node, inputs in self._decayed.items():
            node.inputs, self._decayed[node] = inputs, node.inputs
        return any(node.inputs != inputs for node, inputs in self._decayed.items())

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
            self.rescaled, rate = "", rate_of(group[0], self.live)
            parts = [Part(x.old.shape, x.places, self._gradient(x)) for x in group]
            number = (
                rate.number
                if rate and rate.number and not (rate.inputs or self.rescaled)
                else np.nan
            )
            weights.append(Weight(name, parts, group[0].node.site, number, self.rescaled))
        return weights

    def _gradient(self, update: Update) -> Node:
        """A copy of the update's last, linear operations, without the optimizer's terms."""
        linear: dict[Node, list[Node]] = {}
        stack = [update.node]
        while stack:
            if (node := stack.pop()) not in linear:
                linear[node] = [x for x in self._linear_in(node) if x in self.used]
                stack += linear[node]
        factors = {x for node in linear if linear[node] for x in node.inputs if x not in linear}
        factors = set(filter(self._is_adaptive, factors))
        if factors:
            self.notes["The optimizer rescales each gradient; that is not checked."] = None
            self.rescaled = ADAPTIVE if max(x.size for x in factors) == update.node.size else NORMED
        # Of the factors that such an optimizer puts in after the gradient, only the signs count.
        raw = ancestors(factors, self.live) if self.rescaled == ADAPTIVE else self.live
        plain: dict[Node, Node] = {}
        for node in in_order(
            x for x in linear if linear[x] or x in (update.node, update.node.inputs[0])
        ):
            inputs = [plain.get(x, x) for x in node.inputs]
            for k, x in enumerate(node.inputs):
                if node.name in SUMS and self._is_dropped(x, node, update):
                    inputs[k] = Node(np.zeros(x.shape)[()])
                elif node.name in ("multiply", "divide") and x not in linear[node]:
                    is_optimizers = x in factors or (node not in raw and x not in self.live)
                    inputs[k] = Node(np.copysign(1.0, x.value)) if is_optimizers else x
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
        """Whether a term of a sum is the weight itself, perhaps shrunk, or optimizer state."""
        if term in self.stale and term is not update.old:
            if total.site and unmoved(term).site is total.site:
                self.never_reset.append(total.site)
            if np.any(term.value):
                self.notes["The update has momentum; the gradient before that was judged."] = None
            return True
        is_shrunk = total is update.node and term.name == "multiply" and update.old in term.inputs
        if is_shrunk := is_shrunk and term is not update.change:
            self.notes[DECAY] = None
        return is_shrunk or (term is update.old and total in (update.node, update.node.inputs[0]))


def _require_repeatable(step: list[Update], live: set[Node]) -> None:
    """An array that was written to in some unrecorded way makes the graph give other numbers."""
    changes = [update.change for update in step]
    values = evaluate(
        in_order(ancestors(changes, live)), {}, {x: x.value for y in step for x in y.places}
    )
    for x in changes:
        if np.linalg.norm(values.get(x, x.value) - x.value) > 0.05 * np.linalg.norm(x.value) + 1e-9:
            raise Unfollowed(f"some change to an array, before {step[0].node.path[-1].where}")


def _recomputed(node: Node) -> Any:
    assert node.function
    return node.function(*(x.value for x in node.inputs))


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
