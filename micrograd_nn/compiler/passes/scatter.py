"""Leave no `scatter` that each row would have to store, as a table may be very long.

Where its items are summed over rows, each row adds just to the items that it took. Any other
item is picked out by comparing indices.

>>> from ..program import INPUT
>>> program = Program(2, [(INPUT, ())] * 2)
>>> vector = program.append(lookup.scatter, program.constant(5), 0, 1)
>>> program.outputs = [program.append(lookup.take, program.constant(3), vector)]
>>> print(open_scatters(program))
v8 = ==(x0, 3.0)
v5 = where(v8, x1, 0.0)
output 0 = v5
"""

from itertools import compress, count

from ... import ops
from ...graph import lookup
from ..program import Program, Sums


def open_scatters(program: Program) -> Program:
    nodes, operations = program.nodes, program.operations()
    takes = (node for node in operations if nodes[node][0] is lookup.take)
    items = {x: nodes[x][1] for x in takes if nodes[nodes[x][1][1]][0] is lookup.scatter}
    if not items:
        return program
    new = program.copy(order=[])
    zero, one = new.constant(0.0), new.constant(1.0)
    targets, a, b = map(list, program.sums)
    for i in compress(count(), map(items.__contains__, b)):
        if a[i] == one and items[b[i]][0] in program.constants:
            a[i], b[i] = items[b[i]]
    new.sums = Sums(targets, a, b)
    uses = new.uses(operations)
    for node in operations:
        if node not in items:
            new.keep(node)
        elif uses[node]:
            wanted, scatter = items[node]
            picks = [
                (new.append(ops.eq, index, wanted), amount, zero)
                for index, amount in lookup.additions(nodes[scatter][1])
            ]
            if len(picks) == 1:
                new.redefine(node, ops.where, picks[0])
            else:
                parts = [new.push(ops.where, pick) for pick in picks]
                new.redefine(node, ops.dot, [*[one] * len(parts), *parts, zero])
    return new.copy(order=new.needed())
