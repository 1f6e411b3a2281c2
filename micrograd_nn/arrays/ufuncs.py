"""NumPy's elementwise functions, reductions and `@`, on Values.

Under a trace a comparison gives a node for each element, so that it compiles. Otherwise it gives
plain booleans, which serve as a mask on any array.

>>> from micrograd_nn import array
>>> x = array([-1, 2])
>>> np.maximum(x, 0), x > 0, (x @ x)._op
(Array([0., 2.]), array([False,  True]), 'dot')
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from .. import ops, special
from ..core.reals import PLAIN
from ..engine import Value, binary
from ..graph import dots, view
from ..graph.tape import is_tracing
from ..protocols import is_truth
from .advice import unsupported
from .array import (
    Array,
    Objects,
    from_values,
    grouped,
    holds_values,
    kept_whole,
    numbers,
    objects,
    reserve,
    wrapped,
)
from .labelled import Labelled, axes_of, match, with_labels
from .masks import cast, gives_booleans, is_mask

_SINGLE = {*PLAIN, Value}
# fmt: off
_TESTS: dict[str, Callable[..., Any]] = {
    "less": ops.lt, "less_equal": ops.le, "greater": ops.gt, "greater_equal": ops.ge,
    "equal": ops.eq, "not_equal": ops.ne,
    "isnan": lambda x: ops.ne(x, x),
    "isinf": lambda x: ops.eq(abs(x), math.inf),
    "isfinite": special.is_finite,
    "logical_not": lambda x: ops.eq(x, 0.0),
    "logical_and": lambda x, y: ops.ne(ops.where(x, y, 0.0), 0.0),
    "logical_or": lambda x, y: ops.ne(ops.where(x, 1.0, y), 0.0),
    "logical_xor": lambda x, y: ops.ne(ops.ne(x, 0.0), ops.ne(y, 0.0)),
}
# By the ufunc's name, so that SciPy's work without our importing it.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **ops.TABLE, **_TESTS,
    "subtract": ops.sub, "multiply": ops.mul, "divide": ops.div, "negative": ops.neg,
    "power": ops.pow_, "float_power": ops.pow_, "absolute": ops.abs_, "fabs": ops.abs_,
    "remainder": special.mod, "floor_divide": special.floor_divide, "trunc": special.trunc,
    "clip": special.clip, "expit": ops.sigmoid, "psi": special.digamma,
    "positive": lambda x: x, "conjugate": lambda x: x,
    "square": lambda x: ops.power(x, 2.0),
    "reciprocal": lambda x: ops.div(1.0, x),
    "deg2rad": lambda x: x * (math.pi / 180), "radians": lambda x: x * (math.pi / 180),
    "rad2deg": lambda x: x * (180 / math.pi), "degrees": lambda x: x * (180 / math.pi),
    "fmax": lambda x, y: ops.where(ops.ne(y, y), x, ops.where(ops.ne(x, x), y, ops.maximum(x, y))),
    "fmin": lambda x, y: ops.where(ops.ne(y, y), x, ops.where(ops.ne(x, x), y, ops.minimum(x, y))),
    "heaviside": lambda x, middle: ops.where(ops.eq(x, 0.0), middle, ops.step(x)),
    "copysign": lambda x, y: abs(x) * special.sign(special.arctan2(y, -1.0)),  # even for y = -0
    "logaddexp2": lambda x, y: special.logaddexp(x * math.log(2), y * math.log(2)) / math.log(2),
    "ndtr": lambda x: 0.5 * special.erfc(x * -math.sqrt(0.5)),
    "logit": lambda p: ops.log(ops.div(p, 1.0 - p)),
    "log_expit": lambda x: -ops.softplus(-x),
    "xlogy": lambda x, y: x * ops.log(ops.where(abs(x) + abs(y), y, 1.0)),
    "xlog1py": lambda x, y: x * ops.log1p(ops.where(abs(x) + abs(1.0 + y), y, 0.0)),
    "betaln": lambda a, b: special.gammaln(a) + special.gammaln(b) - special.gammaln(a + b),
}
ON_MASKS = {
    "add": "logical_or", "multiply": "logical_and", "invert": "logical_not",
    "bitwise_or": "logical_or", "bitwise_and": "logical_and", "bitwise_xor": "logical_xor",
}
_EXTREMES = {"maximum": special.amax, "minimum": special.amin}
# fmt: on


def dispatch(ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    """What `__array_ufunc__` does, for a Value and for an Array."""
    name = ufunc.__name__
    single = _SINGLE.issuperset(map(type, inputs)) and method == "__call__" and not options
    if single and isinstance(op := FUNCTIONS.get(name), ops.Op) and not is_truth(inputs[0]):
        return op(*[x if type(x) is Value else float(x) for x in inputs])  # as in np.float64(2) * v
    if any(hasattr(x, "_map_cells") for x in inputs):  # a compiled table, which takes the lead
        return NotImplemented
    if (whole := kept_whole(inputs)) is not None:
        return whole.__array_ufunc__(ufunc, method, *inputs, **options)
    if name.endswith("(vectorized)") and not options:  # a Python function, by np.vectorize
        return wrapped(getattr(ufunc, method)(*map(objects, inputs)))
    (out,) = options.get("out", [None])
    if not isinstance(out, np.ndarray | None):
        raise TypeError(f"out must be an array, got a {type(out).__name__}")
    on_masks = method != "at" and all(map(is_mask, inputs))
    if on_masks:
        name = ON_MASKS.get(name, name) if method == "__call__" else name
        kept = {key: x for key, x in options.items() if key in ("axis", "dtype", "initial")}
        boolean = gives_booleans(getattr(ufunc, method), inputs, kept)
    if name in _TESTS and not is_tracing() and any(map(np.ndim, inputs)):
        return getattr(getattr(np, name), method)(*map(numbers, inputs), **options)
    mask = options.pop("where", True)
    options = {k: x for k, x in options.items() if k not in ("out", "subok", "order", "casting")}
    if name != "matmul" and name not in FUNCTIONS:
        raise unsupported(f"the function {name}")
    if np.dtype(options.pop("dtype", None)).kind not in ("fOb" if name in _TESTS else "fO"):
        raise unsupported(f"{name} with a dtype other than float")
    if method == "at":
        return _at(FUNCTIONS[name], *inputs)
    if method == "reduce" and name == "add" and mask is not True:
        inputs, mask = [elementwise(ops.where, mask, *inputs, 0.0)], True
    if method == "reduce" and mask is True:
        result = _reduce(ufunc, *inputs, **options)
    elif method == "accumulate":
        result = wrapped(
            np.frompyfunc(FUNCTIONS[name], 2, 1).accumulate(objects(*inputs), **options)
        )
    elif options or method not in ("__call__", "outer") or (mask is not True and out is None):
        raise unsupported(f"{name}.{method} with these arguments")
    elif name == "matmul":
        result = matmul(*inputs)
    elif method == "outer":
        left, right = map(objects, inputs)
        result = elementwise(FUNCTIONS[name], left[(..., *[None] * right.ndim)], right)
    else:
        result = elementwise(FUNCTIONS[name], *inputs)
    result = cast(result, boolean) if on_masks else result
    if out is None:
        return result
    return _into(out, result, mask, name, broadcasts=method == "__call__" and name != "matmul")


def _into(out: Any, result: Any, mask: Any, name: str, broadcasts: bool) -> Any:
    """Write a result to `out`, where the mask is true."""
    shape = np.shape(result)
    if out.shape != (np.broadcast_shapes(shape, out.shape) if broadcasts else shape):
        raise ValueError(f"out has the shape {out.shape}, but {name} gives the shape {shape}")
    if is_tracing() and is_mask(out) and out.dtype == object and not is_mask(result):
        raise TypeError(f"an array of booleans cannot hold the numbers that {name} gives")
    if out.dtype != object:
        raise TypeError(
            f"an array of {out.dtype} cannot hold the Values that {name} gives. "
            "Write `a = a + b` in place of `a += b`, or make the array with mn.array"
        )
    result = result if mask is True else elementwise(ops.where, mask, result, out)
    (out.view(Array) if isinstance(out, Array) else out)[...] = result
    return out


def operate(op: ops.Op, *inputs: Any) -> Any:
    """An operation that was given an array. NumPy's booleans add and subtract in their own way."""
    if (whole := kept_whole(inputs)) is not None:
        return whole._map_cells(op, *inputs)
    if op in (ops.add, ops.sub) and all(map(is_mask, inputs)):
        return (np.add if op is ops.add else np.subtract)(*inputs)
    return elementwise(op, *inputs)


