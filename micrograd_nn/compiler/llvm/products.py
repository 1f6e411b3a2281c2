"""The kernel for matrix products: weights times lanes of inputs.

>>> products("k", BLOCK, 4, 3, Form(shared=True, guarded=False)).header
'void @k(ptr noalias %work, ptr noalias %table, i64 %lanes)'
"""

from itertools import pairwise
from typing import Any, NamedTuple

from ... import ops
from .arithmetic import add_product, apply
from .builder import Function, Reg
from .tables import FIRST_LIST, each_record, kernel, read, size

BLOCK = 4  # neurons that share each load of an input, and inputs that share each load of a gradient


class Form(NamedTuple):
    """What the sums of one matrix product have in common."""

    shared: bool  # whether the weights and biases are the same in all lanes
    guarded: bool
    finish: Any = ops.detach  # each result is this operation, of the sum and some extras
    position: int = 0  # of the sum among its operands
    extras: int = 0
    over_rows: bool = False  # whether the rows in flight are the terms, and not the lanes


class Block(NamedTuple):
    """A few Units follow. From start to stop, the table lists the (input, column) of each term."""

    start: Any
    stop: Any


class Unit(NamedTuple):
    """One weighted sum. A term's weight lies at `weights` + its column. The extras follow."""

    result: Any
    bias: Any
    weights: Any


def products(name: str, count: int, width: int, depth: int, form: Form) -> Function:
    """Weighted sums, `count` at a time over the same inputs, `depth` vectors at a time.

    The table's first list is the count of lanes: for each row in flight, unless those are terms.
    """
    f, work, table, rows = kernel(name)
    length = size(Unit) + form.extras

    def multiply(record: Reg, lane: Reg, vectors: int) -> None:
        def values(address: Reg) -> list[Reg]:
            return [(here + address + v * width).load(width) for v in range(vectors)]

        def weight(start: Reg, offset: Any) -> list[Reg]:
            if form.shared:
                return [(start + offset).load().broadcast(width)] * vectors
            return [(start + offset + lane + v * width).load(width) for v in range(vectors)]

        here, block = work + lane, read(Block, record)
        places = [record + (size(Block) + u * length) for u in range(count)]
        units = [read(Unit, place) for place in places]
        starts = [work + unit.weights for unit in units]
        biases = [x for unit in units for x in weight(work, unit.bias)]
        stop = block.start + 2 * rows if form.over_rows else block.stop
        with f.loop(block.start, stop, 2, *biases) as terms:
            term = table + terms.index
            xs, column = values(term[0]), term[1]
            factors = [p for start in starts for p in zip(weight(start, column), xs, strict=True)]
            terms.carried = [
                add_product(total, w, x, form.guarded)
                for total, (w, x) in zip(terms.carried, factors, strict=True)
            ]
        for u, place in enumerate(places):
            result = here + read(Unit, place).result
            extras = [values(place[size(Unit) + k]) for k in range(form.extras)]
            for v in range(vectors):
                args = [extra[v] for extra in extras]
                args.insert(form.position, terms.carried[u * vectors + v])
                (result + v * width).store(apply(form.finish, args))

    lanes = table[FIRST_LIST] if form.over_rows else table[FIRST_LIST] * rows
    total = (lanes + (width - 1)) / width
    deep = total / depth * depth
    if depth == 3:  # with one vector, each addition waits for the last, so 2 + 2 beats 3 + 1
        deep = (total - deep).test("eq", 1).select((deep - depth).at_least(0), deep)
    ends = [f.whole(0), deep * width, (deep + ((total - deep) & -2)) * width, total * width]
    with each_record(table, size(Block) + count * length) as record:
        for vectors, (first, last) in zip((depth, 2, 1), pairwise(ends), strict=True):
            with f.loop_if_any(first, last, width * vectors) as stretch:
                multiply(record, stretch.index, vectors)
    f.ret()
    return f
