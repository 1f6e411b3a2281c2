"""Look an item up by a Value. Plain code picks the very item; a trace records the look-up.

>>> letters = [Value(1.0, label="a"), Value(2.0, label="b")]
>>> take(letters, Value(1)), take(np.eye(2), 1)
(Value(data=2.0, grad=0.0, label='b'), array([0., 1.]))
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from .. import ops
from ..core import clock
from ..engine import Value
from ..graph import lookup
from ..graph.tape import is_tracing
from .array import (
    Array,
    Objects,
    array,
    from_values,
    grouped,
    holds_values,
    kept_whole,
    numbers,
    objects,
    wrapped,
)
from .masks import cast, is_mask


def take(items: Any, index: Any) -> Any:
    """`items[index]`: a Value from a list or a row from a table, by an int or a Value holding one.

    Unlike indexing a list, it compiles for any index. The gradient goes to the item that was
    picked. An array of indices gives an array. One that is negative, too large, fractional or nan
    raises IndexError.

    >>> take([10.0, 20.0, 30.0], 2), take(np.eye(2), [1, 1]).tolist()
    (30.0, [[0.0, 1.0], [0.0, 1.0]])
    """
    if (whole := kept_whole([items])) is not None:
        return whole._take(index)
    if hasattr(index, "_map_cells"):
        return index._map_cells(lambda cell: take(items, cell), index)
    if isinstance(items, (dict, set, str)) or not hasattr(items, "__len__"):
        raise TypeError(f"take needs a list or an array of items, got {items!r:.60}")
    is_list = isinstance(items, (list, tuple))
    if not np.ndim(index) and not (holds_values(index) and is_tracing()):
        item = (items if is_list else np.asanyarray(items))[int(_positions(index, len(items)))]
        return item if not holds_values(index) else _like(item, _as_values(item))
    if not len(items):
        raise lookup.bad_index(0, 0)
    table = _stacked(items) if is_list else np.asarray(items)
    if holds_values(index) and is_tracing():
        found = _traced(table, (objects(index),), [0])
    else:
        found = table[_positions(index, len(table))]
        found = array(found) if holds_values(index) else wrapped(found)
    return _like(items[0], found) if is_list and not np.ndim(index) else found


def _as_values(item: Any) -> Any:
    return item if isinstance(item, (Value, Array)) else wrapped(objects(item))


def _like(model: Any, found: Any) -> Any:
    """A row that was a list stays one."""
    return type(model)(found.tolist()) if type(model) in (list, tuple) else found


def _stacked(items: Sequence[Any]) -> Objects:
    """As `objects`, but quick for the usual table: lists of Values."""
    if {list} == set(map(type, items)) and len(set(map(len, items))) == 1:
        flat = list(chain.from_iterable(items))
        if {Value}.issuperset(map(type, flat)):
            return np.fromiter(flat, object, len(flat)).reshape(len(items), -1)
    return objects(items)


def _positions(index: Any, length: int, from_end: bool = False) -> Any:
    given = numbers(index, "index")
    if from_end:
        given = np.where((given < 0) & (given >= -length), given + length, given)
    places = [lookup.position(x, length) for x in given.ravel().tolist()]
    return np.array(places, int).reshape(given.shape)


def get(items: Array, key: Any) -> Any:
    """`items[key]`, where parts of the key may be Values."""
    parts, axes = _parts(items, key)
    if is_tracing() and any(map(_is_variable, parts)):
        parts = [
            _from_start(part, items.shape[axis]) if _is_variable(part) else part
            for part, axis in zip(parts, axes, strict=True)
        ]
        return cast(_traced(objects(items), parts, axes), is_mask(items))
    return np.ndarray.__getitem__(items, _fixed(items, parts, axes))


def _from_start(indices: Objects, length: int) -> Objects:
    """A negative index counts from the end. One that is out of range stays so, for its error."""
    places = [
        ops.where(ops.mul(ops.lt(i, 0.0), ops.ge(i, -length)), i + length, i) for i in indices.flat
    ]
    return np.fromiter(places, object, len(places)).reshape(indices.shape)


def put(items: Array, key: Any, value: Any) -> None:
    """`items[key] = value`, with a new Value for each place that gets a number."""
    if is_tracing() and (is_mask(items) or is_mask(value)):  # the array keeps its type
        value = cast(array(value), is_mask(items))
    bare, new = objects(items), objects(value)
    is_whole_mask = isinstance(key, Array) and key.shape == bare.shape and is_mask(key)
    if is_whole_mask and not new.ndim:  # this needs no branch, so it compiles
        bare[...] = np.where(key, new, items)
        return
    key = _fixed(items, *_parts(items, key))
    if isinstance(bare[key], np.ndarray):
        bare[key] = new if new.ndim else new.item()
        bare[key] = array(bare[key])
    else:
        bare[key] = array(new).item()


def _is_variable(part: Any) -> bool:
    return isinstance(part, np.ndarray) and part.dtype == object


def _parts(items: Array, key: Any) -> tuple[list[Any], list[int]]:
    """The parts of a key, with masks as booleans, and the first axis on which each acts."""
    parts = []
    for part in key if isinstance(key, tuple) else (key,):
        if isinstance(part, (Value, list, np.ndarray)) or hasattr(part, "__array__"):
            if holds_values(part):
                part = numbers(part, "branch") != 0 if is_mask(part) else objects(part)
            elif np.ndim(part) and np.size(part):
                part = np.asarray(part)
        parts.append(part)
    widths = [
        0 if part is None or part is ... else np.ndim(part) if _is_boolean(part) else 1
        for part in parts
    ]
    widths = [
        items.ndim - sum(widths) if p is ... else n for p, n in zip(parts, widths, strict=True)
    ]
    if sum(widths) > items.ndim:
        raise IndexError(f"too many indices for an array of shape {items.shape}")
    return parts, [sum(widths[:i]) for i in range(len(parts))]


def _is_boolean(part: Any) -> bool:
    return isinstance(part, bool) or getattr(part, "dtype", None) == np.dtype(bool)


def _fixed(items: Array, parts: Sequence[Any], axes: Sequence[int]) -> tuple[Any, ...]:
    return tuple(
        _positions(part, items.shape[axis], from_end=True)[()] if _is_variable(part) else part
        for part, axis in zip(parts, axes, strict=True)
    )


def _traced(items: Any, parts: Sequence[Any], axes: Sequence[int]) -> Any:
    """For each element of the result, a `take` from the table of all that it could have been."""
    variable = {axis: part for part, axis in zip(parts, axes, strict=True) if _is_variable(part)}
    indices = np.broadcast_arrays(*variable.values())
    flat = indices[0].ravel().tolist()
    for axis, more in list(zip(variable, indices, strict=True))[1:]:
        # Several indices become one. Each goes through a look-up of its own, which checks it.
        checks = _table(np.arange(items.shape[axis], dtype=float))
        pairs = zip(flat, more.flat, strict=True)
        flat = [i * items.shape[axis] + lookup.At(j).of(checks) for i, j in pairs]

    def spread(source: Any, stand_in: Any) -> Any:
        return np.asarray(source[tuple(stand_in if _is_variable(p) else p for p in parts)])

    # NumPy lays the result out twice: once to say which index each element has, once which table.
    slots = np.arange(len(flat)).reshape(indices[0].shape)
    sizes = [len(flat) if axis in variable else n for axis, n in enumerate(items.shape)]
    which = spread(np.broadcast_to(np.indices(sizes, sparse=True)[min(variable)], sizes), slots)
    columns = grouped(items, list(variable))[0]
    others = [1 if axis in variable else n for axis, n in enumerate(items.shape)]
    column = spread(np.arange(len(columns)).reshape(others), 0 * slots)
    tables = {k: _table(columns[k]) for k in set(column.ravel().tolist())}
    picks = zip(which.ravel().tolist(), column.ravel().tolist(), strict=True)
    return wrapped(from_values([lookup.At(flat[i]).of(tables[k]) for i, k in picks], which.shape))


def _table(items: Any) -> Value:
    """The trace's one node for these items. An array of objects has their addresses as bytes."""
    tables, key = clock.listener().tables, (items.dtype, items.tobytes())
    if key not in tables:  # the copy keeps those addresses from being used again
        tables[key] = lookup.vector(lookup.table, objects(items).tolist()), items.copy()
    return tables[key][0]  # type: ignore[no-any-return]
