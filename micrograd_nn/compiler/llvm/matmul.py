"""The kernel for matrix products: weights times lanes of inputs.

>>> products("k", BLOCK, 4, (3, 2), Form(shared=True, zero_safe=False)).header
'void @k(ptr noalias %work, ptr noalias %table, i64 %lanes)'
"""

from typing import Any, NamedTuple

from ... import ops
from .arithmetic import add_product, apply
from .builder import Function, Reg
from .tables import FIRST_LIST, each_record, kernel, read, size

BLOCK = 4  # neurons that share each load of an input, and inputs that share each load of a gradient


class Form(NamedTuple):
    """What the sums of one matrix product have in common."""

    shared: bool  # whether the weights and biases are the same in all lanes
    zero_safe: bool
    epilogue: Any = ops.detach  # each result is this operation, of the sum and some extras
    position: int = 0  # of the sum among its operands
    extras: int = 0


class Block(NamedTuple):
    """A few Units follow. From start to stop, the table lists the (input, column) of each term."""

    start: Any
    stop: Any


class Unit(NamedTuple):
    """One weighted sum. A term's weight lies at `weights` + its column. The extras follow."""

    result: Any
    bias: Any
    weights: Any


class Lanes(NamedTuple):
    """It heads the table."""

    cut: Any  # where the loop of the first depth ends, and that of the second begins
    count: Any  # 0 if the lanes are the rows in flight


def products(name: str, count: int, width: int, depths: tuple[int, int], form: Form) -> Function:
    """Weighted sums, `count` at a time over the same inputs, and a few vectors at a time."""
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
        with f.loop(block.start, block.stop, 2, *biases) as terms:
            term = table + terms.index
            xs, column = values(term[0]), term[1]
            factors = [p for start in starts for p in zip(weight(start, column), xs, strict=True)]
            terms.carried = [
                add_product(total, w, x, form.zero_safe)
                for total, (w, x) in zip(terms.carried, factors, strict=True)
            ]
        for u, place in enumerate(places):
            result = here + read(Unit, place).result
            extras = [values(place[size(Unit) + k]) for k in range(form.extras)]
            for v in range(vectors):
                args = [extra[v] for extra in extras]
                args.insert(form.position, terms.carried[u * vectors + v])
                (result + v * width).store(apply(form.epilogue, args))

    cut, lanes = read(Lanes, table + FIRST_LIST)
    lanes = lanes.test("eq", 0).select(rows, lanes)
    with each_record(table, size(Block) + count * length) as record:
        for depth, (start, stop) in zip(
            depths, [(0, lanes.at_most(cut)), (cut, lanes)], strict=True
        ):
            if depth:
                with f.loop_if_any(start, stop, width * depth) as stretch:
                    multiply(record, stretch.index, depth)
    f.ret()
    return f
