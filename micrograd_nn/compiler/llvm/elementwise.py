"""Kernels that do one operation on many nodes. Their lanes hold either rows, or like nodes.

>>> across_rows("k", ops.relu, 1, 4).header
'void @k(ptr noalias %work, ptr noalias %table, i64 %lanes)'
"""

from typing import Any, NamedTuple

from ... import ops
from .arithmetic import add_product, apply
from .builder import Function, Reg
from .tables import each_record, kernel, read, size

ALIKE = -(2**40)  # far below ~ of any place in a table


def across_rows(name: str, op: ops.Op, arity: int, width: int) -> Function:
    """Each node owns a number for every row. A record is its address, then its operands'."""
    f, work, table, lanes = kernel(name)
    with each_record(table, 1 + arity) as record:
        result, *operands = (work + record[i] for i in range(1 + arity))
        with f.loop(0, lanes, width) as rows:
            args = [(x + rows.index).load(width) for x in operands]
            (result + rows.index).store(apply(op, args))
    f.ret()
    return f


def to_all_rows(name: str, tile: int) -> Function:
    """Copy single numbers to all rows of a tile. A record is where to, and where from."""
    f, work, table, _ = kernel(name)
    with each_record(table, 2) as record:
        (work + record[0]).store((work + record[1]).load().broadcast(tile))
    f.ret()
    return f


def _load_vector(work: Reg, table: Reg, code: Reg, width: int) -> Reg:
    """A vector's code is its address if it lies side by side, ALIKE + that if it is one number
    in every lane, or else ~(where its list starts)."""
    f = work.f

    def gather() -> Reg:
        addresses = table + (code ^ -1)
        return f.pack([(work + addresses[lane]).load() for lane in range(width)])

    def other() -> Reg:
        alike = code.test("slt", ALIKE // 2)
        return f.either(alike, lambda: (work + (code - ALIKE)).load().broadcast(width), gather)

    return f.either(code.test("sge", 0), lambda: (work + code).load(width), other)


def across_nodes(name: str, op: ops.Op, arity: int, width: int) -> Function:
    """A vector of `width` nodes at a time. A record is its address, then its operands' codes."""
    f, work, table, _ = kernel(name)
    with each_record(table, 1 + arity) as record:
        args = [_load_vector(work, table, record[1 + i], width) for i in range(arity)]
        (work + record[0]).store(apply(op, args))
    f.ret()
    return f


class Reduction(NamedTuple):
    """A vector of weighted sums. Its list has the codes of each term's two factors."""

    result: Any
    bias: Any  # a code
    start: Any
    stop: Any


def reductions(name: str, width: int, zero_safe: bool) -> Function:
    """Weighted sums that form no matrix, `width` of them at a time."""
    f, work, table, _ = kernel(name)
    with each_record(table, size(Reduction)) as record:
        reduction = read(Reduction, record)
        bias = _load_vector(work, table, reduction.bias, width)
        with f.loop(reduction.start, reduction.stop, 2, bias) as terms:
            a, b = (_load_vector(work, table, table[terms.index + i], width) for i in (0, 1))
            terms.carried = [add_product(terms.carried[0], a, b, zero_safe)]
        (work + reduction.result).store(terms.carried[0])
    f.ret()
    return f
