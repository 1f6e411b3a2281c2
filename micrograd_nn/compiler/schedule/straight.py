"""A small program, run once: an instruction for each operation, held in registers.

This is the fastest code for a long chain of dependent steps, but LLVM's time grows with
it, so it is cut into short functions and kept for programs up to `LIMIT`.

>>> from ..program import INPUT
>>> size(Program(1, [(INPUT, ()), (ops.sin, (0,))], outputs=[1]))
2
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ... import ops
from ..llvm.arithmetic import emit, has_code
from ..llvm.builder import Function, Reg
from ..llvm.tables import kernel
from ..program import Node, Program
from ..runtime.plan import Step
from .addresses import Addresses

LIMIT = 12_000  # operands; about half a second of compiling
_CHUNK = 200  # operations in one function


def size(program: Program) -> float:
    """Its count of operands, or inf if it cannot be straight code."""
    operations = [program.nodes[node] for node in program.operations()]
    if not all(map(has_code, {op for op, _ in operations})):
        return math.inf
    return sum(len(args) for _, args in operations) + len(program.outputs)


def straight_steps(addresses: Addresses, outputs: Sequence[int]) -> list[Step]:
    """Run the program, and store its outputs at these addresses."""
    program, at, stores = addresses.program, addresses.at, defaultdict(list)
    order = program.operations()
    for node, address in zip(program.outputs, outputs, strict=True):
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
                at[node] = addresses.plan.reserve(1, align=1)
                stores[node].append(at[node])
        loads.append(tuple((node, built_in.get(node, at[node])) for node in outside))
    steps = []
    for chunk, own_loads in zip(chunks, loads, strict=True):
        operations = tuple((node, program.nodes[node]) for node in chunk)
        own_stores = tuple((node, tuple(stores[node])) for node in chunk)
        steps.append(Step((_chunk, operations, own_loads, own_stores), ()))
    return steps


def _chunk(name: str, operations: Sequence[tuple[int, Node]], loads: Any, stores: Any) -> Function:
    """`loads` has each operand's address, or its hex if built in; `stores` each result's."""
    f, work, _, _ = kernel(name)
    loads, stores = dict(loads), dict(stores)

    def read(node: int) -> Any:
        home = loads[node]
        return f.constant(float.fromhex(home)) if isinstance(home, str) else (work + home).load()

    def write(node: int, result: Reg) -> None:
        for address in stores[node]:
            (work + address).store(result)

    emit(operations, read, write)
    f.ret()
    return f
