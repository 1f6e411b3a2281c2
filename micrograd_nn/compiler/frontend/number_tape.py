"""A tape that knows which traced Values stand for plain numbers, and which lines need those.

>>> w, x = Value(2.0), InputValue(3.0)
>>> with NumberTape() as tape:
...     half, product, is_large = x / 2, w * x, bool(x > 1)
>>> tape.is_number(half), tape.is_number(product), [peek.how for peek in tape.peeks]
(True, False, ['branch'])
"""

import dis
import math
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from time import perf_counter
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from ... import ops
from ...calculus.transforms import is_differentiating
from ...core import containers
from ...core.origin import user_frame, user_line
from ...engine import Value
from ...graph import lookup, view, walks
from ...graph.tape import PROBLEMS, InputValue, Placeholder, Tape

_SECONDS_TO_LOOK_ON = 1.0  # for more problems, once there is one


class Peek(NamedTuple):
    """A line that needs the numbers of some nodes."""

    line: str
    how: str
    is_subscript: bool


class NumberTape(Tape):
    def __init__(self) -> None:
        super().__init__()
        self.peeks: dict[Peek, list[Value]] = {}
        self.watched: list[Value] = []  # a call in which one is inf or nan must run as Python
        self.numbers: dict[int, Value] = {}  # by id, the nodes that stand for plain numbers
        self.types: dict[int, frozenset[type]] = {}  # by id, what a placeholder is in plain code
        self._leaves: set[int] = set()  # the ids of Values made from a number not known yet
        self._deadline = math.inf

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        vars(self).pop("made", None)  # a cycle would keep the whole graph for the collector
        for node in self.nodes:
            if type(node) is Placeholder:
                node.__class__ = InputValue  # type: ignore[assignment]
        super().__exit__(kind, error, traceback)

    def made(self, node: Value) -> None:
        """What is computed from plain numbers alone would be a plain number."""
        if node._rule:
            numbers = self.numbers
            for x in view.inputs(node) if node._many else (node._a, node._b):
                if not (x is None or id(x) in numbers or isinstance(x, (InputValue, float))):
                    break
            else:
                if id(node) not in self._leaves:
                    numbers[id(node)] = node
        Tape.made(self, node)  # `super()` would take as long as all the rest

    @contextmanager
    def as_recorded(self) -> Iterator[None]:
        """For our own work: a Value means what it did in the forward pass, with no checks."""
        before, self.made = self.made, self.nodes.append  # type: ignore[method-assign,assignment]
        try:
            yield
        finally:
            self.made = before  # type: ignore[method-assign]

    def leaf(self, node: Value, source: Value) -> None:
        super().leaf(node, source)
        self._leaves.add(id(node))
        self.numbers.pop(id(node), None)

    def equates(self, a: Value, b: Value) -> bool:
        """Two Values are equal only if they are one, which a look-up leaves open."""
        if self.is_number(a) or self.is_number(b):
            return True
        return super().equates(a, b) if lookup.take in view.rules([a, b]) else False

    def object_to(self, node: Value, how: str) -> None:
        """Note it, and go on with this call's numbers, so that one message can list every line."""
        frame = user_frame(sys._getframe())
        self.peeks.setdefault(Peek(user_line(frame), how, _picks_an_item(frame)), []).append(node)
        self._deadline = min(self._deadline, perf_counter() + _SECONDS_TO_LOOK_ON)
        if how != "index" and perf_counter() > self._deadline:  # a `while` might never end
            self.refuse(PROBLEMS[how])

    def watch(self, x: Any) -> None:
        """Leave a call to Python if this number is inf or nan."""
        if isinstance(x, Value):
            self.watched.append(x)

    def expect(self, condition: Any) -> None:
        """Leave a call to Python unless this is true."""
        with self.as_recorded():
            self.watch(ops.where(condition, 0.0, math.nan) + Value(0.0))

    def declare(self, placeholders: Iterable[Value], types: Iterable[type]) -> None:
        """Say what these are in plain code."""
        kinds = frozenset(types)
        for node in placeholders:
            self.types[id(node)], self.numbers[id(node)] = kinds, node

    def as_numpy(self, node: Any, dtype: np.dtype[Any]) -> None:
        """In plain code this holds NumPy's numbers, which raise no errors and may wrap around."""
        if self.is_number(node):
            self.declare([node], [dtype.type])

    def coarsest_float(self) -> Any:
        """Machine code has only float64, where plain code may compute with fewer digits."""
        kinds = {np.float64}.union(*set(self.types.values()))
        return min((x for x in kinds if issubclass(x, np.floating)), key=lambda x: x().itemsize)

    def types_of(self, x: Value) -> frozenset[type]:
        """What a number could be in plain code. Arithmetic keeps a type or widens it."""
        if id(x) in self.types:
            return self.types[id(x)]
        sources = walks.upstream([x], lambda v: () if view.op(v) is ops.detach else view.sources(v))
        found = frozenset([float]).union(*(self.types.get(id(v), ()) for v in sources))
        return found | {np.float64} if any(issubclass(t, np.generic) for t in found) else found

    def owned(self, items: list[Any]) -> list[Any]:
        if is_differentiating():  # there the arguments are Values in plain code too
            return items
        return [Value(x) if self.is_number(x) else x for x in items]

    def is_number(self, x: Any) -> bool:
        """Whether plain code would have a float, or an array of them, in its place."""
        if type(x) in (list, tuple) or (isinstance(x, np.ndarray) and x.dtype == object):
            x = next((item for _, item in containers.leaves(x) if isinstance(item, Value)), None)
        if not isinstance(x, Value):
            return hasattr(type(x), "_map_cells")
        return id(x) in self.numbers or isinstance(x, InputValue)


def _picks_an_item(frame: FrameType) -> bool:
    """Whether it is at `items[i]`, not `range(n)` or `items[:n]`. This only words a warning."""
    code, at = frame.f_code.co_code, frame.f_lasti
    previous, present = dis.opname[code[at - 2]], dis.opname[code[at]]
    return present.startswith("BINARY") and "SLICE" not in previous + present
