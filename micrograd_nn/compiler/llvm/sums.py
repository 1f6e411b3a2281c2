"""Kernels for sums over the rows in flight.

>>> outer("k", 2, 4, zero_safe=False).header
'void @k(ptr noalias %work, ptr noalias %table, i64 %lanes)'
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from .arithmetic import add_product
from .builder import Function, Reg
from .matmul import BLOCK
from .tables import FIRST_LIST, each_record, kernel, read, size


class Matrix(NamedTuple):
    """It heads the lists of an outer product. Next, for each block of columns and each use, come
    the inputs. A record has where a few rows of the matrix start, then each use's gradients."""

    uses: Any
    columns: Any


def outer(name: str, count: int, width: int, zero_safe: bool) -> Function:
    """Add gradient * input, summed over rows and uses, to `count` rows of a matrix at a time.

    It takes BLOCK columns at a time. The last block steps back to stay within its row.
    """
    f, work, table, lanes = kernel(name)
    (uses, columns), zero = read(Matrix, table + FIRST_LIST), f.constant(0.0, "double", width)
    last_column = columns.test("slt", BLOCK).select(f.whole(0), columns - BLOCK)
    with f.loop(0, columns, BLOCK) as across, each_record(table, (uses + 1) * count) as record:
        inputs = table + (FIRST_LIST + size(Matrix)) + across.index * uses
        with f.loop(0, uses, 1, *[zero] * (count * BLOCK)) as use:
            gs = [work + (record + (use.index + 1) * count)[u] for u in range(count)]
            xs = [work + (inputs + use.index * BLOCK)[k] for k in range(BLOCK)]
            with f.loop(0, lanes, width, *use.carried) as rows:
                gradients = [(place + rows.index).load(width) for place in gs]
                for k, place in enumerate(xs):  # one at a time, to spare registers
                    x = (place + rows.index).load(width)
                    for i, g in zip(range(k, count * BLOCK, BLOCK), gradients, strict=True):
                        rows.carried[i] = add_product(rows.carried[i], g, x, zero_safe)
            use.carried = rows.carried
        for u, sums in enumerate(_across_lanes(use.carried)):
            place = work + record[u] + across.index.at_most(last_column)
            place.store(place.load(BLOCK) + sums)
    f.ret()
    return f


def _across_lanes(vectors: Sequence[Reg]) -> list[Reg]:
    """The sum of each vector's lanes, packed BLOCK to a vector. Pairs share each addition."""
    width, span = vectors[0].width, 1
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


class Total(NamedTuple):
    """The sum of a * b over the rows. From start to stop, the table lists its Multiples."""

    a: Any
    b: Any
    start: Any
    stop: Any


class Multiples(NamedTuple):
    """A run of targets, each of which gains the total times its own of a run of factors."""

    targets: Any
    factors: Any
    length: Any


def totals(name: str, width: int, zero_safe: bool) -> Function:
    f, work, table, lanes = kernel(name)
    with each_record(table, size(Total)) as record:
        total = read(Total, record)
        with f.loop(0, lanes, width, f.constant(0.0, "double", width)) as rows:
            a, b = ((work + x + rows.index).load(width) for x in (total.a, total.b))
            rows.carried = [add_product(rows.carried[0], a, b, zero_safe)]
        amount, span = rows.carried[0], width
        while span := span // 2:
            amount += amount.shuffle(amount, [lane ^ span for lane in range(width)])
        with f.loop(total.start, total.stop, size(Multiples)) as runs:
            run = read(Multiples, table + runs.index)
            cut = run.length & -width
            for start, stop, x in (0, cut, amount), (cut, run.length, amount.lane(0)):
                with f.loop_if_any(start, stop, x.width) as along:
                    place = work + run.targets + along.index
                    factor = (work + run.factors + along.index).load(x.width)
                    place.store(add_product(place.load(x.width), x, factor, zero_safe))
    f.ret()
    return f


def clear_spare_lanes(name: str, width: int) -> Function:
    """Zero what follows the last row in its vector, so that it adds nothing to a sum over rows."""
    f, work, table, lanes = kernel(name)
    used = lanes & (width - 1)
    with f.when(used.test("ne", 0)):
        is_row = f.lane_numbers(width).test("olt", used.cast("double", "sitofp").broadcast(width))
        with each_record(table, 1) as record:
            place = work + record[0] + (lanes - used)
            place.store(is_row.select(place.load(width), 0.0))
    f.ret()
    return f
