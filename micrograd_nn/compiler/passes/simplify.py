"""Small identities, applied as each operation is added to a program.

>>> from ..program import INPUT
>>> program = Program(1, [(INPUT, ())])
>>> program.outputs = [simplified(program, ops.power, [0, program.constant(2.0)])]
>>> print(program)
v2 = *(x0, x0)
output 0 = v2
"""

import math

from ... import ops
from ...graph import lookup, view
from ..program import Program

SIMPLIFIED = {ops.mul, ops.power, ops.pow_, ops.step, ops.dot, ops.chain, lookup.take}


def simplified(program: Program, op: ops.Op, args: list[int]) -> int:
    """Append the operation in its simplest form, and give the number of its result."""
    if op not in SIMPLIFIED:
        return program.append(op, *args)
    known = program.constants.get
    if op is ops.mul and known(args[1]) == 1:
        return args[0]
    if op is ops.mul and known(args[0]) == 1:
        return args[1]
    if op is ops.power or op is ops.pow_:
        return _power(program, *args)
    if op is ops.step:  # the same of relu(x) as of x, which then need not be kept
        args = [program.find(ops.relu, *args) or args[0]]
    if op is lookup.take and (index := known(args[0])) is not None:
        kind, items = program.nodes[args[1]]
        if kind is lookup.table and index.is_integer() and 0 <= index < len(items):
            return items[int(index)]
    if op is ops.chain:
        pairs = zip(*view.terms(args)[:2], strict=True)
        if all(0 < abs(known(a) or known(b) or 0) < math.inf for a, b in pairs):
            op = ops.dot  # a constant factor such as 2 cannot make 0 * inf
    if op is ops.dot and len(args) == 3 and known(args[2]) == 0 and args[0] not in program.blocks:
        return simplified(program, ops.mul, args[:2])
    return program.append(op, *args)


def _power(program: Program, x: int, exponent: int) -> int:
    """Small powers as products, which unlike pow have vector instructions."""
    n = program.constants.get(exponent)
    if n == 0.5:  # pow differs from sqrt only at -inf and -0
        root = program.append(ops.sqrt, x)
        lowest = program.append(ops.eq, x, program.constant(-math.inf))
        return program.append(ops.abs_, program.append(ops.where, lowest, x, root))
    if n == -0.5:
        return program.append(
            ops.div, program.constant(1), _power(program, x, program.constant(0.5))
        )
    if n is None or n not in (-2, -1, 0, 1, 2, 3, 4):
        return program.append(ops.power, x, exponent)
    if n == 0:
        return program.constant(1.0)
    result = base = x if n > 0 else program.append(ops.div, program.constant(1.0), x)
    for _ in range(int(abs(n)) - 1):
        result = program.append(ops.mul, result, base)
    return result
