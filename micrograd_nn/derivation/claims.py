"""Pick out the claims in a namespace, and match each `d<a>d<b>` to its two nodes.

>>> from micrograd_nn.engine import history
>>> w = Value(3.0)
>>> [claim.name for claim in Sheet(history(w * w), {"w": w, "dEdW": 6, "rate": 0.1}).claims]
['dEdW']
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from .. import ops
from ..engine import Value
from .names import labels_of, names, variables
from .notation import Text


class Claim(NamedTuple):
    """That the slope of `top` by `bottom` is `number`."""

    name: str
    top: Value
    bottom: Value
    number: float
    direct: bool


class Sheet:
    """The claims in a namespace, matched to nodes."""

    def __init__(self, nodes: list[Value], namespace: Mapping[str, Any]) -> None:
        in_graph, held = set(nodes), variables(namespace)
        numbers = {
            key: _number(item)
            for key, item in namespace.items()
            if isinstance(key, str) and re.fullmatch("d.+d.+", key, re.I | re.S)
        }
        held = [(name, x) for name, x in held if numbers.get(name) is None or x in in_graph]
        self.labels = {node: name for name, node in reversed(held)}
        self.labels |= labels_of([*self.labels, *nodes])
        self.name = names(nodes, self.labels)
        outside = {self.labels[node]: node for _, node in held if node not in in_graph}
        self.nodes = {name: node for name, node in held if node not in in_graph} | outside
        self.nodes |= {name: node for node, name in self.name.items()}
        # Where a label repeats, a variable of that name says which node is meant.
        self.nodes |= {name: node for name, node in held if node in in_graph}
        self.unused = [k for k, x in outside.items() if not x._inputs and self.nodes[k] is x]
        self.folded: dict[str, set[Value]] = defaultdict(set)
        for name, node in self.nodes.items():
            self.folded[name.casefold()].add(node)
        self.claims: list[Claim] = []
        self.unmatched: dict[str, str] = {}
        self.ignored: list[str] = []
        for key, number in numbers.items():
            self._match(key, number, among_others=len(numbers) < len(namespace))

    def _find(self, name: str) -> set[Value]:
        return {self.nodes[name]} if name in self.nodes else self.folded.get(name.casefold(), set())

    def _match(self, key: str, number: float | None, among_others: bool) -> None:
        splits = [(key[1:i], key[i + 1 :]) for i in range(2, len(key) - 1) if key[i] in "dD"]
        exact = [(a, b) for a, b in splits if a in self.nodes and b in self.nodes]
        readings = [{(self.nodes[a], self.nodes[b], False) for a, b in exact}]
        for mark in ("", "_direct"):
            loose = [(a, b.removesuffix(mark)) for a, b in splits if b.endswith(mark)]
            loose += [(a.removesuffix("_"), b) for a, b in loose]  # as in de_dw
            pairs = (product(self._find(a), self._find(b)) for a, b in loose)
            readings.append({(top, bottom, bool(mark)) for each in pairs for top, bottom in each})
        found = next(filter(None, readings), set())
        halves = [b if self._find(a) else a for a, b in splits if self._find(a) or self._find(b)]
        if number is None:
            if found:  # such as an exercise's `dedw = None`, still to be filled in
                self.unmatched[key] = "it is not one real number"
        elif len(found) == 1:
            top, bottom, direct = found.pop()
            self.claims.append(Claim(key, top, bottom, number, direct))
        elif found:
            self.unmatched[key] = "it can be read in several ways; match the case or rename"
        elif key in self.name.values():
            return  # a node's own name, such as `deduction`
        elif halves:
            self.unmatched[key] = (
                f"no node is named {Text().name(halves[0])}. It is misspelt, is not a labelled "
                "Value, or the forward pass never used it"
            )
        elif among_others:  # probably an ordinary variable, such as `dividend`
            self.ignored.append(key)
        else:
            self.unmatched[key] = "it names no node; label them with mn.label(locals())"


def _number(item: Any) -> float | None:
    if isinstance(item, np.ndarray) and item.size == 1:
        item = item.item()
    if isinstance(item, Value):
        return item._data
    return float(item) if isinstance(item, ops.NUMBERS) and not isinstance(item, bool) else None
