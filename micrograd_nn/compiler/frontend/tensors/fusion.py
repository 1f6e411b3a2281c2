"""Turn a program on arrays into steps: fused loops, and calls of NumPy between them.

Each operation runs as late as it can, so that a derivative is computed in the loop that uses it.
Operations of one shape and one stage share a loop, and only what others need is stored.

>>> program = Program(1, [(INPUT, ()), (ops.exp, (0,)), (ops.add, (0, 1))], outputs=[2])
>>> (step,) = Schedule(program, [(4, 5)], [(4, 5)]).steps
>>> step.what[1].shape, step.arrays, step.written
((20,), [0, 2], [2])
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .... import ops
from ...llvm.builder import Kernel
from ...llvm.loops import LITERAL, LOAD, Loop, Output, Product, fused, product
from ...llvm.machine import host
from ...program import INPUT as INPUT
from ...program import Program
from .operations import ArrayOp, Shape

_SMALL_PRODUCT = 2_000_000  # vector multiplications. For more, BLAS and its threads do as well


class Step(NamedTuple):
    what: Kernel | ArrayOp
    arrays: list[int]  # by their nodes. A product's or a call's result comes last
    written: list[int]  # those for which it needs room


class Schedule:
    """`inputs` has the shapes of the program's leaves, which are contiguous.

    Each of its outputs gets a contiguous array of its own, in the shape that `outputs` gives. Those
    past the end of that list are only checked. So are the others, and all matrix products: BLAS
    gives nan for 0 * inf, where the chain rule gives 0.
    """

    def __init__(self, program: Program, inputs: Sequence[Any], outputs: Sequence[Shape]) -> None:
        self._program = new = program.copy(order=[])
        self.shapes: dict[int, Shape] = dict.fromkeys(program.constants, ())
        self.shapes |= zip([*range(program.inputs), *program.captured], inputs, strict=True)
        self._views: dict[int, Any] = {}  # an array with the strides of each
        self._checked = set(program.outputs[len(outputs) :])
        for node in program.operations():
            self._add(node, *program.nodes[node])
        self.outputs: list[int] = []
        for node, shape in zip(program.outputs, outputs, strict=False):
            is_product = getattr(new.nodes[node][0], "role", "") == "product"
            is_own = (is_product or self._range(node) is not None) and node not in self.outputs
            self.outputs.append(self._filled(node, shape) if is_own else self._copy(node, shape))
        self._checked.update(self.outputs)
        new.outputs = self.outputs + program.outputs[len(outputs) :]
        self.steps = self._steps()

    def _add(self, node: int, op: Any, args: Sequence[int]) -> None:
        if not isinstance(op, ArrayOp):
            self.shapes[node] = np.broadcast_shapes(*(self.shapes[x] for x in args))
        else:
            self.shapes[node] = op.shape
            if op.role != "reduction":
                args = list(map(self._filled, args, op.shapes))
                if _is_small_product(op) and self._strides(args[1])[1] != 1 < op.shape[1]:
                    op, args = self._with_rows_contiguous(op, *args)
                if op.role == "product" or not self._checked.isdisjoint(args):
                    self._checked.add(node)
            if op.role == "view":
                self._views[node] = np.asarray(op.function(self._example(args[0])))
        self._program.redefine(node, op, args)

    def _with_rows_contiguous(self, op: ArrayOp, a: int, b: int) -> tuple[ArrayOp, list[int]]:
        """Our kernel needs that of b. So copy b, unless it is cheaper to compute (b.T @ a.T).T."""
        (rows, terms), columns = self.shapes[a], op.shape[1]
        if terms * columns <= rows * (terms + columns):
            return op, [a, self._copy(b, self.shapes[b])]

        def transposing(shape: Shape) -> ArrayOp:
            return replace(
                op, role="view", function=np.transpose, shapes=(shape,), shape=shape[::-1]
            )

        left, right = (self._new(transposing(self.shapes[x]), x) for x in (b, a))
        shapes = self.shapes[left], self.shapes[right]
        swapped = replace(op, shapes=shapes, shape=(columns, rows))
        return transposing(swapped.shape), [self._new(swapped, left, self._copy(right, shapes[1]))]

    def _new(self, op: ArrayOp, *args: int) -> int:
        self._add(node := self._program.push(op, ()), op, args)
        return node

    def _strides(self, node: int) -> Shape:
        return tuple(x // 8 for x in self._example(node).strides)

    def _example(self, node: int) -> Any:
        return self._views[node] if node in self._views else np.empty(self.shapes[node])

    def _filled(self, node: int, shape: Shape | None) -> int:
        """The node as an array that has every element of this shape."""
        is_array = shape in (None, self.shapes[node]) and node not in self._program.constants
        return node if is_array else self._copy(node, shape or ())

    def _copy(self, node: int, shape: Shape) -> int:
        self.shapes[copy := self._program.push(ops.detach, [node])] = shape
        return copy

    def _range(self, node: int) -> Shape | None:
        """The shape of the loop that computes a node, or None if no loop does."""
        op, args = self._program.nodes[node]
        if isinstance(op, ArrayOp):
            return op.shapes[0] if op.role == "reduction" else None
        return self.shapes[node] if args else None

    def _steps(self) -> list[Step]:
        nodes, stored = self._program.nodes, set(self.outputs)
        stages: dict[int, int] = defaultdict(int)  # counted back from the end
        users: dict[int, list[int]] = defaultdict(list)
        groups: dict[tuple[int, Any], list[int]] = defaultdict(list)
        for node in reversed(self._program.needed()):
            own, is_elementwise = self._range(node), not isinstance(nodes[node][0], ArrayOp)
            joins = {x: is_elementwise and self._range(x) == own for x in users[node]}
            stages[node] = max((stages[x] + (not joins[x]) for x in joins), default=0)
            if not all(joins[x] and stages[x] == stages[node] for x in joins):
                stored.add(node)
            groups[stages[node], node if own is None else own].append(node)
            for x in nodes[node][1]:
                users[x].append(node)
        steps = []
        for (_, shape), group in sorted(groups.items(), key=lambda item: -item[0][0]):
            if isinstance(shape, tuple):
                steps.append(self._loop(shape, group[::-1], stored))
            else:
                steps.append(self._call(*group))
        unseen = self._checked.intersection(self._program.outputs)
        return self._calls_first(steps) + [
            self._loop(self.shapes[x], [], stored, x) for x in sorted(unseen)
        ]

    def _calls_first(self, steps: list[Step]) -> list[Step]:
        """Calls that need only the inputs go first, so that the kernels can run in one go."""
        ready, first, rest = set(range(self._program.inputs)), list[Step](), list[Step]()
        for step in steps:
            is_ready = (
                not step.written
                and isinstance(step.what, ArrayOp)
                and ready.issuperset(step.arrays[:-1])
            )
            ready.update(step.arrays[-1:] if is_ready else ())
            (first if is_ready else rest).append(step)
        return first + rest

    def _call(self, node: int) -> Step:
        op, args = self._program.nodes[node]
        assert isinstance(op, ArrayOp)
        if _is_small_product(op):
            (a, b), (rows, columns) = args, op.shape
            form = Product(rows, self.shapes[b][0], columns, self._strides(a), self._strides(b)[0])
            return Step((product, form, host()), [a, b, node], [node])
        return Step(op, [*args, node], [node] * (op.role == "product"))

    def _loop(self, shape: Shape, group: list[int], stored: set[int], *more: int) -> Step:
        arrays: list[int] = []
        strides: list[Shape] = []
        body: dict[int, tuple[Any, tuple[Any, ...]]] = {}
        place: dict[int, int] = {}
        outputs, checked = [], []

        def array(node: int, example: Any) -> int:
            arrays.append(node)
            strides.append(tuple(x // 8 for x in np.broadcast_to(example, shape).strides))
            return len(arrays) - 1

        def define(node: int, op: Any, *args: Any) -> None:
            place[node], body[node] = len(body), (op, args)
            if node in self._checked:
                self._checked.remove(node)
                checked.append(place[node])

        def operand(node: int) -> int:
            if node in self._program.constants and node not in place:
                define(node, LITERAL, self._program.constants[node].hex())
            elif node not in place:
                define(node, LOAD, array(node, self._example(node)))
            return place[node]

        for node in more:
            operand(node)
        for node in group:
            op, args = self._program.nodes[node]
            if isinstance(op, ArrayOp):
                reduction, kept = op.function
                outputs.append(Output(array(node, np.empty(kept)), operand(args[0]), reduction))
            else:
                define(node, op, *map(operand, args))
                if node in stored:
                    outputs.append(Output(array(node, np.empty(shape)), place[node]))
        merged, *steps = _merge_axes(shape, strides)
        loop = Loop(merged, tuple(steps), tuple(body.values()), tuple(outputs), tuple(checked))
        return Step((fused, loop, host()), arrays, [arrays[x.array] for x in outputs])


def _is_small_product(op: ArrayOp) -> bool:
    if op.role != "product" or len(op.shape) > 2:
        return False
    return prod(op.shapes[0] or ()) * -(-op.shape[1] // host().width) < _SMALL_PRODUCT


def _merge_axes(shape: Shape, strides: list[Shape]) -> list[Shape]:
    """The shape and each array's strides, with as few axes as can walk through them all."""
    axes: list[tuple[int, ...]] = []
    for count, *steps in zip(shape, *strides, strict=True):
        if count > 1 and axes and list(axes[-1][1:]) == [count * step for step in steps]:
            axes[-1] = axes[-1][0] * count, *steps
        elif count > 1:
            axes.append((count, *steps))
    return list(zip(*axes or [(1, *[0] * len(strides))], strict=True))
