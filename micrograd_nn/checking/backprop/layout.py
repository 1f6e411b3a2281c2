"""The shape of the learner's program: its two passes, its expressions and its variables."""

import ast
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from ..recording.graph import MOVES, Call, Cells, Node, Values, ancestors, in_order, unmoved
from ..recording.source import VARIABLES, Site
from .problem import Loss, Problem

Use = tuple[Node, int]  # a node, and the position of one of its inputs


class Spot(NamedTuple):
    """An expression of the backward pass, or all of one variable in a statement.

    Each time that it ran it gave one of `sources`, which had some `uses`.
    """

    site: Site
    trees: list[Any]
    sources: list[Node]
    uses: list[list[Use]]
    is_operation: bool

    @property
    def is_whole(self) -> bool:
        """Whether it is all that its statement stores or returns."""
        return self.trees == [getattr(self.site.statement, "value", None)]

    @property
    def text(self) -> str:
        tree = self.trees[0]
        if isinstance(tree, ast.AugAssign):
            return ast.unparse(ast.BinOp(tree.target, tree.op, tree.value))
        return self.site.text(tree)


class Layout:
    def __init__(self, problem: Problem, loss: Loss, values: Values) -> None:
        self.problem, self.values, self.cells = problem, values, Cells()
        self.forward = ancestors(loss.nodes, problem.live)
        self.backward = problem.used - self.forward
        self.users: dict[Node, list[Use]] = defaultdict(list)
        self._seen: dict[tuple[Any, str], list[tuple[int, Node]]] = defaultdict(list)
        self._products: dict[float | None, list[Node]] = defaultdict(list)
        self._alternatives: dict[Any, dict[tuple[Node, ...], str | None]] = {}
        for node in problem.graph:
            for k, x in enumerate(node.inputs):
                self.users[x].append((node, k))
                if (
                    node in self.forward
                    and node.name in ("multiply", "matmul")
                    and self._key(x)
                    and not self._key(node.inputs[1 - k])
                ):
                    self._products[self._key(x)].append(node)
            for site, tree, x in _operands(node):
                if isinstance(tree, ast.Attribute) and x.name == "transpose":
                    tree, x = tree.value, x.inputs[0]
                if _is_fixed(tree):
                    scope = site.scope if isinstance(tree, ast.Name) else None
                    seen = self._seen[scope, site.text(tree)]
                    seen.append((node.index if seen else 0, x))  # an argument was there all along
            if node.label:
                self._seen[None, node.label].append((node.index + 1, node))

    @cached_property
    def named(self) -> dict[str, Node]:
        """The last node of the forward pass that each variable held."""
        seen = ((text, x) for (_, text), each in self._seen.items() for _, x in each)
        return {text: node for text, node in seen if node in self.forward}

    def _key(self, node: Node) -> float | None:
        """What tells one weight from another, however it was reached."""
        return float(np.min(self.cells.of(node))) if unmoved(node) in self.problem.holders else None

    def is_unused(self, node: Node) -> bool:
        return all(x.name == "same" and self.is_unused(x) for x, _ in self.users[node])

    def products(self, weight: Node) -> list[Node]:
        """Where the forward pass multiplies by this node, if it is a weight."""
        return self._products.get(self._key(weight), [])

    @cached_property
    def rows(self) -> int:
        """How many examples the first weight to be multiplied by anything meets."""
        products, count = next(iter(self._products.values()), []), 0.0
        for node in (x for x in products if x.path == products[0].path):
            weight, data = sorted(node.inputs[:2], key=lambda x: self._key(x) is None)
            shared = (data.size * weight.size / node.size) ** 0.5
            count += data.size / shared if node.name == "matmul" else node.size / weight.size
        return round(count)

    def name_of_rows(self, spot: Spot) -> str:
        found = self.alternatives(spot).items()
        return next((x for nodes, x in found if x and nodes[0].number == self.rows), str(self.rows))

    @cached_property
    def constants(self) -> list[Use]:
        """Where the forward pass multiplies or divides by a constant, such as a dropout mask."""
        found = {
            node.path: (node, k)
            for node in in_order(self.forward)
            if node.name in ("multiply", "divide") and node.shape
            for k, x in enumerate(node.inputs[: len(operand_trees(node))])
            if x not in self.problem.live and x not in self.problem.holders
        }
        return list(found.values())

    def alternatives(self, spot: Spot) -> dict[tuple[Node, ...], str | None]:
        """What each variable in scope holds whenever the spot runs, going by where it was seen."""
        key = scope, times = spot.site.scope, tuple(uses[0][0].index for uses in spot.uses)
        if key not in self._alternatives:
            found = self._alternatives[key] = {}
            for text in dict.fromkeys(text for where, text in self._seen if where in (None, scope)):
                if text in _spelled_in(scope) or text.startswith("self."):
                    nodes: Any = tuple(self._held(scope, text, time) for time in times)
                    found |= {} if None in nodes or nodes in found else {nodes: text}
        return self._alternatives[key]

    def _held(self, scope: Any, text: str, time: int) -> Node | None:
        for seen in (self._seen.get((each, text), []) for each in (scope, None)):
            if k := bisect(seen, time, key=lambda each: each[0]):
                node = seen[k - 1][1]
                while node.name == "same":
                    node = node.inputs[0]
                return node if node.index < time or not node.inputs else None
        return None

    def overwritten(self, node: Node) -> Node:
        """The sum of what its variable held earlier in the backward pass."""
        parts = [node]
        while (x := parts[-1].replaced) in self.problem.live and x.index < parts[-1].index:
            parts.append(x)
        inputs = tuple(x for x in parts[1:] if x not in self.forward)
        return Node(0.0, "derived", lambda *values: sum(values), inputs, index=node.index)

    def spots(self, wanted: set[Node]) -> list[Spot]:
        """The expressions of the backward pass that go into any of these nodes."""
        found: dict[Any, Spot] = {}

        def add(site: Site, tree: Any, x: Node, uses: list[Use], is_operation: bool) -> None:
            uses = [use for use in uses if use[0] in self.backward]
            keys = [(tree, is_operation), (site.statement, site.text(tree))]
            for key in keys[: 1 + (not is_operation)] if uses else ():
                spot = found.setdefault(key, Spot(site, [], [], [], is_operation))
                spot.trees.extend([tree] * (tree not in spot.trees))
                spot.sources.append(x)
                spot.uses.append(uses)

        calls: dict[Call, set[Node]] = defaultdict(set)
        for node in in_order(self.backward):
            for k, (tree, x) in enumerate(zip(operand_trees(node), node.inputs, strict=False)):
                is_result = (
                    x in self.backward and x.site and x.site.tree is tree and x.name not in MOVES
                )
                if (
                    tree
                    and node.site
                    and not is_result
                    and (x.is_float or np.isfinite(x.number) or x.inputs)
                ):
                    add(node.site, tree, x, [(node, k)], False)
            if node.site and (
                node.name not in MOVES or node.label or node.name in ("same", "setitem")
            ):
                add(node.site, node.site.tree, node, self.users[node], True)
            call = node.call
            while call:
                calls[call].add(node)
                call = call.outer
        for call, inside in calls.items():
            site = call.path[-1]
            for tree, given in zip(site.operands, call.arguments, strict=False):
                if given:
                    add(site, tree, given, [x for x in self.users[given] if x[0] in inside], False)
            if call.result in inside:
                add(site, site.tree, call.result, self.users[call.result], False)
        shared = {node.site for node in self.forward}
        return [
            spot
            for key, spot in found.items()
            if (len(spot.trees) > 1 or not isinstance(key[1], str))
            and spot.site not in shared
            and any(user in wanted for uses in spot.uses for user, _ in uses)
        ]


