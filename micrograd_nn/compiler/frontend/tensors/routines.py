"""NumPy's functions on arrays that stay whole. NumPy itself says what shape and dtype each gives.

>>> from .tape import TensorTape
>>> with TensorTape() as tape:
...     X = tape.source(0, np.ones((1000, 3), np.uint8))
...     np.std(X / 255, axis=0).shape, np.argmax(X, axis=1).dtype == np.intp
((3,), True)
"""

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from math import prod
from typing import Any

import numpy as np

from .... import ops
from ....arrays.array_functions import REWRITTEN
from ....arrays.ufuncs import FUNCTIONS, ON_MASKS
from ....engine import Value
from . import operations
from .operations import Shaped, elementwise, record

# These do not just apply an operation: booleans add as "or", and comparisons give booleans.
_TYPED = np.add, np.subtract, np.multiply, np.less, np.less_equal, np.greater, np.greater_equal
UFUNCS: dict[Any, Any] = {FUNCTIONS[f.__name__]: f for f in (*_TYPED, np.equal, np.not_equal)}
_ON_INTEGERS = {np.add, np.subtract, np.multiply, np.negative, np.maximum, np.minimum, np.absolute}
_TERMS_PER_OPERATION = 20  # of a weighted sum, in the time of one operation on Values
_REDUCTIONS = {np.add: ops.add, np.maximum: ops.maximum, np.minimum: ops.minimum}


def ufunc(f: Any, method: str, xs: Sequence[Any], options: Any) -> Any:
    first, name = xs[0], f.__name__
    if all(x.dtype == bool for x in xs):
        name = ON_MASKS.get(name, name)
    if options.pop("dtype", None) is not None or options.pop("where", True) is not True:
        first._give_up()
    if method == "reduce" and f in _REDUCTIONS:
        return _reduce(f, first, **{"axis": 0} | options)
    if method != "__call__" or options or not (name in FUNCTIONS or f is np.matmul):
        first._give_up()
    if f is np.matmul:
        return _matmul(*xs)
    with np.errstate(all="ignore"):
        dtype = f(*(x._example for x in xs)).dtype
    if (dtype.kind in "iu" and f not in _ON_INTEGERS) or f in (np.positive, np.conjugate):
        first._give_up()
    result = elementwise(FUNCTIONS[name], *(x._shaped for x in xs))
    return _computed(result, dtype, *xs)


def _computed(result: Shaped, dtype: Any, *inputs: Any) -> Any:
    """Floats stand in for integers, which must therefore neither be rounded nor wrap around."""
    first = inputs[0]
    if dtype not in (np.float64, np.float32, np.int64, np.bool_):
        first._give_up()
    if dtype == np.int64 and any(not x.ndim and isinstance(x._array.node, Value) for x in inputs):
        first._give_up()  # the type of a traced number is not known exactly
    for array, kind in [(result, np.dtype(dtype)), *((x._shaped, x.dtype) for x in inputs)]:
        if kind.kind in "iu" and kind.itemsize == 8:
            first._tape.require_exact(array)
    return first._count(prod(result.shape), first._made(result, dtype))


def _axes(x: Any, axis: Any) -> list[int]:
    np.sum(np.empty((1,) * x.ndim), axis)  # for NumPy's errors
    return list(range(x.ndim)) if axis is None else [int(i) % x.ndim for i in np.ravel(axis)]


