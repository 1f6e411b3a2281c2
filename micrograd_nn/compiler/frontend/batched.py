"""An array with many rows while it is traced: what `vmap` gives, or a large argument of
code whose arrays cannot stay whole, such as a Hessian.

It knows how to do the same to each row, and to sum over rows. Any other use unrolls it.

>>> with BatchTape() as tape:
...     X = batched(tape, np.ones((1000, 3)))
...     squares = (X @ [1.0, 2.0, 3.0]) ** 2
...     squares.shape, view.data(squares.mean())
((1000,), 36.0)
"""

from collections.abc import Callable, Hashable
from math import prod
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ...arrays.array import from_values, objects, wrapped
from ...arrays.masks import is_mask
from ...core import containers
from ...engine import Value
from ...graph import view as view
from .batch_tape import BatchTape

_REDUCTIONS = {np.sum, np.mean, np.max, np.min, np.prod, np.std, np.var, np.argmax, np.argmin}
_ELEMENTWISE = {np.where, np.clip}


def batched(tape: BatchTape, x: Any) -> "Batched | None":
    """x by rows, if it is an argument or holds only plain numbers."""
    if type(x) is Batched:
        return x
    place, numbers, _ = tape.arguments.get(id(x), (None, x, None))
    if place in tape.unrolled or hasattr(x, "mask") and isinstance(x, np.ndarray):
        return None
    types = set(map(type, containers.flattened(numbers))) if type(numbers) in (list, tuple) else ()
    try:
        numbers = np.asarray(numbers)
    except ValueError:  # its rows differ in length
        return None
    if numbers.dtype.kind not in "fiub" or not (numbers.ndim and numbers.size):
        return None
    if place is None and numbers.flags.writeable:
        numbers = numbers.copy()  # the code may go on to change its own
    return Batched(tape, tape.row_of(numbers, place, types), len(numbers), {place} - {None})


def _method(function: Any) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: function(self, *args, **kwargs)