def elementwise(f: Callable[..., Any], *inputs: Any) -> Any:
    """f of each element, broadcast as NumPy does. Without any Values, it gives floats."""
    operands = np.broadcast_arrays(*map(objects, inputs))
    shape, columns = operands[0].shape, [x.ravel().tolist() for x in operands]
    if not any(map(holds_values, inputs)):
        floats = np.array(list(map(f, *columns)), float).reshape(shape)
        return floats if shape else floats.item()
    reserve(len(columns[0]))
    if f in ops.COMPARISONS and shape and not is_tracing():
        return elementwise(f, *map(numbers, inputs)) != 0
    if isinstance(f, ops.Op) and len(inputs) == 2:
        f = binary(f)  # a shorter way
    result = from_values(map(f, *columns), shape)
    return with_labels(result, inputs) if shape else result.item()


def _reduce(ufunc: Any, x: Any, axis: Any = 0, keepdims: bool = False, initial: Any = None) -> Any:
    if ufunc is np.add:
        total = weighted_sum(x, axis, keepdims)
        return total if initial is None else total + initial
    items = objects(x)
    rows, rest, kept = grouped(items, axis if items.ndim else None)
    name, first = ufunc.__name__, [] if initial is None else [initial]
    if name in _TESTS or not (rows.shape[1] or first):
        first = first or [ufunc.reduce(np.empty(0))]  # its identity, or NumPy's own error
    results = (_folded(name, [*first, *row]) for row in rows.tolist())
    return wrapped(from_values(results, kept if keepdims else rest))


