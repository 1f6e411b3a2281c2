"""A small program as an instruction for each operation, held in registers.

This is the fastest code for a long chain of dependent steps, but LLVM's time grows with it. So it
is cut into short functions and kept for programs up to `LIMIT`, or up to `ROW_LIMIT` on many rows.

>>> from ..program import INPUT
>>> size(Program(1, [(INPUT, ()), (ops.sin, (0,))]), [1])
1
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any, NamedTuple

from ... import ops
from ..llvm.arithmetic import emit, has_code
from ..llvm.builder import Function, Reg
from ..llvm.tables import kernel
from ..program import Program
from ..runtime.plan import Step
from .addresses import Addresses

LIMIT = 12_000  # operands; about half a second of compiling
ROW_LIMIT = 400  # operands and the cost of operations, each of which is several vectors
_CHUNK = 200  # operations in one function


def size(program: Program, operations: list[int], with_cost: bool = False) -> float:
    """Their count of operands, or inf if they cannot be straight code."""
    if len(operations) > LIMIT:
        return math.inf
    nodes = [program.nodes[node] for node in operations]
    kinds = Counter(op for op, _ in nodes)
    if not all(map(has_code, kinds)):
        return math.inf
    cost = sum(op.cost * count for op, count in kinds.items()) if with_cost else 0
    return cost + sum(len(args) for _, args in nodes)


def straight_steps(
    addresses: Addresses, order: list[int], outputs: Iterable[tuple[int, int]], width: int = 1
) -> list[Step]:
    """Do these operations, on `width` rows at a time, and store each (node, address)."""
    program, plan, at, stores = addresses.program, addresses.plan, addresses.at, defaultdict(list)
    for node, address in outputs:
        if not program.nodes[node][1]:  # a leaf needs copying
            order.append(node := program.push(ops.detach, [node]))
        stores[node].append(address)
    chunks = [order[first : first + _CHUNK] for first in range(0, len(order), _CHUNK)]
    # Other constants stay in memory, so that changing one compiles nothing.
    built_in = {node: x.hex() for node, x in program.constants.items() if x in (0, 1, -1)}
    loads = []
    for chunk in chunks:
        outside = sorted({x for node in chunk for x in program.nodes[node][1]}.difference(chunk))
        for node in outside:
            if at[node] < 0:
                at[node] = plan.reserve(plan.tile, align=1)
                stores[node].append(at[node])
        loads.append(
            tuple((x, _Load(at[x], x in program.per_row, built_in.get(x))) for x in outside)
        )
    steps = []
    for chunk, own_loads in zip(chunks, loads, strict=True):
        operations = tuple((node, program.nodes[node]) for node in chunk)
        own_stores = tuple((node, tuple(stores[node])) for node in chunk)
        steps.append(Step((_chunk, operations, own_loads, own_stores, width), ()))
    return steps


class _Load(NamedTuple):
    address: int
    per_row: bool
    built_in: str | None  # the hex of a number that need not be loaded


def _chunk(name: str, operations: Any, loads: Any, stores: Any, width: int) -> Function:
    """Each of the first three is pairs of a node and, in turn, a Node, a _Load and addresses."""
    f, work, _, lanes = kernel(name)
    loads, stores = dict(loads), dict(stores)

    def read(node: int) -> Any:
        address, per_row, built_in = loads[node]
        if built_in:
            return f.constant(float.fromhex(built_in), "double", width)
        return (row + address).load(width) if per_row else (work + address).load().broadcast(width)

    def write(node: int, result: Reg) -> None:
        for address in stores[node]:
            (row + address).store(result)

    with f.loop(0, lanes, width) if width > 1 else nullcontext() as rows:
        row = work + rows.index if rows else work
        emit(operations, read, write)
    f.ret()
    return f
