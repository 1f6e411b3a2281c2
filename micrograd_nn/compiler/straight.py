"""A small program on one row at a time: an instruction per operation, held in registers.

This is the fastest code for a long chain of dependent steps, but LLVM's time grows with
it, so it is cut into short functions and kept for programs up to `LIMIT`.

>>> fits(Program(1, [(INPUT, ()), (ops.sin, (0,))]))
True
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from .. import ops
from .arithmetic import ELEMENTARY, apply
from .ir import Function, Reg
from .kernels import start
from .plan import Plan, Sums
from .program import CAPTURED, INPUT, Program

LIMIT = 12_000  # operands; about half a second of compiling
_CHUNK = 200  # operations in one function

# An operation, its operands, and where to store it. An operand is an address, a float's
# hex if the number is worth building in, or ~i for the result of the chunk's operation i.
Instruction = tuple[ops.Op, tuple[Any, ...], tuple[int, ...]]


def fits(program: Program, extra: int = 0) -> bool:
    size = sum(len(args) for _, args in program.nodes) + len(program.outputs) + extra
    return size <= LIMIT and not program.calls_python()


def schedule(
    program: Program,
    plan: Plan,
    outputs: Sequence[tuple[int, int]],
    sums: Sums = ([], [], []),
    guarded: bool = True,
) -> None:
    """Add steps that run the program, store each (address, node) of `outputs`, and add `sums`."""
    product = ops.chain if guarded else ops.dot
    nodes = list(program.nodes)
    homes: dict[int, Any] = {i: plan.inputs + i for i, (op, _) in enumerate(nodes) if op is INPUT}
    homes |= zip(program.captured, plan.captured.tolist(), strict=True)
    for node, x in program.constants.items():
        # Other constants stay in memory, so that changing one compiles nothing.
        homes[node] = x.hex() if x in (0, 1, -1) else plan.reserve(1, x)
    stores = defaultdict(list)
    for address, node in outputs:
        if node in homes:  # a leaf needs copying
            nodes.append((ops.detach, (node,)))
            node = len(nodes) - 1
        stores[node].append(address)
    for address, a, b in zip(*sums, strict=True):
        homes[len(nodes)], stores[len(nodes) + 1] = address, [address]
        nodes += (CAPTURED, ()), (product, (a, b, len(nodes)))
    order = [node for node, (_, args) in enumerate(nodes) if args]
    chunks = [order[first : first + _CHUNK] for first in range(0, len(order), _CHUNK)]
    operands = {}
    for chunk in chunks:
        local = {node: ~i for i, node in enumerate(chunk)}
        for node in chunk:
            for arg in nodes[node][1]:
                if arg not in local and arg not in homes:
                    homes[arg] = plan.reserve(1)
                    stores[arg].append(homes[arg])
            operands[node] = tuple(local.get(arg) or homes[arg] for arg in nodes[node][1])
    for chunk in chunks:
        code = tuple((nodes[node][0], operands[node], tuple(stores[node])) for node in chunk)
        plan.steps.append(((_chunk, code), ()))


def _chunk(name: str, instructions: Sequence[Instruction]) -> Function:
    f, work, _, _ = start(name)
    results: list[Reg] = []

    def read(operand: Any) -> Any:
        if isinstance(operand, str):
            return f.constant(float.fromhex(operand))
        return results[~operand] if operand < 0 else (work + operand).load()

    for op, operands, addresses in instructions:
        args = list(map(read, operands))
        if op in ELEMENTARY:  # too long to write out at every use
            f.helpers[f"own_{op.name}"] = (_helper, op)
            results.append(f.emit("double", 1, f"call double @own_{op.name}({args[0]})"))
        else:
            results.append(apply(op, args))
        for address in addresses:
            (work + address).store(results[-1])
    f.ret()
    return f


def _helper(name: str, op: ops.Op) -> Function:
    f = Function(name, "double", x="double")
    f.ret(apply(op, f.args))
    return f
