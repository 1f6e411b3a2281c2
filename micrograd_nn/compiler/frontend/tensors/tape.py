"""A tape on which arrays stay whole. It gives up on code that needs their elements one by one.

>>> W = np.array([Value(1.0) for _ in range(2500)]).reshape(50, 50).view(Array)
>>> with TensorTape() as tape:
...     np.sum(W @ W).backward()
...     W.data -= 0.1 * W.grad
>>> len(tape.nodes) < 20
True
"""

import math
from collections.abc import Hashable, Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple, NoReturn

import numpy as np

from .... import ops
from ....arrays.array import Array
from ....core.reals import NUMBERS
from ....engine import Value
from ....graph import lookup, view
from ....graph.tape import InputValue
from ....protocols import is_truth
from ..batch_tape import SMALL, WHOLE, BatchTape
from ..effect_log import Descent, State, has_primitives
from ..places import Place
from . import operations
from .operations import ArrayOp, Shape, Shaped, record
from .tensor import Tensor
from .weights import Weights

EXACT = 2.0**971  # floats hold every integer up to 2**53, and that times this overflows
_MOST_NODES, _FREE_NODES = 20_000, 400
_WORK_PER_NODE = 30  # elements. With fewer, the scalar compiler makes quicker code
_MOST_SCALARS = 64  # in an array that the code assembles from single Values


class Source(NamedTuple):
    """Where a call finds an array: at a position among the arguments, in a place, or as it is."""

    origin: Any
    shape: Shape


