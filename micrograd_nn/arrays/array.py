"""A NumPy array of Values. There are no tensors: each element is an ordinary node.

>>> w = array([[1, 2], [3, 4]], label="w")
>>> np.sum(w @ [1.0, 10.0]).backward()
>>> w.grad, w[0, 1]
(array([[ 1., 10.],
       [ 1., 10.]]), Value(data=2.0, grad=10.0, label='w_0_1'))
"""

import math
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..core import containers
from ..core.clock import listener, listeners
from ..core.operation import numpy_side
from ..core.reals import number
from ..engine import Value
from ..graph.tape import is_tracing
from .fields import Field
from .store import Store

Objects: TypeAlias = NDArray[Any]  # a plain array of Values and floats


def array(numbers: Any, label: str = "") -> "Array":
    """A NumPy array with a new Value for each number, of any shape. Values are kept as they are.

    `numbers` is anything that `np.array` accepts. With `label="w"`, the elements are called
    `w_0_0`, `w_0_1`... NumPy's functions work on the result and give more such arrays. Its `.data`
    and `.grad` are float arrays.

    >>> w = array([1.0, 2.0])
    >>> np.sum(w**2).backward()
    >>> w.grad
    array([2., 4.])
    """
    if hasattr(numbers, "_as_values") and not label:  # an array that a trace keeps whole
        return numbers._as_values()  # type: ignore[no-any-return]
    items = objects(numbers)
    flat, tape = items.ravel().tolist(), listener()
    made = from_values(tape.owned(flat) if tape else flat, items.shape)
    if label:
        for place, node in np.ndenumerate(made):
            node.label = node.label or "_".join([label, *map(str, place)])
    return made


def from_values(items: Iterable[Any], shape: tuple[int, ...]) -> "Array":
    """An array of these Values, with a new one for each number among them."""
    nodes = [x if isinstance(x, Value) else Value(x) for x in items]
    return np.fromiter(nodes, object, len(nodes)).reshape(shape).view(Array)


def objects(x: Any) -> Objects:
    """Whatever NumPy would take for an array, as a plain one of Values and floats."""
    if isinstance(x, Array):
        return x.view(np.ndarray)
    if isinstance(x, np.ndarray) and np.any(getattr(x, "mask", False)):
        raise TypeError("a masked array would lose its mask among Values; use .filled(...) first")
    given = np.asarray(x)
    if given.dtype.kind in "fiub":
        return given.astype(float).astype(object)
    if given.dtype.kind in "US":  # NumPy has made text of the numbers beside a string too
        given = np.asarray(x, object)
    items = [v if isinstance(v, Value) else number(v) for v in given.flat]
    return np.fromiter(items, object, len(items)).reshape(given.shape)


def values_in(tree: Any) -> list[Value]:
    """Those in nested containers and arrays."""
    return [x for _, x in containers.leaves(tree) if isinstance(x, Value)]


def holds_values(x: Any) -> bool:
    return isinstance(x, (Value, Array)) or any(isinstance(v, Value) for v in _object_items(x))


def _object_items(x: Any) -> Iterable[Any]:
    given = np.asarray(x)
    return given.flat if given.dtype == object else ()


def numbers(x: Any, how: str = "number") -> NDArray[np.float64]:
    """The numbers in an array, for a use that the graph will not record."""
    items = objects(x)
    found = [v._peek(how) if isinstance(v, Value) else v for v in items.flat]
    return np.array(found, float).reshape(items.shape)


def wrapped(result: Any) -> Any:
    """What NumPy made of Values, with arrays of objects as Arrays, and 0-D ones as Values."""
    if isinstance(result, (list, tuple)):
        return type(result)(map(wrapped, result))
    if not isinstance(result, np.ndarray) or result.dtype != object:
        return result
    if not all(issubclass(kind, Value) for kind in set(map(type, result.flat))):
        result = from_values(result.flat, result.shape)
    return result.view(Array) if result.ndim else result.item()


def grouped(x: Objects, axis: Any) -> tuple[Objects, tuple[int, ...], tuple[int, ...]]:
    """A row for each run along these axes, and the shape left without them and with them as 1."""
    given = list(range(x.ndim) if axis is None else np.ravel(axis))
    rows = np.moveaxis(x, given, range(-len(given), 0))  # which also checks the axes
    axes = [i % x.ndim for i in given]
    rest = tuple(n for i, n in enumerate(x.shape) if i not in axes)
    kept = tuple(1 if i in axes else n for i, n in enumerate(x.shape))
    return rows.reshape(math.prod(rest), math.prod(rows.shape[len(rest) :])), rest, kept


def kept_whole(operands: Iterable[Any]) -> Any:
    """The compiler's stand-in for the first array among these, if its trace keeps arrays whole."""
    if not (listeners and hasattr(tape := listener(), "whole")):
        return None
    arrays = [x for x in operands if isinstance(x, np.ndarray) and x.ndim]
    return tape.whole(arrays) if arrays else None


