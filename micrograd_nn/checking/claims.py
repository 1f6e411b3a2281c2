"""Pick out the claims in a namespace, and match each to its nodes.

>>> from micrograd_nn.engine import history
>>> w = Value(3.0)
>>> [claim.name for claim in Sheet(history(w * w), {"w": w, "dEdW": 6, "rate": 0.1}).claims]
['dEdW']
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from .. import ops
from ..core.reals import NUMBERS
from ..derivation.names import labels_of, names, variables
from ..derivation.text import Text
from ..engine import Value
from ..graph import view

NUMERIC: Any = (Value, NUMBERS, list, tuple, np.ndarray)


class Claim(NamedTuple):
    """That the derivative of `top` with respect to `bottom` is `number`.

    With no `bottom`, it is a claim about `top` itself.
    An array makes one claim for each of its places, all under one name.
    """

    name: str
    place: tuple[int, ...]
    top: Value
    bottom: Value | None
    number: float
    direct: bool
    misfit: str = ""  # what is wrong with its shape


class Subject(NamedTuple):
    """A node, or an array of nodes, that has one name."""

    nodes: tuple[Value, ...]
    shape: tuple[int, ...] = ()


class Reading(NamedTuple):
    """What a claim's name can mean."""

    top: Subject
    bottom: Subject | None = None
    direct: bool = False


class Sheet:
    """The claims in a namespace, matched to nodes. `answers[name]` is a required name's claim."""

    def __init__(
        self, nodes: list[Value], namespace: Mapping[str, Any], required: Sequence[str] = ()
    ) -> None:
        self.root, self.in_graph = nodes[-1], set(nodes)
        self.rebound: dict[str, None] = {}
        self._name_nodes(nodes, namespace)
        self.claims: list[Claim] = []
        self.unmatched: dict[str, str] = {}
        self.ignored: list[str] = []
        self._given: dict[Reading, str] = {}
        keys = [key for key in namespace if isinstance(key, str)]
        among_others = not all(key[:1] in "dD" for key in keys)
        for key in keys:
            self._match(key, namespace[key], key in required, among_others)
        self.answers = {
            name: next((self._given[x] for x in self._read(name) if x in self._given), name)
            for name in required
        }

    def _name_nodes(self, nodes: list[Value], namespace: Mapping[str, Any]) -> None:
        held = variables(namespace)
        taken = {node for _, node in held}
        held = [(name, self._recorded(name, node, taken)) for name, node in held]
        held = [(name, x) for name, x in held if x in self.in_graph or not _is_derivative(name)]
        self.labels = {node: name for name, node in reversed(held)}
        self.labels |= labels_of([*self.labels, *nodes])
        self.name = names(nodes, self.labels)
        outside = {self.labels[node]: node for _, node in held if node not in self.in_graph}
        found = {name: node for name, node in held if node not in self.in_graph} | outside
        found |= {name: node for node, name in self.name.items()}
        # Where a label repeats, a variable of that name says which node is meant.
        found |= {name: node for name, node in held if node in self.in_graph}
        self.unused = [
            name
            for name, x in outside.items()
            if found[name] is x and not view.inputs(x) and not self._is_late(x)
        ]
        self._subjects = _arrays(found) | {name: Subject((x,)) for name, x in found.items()}
        self._folded: dict[str, set[Subject]] = defaultdict(set)
        for name, subject in self._subjects.items():
            self._folded[name.casefold()].add(subject)

    def _is_late(self, node: Value) -> bool:
        return view.created(node) > view.created(self.root)

    def _recorded(self, name: str, node: Value, taken: set[Value]) -> Value:
        """After `w = w - rate*dedw`, the `w` that the forward pass used."""
        old = node
        while self._is_late(old) and _is_update(old):
            old = view.sources(old)[0]
        # In a training loop, that `w` came of an update too.
        if old in taken or old not in self.in_graph or (view.inputs(old) and not _is_update(old)):
            return node
        self.rebound[re.sub(r"(_[0-9]+){2,}$", "", name)] = None
        return old

    def _find(self, name: str) -> set[Subject]:
        if name in self._subjects:
            return {self._subjects[name]}
        return self._folded.get(name.casefold(), set())

    def _read(self, key: str) -> set[Reading]:
        """The meanings of a name, of the most exact kind that has any."""
        halves, known = splits(key), self._subjects
        readings = [{Reading(known[a], known[b]) for a, b in halves if a in known and b in known}]
        readings.append({Reading(known[key])} if key in known else set())
        for mark in ("", "_direct"):
            loose = [(a, b.removesuffix(mark)) for a, b in halves if b.endswith(mark)]
            loose += [(a.removesuffix("_"), b) for a, b in loose]  # as in de_dw
            pairs = (product(self._find(a), self._find(b)) for a, b in loose)
            readings.append({Reading(*pair, bool(mark)) for each in pairs for pair in each})
        if key.startswith("d"):
            short = self._find(key[1:].removeprefix("_"))
            readings.append({Reading(Subject((self.root,)), bottom) for bottom in short})
        return next(filter(None, readings), set())

    def _match(self, key: str, item: Any, required: bool, among_others: bool) -> None:
        if not (splits(key) or isinstance(item, NUMERIC) or item is None or item is ...):
            return  # such as a table named `df`, beside a node named `f`
        found = self._read(key)
        if not found:
            if numbers_in(item) is not None:
                self._name_no_node(key, among_others)
            return
        reading, numbers = next(iter(found)), numbers_in(item)
        if not reading.bottom:
            # A variable that holds the node claims nothing, and a leaf's number is a given.
            nodes = reading.top.nodes
            computed = all(x in self.in_graph and view.inputs(x) for x in nodes)
            if numbers is None or variables({key: item}) or not (computed or required):
                return
        if len(found) > 1:
            self.unmatched[key] = "it can be read in several ways; match the case or rename"
        elif numbers is None:  # such as an exercise's `dedw = None`, still to be filled in
            self.unmatched[key] = "it is not a real number, or an array of them"
        elif reading.bottom and any(map(self._is_late, reading.bottom.nodes)):
            self.unmatched[key] = (
                "its variable was rebound after the forward pass. Check before the update, or "
                "call mn.label(locals()) before it"
            )
        else:
            self._claim(key, reading, numbers)
        self._given[reading] = key

    def _claim(self, key: str, reading: Reading, numbers: Any) -> None:
        top, bottom, direct = reading
        shape: tuple[int, ...] = top.shape + (bottom.shape if bottom else ())
        pairs = list(product(top.nodes, bottom.nodes if bottom else [None]))
        if bottom and top.shape == bottom.shape and numbers.size == len(top.nodes):  # elementwise
            shape, pairs = top.shape, list(zip(top.nodes, bottom.nodes, strict=True))
        if np.squeeze(numbers).shape != tuple(n for n in shape if n != 1):
            misfit = f"has shape {numbers.shape}, but should have {shape}"
            if shape:
                self.claims.append(Claim(key, (), *pairs[0], numbers.flat[0], direct, misfit))
            else:
                self.unmatched[key] = "it should be one number"
            return
        for place, pair, number in zip(np.ndindex(shape), pairs, numbers.flat, strict=True):
            self.claims.append(Claim(key, place, *pair, float(number), direct))

    def _name_no_node(self, key: str, among_others: bool) -> None:
        halves = [
            b if self._find(a) else a for a, b in splits(key) if self._find(a) or self._find(b)
        ]
        if halves:
            self.unmatched[key] = (
                f"no node is named {Text().name(halves[0].strip('_'))}. It is misspelt, is not a "
                "labelled Value, was rebound, or the forward pass never used it"
            )
        elif not among_others:
            self.unmatched[key] = "it names no node; label them with mn.label(locals())"
        elif _is_derivative(key):  # perhaps only `dividend`
            self.ignored.append(key)


