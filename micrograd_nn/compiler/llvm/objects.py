"""Loops over Python's own objects. They call only CPython's stable ABI, and hold the GIL.

Each takes a table of addresses that begins with its own length.

>>> read_slots("k", id(float)).header
'void @k(ptr %table)'
"""

import ctypes
from collections.abc import Iterator
from typing import Any, NamedTuple

from .builder import Function, Reg

_ANY_SLOT = "_data"


def _call(f: Function, result: str, name: str, *args: Any) -> Any:
    """Call a function of the C API."""
    address = ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value
    callee = f.constant(address or 0, "i64").cast("ptr", "inttoptr")
    if result == "void":
        return f.call(callee.name, *args)
    return f.emit(result, 1, f"call {result} {callee.name}({', '.join(map(str, args))})")


class Array(NamedTuple):
    """The fields of a NumPy array that follow the object's header, as in NumPy's C API."""

    data: Reg
    ndim: Reg
    shape: Reg
    strides: Reg  # in bytes


def array_at(arrays: Reg, index: Any) -> Array:
    """One of a step's arrays. `arrays` points to a Python list, and then their places in it.

    This alone needs no GIL, since it changes no count and nobody else has that list.
    """
    array = _call(arrays.f, "ptr", "PyList_GetItem", arrays[0], (arrays + 1)[index])
    fields = array + object.__basicsize__ // 8
    return Array(*((fields + i).load(1, "ptr") for i in range(len(Array._fields))))


def _each_slot(f: Function, plain: int) -> Iterator[tuple[Reg, Reg]]:
    """The records are the addresses of an object, its slot and a number.

    An object whose type is not at `plain` may keep its numbers elsewhere until it is next used.
    """
    with f.loop(1, (table := f.args[0])[0], 3) as records:
        owner, slot, number = ((table + records.index + i).load(1, "ptr") for i in range(3))
        with f.when(owner[object.__basicsize__ // 8 - 1].test("ne", plain)):
            _call(f, "i32", "PyObject_HasAttr", owner, f.whole(id(_ANY_SLOT)))
        yield slot, number


def read_slots(name: str, plain: int) -> Function:
    """Copy floats out of objects."""
    f = Function(name, table="ptr")
    for slot, number in _each_slot(f, plain):
        number.store(_call(f, "double", "PyFloat_AsDouble", slot[0]))
    f.ret()
    return f


def write_slots(name: str, plain: int) -> Function:
    """The reverse. No bytecode runs for plain objects, so Ctrl-C cannot leave it half done."""
    f = Function(name, table="ptr")
    for slot, number in _each_slot(f, plain):
        item = _call(f, "i64", "PyFloat_FromDouble", number.load())
        with f.when(item.test("ne", 0)):
            old = slot[0]
            slot.store(item)
            _call(f, "void", "Py_DecRef", old)
    f.ret()
    return f


def any_changed(name: str) -> Function:
    """Whether any container differs. Each is followed by the items that it should hold, and a 0.

    The lists come first, and the table's second word says where they end.
    """
    f = Function(name, "i32", table="ptr")
    table = f.args[0]
    for compare, start, stop in (_compare_list, 2, table[1]), (_compare_any, table[1], table[0]):
        with f.when(stop.test("sgt", start)), f.repeat(start) as containers:
            following, same = compare(table, containers[0])
            with f.when(same.test("eq", 0)):
                f.ret(f.constant(1, "i32"))
            containers[:] = [following, following.test("slt", stop)]
    f.ret(f.constant(0, "i32"))
    return f


def _compare_any(table: Reg, at: Reg) -> tuple[Reg, Reg]:
    f = table.f
    iterator = _call(f, "i64", "PyObject_GetIter", table[at])
    with f.when(iterator.test("eq", 0)):  # it has raised an error, which ctypes passes on
        f.ret(f.constant(1, "i32"))
    with f.repeat(at + 1) as items:
        item = _call(f, "i64", "PyIter_Next", iterator)
        _call(f, "void", "Py_DecRef", item)
        same, following = item.test("eq", table[items[0]]), items[0] + 1
        items[:] = [following, same & item.test("ne", 0)]
    _call(f, "void", "Py_DecRef", iterator)
    return following, same


def _compare_list(table: Reg, at: Reg) -> tuple[Reg, Reg]:
    """It never touches the items themselves, which may lie far apart."""
    f, own, expected = table.f, table[at], table + at + 1
    length = _call(f, "i64", "PyList_Size", own)
    with f.loop_if_any(0, length) as items:
        item = _call(f, "i64", "PyList_GetItem", own, items.index)
        with f.when(item.test("ne", expected[items.index])):  # at the latest, at the 0
            f.ret(f.constant(1, "i32"))
    return at + length + 2, expected[length].test("eq", 0)
