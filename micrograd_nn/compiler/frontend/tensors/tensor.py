"""What traced code gets in place of an array that stays whole. It acts as NumPy's array would.

Anything that it does not know makes the tape give up, and the code is traced element by element.

>>> from .tape import TensorTape
>>> with TensorTape() as tape:
...     X = tape.source(0, np.ones((1000, 3)))
...     ((X @ [1.0, 2.0, 3.0])[:, None] > X).dtype, X.T.mean(axis=1).shape
(dtype('bool'), (3,))
"""

import sys
from collections.abc import Callable, Iterator
from math import prod
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .... import ops
from ....calculus.transforms import is_differentiating
from ....core.origin import is_library
from ....engine import Value
from . import operations, routines
from .operations import Shaped

_MOST_ROWS = 256  # in a loop
_METHODS = {"sum", "mean", "max", "min", "var", "std", "any", "all", "argmax", "argmin", "argsort",
            "dot", "clip", "ravel", "squeeze", "swapaxes", "repeat", "take", "copy",
            "round"}  # fmt: skip


def _or_give_up(method: Callable[..., Any]) -> Callable[..., Any]:
    """NumPy's own function may take more options, so the user's code must not see a TypeError."""

    def careful(self: "Tensor", *args: Any, **kwargs: Any) -> Any:
        try:
            return method(self, *args, **kwargs)
        except TypeError:
            self._give_up()

    return careful


