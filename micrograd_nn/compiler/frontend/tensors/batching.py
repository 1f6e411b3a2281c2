"""`vmap` on whole arrays: trace one example, then do each of its operations again for all.

>>> from .tape import TensorTape
>>> with TensorTape() as tape:
...     batch = Batch(tape, [np.ones((20, 500))])
...     batch.stacked([np.tanh(batch.examples[0] @ np.ones((500, 7)))])[0].shape
(20, 7)
"""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

from ....engine import Value
from ....graph import view
from ....graph.tape import InputValue
from . import operations
from .operations import ArrayOp, Broadcast, Shape, Shaped, record, reshape, transpose

LEAST_WORK = 100  # for each example. With less, a pass over the rows is quicker


class Batch:
    """Call the function on `examples`, and give its results to `stacked`."""

    def __init__(self, tape: Any, tables: Sequence[Any]) -> None:
        self._tape, self._rows = tape, len(tables[0])
        self._batched: dict[Any, Shaped] = {}  # for each node of the example, that of all rows
        self.examples = list(map(self._example, map(tape.tensor, tables)))
        self._start, self._watched, self._work = len(tape.nodes), len(tape.watched), tape.work
        self._plain_operations = tape.plain_operations

    def _example(self, table: Any) -> Any:
        if not self._tape.is_number(table):  # the function could reach for its Values' `.grad`
            table._give_up()
        self._batched[node := InputValue(1.0)] = every = Shaped(
            table._shaped.node * 1.0, table.shape
        )
        self._tape.as_numpy(every.node, table.dtype)
        example = table._made(Shaped(node, table.shape[1:]), table.dtype)
        if table.ndim > 1:
            example._is_shared = True
        return example

    def stacked(self, results: Sequence[Any]) -> list[Any]:
        tape, tensors = self._tape, [self._tape.tensor(x) for x in results]
        if tape.work - self._work < LEAST_WORK:
            tape.unroll()
        tape.work += (tape.work - self._work) * self._rows
        tape.plain_operations += (tape.plain_operations - self._plain_operations) * self._rows
        for node in tape.nodes[self._start :]:
            if any(x in self._batched for x in view.sources(node)):
                self._batched[node] = self._again(view.op(node), view.inputs(node))
        watched = tape.watched[self._watched :]
        tape.watched[self._watched :] = [self._batched.get(x, [x])[0] for x in watched]
        found = []
        for x, result in zip(tensors, results, strict=True):
            is_exact = x.ndim or x.dtype == bool or id(result) in tape.types or np.isscalar(result)
            found.append(x._made(self._every(*x._shaped), x.dtype if is_exact else float))
        return found

    def _every(self, node: Any, shape: Shape) -> Shaped:
        """A node of this shape, for each row."""
        own = self._batched.get(node) if isinstance(node, Value) else None
        return own or operations.broadcast(Shaped(node, shape), (self._rows, *shape))

    def _again(self, op: Any, inputs: Sequence[Any]) -> Shaped:
        own = [self._batched.get(x) if isinstance(x, Value) else None for x in inputs]
        rows, *shape = (first := next(filter(None, own))).shape
        if isinstance(op, Broadcast):
            return operations.broadcast(_padded(first, op.shape), (rows, *op.shape))
        if not isinstance(op, ArrayOp):
            return Shaped(op(*(self._every(x, tuple(shape)).node for x in inputs)), (rows, *shape))
        xs = [a or Shaped(x, s) for a, x, s in zip(own, inputs, op.shapes, strict=True)]  # type: ignore[arg-type]
        if op.role == "reduction":
            reduction, kept = op.function
            axes = [i + 1 for i, n in enumerate(kept) if n == 1]
            return operations.reduce(reduction, xs[0], axes, (rows, *op.shape))
        if op.function is np.matmul:
            found = _product(op, xs[0], xs[1], bool(own[0]), bool(own[1]))
            return reshape(found, (rows, *op.shape))
        if op.kind == "flat":  # it has no derivative, as argmax has none
            return record("call", _each_row(op.function, own), xs, (rows, *op.shape))
        if op.role not in ("view", "lookup"):
            self._tape.unroll()
        return self._moved(op, xs, own)

    def _moved(self, op: ArrayOp, xs: list[Shaped], own: list[Any]) -> Shaped:
        """Doing a view or a look-up on the elements' positions shows where each comes from."""
        (x, *indices), rows = xs, self._rows
        shape = x.shape[bool(own[0]) :] if x.shape else self._tape.sources[x.node].shape
        positions, result = np.arange(prod(shape)).reshape(shape), (rows, *op.shape)
        if not indices and np.array_equal(op.function(positions).ravel(), positions.ravel()):
            return reshape(x, result)
        first = np.arange(rows).reshape(-1, *[1] * len(op.shape)) * positions.size * bool(own[0])
        find = _each_row(lambda *rest: op.function(positions, *rest), own[1:])
        if x.shape:
            flat = reshape(x, (prod(x.shape),))
        else:  # an argument as it was passed
            flat = record("call", np.ravel, [x], (positions.size,))
        return operations.index(flat, lambda *rest: (first + find(*rest),), indices, result)


def _padded(x: Shaped, like: Shape) -> Shaped:
    """With axes of length 1 after the rows, so that each row broadcasts against that shape."""
    return reshape(x, (x.shape[0], *[1] * (len(like) + 1 - len(x.shape)), *x.shape[1:]))


def _product(op: ArrayOp, a: Shaped, b: Shaped, a_varies: bool, b_varies: bool) -> Shaped:
    """Where all the rows share one of two matrices, it is a single product."""
    if len(op.shape) > 2 or (a_varies and b_varies):
        left, right = (
            _padded(x, op.shape) if varies else x for x, varies in [(a, a_varies), (b, b_varies)]
        )
        return operations.matmul(left, right)
    if a_varies:
        return operations.matmul(reshape(a, (prod(a.shape[:2]), a.shape[2])), b)
    rows, terms, columns = b.shape
    found = operations.matmul(reshape(transpose(b), (rows * columns, terms)), transpose(a))
    return transpose(reshape(found, (rows, columns, a.shape[0])))


def _each_row(function: Callable[..., Any], varies: Sequence[Any]) -> Callable[..., Any]:
    def each(*arrays: Any) -> Any:
        if not any(varies):
            return function(*arrays)
        rows = range(next(filter(None, varies)).shape[0])
        pairs = list(zip(arrays, varies, strict=True))
        return np.array([function(*(x[i] if own else x for x, own in pairs)) for i in rows])

    return each
