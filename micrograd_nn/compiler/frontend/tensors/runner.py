"""Run the part of a traced call that works on whole arrays.

The single numbers that it gives, such as a loss, are inputs of the call's scalar program.

>>> from micrograd_nn import jit
>>> print(jit(lambda X: (X - X.mean(axis=0)).max())(np.arange(3000.0).reshape(-1, 3)))
1498.5
"""

import ctypes
import sys
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from math import prod
from typing import Any

import numpy as np

from .... import ops
from ....arrays.store import Store
from ....engine import Value
from ....graph import view, walks
from ...llvm import machine
from ...llvm.loops import sequence
from ...runtime.plan import LINE
from ..lowering import Lowering
from ..places import ARRAYS, Place
from ..unusual import Unusual
from .fusion import Schedule
from .operations import ArrayOp, Shape, Shaped
from .tape import EXACT, TensorTape
from .tensor import Tensor

_KERNEL = ctypes.PYFUNCTYPE(None)
_WORTH_RECYCLING = range(8_000, 2_000_000)  # numbers. Larger arrays are not worth holding on to


class ArrayProgram:
    """It computes `results`, what the tape's stores are to hold, and all that `scalars` need.

    shared  the single Values that it reads: the scalar program's `inputs`, and captured ones
    sums    the nodes among the scalars' sources that it computes
    """

    def __init__(
        self, tape: TensorTape, inputs: list[Value], scalars: list[Any], results: list[Tensor]
    ) -> None:
        def through(node: Value) -> Sequence[Value]:
            return () if isinstance(view.op(node), ArrayOp) else view.sources(node)

        reached = walks.upstream([x for x in scalars if isinstance(x, Value)], through)
        self.sums = [node for node in reached if isinstance(view.op(node), ArrayOp)]
        # After `W.grad = 0`, one array of zeros serves every call, as a store never changes it.
        self._fills, assigned = [], []
        for (place, shape), x in tape.assigned:
            if type(x) is float and type(place.owner) is Store:
                self._fills.append((place, np.full(prod(shape), x)))
            else:
                assigned.append((place, Shaped(x, shape)))
        self._changes = [place for place, _ in assigned]
        self._optimizer_state = tape.weights.optimizer_state
        outputs = [x._shaped for x in results]
        outputs += [array for _, array in assigned]
        outputs += [Shaped(node, ()) for node in self.sums]
        lowering, known = Lowering(list(tape.sources)), set(inputs)
        program, made = lowering.program, [x for x in tape.nodes if x not in known]
        program.outputs = lowering.add([x.node for x in outputs] + tape.watched, made)
        self._dtypes = [x.dtype for x in results]
        for node, dtype in zip(program.outputs, self._dtypes, strict=False):
            if dtype.kind in "iu":
                program.outputs.append(program.append(ops.mul, node, program.constant(EXACT)))
        self.shared, self._scalars = lowering.captured, program.captured
        shapes = [x.shape for x in tape.sources.values()] + [()] * len(self.shared)
        self._schedule = Schedule(program, shapes, [x.shape for x in outputs])
        self._sources = list(tape.sources.values())

    def compile(self) -> None:
        self.shared, self.sums = [], []  # and with them the graph
        kernels = [x.what for x in self._schedule.steps if type(x.what) is tuple]
        self._code = machine.load([(sequence,), *kernels])

    def bind(self, work: Any, shared: Any, sums: Any) -> tuple[Callable[..., Any], Any]:
        """Two functions for one caller at a time. `shared` and `sums` are places in `work`.

        The first takes the arguments, fills in the sums and gives the results. The second then
        leaves the call's changes behind, or is None.
        """
        schedule, flag, shapes = self._schedule, np.zeros(1), self._schedule.shapes
        # The array of each node. The last is for the flag, which kernels find by its index.
        arrays: list[Any] = [None] * (max(shapes, default=0) + 1) + [flag]
        outputs = schedule.outputs[: len(schedule.outputs) - len(sums)]
        results = list(zip(outputs, self._dtypes, strict=False))
        changed = outputs[len(results) :]
        scalars = self._scalars + schedule.outputs[len(outputs) :]
        for node, place in zip(scalars, [*shared, *sums], strict=True):
            arrays[node] = work[place, ...]
        arguments, reads = [], list[Any]()
        for node, (origin, shape) in enumerate(self._sources):
            if isinstance(origin, np.ndarray):
                arrays[node] = origin
            elif isinstance(origin, int):
                arguments.append((node, origin))
            else:
                reads.append((node, *origin, shape, type(origin.owner) is Store))
        steps = self._steps(arrays)
        fixed, fresh = list(arrays), [(node, _allocator(shapes[node])) for node in outputs]
        changes: list[tuple[Place, Any]] = []

        def compute(leaves: Sequence[Any]) -> list[Any]:
            flag[0] = 0.0
            for node, place in arguments:
                arrays[node] = leaves[place]
            for node, owner, key, shape, is_flat in reads:
                held = owner[key].reshape(shape) if is_flat else owner[key]
                if type(held) not in ARRAYS or held.shape != shape or held.dtype != float:
                    raise Unusual
                arrays[node] = np.asarray(held)
            for node, allocate in fresh:
                arrays[node] = allocate()
            with np.errstate(all="ignore"):
                for step in steps:
                    step()
                found = [arrays[node].astype(dtype, copy=False) for node, dtype in results]
            changes[:] = zip(self._changes, map(arrays.__getitem__, changed), strict=True)
            arrays[:] = fixed  # let go of the caller's
            if flag[0]:
                raise Unusual
            return found

        def commit() -> None:
            for (owner, key), numbers in self._fills + changes:
                owner[key] = numbers.ravel() if type(owner) is Store else numbers
            for attribute in chain(*self._optimizer_state):
                setattr(*attribute)

        return compute, commit if changed or self._fills else None

    def _steps(self, arrays: list[Any]) -> list[Callable[[], Any]]:
        """Make room for what the steps write. Kernels that follow each other become one call."""
        steps: list[Any] = []
        for what, nodes, written in self._schedule.steps:
            for node in set(written).difference(self._schedule.outputs):
                arrays[node] = _aligned(self._schedule.shapes[node])
            if isinstance(what, ArrayOp):
                steps += _call(what, nodes, arrays)
            else:
                steps += [] if steps and type(steps[-1]) is list else [[]]
                steps[-1] += len(nodes) + 3, self._code[what].address, *nodes, len(arrays) - 1
        run = partial(_KERNEL(self._code[sequence,].address), ctypes.c_void_p(id(arrays)))
        return [
            x if callable(x) else partial(run, (ctypes.c_int64 * (len(x) + 1))(*x)) for x in steps
        ]


