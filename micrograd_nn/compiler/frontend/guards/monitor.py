"""Follow the user's lines as they run, and guard what each can read before it reads it.

>>> import os
>>> f = eval("lambda x: x * len(os.environ)", {"os": os})
>>> with Monitor(f) as monitor:
...     _ = f(1.0)
>>> sorted(monitor.reach.doubts)
['environ', 'os']
"""

import builtins
import random
import sys
from collections.abc import Iterator
from importlib.util import resolve_name
from types import CodeType, FrameType
from typing import Any

import numpy as np

from .... import ops
from ....core import special
from ....core.origin import OURS, is_library, locate, user_line
from ....engine import Value
from ....graph import view
from ..journal import journal
from . import allowlist
from .bytecode import Line, lines
from .guard import MISSING
from .reach import COMPUTED, DRAWS, Found, Reach

_PLUMBING = {"abc", "contextlib", "functools", "typing", "numpy"}  # which our own code calls
_ERRORS = {"ZeroDivisionError", "OverflowError", "ArithmeticError"}
_CATCHES = (
    "catches errors of arithmetic, where compiled code would give inf or nan. "
    "Test the number with mn.where."
)
UNLIKE = (
    "treats a traced Value unlike the plain number that it stands for. It may test a type, as in "
    "isinstance(x, float), or call a library that passes over a Value. Do that outside, or use "
    "mn.where and mn's functions."
)
_ours: set[str] = set()  # files


