"""The loops that every program is made of, in LLVM IR.

A kernel is called as `kernel(work, table, lanes)`. `work` holds every number, `table`
says where this step's operands lie in it, and `lanes` is how many rows are in flight.
A node that differs from row to row owns `lanes` numbers in a row; others own one. Since
shapes live in the table, one compiled kernel serves every layer of every model.

>>> elementwise("k", ops.relu, 1, 4).header
'void @k(ptr noalias %work, ptr noalias %table, i64 %lanes)'
"""

from collections.abc import Sequence
from typing import Any

from .. import ops
from .arithmetic import add_product, apply
from .ir import Function, Reg

BLOCK = 4  # neurons that share each load of an input, and inputs that share each load of a gradient


def start(name: str, pointer: str = "ptr noalias") -> tuple[Function, Reg, Reg, Reg]:
    f = Function(name, work=pointer, table=pointer, lanes="i64")
    work, table, lanes = f.args
    return f, work, table, lanes


def elementwise(name: str, op: ops.Op, arity: int, width: int, spread: bool = False) -> Function:
    """One operation on many nodes. Table: size, then (result, operands...) for each node."""
    f, work, table, lanes = start(name)
    with f.loop(1, table[0], arity + 1) as nodes:
        result, *operands = (work + (table + nodes.index)[i] for i in range(arity + 1))
        with f.loop(0, lanes if width > 1 else 1, width) as rows:
            if spread:
                args = [x.load().spread(width) for x in operands]
            else:
                args = [(x + rows.index).load(width) for x in operands]
            (result + rows.index).store(apply(op, args))
    f.ret()
    return f


def products(
    name: str, units: int, width: int, depth: int, spread: bool, guarded: bool, finish: Any
) -> Function:
    """Weighted sums, `units` at a time over the same inputs, `depth` vectors of rows at a time.

    Table: size, then for each block (first, last, results, biases, rows, extras). The pairs (input,
    column) lie from first to last, and a weight is at row + column. If `spread`, weights and
    biases are the same for all rows. `finish` is None or (op, position, count): each result
    is then `op` of `count` extras, with the sum at that position among them.
    """
    f, work, table, lanes = start(name)
    op, position, count = finish or (ops.detach, 0, 0)

    def block(entry: Reg, lane: Reg, vectors: int) -> None:
        def read(place: Reg) -> list[Reg]:
            return [(place + v * width).load(width) for v in range(vectors)]

        def weight(place: Reg) -> list[Reg]:
            return [place.load().spread(width)] * vectors if spread else read(place + lane)

        here = work + lane
        rows = [work + entry[2 + 2 * units + u] for u in range(units)]
        biases = [x for u in range(units) for x in weight(work + entry[2 + units + u])]
        with f.loop(entry[0], entry[1], 2, *biases) as terms:
            pair = table + terms.index
            xs, column = read(here + pair[0]), pair[1]
            factors = [p for row in rows for p in zip(weight(row + column), xs, strict=True)]
            terms.carried = [
                add_product(total, w, x, guarded)
                for total, (w, x) in zip(terms.carried, factors, strict=True)
            ]
        for u in range(units):
            result = here + entry[2 + u]
            extras = [here + entry[2 + (3 + k) * units + u] for k in range(count)]
            for v in range(vectors):
                args = [(extra + v * width).load(width) for extra in extras]
                args.insert(position, terms.carried[u * vectors + v])
                (result + v * width).store(apply(op, args))

    stretches, first = [], f.whole(0)
    for vectors in depth, 2, 1:
        last = first + (lanes - first) / (width * vectors) * (width * vectors)
        stretches.append((vectors, first, last))
        first = last
    with f.loop(1, table[0], 2 + (3 + count) * units) as blocks:
        entry = table + blocks.index
        if width == 1:
            block(entry, f.whole(0), 1)
        else:
            for vectors, first, last in stretches:
                with f.when(first.test("slt", last)), f.loop(first, last, width * vectors) as rows:
                    block(entry, rows.index, vectors)
    f.ret()
    return f