def _call(op: ArrayOp, nodes: list[int], arrays: list[Any]) -> list[Callable[[], None]]:
    """The step that calls NumPy. A view of an array that is always the same needs none."""
    function, first, (*inputs, out) = op.function, nodes[0], nodes
    is_fixed = op.role == "view" and arrays[first] is not None
    if is_fixed and np.may_share_memory(part := function(arrays[first]), arrays[first]):
        arrays[out] = part
        return []

    def product() -> None:
        function(arrays[first], arrays[inputs[1]], arrays[out])

    def view() -> None:
        arrays[out] = function(arrays[first])

    def call() -> None:
        arrays[out] = np.asarray(function(*map(arrays.__getitem__, inputs)), float, "C")
        if arrays[out].shape != op.shape:  # the one check between a caller and raw memory
            raise Unusual

    return [{"product": product, "view": view}.get(op.role, call)]


def _allocator(shape: Shape) -> Callable[[], Any]:
    """It gives an array that nobody else has. New memory from the system is ten times slower to
    write to, so it keeps two large ones, and gives a view of one that has no views left."""
    if prod(shape) not in _WORTH_RECYCLING:
        return partial(np.empty, shape)
    kept = [_aligned(shape), _aligned(shape)]
    unused = sys.getrefcount(kept[0].base)

    def allocate() -> Any:
        kept.reverse()
        if sys.getrefcount(kept[0].base) > unused:
            kept[0] = _aligned(shape)
        return kept[0][...]

    return allocate


def _aligned(shape: Shape) -> Any:
    """An array that starts on a cache line."""
    memory = np.empty(prod(shape) + LINE)
    return memory[-(memory.ctypes.data // 8) % LINE :][: prod(shape)].reshape(shape)
