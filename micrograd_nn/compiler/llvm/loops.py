"""Kernels for whole arrays: fused loops of elementwise operations and reductions, and products.

The table of each starts with the `Part` that it is to do, so that threads can share the work.

>>> double = Loop((6,), ((1,), (1,)), ((LOAD, (0,)), (ops.add, (0, 0))), (Output(1, 1),), ())
>>> fused("k", double, Host("", "", width=4, depth=3)).header
'void @k(ptr %work, ptr %table, i64 %lanes)'
"""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from functools import reduce
from itertools import product as pairs
from typing import Any, NamedTuple

from ... import ops
from .arithmetic import apply
from .builder import Function, Reg
from .machine import Host
from .objects import array_at
from .tables import kernel, read, size

LOAD, LITERAL = "load", "literal"  # with the number of an array, and with a float's hex
_LOAD, _GATHER = 6, 30  # the cost of an element in memory, in multiplications
_IDENTITY = {ops.add: 0.0, ops.maximum: -math.inf, ops.minimum: math.inf}


class Output(NamedTuple):
    array: int
    node: int
    reduction: Any = None  # the operation that combines the elements that fall on one place


class Part(NamedTuple):
    """A run along the first axis of a loop, or along the longer axis of a product."""

    start: Any
    stop: Any
    flag: Any  # its address; see `Loop`

    def of(self, span: range) -> tuple[Reg, Reg, int]:
        """The bounds of a loop over what it has of this span."""
        start = self.start.test("slt", span.start).select(span.start, self.start)
        return start, self.stop.at_most(span.stop), span.step


class Loop(NamedTuple):
    shape: tuple[int, ...]  # with at least one axis
    strides: tuple[tuple[int, ...], ...]  # for each array, in elements
    nodes: tuple[tuple[Any, tuple[Any, ...]], ...]  # each may use those before it
    outputs: tuple[Output, ...]
    checked: tuple[int, ...]  # if one of these nodes is not finite, the flag is set to nan

    def to_split(self, host: Host) -> tuple[range, int, int]:
        """All that its Parts cover, its cost in multiplications, and where a Part may start."""
        each = sum(_LOAD if own[-1] in (0, 1) else _GATHER for own in self.strides)
        each += sum(getattr(op, "cost", 0) for op, _ in self.nodes)
        cost = 0 if any(out.reduction for out in self.outputs) else each * math.prod(self.shape)
        return range(self.shape[0]), cost, 1 if self.shape[1:] else host.width


class Product(NamedTuple):
    """a @ b, where the rows of b and of the result are contiguous."""

    rows: int
    terms: int
    columns: int
    a_strides: tuple[int, ...]
    b_stride: int

    def cuts(self, host: Host) -> tuple[int, int]:
        """The height and the width of a tile."""
        return 6 if host.depth > 3 else 4, host.depth * host.width

    def to_split(self, host: Host) -> tuple[range, int, int]:
        """As for a Loop."""
        (height, breadth), cost = self.cuts(host), self.rows * self.terms * self.columns
        if self.rows >= self.columns:
            return range(self.rows), cost, height
        return range(self.columns), cost, breadth


def _spans(count: int, step: int) -> list[range]:
    """Whole steps, and then what remains as one more. LLVM has vectors of any width."""
    whole = count // step * step
    return [range(a, b, min(step, b - a)) for a, b in [(0, whole), (whole, count)] if b > a]


