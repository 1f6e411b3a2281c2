"""The `.data` and `.grad` of each mn.array in a trace, as those of one Value that stands for it.

>>> from .tape import TensorTape
>>> W = np.array([[Value(1.0), Value(2.0), Value(3.0)]])
>>> with TensorTape() as tape:
...     tape.weights.values(W.T).shape, len(tape.weights.nodes)
((3, 1), 1)
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ....arrays.array import Array
from ....arrays.store import Store
from ....engine import Value
from ....graph import view
from . import operations
from .operations import Shaped


class Weights:
    def __init__(self, tape: Any) -> None:
        self._tape = tape
        self.nodes: dict[Store, Shaped] = {}
        self.updates = 0  # how often the code has assigned to any `.data`

    def _find(self, items: np.ndarray) -> tuple[Shaped, list[int]]:
        """The node for these Values, and the order of their axes in memory."""
        order = np.argsort([-stride for stride in items.strides], kind="stable").tolist()
        store = Store.of(items := items.transpose(order))
        if store not in self.nodes:
            store.release()
            are_leaves = {*map(type, store.values)} == {Value} and not any(view.rules(store.values))
            if not are_leaves or self._tape.is_local(max(store.values, key=view.created)):
                self._tape.unroll()
            node = Value(1.0)
            self._tape.nodes.pop()  # like the Values that it stands for, it is older than the trace
            node._created = view.created(store.values[0])
            self.nodes[store] = Shaped(node, items.shape)
            self._tape.plain_operations += items.size
        self._tape.gather_gradients()
        return self.nodes[store], order

    def values(self, items: np.ndarray, field: str = "") -> Shaped:
        """The Values themselves, or their "data" or "grad"."""
        (node, shape), order = self._find(items)
        node = self._tape.read(node, field) if field else self._tape.current(node)
        array = operations.reshape(Shaped(node, shape), items.transpose(order).shape)
        return operations.transpose(array, np.argsort(order).tolist())

    def assign(self, items: np.ndarray, field: str, array: Shaped) -> None:
        (node, shape), order = self._find(items)
        if np.broadcast_shapes(array.shape, items.shape) != items.shape:
            self._tape.unroll()
        if array.shape:
            array = operations.transpose(operations.broadcast(array, items.shape), order)
            array = operations.reshape(array, shape)
        self._tape.write(node, field, array.node)

    def require_whole(self, used: Iterable[Any]) -> None:
        """No Value may be in two stores, or be used both in one and alone."""
        stored = [id(x) for store in self.nodes for x in store.values]
        if len(distinct := set(stored)) < len(stored) or not distinct.isdisjoint(map(id, used)):
            self._tape.unroll()

    def arrays_of(self, values: Sequence[Value]) -> list[Array]:
        """These Values as flat arrays that stay whole. They must come one array after another."""
        first = {id(store.values[0]): store for store in self.nodes}
        stores = [first[id(x)] for x in values if id(x) in first]
        if [id(x) for store in stores for x in store.values] != list(map(id, values)):
            self._tape.unroll()
        return [np.fromiter(x.values, object, len(x.values)).view(Array) for x in stores]
