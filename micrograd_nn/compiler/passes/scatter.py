"""Leave no `scatter` that each row would have to store, as a table may be very long.

Where its items are summed over rows, each row adds just to the items that it took. Any other
item is picked out by comparing indices.

>>> from ..program import INPUT
>>> program = Program(2, [(INPUT, ())] * 2)
>>> vector = program.append(lookup.scatter, program.constant(5), 0, 1)
>>> program.outputs = [program.append(lookup.take, program.constant(3), vector)]
>>> print(open_scatters(program))
v9 = ==(x0, 3.0)
v10 = where(v9, x1, 0.0)
output 0 = v10
"""

from ... import ops
from ...core import lookup
from ..program import Program, Rewrite, Sums


def open_scatters(program: Program) -> Program:
    nodes = program.nodes
    items = {
        node: args
        for node, (op, args) in enumerate(nodes)
        if op is lookup.take and nodes[args[1]][0] is lookup.scatter
    }
    if not items:
        return program
    program = program.copy()
    zero, one = program.constant(0.0), program.constant(1.0)
    terms = [
        (target, *items[b])
        if a == one and b in items and items[b][0] in program.constants
        else (target, a, b)
        for target, a, b in zip(*program.sums, strict=True)
    ]
    program.sums = Sums(*zip(*terms, strict=True))
    rewrite = Rewrite(program)
    new = rewrite.new
    for node in program.operations():
        op, args = nodes[node]
        if node not in items:
            rewrite.renamed[node] = new.push(op, rewrite.of(args))
            continue
        wanted, (_, *operands) = rewrite.renamed[args[0]], rewrite.of(nodes[args[1]][1])
        count, total = len(operands) // 2, zero
        for index, amount in zip(operands[:count], operands[count:], strict=True):
            part = new.append(ops.where, new.append(ops.eq, index, wanted), amount, zero)
            total = part if total == zero else new.append(ops.add, total, part)
        rewrite.renamed[node] = total
    return rewrite.finish()