class Batched(NDArrayOperatorsMixin):
    """`cell` stands for each of its rows: a Value, or an array of them."""

    _guarded = ()
    __array_priority__ = 2.0
    __class__ = np.ndarray  # type: ignore[assignment]  # so the code takes the turns that it would
    dtype = np.dtype(float)
    _has_views = False
    place: int | None = None  # among the arguments, if it is one

    def __init__(self, tape: BatchTape, cell: Any, rows: int, sources: set[Any]) -> None:
        items = objects(cell)
        self.cell = from_values(items.flat, items.shape) if items.ndim else items.item()
        self.shape: tuple[int, ...] = (rows, *items.shape)
        self.ndim, self.size = len(self.shape), prod(self.shape)
        self._tape = tape
        self._sources: set[Hashable] = sources

    def like(self, cell: Any) -> "Batched":
        return Batched(self._tape, cell, len(self), self._sources)

    def _unroll(self, *_: Any, **__: Any) -> NoReturn:
        self._tape.unroll(self._sources or None, len(self))

    def __getattr__(self, name: str) -> Any:
        if name[0] == "_" or not hasattr(Value, name) and not hasattr(np.ndarray, name):
            raise AttributeError(name)
        if name == "T" and self.ndim < 3:
            return _Transposed(self) if self.ndim == 2 else self
        self._unroll()

    __array__ = __setitem__ = __iter__ = __bool__ = __float__ = __repr__ = _unroll

    def __len__(self) -> int:
        return self.shape[0]

    def _own_cell(self) -> Any:
        if self._tape.depth:  # another row is in hand, and would be taken for one of these
            self._unroll()
        return self.cell

    def _map_cells(self, f: Callable[..., Any], *inputs: Any) -> "Batched":
        """An elementwise function, with NumPy's broadcasting."""
        cells, sources, rows = [], set[Hashable](), len(self)
        for x in inputs:
            shape: Any = () if isinstance(x, Value) else np.shape(x)
            if len(shape) < self.ndim and type(x) is not Batched:
                cells.append(x)
            elif len(shape) == self.ndim and shape[0] == 1 and type(x) is not Batched:
                cells.append(x[0])
            elif (len(shape), shape[0]) == (self.ndim, rows) and (
                (own := batched(self._tape, x)) is not None
            ):
                cells.append(own._own_cell())
                sources |= own._sources
            else:
                self._tape.unroll()
        return Batched(self._tape, f(*cells), rows, sources)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if options.keys() == {"out"} and options["out"][0] is self and self._is_its_own:
            result = self.__array_ufunc__(ufunc, method, *inputs)  # as for `r -= y`
            if result.shape == self.shape:
                self.cell, self._sources = result.cell, result._sources
                return self
        if method != "__call__" or options or ufunc.nout > 1:
            self._unroll()
        if ufunc is np.matmul:
            return self._product(*inputs)
        return self._unroll() if ufunc.signature else self._map_cells(ufunc, *inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function in _REDUCTIONS and args and args[0] is self:
            return self._reduce(function, *args[1:], **options)
        if not options and function in _ELEMENTWISE and len(args) == 3:
            return self._map_cells(function, *args)
        is_product = function is np.dot and (
            type(args[0]) is _Transposed or all(map(np.ndim, args))
        )
        if is_product and not options:
            return self._product(*args)
        if function in (np.shape, np.ndim, np.size) and len(args) == 1 and not options:
            return getattr(self, function.__name__)
        self._unroll()

    def _product(self, a: Any, b: Any) -> Any:
        if type(a) is _Transposed:
            return a @ b
        if np.ndim(a) == np.ndim(b) == 1 and len(a) == len(b):
            return self._map_cells(np.multiply, a, b)._total()
        if a is not self or self.ndim != 2 or type(b) is Batched or np.ndim(b) > 2:
            self._tape.unroll()
        return self.like(self._own_cell() @ b)

    def _total(self) -> Any:
        """Of products, for `@`, which gives booleans for booleans."""
        return self.sum(0) != 0 if is_mask(self.cell) else self.sum(0)

    def _reduce(
        self, function: Any, axis: Any = None, *more: Any, keepdims: bool = False, **rest: Any
    ) -> Any:
        cell = self._own_cell()
        if more or rest or not (axis is None or axis in range(-self.ndim, self.ndim)):
            self._unroll()
        if axis is not None and axis % self.ndim:
            return self.like(function(cell, axis % self.ndim - 1, keepdims=keepdims))
        if function not in (np.sum, np.mean):
            self._unroll()
        terms = objects(function(cell) if axis is None and self.ndim > 1 else cell)
        sums = [self._tape.sum(term, len(self)) for term in terms.flat]
        sums = [x / len(self) for x in sums] if function is np.mean else sums
        shape = (1,) * (self.ndim - terms.ndim) * keepdims + terms.shape
        return wrapped(from_values(sums, shape))

    def __getitem__(self, key: Any) -> Any:
        if self.place is not None and (rows := self._tape.gather(self.place, key)) is not None:
            return rows
        first, *rest = key if isinstance(key, tuple) and key else (key,)
        if not all(x is None or isinstance(x, (int, slice)) for x in rest):
            self._unroll()
        if first is ... and sum(x is not None for x in rest) < self.ndim:
            first, rest = slice(None), [..., *rest]
        if not (isinstance(first, slice) and first == slice(None)):
            self._unroll()
        return self._view(objects(self._own_cell())[tuple(rest)])

    def reshape(self, *shape: Any) -> "Batched":
        new = np.broadcast_to(0, self.shape).reshape(*shape).shape
        if new[:1] != self.shape[:1]:
            self._unroll()
        return self._view(objects(self._own_cell()).reshape(new[1:]))

    def _view(self, cell: Any) -> "Batched":
        other = self.like(cell)
        self._has_views = other._has_views = True
        return other

    @property
    def _is_its_own(self) -> bool:
        """Whether a change in place would show in no other array."""
        return self.place is None and not self._has_views

    def _adds_as_floats(self) -> bool:
        """Python's `sum` of small integers would wrap around, where NumPy's would not."""
        kinds = set().union(*map(self._tape.types_of, objects(self.cell).flat))
        return not any(issubclass(x, np.integer) and x().itemsize < 8 for x in kinds)

    def ravel(self) -> "Batched":
        return self.reshape(-1)

    sum, mean, max, min, dot = map(_method, [np.sum, np.mean, np.max, np.min, np.dot])


class _Transposed(NDArrayOperatorsMixin):
    """`X.T`, which is of use only in `X.T @ r`: a sum over rows."""

    _guarded = ()
    __class__ = np.ndarray  # type: ignore[assignment]

    def __init__(self, table: Batched) -> None:
        self._table, table._has_views = table, True

    def _unroll(self, *_: Any, **__: Any) -> NoReturn:
        self._table._unroll()

    __array__ = __array_ufunc__ = __getitem__ = __setitem__ = __iter__ = __len__ = _unroll

    def __getattr__(self, name: str) -> Any:
        if name[0] == "_":
            raise AttributeError(name)
        self._unroll()

    def __matmul__(self, other: Any) -> Any:
        table = self._table
        rows = batched(table._tape, other)
        if rows is None or rows.ndim > 2 or len(rows) != len(table):
            table._tape.unroll()
        return ((table if rows.ndim == 1 else table[:, :, None]) * rows[:, None])._total()

    dot = __matmul__