def product(name: str, form: Product, host: Host) -> Function:
    """A tile of the result stays in registers while all its terms are added."""
    f, _, table, _ = kernel(name, pointer="ptr")
    part, width = read(Part, table), host.width
    a, b, out = (array_at(table + size(Part), i).data for i in range(3))
    (down, along), (height, breadth) = form.a_strides, form.cuts(host)
    whole = Part(f.whole(0), f.whole(max(form.rows, form.columns)), None)
    own_rows, own_columns = (part, whole) if form.rows >= form.columns else (whole, part)
    for columns, rows in pairs(_spans(form.columns, breadth), _spans(form.rows, height)):
        vectors = [(x, min(width, columns.step - x)) for x in range(0, columns.step, width)]
        tile = list(pairs(range(rows.step), vectors))
        zeros = [f.constant(0.0, "double", lanes) for _, (_, lanes) in tile]
        with f.loop_if_any(*own_columns.of(columns)) as j, f.loop_if_any(*own_rows.of(rows)) as i:
            left, right = a + i.index * down, b + j.index
            with f.loop(0, form.terms, 1, *zeros) as k:
                column, row = left + k.index * along, right + k.index * form.b_stride
                ys = [(row + x).load(lanes) for x, lanes in vectors]
                xs = [(column + r * down).load() for r in range(rows.step)]
                terms = zip(pairs(xs, ys), k.carried, strict=True)
                k.carried = [x.broadcast(y.width).fma(y, total) for (x, y), total in terms]
            corner = out + i.index * form.columns + j.index
            for (r, (x, _)), total in zip(tile, k.carried, strict=True):
                (corner + (r * form.columns + x)).store(total)
    f.ret()
    return f


def fused(name: str, loop: Loop, host: Host) -> Function:
    f, work, table, _ = kernel(name, pointer="ptr")
    part = read(Part, table)
    starts = [array_at(table + size(Part), i).data for i in range(len(loop.strides))]
    for out in (out for out in loop.outputs if out.reduction):
        count = math.prod(n for n, s in zip(loop.shape, loop.strides[out.array], strict=True) if s)
        with f.loop(0, count) as place:
            (starts[out.array] + place.index).store(f.constant(_IDENTITY[out.reduction]))
    with ExitStack() as outer:
        for axis, count in enumerate(loop.shape[:-1]):
            bounds = (0, count) if axis else (part.start, part.stop)
            i = outer.enter_context(f.loop(*bounds)).index
            starts = [x + i * own[axis] for x, own in zip(starts, loop.strides, strict=True)]
        for span in _spans(loop.shape[-1], host.width):
            whole = span.start, span.stop, span.step
            start, stop, width = whole if loop.shape[1:] else part.of(span)
            with f.when(f.whole(start).test("slt", stop)):
                _along_row(loop, starts, work + part.flag, start, stop, width)
    f.ret()
    return f


def _along_row(loop: Loop, starts: list[Reg], flag: Reg, start: Any, stop: Any, width: int) -> None:
    f, steps = flag.f, [own[-1] for own in loop.strides]
    # A reduction along the row stays in a register until the row ends.
    carried = [out for out in loop.outputs if out.reduction and not steps[out.array]]
    initial = [f.constant(_IDENTITY[out.reduction], "double", width) for out in carried]
    with f.loop(start, stop, width, *initial) as row:
        places = [x + row.index * step for x, step in zip(starts, steps, strict=True)]
        found: list[Reg] = []
        for op, args in loop.nodes:
            if op is LOAD:
                found.append(_load(places[args[0]], steps[args[0]], width))
            elif op is LITERAL:
                found.append(f.constant(float.fromhex(args[0]), "double", width))
            else:
                found.append(apply(op, [found[x] for x in args]))
        for out in loop.outputs:
            if out in carried:
                i = carried.index(out)
                row.carried[i] = apply(out.reduction, [row.carried[i], found[out.node]])
            else:
                _store(places[out.array], [found[out.node]], out.reduction)
        if loop.checked:
            total = reduce(Reg.__add__, [found[x] for x in loop.checked])
            with f.when(abs(total).test("uge", math.inf).any()):
                flag.store(f.constant(math.nan))
    for out, total in zip(carried, row.carried, strict=True):
        _store(starts[out.array], [total.lane(i) for i in range(width)], out.reduction)


def _load(place: Reg, step: int, width: int) -> Reg:
    if step in (0, 1):
        return place.load(width) if step else place.load().broadcast(width)
    return place.f.pack([(place + lane * step).load() for lane in range(width)])


def _store(place: Reg, parts: Sequence[Reg], reduction: ops.Op | None) -> None:
    if reduction:
        parts = [*parts, place.load(parts[0].width)]
        while len(parts) > 1:  # as a tree, for a short critical path
            parts = [*parts[2:], apply(reduction, parts[:2])]
    place.store(parts[0])
