"""Find the node that each of the learner's floats and arrays holds now.

A float is known by its identity, wherever it is stored. An array is known by its memory, so that a
write through one view shows in all the others, as a new node.

>>> memory, W = Memory(), np.zeros((2, 2))
>>> memory.node(W).name, memory.node(W[0]).name
('leaf', 'view')
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from .graph import Function, Node

MOST_ITEMS = 20_000  # of a list that is followed number by number


def kind(x: object) -> str:
    """It is "float", "array", "torch" or "pandas" for what is followed, and else empty."""
    of: Any = type(x)
    return _kind(of)


@lru_cache(maxsize=512)
def _kind(of: Any) -> str:
    if issubclass(of, (float, np.floating)):
        return "float"
    if issubclass(of, np.ndarray):
        return "array"
    names = {(base.__module__.partition(".")[0], base.__name__) for base in of.__mro__}
    if ("torch", "Tensor") in names:
        return "torch"
    return "pandas" if names & {("pandas", "Series"), ("pandas", "DataFrame")} else ""


def plain(x: Any) -> Any:
    """A float, or a NumPy array that shares x's memory. It is None if x is not made of numbers."""
    found = kind(x)
    if found == "float" or not found:
        return x if found else None
    try:
        array = np.asarray(x.detach() if found == "torch" else x)
    except (TypeError, RuntimeError):  # a tensor on a GPU, or of a type that NumPy lacks
        return None
    return array if array.dtype.kind in "fiub" else None


def restorer(x: Any) -> Function | None:
    """What turns a plain array back into x's type, whose operators may mean something else."""
    if isinstance(x, np.matrix):
        return lambda array: np.asarray(array).view(np.matrix)
    if kind(x) == "torch":
        make = __import__("torch").tensor
        return lambda array: make(widened(np.array(array)))
    return (lambda array: type(x)(array, *x.axes)) if kind(x) == "pandas" else None


def widened(array: Any) -> Any:
    """The graph is evaluated in float64, as finite differences need its digits."""
    return array.astype(float, copy=False) if array.dtype.kind == "f" else array


@dataclass(eq=False)
class Buffer:
    """A block of memory. `node` is the content of `array`, which all its other views lie within."""

    array: Any
    node: Node
    views: list[tuple[int, Node]] = field(default_factory=list)
    cells: dict[int, Node] = field(default_factory=dict)  # single numbers written, by address

    def places(self, view: Any) -> Callable[[], Any]:
        """Where the elements of a view are in `array`. Most are never asked for, so it is lazy."""
        array = self.array

        @cache
        def find() -> Any:
            if array.flags.c_contiguous:
                return (_addresses(view) - array.ctypes.data) // array.itemsize
            addresses = _addresses(array).ravel()
            order = np.argsort(addresses)
            return order[np.searchsorted(addresses, _addresses(view), sorter=order)]

        return find


def _addresses(array: Any) -> Any:
    steps = zip(np.indices(array.shape, sparse=True), array.strides, strict=True)
    return np.asarray(sum((index * stride for index, stride in steps), array.ctypes.data))


def _view(places: Callable[[], Any], whole: Any) -> Any:
    return np.take(whole, places())


def _put(places: Callable[[], Any], whole: Any, part: Any) -> Any:
    whole = widened(np.array(whole))
    np.put(whole, places(), part)
    return whole


class Memory:
    """`nodes` is the graph so far, and `cost` measures its memory, in scalar nodes."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.cost = 0
        self.containers: dict[int, tuple[Any, str]] = {}  # lists and dicts, with their variables
        self._known: dict[int, tuple[Any, Node]] = {}  # it keeps them alive, so no id is reused
        self._buffers: dict[int, Buffer] = {}

    def add(self, node: Node) -> Node:
        self.nodes.append(node)
        self.cost += 1 + (node.size // 400 if node.name not in ("view", "leaf") else 0)
        return node

    def known(self, x: Any) -> Node | None:
        found = self._known.get(id(x))
        return found[1] if found else None

    def node(self, x: Any) -> Node:
        """The node for any operand. What was not seen being computed is a leaf."""
        if found := self._known.get(id(x)):
            return found[1]
        if type(x) in (list, tuple) and _count(x) <= MOST_ITEMS:
            inputs, make = tuple(map(self.node, x)), type(x)
            value = make(each.value for each in inputs)
            if not any(each.inputs or plain(each.value) is not None for each in inputs):
                return Node(value)
            return self.add(Node(value, "list", lambda *items: make(items), inputs))
        if (array := plain(x)) is None:
            return Node(x)
        if kind(x) in ("float", "pandas"):
            return self.bind(x, self.add(Node(array)))
        buffer = self.buffer(x)
        if buffer.array.dtype != array.dtype:
            return self.bind(x, self.add(Node(array)))
        if _is_all(array, buffer.array):
            return self.bind(x, buffer.node)
        view = partial(_view, buffer.places(array))
        return self.bind(x, self.add(Node(array, "view", view, (buffer.node,))))

    def bind(self, x: Any, node: Node) -> Node:
        """Note that x holds this node."""
        self._known[id(x)] = x, node
        if kind(x) == "pandas":
            node.value = node.value.copy()
        elif kind(x) != "float":
            self.buffer(x, node).views.append((id(x), node))
        return node

    def buffer(self, x: Any, content: Node | None = None) -> Buffer:
        root = x
        while kind(base := getattr(root, "_base", getattr(root, "base", None))):
            root = base
        if id(root) not in self._buffers:
            whole = x if content or plain(root) is None else root
            node = content or self.add(Node(plain(whole)))
            self._buffers[id(root)] = Buffer(plain(whole), node, [(id(whole), node)])
            self._known.setdefault(id(whole), (whole, node))
        return self._buffers[id(root)]

    def before_write(self, x: Any) -> None:
        """Nodes share memory with the learner's arrays until she writes to them."""
        self._known.pop(id(x), None)
        if kind(x) != "pandas":
            buffer = self.buffer(x)
            for key, node in [*buffer.views, (0, buffer.node)]:
                if np.may_share_memory(node.value, buffer.array):
                    node.value = node.value.copy()
                self._known.pop(key, None)
            buffer.views = []

    def after_write(self, x: Any, node: Node, cell: tuple[int, Node] | None = None) -> None:
        """x now holds `node`. If only one number changed, `cell` has its address and its node."""
        if kind(x) != "pandas":
            buffer, array = self.buffer(x), plain(x)
            if _is_all(array, buffer.array):
                buffer.node = node
            else:
                put = partial(_put, buffer.places(array))
                buffer.node = self.add(Node(buffer.array, "put", put, (buffer.node, node)))
            buffer.cells.update([cell]) if cell else buffer.cells.clear()
        self.bind(x, node)


def address(array: Any, key: Any) -> int | None:
    """Where one number of a float array is, if the key picks out one."""
    keys = key if type(key) is tuple else (key,)
    if type(array) is not np.ndarray or len(keys) != array.ndim or array.dtype.kind != "f":
        return None
    if not all(type(k) is int or isinstance(k, np.integer) for k in keys):
        return None
    steps = zip(keys, array.shape, array.strides, strict=True)
    return int(array.ctypes.data + sum(int(k) % n * stride for k, n, stride in steps))


def _is_all(view: Any, array: Any) -> bool:
    return view is array or bool(view.__array_interface__ == array.__array_interface__)


def _count(x: Any) -> int:
    """About how many items a nested list has."""
    return len(x) * _count(x[0]) if type(x) in (list, tuple) and x else 1