def _folded(name: str, xs: list[Any]) -> Any:
    """Pair by pair, which reads best as a formula, unless three could tie and must share alike."""
    if (whole := _EXTREMES.get(name)) and len(xs) > 2:
        found = view.plain(xs)
        if is_tracing() or found.count(whole.forward(*found)) > 2:
            return whole(*xs)
    return reduce(FUNCTIONS[name], xs)


def weighted_sum(x: Any, axis: Any, keepdims: bool, mean: bool = False) -> Any:
    """A sum or a mean along these axes, each as one `dot` node."""
    items = objects(x)
    rows, rest, kept = grouped(items, axis if items.ndim else None)
    count = rows.shape[1]
    if mean and not count:
        raise ValueError("the mean of no Values is undefined")
    weights = dots.side(0.0, [1 / count if mean else 1.0] * count)
    nodes = [
        dots.dot(weights, (sources, xs), sum(xs[1:], 0.0) / (count if mean else 1))
        for sources, xs in _sides(1.0, rows)
    ]
    return wrapped(from_values(nodes, kept if keepdims else rest))


def matmul(a: Any, b: Any) -> Any:
    """`a @ b`, with a `dot` node for each element."""
    match(axes_of(a)[-1:], axes_of(b)[:1])
    given, a, b = a, objects(a), objects(b)
    left, right = (np.reshape(view.plain(x.flat), x.shape) for x in (a, b))
    with np.errstate(all="ignore"):
        result = np.asarray(left @ right)  # which also checks the shapes
    reserve(result.size * a.shape[-1])
    a, b = np.atleast_2d(a), np.swapaxes(b, -1, -2) if b.ndim > 1 else b[None]
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (np.broadcast_to(x, batch + x.shape[-2:]) for x in (a, b))
    data, nodes = iter(result.ravel().tolist()), []
    for place in np.ndindex(batch):
        pairs = product(_sides(0.0, a[place]), _sides(1.0, b[place]))
        nodes += [dots.dot(row, column, next(data)) for row, column in pairs]
    made = wrapped(from_values(nodes, result.shape))
    rows = given.places if type(given) is Labelled else given  # a frame times a vector is a series
    is_series = len(axes_of(given)) == 2 and result.ndim == 1
    return with_labels(made, [rows.iloc[:, 0]]) if is_series else made


def _sides(first: float, rows: Objects) -> list[dots.Side]:
    return [dots.side(first, row) for row in rows.tolist()]


def _at(f: Callable[..., Any], target: Any, key: Any, *others: Any) -> None:
    if not isinstance(target, Array):
        raise TypeError("only an array made with mn.array can have Values added into it")
    np.frompyfunc(f, 1 + len(others), 1).at(objects(target), key, *map(objects, others))