def splits(key: str) -> list[tuple[str, str]]:
    """Each way to read a name as d<a>d<b>."""
    cuts = (i for i in range(2, len(key) - 1) if key[0] in "dD" and key[i] in "dD")
    return [(key[1:i], key[i + 1 :]) for i in cuts]


def _is_update(node: Value) -> bool:
    return view.op(node) in (ops.add, ops.sub) and bool(view.sources(node))


def _is_derivative(name: str) -> bool:
    return bool(splits(name) or re.fullmatch(r"d[A-Za-z][\d_]*", name))


def _arrays(nodes: Mapping[str, Value]) -> dict[str, Subject]:
    """`W`, wherever the names `W_0_0`, `W_0_1`... fill a whole array."""
    cells: dict[str, dict[tuple[int, ...], Value]] = defaultdict(dict)
    for name, node in nodes.items():
        place: tuple[int, ...] = ()
        while found := re.fullmatch(r"(.+)_([0-9]+)", name, re.S):
            name, place = found[1], (int(found[2]), *place)
            cells[name][place] = node
    shapes = {name: tuple(i + 1 for i in max(places)) for name, places in cells.items()}
    return {
        name: Subject(tuple(cells[name][place] for place in np.ndindex(shape)), shape)
        for name, shape in shapes.items()
        if np.prod(shape, dtype=object) == len(cells[name])
        and all(place in cells[name] for place in np.ndindex(shape))
    }


def numbers_in(item: Any) -> Any:
    """A number, a Value or an array of either, as an array of floats. Anything else is None."""
    item = np.asarray(item) if hasattr(item, "iloc") else item  # from pandas
    if not isinstance(item, NUMERIC):
        return None
    if isinstance(item, np.ndarray) and item.dtype.kind in "fiu" and item.size:
        return np.array(item, dtype=float)
    try:
        array = np.array(item, dtype=object)
        if not array.size or isinstance(array.flat[0], bool):
            return None
        return np.reshape(view.plain(array.flat), array.shape)
    except (TypeError, ValueError):
        return None
