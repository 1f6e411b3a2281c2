"""Run the user's code on placeholders, and make sure that one run speaks for all.

>>> body = lambda xs: [xs[0] * xs[1]]
>>> traced = trace(body, [2.0, 3.0], [body])
>>> [op.name for op, _ in traced.program.nodes]
['input', 'input', '*']
"""

import gc
import pickle
import random
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from types import FrameType
from typing import Any, NoReturn

import numpy as np

from ..engine import Value
from ..tracing import Given, Placeholder, Tape, TraceError, is_library, locate, user_line
from .program import Lowering
from .watch import Watch

Body = Callable[[list[Value]], Sequence[Any]]


class Traced(Lowering):
    """One run of some code: its placeholders, its results, and the Program between them."""

    def __init__(self, body: Body, example: Sequence[float], captured: Sequence[Value]) -> None:
        self.inputs: list[Value] = [Given(x) for x in example]
        super().__init__(self.inputs, captured)
        with np.errstate(all="ignore"):
            with Tape() as tape, _as_placeholders(self.inputs):
                self.results = body(list(self.inputs))
            self.program.outputs = self.add(self.results, tape.nodes)

    def matches(self, other: "Traced") -> bool:
        def outline(run: Traced) -> Any:  # by name, as the code may define its own primitives
            nodes, *rest = run.program.key()
            return [(op.name, args) for op, args in nodes if args], rest, run.captured

        return bool(outline(self) == outline(other))


@contextmanager
def _as_placeholders(inputs: list[Value]) -> Iterator[None]:
    """Only for as long as the user's code runs, since they are slow to hash."""
    try:
        for x in inputs:
            x.__class__ = Placeholder
        yield
    finally:
        for x in inputs:
            x.__class__ = Given


@contextmanager
def collector_paused() -> Iterator[None]:
    """Graphs hold no cycles, so searching them for garbage would only cost time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def trace(
    body: Body, example: Sequence[float], roots: Sequence[Any], captured: Sequence[Value] = ()
) -> Traced:
    """Trace `body`, which runs the functions or models in `roots`, or raise TraceError."""
    watch, run = Watch(*roots), partial(Traced, body, example, captured)
    if not watch.foreign:  # our own code neither draws numbers nor keeps state
        return run()
    generators = [random, np.random, *watch.generators]
    states = list(map(_state, generators))

    def drew() -> bool:
        return not all(map(_same, map(_state, generators), states))

    def rewind() -> None:
        watch.restore()
        for generator, state in zip(generators, states, strict=True):
            _set_state(generator, state)

    try:
        first = run()
        # A second run shows up any other source of change, such as a clock or carried state.
        repeats = not drew() and first.matches(run()) and not drew()
        if repeats and _only_counts(watch, lambda: first.matches(run())):
            return first
        rewind()
        line = _first_draw(run, drew)
    except TraceError:
        rewind()
        raise
    rewind()
    if line:
        raise TraceError(
            f"{line} draws a random number, which compiled code would repeat for ever. "
            "Draw it outside and pass it in as an input."
        )
    raise TraceError(
        f"{_definition(roots)} does something different each time it runs: it draws random "
        "numbers, reads a clock or keeps state between calls. Pass what changes in as an input."
    )


class _Tally:
    """Stands in for a counter. It can be added to, and any other use is an error."""

    def __add__(self, _: Any) -> "_Tally":
        return self

    def __bool__(self, *_: Any) -> NoReturn:
        raise TypeError

    def __format__(self, _: str) -> str:
        return "?"

    __radd__ = __sub__ = __add__
    __eq__ = __bool__


def _only_counts(watch: Watch, rerun: Callable[[], bool]) -> bool:
    """Whether the numbers that the code moves on as it runs have no say in what it does."""
    if not (moved := watch.moved_numbers()):
        return True
    try:
        for put, _ in moved:
            put(_Tally())
        return rerun()
    except TypeError:
        return False
    finally:
        for put, number in moved:
            put(number)


def _state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    if isinstance(generator, random.SystemRandom):
        return None
    return generator.getstate() if hasattr(generator, "getstate") else generator.get_state()


def _set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif state is not None:
        (generator.setstate if hasattr(generator, "setstate") else generator.set_state)(state)


def _same(a: Any, b: Any) -> bool:
    return pickle.dumps(a) == pickle.dumps(b)


def _first_draw(run: Callable[[], Any], drew: Callable[[], bool]) -> str | None:
    """Run again, a line at a time, to find where a random number is first drawn."""
    last: list[str] = []

    class Found(BaseException):
        pass

    def step(frame: FrameType, event: str, _: Any) -> Any:
        if frame.f_globals.get("__name__") == "random":  # also seeds NumPy's new generators
            last[:] = [user_line(frame)]
            raise Found
        if is_library(frame.f_code.co_filename):
            return None
        if drew():
            raise Found
        last[:] = [user_line(frame.f_back if event == "return" else frame)]
        return step

    debugger = sys.gettrace()
    sys.settrace(step)
    try:
        with suppress(TraceError):
            run()
    except Found:
        return last[0] if last else None
    finally:
        sys.settrace(debugger)
    return None


def _definition(roots: Sequence[Any]) -> str:
    for root in roots:
        while isinstance(root, partial):  # such as grad(f)
            root = next(filter(callable, root.args), root.func)
        code = getattr(root, "__code__", None) or getattr(root.__call__, "__code__", None)
        if code and not is_library(code.co_filename):
            return locate(code.co_filename, code.co_firstlineno)
    return "The code"
