"""The shape of the learner's program: its forward pass, its activations and its variables."""

import ast
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..recording.graph import MOVES, Cells, Node, Values, ancestors, in_order, nearby, unmoved
from ..recording.source import VARIABLES, Site
from .problem import Loss, Problem


class Rule(NamedTuple):
    """An activation, and its derivative from its input `z` and output `a`, as code and as text."""

    name: str
    forward: Callable[[Any], Any]
    derivative: Callable[[Any, Any], Any]
    formula: str


def _softmax(axis: int) -> Rule:
    def forward(z: Any) -> Any:
        terms = np.exp(z - np.max(z))
        return terms / np.sum(terms, axis, keepdims=True)

    return Rule("softmax", forward, lambda z, a: a * (1 - a), str(axis))


RULES = (
    Rule("sigmoid", lambda z: 1 / (1 + np.exp(-z)), lambda z, a: a * (1 - a), "{a} * (1 - {a})"),
    Rule("tanh", np.tanh, lambda z, a: 1 - a * a, "1 - {a}**2"),
    Rule("relu", lambda z: np.maximum(z, 0), lambda z, a: (z > 0) * 1.0, "{z} > 0"),
    _softmax(-1),
    _softmax(0),
)


class Activation(NamedTuple):
    rule: Rule
    z: Node
    a: Node


class Spot(NamedTuple):
    """An expression of the backward pass, or all of one variable in a statement.

    Each time that it ran it gave one of `sources`, which went into some inputs of some nodes.
    """

    site: Site
    trees: list[Any]
    sources: list[Node]
    uses: list[list[tuple[Node, int]]]
    is_operation: bool = False

    @property
    def text(self) -> str:
        return self.site.text(self.trees[0])


