"""A tape on which arrays stay whole. It gives up on code that needs their elements one by one.

>>> from ....arrays.array import array
>>> W = array(np.ones((50, 50)))
>>> with TensorTape() as tape:
...     np.sum(W @ W).backward()
...     W.data -= 0.1 * W.grad
>>> len(tape.nodes) < 20
True
"""

from collections.abc import Hashable, Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple, NoReturn

import numpy as np

from .... import ops
from ....arrays.array import Array
from ....arrays.store import Store
from ....protocols import is_truth
from ....core.reals import NUMBERS
from ....engine import Value
from ....graph import lookup, view
from ....graph.tape import Given
from ..batch_tape import WHOLE, BatchTape
from ..journal import State, has_primitives
from . import operations
from .operations import ArrayOp, Shape, Shaped, record
from .tensor import Tensor

EXACT = 2.0**971  # floats hold every integer up to 2**53, and that times this overflows
_MOST_NODES = 20_000  # with more, the work is hardly on arrays
_MOST_SCALARS = 64  # in an array that the code assembles from single Values


class Source(NamedTuple):
    """Where a call finds an array: at a place among the arguments, in a store, or as it is."""

    origin: int | Store | np.ndarray
    shape: Shape
    field: str = ""  # of a store


class TensorTape(BatchTape):
    keeps_arrays = True

    def __init__(self, leaves: Sequence[Any] = (), unrolled: Iterable[Hashable] = ()) -> None:
        super().__init__(leaves, unrolled)
        self.sources: dict[Value, Source] = {}
        self.assigned: list[tuple[Source, Any]] = []  # what the call leaves in stores
        self.finite: list[Value] = []  # if one of these is not, the call is no job for floats
        self.updates = 0  # how often the code has assigned to the `.data` of an array
        self._weights: dict[Store, Shaped] = {}
        self._constants: dict[tuple[Shape, bytes], Value] = {}

    def unroll(self, sources: Iterable[Hashable] | None = None, rows: int = 0) -> NoReturn:
        super().unroll([WHOLE])

    def row_of(self, numbers: np.ndarray, place: int | None = None) -> NoReturn:
        self.unroll()

    def made(self, node: Value) -> None:
        super().made(node)
        if len(self.nodes) > _MOST_NODES:
            self.unroll()

    def argument(self, place: int, numbers: np.ndarray) -> Tensor:
        if not numbers.size or type(numbers) is not np.ndarray:
            self.unroll()
        self.sources[node := Given(1.0)] = Source(place, numbers.shape)
        as_passed: Any = Shaped(node, None)  # type: ignore[arg-type]
        # Given as `X.T`, it stays as it lies in memory. Any other layout then costs a copy.
        if numbers.flags.f_contiguous and not numbers.flags.c_contiguous:
            floats = record("call", np.transpose, [as_passed], numbers.shape[::-1])
            floats = operations.transpose(floats, range(numbers.ndim)[::-1])
        else:
            floats = record("call", np.asarray, [as_passed], numbers.shape)
        tensor = Tensor(self, floats, numbers.dtype)
        tensor._as_passed, tensor._is_shared = as_passed, True
        return tensor

    def whole(self, arrays: Sequence[Any]) -> Tensor:
        return self.tensor(arrays[0])

    def tensor(self, x: Any) -> Tensor:
        """Any operand as a tensor. Here alone, one may have no axes."""
        if type(x) is Tensor:
            return x
        if isinstance(x, Value):
            return Tensor(self, Shaped(self.current(x), ()), bool if is_truth(x) else float)
        if type(x) not in (Array, np.ndarray, list, tuple, range) and not isinstance(x, NUMBERS):
            self.unroll()
        if not (items := np.asarray(x)).size or items.dtype.kind not in "fiubO":
            self.unroll()
        if items.dtype == object:
            return self._of_values(items, type(x) is Array or items.size > _MOST_SCALARS)
        if not items.ndim:
            return Tensor(self, Shaped(float(items), ()), items.dtype)
        numbers = np.array(items, float, order="C")  # the code may go on to change its own
        if (key := (items.shape, numbers.tobytes())) not in self._constants:
            self._constants[key] = node = Given(1.0)
            self.sources[node] = Source(numbers, items.shape)
        return Tensor(self, Shaped(self._constants[key], items.shape), items.dtype)

    def _of_values(self, items: np.ndarray, may_store: bool) -> Tensor:
        first = items.flat[0]
        is_old = isinstance(first, Value) and view.birth(first) < self._start
        if not (may_store and is_old) or view.op(first) or isinstance(first, Given):
            if items.size > _MOST_SCALARS or any(map(is_truth, items.flat)):
                self.unroll()
            parts = [self.tensor(x)._shaped for x in items.flat]
            array = operations.concatenate(parts, np.arange(items.size).reshape(items.shape))
        else:
            weights, order = self._in_store(items)
            array = self._arranged(self.current(weights.node), weights, items, order)
        tensor = Tensor(self, array)
        tensor._weights_as_of, tensor._is_shared = self.updates, True
        return tensor

    def _in_store(self, items: np.ndarray) -> tuple[Shaped, list[int]]:
        """The node of the store that has these Values, and the order of their axes in memory."""
        order = np.argsort([-stride for stride in items.strides], kind="stable").tolist()
        store = Store.of(items := items.transpose(order))
        if store not in self._weights:
            store.release()
            if set(map(type, store.values)) != {Value} or view.rules(store.values) != {None}:
                self.unroll()
            if max(map(view.birth, store.values)) > self._start:
                self.unroll()
            node = Value(1.0)
            self.nodes.pop()  # like the Values that it stands for, it is older than the trace
            node._birth = view.birth(store.values[0])
            self._weights[store] = Shaped(node, items.shape)
            self.sources[node] = Source(store, items.shape, "data")
        return self._weights[store], order

    def _arranged(self, node: Any, weights: Shaped, items: np.ndarray, order: list[int]) -> Shaped:
        """A node in the store's shape, as an array in the shape of the items."""
        with self.as_recorded():
            array = operations.reshape(Shaped(node, weights.shape), items.transpose(order).shape)
            return operations.transpose(array, np.argsort(order).tolist())

    def read_array(self, owner: Array, field: str) -> Tensor:
        """What the code gets for the `.data` or `.grad` of an mn.array."""
        weights, order = self._in_store(items := np.asarray(owner))
        tensor = Tensor(self, self._arranged(self.read(weights.node, field), weights, items, order))
        tensor._source = owner, field, self.effects
        return tensor

    def write_array(self, owner: Array, field: str, given: Any) -> None:
        weights, order = self._in_store(items := np.asarray(owner))
        array = self.tensor(given)._shaped
        if np.broadcast_shapes(array.shape, items.shape) != items.shape:
            self.unroll()
        if array.shape:
            array = operations.transpose(operations.broadcast(array, items.shape), order)
            array = operations.reshape(array, weights.shape)
        self.updates += field == "data"
        self.write(weights.node, field, array.node)

    def read(self, node: Value, field: str) -> Any:
        if field == "grad" and isinstance(view.op(node), ArrayOp):
            self.unroll()  # in plain code it may be an element, with other uses
        return super().read(node, field)

    def write(self, node: Value, field: str, x: Any) -> None:
        if isinstance(view.op(node), ArrayOp) or type(x) is Tensor:
            self.unroll()
        self.updates += field == "data" and node not in self.sources
        super().write(node, field, x)

    def postpone(self, *_: Any) -> bool:
        return False

    def scalar(self, node: Any, dtype: np.dtype[Any]) -> Any:
        """A result with no axes."""
        return node != 0 if dtype == np.bool_ else node

    def require_exact(self, integers: Shaped) -> None:
        self.finite.append(ops.mul(integers.node, EXACT))

    def _joinable(self) -> list[Value]:
        return []

    def needs(self) -> tuple[State, list[Any]]:
        for store, (node, shape) in self._weights.items():
            if node in self._old_grads:
                self.sources[self._old_grads.pop(node)] = Source(store, shape, "grad")
        return super().needs()

    def changes(self, results: Sequence[Any] = ()) -> tuple[State, list[Any]]:
        """Only those to single Values. None of the stores' Values may have been used alone."""
        used = chain(results, self._data, self._grads, self._old_grads, self._grads.values(),
                     self._data.values(), *map(view.sources, self.nodes))  # fmt: skip
        stored = [id(x) for store in self._weights for x in store.values]
        if len(distinct := set(stored)) < len(stored) or not distinct.isdisjoint(map(id, used)):
            self.unroll()
        if has_primitives(self.nodes) or lookup.table in view.rules(self.nodes):
            self.unroll()
        for store, (node, shape) in self._weights.items():
            for field, assigned in ("data", self._data), ("grad", self._grads):
                if node in assigned:
                    self.assigned.append((Source(store, shape, field), assigned.pop(node)))
        return super().changes(results)
