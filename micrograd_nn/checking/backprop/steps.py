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
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from ..recording.graph import CELLS, MOVES, Cells, Node, nearby, unmoved
from .problem import Places

MOST_COMPARED = 100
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


def find_steps(nodes: list[Node]) -> list[list[Update]]:
    cells = Cells()
    candidates = _candidates(nodes, cells)
    bits = {holder: 0 for update in candidates for holder in update.places}
    for update in candidates:
        bits[update.node] = 0
    bits = {node: 1 << k for k, node in enumerate(bits)}
    masks = dict[Node, int]()  # for each node, the bits of those that it depends on
    for node in nodes:
        mask = bits.get(node, 0)
        for x in node.inputs:
            mask = mask | masks[x] if mask and x in masks else mask or masks.get(x, 0)
        masks[node] = mask

    def held(update: Update) -> int:
        return sum(bits[holder] for holder in update.places)

    found: dict[Node, Update] = {}
    results = 0
    for update in candidates:
        reads, earlier = masks.get(update.change, 0), found.get(next(iter(update.places)))
        if update.node in found:
            continue
        if reads & held(update) and _is_gradient(update.change, masks, held(update)):
            found[update.node] = update
        elif earlier and reads & held(earlier) and not reads & results & -bits[earlier.node]:
            # A second update from one forward pass, such as for the next time step.
            found[update.node] = found.pop(earlier.node)._replace(node=update.node)
        else:
            continue
        results |= bits[update.node]

    # So can `b + U @ h`, if h came from b. But it feeds the update of U, and is not stored in b.
    sure = {x.node: x for x in found.values() if x.node.name == "subtract" or _is_stored_back(x)}
    unsure = [x for x in found.values() if x.node not in sure]
    forward = {
        x.node.site
        for x, y in product(unsure[:MOST_COMPARED], sure.values())
        if masks[y.change] & bits[x.node] and masks[x.change] & held(y)
    }
    found = {node: x for node, x in found.items() if node.site not in forward}

    # `h + f(h)` looks the same, but h comes from weights that are updated only later.
    updates, later, pending = [], [*found.values()], 0
    for update in sorted(found.values(), key=lambda each: -max(x.index for x in each.places)):
        while later and later[-1].node.index > max(x.index for x in update.places):
            pending |= held(later.pop())
        inside = any(masks.get(x, 0) & pending & ~bits[x] for x in update.places if x not in found)
        if not inside or all(_follows(x, found) for x in update.places):
            updates.append(update)
    kept = {update.node for update in updates}
    steps: list[list[Update]] = []
    made = reads = 0
    for update in sorted(updates, key=lambda each: each.node.index):
        if any(x in found and x not in kept for x in update.places):
            kept.discard(update.node)
            continue
        mask = masks[update.change]
        if not steps or held(update) & made or (mask & made and not reads & held(update)):
            steps.append([])
            made = reads = 0
        steps[-1].append(update)
        made, reads = made | bits[update.node], reads | mask
    return steps


def _follows(node: Node, found: dict[Node, Update]) -> bool:
    """Whether it is an updated weight, perhaps clipped or left alone for a step since."""
    for _ in range(4):
        if node in found or not node.inputs or node.name not in (*SUMS, "clip"):
            break
        node = unmoved(node.inputs[0])
    return node in found


def _candidates(nodes: list[Node], cells: Cells) -> list[Update]:
    """Each sum with an operand that was also used for something else, earlier."""
    used: set[Node] = set()
    found = []
    for node in nodes:
        if node.name in SUMS and len(node.inputs) == 2 and node.is_float:
            for old, change in _readings(node):
                if change.inputs and old.is_float and unmoved(old).size < CELLS // 16:
                    places = cells.places(cells.of(old))
                    if not used.isdisjoint(places):
                        found.append(Update(node, old, change, places))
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


def _is_gradient(change: Node, masks: dict[Node, int], weight: int) -> bool:
    """Unlike the `mean(x)` of `x - mean(x)`, it comes of a product and a sum."""
    seen, stack, wanted = {change}, [change], {SUMS, PRODUCTS}
    while stack and wanted:
        node = stack.pop()
        wanted = {names for names in wanted if node.name not in names}
        fresh = [x for x in node.inputs if x not in seen and masks.get(x, 0) & weight]
        seen.update(fresh)
        stack += fresh
    return not wanted


def idle_updates(step: list[Update], nodes: list[Node], live: set[Node]) -> list[Update]:
    """Updates of weights that no gradient depends on. They share the others' learning rate."""
    cells, own = Cells(), {update.node for update in step}
    rates = Counter(x for update in step for x in _factors(update.change, live))
    needed = {x for update in step for x in nearby(update.change, 6, live)}
    found = []
    for node in nodes:
        if node.name in SUMS and node in live and node not in own and node not in needed:
            old, change = node.inputs[:2]
            is_weight = (
                old not in live
                and change in live
                and _is_stored_back(Update(node, old, change, {}))
            )
            if is_weight and any(rates[x] > len(step) / 2 for x in _factors(change, live)):
                found.append(
                    Update(node, old, change, cells.places(cells.of(old)) if old.is_float else {})
                )
    return found


def _factors(change: Node, live: set[Node]) -> set[object]:
    """The constants that a change was last multiplied by: nodes, or the values of literals."""
    products = (x for x in nearby(change, 1, live) if x.name == "multiply")
    constants = (x for node in products for x in node.inputs if x not in live and x.size == 1)
    return {x if x.label else x.number for x in constants}


def _is_stored_back(update: Update) -> bool:
    site = update.node.site
    if site and isinstance(site.statement, ast.Assign):
        return site.text(site.statement.targets[0]) == update.name
    return bool(site and site.tree is site.statement and update.old is update.node.inputs[0])
