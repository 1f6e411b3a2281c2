"""Follow the user's lines as they run, and guard what each can read before it reads it.

>>> import os
>>> f = eval("lambda x: x * len(os.environ)", {"os": os})
>>> _ = (monitor := Monitor(f)).run(lambda: f(1.0))
>>> sorted(monitor.reach.unguarded)
['environ']
"""

import builtins
import logging
import math
import random
import sys
from collections.abc import Callable, Iterable, Iterator
from importlib.util import resolve_name
from threading import active_count
from types import CodeType, FrameType
from typing import Any, TypeVar

import numpy as np

from ....core.origin import OURS, is_library, locate, user_line
from ..effect_log import effect_log
from ..places import MISSING, Place
from . import allowlist, shadows
from .bytecode import Line, lines
from .guard import Change
from .reach import COMPUTED, DRAWS, Found, Reach

Result = TypeVar("Result")
Lines = dict[tuple[int, int], tuple[CodeType, Line, dict[str, Any]]]  # each with its globals

_PLUMBING = {"abc", "contextlib", "functools", "typing", "numpy"}  # which our own code calls
_ours: set[str] = set()  # files


class Unguarded(BaseException):
    """Stops a trace before a line whose effect, such as writing a file, cannot be taken back."""


class Monitor:
    """`root` is the function that will be called. The guard passes over the `inputs`.

    If `lazy`, nothing is guarded until code runs that could keep state of its own.
    If `stops`, a line that reaches something unguarded does not run.

    Following makes code several times slower. So give `known`, the `lines` of an earlier run: if
    they prove to be all the lines that can run, they are guarded at once and nothing is followed.
    """

    def __init__(
        self,
        root: Any,
        lazy: bool = False,
        stops: bool = False,
        inputs: Iterable[Place] = (),
        known: Lines | None = None,
    ) -> None:
        self._known, self._has_let_go = known or {}, False
        self.reach, self._stops = Reach(inputs), stops
        self._unexplored: list[Found] = [("", root)]
        if not lazy:
            self._explore_root()
        self.lines: Lines = {}  # in the order of running
        self.changes: list[Change] = []  # those that the run made
        self._globals: set[tuple[int, str]] = set()
        self._users: set[str] = set()  # files
        self._imports: list[str] = []
        self._covered: list[Place] = []
        self._is_followed = False
        self._seeded = ""  # the line that made a generator with no seed

    def run(self, f: Callable[[], Result]) -> Result:
        """Call f, and follow this thread meanwhile.

        The trace function is set and put back in one frame, as coverage.py pairs calls and returns.
        """
        before = sys.gettrace()
        outer = getattr(before, "__self__", None)
        self._outer: Monitor | None = outer if isinstance(outer, Monitor) else None
        sys.settrace(self._on_call)
        try:
            (lambda: None)()
            if not self._is_followed:  # as at a debugger's prompt, inside a trace function
                self.reach.unguarded["breakpoint"] = "a debugger"
            return f()
        finally:
            follower = None if self._has_let_go else self._on_call
            if sys.gettrace() != follower and not self.reach.unguarded:
                self.reach.unguarded["breakpoint"] = "a debugger"
            sys.settrace(before)
            for place in self._covered:
                shadows.uncover(place)
            self.changes = self.reach.guard.changes()
            self.reach.finish([(name, sys.modules.get(name)) for name in self._imports])

    def take_back(self, draws: bool = True) -> None:
        """Undo what the run changed, and put back the random numbers that it drew."""
        if draws:
            self.reach.rewind()
        for change in self.changes:
            change.undo()

    def drew_by_chance(self) -> bool:
        """Another thread may have drawn from a generator that all share, as Dask's workers do."""
        return active_count() > 1 and self.reach.drew()

    def look_up(self, name: str) -> None:
        """The code is about to use an attribute whose name it has computed."""
        self.reach.asks_for_attributes = True
        self.reach.mention({name})
        if self._outer:
            self._outer.look_up(name)

    def where(self, *names: str) -> str:
        """The first line that ran with one of these names on it, or else the first of all."""
        for wanted in set(names), None:
            for (_, number), (code, line, _) in self.lines.items():
                if wanted is None or any(not wanted.isdisjoint(part) for part in line):
                    return locate(code.co_filename, number)
        return "The code"

    def errors(self) -> list[str]:
        """Each reason why no trace of this run can stand in for the next run."""
        found = [f"{self.where(name)} {why}" for name, why in self.reach.errors.items()]
        if self._seeded or self.reach.drew():
            found.insert(0, f"{self._seeded or self.where(*self.reach.draws)} {DRAWS}")
        return found

    def tests_identity(self) -> bool:
        return any(line.identities for _, line, _ in self.lines.values())

    def unguarded(self) -> str:
        """What the run touched that no guard can vouch for, if anything."""
        for name, what in self.reach.unguarded.items():
            return f"{self.where(name)} uses {f'`{name}`, ' if name else ''}{what}"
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
            if filename == __file__:
                self._is_followed = True
                return None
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
        if filename == logging.__file__:
            self._on_logging(frame)
        if filename == random.__file__ and allowlist.draws_entropy(frame):
            self._seeded = self._seeded or user_line(frame)
            if self._outer:
                self._outer._seeded = self._seeded
        return None

    def _on_logging(self, frame: FrameType) -> None:
        """A message that is not logged has no effect, for as long as the level stays."""
        name, caller = frame.f_code.co_name, frame.f_back
        if frame.f_code is logging.Logger.isEnabledFor.__code__:
            logger, level = frame.f_locals["self"], frame.f_locals["level"]
            is_enabled = logger.isEnabledFor(level)
            for monitor in filter(None, [self, self._outer]):
                monitor.reach.guard.tests.append(lambda: logger.isEnabledFor(level) == is_enabled)
        is_asked = caller is not None and caller.f_code.co_filename in self._users
        if name == "_log" or (is_asked and name not in allowlist.QUIET_LOGGING):
            for monitor in filter(None, [self, self._outer]):
                monitor.reach.unguarded[""] = f"logging, at {user_line(frame)}"
                monitor._stop_if_unguarded()

    def _stop_if_unguarded(self) -> None:
        if self._stops and self.reach.unguarded:
            raise Unguarded

    def _on_line(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "line" and (id(frame.f_code), frame.f_lineno) not in self.lines:
            self._guard_line(frame.f_code, frame.f_lineno, frame.f_globals)
            known, self._known = self._known, {}
            for (_, number), (code, _, namespace) in known.items():
                self._guard_line(code, number, namespace)
            if known and not self._outer and self.is_complete():
                self._has_let_go = True
                return sys.settrace(None)
        elif event == "exception" and argument[0] is AttributeError:  # the code may handle it
            self.look_up(getattr(argument[1], "name", None) or "")
        return self._on_line

    def _guard_line(self, code: CodeType, number: int, namespace: dict[str, Any]) -> None:
        if (id(code), number) in self.lines:
            return
        if not self.lines:  # any library's function may draw from these two
            self.reach.explore([("random", random.random), ("random", np.random.random)])
            self.reach.add_patches()
        line = lines(code, code.co_firstlineno)[number]
        self.lines[id(code), number] = code, line, namespace
        self.reach.enter(code)
        self.reach.mention(line.attributes)
        self.reach.explore(list(self._follow(line, namespace)))
        if self._outer:
            self._outer._guard_line(code, number, namespace)
        self._stop_if_unguarded()

    def is_complete(self) -> bool:
        """Whether every line that could run is guarded, and none needs watching as it runs."""
        names = {x for _, line, _ in self.lines.values() for x in line.globals}
        if self._imports or self.reach.asks_for_attributes or names & allowlist.BY_NAME:
            return False
        if self.reach.has_logging_or_random():
            return False
        pending, entered = self.reach.users_code(), {code for code, _ in self.lines}
        for code, namespace in pending:
            pending += [(x, namespace) for x in code.co_consts if isinstance(x, CodeType)]
            own = lines(code, code.co_firstlineno).items()
            named = (n for n, x in own if n and (x.globals or x.attributes or x.imports))
            guarded = (self.lines.get((id(code), number)) for number in named)
            if id(code) not in entered or not all(x and x[2] is namespace for x in guarded):
                return False
        return True

    def _cover(self, namespace: dict[str, Any], name: str) -> bool:
        is_covered = shadows.cover(place := Place(namespace, name))
        self._covered += [place] * is_covered
        return is_covered

    def _follow(self, line: Line, namespace: dict[str, Any]) -> Iterator[Found]:
        for name in line.attributes & vars(math).keys():
            self._cover(vars(math), name)
        for name in shadows.CLASSES if line.globals.intersection(shadows.CLASSES) else ():
            self._cover(namespace, name)
        for name in line.globals:
            if (id(namespace), name) not in self._globals:
                self._globals.add((id(namespace), name))
                found = self.reach.guard.add_name(namespace, name)
                if not self._cover(namespace, name) or (name == "print" and not effect_log()):
                    yield name, getattr(builtins, name, None) if found is MISSING else found
        for dots, name in line.imports:
            name = resolve_name("." * dots + name, namespace.get("__package__"))
            for module in name, name.partition(".")[0]:
                self._imports.append(module)
                yield module, sys.modules.get(module)
        if "__dict__" in line.attributes:
            self.reach.unguarded["__dict__"] = COMPUTED
        if "dtype" in line.attributes and (tape := effect_log()) and tape.has_arrays:
            self.reach.unguarded["dtype"] = "which a traced array does not have"


def _is_ours(frame: FrameType | None) -> bool:
    return frame is not None and frame.f_code.co_filename.startswith(OURS)
