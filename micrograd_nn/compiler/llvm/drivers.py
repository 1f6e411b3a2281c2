"""The outer loops: over a list of steps, over rows, and over epochs. Each takes one `Job`.

A list of steps is a run of (kernel's address, length, table...) that ends with a 0.

>>> once("k").header
'void @k(ptr %job)'
"""

import ctypes
from types import SimpleNamespace
from typing import Any, NamedTuple

from .builder import Function, Reg
from .sources import load_tile, prefetch
from .tables import FIRST_LIST, each_record, kernel, read, size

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
        ("turn", _WHOLE),  # the most rows that are shared out among replicas at once
        ("parts", _ADDRESS),  # steps that do so, and add up the replicas' sums
        ("turn_order", _ADDRESS),  # these three tell the replicas of the present turn
        ("turn_counter", _WHOLE),
        ("turn_batch", _WHOLE),
    ]


def _fields(address: Reg) -> Any:
    job = SimpleNamespace(address=address)
    for i, (field, kind, *_) in enumerate(Job._fields_):
        setattr(job, field, (address + i).load(1, "ptr" if kind is _ADDRESS else "i64"))
    return job


def _write(job: Any, **fields: Reg) -> None:
    for field, x in fields.items():
        (job.address + getattr(Job, field).offset // 8).store(x)


def _start(name: str) -> tuple[Function, Any]:
    f = Function(name, job="ptr")
    return f, _fields(f.args[0])


def _run(job: Any, steps: Reg, lanes: Any) -> None:
    f = steps.f
    with f.when(steps[0].test("ne", 0)), f.repeat(steps) as state:
        step = state[0]
        f.call(step.load(1, "ptr").name, job.work, step + 2, f.whole(lanes))
        following = step + step[1]
        state[:] = [following, following[0].test("ne", 0)]


def once(name: str) -> Function:
    f, job = _start(name)
    _run(job, job.steps, 1)
    f.ret()
    return f


def map_rows(name: str, width: int, interleaved: int) -> Function:
    """Run the steps on rows `start` to `stop`, and copy their outputs to `out`.

    Unless it is 0, `interleaved` is the count of outputs, which then go out in whole vectors.
    """
    f, job = _start(name)
    _run(job, job.shared, 1)
    with f.loop(job.start, job.stop, job.tile) as tiles:
        first = tiles.index
        count = (job.stop - first).at_most(job.tile)
        load_tile(job, first, count, width)
        _run(job, job.steps, count)
        whole, step = count & -width, job.output_count
        results, out = job.work + job.outputs, job.out + first * step
        if interleaved:
            with f.loop_if_any(0, whole, width) as rows:
                columns = [
                    (results + job.tile * k + rows.index).load(width) for k in range(interleaved)
                ]
                numbers = [column.lane(i) for i in range(width) for column in columns]
                for i in range(0, len(numbers), width):
                    (out + rows.index * interleaved + i).store(f.pack(numbers[i : i + width]))
        leftover = (whole, count, 1)  # the rows that do not fill a vector
        remaining = [leftover] if interleaved else [(0, whole, width), leftover]
        with f.loop_if_any(0, step) as column:
            source, target = results + column.index * job.tile, out + column.index
            for start, stop, lanes in remaining:
                with f.loop_if_any(start, stop, lanes) as rows:
                    for i in range(lanes):
                        (target + (rows.index + i) * step).store((source + rows.index + i).load())
    f.ret()
    return f


def _train_tile(job: Any, order: Reg, count: Reg, counter: Reg, batch: Reg, width: int) -> None:
    """After the sources' columns come two more inputs: each row's count, and its share."""
    f = order.f
    counters = load_tile(job, order, count, width)
    share = (1.0 / batch.cast("double", "sitofp")).broadcast(width)
    first = counter.cast("double", "sitofp").broadcast(width) + f.lane_numbers(width)
    with f.loop(0, count, width, first) as lanes:
        (counters + lanes.index).store(lanes.carried[0])
        (counters + job.tile + lanes.index).store(share)
        lanes.carried = [lanes.carried[0] + float(width)]
    _run(job, job.steps, count)


def train(name: str, width: int, replicated: bool) -> Function:
    """Train from `start` until at least `stop` rows are done, counting on through the epochs.

    Each epoch ends by moving the outputs, which are sums, to `out`. `start` is written back.
    """
    f, job = _start(name)
    rows, batch = job.rows, job.batch
    epoch = job.start / rows
    row = job.start - epoch * rows
    _run(job, job.shared, 1)
    with f.repeat(row, row / batch * batch, epoch) as state:
        row, batch_start, epoch = state
        batch_end = (batch_start + batch).at_most(rows)
        order, counter = job.order + epoch * job.order_step, job.counter + epoch * rows + row
        length = batch_end - batch_start
        count = (batch_end - row).at_most(job.turn if replicated else job.tile)
        if replicated:
            _write(job, turn_order=order + row, turn_counter=counter, turn_batch=length)
            _run(job, job.parts, count)
        elif width > 1:
            prefetch(job, order, row + count, (row + count + count).at_most(rows))
            _train_tile(job, order + row, count, counter, length, width)
        else:
            _train_tile(job, order + row, f.whole(1), counter, f.whole(1), width)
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
    _write(job, start=reached)
    f.ret()
    return f


class Replica(NamedTuple):
    """A copy of the whole work array, which takes one part of each turn's rows. The first part
    uses the original. This heads the table, whose records are Spans."""

    job: Any  # where the Job's address lies
    part: Any
    parts: Any
    offset: Any


class Span(NamedTuple):
    """Numbers that a replica needs afresh for each turn: a copy of weights, or sums set to 0."""

    start: Any
    stop: Any
    is_sum: Any


def train_part(name: str, width: int) -> Function:
    f, work, table, rows = kernel(name, pointer="ptr")
    replica = read(Replica, table + FIRST_LIST)
    job = _fields((work + replica.job).load(1, "ptr"))
    job.work = work + replica.offset
    with f.when(replica.part.test("ne", 0)):
        with each_record(table, size(Span)) as record:
            span = read(Span, record)
            with (
                f.when(span.is_sum.test("eq", 0)),
                f.loop_if_any(span.start, span.stop, width) as i,
            ):
                (job.work + i.index).store((work + i.index).load(width))
            with f.when(span.is_sum.test("ne", 0)), f.loop(span.start, span.stop, width) as i:
                (job.work + i.index).store(f.constant(0.0, "double", width))
        _run(job, job.shared, 1)
    length = ((rows - 1) / replica.parts + width) & -width
    stop = (length * (replica.part + 1)).at_most(rows)
    with f.loop_if_any(length * replica.part, stop, job.tile) as tiles:
        first, count = tiles.index, (stop - tiles.index).at_most(job.tile)
        prefetch(job, job.turn_order, first + count, (first + count + count).at_most(stop))
        order, counter = job.turn_order + first, job.turn_counter + first
        _train_tile(job, order, count, counter, job.turn_batch, width)
    f.ret()
    return f


def add_part(name: str, width: int) -> Function:
    """Add a replica's sums to the original's."""
    f, work, table, _ = kernel(name)
    own = work + read(Replica, table + FIRST_LIST).offset
    with each_record(table, size(Span)) as record:
        span = read(Span, record)
        with f.when(span.is_sum.test("ne", 0)), f.loop(span.start, span.stop, width) as i:
            (work + i.index).store((work + i.index).load(width) + (own + i.index).load(width))
    f.ret()
    return f