class Layout:
    def __init__(self, problem: Problem, loss: Loss, values: Values) -> None:
        self.problem, self.values, self.cells = problem, values, Cells()
        self.forward = ancestors(loss.nodes, problem.live)
        self.backward = problem.used - self.forward
        self.users: dict[Node, list[tuple[Node, int]]] = defaultdict(list)
        self._seen: dict[tuple[Any, str], list[tuple[int, Node]]] = defaultdict(list)
        self._in_scope: dict[Any, set[str]] = {}
        for node in problem.graph:
            for k, x in enumerate(node.inputs):
                self.users[x].append((node, k))
            for site, tree, x in _operands(node):
                if isinstance(tree, ast.Attribute) and x.name == "transpose":
                    tree, x = tree.value, x.inputs[0]
                for scope in (site.scope, None) if _is_fixed(tree) else ():
                    self._seen[scope, site.text(tree)].append((node.index, x))
            if node.label:
                self._seen[None, node.label].append((node.index + 1, node))

    def variable(self, text: str, site: Site, time: int) -> Node | None:
        """What a variable held at this time, going by where it was last seen."""
        if site.scope not in self._in_scope:
            trees = (x for x in ast.walk(site.scope) if isinstance(x, (*VARIABLES, ast.arg)))
            self._in_scope[site.scope] = {ast.unparse(x) for x in trees}
        if text not in self._in_scope[site.scope] and not text.startswith("self."):
            return None
        for seen in (self._seen.get((scope, text), []) for scope in (site.scope, None)):
            if k := bisect(seen, time, key=lambda each: each[0]):
                return seen[k - 1][1]
        return None

    @cached_property
    def variables(self) -> list[str]:
        return [text for scope, text in self._seen if scope is None]

    def name_for(self, nodes: list[Node], spot: Spot) -> str | None:
        """A variable that holds each of these nodes in turn, as the spot runs."""
        times = [uses[0][0].index for uses in spot.uses]
        for text in self.variables:
            held = (self.variable(text, spot.site, time) for time in times)
            if all(x and _bare(x) is _bare(node) for x, node in zip(held, nodes, strict=True)):
                return text
        return None

    def spots(self, suspects: set[Node]) -> list[Spot]:
        """Those in the backward pass that the suspects come from, in the order of the code."""
        found: dict[Any, Spot] = {}

        def add(
            key: Any, site: Site, tree: Any, x: Node, uses: Any, is_operation: bool = False
        ) -> None:
            if uses := [(user, k) for user, k in uses if user in self.backward]:
                spot = found.setdefault(key, Spot(site, [], [], [], is_operation))
                spot.trees.extend([tree] * (tree not in spot.trees))
                spot.sources.append(x)
                spot.uses.append(uses)

        calls: dict[Any, set[Node]] = defaultdict(set)
        for node in in_order(self.backward):
            for site, tree, x in _operands(node, calls=False):
                k = operand_trees(node).index(tree)
                if x not in self.backward or isinstance(tree, VARIABLES):
                    add((site, tree), site, tree, x, [(node, k)])
                    add((site.statement, site.text(tree)), site, tree, x, [(node, k)])
            if (
                node.site
                and node.is_float
                and (node.name not in MOVES or node.name in ("same", "transpose", "setitem"))
            ):
                add(node.site, node.site, node.site.tree, node, self.users[node], True)
            call = node.call
            while call:
                calls[call].add(node)
                call = call.outer
        for call, inside in calls.items():
            site = call.path[-1]
            for tree, x in zip(site.operands, call.arguments, strict=False):
                if x:
                    add(
                        (site, tree),
                        site,
                        tree,
                        x,
                        [use for use in self.users[x] if use[0] in inside],
                    )
            if call.result in inside:
                add(site, site, site.tree, call.result, self.users[call.result])
        shared = {node.site for node in self.forward}
        return [
            spot
            for key, spot in found.items()
            if (len(spot.trees) > 1 or not (isinstance(key, tuple) and isinstance(key[1], str)))
            and spot.site not in shared
            and any(user in suspects for uses in spot.uses for user, _ in uses)
        ]

    @cached_property
    def activations(self) -> list[Activation]:
        """They are recognised by their numbers, as there are many ways to write each."""
        found: dict[Node, Activation] = {}
        inside = self.problem.live
        for a in (x for x in self.problem.graph if x.name in _LAST_STEPS and x.is_float):
            before = nearby(a, 6, inside)[1:12]
            inputs = (
                z for z in before if z.shape == a.shape and z in self.forward and z not in found
            )
            pairs = ((rule, z) for z in inputs for rule in RULES if self._is(rule, z, a))
            if pair := next(pairs, None):
                found[a] = Activation(*pair, a)
        firsts = {each.z: each for each in [*found.values()][::-1]}
        return [*firsts.values()][::-1]

    def _is(self, rule: Rule, z: Node, a: Node) -> bool:
        x, y = (self.values.get(each, each.value) for each in (z, a))
        if (rule.name == "relu") != (a.name in ("maximum", "relu", "where", "clip", "multiply")):
            return False
        if rule.name == "softmax" and z.size == 1:
            return False
        return bool(np.max(np.abs(rule.forward(x) - y)) < 1e-7)

    def activations_for(self, spot: Spot) -> list[list[Activation]]:
        """Which activation a spot might be about, each time that it runs. There are a few guesses."""
        shapes = {x.shape for x in spot.sources}
        alike = [each for each in self.activations if each.a.shape in shapes]
        guesses: list[list[Any]] = [
            [self._nearest(x, self._by_node) for x in spot.sources],
            [self._behind_weight(x) for x in spot.sources],
            *(alike[::-1][k:] for k in range(3)),
            alike,
        ]
        found = {
            tuple(guess[: len(spot.sources)]): None
            for guess in guesses
            if len(guess) >= len(spot.sources)
            and all(
                each and each.a.size == x.size for each, x in zip(guess, spot.sources, strict=False)
            )
        }
        return [*map(list, found)]

    @cached_property
    def _by_node(self) -> dict[Node, Activation]:
        return {x: each for each in self.activations for x in (each.z, each.a)}

    def _nearest(self, node: Node, table: dict[Node, Activation]) -> Activation | None:
        return next((table[x] for x in nearby(node, 5, self.problem.live) if x in table), None)

    def _behind_weight(self, node: Node) -> Activation | None:
        """In `dA = dZ @ W.T`, the activation whose output the forward pass multiplied by W."""
        for each in nearby(node, 5, self.backward):
            for x in each.inputs:
                products = [
                    p for p in self._products.get(self._weight(x), []) if p.index < node.index
                ]
                if products:
                    return self._nearest(products[-1], self._by_node)
        return None

    def _weight(self, node: Node) -> float | None:
        return float(np.min(self.cells.of(node))) if unmoved(node) in self.problem.holders else None

    @cached_property
    def _products(self) -> dict[float | None, list[Node]]:
        found = defaultdict(list)
        for node in in_order(x for x in self.forward if x.name in ("multiply", "matmul")):
            for key in filter(None, map(self._weight, node.inputs)):
                found[key].append(node)
        return dict(found)

    @cached_property
    def constants(self) -> list[tuple[Node, int]]:
        """Where the forward pass multiplies or divides by a constant, such as a dropout mask."""
        nodes = (x for x in in_order(self.forward) if x.name in ("multiply", "divide") and x.shape)
        return [
            *{
                node.path: (node, k)
                for node in nodes
                for k, x in enumerate(node.inputs[: len(operand_trees(node))])
                if unmoved(x) not in self.problem.holders
                and x not in self.problem.live
                and (k or node.name == "multiply")
            }.values()
        ]

    @cached_property
    def rows(self) -> int:
        """How many examples the first weight to be multiplied by anything meets."""
        products = next(iter(self._products.values()), [])
        count = 0.0
        for node in (x for x in products if x.path == products[0].path):
            weight, data = sorted(node.inputs[:2], key=lambda x: self._weight(x) is None)
            shared = (data.size * weight.size / node.size) ** 0.5
            count += data.size / shared if node.name == "matmul" else node.size / weight.size
        return round(count)


_LAST_STEPS = (
    "divide",
    "tanh",
    "sigmoid",
    "maximum",
    "relu",
    "where",
    "clip",
    "multiply",
    "softmax",
    "power",
    "vectorize",
)


def _bare(node: Node) -> Node:
    while node.name == "same":
        node = node.inputs[0]
    return node


def operand_trees(node: Node) -> list[Any]:
    """The expressions that a node's inputs came from. A method's first input is its owner."""
    tree, operands = (node.site.tree, node.site.operands) if node.site else (None, [])
    if isinstance(tree, ast.Call) and len(node.inputs) > len(operands) + len(tree.keywords):
        return [getattr(tree.func, "value", None), *operands]
    return operands


def _operands(node: Node, calls: bool = True) -> Iterator[tuple[Site, Any, Node]]:
    if node.site and node.name not in ("getitem", "setitem"):
        yield from (
            (node.site, *pair)
            for pair in zip(operand_trees(node), node.inputs, strict=False)
            if pair[0]
        )
    if calls and node.call:
        site = node.call.path[-1]
        yield from (
            (site, tree, x)
            for tree, x in zip(site.operands, node.call.arguments, strict=False)
            if x
        )


def _is_fixed(tree: Any) -> bool:
    """Whether it is a variable that means the same wherever it stands, unlike `a[k]`."""
    if isinstance(tree, ast.Subscript):
        return _is_fixed(tree.value) and not any(
            isinstance(x, ast.Name) for x in ast.walk(tree.slice)
        )
    return isinstance(tree, ast.Name) or (isinstance(tree, ast.Attribute) and _is_fixed(tree.value))
