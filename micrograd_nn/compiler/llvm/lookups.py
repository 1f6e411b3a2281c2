"""Kernels for `take` and its gradient. They reach an item only through a list of addresses.

A bad index is noted in the plan's `Fault`, and the first item stands in for the one it names.

>>> takes("k").header
'void @k(ptr noalias %work, ptr noalias %table, i64 %lanes)'
"""

from typing import Any, NamedTuple

from .builder import Function, Reg
from .tables import each_record, kernel, read, size


class Fault(NamedTuple):
    """The first bad index. `length` is that of its table, and 0 while all is well."""

    length: Any
    index: Any


class Lookup(NamedTuple):
    """One look-up for each row. From start to stop, the table lists its items' addresses."""

    value: Any  # where the item goes; for a gradient, what is added to the item
    position: Any
    start: Any
    stop: Any
    stride: Any  # 1 if each row has items of its own, and 0 if they are shared
    fault: Any


def _item(work: Reg, table: Reg, lookup: Lookup, row: Reg) -> Reg:
    index: Reg = (work + lookup.position + row).load()
    length = (lookup.stop - lookup.start).cast("double", "sitofp")
    inside = index.test("oge", 0.0) & index.test("olt", length)
    whole = inside.select(index, 0.0).cast("i64", "fptosi")
    with work.f.when(whole.cast("double", "sitofp").test("une", index)):
        fault = Fault(*(work + lookup.fault + i for i in range(size(Fault))))
        with work.f.when(fault.length.load().test("oeq", 0.0)):
            fault.length.store(length)
            fault.index.store(index)
    item: Reg = work + table[lookup.start + whole] + row * lookup.stride
    return item


def takes(name: str, backward: bool = False) -> Function:
    f, work, table, lanes = kernel(name)
    with each_record(table, size(Lookup)) as record:
        lookup = read(Lookup, record)
        with f.loop(0, lanes) as rows:
            item, value = _item(work, table, lookup, rows.index), work + lookup.value + rows.index
            if backward:
                item.store(item.load() + value.load())
            else:
                value.store(item.load())
    f.ret()
    return f