def outer(name: str, units: int, width: int, guarded: bool) -> Function:
    """Add gradient * input, summed over rows and over uses, to a matrix of parameters' gradients.

    Table: uses, columns, where the blocks of units start and end. Then for each BLOCK of
    columns and each use, the inputs. Then for each block of units, where their rows of the
    matrix start, and for each use their gradients. The last BLOCK steps back to stay in its row.
    """
    f, work, table, lanes = start(name)
    uses, columns, zero = table[0], table[1], f.constant(0.0, "double", width)
    last_column = columns.test("slt", BLOCK).select(f.whole(0), columns - BLOCK)
    with (
        f.loop(0, columns, BLOCK) as across,
        f.loop(table[2], table[3], (uses + 1) * units) as blocks,
    ):
        entry, inputs = table + blocks.index, table + 4 + across.index * uses
        with f.loop(0, uses, 1, *[zero] * (units * BLOCK)) as use:
            gs = [work + (entry + (use.index + 1) * units)[u] for u in range(units)]
            xs = [work + (inputs + use.index * BLOCK)[k] for k in range(BLOCK)]
            with f.loop(0, lanes if width > 1 else 1, width, *use.carried) as rows:
                gradients = [(place + rows.index).load(width) for place in gs]
                for k, place in enumerate(xs):  # one at a time, to spare registers
                    x = (place + rows.index).load(width)
                    for i, g in zip(range(k, units * BLOCK, BLOCK), gradients, strict=True):
                        rows.carried[i] = add_product(rows.carried[i], g, x, guarded)
            use.carried = rows.carried
        for u, sums in enumerate(_across_lanes(use.carried)):
            place = work + entry[u] + across.index.at_most(last_column)
            place.store(place.load(BLOCK) + sums)
    f.ret()
    return f


def _across_lanes(vectors: Sequence[Reg]) -> list[Reg]:
    """The sum of each vector's lanes, packed BLOCK to a vector. Pairs share each addition."""
    f, width = vectors[0].f, vectors[0].width
    if width == 1:
        return [f.pack(vectors[i : i + BLOCK]) for i in range(0, len(vectors), BLOCK)]
    span = 1
    while span < width:
        # Swap neighbouring runs of lanes first, as those shuffles are the cheapest.
        runs = [(i // span % 2, i % span + i // (2 * span) * 2 * span) for i in range(width)]
        low = [side * width + lane for side, lane in runs]
        high = [lane + span for lane in low]
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [a.shuffle(b, low) + a.shuffle(b, high) for a, b in pairs]
        span *= 2
    if width < BLOCK:
        return [
            a.shuffle(b, range(BLOCK)) for a, b in zip(vectors[::2], vectors[1::2], strict=True)
        ]
    return [v.shuffle(v, range(i, i + BLOCK)) for v in vectors for i in range(0, width, BLOCK)]


def totals(name: str, width: int, guarded: bool) -> Function:
    """Sum a * b over the rows, and add multiples of that sum to single numbers.

    Table: size, then for each sum (a, b, first, last), with (target, factor) from first to last.
    """
    f, work, table, lanes = start(name)
    with f.loop(1, table[0], 4) as sums:
        entry = table + sums.index
        a, b = work + entry[0], work + entry[1]
        with f.loop(0, lanes if width > 1 else 1, width, f.constant(0.0, "double", width)) as rows:
            factors = [(p + rows.index).load(width) for p in (a, b)]
            rows.carried = [add_product(rows.carried[0], factors[0], factors[1], guarded)]
        total, span = rows.carried[0], width
        while span := span // 2:
            total += total.shuffle(total, [lane ^ span for lane in range(width)])
        with f.loop(entry[2], entry[3], 2) as targets:
            pair = table + targets.index
            place, factor = work + pair[0], (work + pair[1]).load()
            place.store(add_product(place.load(), total.lane(0), factor, guarded))
    f.ret()
    return f
