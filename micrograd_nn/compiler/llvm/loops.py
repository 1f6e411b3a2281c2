"""Kernels for whole arrays: fused loops of elementwise operations and reductions, and products.

Each takes a Python list of NumPy arrays, and a table of where in that list its own arrays are,
and then the flag.

>>> double = Loop((6,), ((1,), (1,)), ((LOAD, (0,)), (ops.add, (0, 0))), (Output(1, 1),), ())
>>> fused("k", double, Host("", "", width=4, depth=3)).header
'void @k(ptr %arrays, ptr %table)'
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
from .objects import array_in_list

LOAD, LITERAL = "load", "literal"  # with the number of an array, and with a float's hex
_IDENTITY = {ops.add: 0.0, ops.maximum: -math.inf, ops.minimum: math.inf}


class Output(NamedTuple):
    array: int
    node: int
    reduction: Any = (
        None  # the operation, if any, that combines the elements that fall on one place
    )


class Loop(NamedTuple):
    shape: tuple[int, ...]  # with at least one axis
    strides: tuple[tuple[int, ...], ...]  # for each array, in elements
    nodes: tuple[tuple[Any, tuple[Any, ...]], ...]  # each may use those before it
    outputs: tuple[Output, ...]
    checked: tuple[int, ...]  # if one of these nodes is not finite, the flag is set to nan


class Product(NamedTuple):
    """a @ b, where the rows of b and of the result are contiguous."""

    rows: int
    terms: int
    columns: int
    a_strides: tuple[int, ...]
    b_stride: int


def _spans(count: int, step: int) -> list[range]:
    """Whole steps, and then what remains as one more. LLVM has vectors of any width."""
    whole = count // step * step
    return [range(a, b, min(step, b - a)) for a, b in [(0, whole), (whole, count)] if b > a]


def product(name: str, form: Product, host: Host) -> Function:
    """A tile of the result stays in registers while all its terms are added."""
    f, width = Function(name, arrays="ptr", table="ptr"), host.width
    a, b, out = (array_in_list(f.args[0], f.args[1][i]) for i in range(3))
    (down, along), height = form.a_strides, 6 if host.depth > 3 else 4
    for columns, rows in pairs(_spans(form.columns, host.depth * width), _spans(form.rows, height)):
        vectors = [(x, min(width, columns.step - x)) for x in range(0, columns.step, width)]
        tile = list(pairs(range(rows.step), vectors))
        zeros = [f.constant(0.0, "double", lanes) for _, (_, lanes) in tile]
        with (
            f.loop(columns.start, columns.stop, columns.step) as j,
            f.loop(rows.start, rows.stop, rows.step) as i,
        ):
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


def sequence(name: str) -> Function:
    """Run kernels in turn. A record is its own length, a kernel's address and its table."""
    f = Function(name, arrays="ptr", table="ptr")
    with f.repeat(f.args[1]) as state:
        f.call((state[0] + 1).load(1, "ptr").name, f.args[0], state[0] + 2)
        following = state[0] + state[0][0]
        state[:] = [following, following[0].test("ne", 0)]
    f.ret()
    return f


def fused(name: str, loop: Loop, host: Host) -> Function:
    f = Function(name, arrays="ptr", table="ptr")
    arrays, table = f.args
    starts = [array_in_list(arrays, table[i]) for i in range(len(loop.strides))]
    flag = array_in_list(arrays, table[len(starts)])
    for out in (out for out in loop.outputs if out.reduction):
        size = math.prod(n for n, s in zip(loop.shape, loop.strides[out.array], strict=True) if s)
        with f.loop(0, size) as place:
            (starts[out.array] + place.index).store(f.constant(_IDENTITY[out.reduction]))
    with ExitStack() as outer:
        for axis, count in enumerate(loop.shape[:-1]):
            i = outer.enter_context(f.loop(0, count)).index
            starts = [x + i * own[axis] for x, own in zip(starts, loop.strides, strict=True)]
        for span in _spans(loop.shape[-1], host.width):
            _along_row(loop, starts, flag, span)
    f.ret()
    return f


def _along_row(loop: Loop, starts: list[Reg], flag: Reg, span: range) -> None:
    f, width, steps = flag.f, span.step, [own[-1] for own in loop.strides]
    # A reduction along the row stays in a register until the row ends.
    carried = [out for out in loop.outputs if out.reduction and not steps[out.array]]
    initial = [f.constant(_IDENTITY[out.reduction], "double", width) for out in carried]
    with f.loop(span.start, span.stop, width, *initial) as row:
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
