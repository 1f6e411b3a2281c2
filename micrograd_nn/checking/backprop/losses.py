"""The losses that a script's step might descend: those it computes, and those its errors imply.

>>> a, y = Node(np.array([0.2, 0.8])), Node(np.array([0.0, 1.0]))
>>> round(float(derived(_squared_error, a, y).value), 2)
0.08
"""

import ast
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..recording.graph import MOVES, Node, ancestors, derived, unmoved
from .problem import Loss

MOST_LOSSES = 12  # of each kind
_WRAPPERS = ("round", "around", "sqrt", "same", "list")  # they leave a loss what it is


class Error(NamedTuple):
    """A node that compares a prediction with a target, such as `a - y` or `y / a`."""

    node: Node
    output: Node
    target: Node


def find_errors(used: list[Node], live: set[Node]) -> list[Error]:
    """Derivatives have such differences too, so a literal counts only if nothing else does."""
    found, literal = [], []
    for node in used:
        moving = [k for k, x in enumerate(node.inputs) if x in live]
        if len(node.inputs) != 2 or len(moving) != 1 or not node.site:
            continue
        output, target = node.inputs[moving[0]], node.inputs[1 - moving[0]]
        if node.name == "add" and target.name == "negative":
            target = target.inputs[0]
        elif not (node.name == "subtract" or (node.name == "divide" and moving == [1])):
            continue
        trees = node.site.operands[-2:]
        is_literal = len(trees) == 2 and isinstance(trees[1 - moving[0]], ast.Constant)
        if not is_literal or (output.name == "getitem" and moving == [0]):  # as in p[y] -= 1
            found.append(Error(node, output, target))
        elif node.name == "subtract" and (moving == [0] or target.number != 1):
            literal.append(Error(node, output, target))
    return found or literal


def implied_losses(errors: list[Error]) -> Iterator[Loss]:
    groups = defaultdict(list)
    for error in errors:
        groups[error.node.path].append(error)
    # Each of several outputs, or of several examples, may have a line of its own.
    together = [[*{error.output: error for error in errors}.values()]] * (len(groups) > 1)
    for group in [*groups.values()][:MOST_LOSSES] + together:
        node, output, _ = group[0]
        assert node.site
        trees = node.site.operands[-2:]
        name = node.site.text(trees[node.inputs.index(output)]) if len(trees) == 2 else output.label
        name = unmoved(output).label or name if output.name == "getitem" else name
        name += " and the other outputs" * (group in together)
        kinds = {"squared error": _squared_error}
        if all(np.all((x.output.value >= 0) & (x.output.value <= 1)) for x in group):
            total = sum(np.sum(x.output.value) for x in group)  # each softmax adds up to 1
            if output.name == "getitem" or np.isclose(total, round(total)):
                kinds["cross-entropy"] = _entropy
            kinds["binary cross-entropy"] = _binary_entropy
        for kind, function in kinds.items():
            nodes = [derived(function, x.output, x.target) for x in group]
            outputs = tuple(x.output for x in group)
            yield Loss(f"the {kind} of {name} ({node.site.where})", nodes, None, outputs)


def _squared_error(a: Any, y: Any) -> Any:
    return np.sum(np.subtract(a, y) ** 2)


def _entropy(a: Any, y: Any) -> Any:
    return -np.sum(np.abs(y) * np.log(np.where(np.equal(y, 0), 1, a)))


def _binary_entropy(a: Any, y: Any) -> Any:
    return _entropy(a, y) + _entropy(1 - a, 1 - np.abs(y))


def own_losses(nodes: list[Node], used: set[Node]) -> Iterator[Loss]:
    """What the script computes from its weights, and uses for nothing but to report it."""
    rest = {node for node in nodes if node not in used}
    read = {x for node in nodes if node.is_float for x in node.inputs}
    groups: dict[Any, dict[Node, None]] = defaultdict(dict)
    for node in nodes:
        if node in rest and node.is_float and (node not in read or (node.label and node.size == 1)):
            last = node
            while (node.name in _WRAPPERS or node.name in MOVES) and node.inputs[0] in rest:
                node = node.inputs[0]
            if is_loss(node, rest) or (last not in read and node.size == 1):
                groups[node.path, last.label or node.label][node] = None
    last_first = list(groups.items())[::-1]
    last_first.sort(key=lambda each: not is_loss(next(iter(each[1])), rest))
    for (_, label), group in last_first[:MOST_LOSSES]:
        earlier = ancestors((x for node in group for x in node.inputs), rest)  # of a running total
        last, *others = (node for node in group if node not in earlier)
        if last.site and not any(x.name == "unknown" for x in earlier | {last}):
            name = f"{label or last.site.text(last.site.tree)} ({last.site.where})"
            yield Loss(name, [last, *others], last.site)


def is_loss(node: Node, within: set[Node]) -> bool:
    """Whether it takes a square or a logarithm, unlike an accuracy or a mean absolute error."""
    for x in ancestors([node], within):
        if x.name in ("log", "log2", "log10", "square", "norm", "logaddexp", "logsumexp"):
            return True
        if x.name == "power" and x.inputs[1].number == 2:
            return True
        if x.name in ("multiply", "matmul") and len({*map(unmoved, x.inputs)}) == 1:
            return True
    return False
