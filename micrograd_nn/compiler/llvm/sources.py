"""Bring rows of the caller's arrays into a tile, where each column is one run of lanes.

>>> size(Source)
4
"""

from typing import Any, NamedTuple

from .builder import Reg
from .tables import each_record, read, size


class Source(NamedTuple):
    """An array whose columns are inputs. The steps are counted in numbers."""

    address: Any
    columns: Any
    row_step: Any
    column_step: Any


def load_tile(job: Any, rows: Reg, count: Reg, width: int) -> Reg:
    """Turn `count` rows into one run of lanes for each column. It gives the place after those.

    `rows` points to their numbers, or is the first of them if they come in order.
    """
    f = count.f
    with f.loop(job.sources[0], job.sources[1], size(Source), job.work + job.inputs) as sources:
        source, (first,) = read(Source, job.sources + sources.index), sources.carried
        _load_source(source, rows, count, first, job.tile, width)
        sources.carried = [first + source.columns * job.tile]
    return sources.carried[0]


def _load_source(source: Source, rows: Reg, count: Reg, place: Reg, tile: Reg, width: int) -> None:
    f, whole, done = count.f, count & -width, count.f.whole(0)
    array = source.address.cast("ptr", "inttoptr")
    in_order = rows.element != "ptr"
    row_at = rows.__add__ if in_order else rows.__getitem__

    def gather(column: Reg, lanes: list[Reg]) -> None:
        start = array + column * source.column_step
        numbers = [(start + row_at(lane) * source.row_step).load() for lane in lanes]
        (place + column * tile + lanes[0]).store(f.pack(numbers))

    if width > 1:
        # Columns that lie side by side are read a square at a time.
        done = source.column_step.test("eq", 1).select(source.columns & -width, 0)
        with f.when(done.test("ne", 0)), f.loop_if_any(0, whole, width) as lanes:
            starts = [array + row_at(lanes.index + i) * source.row_step for i in range(width)]
            with f.loop(0, done, width) as column:
                square = f.transposed([(start + column.index).load(width) for start in starts])
                for i, numbers in enumerate(square):
                    (place + (column.index + i) * tile + lanes.index).store(numbers)
        if in_order:  # and rows that do, a vector at a time
            runs = source.row_step.test("eq", 1).select(source.columns, done)
            with f.loop_if_any(done, runs) as column, f.loop_if_any(0, whole, width) as lanes:
                first = array + column.index * source.column_step + row_at(lanes.index)
                (place + column.index * tile + lanes.index).store(first.load(width))
            done = runs
        # Spare lanes repeat the last row, so they hold nothing stranger than the data does.
        with f.when(whole.test("slt", count)), f.loop_if_any(0, source.columns) as column:
            gather(column.index, [(whole + i).at_most(count - 1) for i in range(width)])
    with f.loop_if_any(done, source.columns) as column, f.loop_if_any(0, whole, width) as lanes:
        gather(column.index, [lanes.index + i for i in range(width)])


def prefetch(job: Any, order: Reg, start: Reg, stop: Reg) -> None:
    """Ask for the next rows early, as the processor cannot guess a shuffled order."""
    f = order.f
    f.declarations.add("declare void @llvm.prefetch.p0(ptr, i32, i32, i32)")
    reading, keep, data = (f.constant(x, "i32") for x in (0, 3, 1))
    with f.when(job.order_step.test("ne", 0)), each_record(job.sources, size(Source)) as record:
        source = read(Source, record)
        with f.loop_if_any(start, stop) as rows:
            place = source.address.cast("ptr", "inttoptr") + order[rows.index] * source.row_step
            f.call("@llvm.prefetch.p0", place, reading, keep, data)
