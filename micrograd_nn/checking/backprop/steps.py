"""Find the training steps in a recorded graph, from the flow of its numbers alone.

An update is `w - u` or `w + u`, where `u` was computed from `w`, and `w` was not computed from
other weights. A step is the updates that follow from one set of weights.

>>> from ..recording.recorder import Recorder
>>> with Recorder() as recorder:
...     recorder.run("net.py", "w = 0.5\\nfor _ in range(3): w -= 0.1 * (2 * w - 1) * 2", {})
>>> [[update.name for update in step] for step in find_steps(recorder.memory.nodes)]
[['w'], ['w'], ['w']]
"""

import ast
from collections import Counter
from collections.abc import Container, Iterator
from functools import reduce
from itertools import product, takewhile
from operator import or_
from typing import Any, NamedTuple

from ..recording.graph import (
    CELLS,
    MOVES,
    Cells,
    Node,
    ancestors,
    descendants,
    in_order,
    nearby,
    unmoved,
)
from ..recording.source import Site
from .losses import is_loss
from .problem import Places

MOST_COMPARED = 40
SUMS = ("add", "subtract")
PRODUCTS = ("multiply", "matmul", "outer", "einsum", "inner", "tensordot")


class Update(NamedTuple):
    """`node` is the new value of the weight `old`, to which `change` was added."""

    node: Node
    old: Node
    change: Node
    places: Places

    @property
    def name(self) -> str:
        """The weight as the update spells it."""
        site = self.node.site
        if site and self.old in self.node.inputs and len(site.operands) == 2:
            return site.text(site.operands[self.node.inputs.index(self.old)])
        return self.old.label or self.node.label


