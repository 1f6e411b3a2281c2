"""NumPy's other functions on Values. Each is rewritten here, known to be safe, or refused.

>>> from micrograd_nn import array
>>> x = array([3, -4])
>>> np.linalg.norm(x).data, np.where(x > 0, x, 0), np.concatenate([x, [1]])
(5.0, Array([3., 0.]), Array([ 3., -4.,  1.]))
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, product
from typing import Any

import numpy as np

from .. import ops, special
from ..core import containers
from ..core.clock import listeners
from ..engine import Value
from ..graph.tape import is_tracing
from .advice import unsupported
from .array import (
    Array,
    array,
    from_values,
    grouped,
    holds_values,
    kept_whole,
    numbers,
    objects,
    reserve,
    wrapped,
)
from .masks import cast, gives_booleans, is_mask, is_recorded_mask
from .ufuncs import elementwise, matmul, weighted_sum

# NumPy's own code for these only moves elements about, or goes through functions that we have.
_AS_THEY_ARE = """
    all amax amin any append apply_along_axis array_repr array_split array_str atleast_1d atleast_2d
    atleast_3d block broadcast_arrays broadcast_to clip column_stack compress concatenate convolve
    correlate cross cumprod cumsum delete diag diag_indices_from diagflat diagonal dstack
    ediff1d einsum einsum_path expand_dims fill_diagonal flip fliplr flipud gradient hsplit hstack
    inner iscomplexobj isrealobj kron matrix_power max may_share_memory meshgrid min
    moveaxis multi_dot ndim outer pad polyval prod ptp ravel repeat reshape resize result_type
    roll rot90 shape shares_memory size sliding_window_view split squeeze stack sum swapaxes
    tensordot tile trace transpose trapezoid trapz tril tril_indices_from triu triu_indices_from
    unstack vander vdot vsplit vstack
""".split()  # noqa: SIM905
# These have no gradient, so they can have the plain numbers, except under a trace.
_ON_NUMBERS = """
    allclose argpartition argsort argwhere array2string array_equal digitize
    flatnonzero histogram isclose isin nonzero searchsorted
""".split()  # noqa: SIM905


def dispatch(function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """What `__array_function__` does, for a Value and for an Array."""
    name = function.__name__
    if any(hasattr(kind, "_map_cells") for kind in types):  # a compiled table takes the lead
        return NotImplemented
    if listeners and (whole := kept_whole(containers.flattened(args))) is not None:
        return whole.__array_function__(function, types, args, kwargs)
    if name in _ON_NUMBERS:
        args, kwargs = containers.mapped(_plain, (args, kwargs))
        return function(*args, **kwargs)
    is_safe = name in _AS_THEY_ARE and (name != "pad" or _pads_with_copies(*args, **kwargs))
    if not is_safe and name not in REWRITTEN:
        raise unsupported(f"{function.__module__}.{name}")
    call = _as_it_is if is_safe else _rewritten
    if name.startswith("take") or not any(map(is_recorded_mask, containers.flattened(args))):
        return call(function, *args, **kwargs)
    boolean = gives_booleans(function, args, kwargs)
    return cast(call(function, *args, **kwargs), boolean)


def call_method(value: Value, name: str, *args: Any, **kwargs: Any) -> Any:
    """A method of NumPy's arrays, on one Value."""
    return wrapped(getattr(array(value), name)(*args, **kwargs))


