"""The part of a traced call's plan that works on whole arrays.

The single numbers that it gives, such as a loss, are inputs of the call's scalar program.

>>> from micrograd_nn import jit
>>> print(jit(lambda X: (X - X.mean(axis=0)).max())(np.arange(3000.0).reshape(-1, 3)))
1498.5
"""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np

from .... import ops
from ....arrays.store import Store
from ....engine import Value
from ....graph import view, walks
from ...llvm.loops import Part
from ...runtime.plan import LINE, Plan, Step, between_calls
from ...runtime.workspace import Workspace
from ...schedule.rows import clearing
from ..lowering import Lowering
from ..places import ARRAYS, Place
from ..unusual import Unusual
from .fusion import Schedule
from .operations import ArrayOp, Shape, Shaped
from .tape import EXACT, TensorTape
from .tensor import Tensor

_WORTH_RECYCLING = range(8_000, 2_000_000)  # numbers. Larger arrays are not worth holding on to


class ArrayProgram:
    """It computes `results`, what the tape's stores are to hold, and all that `scalars` need."""

    def __init__(
        self, tape: TensorTape, inputs: list[Value], scalars: list[Any], results: list[Tensor]
    ) -> None:
        def through(node: Value) -> Sequence[Value]:
            return () if isinstance(view.op(node), ArrayOp) else view.sources(node)

        reached = walks.upstream([x for x in scalars if isinstance(x, Value)], through)
        self._sums = [node for node in reached if isinstance(view.op(node), ArrayOp)]
        # After `W.grad = 0`, one array of zeros serves every call, as a store never changes it.
        self._fills, assigned = [], []
        for (place, shape), x in tape.assigned:
            if type(x) is float and type(place.owner) is Store:
                self._fills.append((place, np.full(prod(shape), x)))
            else:
                assigned.append((place, Shaped(x, shape)))
        self._changes = [place for place, _ in assigned]
        outputs = [x._shaped for x in results]
        outputs += [array for _, array in assigned]
        outputs += [Shaped(node, ()) for node in self._sums]
        lowering, known = Lowering(list(tape.sources)), set(inputs)
        program, made = lowering.program, [x for x in tape.nodes if x not in known]
        program.outputs = lowering.add([x.node for x in outputs] + tape.watched, made)
        self._dtypes = [x.dtype for x in results]
        for node, dtype in zip(program.outputs, self._dtypes, strict=False):
            if dtype.kind in "iu":
                program.outputs.append(program.append(ops.mul, node, program.constant(EXACT)))
        self._shared, self._scalars = lowering.captured, program.captured
        shapes = [x.shape for x in tape.sources.values()] + [()] * len(self._shared)
        self._schedule = Schedule(program, shapes, [x.shape for x in outputs])
        self._sources = list(tape.sources.values())

    def take_values(self) -> tuple[list[Value], list[Value]]:
        """The single Values that it reads, and those that it computes. It lets go of the graph."""
        values, self._shared, self._sums = (self._shared, self._sums), [], []
        return values

    def schedule(
        self, plan: Plan, leaves: Any, shared: list[int], sums: list[int], _zero_safe: bool
    ) -> tuple[Callable[..., Any], list[int]]:
        """Begin the plan. Those Values are at these positions among the `leaves`' addresses.

        It gives `_bind` for this plan, and the addresses of numbers that must be finite.
        """
        plan.add_arrays(max(self._schedule.shapes, default=0) + 1)  # a node's number is its place
        flag, scalars = plan.reserve(1), leaves[shared + sums].tolist()
        plan.steps += [Step((between_calls, partial(self._lay_out, scalars, len(sums))))]
        pending = [clearing(plan, range(flag, flag + 1))]  # it joins the first call of machine code
        for what, nodes, _ in self._schedule.steps:
            if isinstance(what, ArrayOp):
                plan.steps.append(Step((between_calls, partial(_call, what, nodes))))
            else:
                parts = plan.split(*what[1].to_split(what[2]))
                steps = [Step(what, Part(x.start, x.stop, flag), arrays=nodes) for x in parts]
                plan.steps += [*pending, plan.together(steps)]
                pending = []
        return partial(self._bind, len(sums)), [flag]

    def _lay_out(self, scalars: list[int], sums: int, space: Workspace) -> None:
        """Fill in the arrays that are the same on each call."""
        schedule, arrays = self._schedule, space.arrays
        for node in {x for step in schedule.steps for x in step.written} - {*schedule.outputs}:
            arrays[node] = _aligned(schedule.shapes[node])
        singles = self._scalars + schedule.outputs[len(schedule.outputs) - sums :]
        for node, address in zip(singles, scalars, strict=True):
            arrays[node] = space.work[address, ...]
        for node, (origin, _) in enumerate(self._sources):
            if isinstance(origin, np.ndarray):
                arrays[node] = origin

    def _bind(self, sums: int, space: Workspace, results: list[Any]) -> tuple[Any, Any]:
        """Two functions. The first runs the plan on the arguments, and fills in the results.

        The second then leaves the call's changes behind, or is None.
        """
        schedule, arrays, run_plan = self._schedule, space.arrays, space.run
        outputs = schedule.outputs[: len(schedule.outputs) - sums]
        returned = list(zip(outputs, self._dtypes, strict=False))
        changed = outputs[len(returned) :]
        arguments, reads = [], list[Any]()
        for node, (origin, shape) in enumerate(self._sources):
            if isinstance(origin, int):
                arguments.append((node, origin))
            elif isinstance(origin, Place):
                reads.append((node, *origin, shape, type(origin.owner) is Store))
        fixed, fresh = list(arrays), [(x, _allocator(schedule.shapes[x])) for x in outputs]
        changes: list[tuple[Place, Any]] = []

        def run(leaves: Sequence[Any]) -> None:
            for node, place in arguments:
                arrays[node] = leaves[place]
            for node, owner, key, shape, is_flat in reads:
                held = owner[key].reshape(shape) if is_flat else owner[key]
                if type(held) not in ARRAYS or held.shape != shape or held.dtype != float:
                    raise Unusual
                arrays[node] = np.asarray(held)
            for node, allocate in fresh:
                arrays[node] = allocate()
            run_plan()
            results[:] = [_cast(arrays[node], dtype) for node, dtype in returned]
            changes[:] = zip(self._changes, map(arrays.__getitem__, changed), strict=True)
            arrays[:] = fixed  # let go of the caller's

        def commit() -> None:
            for (owner, key), numbers in self._fills + changes:
                owner[key] = numbers.ravel() if type(owner) is Store else numbers

        return run, commit if changed or self._fills else None


def _cast(numbers: Any, dtype: Any) -> Any:
    if dtype == numbers.dtype:
        return numbers
    with np.errstate(all="ignore"):  # if any is not finite, the call is left to Python
        return numbers.astype(dtype)


def _call(op: ArrayOp, nodes: list[int], space: Workspace) -> Callable[[], None] | None:
    """The step that calls NumPy. A view of an array that is always the same needs none."""
    function, first, (*inputs, out), arrays = op.function, nodes[0], nodes, space.arrays
    is_fixed = op.role == "view" and arrays[first] is not None
    if is_fixed and np.may_share_memory(part := function(arrays[first]), arrays[first]):
        arrays[out] = part
        return None

    def product() -> None:
        function(arrays[first], arrays[inputs[1]], arrays[out])

    def view() -> None:
        arrays[out] = function(arrays[first])

    def call() -> None:
        arrays[out] = np.asarray(function(*map(arrays.__getitem__, inputs)), float, "C")
        if arrays[out].shape != op.shape:  # the one check between a caller and raw memory
            raise Unusual

    return {"product": product, "view": view}.get(op.role, call)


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
