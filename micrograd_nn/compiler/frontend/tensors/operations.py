"""The operations that involve shapes. The derivative of each is written with the others.

An array is a node and a shape. As in NumPy, a node may hold fewer numbers than its shape says,
and is broadcast when it is used.

>>> table = Shaped(Value(1.0), (5, 3))
>>> reduce(ops.add, matmul(transpose(table), table), [0]).shape
(3,)
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from math import prod
from operator import methodcaller
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .... import ops
from ....core.operation import Op
from ....engine import Value
from ....graph.tape import InputValue

Shape = tuple[int, ...]


class Shaped(NamedTuple):
    node: Any  # a Value, or a float that fills the array
    shape: Shape


@dataclass(frozen=True, eq=False, kw_only=True)
class ArrayOp(Op):
    """A node of this kind has no meaningful `data`, as a trace never looks at numbers.

    role      what `function` is. For a "reduction", the scalar operation and the axes; else a
              function of NumPy arrays. That of a "view" or a "lookup" picks elements of the
              first, and only a view may share its memory.
    shapes    of the inputs, where None means an argument of any dtype, as it was passed.
    """

    role: Literal["reduction", "product", "view", "lookup", "call"]
    function: Any
    shapes: tuple[Shape | None, ...]
    shape: Shape


class Adjoint(NamedTuple):
    """Stands for a derivative that is a linear map, and not a factor for each element."""

    function: Callable[[Shaped], Shaped]
    shape: Shape

    def of(self, gradient: Any) -> Any:
        return self.function(Shaped(gradient, self.shape)).node


def record(role: Any, function: Any, inputs: Sequence[Any], shape: Shape, *rules: Any) -> Shaped:
    """`rule(gradient, result, *inputs)` gives the gradient of one input. The rest get none."""
    shapes = tuple(x.shape for x in inputs)

    def partials(out: Value, *nodes: Value) -> list[Any]:
        given = Shaped(out, shape), *map(Shaped, nodes, shapes)
        maps = [Adjoint(lambda g, rule=rule: rule(g, *given), shape) for rule in rules]  # type: ignore[misc]
        return [*maps, *[0.0] * (len(nodes) - len(rules))]

    kind: Any = "smooth" if rules else "flat"
    fields = {"role": role, "function": function, "shapes": shapes, "shape": shape}
    op = ArrayOp(role, lambda *_: 1.0, partials, kind=kind, **fields)
    return Shaped(op(*[x if isinstance(x, Value) else InputValue(x) for x, _ in inputs]), shape)


@dataclass(frozen=True, eq=False, kw_only=True)
class Broadcast(Op):
    """It changes nothing on the way forward, and adds the gradients up on the way back."""

    shape: Shape


def broadcast(x: Shaped, shape: Shape) -> Shaped:
    if x.shape == shape or not isinstance(x.node, Value):
        return Shaped(x.node, shape)
    back = (Adjoint(partial(_sum_to, x.shape), shape),)
    op = Broadcast("broadcast", float, lambda *_: back, definition=lambda node: node, shape=shape)
    return Shaped(op(x.node), shape)


def _sum_to(shape: Shape, x: Shaped) -> Shaped:
    padded = (1,) * (len(x.shape) - len(shape)) + shape
    axes = [i for i, n in enumerate(x.shape) if n != padded[i]]
    return reduce(ops.add, x, axes, shape) if axes else reshape(x, shape)


def elementwise(f: Callable[..., Any], *inputs: Shaped) -> Shaped:
    shape = np.broadcast_shapes(*(x.shape for x in inputs))
    return Shaped(f(*(broadcast(x, shape).node for x in inputs)), shape)


def reduce(op: Op, x: Shaped, axes: Sequence[int], shape: Shape | None = None) -> Shaped:
    """A sum, a maximum or a minimum. `shape` may give the result axes of length 1."""
    if shape is None:
        shape = tuple(n for i, n in enumerate(x.shape) if i not in axes)
    kept = tuple(1 if i in axes else n for i, n in enumerate(x.shape))

    def rule(gradient: Shaped, result: Shaped, x: Shaped) -> Shaped:
        if op is ops.add:
            return broadcast(reshape(gradient, kept), x.shape)
        ties = elementwise(ops.eq, x, reshape(result, kept))  # they share the gradient equally
        share = elementwise(ops.div, reshape(gradient, kept), reduce(ops.add, ties, axes, kept))
        return elementwise(ops.where, ties, share, Shaped(0.0, ()))

    return record("reduction", (op, kept), [x], shape, rule)


def reshape(x: Shaped, shape: Shape) -> Shaped:
    if (1,) * (len(shape) - len(x.shape)) + x.shape == shape:  # broadcasting will do
        return x if x.shape == shape else broadcast(x, shape)
    function = methodcaller("reshape", shape)
    return record("view", function, [x], shape, lambda g, *_: reshape(g, x.shape))


def transpose(x: Shaped, axes: Sequence[int] | None = None) -> Shaped:
    """By default it swaps the last two axes."""
    count = len(x.shape)
    order = [*range(count - 2), count - 1, count - 2] if axes is None else list(axes)
    if order == sorted(order):
        return x
    shape, back = tuple(x.shape[i] for i in order), np.argsort(order).tolist()
    function = methodcaller("transpose", order)
    return record("view", function, [x], shape, lambda g, *_: transpose(g, back))


def matmul(a: Shaped, b: Shaped) -> Shaped:
    """Of two matrices, or two stacks of them."""
    shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])

    def left(gradient: Shaped, _: Shaped, a: Shaped, b: Shaped) -> Shaped:
        return _sum_to(a.shape, matmul(gradient, transpose(b)))

    def right(gradient: Shaped, _: Shaped, a: Shaped, b: Shaped) -> Shaped:
        return _sum_to(b.shape, matmul(transpose(a), gradient))

    return record("product", np.matmul, [a, b], shape, left, right)


def index(x: Shaped, key: Callable[..., Any], indices: Sequence[Shaped], shape: Shape) -> Shaped:
    """`x[key(*indices)]`, which has this shape."""

    def rule(gradient: Shaped, _: Shaped, x: Shaped, *indices: Shaped) -> Shaped:
        return record("call", partial(_scatter, key, x.shape), [gradient, *indices], x.shape)

    is_slice = not (indices or any(isinstance(part, np.ndarray) for part in key()))
    role = "view" if is_slice and shape and x.shape is not None else "lookup"
    return record(role, lambda array, *rest: array[key(*rest)], [x, *indices], shape, rule)


def _scatter(key: Callable[..., Any], shape: Shape, gradient: Any, *indices: Any) -> Any:
    total, parts = np.zeros(shape), key(*indices)
    if any(isinstance(part, np.ndarray) for part in parts):  # which may name a place twice
        np.add.at(total, parts, gradient)
    else:
        total[parts] = gradient
    return total


def concatenate(parts: Sequence[Shaped], order: NDArray[np.intp]) -> Shaped:
    """All the parts' elements in one array. `order` numbers them as they come in the parts."""
    places = np.argsort(order.ravel())

    def rule(stop: int, shape: Shape, gradient: Shaped, *_: Shaped) -> Shaped:
        key = (places[stop - prod(shape) : stop].reshape(shape),)
        return index(reshape(gradient, (order.size,)), lambda: key, [], shape)

    stops = accumulate(prod(x.shape) for x in parts)
    rules = [partial(rule, stop, x.shape) for stop, x in zip(stops, parts, strict=True)]
    is_in_order = np.array_equal(order.ravel(), np.arange(order.size))

    def join(*arrays: Any) -> Any:
        joined = np.concatenate(arrays, None)
        return joined.reshape(order.shape) if is_in_order else joined[order]

    return record("call", join, parts, order.shape, *rules)