def operand_trees(node: Node) -> list[Any]:
    """The expressions that a node's inputs came from. A method's first input is its owner."""
    tree, operands = (node.site.tree, node.site.operands) if node.site else (None, [])
    if isinstance(tree, ast.Call) and len(node.inputs) > len(operands) + len(tree.keywords):
        return [getattr(tree.func, "value", None), *operands]
    is_index = node.name in ("getitem", "setitem")
    return (
        operands[: isinstance(tree, ast.Subscript) and node.name == "getitem"]
        if is_index
        else operands
    )


def _operands(node: Node) -> Iterator[tuple[Site, Any, Node]]:
    """Those of the node, and of the call that it is in."""
    if node.site:
        yield from ((node.site, *x) for x in zip(operand_trees(node), node.inputs, strict=False))
    if node.call:
        site = node.call.path[-1]
        pairs = zip(site.operands, node.call.arguments, strict=False)
        yield from ((site, tree, x) for tree, x in pairs if x)


@cache
def _spelled_in(scope: ast.AST) -> set[str]:
    """The variables that a function or a module mentions itself, outside its inner functions."""
    found, stack = set[str](), [scope]
    while stack:
        if isinstance(tree := stack.pop(), (*VARIABLES, ast.arg)):
            found |= {text := ast.unparse(tree).partition(":")[0], text.replace("'", '"')}
        stack += (x for x in ast.iter_child_nodes(tree) if not isinstance(x, ast.FunctionDef))
    return found


def _is_fixed(tree: Any) -> bool:
    """Whether it is a variable that means the same wherever it stands, unlike `a[k]`."""
    if isinstance(tree, ast.Subscript):
        return _is_fixed(tree.value) and ast.Name not in map(type, ast.walk(tree.slice))
    return isinstance(tree, ast.Name) or (isinstance(tree, ast.Attribute) and _is_fixed(tree.value))