class _Search:
    """Finds `updates`. `masks` has a bit for each possible weight that a node depends on."""

    def __init__(self, nodes: list[Node], known: Container[Site | None] = ()) -> None:
        """Any sum at a `known` site is an update. `sites` collects those that surely are."""
        candidates, self.known = _candidates(nodes, known), known
        self._counts = Counter[Site | None]()
        marked = [x for each in candidates.values() for y in each for x in (y.node, *y.places)]
        self.bits = {node: 1 << k for k, node in enumerate(dict.fromkeys(marked))}
        self.masks: dict[Node, int] = {}
        self.updates: dict[Node, Update] = {}
        self._results, starts = 0, _integer_starts(nodes)
        for node in nodes:
            inherited = [
                mask for x in node.inputs if (mask := self.masks.get(x)) and node not in starts
            ]
            self.masks[node] = reduce(
                or_, inherited + [self.bits[node]] if node in self.bits else inherited or [0]
            )
            for update in candidates.get(node, ()):
                if node not in self.updates:
                    self._consider(update)
        self._drop_sums_of_forward_pass()
        self.sites = {site for site, count in self._counts.items() if count > 1}

    def held(self, update: Update) -> int:
        return sum(self.bits[holder] for holder in update.places)

    def _consider(self, update: Update) -> None:
        node, reads, bits = update.node, self.masks.get(update.change, 0), self.bits
        earlier = self.updates.get(next(iter(update.places)))
        if reads & self.held(update) and self._is_gradient(update):
            self.updates[node] = update
        elif (
            earlier
            and reads & self.held(earlier)
            and not reads & self._results & -bits[earlier.node]
        ):
            # A second update from one forward pass, such as for the next time step.
            self.updates[node] = self.updates.pop(earlier.node)._replace(node=node)
        elif node.site in self.known:
            self.updates[node] = update
        else:
            return
        self._results |= bits[node]
        # A weight starts afresh. Otherwise `y - a` would be an update, as the next a depends on y.
        if _is_sure(update) and all(
            self.masks.get(x, bits[x]) == bits[x] or self._follows(x) for x in update.places
        ):
            self.masks[node] = bits[node]
            self._counts[node.site] += _is_stored_back(update) and self.updates[node] is update

    def _is_gradient(self, update: Update) -> bool:
        """Unlike the `mean(x)` of `x - mean(x)`, the change comes of a product and a sum."""
        seen, stack, wanted = {update.change}, [update.change], {SUMS, PRODUCTS}
        weight = self.held(update)
        while stack and wanted:
            node = stack.pop()
            wanted = {names for names in wanted if node.name not in names}
            fresh = [x for x in node.inputs if x not in seen and self.masks.get(x, 0) & weight]
            seen.update(fresh)
            stack += fresh
        return not wanted

    def _follows(self, node: Node) -> bool:
        """Whether it is an updated weight, perhaps clipped or left alone for a step since."""
        for _ in range(4):
            if node in self.updates or node.name not in (*SUMS, "clip"):
                break
            node = unmoved(node.inputs[0])
        return node in self.updates

    def _drop_sums_of_forward_pass(self) -> None:
        masks, bits, every = self.masks, self.bits, [*self.updates.values()]
        # `b + U @ h` looks like an update of b, if h came from b. But it feeds the update of U.
        sure = [*filter(_is_sure, every)]
        unsure = [x for x in every if not _is_sure(x)]
        sites = {
            x.node.site
            for x, y in product(unsure, sure[:: 1 + len(sure) // MOST_COMPARED])
            if masks.get(y.change, 0) & bits[x.node] and masks.get(x.change, 0) & self.held(y)
        }
        # So does `h + f(h)`. But h comes from weights that are updated only later.
        later, pending = [x for x in every if x.node.site not in sites], 0
        for update in sorted(later, key=lambda each: -max(x.index for x in each.places)):
            while later and later[-1].node.index > max(x.index for x in update.places):
                pending |= self.held(later.pop())
            if any(
                masks[x] & pending & ~bits[x] and not self._follows(x)
                for x in update.places
                if x in masks
            ):
                sites.add(update.node.site)
        self.updates = {x.node: x for x in every if x.node.site not in sites}


def find_steps(nodes: list[Node]) -> list[list[Update]]:
    search, steps = _Search(nodes), list[list[Update]]()
    # Behind an `if` that turns a relu off, a weight's gradient does not come from the weight.
    if any(
        x.site in search.sites
        and x.name in SUMS
        and x not in search.updates
        and x.inputs[0].is_float
        for x in nodes
    ):
        search = _Search(nodes, search.sites)
    made = reads = 0
    for update in search.updates.values():
        mask, held = search.masks.get(update.change, 0), search.held(update)
        if not steps or held & made or (mask & made and not reads & held):
            steps.append([])
            made = reads = 0
        steps[-1].append(update)
        made, reads = made | search.bits[update.node], reads | mask
    return steps


def _integer_starts(nodes: list[Node]) -> set[Node]:
    """The first updates of weights such as `w = 0`, which have no node until they are floats."""
    runs: dict[Any, list[Node]] = {}
    for node in nodes:
        if node.name in SUMS and len(node.inputs) == 2 and node.site:
            runs.setdefault(node.site, []).append(node)
    found: set[Node] = set()
    for run in runs.values():
        first = [*takewhile(lambda node: type(node.inputs[0].value) is int, run)]
        rest = run[len(first) :]
        if first and rest and all(node.inputs[0].is_float for node in rest):
            found.update(
                first if _is_stored_back(Update(rest[0], rest[0].inputs[0], rest[0], {})) else ()
            )
    return found


def _is_sure(update: Update) -> bool:
    return update.node.name == "subtract" or _is_stored_back(update)


def _candidates(nodes: list[Node], known: Container[Site | None]) -> dict[Node, list[Update]]:
    """Each sum with an operand that was also used for something else, earlier."""
    used: set[Node] = set()
    cells, found = Cells(), dict[Node, list[Update]]()
    for node in nodes:
        if node.name in SUMS and len(node.inputs) == 2 and node.is_float:
            for old, change in _readings(node):
                if (
                    (change.inputs or node.site in known)
                    and old.is_float
                    and unmoved(old).size < CELLS // 16
                ):
                    places = cells.places(cells.of(old))
                    if node.site in known or not used.isdisjoint(places):
                        found.setdefault(node, []).append(Update(node, old, change, places))
        stack = [] if node.name in MOVES else [*node.inputs]
        while stack:
            if (x := stack.pop()) not in used:
                used.add(x)
                stack += x.inputs if x.name in MOVES else ()
    return found


def _readings(node: Node) -> Iterator[tuple[Node, Node]]:
    """Which part might be the weight, as in `w - u`, `u + w`, `0.99*w - u` or `w + v - u`."""
    left, right = node.inputs
    yield left, right
    if node.name == "add":
        yield right, left
    if left.site and node.site and left.site.tree in node.site.operands:
        if left.name in SUMS:
            yield left.inputs[0], right
        if left.name == "multiply" and len(left.inputs) == 2:
            pairs = left.inputs, left.inputs[::-1]
            yield from ((old, right) for old, factor in pairs if 0.5 < factor.number <= 1)


def other_updates(step: list[Update], nodes: list[Node], live: set[Node]) -> Iterator[Update]:
    """Updates by something that was not computed from the weight itself.

    Either the forward pass reads the weight, or its update shares the others' learning rate.
    Any other array that grows by something from the weights may be one too, but gets no `places`.
    """
    cells, results = Cells(), {update.node for update in step}
    used, holders = ancestors(results, set(nodes)), {x for update in step for x in update.places}
    rates = Counter(x for update in step for x in _factors(update, live))
    read = {unmoved(x) for node in used if node.name in SUMS + PRODUCTS for x in node.inputs}
    current, rest = live - descendants(results, nodes), live - used
    for node in (x for x in nodes if x.name in SUMS and x not in used and len(x.inputs) == 2):
        update = Update(node, node.inputs[0], node.inputs[1], {})
        has_rate = any(rates[x] * 2 > len(step) for x in _factors(update, live))
        is_read = unmoved(update.old) in read and unmoved(update.old) not in rates
        is_weight = is_read or (has_rate and node in current and not is_loss(update.change, rest))
        is_update = _is_stored_back(update) or (has_rate and is_weight and _is_sure(update))
        if is_update and (is_weight or (node.size > 1 and node in current)):
            places = cells.places(cells.of(update.old)) if update.old.is_float else {}
            if all(x in holders or x not in live for x in places):
                yield update._replace(places=places if is_weight else {})


def rate_of(update: Update, live: set[Node]) -> Node | None:
    """The first number that an update's own line multiplies its change by."""
    statement = update.node.path[-1].statement
    near = (x for x in nearby(update.change, 3, live) if x.name == "multiply")
    products = in_order(x for x in near if x.site and x.site.statement is statement)
    constants = (x for node in products for x in node.inputs if x not in live and x.size == 1)
    return next(map(unmoved, constants), None)


def _factors(update: Update, live: set[Node]) -> list[object]:
    """Its learning rate, if it has one: a node, or the value of a literal."""
    return [x if x.label else x.number for x in [rate_of(update, live)] if x]


def _is_stored_back(update: Update) -> bool:
    site = update.node.site
    if site and isinstance(site.statement, ast.Assign):
        return site.text(site.statement.targets[0]) == update.name
    return bool(site and site.tree is site.statement and update.old is update.node.inputs[0])