class TensorTape(BatchTape):
    keeps_arrays = True

    def __init__(self, leaves: Sequence[Any] = (), unrolled: Iterable[Hashable] = ()) -> None:
        super().__init__(leaves, unrolled)
        self.weights = Weights(self)
        self.sources: dict[Value, Source] = {}
        self.assigned: list[tuple[Source, Any]] = []  # the arrays that the call leaves in places
        self.work = 0.0  # roughly how many elements the code has computed
        self.plain_operations = 0.0  # and how many of those a plain run would make Values of
        self._constants: dict[Hashable, Tensor] = {}

    def unroll(self, sources: Iterable[Hashable] | None = None, rows: int = 0) -> NoReturn:
        """The elements of a small array, such as a filter, need not cost the large ones theirs."""
        has_small = any(len(store.values) <= _MOST_SCALARS for store in self.weights.nodes)
        super().unroll([SMALL if has_small else WHOLE])

    def need_numbers(self, node: Any) -> NoReturn:
        """An argument of integers can become a constant. Any other array must be unrolled."""
        place = self.sources[node].origin if node is not None else None
        is_integer = type(place) is int and self.leaves[place].dtype.kind in "iu"
        super().unroll([place if is_integer else WHOLE])

    def made(self, node: Value) -> None:
        super().made(node)
        if len(self.nodes) > min(_MOST_NODES, _FREE_NODES + self.work / _WORK_PER_NODE):
            self.unroll()

    def whole(self, arrays: Sequence[Any]) -> Tensor | None:
        is_small = SMALL in self.unrolled and all(x.size <= _MOST_SCALARS for x in arrays)
        return None if is_small and Tensor not in map(type, arrays) else self.tensor(arrays[0])

    def source(self, origin: Any, numbers: np.ndarray) -> Tensor:
        """An array that each call finds anew. It is converted to floats only if it has to be."""
        if not numbers.size or type(numbers) is not np.ndarray:
            self.unroll()
        self.sources[node := InputValue(1.0)] = Source(origin, numbers.shape)
        self.declare([node], [numbers.dtype.type if numbers.dtype.kind == "f" else np.float64])
        as_passed = Shaped(node, None)  # type: ignore[arg-type]
        # Given as `X.T`, it stays as it lies in memory. Any other layout then costs a copy.
        if numbers.flags.f_contiguous and not numbers.flags.c_contiguous:
            floats = record("call", np.transpose, [as_passed], numbers.shape[::-1])
            floats = operations.transpose(floats, range(numbers.ndim)[::-1])
        else:
            floats = record("call", np.asarray, [as_passed], numbers.shape)
        tensor = Tensor(self, floats, numbers.dtype)
        tensor._as_passed, tensor._is_shared = as_passed, True
        return tensor

    def tensor(self, x: Any) -> Tensor:
        """Any operand as a tensor. Here alone, one may have no axes."""
        if type(x) is Tensor:
            return x
        if isinstance(x, Value):
            kinds = self.types_of(x) if self.is_number(x) else ()
            dtype = int if any(issubclass(kind, int | np.integer) for kind in kinds) else float
            return Tensor(self, Shaped(self.current(x), ()), bool if is_truth(x) else dtype)
        if type(x) not in (Array, np.ndarray, list, tuple, range) and not isinstance(x, NUMBERS):
            self.unroll()
        if not (items := np.asarray(x)).size or items.dtype.kind not in "fiubO":
            self.unroll()
        if items.dtype == object:
            may_store = type(x) is Array and SMALL not in self.unrolled
            return self._of_values(items, may_store or items.size > _MOST_SCALARS)
        if not items.ndim:
            tensor = Tensor(self, Shaped(float(items), ()), items.dtype)
            tensor._example = x  # NumPy lets a Python number take on the other operand's dtype
            return tensor
        if (key := (items.shape, items.dtype, items.tobytes())) not in self._constants:
            numbers = items.copy()  # the code may go on to change its own
            self._constants[key] = self.source(numbers.astype(float, copy=False), numbers)
        return self._constants[key]

    def _of_values(self, items: np.ndarray, may_store: bool) -> Tensor:
        first = items.flat[0]
        is_weight = isinstance(first, Value) and not (view.op(first) or self.is_local(first))
        if may_store and is_weight and not isinstance(first, InputValue):
            array = self.weights.values(items)
        else:
            parts = [self.tensor(x) for x in items.ravel()[:_MOST_SCALARS]]
            if items.size > len(parts) or not any(x.dtype == float for x in parts):
                self.unroll()
            order = np.arange(items.size).reshape(items.shape)
            array = operations.concatenate([x._shaped for x in parts], order)
        tensor = Tensor(self, array)
        tensor._weights_as_of, tensor._is_shared = self.weights.updates, True
        return tensor

    def is_number(self, x: Any) -> bool:
        if type(x) is Tensor:
            return type(node := x._array.node) is float or super().is_number(node)
        return super().is_number(x)

    def require_exact(self, integers: Shaped) -> None:
        with self.as_recorded():
            self.watch(ops.mul(integers.node, EXACT))

    def read_array(self, owner: Array, field: str) -> Tensor:
        """What the code gets for the `.data` or `.grad` of an mn.array."""
        tensor = Tensor(self, self.weights.values(np.asarray(owner), field))
        self.as_numpy(tensor._array.node, tensor.dtype)
        tensor._source = owner, field, self.effects
        return tensor

    def write_array(self, owner: Array, field: str, given: Any) -> None:
        self.weights.assign(np.asarray(owner), field, self.tensor(given)._shaped)

    def read(self, node: Value, field: str) -> Any:
        if field == "grad" and isinstance(view.op(node), ArrayOp):
            self.unroll()  # in plain code it may be an element, with other uses
        return super().read(node, field)

    def write(self, node: Value, field: str, x: Any) -> None:
        if isinstance(view.op(node), ArrayOp) or type(x) is Tensor:
            self.unroll()
        self.weights.updates += field == "data"
        super().write(node, field, x)

    def gather_gradients(self) -> None:
        """`zero_grad` assigns to each Value of an array, which is the same as to the whole."""
        for store, (node, _) in self.weights.nodes.items():
            if type(x := self._grads.get(store.values[0])) is float:
                each = [self._grads.pop(value, None) for value in store.values]
                if {*map(type, each)} != {float} or {*each} != {x}:
                    self.unroll()
                self._grads[node] = x

    def backward(self, root: Value) -> None:
        self.gather_gradients()
        super().backward(root)

    def postpone(self, weights: Sequence[Value], rate: Any, descent: Descent) -> bool:
        return False

    def arrays_of(self, weights: Sequence[Value]) -> list[Any]:
        return self.weights.arrays_of(weights) if self.weights.nodes else super().arrays_of(weights)

    def load(self, owner: Any, name: str) -> Any:
        """An optimizer's state stays whole only if its weights do."""
        if not (self.weights.nodes or self.is_local(owner)):
            super().load_place(Place(vars(owner), name))
        return super().load(owner, name)

    def load_place(self, place: Place) -> Any:
        held = place.get()
        if isinstance(held, np.ndarray) and held.ndim and place.identity not in self._loaded:
            return self.source(place, np.asarray(held))
        return super().load_place(place)

    def scale(self) -> float:
        """About the size of the largest sum, which sets the size of the rounding errors."""
        origins = (source.origin for source in self.sources.values())
        arrays = (self.leaves[x] if type(x) is int else x for x in origins if type(x) is not Place)
        sizes = (max(float(x.max()), -float(x.min())) * math.sqrt(x.size) for x in arrays)
        return max(filter(math.isfinite, sizes), default=1.0)

    def changes(self, results: Sequence[Any] = ()) -> tuple[State, list[Any]]:
        """Only those to single numbers. The rest become `sources` and `assigned`."""
        self.gather_gradients()
        for identity, (place, x) in list(self._stored.items()):
            if type(x) is Tensor and not self.is_local(place.owner):
                if x.dtype != float:
                    self.unroll()
                self.assigned.append((Source(place, x.shape), x._shaped.node))
                del self._stored[identity]
        self.weights.require_whole(
            chain(results, self._data, self._grads, self._old_grads, *map(view.sources, self.nodes))
        )
        if has_primitives(self.nodes) or lookup.table in view.rules(self.nodes):
            self.unroll()
        for store, (node, shape) in self.weights.nodes.items():
            data, grad = Source(Place(store, "data"), shape), Source(Place(store, "grad"), shape)
            self.sources[node] = data
            if node in self._old_grads:
                self.sources[self._old_grads.pop(node)] = grad
            for source, new in (data, self._data), (grad, self._grads):
                self.assigned += [(source, new.pop(node))] if node in new else []
        self.kept += [source.origin for source, _ in self.assigned]
        state, numbers = super().changes(results)
        self.weights.require_whole(numbers + [node for _, node in self.assigned])
        return state, numbers
