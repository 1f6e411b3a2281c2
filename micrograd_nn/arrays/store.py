"""Keep the `data` and `grad` of an array's Values in two float arrays, for compiled code.

Visiting 100,000 Values would take longer than the training step that changes them. So while the
arrays hold their numbers, the Values have a subclass, and the first use of any of them writes the
numbers back and makes them all plain Values again.

>>> store = Store.of(np.array([v := Value(1.0), Value(2.0)]))
>>> store["data"] = 10 * store["data"]
>>> v.data, type(v) is Value
(10.0, True)
"""

import copyreg
from collections import deque
from collections.abc import Callable, Iterable
from copy import deepcopy
from functools import partial
from itertools import repeat
from threading import RLock
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from ..engine import Value

Floats = NDArray[np.float64]

_SLOTS: dict[str, Any] = {"data": vars(Value)["_data"], "grad": vars(Value)["_grad"]}
_lock = RLock()
_stores: WeakValueDictionary[bytes, "Store"] = WeakValueDictionary()


def _for_each(function: Callable[..., Any], *columns: Iterable[Any]) -> None:
    """A loop that runs no bytecode, so that Ctrl-C cannot leave it half done."""
    deque(map(function, *columns), maxlen=0)


class _Stored(Value):
    """A Value whose slots may be out of date. Each store has a subclass of its own."""

    __slots__ = ()
    store: "Store"

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:  # as in `type(v)(0.0)`
        return Value(*args, **kwargs)

    def __getattribute__(self, name: str) -> Any:
        _release(type(self))
        # A copier has already looked for this class in its table, where only Value is.
        if name == "__reduce_ex__":
            return lambda _: copyreg.dispatch_table[Value](self)
        if name == "__deepcopy__":
            return partial(deepcopy, self)
        return object.__getattribute__(self, name)

    def __setattr__(self, name: str, item: Any) -> None:
        _release(type(self))
        object.__setattr__(self, name, item)


def _release(kind: type) -> None:
    if issubclass(kind, _Stored):
        kind.store.release()


class Store:
    """The numbers of some distinct, plain Values. Its arrays are replaced, and never changed."""

    def __init__(self, items: NDArray[Any]) -> None:
        self.values: list[Value] = items.ravel().tolist()
        self._addresses = items.tobytes()
        self._kind = type("Value", (_Stored,), {"__slots__": (), "store": self})
        self._fields: dict[str, Floats] = {}  # empty while the Values have their own numbers
        self._in_slots: dict[str, Floats] = {}

    @staticmethod
    def of(items: NDArray[Any]) -> "Store":
        """The one store for the Values in this array, in this order."""
        with _lock:
            return _stores.get(key := items.tobytes()) or _stores.setdefault(key, Store(items))

    @staticmethod
    def in_use(items: NDArray[Any]) -> "Store | None":
        """The store that has the numbers of just these Values at present, if there is one."""
        store = getattr(type(items.flat[0]), "store", None) if items.size else None
        return store if isinstance(store, Store) and store._addresses == items.tobytes() else None

    def __getitem__(self, field: str) -> Floats:
        """The "data" or the "grad" of every Value, in a flat array."""
        with _lock:
            return (self._fields or self._take_over())[field]

    def __setitem__(self, field: str, numbers: Floats) -> None:
        with _lock:
            (self._fields or self._take_over())[field] = numbers

    def _take_over(self) -> dict[str, Floats]:
        _for_each(_release, set(map(type, self.values)))
        _for_each(object.__setattr__, self.values, repeat("__class__"), repeat(self._kind))
        self._in_slots = {
            field: np.fromiter(map(slot.__get__, self.values), float, len(self.values))
            for field, slot in _SLOTS.items()
        }
        self._fields = dict(self._in_slots)
        return self._fields

    def release(self) -> None:
        """Give the Values their numbers back."""
        with _lock:
            for field, numbers in self._fields.items():
                if numbers is not self._in_slots[field]:
                    _for_each(_SLOTS[field].__set__, self.values, numbers.tolist())
            self._fields, self._in_slots = {}, {}
            if type(self.values[0]) is self._kind:
                _for_each(object.__setattr__, self.values, repeat("__class__"), repeat(Value))
