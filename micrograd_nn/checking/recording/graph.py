"""The recorded graph: pure operations on floats and arrays, in creation order.

>>> x = Node(3.0)
>>> y = derived(np.multiply, x, x)
>>> float(evaluate([y], {}, {x: 4.0})[y])
16.0
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Container, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np

from .source import Site

Function = Callable[..., Any]
Values = dict["Node", Any]
Edits = dict["Node", tuple[Function, tuple["Node", ...]]]  # another function, of other inputs

# These operations only move numbers about.
MOVES = frozenset({
    "same", "view", "put", "getitem", "setitem", "list", "array", "transpose", "reshape", "ravel",
    "flatten", "squeeze", "expand_dims", "atleast_2d", "concatenate", "hstack", "vstack", "tolist",
})  # fmt: skip
CELLS = 2**26  # a cell's number is its node's index times this, plus its place in that node
_indices = count(1)


@dataclass(eq=False, slots=True)
class Call:
    """One call of a function of the learner's own. `path` has the sites of all the open calls."""

    path: tuple[Site, ...]
    arguments: list[Node | None]
    outer: Call | None
    result: Node | None = None


@dataclass(eq=False, slots=True, repr=False)
class Node:
    """One value and how it was computed. `label` is the first variable that it was stored in."""

    value: Any
    name: str = "leaf"
    function: Function | None = None
    inputs: tuple[Node, ...] = ()
    site: Site | None = None
    call: Call | None = None
    label: str = ""
    replaced: Node | None = None  # what that variable held before
    index: int = field(default_factory=_indices.__next__)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape if isinstance(self.value, np.ndarray) else ()

    @property
    def size(self) -> int:
        return self.value.size if isinstance(self.value, np.ndarray) else 1

    @property
    def is_float(self) -> bool:
        if isinstance(self.value, np.ndarray):
            return bool(self.value.dtype.kind == "f")
        return isinstance(self.value, (float, np.floating))

    @property
    def number(self) -> float:
        """Its value if that is one number, or else nan."""
        is_number = isinstance(self.value, (int, float, np.number, np.ndarray)) and self.size == 1
        return float(self.value.item() if self.shape else self.value) if is_number else np.nan

    @property
    def fingerprint(self) -> tuple[int, float]:
        """Enough to know its value again, when that is computed a second time."""
        return self.size, float(np.sum(self.value))

    @property
    def assignment(self) -> Site:
        """Its site, or that of the call which it is returned to."""
        kept = (x for x in self.path[::-1] if not isinstance(x.statement, ast.Return))
        return next(kept, self.path[-1])

    @property
    def path(self) -> tuple[Site, ...]:
        """Its site, after the calls that led there."""
        return (self.call.path if self.call else ()) + ((self.site,) if self.site else ())


def same(x: Any, *_: Any) -> Any:
    return x


def derived(function: Function, *inputs: Node) -> Node:
    """A node that the learner did not compute."""
    return Node(function(*(x.value for x in inputs)), "derived", function, inputs)


def in_order(nodes: Iterable[Node]) -> list[Node]:
    return sorted(nodes, key=lambda node: node.index)


def ancestors(nodes: Iterable[Node], within: Container[Node]) -> set[Node]:
    """These nodes and all that they are computed from, without leaving `within`."""
    found = {node for node in nodes if node in within}
    stack = list(found)
    while stack:
        for x in stack.pop().inputs:
            if x not in found and x in within:
                found.add(x)
                stack.append(x)
    return found


def descendants(starts: Iterable[Node], nodes: Iterable[Node]) -> set[Node]:
    """`starts`, and those of the ordered `nodes` that depend on them."""
    found = set(starts)
    for node in nodes:
        if not found.isdisjoint(node.inputs):
            found.add(node)
    return found


def nearby(node: Node, depth: int, within: Container[Node]) -> list[Node]:
    """The node and its ancestors up to this many operations back, nearest first."""
    found, edge = {node: None}, [node]
    for _ in range(depth):
        edge = [*{x: None for each in edge for x in each.inputs if x in within and x not in found}]
        found |= dict.fromkeys(edge)
    return list(found)


def unmoved(node: Node) -> Node:
    """The node that this one is a copy, a part or a rearrangement of."""
    while node.name in MOVES and node.name not in ("put", "setitem", "list") and node.inputs:
        node = node.inputs[0]
    return node


def evaluate(
    nodes: Iterable[Node], base: Values, given: Values, edits: Edits | None = None
) -> Values:
    """The values that change when some are `given`. Others are in `base`, or are as recorded."""
    new, edits = dict(given), edits or {}
    changed = new.keys()
    for node in nodes:
        if node in edits or not (changed.isdisjoint(node.inputs) or node in given):
            function, inputs = edits.get(node) or (node.function, node.inputs)
            assert function is not None
            new[node] = function(*[new[x] if x in new else base.get(x, x.value) for x in inputs])
    return new


class Cells:
    """Numbers each element of a node by the node and the place where it was first computed.

    So `W[0][1]`, `W.T[1, 0]` and an element of a copy of `W` are known to be one weight.
    """

    def __init__(self) -> None:
        self._known: Values = {}
        self.origins: dict[int, Node] = {}

    def of(self, node: Node) -> Any:
        todo, stack = set(), [node]
        while stack:
            if (x := stack.pop()) not in todo and x not in self._known:
                todo.add(x)
                stack += x.inputs if x.name in MOVES else ()
        for x in in_order(todo):
            self._known[x] = self._number(x)
        return np.asarray(self._known[node])

    def _number(self, node: Node) -> Any:
        if node.name in MOVES and node.function:
            moved = node.function(*(self._known[x] for x in node.inputs))
            if not node.is_float or np.all(moved >= CELLS):  # or else constants were moved in
                return moved
        if not node.is_float:
            return node.value  # an index or a shape
        self.origins[node.index] = node
        return node.index * float(CELLS) + np.arange(node.size, dtype=float).reshape(node.shape)

    def places(self, cells: Any) -> Mapping[Node, tuple[Any, Any]]:
        """For each origin of these cells: which of them it has, and where it has them."""
        indices, places = np.divmod(np.ravel(cells).astype(np.int64), CELLS)
        found: Collection[int] = np.unique(indices).tolist()
        return {self.origins[i]: (indices == i, places[indices == i]) for i in found}