def _reduce(f: Any, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    example = f.reduce(np.zeros((1,) * a.ndim, a.dtype), axis)
    axes = _axes(a, axis)
    kept = tuple(1 if i in axes else n for i, n in enumerate(a.shape)) if keepdims else None
    return _computed(operations.reduce(_REDUCTIONS[f], a._shaped, axes, kept), example.dtype, a)


def _mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    if dtype is not None:
        a._give_up()
    count = prod(a.shape[i] for i in _axes(a, axis))
    return _reduce(np.add, a if a.dtype.kind == "f" else a * 1.0, axis, keepdims=keepdims) / count


def _matmul(a: Any, b: Any) -> Any:
    if (dtype := np.result_type(a.dtype, b.dtype)).kind != "f" or not (a.ndim and b.ndim):
        a._give_up()
    left, right = (1, *a.shape)[a.ndim > 1 :], (*b.shape, 1)[: max(b.ndim, 2)]
    if left[-1] != right[-2]:
        raise ValueError(f"matmul cannot multiply the shapes {a.shape} and {b.shape}")
    shape = np.broadcast_shapes(left[:-2], right[:-2]) + a.shape[-2:-1] + b.shape[1:][-1:]
    if len(right) == 2:  # a stack times one matrix is a single product
        left = prod(left[:-1]), left[-1]
    found = operations.matmul(*map(operations.reshape, (a._shaped, b._shaped), (left, right)))
    result = _computed(operations.reshape(found, shape), dtype, a)
    return a._count(prod(shape) * right[-2] / _TERMS_PER_OPERATION, result)


def _dot(a: Any, b: Any) -> Any:
    if b.ndim > 2:
        a._give_up()
    return _matmul(a, b) if a.ndim and b.ndim else a * b


def _einsum(tape: Any, subscripts: str, a: Any, b: Any, *, optimize: Any = False) -> Any:
    """Of two arrays, as a product of stacks of matrices. Each letter must be in two terms."""
    a, b, terms = tape.tensor(a), tape.tensor(b), re.split(",|->", subscripts.replace(" ", ""))
    letters = "".join(terms)
    is_plain = all(len(set(x)) == len(x) for x in terms) and min(map(letters.count, letters)) > 1
    if not (is_plain and letters.isalpha() and list(map(len, terms[:-1])) == [a.ndim, b.ndim]):
        tape.unroll()
    (left, right, result), length = terms, dict(zip(letters, a.shape + b.shape, strict=False))
    if a.shape != tuple(length[x] for x in left):
        tape.unroll()
    stack, rows, summed, columns = (
        [x for x in length if (x in left, x in right, x in result) == places]
        for places in [(1, 1, 1), (1, 0, 1), (1, 1, 0), (0, 1, 1)]
    )

    def matrices(x: Any, term: str, *groups: list[str]) -> Any:
        x = x.transpose([term.index(letter) for letter in chain(stack, *groups)])
        return x.reshape(*x.shape[: len(stack)], *(prod(length[i] for i in g) for g in groups))

    found = matrices(a, left, rows, summed) @ matrices(b, right, summed, columns)
    order = stack + rows + columns
    found = a._count(prod(length.values()), found).reshape([length[x] for x in order])
    return found.transpose(list(map(order.index, result))) if result else found


def _where(condition: Any, x: Any, y: Any) -> Any:
    result = elementwise(ops.where, condition._shaped, x._shaped, y._shaped)
    return _computed(result, np.result_type(x._example, y._example), x, y)


def _clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, **bounds: Any) -> Any:
    low, high = bounds.pop("min", a_min), bounds.pop("max", a_max)
    if bounds or (low is None and high is None):
        a._give_up()
    a = a if low is None else np.maximum(a, low, out=out if high is None else None)
    return a if high is None else np.minimum(a, high, out=out)


def _places(f: Any, a: Any, *args: Any, **options: Any) -> Any:
    """argmax, argmin or argsort."""

    def find(array: Any) -> Any:
        return f(array, *args, **options)

    places = record("call", find, [a._shaped], np.shape(find(np.zeros(a.shape))))
    return _computed(places, np.intp, a)


def _take(a: Any, indices: Any, axis: Any = None) -> Any:
    a, axis = (a.ravel(), 0) if axis is None else (a, *_axes(a, axis))
    return a[(*[slice(None)] * axis, a._tape.tensor(indices))]


def _take_along_axis(arr: Any, indices: Any, axis: int = -1) -> Any:
    np.take_along_axis(np.empty(arr.shape), np.zeros(indices.shape, int), axis)  # for its errors
    key = list(np.indices(arr.shape, sparse=True))
    key[axis] = indices
    return arr[tuple(key)]


