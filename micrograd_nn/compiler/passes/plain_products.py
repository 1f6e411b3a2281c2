"""Drop the chain rule's check for 0 * inf. That is faster, and the same unless it gives nan.

>>> from ..program import INPUT
>>> program = Program(3, [(INPUT, ())] * 3 + [(ops.chain, (0, 1, 2))], outputs=[3])
>>> print(with_nan_check(program))
v3 = dot(x0, x1, x2)
output 0 = v3
output 1 = v3
"""

from collections.abc import Iterable

from ... import ops
from ...graph import lookup
from ..program import Program

# Given nan, these give nan, or else did not use it.
_KEEP_NAN = {ops.add, ops.sub, ops.mul, ops.div, ops.neg, ops.abs_, ops.sqrt, ops.dot, ops.chain}
_KEEP_NAN |= {lookup.table}
_FAN_IN = 8  # short sums can run side by side, where a long one waits for each addition


def with_plain_products(program: Program) -> Program:
    fast = program.copy(order=program.operations())
    fast.nodes = [(ops.dot, node[1]) if node[0] is ops.chain else node for node in program.nodes]
    return fast


def with_nan_check(program: Program, checked: int = 0) -> Program | None:
    """`with_plain_products`, with one more output that is nan whenever the two could differ.

    The caller itself looks for nan in the last `checked` outputs. The result is None if there is
    nothing to gain, or if a false nan could raise an error.
    """
    suspect: set[int] = set()  # these could be nan only because of a plain product
    watched: set[int] = set()
    program = program.copy(order=program.operations())
    for node in program.operations():
        op, args = program.nodes[node]
        if op is ops.chain or not suspect.isdisjoint(args):
            # Which operand a `where` or a look-up uses must not itself be suspect.
            choosers = [args[0]] if op in (ops.where, lookup.take) else []
            if op is lookup.scatter:
                choosers = [index for index, _ in lookup.additions(args)]
            if op in _KEEP_NAN or (choosers and suspect.isdisjoint(choosers)):
                suspect.add(node)
            elif op in (lookup.take, lookup.scatter) or op not in ops.BUILT_IN:
                return None
            else:  # such as a comparison, where a nan could get lost
                watched.update(suspect.intersection(args))
    if not suspect:
        return None
    watched.update(suspect.intersection(program.outputs[: len(program.outputs) - checked]))
    fast = with_plain_products(program)
    fast.outputs = [*program.outputs, total(fast, watched)]
    return fast


def total(program: Program, nodes: Iterable[int]) -> int:
    """Add the nodes up. The sum is nan if any of them is, and is finite only if all are."""
    zero, one = program.constant(0.0), program.constant(1.0)
    parts = sorted(nodes) or [zero]
    while len(parts) > 1:
        count = -(-len(parts) // _FAN_IN)
        shares = [parts[i::count] for i in range(count)]
        parts = [program.push(ops.dot, [*[one] * len(share), *share, zero]) for share in shares]
    return parts[0]