class Monitor:
    """While it is entered, it follows this thread. `root` is the function that will be called."""

    def __init__(self, root: Any, lazy: bool = False) -> None:
        """If `lazy`, nothing is guarded until code runs that could keep state of its own."""
        self.reach = Reach()
        self._unexplored: list[Found] = [("", root)]
        if not lazy:
            self._explore_root()
        self.lines: dict[tuple[int, int], tuple[CodeType, Line]] = {}  # in the order of running
        self._globals: set[tuple[int, str]] = set()
        self._users: set[str] = set()  # files
        self._imports: list[str] = []
        self.giveaway = ""  # how the code can tell a placeholder from its plain number
        self._tried: dict[FrameType, tuple[int, set[str], str]] = {}  # nodes before, errors, line
        self._seeded = ""  # the line that made a generator with no seed

    def __enter__(self) -> "Monitor":
        self._debugger = sys.gettrace()
        outer = getattr(self._debugger, "__self__", None)
        self._outer: Monitor | None = outer if isinstance(outer, Monitor) else None
        sys.settrace(self._on_call)
        return self

    def __exit__(self, *_: Any) -> None:
        if sys.gettrace() != self._on_call:
            self.reach.doubts["breakpoint"] = "a debugger"
        sys.settrace(self._debugger)
        self._tried.clear()
        self.reach.finish([(name, sys.modules.get(name)) for name in self._imports])

    def where(self, *names: str) -> str:
        """The first line that ran with one of these names on it, or else the first of all."""
        for wanted in set(names), None:
            for (_, number), (code, line) in self.lines.items():
                if wanted is None or any(not wanted.isdisjoint(part) for part in line):
                    return locate(code.co_filename, number)
        return "The code"

    def obstacle(self) -> str:
        """Why no trace of this run can stand in for the next run, if there is a reason."""
        if self._seeded or self.reach.drew():
            return f"{self._seeded or self.where(*self.reach.draws)} {DRAWS}"
        return next((f"{self.where(name)} {why}" for name, why in self.reach.obstacles.items()), "")

    def doubt(self) -> str:
        """What the run touched that no guard can vouch for, if anything."""
        for name, what in self.reach.doubts.items():
            return f"{self.where(name)} uses {f'`{name}`, ' * bool(name)}{what}"
        return ""

    def _explore_root(self) -> None:
        roots, self._unexplored = self._unexplored, []
        self.reach.explore(roots)

    def _on_call(self, frame: FrameType, _event: str, _: Any) -> Any:
        if (filename := frame.f_code.co_filename) in _ours:  # it is asked several times per node
            return None
        if filename in self._users:
            return self._on_line
        if filename.startswith(OURS):
            return _ours.add(filename)
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package.startswith("namedtuple_") and _is_ours(frame.f_back):
            return None
        if self._unexplored and not (package in _PLUMBING and is_library(filename)):
            self._explore_root()
        if filename == "<string>":  # such as a dataclass's methods, which belong to its module
            filename = frame.f_globals.get("__file__") or filename
        if not is_library(filename):
            self._users |= {frame.f_code.co_filename} - {"<string>"}
            return self._on_line
        if filename == random.__file__ and allowlist.draws_entropy(frame):
            self._seeded = self._seeded or user_line(frame)
            if self._outer:
                self._outer._seeded = self._seeded
        return None

    def _on_line(self, frame: FrameType, event: str, _: Any) -> Any:
        if event == "line" and (key := (id(frame.f_code), frame.f_lineno)) not in self.lines:
            if not self.lines:  # any library's function may draw from these two
                self.reach.explore([("random", random.random), ("random", np.random.random)])
                self.reach.add_patches()
            line = lines(frame.f_code, frame.f_code.co_firstlineno)[frame.f_lineno]
            self.lines[key] = frame.f_code, line
            self.reach.enter(frame.f_code)
            self.reach.mention(line.attributes)
            self.reach.explore(list(self._follow(line, frame.f_globals)))
            if not self.giveaway and _tests_type(line, frame):
                self.giveaway = f"{user_line(frame)} {UNLIKE}"
            if self._outer:
                self._outer._on_line(frame, event, _)
        if not _ERRORS.isdisjoint(frame.f_code.co_names):
            (self._outer or self)._on_catching(frame, event)
        return self._on_line

    def _on_catching(self, frame: FrameType, event: str) -> None:
        """A handler would run on plain floats, but never in a trace. Look at each line in a try."""
        if not (tape := journal()):
            return
        start, caught, place = self._tried.pop(frame, (len(tape.nodes), set(), ""))
        if any(tape.is_number(x) for x in tape.nodes[start:] if caught & _errors(x)):
            self.giveaway = self.giveaway or f"{place} {_CATCHES}"
        caught = lines(frame.f_code, frame.f_code.co_firstlineno)[frame.f_lineno].caught
        if event == "line" and caught:
            self._tried[frame] = len(tape.nodes), caught, user_line(frame)

    def _follow(self, line: Line, namespace: dict[str, Any]) -> Iterator[Found]:
        for name in line.globals:
            if (id(namespace), name) not in self._globals:
                self._globals.add((id(namespace), name))
                meaning = self.reach.guard.add_name(namespace, name)
                yield name, getattr(builtins, name, None) if meaning is MISSING else meaning
        for dots, name in line.imports:
            name = resolve_name("." * dots + name, namespace.get("__package__"))
            for module in name, name.partition(".")[0]:
                self._imports.append(module)
                yield module, sys.modules.get(module)
        if "__dict__" in line.attributes:
            self.reach.doubts["__dict__"] = COMPUTED


def _is_ours(frame: FrameType | None) -> bool:
    return frame is not None and frame.f_code.co_filename.startswith(OURS)


def _errors(node: Value) -> set[str]:
    """The names that would catch what this operation can raise on Python's floats."""
    is_power = view.op(node) in (ops.power, ops.pow_)
    if not (is_power or view.op(node) in (ops.div, special.mod)):
        return set()
    second = view.inputs(node)[1]
    if isinstance(second, Value) or (is_power and second < 0):
        return _ERRORS if is_power else _ERRORS - {"OverflowError"}
    return _ERRORS - {"ZeroDivisionError"} if is_power else set()


def _tests_type(line: Line, frame: FrameType) -> bool:
    names = line.globals | line.attributes
    asks = names & allowlist.BLIND or (
        names & {"isinstance", "type"} and names & allowlist.NUMBER_TYPES
    )
    if not (asks and (tape := journal())):
        return False
    return any(map(tape.is_number, map(frame.f_locals.get, line.tested)))