def reserve(operations: int) -> None:
    """Tell a trace how much work is coming, so that it can refuse before any is done."""
    if listeners and hasattr(tape := listener(), "reserve"):
        tape.reserve(operations)


def _is_element(key: Any, ndim: int) -> bool:
    parts = key if type(key) is tuple else (key,)
    return len(parts) == ndim and {int}.issuperset(map(type, parts))


def _routine(name: str) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return getattr(np, name)(self, *args, **kwargs)

    method.__doc__ = f"As numpy.{name}."
    return method


class Array(Field):
    """What `array` gives, and what NumPy gives for Values."""

    def _read(self, name: str) -> Any:
        if kept_whole([self]) is not None:
            return listener().read_array(self, name)
        if is_tracing():
            field: Field = from_values(map(attrgetter(name), self.flat), self.shape)
        else:
            store = Store.in_use(self)
            items = store[name] if store else list(map(attrgetter(name), self.flat))
            field = np.array(items, float).reshape(self.shape).view(Field)
        field._source, field.flags.writeable = (self, name), False
        return field

    def _write(self, name: str, given: Any) -> None:
        given = 0.0 if given is None and name == "grad" else given
        if kept_whole([self]) is not None:
            listener().write_array(self, name, given)
            return
        if not is_tracing() and holds_values(given):
            raise TypeError(f".{name} takes plain numbers, got Values; use their .data")
        is_plain = type(given) in (float, int, np.ndarray, Field) and np.can_cast(
            np.asarray(given).dtype, float
        )
        if is_plain and not is_tracing() and (store := Store.in_use(self)):
            store[name] = np.broadcast_to(given, self.shape).astype(float, "C").ravel()
            return
        items = objects(given)
        for node, x in zip(self.flat, np.broadcast_to(items, self.shape).flat, strict=True):
            setattr(node, name, x)

    data: Any = property(
        lambda self: self._read("data"),
        lambda self, given: self._write("data", given),
        doc="The elements' numbers.",
    )
    grad: Any = property(
        lambda self: self._read("grad"),
        lambda self, given: self._write("grad", given),
        doc="The elements' gradients.",
    )

    def backward(self) -> None:
        """`backward` from the only element."""
        if self.size != 1:
            raise ValueError(
                f"backward needs one number, got the shape {self.shape}; sum or average it first"
            )
        self.item().backward()

    def detach(self) -> "Array":
        """The same numbers, with no gradient flowing back through them."""
        if (whole := kept_whole([self])) is not None:
            return whole.detach()  # type: ignore[no-any-return]
        return from_values([node.detach() for node in self.flat], self.shape)

    __pandas_priority__ = 5000  # so that `series * array` comes to us too
    real: Any = property(lambda self: self, doc="The array itself.")

    def _compute(self, ufunc: Any, method: str, inputs: Sequence[Any], options: Any) -> Any:
        return numpy_side.ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return numpy_side.function(function, types, args, kwargs)

    def __getitem__(self, key: Any) -> Any:
        is_part = listeners and not _is_element(key, self.ndim)
        if is_part and (whole := kept_whole([self])) is not None:
            return whole[key]
        if type(key) is int or type(key) is slice:
            return super().__getitem__(key)
        return numpy_side.get(self, key)

    def _put(self, key: Any, value: Any) -> None:
        if (whole := kept_whole([self])) is not None:
            whole[key] = value
        numpy_side.put(self, key, value)

    def astype(self, dtype: Any, *args: Any, **kwargs: Any) -> Any:
        """Values stay Values for a float type, so that the gradient is kept."""
        kind = np.dtype(dtype).kind
        if kind in "fO":
            result = self * 1.0 if is_tracing() else self.copy()  # a comparison becomes a number
            if kind == "f" and type(result) is Array and hasattr(listener(), "as_numpy"):
                for node in result.flat:
                    listener().as_numpy(node, np.dtype(dtype))
            return result
        if is_tracing() and kind in "biu":
            return self != 0 if kind == "b" else np.trunc(self * 1.0)
        return numbers(self).astype(dtype)

    def sort(self, axis: int = -1) -> None:  # type: ignore[override]
        """As numpy.sort, in place."""
        self[...] = np.sort(self, axis)

    # NumPy's own versions of these methods would not ask us.
    mean, var, std, dot = map(_routine, ["mean", "var", "std", "dot"])
    argmax, argmin, argsort = map(_routine, ["argmax", "argmin", "argsort"])
    round, take = map(_routine, ["round", "take"])

    def __repr__(self) -> str:
        return f"Array({np.array2string(numbers(self, 'text'), separator=', ', prefix='Array(')})"

    def __str__(self) -> str:
        return repr(self)

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec and not self.ndim else super().__format__(spec)
