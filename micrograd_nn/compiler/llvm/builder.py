"""Write LLVM IR with Python's operators.

>>> f = Function("twice", "double", x="double")
>>> f.ret(f.args[0] * 2.0)
>>> print(f.lines[1])
%v1 = fmul double %x, 0x4000000000000000
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

Kernel = tuple[Any, ...]  # a function that writes a Function, then its arguments


def vector(element: str, width: int) -> str:
    return element if width == 1 else f"<{width} x {element}>"


def _arithmetic(real: str, whole: str, swap: bool = False) -> Callable[[Reg, Any], Reg]:
    def method(self: Reg, other: Any) -> Reg:
        if self.element == "ptr":  # everything that we address is eight bytes wide
            return self.f.emit("ptr", 1, f"getelementptr i64, {self}, {self.f.whole(other)}")
        a, b = (self.like(other), self) if swap else (self, self.like(other))
        opcode = real if self.element == "double" else whole
        return self.f.emit(self.element, self.width, f"{opcode} {a}, {b.name}")

    return method


class Reg:
    """A register or a constant: one number, or `width` of them side by side."""

    __slots__ = ("element", "f", "name", "width")

    def __init__(self, f: Function, element: str, width: int, name: str) -> None:
        self.f, self.element, self.width, self.name = f, element, width, name

    @property
    def type(self) -> str:
        return vector(self.element, self.width)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def like(self, x: Any) -> Reg:
        return x if isinstance(x, Reg) else self.f.constant(x, self.element, self.width)

    __add__, __radd__ = _arithmetic("fadd", "add"), _arithmetic("fadd", "add", True)
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", True)
    __mul__, __rmul__ = _arithmetic("fmul", "mul"), _arithmetic("fmul", "mul", True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv", "sdiv"), _arithmetic("fdiv", "sdiv", True)
    __and__, __or__, __xor__ = _arithmetic("", "and"), _arithmetic("", "or"), _arithmetic("", "xor")
    __lshift__, __rshift__ = _arithmetic("", "shl"), _arithmetic("", "ashr")

    def shift_in_zeros(self, bits: int) -> Reg:
        """`>>` for an unsigned number."""
        return self.f.emit(self.element, self.width, f"lshr {self}, {self.like(bits).name}")

    def __neg__(self) -> Reg:
        return self.f.emit("double", self.width, f"fneg {self}")

    def __abs__(self) -> Reg:
        return self.f.intrinsic("fabs", self)

    def test(self, predicate: str, other: Any) -> Reg:
        opcode = "fcmp" if self.element == "double" else "icmp"
        return self.f.emit(
            "i1", self.width, f"{opcode} {predicate} {self}, {self.like(other).name}"
        )

    def any(self) -> Reg:
        """Whether a test is true in any lane."""
        if (width := self.width) == 1:
            return self
        return self.f.emit(f"i{width}", 1, f"bitcast {self} to i{width}").test("ne", 0)

    def select(self, yes: Any, no: Any) -> Reg:
        model = yes if isinstance(yes, Reg) else no if isinstance(no, Reg) else None
        model = model or self.f.constant(0.0, "double", self.width)
        text = f"select {self}, {model.like(yes)}, {model.like(no)}"
        return self.f.emit(model.element, model.width, text)

    def at_most(self, limit: Any) -> Reg:
        """The smaller of the two. A nan stays."""
        return self.test("ogt" if self.element == "double" else "sgt", limit).select(limit, self)

    def at_least(self, limit: Any) -> Reg:
        return self.test("olt", limit).select(limit, self)

    def fma(self, factor: Any, addend: Any) -> Reg:
        """self * factor + addend, fused where the processor can."""
        return self.f.intrinsic("fmuladd", self, self.like(factor), self.like(addend))

    def cast(self, element: str, how: str = "bitcast") -> Reg:
        return self.f.emit(element, self.width, f"{how} {self} to {vector(element, self.width)}")

    def shuffle(self, other: Reg, lanes: Sequence[int]) -> Reg:
        mask = ", ".join(f"i32 {lane}" for lane in lanes)
        text = f"shufflevector {self}, {other}, <{len(lanes)} x i32> <{mask}>"
        return self.f.emit(self.element, len(lanes), text)

    def lane(self, index: int) -> Reg:
        if self.width == 1:
            return self
        return self.f.emit(self.element, 1, f"extractelement {self}, i64 {index}")

    def broadcast(self, width: int) -> Reg:
        """One number in every lane."""
        if width == 1:
            return self
        text = f"insertelement {vector(self.element, width)} poison, {self}, i64 0"
        first = self.f.emit(self.element, width, text)
        return first.shuffle(first, [0] * width)

    def load(self, width: int = 1, element: str = "double") -> Reg:
        return self.f.emit(element, width, f"load {vector(element, width)}, {self}, align 8")

    def store(self, x: Reg) -> None:
        self.f.lines.append(f"store {x}, {self}, align 8")

    def __getitem__(self, index: Any) -> Reg:
        """The integer at this index of a table."""
        place: Reg = self + index
        return place.load(1, "i64")


class Loop:
    """A running loop: its counter, and the values that it carries from turn to turn."""

    def __init__(self, index: Reg, carried: list[Reg]) -> None:
        self.index, self.carried = index, carried


class Function:
    """One function under construction."""

    def __init__(self, name: str, result: str = "void", **parameters: str) -> None:
        self.args = [Reg(self, kind.split()[0], 1, f"%{arg}") for arg, kind in parameters.items()]
        listed = ", ".join(f"{kind} %{arg}" for arg, kind in parameters.items())
        self.header = f"{result} @{name}({listed})"
        self.lines = ["start:"]
        self.block = "start"
        self.declarations: set[str] = set()
        self.helpers: dict[str, Kernel] = {}
        self._count = 0

    def fresh(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def emit(self, element: str, width: int, text: str) -> Reg:
        name = self.fresh("%v")
        self.lines.append(f"{name} = {text}")
        return Reg(self, element, width, name)

    def constant(self, x: float, element: str = "double", width: int = 1) -> Reg:
        text = "0x" + struct.pack(">d", x).hex().upper() if element == "double" else str(x)
        lanes = ", ".join([f"{element} {text}"] * width)  # LLVM 15 has no `splat`
        return Reg(self, element, width, text if width == 1 else f"<{lanes}>")

    def whole(self, x: Any) -> Reg:
        return x if isinstance(x, Reg) else self.constant(x, "i64")

    def lane_numbers(self, width: int) -> Reg:
        return self.pack([self.constant(float(lane)) for lane in range(width)])

    def pack(self, numbers: Sequence[Reg]) -> Reg:
        """Single numbers as the lanes of one vector."""
        if len(numbers) == 1:
            return numbers[0]
        packed = Reg(self, "double", len(numbers), "poison")
        for lane, x in enumerate(numbers):
            packed = self.emit("double", len(numbers), f"insertelement {packed}, {x}, i64 {lane}")
        return packed

    def transposed(self, rows: Sequence[Reg]) -> list[Reg]:
        """The columns of a square of numbers, by swapping ever larger blocks."""
        rows, width, span = list(rows), len(rows), 1
        while span < width:
            low = [lane - span + width if lane & span else lane for lane in range(width)]
            high = [lane + span for lane in low]
            rows = [
                rows[i & ~span].shuffle(rows[i | span], high if i & span else low)
                for i in range(width)
            ]
            span *= 2
        return rows

    def intrinsic(self, name: str, *args: Reg) -> Reg:
        x = args[0]
        callee = f"{x.type} @llvm.{name}.{f'v{x.width}' * (x.width > 1)}f64"
        self.declarations.add(f"declare {callee}({', '.join(a.type for a in args)})")
        return self.emit("double", x.width, f"call {callee}({', '.join(map(str, args))})")

    def call_c(self, name: str, *args: Reg) -> Reg:
        """A function of C's math library, on one lane after another."""
        self.declarations.add(f"declare double @{name}({', '.join(['double'] * len(args))})")
        lanes = [", ".join(str(x.lane(i)) for x in args) for i in range(args[0].width)]
        return self.pack([self.emit("double", 1, f"call double @{name}({x})") for x in lanes])

    def call(self, callee: str, *args: Reg) -> None:
        self.lines.append(f"call void {callee}({', '.join(map(str, args))})")

    def ret(self, x: Reg | None = None) -> None:
        self.lines.append(f"ret {x or 'void'}")

    def _enter(self, block: str, jump: str) -> None:
        self.lines += [jump, f"{block}:"]
        self.block = block

    @contextmanager
    def repeat(self, *initial: Any) -> Iterator[list[Reg]]:
        """A do-while loop. The body replaces the list's items, then appends the test to go on."""
        before, body, after = self.block, self.fresh("b"), self.fresh("b")
        self._enter(body, f"br label %{body}")
        first = [self.whole(x) for x in initial]
        carried = [Reg(self, x.element, x.width, self.fresh("%v")) for x in first]
        top, state = len(self.lines), list(carried)
        yield state
        again = state.pop()
        self.lines[top:top] = [
            f"{now.name} = phi {now.type} [{a.name}, %{before}], [{b.name}, %{self.block}]"
            for now, a, b in zip(carried, first, state, strict=True)
        ]
        self._enter(after, f"br {again}, label %{body}, label %{after}")

    @contextmanager
    def loop(self, start: Any, stop: Any, step: Any = 1, *carried: Reg) -> Iterator[Loop]:
        """`for index in range(start, stop, step)`, for a range that is never empty."""
        with self.repeat(start, *carried) as state:
            loop = Loop(state[0], state[1:])
            yield loop
            following = loop.index + step
            state[:] = [following, *loop.carried, following.test("slt", stop)]

    @contextmanager
    def when(self, condition: Reg) -> Iterator[None]:
        body, after = self.fresh("b"), self.fresh("b")
        self._enter(body, f"br {condition}, label %{body}, label %{after}")
        yield
        self._enter(after, f"br label %{after}")

    @contextmanager
    def loop_if_any(self, start: Any, stop: Any, step: Any = 1) -> Iterator[Loop]:
        """`loop`, for a range that may be empty."""
        with self.when(self.whole(start).test("slt", stop)), self.loop(start, stop, step) as loop:
            yield loop

    def either(self, condition: Reg, yes: Callable[[], Reg], no: Callable[[], Reg]) -> Reg:
        """`yes() if condition else no()`. A vector counts as true if any lane is."""
        condition = condition.any()
        first, second, after = self.fresh("b"), self.fresh("b"), self.fresh("b")
        self._enter(first, f"br {condition}, label %{first}, label %{second}")
        a, a_block = yes(), self.block
        self._enter(second, f"br label %{after}")
        b, b_block = no(), self.block
        self._enter(after, f"br label %{after}")
        text = f"phi {a.type} [{a.name}, %{a_block}], [{b.name}, %{b_block}]"
        return self.emit(a.element, a.width, text)

    def text(self, linkage: str = "") -> str:
        return "\n".join([f"define {linkage} {self.header} nounwind {{", *self.lines, "}"])
