"""A small program as an instruction for each operation, held in registers.

This is the fastest code for a long chain of dependent steps, but LLVM's time grows with it. So it
is cut into short functions and kept for programs up to `LIMIT`.

>>> from ..program import INPUT
>>> size(Program(1, [(INPUT, ()), (ops.sin, (0,))]), [1])
1
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from ... import ops
from ..llvm.arithmetic import emit, has_code
from ..llvm.builder import Function, Reg
from ..llvm.tables import kernel
from ..program import Program
from ..runtime.plan import Step
from .addresses import Addresses

LIMIT = 12_000  # operands; about half a second of compiling
_CHUNK = 200  # operations in one function


def size(program: Program, operations: list[int]) -> float:
    """Their count of operands, or inf if they cannot be straight code."""
    if len(operations) > LIMIT:
        return math.inf
    nodes = [program.nodes[node] for node in operations]
    is_possible = all(map(has_code, {op for op, _ in nodes}))
    return sum(len(args) for _, args in nodes) if is_possible else math.inf


def straight_steps(
    addresses: Addresses, order: list[int], outputs: Iterable[tuple[int, int]]
) -> list[Step]:
    """Do these operations, and store each (node, address)."""
    program, plan, at, stores = addresses.program, addresses.plan, addresses.at, defaultdict(list)
    for node, address in outputs:
        if not program.nodes[node][1]:  # a leaf needs copying
            order.append(node := program.push(ops.detach, [node]))
        stores[node].append(address)
    chunks = [order[first : first + _CHUNK] for first in range(0, len(order), _CHUNK)]
    # Other constants stay in memory, so that changing one compiles nothing.
    known = {node: x.hex() for node, x in program.constants.items() if x in (0, 1, -1)}
    loads = []
    for chunk in chunks:
        outside = sorted({x for node in chunk for x in program.nodes[node][1]}.difference(chunk))
        for node in outside:
            if at[node] < 0:
                at[node] = plan.reserve(1, align=1)
                stores[node].append(at[node])
        loads.append(tuple((x, known.get(x, at[x])) for x in outside))
    steps = []
    for chunk, own_loads in zip(chunks, loads, strict=True):
        operations = tuple((node, program.nodes[node]) for node in chunk)
        own_stores = tuple((node, tuple(stores[node])) for node in chunk)
        steps.append(Step((_chunk, operations, own_loads, own_stores), ()))
    return steps


def _chunk(name: str, operations: Any, loads: Any, stores: Any) -> Function:
    """Each argument pairs nodes with something: its Node, its address or hex, and its addresses."""
    f, work, _, _ = kernel(name)
    loads, stores = dict(loads), dict(stores)

    def read(node: int) -> Any:
        source = loads[node]
        return f.constant(float.fromhex(source)) if type(source) is str else (work + source).load()

    def write(node: int, result: Reg) -> None:
        for address in stores[node]:
            (work + address).store(result)

    emit(operations, read, write)
    f.ret()
    return f
