"""The kernels that run other steps: a whole plan, a loop over rows, and a loop over batches.

>>> entry("k").header
'void @k(ptr %call)'
"""

import ctypes
from types import SimpleNamespace
from typing import Any, NamedTuple

from .builder import Function, Reg
from .objects import array_at
from .sources import Sources, load_tile, prefetch
from .tables import each_record, kernel, read, run_steps, size

_ADDRESS, _INTEGER = ctypes.c_void_p, ctypes.c_int64
INTERLEAVED = 8  # the most outputs of a row that go out in whole vectors


class Job(ctypes.Structure):
    """What a loop over rows is to do now. It lies in the work array."""

    _fields_ = [
        ("start", _INTEGER),
        ("stop", _INTEGER),
        # The rest is for training. `batches` sets the two above and the next three for each turn.
        ("order", _ADDRESS),  # the rows' numbers, in the order of this epoch
        ("counter", _INTEGER),  # what the count of rows stood at when this epoch began
        ("length", _INTEGER),  # of this batch
        ("done", _INTEGER),  # rows, counting on through the epochs
        ("goal", _INTEGER),
        ("rows", _INTEGER),  # in an epoch
        ("batch", _INTEGER),
        ("first_order", _ADDRESS),
        ("order_step", _INTEGER),  # from one epoch's order to the next
        ("first_counter", _INTEGER),
        ("log", _ADDRESS),  # it gets a row of sums for each epoch
    ]


def _fields(address: Reg) -> Any:
    job = SimpleNamespace(address=address)
    for i, (field, kind, *_) in enumerate(Job._fields_):
        setattr(job, field, (address + i).load(1, "ptr" if kind is _ADDRESS else "i64"))
    return job


