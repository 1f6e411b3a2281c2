"""The outer loops, in LLVM IR: over a table of steps, over rows, and over epochs.

Each driver takes one array of whole numbers and addresses, named by the tuples below.
A table is a run of (kernel's address, length, operands...) that ends with a 0.

>>> once("k").header
'void @k(ptr %job)'
"""

from collections.abc import Sequence

from .ir import Function, Reg

ONCE = ("work", "table")
ROWS = (*ONCE, "tile", "inputs", "X", "X_width", "y", "y_width", "order", "start", "stop")
MAP = (*ROWS, "outputs", "out", "out_width")
TRAIN = (*ROWS, "update", "rows", "batch", "order_step", "epoch", "sums", "log", "logged")
_POINTERS = {"work", "table", "X", "y", "order", "out", "update", "log"}


def _start(name: str, fields: Sequence[str]) -> tuple[Function, dict[str, Reg]]:
    f = Function(name, job="ptr")
    kinds = ["ptr" if field in _POINTERS else "i64" for field in fields]
    return f, {field: (f.args[0] + i).load(1, kinds[i]) for i, field in enumerate(fields)}


def _run(f: Function, work: Reg, table: Reg, lanes: Reg) -> None:
    with f.repeat(table) as state:
        step = state[0]
        f.call(step.load(1, "ptr").name, work, step + 2, lanes)
        following = step + step[1]
        state[:] = [following, following[0].test("ne", 0)]


def _run_tile(f: Function, job: dict[str, Reg], order: Reg, count: Reg, width: int) -> None:
    """Turn `count` rows into one run of lanes per column, and run the table on them."""
    tile, inputs = job["tile"], job["work"] + job["inputs"]
    with f.loop(0, count if width > 1 else 1, width) as lanes:
        # Spare lanes repeat the last row, so they hold nothing stranger than the data does.
        rows = [
            order[(lanes.index + i).at_most(count - 1) if i else lanes.index] for i in range(width)
        ]
        place = inputs + lanes.index
        for source in ("X", "y"):
            columns = job[f"{source}_width"]
            starts = [job[source] + row * columns for row in rows]
            with f.when(columns.test("sgt", 0)), f.loop(0, columns) as column:
                numbers = [(start + column.index).load() for start in starts]
                (place + column.index * tile).store(f.pack(numbers))
            place += columns * tile
    _run(f, job["work"], job["table"], (count + (width - 1)) & -width)


def _prefetch(f: Function, job: dict[str, Reg], order: Reg, start: Reg, stop: Reg) -> None:
    """Ask for the next rows early, as the processor cannot guess a shuffled order."""
    f.declarations.add("declare void @llvm.prefetch.p0(ptr, i32, i32, i32)")
    read, keep, data = (f.constant(x, "i32") for x in (0, 3, 1))
    shuffled = job["order_step"].test("ne", 0)
    with f.when(shuffled & start.test("slt", stop)), f.loop(start, stop) as rows:
        for source in ("X", "y"):
            place = job[source] + order[rows.index] * job[f"{source}_width"]
            f.call("@llvm.prefetch.p0", place, read, keep, data)


def once(name: str) -> Function:
    f, job = _start(name, ONCE)
    _run(f, job["work"], job["table"], f.whole(1))
    f.ret()
    return f


def map_rows(name: str, width: int) -> Function:
    """Run the table on rows `start` to `stop`, and copy the outputs to `out`.

    `order` counts up from 0 for one tile.
    """
    f, job = _start(name, MAP)
    with f.loop(job["start"], job["stop"], job["tile"]) as tiles:
        first = tiles.index
        count = (job["stop"] - first).at_most(job["tile"])
        moved = {source: job[source] + first * job[f"{source}_width"] for source in ("X", "y")}
        _run_tile(f, job | moved, job["order"], count, width)
        with f.loop(0, job["out_width"]) as column, f.loop(0, count) as row:
            result = job["work"] + job["outputs"] + column.index * job["tile"] + row.index
            (job["out"] + (first + row.index) * job["out_width"] + column.index).store(
                result.load()
            )
    f.ret()
    return f


def train(name: str, width: int) -> Function:
    """Train from row `start` of `epoch` until at least `stop` rows are done, in all epochs.

    The input after X and y is each row's share of its batch. Each batch ends with the `update`
    table, and each epoch by moving `logged` sums to the log. The place reached is written back.
    """
    f, job = _start(name, TRAIN)
    work, rows, batch = job["work"], job["rows"], job["batch"]
    shares = work + job["inputs"] + (job["X_width"] + job["y_width"]) * job["tile"]
    lane_numbers = f.pack([f.constant(float(lane)) for lane in range(width)])
    with f.repeat(job["start"], job["start"] / batch * batch, job["epoch"]) as state:
        row, batch_start, epoch = state
        batch_end = (batch_start + batch).at_most(rows)
        count = (batch_end - row).at_most(job["tile"])
        share = (1.0 / (batch_end - batch_start).cast("double", "sitofp")).spread(width)
        with f.loop(0, count if width > 1 else 1, width) as lanes:
            left = (count - lanes.index).cast("double", "sitofp").spread(width)
            (shares + lanes.index).store(lane_numbers.test("olt", left).select(share, 0.0))
        order = job["order"] + epoch * job["order_step"]
        if width > 1:
            _prefetch(f, job, order, row + count, (row + count + count).at_most(rows))
        _run_tile(f, job, order + row, count, width)
        row += count
        batch_over, epoch_over = row.test("eq", batch_end), row.test("eq", rows)
        with f.when(batch_over):
            _run(f, work, job["update"], f.whole(1))
        with f.when(epoch_over), f.loop(0, job["logged"]) as sums:
            place = work + job["sums"] + sums.index
            (job["log"] + epoch * job["logged"] + sums.index).store(place.load())
            place.store(f.constant(0.0))
        batch_start = epoch_over.select(0, batch_over.select(row, batch_start))
        row, epoch = epoch_over.select(0, row), epoch_over.select(epoch + 1, epoch)
        more = (epoch * rows + row).test("slt", job["stop"])
        state[:] = [row, batch_start, epoch, more]
    (f.args[0] + TRAIN.index("start")).store(row)
    (f.args[0] + TRAIN.index("epoch")).store(epoch)
    f.ret()
    return f
