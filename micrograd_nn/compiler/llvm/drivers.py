"""The outer loops: over a list of steps, over rows, and over epochs. Each takes one `Job`.

A list of steps is a run of (kernel's address, length, table...) that ends with a 0.

>>> once("k").header
'void @k(ptr %job)'
"""

import ctypes
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

from .builder import Function, Reg
from .tables import each_record, read, size

_ADDRESS, _WHOLE = ctypes.c_void_p, ctypes.c_int64


class Job(ctypes.Structure):
    _fields_ = [
        ("work", _ADDRESS),
        ("shared", _ADDRESS),  # steps for what all rows share
        ("steps", _ADDRESS),  # steps for a tile of rows, or for the whole of one call
        ("update", _ADDRESS),  # steps that end a batch
        ("tile", _WHOLE),
        ("inputs", _WHOLE),  # places in `work`, as in Plan
        ("outputs", _WHOLE),
        ("output_count", _WHOLE),
        ("sources", _ADDRESS),  # a table of Sources
        ("out", _ADDRESS),  # the outputs of each row; in training, of each epoch
        ("start", _WHOLE),
        ("stop", _WHOLE),
        # The rest is for training.
        ("rows", _WHOLE),
        ("batch", _WHOLE),
        ("order", _ADDRESS),  # the rows' numbers, in the order of training
        ("order_step", _WHOLE),  # from one epoch's order to the next
        ("counter", _WHOLE),  # what the count of rows stood at before the first epoch
    ]


class Source(NamedTuple):
    """An array whose columns are inputs. The steps are counted in numbers."""

    address: Any
    columns: Any
    row_step: Any
    column_step: Any


def _start(name: str) -> tuple[Function, Any]:
    f, job = Function(name, job="ptr"), SimpleNamespace()
    for i, (field, kind, *_) in enumerate(Job._fields_):
        setattr(job, field, (f.args[0] + i).load(1, "ptr" if kind is _ADDRESS else "i64"))
    return f, job


def _run(job: Any, steps: Reg, lanes: Any) -> None:
    f = steps.f
    with f.when(steps[0].test("ne", 0)), f.repeat(steps) as state:
        step = state[0]
        f.call(step.load(1, "ptr").name, job.work, step + 2, f.whole(lanes))
        following = step + step[1]
        state[:] = [following, following[0].test("ne", 0)]


def _load_tile(job: Any, row_at: Callable[[Reg], Reg], count: Reg, width: int) -> Reg:
    """Turn `count` rows into one run of lanes for each column. It gives the place after those."""
    f = count.f
    with f.loop(job.sources[0], job.sources[1], size(Source), job.work + job.inputs) as sources:
        source, (first,) = read(Source, job.sources + sources.index), sources.carried
        _load_source(source, row_at, count, first, job.tile, width)
        sources.carried = [first + source.columns * job.tile]
    return sources.carried[0]


def _load_source(
    source: Source, row_at: Callable[[Reg], Reg], count: Reg, place: Reg, tile: Reg, width: int
) -> None:
    f, whole, done = count.f, count & -width, count.f.whole(0)
    array = source.address.cast("ptr", "inttoptr")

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
        # Spare lanes repeat the last row, so they hold nothing stranger than the data does.
        with f.when(whole.test("slt", count)), f.loop_if_any(0, source.columns) as column:
            gather(column.index, [(whole + i).at_most(count - 1) for i in range(width)])
    with f.loop_if_any(done, source.columns) as column, f.loop_if_any(0, whole, width) as lanes:
        gather(column.index, [lanes.index + i for i in range(width)])


def _prefetch(job: Any, order: Reg, start: Reg, stop: Reg) -> None:
    """Ask for the next rows early, as the processor cannot guess a shuffled order."""
    f = order.f
    f.declarations.add("declare void @llvm.prefetch.p0(ptr, i32, i32, i32)")
    reading, keep, data = (f.constant(x, "i32") for x in (0, 3, 1))
    with f.when(job.order_step.test("ne", 0)), each_record(job.sources, size(Source)) as record:
        source = read(Source, record)
        with f.loop_if_any(start, stop) as rows:
            place = source.address.cast("ptr", "inttoptr") + order[rows.index] * source.row_step
            f.call("@llvm.prefetch.p0", place, reading, keep, data)


def once(name: str) -> Function:
    f, job = _start(name)
    _run(job, job.steps, 1)
    f.ret()
    return f


def map_rows(name: str, width: int) -> Function:
    """Run the steps on rows `start` to `stop`, and copy their outputs to `out`."""
    f, job = _start(name)
    _run(job, job.shared, 1)
    with f.loop(job.start, job.stop, job.tile) as tiles:
        first = tiles.index
        count = (job.stop - first).at_most(job.tile)
        _load_tile(job, lambda lane: first + lane, count, width)
        _run(job, job.steps, count)
        whole, step = count & -width, job.output_count
        with f.loop_if_any(0, step) as column:
            results = job.work + job.outputs + column.index * job.tile
            out = job.out + first * step + column.index
            for start, stop, lanes in (0, whole, width), (whole, count, 1):
                with f.loop_if_any(start, stop, lanes) as rows:
                    for i in range(lanes):
                        (out + (rows.index + i) * step).store((results + rows.index + i).load())
    f.ret()
    return f


def train(name: str, width: int) -> Function:
    """Train from `start` until at least `stop` rows are done, counting on through the epochs.

    After the sources' columns come two more inputs: that count, and each row's share of its batch.
    Each epoch ends by moving the outputs, which are sums, to `out`. `start` is written back.
    """
    f, job = _start(name)
    rows, batch = job.rows, job.batch
    lane_numbers = f.pack([f.constant(float(lane)) for lane in range(width)])
    epoch = job.start / rows
    row = job.start - epoch * rows
    _run(job, job.shared, 1)
    with f.repeat(row, row / batch * batch, epoch) as state:
        row, batch_start, epoch = state
        batch_end = (batch_start + batch).at_most(rows)
        count = (batch_end - row).at_most(job.tile) if width > 1 else f.whole(1)
        order = job.order + epoch * job.order_step
        if width > 1:
            _prefetch(job, order, row + count, (row + count + count).at_most(rows))
        counters = _load_tile(job, (order + row).__getitem__, count, width)
        share = (1.0 / (batch_end - batch_start).cast("double", "sitofp")).broadcast(width)
        with f.loop(0, count, width) as lanes:
            done = (job.counter + epoch * rows + row + lanes.index).cast("double", "sitofp")
            (counters + lanes.index).store(done.broadcast(width) + lane_numbers)
            (counters + job.tile + lanes.index).store(share)
        _run(job, job.steps, count)
        row += count
        batch_over, epoch_over = row.test("eq", batch_end), row.test("eq", rows)
        with f.when(batch_over):
            _run(job, job.update, 1)
            _run(job, job.shared, 1)
        with f.when(epoch_over), f.loop(0, job.output_count) as sums:
            place = job.work + job.outputs + sums.index
            (job.out + epoch * job.output_count + sums.index).store(place.load())
            place.store(f.constant(0.0))
        batch_start = epoch_over.select(0, batch_over.select(row, batch_start))
        row, epoch = epoch_over.select(0, row), epoch_over.select(epoch + 1, epoch)
        reached = epoch * rows + row
        state[:] = [row, batch_start, epoch, reached.test("slt", job.stop)]
    (f.args[0] + Job.start.offset // 8).store(reached)
    f.ret()
    return f