def _write(job: Any, **fields: Reg) -> None:
    for field, x in fields.items():
        (job.address + getattr(Job, field).offset // 8).store(x)


def _address(place: Reg) -> Reg:
    return place.load(1, "ptr")


def entry(name: str) -> Function:
    """What Python calls. Its one argument holds the addresses of the work array and the steps."""
    f = Function(name, call="ptr")
    run_steps(_address(f.args[0]), _address(f.args[0] + 1), 1)
    f.ret()
    return f


def in_replica(name: str) -> Function:
    """Run some steps on a copy of the memory. The table has how far on that copy lies."""
    f, work, table, lanes = kernel(name, pointer="ptr")
    run_steps(work + table[0], _address(table + 1), lanes)
    f.ret()
    return f


class Span(NamedTuple):
    target: Any
    source: Any
    length: Any


def spans(name: str, action: str, width: int) -> Function:
    """The action is to "copy" each Span, to "add" it to its target, or to "clear" the target."""
    f, work, table, _ = kernel(name)
    with each_record(table, size(Span)) as record:
        span = read(Span, record)
        cut = span.length & -width
        for start, stop, lanes in (0, cut, width), (cut, span.length, 1):
            with f.loop_if_any(start, stop, lanes) as along:
                target, source = work + span.target + along.index, work + span.source + along.index
                x = f.constant(0.0, "double", lanes) if action == "clear" else source.load(lanes)
                target.store(target.load(lanes) + x if action == "add" else x)
    f.ret()
    return f


class Tiles(NamedTuple):
    """The table of `tiles`. Its steps follow, and its arrays: the results, and then the sources."""

    job: Any
    tile: Any
    inputs: Any  # where the first lies; the others follow `tile` apart
    outputs: Any
    output_count: Any
    sources: Any  # how many there are
    part: Any  # it takes this one of so many equal runs of the Job's rows
    parts: Any


def tiles(name: str, width: int, outputs: int, is_training: bool) -> Function:
    """Run the steps on a Job's rows, a tile at a time. A width of 1 means that it has one row.

    `outputs` is their count, or any number past INTERLEAVED if there are more than that.
    """
    f, work, table, _ = kernel(name, pointer="ptr")
    loop, steps = read(Tiles, table), table + size(Tiles)
    job, arrays = _fields(work + loop.job), steps + 1
    sources = Sources(arrays, 1, loop.sources + 1)

    def run(first: Reg, count: Reg) -> None:
        rows = job.order + first if is_training else first
        after = load_tile(sources, rows, count, work + loop.inputs, loop.tile, width)
        if is_training:
            _count_rows(job, after, loop.tile, first, count, width)
        run_steps(work, _address(steps), count)
        if outputs:
            out = array_at(arrays, 0).data + first * loop.output_count
            _store_outputs(loop, work + loop.outputs, out, count, width, outputs)

    if width == 1:
        run(job.start, f.whole(1))
    else:
        length = ((job.stop - job.start - 1) / loop.parts + width) & -width
        start = job.start + length * loop.part
        stop = (start + length).at_most(job.stop)
        with f.loop_if_any(start, stop, loop.tile) as tile:
            count = (stop - tile.index).at_most(loop.tile)
            if is_training:
                following = tile.index + count
                with f.when(job.order_step.test("ne", 0)):
                    prefetch(sources, job.order, following, (following + count).at_most(job.rows))
            run(tile.index, count)
    f.ret()
    return f


def _count_rows(job: Any, inputs: Reg, tile: Reg, first: Reg, count: Reg, width: int) -> None:
    """Training has two more inputs: each row's count, and its share of the batch."""
    f = inputs.f
    length = job.length.cast("double", "sitofp") if width > 1 else f.constant(1.0)
    share = (1.0 / length).broadcast(width)
    counts = (job.counter + first).cast("double", "sitofp").broadcast(width)
    with f.loop(0, count, width, counts + f.lane_numbers(width)) as lanes:
        (inputs + lanes.index).store(lanes.carried[0])
        (inputs + tile + lanes.index).store(share)
        lanes.carried = [lanes.carried[0] + float(width)]


def _store_outputs(
    loop: Tiles, results: Reg, out: Reg, count: Reg, width: int, outputs: int
) -> None:
    f, whole, step = out.f, count & -width, loop.output_count
    remaining: list[tuple[Any, Reg, int]] = [(whole, count, 1)]  # rows that do not fill a vector
    if outputs > INTERLEAVED:
        remaining.append((0, whole, width))
    else:
        with f.loop_if_any(0, whole, width) as rows:
            columns = [(results + loop.tile * k + rows.index).load(width) for k in range(outputs)]
            numbers = [column.lane(i) for i in range(width) for column in columns]
            for i in range(0, len(numbers), width):
                (out + rows.index * outputs + i).store(f.pack(numbers[i : i + width]))
    with f.loop(0, step) as column:
        source, target = results + column.index * loop.tile, out + column.index
        for start, stop, lanes in remaining:
            with f.loop_if_any(start, stop, lanes) as rows:
                for i in range(lanes):
                    (target + (rows.index + i) * step).store((source + rows.index + i).load())


class Batches(NamedTuple):
    """The table of `batches`. The steps for a turn follow, and then those that end a batch."""

    job: Any
    turn: Any  # the most rows that are taken at once
    sums: Any  # each epoch ends by moving these to the log
    count: Any


def batches(name: str) -> Function:
    """Train until the Job's `done` has reached its `goal`, or a little more."""
    f, work, table, _ = kernel(name, pointer="ptr")
    loop, steps = read(Batches, table), table + size(Batches)
    job = _fields(work + loop.job)
    rows, batch = job.rows, job.batch
    epoch = job.done / rows
    row = job.done - epoch * rows
    with f.repeat(row, row / batch * batch, epoch) as state:
        row, batch_start, epoch = state
        batch_end = (batch_start + batch).at_most(rows)
        stop, order = (row + loop.turn).at_most(batch_end), job.first_order + epoch * job.order_step
        _write(job, start=row, stop=stop, order=order, length=batch_end - batch_start)
        _write(job, counter=job.first_counter + epoch * rows)
        run_steps(work, _address(steps), 1)
        batch_over, epoch_over = stop.test("eq", batch_end), stop.test("eq", rows)
        with f.when(batch_over):
            run_steps(work, _address(steps + 1), 1)
        with f.when(epoch_over), f.loop(0, loop.count) as sums:
            place = work + loop.sums + sums.index
            (job.log + epoch * loop.count + sums.index).store(place.load())
            place.store(f.constant(0.0))
        batch_start = epoch_over.select(0, batch_over.select(stop, batch_start))
        row, epoch = epoch_over.select(0, stop), epoch_over.select(epoch + 1, epoch)
        done = epoch * rows + row
        state[:] = [row, batch_start, epoch, done.test("slt", job.goal)]
    _write(job, done=done)
    f.ret()
    return f
