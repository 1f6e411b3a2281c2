"""Apply a function to each row. Under `jit` it is traced once, however many rows there are.

>>> vmap(lambda w, x: w * x.sum(), in_axes=(None, 0))(10.0, np.array([[1, 2], [3, 4]]))
array([30., 70.])
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...arrays.array import objects, wrapped
from ...core import clock, containers
from ...core.reals import NUMBERS
from ...core.tracebacks import filtered
from ...engine import Value
from ...graph import view
from .batch_tape import LOOPS, VMAP, BatchTape
from .batched import Batched, batched
from .guards.monitor import Monitor
from .tensors.batching import Batch
from .tensors.tape import TensorTape

Axes = int | None | Sequence[int | None]

_WORTH_A_PASS = 1500  # operands in all. Fewer run quicker as a loop would, unrolled


def vmap(f: Callable[..., Any], in_axes: Axes = 0) -> Callable[..., Any]:
    """A function that calls f on each row of its arguments, and stacks the results in an array.

    `in_axes` is 0 for an argument with one item per row, or None for one that all rows share;
    give one for all the arguments, or one for each. A list, tuple or dict of arrays is mapped
    array by array, and a tuple or dict that f returns becomes one of arrays. A list of plain
    numbers, or of lists of them, is one array. Keywords are always mapped.

    Under `jit`, f is traced for a single row, so long as the result is summed, averaged or
    returned, perhaps after more arithmetic. That holds inside `grad`, `jacobian` and `hessian`.

    >>> vmap(lambda x, y: x @ y)(np.eye(2), np.array([[1, 2], [3, 4]]))
    array([1., 4.])
    """
    if not callable(f):
        raise TypeError(f"vmap needs a function, got {f!r:.60}")
    axes = tuple(in_axes) if isinstance(in_axes, (list, tuple)) else (in_axes,)
    if not all(axis is None or (type(axis) is int and axis == 0) for axis in axes):
        raise ValueError(f"each of in_axes must be 0 or None, got {in_axes!r}; transpose the array")
    return partial(_map, f, axes if isinstance(in_axes, (list, tuple)) else in_axes)


@filtered
def _map(f: Callable[..., Any], in_axes: Any, /, *args: Any, **kwargs: Any) -> Any:
    axes = in_axes if isinstance(in_axes, tuple) else (in_axes,) * len(args)
    if len(axes) != len(args):
        raise ValueError(f"in_axes has {len(axes)} entries, but there are {len(args)} arguments")
    mapped = ({i: x for i, x in enumerate(args) if axes[i] == 0}, kwargs)
    _check_rows(tables := containers.flattened(mapped, _parts))

    def call(row: Sequence[Any]) -> Any:
        own, keywords = containers.filled(mapped, row, _parts)
        return f(*(own.get(i, x) for i, x in enumerate(args)), **keywords)

    if isinstance(tape := clock.listener(), TensorTape):
        if not all(isinstance(table, np.ndarray) for table in tables):
            tape.unroll()
        batch = Batch(tape, tables)
        result = _once(tape, call, batch.examples, len(tables[0]), {VMAP})
        return containers.filled(
            result, batch.stacked(containers.flattened(result, _outputs)), _outputs
        )
    if isinstance(tape, BatchTape) and not tape.depth and VMAP not in tape.unrolled:
        by_row = [batched(tape, table) for table in tables]
        if all(x is not None for x in by_row):
            return _by_rows(tape, call, by_row)
    # A frame would give its columns' names, and a Series would go by its labels.
    tables = [x if isinstance(x, (list, tuple, np.ndarray)) else np.asarray(x) for x in tables]
    return _stacked([call(row) for row in zip(*tables, strict=True)])


def _parts(x: Any) -> containers.Parts:
    """A list with no array in it is a table, and so is a tuple of numbers."""
    if isinstance(x, list) and any(getattr(leaf, "ndim", 0) for leaf in containers.flattened(x)):
        return enumerate(x)
    is_table = isinstance(x, tuple) and x and isinstance(x[0], (Value, *NUMBERS))
    return containers.parts(x) if isinstance(x, (tuple, dict)) and not is_table else None


def _check_rows(tables: list[Any]) -> None:
    for table in tables:
        if isinstance(table, str) or not (
            hasattr(table, "__len__") and getattr(table, "ndim", True)
        ):
            raise ValueError(
                f"vmap needs rows to map over, got a {type(table).__name__}. For an argument "
                "that all rows share, put None in in_axes, as in in_axes=(None, 0)"
            )
    if len(counts := {len(table) for table in tables}) != 1 or 0 in counts:
        lengths = [len(table) for table in tables]
        raise ValueError(f"vmap needs the same number of rows, at least 1, in each; got {lengths}")


def _once(tape: BatchTape, call: Any, row: list[Any], rows: int, sources: set[Any]) -> Any:
    """One call stands for all, unless it leaves a mark that the next would see."""
    effects = tape.effects
    tape.depth += 1
    try:
        result = (monitor := Monitor(call)).run(lambda: call(row))
    finally:
        tape.depth -= 1
    if monitor.changes or monitor.errors() or tape.effects != effects:
        tape.unroll(sources, rows)
    return result


def _by_rows(tape: BatchTape, call: Callable[..., Any], tables: list[Any]) -> Any:
    rows, start = len(tables[0]), len(tape.nodes)
    sources = {VMAP}.union(*(table._sources for table in tables))
    result = _once(tape, call, [table.cell for table in tables], rows, sources)
    operands = rows * sum(len(view.inputs(node)) for node in tape.nodes[start:])
    if operands < _WORTH_A_PASS and LOOPS not in tape.unrolled:
        tape.unroll(sources, rows)
    return containers.mapped(lambda cell: Batched(tape, cell, rows, sources), result, _outputs)


def _outputs(x: Any) -> containers.Parts:
    """A list of numbers is one row of an array. A list of arrays, such as gradients, is not."""
    if isinstance(x, list) and not any(isinstance(item, (np.ndarray, dict, tuple)) for item in x):
        return None
    return None if isinstance(x, np.ndarray) else containers.parts(x)


def _stacked(results: list[Any]) -> Any:
    columns = zip(*(containers.flattened(result, _outputs) for result in results), strict=True)
    return containers.filled(results[0], list(map(_stack, columns)), _outputs)


def _stack(parts: Sequence[Any]) -> Any:
    stack = np.array(parts)
    if stack.dtype.kind in "fiub":
        return stack
    return wrapped(objects(stack))