class Tensor(NDArrayOperatorsMixin):
    """One node stands for all its elements."""

    _guarded = ()
    __array_priority__ = 2.0
    __class__ = np.ndarray  # type: ignore[assignment]  # so the code takes the turns that it would

    def __init__(self, tape: Any, array: Shaped, dtype: Any = float) -> None:
        self._tape, self._array, self._dtype = tape, array, np.dtype(dtype)
        self.shape, self.ndim, self.size = array.shape, len(array.shape), prod(array.shape)
        self._example: Any = np.ones(1, self.dtype)  # on which NumPy shows the dtype of a result
        self._as_passed: Shaped | None = None  # an argument, before it is converted to floats
        self._is_shared = False  # whether a change in place would show in another array
        self._weights_as_of: int | None = None  # if it holds an mn.array's Values: the tape's time
        self._source: tuple[Any, str, int] | None = None  # if a `.data` or `.grad`: whose, and when

    def _give_up(self, *_: Any, **__: Any) -> NoReturn:
        raise self._tape.unroll()

    __bool__ = __float__ = __repr__ = _give_up

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        """NumPy wants its numbers, as for `np.eye(10)[labels]`."""
        raise self._tape.need_numbers(self._as_passed and self._as_passed.node)

    def __iter__(self) -> Iterator[Any]:
        if len(self) > _MOST_ROWS:
            self._give_up()
        return map(self.__getitem__, range(len(self)))

    def __len__(self) -> int:
        return self.shape[0]

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS:
            return lambda *args, **kwargs: getattr(np, name)(self, *args, **kwargs)
        if name[0] == "_" or not hasattr(Value, name) and not hasattr(np.ndarray, name):
            raise AttributeError(name)
        self._give_up()

    def __setattr__(self, name: str, item: Any) -> None:
        if name[0] != "_" and "_source" in vars(self):
            self._give_up()
        vars(self)[name] = item

    @property
    def dtype(self) -> Any:
        """For Values it is float, where the user's code would find object in a plain run."""
        has_values = is_differentiating() or not self._tape.is_number(self)
        is_users = not is_library(sys._getframe(1).f_code.co_filename)
        if has_values and is_users and self._dtype == np.float64:
            self._give_up()
        return self._dtype

    @property
    def _shaped(self) -> Shaped:
        """The node and the shape, unless this holds Values that have had new numbers since."""
        if self._weights_as_of not in (None, self._tape.weights.updates):
            self._give_up()
        return self._array

    def _like(self, node: Any) -> "Tensor":
        """Another array of this shape, for which plain code would visit each Value."""
        self._tape.plain_operations += self.size
        return Tensor(self._tape, Shaped(node, self.shape))

    def _made(self, array: Shaped, dtype: Any = float) -> Any:
        """An array, or a Value if it has no axes."""
        if not prod(array.shape):
            self._give_up()
        if not array.shape:
            self._tape.as_numpy(array.node, np.dtype(dtype))
            return array.node != 0 if dtype == np.bool_ else array.node
        return Tensor(self._tape, array, dtype)

    def _count(self, operations: float, result: Any) -> Any:
        """Note the work for a result, which plain code does on Values unless it has only floats."""
        self._tape.work += operations
        if is_differentiating() or not self._tape.is_number(result):
            self._tape.plain_operations += operations
        return result

    def _moved(self, array: Shaped, is_view: bool = True) -> Any:
        """Some of the same elements, in another arrangement."""
        if self._weights_as_of is not None and not array.shape:  # that would be the very Value
            self._give_up()
        other = self._made(array, self.dtype)
        if array.shape:
            other._weights_as_of, other._is_shared = self._weights_as_of, is_view
            self._is_shared |= is_view
        return other

    def _become(self, array: Shaped) -> "Tensor":
        """Change in place."""
        if self._is_shared or array.shape != self.shape:
            self._give_up()
        self._array = array
        if self._source:
            owner, field, effects = self._source
            if effects != self._tape.effects:
                self._give_up()
            setattr(owner, field, self)
            self._source = owner, field, self._tape.effects
        return self

    def _map_cells(self, f: Callable[..., Any], *inputs: Any) -> Any:
        """One of the package's own elementwise functions."""
        if f in routines.UFUNCS:
            return routines.UFUNCS[f](*map(self._tape.tensor, inputs))
        array = operations.elementwise(f, *(self._tape.tensor(x)._shaped for x in inputs))
        self._tape.work += prod(array.shape)
        self._tape.plain_operations += prod(array.shape) / 2  # even on floats, it goes one by one
        return self._made(array) if isinstance(array.node, Value | float) else self._give_up()

    @_or_give_up
    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        (out, *more), operands = options.pop("out", [None]), list(map(self._tape.tensor, inputs))
        if more or not (out is None or type(out) is Tensor):
            self._give_up()
        result = routines.ufunc(ufunc, method, operands, options)
        if out is None:
            return result
        if type(result) is not Tensor or result.dtype != out.dtype:
            self._give_up()
        return out._become(result._array)

    @_or_give_up
    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return routines.function(self._tape, function, args, options)

    def __getitem__(self, key: Any) -> Any:
        make_key, indices, example = routines.parsed(self._tape, key)
        found = np.broadcast_to(False, self.shape)[example]
        array = operations.index(self._as_passed or self._shaped, make_key, indices, found.shape)
        return self._moved(array, not any(isinstance(part, np.ndarray) for part in example))

    def __setitem__(self, key: Any, items: Any) -> None:
        if self.dtype != float or (new := self._tape.tensor(items))._weights_as_of is not None:
            self._give_up()
        self._become(routines.with_items(self, key, new))

    def _take(self, index: Any) -> Any:
        """As `mn.take`, for which a negative index is out of range."""
        places = self._tape.tensor(index)
        checked = operations.elementwise(
            lambda i: ops.where(ops.lt(i, 0.0), len(self), i), places._shaped
        )
        return self[self._made(checked, np.intp) if places.dtype != bool else self._give_up()]

    def _as_values(self) -> Any:
        """As `mn.array`."""
        if not self._tape.is_number(self):
            return self.copy()
        return self._like(*self._tape.owned([self._shaped.node * 1.0]))

    def _adds_as_floats(self) -> bool:
        return bool(self._dtype == np.float64)

    def fill(self, number: Any) -> None:
        self[...] = number

    def reshape(self, *shape: Any) -> Any:
        new = np.broadcast_to(False, self.shape).reshape(*shape).shape
        return self._moved(operations.reshape(self._shaped, new))

    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self) -> Any:
        return self._moved(operations.reshape(self._shaped, (self.size,)), is_view=False)

    def item(self) -> Any:
        return self.reshape(())

    def astype(self, dtype: Any) -> Any:
        if (kind := np.dtype(dtype)) == np.bool_:
            return self != 0
        if kind.kind == "f" and not self._tape.is_number(self):  # Values stay Values
            return self * 1.0 if self._weights_as_of is None else self.copy()
        whole: Any = np.trunc(self) if self.dtype.kind == "f" and kind == np.int64 else self
        node = whole._shaped.node * 1.0
        if kind in (np.float32, np.int64):
            self._tape.as_numpy(node, kind)
        elif not np.can_cast(self.dtype, kind):
            self._give_up()
        return self._made(Shaped(node, self.shape), kind)

    def detach(self) -> Any:
        return self._like(ops.detach(self._shaped.node))

    def backward(self) -> None:
        self.item().backward()

    T = property(transpose)

    @property
    def data(self) -> Any:
        """Of an array that was computed. To change it would change that array's Values."""
        numbers = self.detach()
        numbers._is_shared = True
        if isinstance(node := numbers._array.node, Value):
            self._tape.declare([node], [np.float64])
        return numbers