def _sort(a: Any, axis: Any = -1) -> Any:
    a, axis = (a.ravel(), 0) if axis is None else (a, axis)
    return _take_along_axis(a, np.argsort(a, axis, kind="stable"), axis)


def _median(a: Any, axis: Any = None) -> Any:
    rows = _sort(a.ravel() if axis is None else np.moveaxis(a, axis, 0), 0)
    middle = np.mean(rows[(len(rows) - 1) // 2 : len(rows) // 2 + 1], 0)
    return np.where(np.isnan(rows[-1]), np.nan, middle)


def _rearranged(f: Any, a: Any, /, *args: Any, **options: Any) -> Any:
    """A function that only moves elements about. Doing it to their positions shows how."""
    if f in (np.ravel, np.reshape, np.squeeze, np.expand_dims):
        if "order" in options or len(args) > (f is not np.ravel):
            a._give_up()
        return a.reshape(f(np.broadcast_to(False, a.shape), *args, **options).shape)
    if f in (np.transpose, np.swapaxes, np.moveaxis):
        marked = f(np.empty(range(a.ndim)), *args, **options)  # each axis has its number as length
        return a._moved(operations.transpose(a._shaped, marked.shape))
    if f is np.pad and [*args[1:], *options.values()] not in ([], ["constant"], ["edge"]):
        a._give_up()

    def picked(places: Any) -> Any:
        found = a.ravel()[places - 1]
        found._is_shared = True  # NumPy may have given a view
        return found if places.all() else np.where(places > 0, found, np.zeros((), a.dtype))

    moved = f(np.arange(1, a.size + 1).reshape(a.shape), *args, **options)  # 0 is a new zero
    return list(map(picked, moved)) if type(moved) is list else picked(moved)


def _joined(f: Any, tape: Any, arrays: Sequence[Any], /, *args: Any, **options: Any) -> Any:
    """Any of NumPy's ways to join arrays is a concatenation, and then perhaps a rearrangement."""
    parts = list(map(tape.tensor, arrays))
    dtype = np.result_type(*(x.dtype for x in parts))
    starts = np.cumsum([0] + [x.size for x in parts]).tolist()
    places = [np.arange(x.size).reshape(x.shape) + i for x, i in zip(parts, starts, strict=False)]
    order = f(places, *args, **options)
    joined = _computed(operations.concatenate([x._shaped for x in parts], order), dtype, *parts)
    if any(x._weights_as_of is not None for x in parts):
        joined._weights_as_of = tape.weights.updates
    return joined


def _filled(number: float, a: Any) -> Any:
    return a._made(Shaped(number, a.shape), a.dtype)


_MOVES = {np.ravel, np.reshape, np.squeeze, np.expand_dims, np.transpose, np.swapaxes, np.moveaxis,
          np.atleast_2d, np.flip, np.roll, np.tile, np.repeat, np.diagonal, np.diag,
          np.pad, np.tril, np.triu, np.split, np.array_split, np.hsplit, np.vsplit,
          np.broadcast_to, np.lib.stride_tricks.sliding_window_view}  # fmt: skip
_AS_FOR_VALUES = {np.var, np.std, np.linalg.norm, np.round, np.around, np.nan_to_num, np.nansum}
_JOINS = {np.concatenate, np.stack, np.hstack, np.vstack, np.column_stack}
# Each with the number of its first parameters that are arrays.
_FUNCTIONS: dict[Any, tuple[Callable[..., Any], int]] = {
    **{f: (partial(_reduce, np.maximum), 1) for f in (np.max, np.amax)},
    **{f: (partial(_reduce, np.minimum), 1) for f in (np.min, np.amin)},
    **{f: (partial(_places, f), 1) for f in (np.argmax, np.argmin, np.argsort)},
    **{f: (partial(_rearranged, f), 1) for f in _MOVES},
    np.sum: (partial(_reduce, np.add), 1),
    np.any: (lambda a, *args, **kwargs: np.max(a != 0, *args, **kwargs), 1),
    np.all: (lambda a, *args, **kwargs: np.min(a != 0, *args, **kwargs), 1),
    np.mean: (_mean, 1),
    np.dot: (_dot, 2),
    np.outer: (lambda a, b: a.reshape(-1, 1) * b.ravel(), 2),
    np.where: (_where, 3),
    np.clip: (_clip, 1),
    np.sort: (_sort, 1),
    np.median: (_median, 1),
    np.take: (_take, 1),
    np.take_along_axis: (_take_along_axis, 2),
    np.copy: (lambda a: a._moved(a._shaped, is_view=False), 1),
    np.zeros_like: (partial(_filled, 0.0), 1),
    np.ones_like: (partial(_filled, 1.0), 1),
    np.shape: (lambda a: a.shape, 1),
    np.ndim: (lambda a: a.ndim, 1),
    np.size: (lambda a: a.size, 1),
}


def function(tape: Any, f: Any, args: Sequence[Any], options: dict[str, Any]) -> Any:
    """What `__array_function__` does."""
    if f in _JOINS:
        return _joined(f, tape, *args, **options)
    if f is np.einsum:
        return _einsum(tape, *args, **options)
    if f in _AS_FOR_VALUES and args:  # which are written with the functions here
        a = tape.tensor(args[0])
        if a.dtype.kind == "f" or f in (np.var, np.std):
            return REWRITTEN[f.__name__](a, *args[1:], **options)
    ours, count = _FUNCTIONS.get(f) or tape.unroll()
    if len(args) < count:
        tape.unroll()
    return ours(*map(tape.tensor, args[:count]), *args[count:], **options)


def parsed(tape: Any, key: Any) -> tuple[Callable[..., Any], list[Shaped], tuple[Any, ...]]:
    """A function that makes the key from its traced parts; those parts; and an example of it."""
    parts, traced = list(key if isinstance(key, tuple) else (key,)), {}
    for i, part in enumerate(parts):
        if isinstance(part, Value) or hasattr(part, "_map_cells"):
            index = tape.tensor(part)
            if index.dtype == bool or (index.ndim and index.dtype.kind == "f"):
                tape.unroll()
            traced[i], parts[i] = index._as_passed or index._shaped, np.zeros(index.shape, int)
        elif isinstance(part, np.ndarray | list | tuple | range):
            parts[i] = np.array(part)
            if parts[i].dtype == object:
                tape.unroll()

    def make(*indices: Any) -> tuple[Any, ...]:
        own = list(parts)
        for i, index in zip(traced, indices, strict=True):
            own[i] = _integers(index)
        return tuple(own)

    return make, list(traced.values()), tuple(parts)


def _integers(index: Any) -> Any:
    if index.dtype.kind == "f" and np.any(index % 1):
        raise IndexError(f"an index must be an integer, got {index}")
    return index.astype(np.intp, copy=False)


def with_items(a: Any, key: Any, items: Any) -> Shaped:
    """`a` as it would be after `a[key] = items`."""
    if type(key) is type(a) and (key.dtype, key.shape, items.ndim) == (bool, a.shape, 0):
        return elementwise(ops.where, key._shaped, items._shaped, a._shaped)
    if key is ... or (isinstance(key, slice) and key == slice(None)):
        return elementwise(lambda x, _: x * 1.0, items._shaped, a._shaped)
    (make_key, indices, _), shapes = parsed(a._tape, key), (a.shape, items.shape)

    def sources(_: Any, *indices: Any) -> Any:
        """For each place, which of the items goes there, or -1."""
        found = np.full(shapes[0], -1)
        found[make_key(*indices)] = np.arange(prod(shapes[1])).reshape(shapes[1])
        return found

    places = a._made(record("call", sources, [Shaped(0.0, ()), *indices], a.shape), np.intp)
    return np.where(places < 0, a, items.reshape(-1)[places])._shaped  # type: ignore[no-any-return]
