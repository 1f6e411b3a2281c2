"""Run code on Values while listening for anything that the graph would not record.

A graph can stand in for the code that built it only if the code never looked at a
number. Inside a `Tape`, looking is an error that names the line.

>>> with Tape() as tape:
...     y = Value(2.0) * 3
>>> len(tape.nodes)
2
"""

import csv
import os
import re
import sys
import sysconfig
from collections.abc import Iterable
from functools import lru_cache
from linecache import getline
from pathlib import Path
from threading import get_ident
from traceback import walk_tb
from types import FrameType
from typing import Any

from .engine import Value, _announce, listeners
from .ops import number

MAX_OPERATIONS = 1_000_000

_OURS = os.path.dirname(__file__) + os.sep
_LIBRARIES = (_OURS, sysconfig.get_path("stdlib") + os.sep, "<frozen ")
_NEEDS_NUMBERS = re.compile(r"ufunc|\b(Value|Placeholder|Computed|Condition)\b")
_PEEKING = {"_hear", "_announce", "__hash__", "__repr__", "__format__", "__add__"}
_PROBLEMS = {
    "branch": "branches on a Value (if, while, max, sorted, comparing an array...). "
    "Use mn.where, mn.maximum or mn.minimum on single Values, which record both sides",
    "identify": "matches Values by identity (== between two, or as a key), not by their numbers. "
    "Use `a - b == 0` with mn.where to compare numbers, or `is` for identity",
    "read": "reads a Value's plain number (.data, float or a math function). "
    "Use the Value itself with mn's functions, or v.detach() to stop a gradient",
    "show": "turns a Value into text (print, str or a format), which would show one call's "
    "number for ever. Return the Value, and print it outside this function",
    "add truths": "adds two comparisons, which counts them in Python but means `or` in NumPy. "
    "Write `a | b`, or `1 * a + b` to count",
    "write": "assigns to a Value's .data. Make a new Value, or assign outside this function",
    "backward": "calls backward(). Use mn.grad inside traced code",
    "hand-made": "makes a node by hand, whose inside cannot be seen. Use mn.primitive",
}


class Given(Value):
    """A number from a row of data. A model may keep it, but it is no parameter."""

    __slots__ = ()
    _is_datum = True


class Placeholder(Given):
    """An input while it is traced. As a key, it would miss what its number would find."""

    __slots__ = ()

    def __hash__(self) -> int:
        _announce("hash", self)
        return object.__hash__(self)


class Computed(Value):
    """A result while it is traced, for the same reason."""

    __slots__ = ()

    def __hash__(self) -> int:
        _announce("hash", self)
        self.__class__ = Value  # type: ignore[assignment]  # we are reading the graph: be quick
        return object.__hash__(self)


class TraceError(TypeError):
    """The code cannot be compiled faithfully. The message names the line and the fix."""


@lru_cache(maxsize=1024)
def is_library(filename: str) -> bool:
    """Whether a file belongs to Python or an installed package rather than to the user."""
    if filename.startswith(_LIBRARIES):
        return True
    path = Path(os.path.abspath(filename))
    if not {"site-packages", "dist-packages"}.isdisjoint(path.parts):
        return True
    # `pip install --target` can put a package anywhere, even beside the user's own files.
    records = (record for folder in path.parents for record in folder.glob("*.dist-info/RECORD"))
    return any(path in _installed(record) for record in records)


@lru_cache(maxsize=1024)
def _installed(record: Path) -> set[Path]:
    """The source files that an installer put down. An editable install lists none of its own."""
    rows = csv.reader(record.read_text("utf-8", "replace").splitlines())
    return {record.parent.parent / row[0] for row in rows if row and row[0].endswith(".py")}


def _asked_by_us(frame: FrameType | None) -> bool:
    """Whether the nearest code, short of a Value's own methods and of libraries, is ours."""
    while frame and is_library(filename := frame.f_code.co_filename):
        if filename.startswith(_OURS) and frame.f_code.co_name not in _PEEKING:
            return True
        frame = frame.f_back
    return False


def locate(filename: str, line: int) -> str:
    text = getline(filename, line).strip()
    return f"{filename}, line {line}" + (f" (`{text}`)" if text else "")


def user_line(frame: FrameType | None) -> str:
    """The innermost line of the user's own code."""
    while frame and frame.f_back and is_library(frame.f_code.co_filename):
        frame = frame.f_back
    return locate(frame.f_code.co_filename, frame.f_lineno) if frame else "the code"


def is_hand_made(node: Value) -> bool:
    """Whether the node's gradient comes from the user's `_backward` and not from a rule."""
    own_step = getattr(node._backward, "__func__", None) is not Value._backward
    return own_step or (node._rule is None and bool(node._inputs))


def require_rule(node: Value, reader: str) -> None:
    """Refuse a hand-made node on behalf of a reader that needs its rule."""
    if is_hand_made(node):
        raise TraceError(
            f"{reader} cannot see inside the hand-made node {node.label or node._op or node!r}, "
            "which has its own _backward. Define the operation with mn.primitive"
        )


def plain(xs: Iterable[Any]) -> list[float]:
    """The numbers in a mix of Values and numbers. A Tape does not hear this as a peek."""
    return [x._data if isinstance(x, Value) else number(x) for x in xs]


def is_tracing() -> bool:
    return get_ident() in listeners


class Tape:
    """Collects the nodes that this thread makes, and raises TraceError at any peek."""

    def __init__(self) -> None:
        self.nodes: list[Value] = []
        self._error: TraceError | None = None

    def __enter__(self) -> "Tape":
        self._outer = listeners.get(get_ident())
        listeners[get_ident()] = self._hear
        return self

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        if self._outer:
            listeners[get_ident()] = self._outer
        else:
            del listeners[get_ident()]
        for node in self.nodes:
            if type(node) is Computed:
                node.__class__ = Value  # type: ignore[assignment]
        unknown = isinstance(error, (TypeError, AttributeError)) and kind is not TraceError
        if unknown and not self._error and _NEEDS_NUMBERS.search(str(error)):
            places = [(frame.f_code.co_filename, line) for frame, line in walk_tb(traceback)]
            theirs = [place for place in places if not is_library(place[0])]
            if theirs and not places[-1][0].startswith(_OURS):
                raise TraceError(
                    f"{locate(*theirs[-1])} needs plain numbers, and got Values ({error}). "
                    "Use mn's functions, or mn.primitive."
                ) from error
        # The traced code, or NumPy, may have caught the error or swapped it for another.
        if self._error and error is not self._error:
            raise self._error from None

    def _hear(self, event: str, node: Value) -> None:
        if event == "made":
            if node._rule or not node._inputs:
                self.nodes.append(node)
                if node._rule and type(node) is Value:
                    node.__class__ = Computed
                if self._outer:
                    self._outer(event, node)
                if len(self.nodes) <= MAX_OPERATIONS:
                    return
                problem = (
                    f"takes the graph past {MAX_OPERATIONS:,} operations, the most that can be "
                    "compiled. Use mn.dot for weighted sums, or compile one step of a long loop"
                )
            else:
                problem = _PROBLEMS["hand-made"]
        elif event in ("hash", "show", "add truths") and _asked_by_us(sys._getframe()):
            return
        else:
            problem = _PROBLEMS["identify" if event == "hash" else event]
        self._error = self._error or TraceError(f"{user_line(sys._getframe())} {problem}.")
        raise self._error
