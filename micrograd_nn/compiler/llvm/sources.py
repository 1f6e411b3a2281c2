"""Bring rows of the caller's arrays into a tile, where each column is one run of lanes.

>>> Source._fields
('data', 'columns', 'row_step', 'column_step')
"""

from typing import Any, NamedTuple

from .builder import Reg
from .objects import array_at


class Source(NamedTuple):
    """An array whose columns are inputs. The steps are counted in numbers."""

    data: Reg
    columns: Reg
    row_step: Reg
    column_step: Reg


class Sources(NamedTuple):
    """Those of a step's arrays from `start` to `stop`."""

    arrays: Reg
    start: Any
    stop: Any

    def at(self, index: Reg) -> Source:
        data, _, shape, strides = array_at(self.arrays, index)
        return Source(data, shape[1], strides[0] >> 3, strides[1] >> 3)


def load_tile(sources: Sources, rows: Reg, count: Reg, place: Reg, tile: Reg, width: int) -> Reg:
    """Turn `count` rows into one run of lanes for each column. It gives the place after those.

    `rows` points to their numbers, or is the first of them if they come in order.
    """
    with count.f.loop(sources.start, sources.stop, 1, place) as each:
        source, (first,) = sources.at(each.index), each.carried
        _load_source(source, rows, count, first, tile, width)
        each.carried = [first + source.columns * tile]
    return each.carried[0]


def _load_source(source: Source, rows: Reg, count: Reg, place: Reg, tile: Reg, width: int) -> None:
    f, whole, done = count.f, count & -width, count.f.whole(0)
    array, in_order = source.data, rows.element != "ptr"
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


def prefetch(sources: Sources, order: Reg, start: Reg, stop: Reg) -> None:
    """Ask for the next rows early, as the processor cannot guess a shuffled order."""
    f = order.f
    f.declarations.add("declare void @llvm.prefetch.p0(ptr, i32, i32, i32)")
    reading, keep, data = (f.constant(x, "i32") for x in (0, 3, 1))
    with f.loop(sources.start, sources.stop) as each:
        source = sources.at(each.index)
        with f.loop_if_any(start, stop) as rows:
            place = source.data + order[rows.index] * source.row_step
            f.call("@llvm.prefetch.p0", place, reading, keep, data)