def _rewritten(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    ours = REWRITTEN[function.__name__]
    try:
        return ours(*args, **kwargs)
    except TypeError as error:
        if error.__traceback__ and error.__traceback__.tb_next:
            raise
        raise unsupported(f"numpy.{function.__name__} with these arguments") from None


def _as_it_is(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    args = tuple(array(x) if isinstance(x, Value) else x for x in args)
    result = np.empty(0).__array_function__(function, (), args, kwargs)
    is_final = function.__name__ in ("broadcast_to", "broadcast_arrays", "reshape", "clip")
    return result if is_final and isinstance(result, Array) else wrapped(result)


def _plain(x: Any) -> Any:
    return numbers(x) if isinstance(x, (Value, Array)) else x


def _pads_with_copies(array: Any, pad_width: Any, mode: Any = "constant", **_: Any) -> bool:
    return mode in ("constant", "edge", "reflect", "symmetric", "wrap")


def _diff(a: Any, n: int = 1, axis: int = -1, **ends: Any) -> Any:
    """Of booleans, it tells where they change."""
    if not all(map(is_mask, [a, *ends.values()])) or n < 1:
        return _as_it_is(np.diff, cast(a, boolean=False), n, axis, **ends)
    return _diff(np.diff(a * 1.0, 1, axis, **ends) != 0, n - 1, axis)


def _where(condition: Any, *sides: Any) -> Any:
    return wrapped(elementwise(ops.where, condition, *sides)) if sides else np.nonzero(condition)


def _dot(a: Any, b: Any, out: Any = None) -> Any:
    if out is not None:
        raise unsupported("numpy.dot with out=")
    if not (np.ndim(a) and np.ndim(b)):
        return np.multiply(a, b)
    return matmul(a, b) if np.ndim(b) < 3 else _as_it_is(np.dot, a, b)


def _mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    if np.dtype(dtype).kind not in "fO":
        raise unsupported("a dtype other than float")
    return weighted_sum(a, axis, keepdims, mean=True)


def _average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return _mean(a, axis, keepdims=keepdims)
    a, weights = array(a), objects(weights)
    if weights.shape != a.shape:
        if axis is None or weights.shape != (a.shape[axis],):
            raise ValueError(f"weights of shape {weights.shape} need an axis of that length")
        weights = np.moveaxis(weights[(..., *[None] * (a.ndim - 1))], 0, axis)
    return weighted_sum(a * weights, axis, keepdims) / weighted_sum(weights, axis, keepdims)


def _var(a: Any, axis: Any = None, dtype: Any = None, *, ddof: int = 0, keepdims: Any = 0) -> Any:
    centre = np.mean(a, axis, dtype, keepdims=True)
    count = np.size(a) // np.size(centre)
    return np.sum(np.square(a - centre), axis, keepdims=keepdims) / max(count - ddof, 0)


def _cov(m: Any, *, rowvar: bool = True, ddof: int = 1) -> Any:
    rows = np.atleast_2d(m if rowvar else np.transpose(m))
    centred = rows - _mean(rows, 1, keepdims=True)
    return np.squeeze(centred @ centred.T / max(rows.shape[1] - ddof, 0))


def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = elementwise(ops.where, condition, choice, default)
    return default


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    of_matrix = np.ndim(x) == 2 if axis is None else np.size(axis) == 2
    if ord is None or ord == ("fro" if of_matrix else 2):
        return np.sqrt(np.sum(np.square(x), axis, keepdims=keepdims))
    if of_matrix or isinstance(ord, str) or ord == 0 or (axis is None and np.ndim(x) != 1):
        raise unsupported(f"numpy.linalg.norm with ord={ord!r} for the shape {np.shape(x)}")
    if math.isinf(ord):
        extreme: Any = np.max if ord > 0 else np.min
        return extreme(abs(x), axis, keepdims=keepdims)
    return np.sum(abs(x) ** ord, axis, keepdims=keepdims) ** (1 / ord)


def _round(a: Any, decimals: int = 0) -> Any:
    return np.rint(a * 10.0**decimals) / 10.0**decimals


def _filled(number: Any, a: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    shape = np.shape(a) if shape is None else shape
    if np.dtype(dtype).kind not in "fO":
        return np.full(shape, number, dtype)
    return array(np.broadcast_to(objects(number), shape))


def _nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    largest = np.finfo(float).max
    x = np.where(x == math.inf, largest if posinf is None else posinf, x)
    x = np.where(x == -math.inf, -largest if neginf is None else neginf, x)
    return np.where(np.isnan(x), nan, x)


def _nansum(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.sum(np.where(np.isnan(a), 0.0, a), axis, keepdims=keepdims)


def _nanmean(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _nansum(a, axis, keepdims=keepdims) / np.sum(a == a, axis, keepdims=keepdims)


def _place_of(name: str, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    """argmax or argmin: the first such place, or the first nan."""
    if not is_tracing():
        return getattr(np, name)(numbers(a), axis, keepdims=keepdims)
    rows, rest, kept = grouped(objects(a), axis)
    beats, places = ops.gt if name == "argmax" else ops.lt, []
    for best, *others in rows.tolist():
        place = 0.0
        for i, x in enumerate(others, 1):
            wins = ops.where(ops.ne(x, x), ops.eq(best, best), beats(x, best))
            best, place = ops.where(wins, x, best), ops.where(wins, i, place)
        places.append(place)
    return wrapped(from_values(places, kept if keepdims else rest))


def _sort(a: Any, axis: Any = -1) -> Any:
    items = objects(a)
    if axis is None:
        items, axis = items.ravel(), -1
    if not is_tracing():
        return wrapped(np.take_along_axis(items, np.argsort(numbers(items), axis, "stable"), axis))
    items = np.moveaxis(items, axis, -1)
    reserve(10 * items.size * items.shape[-1].bit_length() ** 2)  # each exchange is slow to compile
    rows = [objects(array(items[place])).tolist() for place in np.ndindex(items.shape[:-1])]
    for row, (i, j) in product(rows, _exchanges(items.shape[-1])):
        swap = ops.where(ops.ne(row[i], row[i]), 1.0, ops.lt(row[j], row[i]))
        row[i], row[j] = ops.where(swap, row[j], row[i]), ops.where(swap, row[i], row[j])
    return np.moveaxis(from_values(chain(*rows), items.shape), -1, axis)


def _exchanges(count: int) -> Iterator[tuple[int, int]]:
    """Batcher's sorting network: pairs to put in order, the same whatever the numbers are."""
    for p in (1 << n for n in range(count.bit_length())):
        for k in (p >> n for n in range(p.bit_length())):
            for j in range(k % p, count - k, 2 * k):
                places = range(j, min(j + k, count - k))
                yield from ((i, i + k) for i in places if i // (2 * p) == (i + k) // (2 * p))


def _median(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    rows, rest, kept = grouped(objects(a), axis)
    rows, count = _sort(rows), rows.shape[1]
    middle = _mean(rows[:, (count - 1) // 2 : count // 2 + 1], 1)
    return wrapped(
        np.where(np.isnan(rows[:, -1]), math.nan, middle).reshape(kept if keepdims else rest)
    )


def _copyto(dst: Any, src: Any, *, where: Any = True) -> None:
    np.multiply(array(src), True, out=dst, where=where)


def _take(a: Any, indices: Any, axis: Any = None, *, mode: str = "raise") -> Any:
    if not holds_values(indices) or mode not in ("raise", "wrap", "clip"):
        return wrapped(np.take(objects(a), indices, axis, mode=mode))  # type: ignore[call-overload]
    a = np.ravel(array(a)) if axis is None else array(a)
    places, length = cast(array(indices), boolean=False), len(np.moveaxis(a, axis or 0, 0))
    if mode != "raise":
        places = places % length if mode == "wrap" else np.clip(places, 0, length - 1)
    return a[(*[slice(None)] * ((axis or 0) % a.ndim), places)]


def _take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    if not holds_values(indices):
        return wrapped(np.take_along_axis(objects(arr), indices, axis))
    np.take_along_axis(objects(arr), np.zeros(indices.shape, int), axis)  # for NumPy's errors
    arr, axis = (array(arr).ravel(), 0) if axis is None else (array(arr), axis)
    key: list[Any] = list(np.indices(arr.shape, sparse=True))
    key[axis] = indices
    return arr[tuple(key)]


# fmt: off
REWRITTEN: dict[str, Callable[..., Any]] = {
    "where": _where, "dot": _dot, "mean": _mean, "average": _average, "var": _var, "norm": _norm,
    "round": _round, "around": _round, "sort": _sort, "median": _median, "take": _take,
    "nan_to_num": _nan_to_num, "nansum": _nansum, "nanmean": _nanmean, "copy": array,
    "std": lambda *args, **kwargs: np.sqrt(_var(*args, **kwargs)),
    "nanmax": lambda a, axis=None, **kwargs: np.fmax.reduce(a, axis, **kwargs),
    "nanmin": lambda a, axis=None, **kwargs: np.fmin.reduce(a, axis, **kwargs),
    "argmax": partial(_place_of, "argmax"), "argmin": partial(_place_of, "argmin"),
    "zeros_like": partial(_filled, 0.0), "empty_like": partial(_filled, 0.0),
    "ones_like": partial(_filled, 1.0),
    "full_like": lambda a, fill_value, *args, **kwargs: _filled(fill_value, a, *args, **kwargs),
    "cov": _cov, "select": _select, "take_along_axis": _take_along_axis,
    "count_nonzero": lambda a, axis=None, **kwargs: np.sum(a != 0, axis, **kwargs),
    "linspace": lambda start, stop, num=50: (
        start + np.multiply.outer(np.linspace(0, 1, num), stop - start)),
    "insert": lambda arr, *args, **kwargs: _as_it_is(np.insert, array(arr), *args, **kwargs),
    "copyto": _copyto, "diff": _diff, "real": lambda val: val,
    "fix": lambda x: elementwise(special.trunc, x),
}
# fmt: on
