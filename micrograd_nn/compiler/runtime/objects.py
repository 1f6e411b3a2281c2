"""Move numbers between Values and memory, and check containers, several times faster than Python.

A step that is compiled spends most of each call on just this.

>>> w, numbers = Value(1.0), np.zeros(1)
>>> slot_reader([w], [], numbers)()
>>> numbers *= 3
>>> slot_writer([], [w], numbers)()
>>> w
Value(data=1.0, grad=3.0)
"""

import ctypes
import sysconfig
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...engine import Value
from ..llvm import machine, objects
from .workspace import Array


def _offset(slot: str) -> int:
    """Where in a Value the slot lies. Going by its descriptor would take twice as long."""
    setattr(node := Value.__new__(Value), slot, marker := object())
    words = np.frombuffer(ctypes.string_at(id(node), Value.__basicsize__), np.uintp)
    return int(words.tolist().index(id(marker))) * words.itemsize


_DATA, _GRAD = _offset("_data"), _offset("_grad")
# Without a GIL, another thread could free an item while machine code reads its slot or list.
HAS_GIL = not sysconfig.get_config_var("Py_GIL_DISABLED")


def _bound(kernel: Any, result: Any, table: Any, *kept: Any) -> Any:
    """The machine code on this table. It keeps alive all that the table points to."""
    code = machine.load([kernel])[kernel]
    words = np.insert(np.array(table, np.uint64), 0, len(table) + 1)
    call = partial(ctypes.PYFUNCTYPE(result)(code.address), ctypes.c_void_p(words.ctypes.data))
    vars(call)["kept"] = code, words, kept
    return call


def _slots(write: Any, data: list[Value], grads: list[Value], numbers: Array) -> Callable[[], None]:
    nodes = data + grads
    assert nodes and len(numbers) >= len(nodes) and numbers.flags.c_contiguous
    assert all(issubclass(kind, Value) for kind in set(map(type, nodes)))
    if not HAS_GIL:
        names = ["_data"] * len(data) + ["_grad"] * len(grads)
        return partial(_by_name, write is objects.write_slots, nodes, names, numbers[: len(nodes)])
    owners = np.array(list(map(id, nodes)))
    slots = owners + np.repeat([_DATA, _GRAD], [len(data), len(grads)])
    places = numbers.ctypes.data + numbers.itemsize * np.arange(len(nodes))
    order = np.argsort(slots, kind="stable")  # so that each Value is fetched once
    table = np.column_stack([owners, slots, places])[order].ravel()
    return _bound((write, id(Value)), None, table, nodes, numbers)  # type: ignore[no-any-return]


def _by_name(writes: bool, nodes: list[Value], names: list[str], numbers: Array) -> None:
    if writes:
        deque(map(setattr, nodes, names, numbers.tolist()), maxlen=0)
    else:
        numbers[:] = list(map(getattr, nodes, names))


# Each gives a function. `numbers` has the `.data` of the first Values, then the others' `.grad`.
slot_reader, slot_writer = partial(_slots, objects.read_slots), partial(_slots, objects.write_slots)


def change_detector(containers: Sequence[Any], items: Sequence[list[Any]]) -> Callable[[], int]:
    """A function that gives 0 for as long as each container holds just those very items."""
    lists, others = list[int](), list[int]()
    for container, own in zip(containers, items, strict=True):
        table = lists if HAS_GIL and type(container) is list else others
        table += id(container), *map(id, own), 0
    table = [len(lists) + 2, *lists, *others]
    return _bound((objects.any_changed,), ctypes.c_int, table, list(containers), list(items))  # type: ignore[no-any-return]
