"""Run the user's code on placeholders, and make sure that one run speaks for all.

>>> traced = trace(lambda xs: [xs[0] * xs[1]], [[2.0, 3.0]])
>>> [op.name for op, _ in traced.program.nodes], traced.holds()
(['input', 'input', '*'], True)
"""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import chain, compress, count, repeat
from operator import is_, not_
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from ... import ops
from ...engine import Value
from ...graph import view
from ...graph.tape import InputValue, Placeholder, Tape, TraceError
from ..cache import Recent
from ..program import Program
from .blocks import numbered, with_blocks
from .effect_log import has_primitives
from .guards.guard import Change, Guard
from .guards.monitor import Monitor
from .lowering import Lowering

Body = Callable[[list[Value]], Sequence[Any]]

_verified: Recent[bool] = Recent(64)  # graphs that came out the same on another row
_UNSTEADY = (
    ": the code does something different each time it runs. It draws random numbers, reads a "
    "clock or keeps state between calls. Pass what changes in as an input."
)
_MOST_REPEATS, SECOND_CHANCES = 20, 2
_SPARE_SECONDS = 0.02  # for more runs of code that may be random in ways that cannot be seen


class Graph(NamedTuple):
    """A run as it was written. Unlike a Program, it has `detach`, so it decides the gradient."""

    key: tuple[Any, ...]
    nodes: list[Value]
    results: Sequence[Any]
    captured: list[Value]  # those that the trace was given, and any others that it did not make
    positions: Any  # if it has Blocks: among those, of each Block and Value that it uses


class Trace:
    """One run of some code: its placeholders, its results, and the nodes between them."""

    def __init__(
        self,
        body: Body,
        example: Sequence[float],
        captured: Sequence[Value],
        new_tape: Callable[[], Tape] = Tape,
    ) -> None:
        self.inputs: list[Value] = [InputValue(x) for x in example]
        self._captured, self.guard = captured, Guard()
        self.has_gradient = self.is_guarded = self.ran_users_code = False
        self.unguarded = ""  # why no guard can say whether this run is out of date
        with np.errstate(all="ignore"), new_tape() as tape, _as_placeholders(self.inputs):
            self.results = body(list(self.inputs))
        self.nodes = tape.nodes

    def holds(self) -> bool:
        """Whether another run is sure to give the same graph."""
        return self.is_guarded and not self.unguarded and self.guard.holds()

    @cached_property
    def lowering(self) -> Lowering:
        _, nodes, results, captured, positions = self.graph
        lowering = Lowering(self.inputs, captured, positions)
        with np.errstate(all="ignore"):
            lowering.program.outputs = lowering.add(results, nodes)
        return lowering

    @property
    def program(self) -> Program:
        return self.lowering.program

    @cached_property
    def has_primitives(self) -> bool:
        return has_primitives(self.nodes)

    @property
    def takes_derivatives(self) -> bool:
        return ops.chain in view.rules(self.nodes)

    @cached_property
    def graph(self) -> Graph:
        nodes, results = with_blocks(self.inputs, self.nodes, self.results)
        if nodes is self.nodes:
            key, outside = graph_of(nodes, results, [*self.inputs, *self._captured])
            captured, positions, places = [*self._captured, *outside], None, ()
        else:
            key, outside = graph_of(nodes, results, self.inputs)
            captured, positions, places = numbered(self._captured, outside)
        key = len(self.inputs), len(self._captured), key, places
        return Graph(key, nodes, results, captured, positions)

    def matches(self, other: "Trace") -> bool:
        mine, theirs = self.graph, other.graph
        return mine.key == theirs.key and all(map(is_, mine.captured, theirs.captured))


def graph_of(
    nodes: list[Value], results: Sequence[Any], known: Sequence[Value] = ()
) -> tuple[tuple[Any, ...], list[Value]]:
    """A key that is equal for nodes that do the same, and the other Values that they start from."""
    number: dict[Any, int] = dict(zip(chain(known, nodes), count()))
    inputs = list(map(view.inputs, nodes))
    operands = [*chain.from_iterable(inputs), *results]
    numbers = tuple(map(number.get, operands))
    others = list(compress(operands, map(is_, numbers, repeat(None))))
    is_value = bytes(map(isinstance, others, repeat(Value)))
    constants = np.array(list(compress(others, map(not_, is_value))), float).tobytes()
    used = list(compress(others, is_value))
    outside = dict(zip(dict.fromkeys(used), count()))
    # By name, as the code may define its own primitives.
    names = [rule.name if (rule := view.op(x)) else _leaf(x) for x in nodes]
    key = tuple(names), tuple(map(len, inputs)), numbers, is_value, constants
    return (*key, tuple(map(outside.get, used))), list(outside)


def _leaf(node: Value) -> str:
    return "" if isinstance(node, InputValue) else view.data(node).hex()


@contextmanager
def _as_placeholders(inputs: list[Value]) -> Iterator[None]:
    """Only for as long as the user's code runs, since they are slow to hash."""
    try:
        for x in inputs:
            x.__class__ = Placeholder
        yield
    finally:
        for x in inputs:
            x.__class__ = InputValue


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
    body: Body,
    examples: Sequence[Sequence[float]],
    captured: Sequence[Value] = (),
    *,
    last: Trace | None = None,
    once: bool = False,
    finish: Callable[[Trace], Any] = lambda run: run.program,
) -> Trace:
    """Trace `body` on the last example and check it on the first, or raise TraceError.

    last: an earlier trace. A run that matches it needs no further checks.
    once: guard nothing unless the user's code runs, as it is quicker to trace ours again.
    finish: the work on a trace that runs the user's primitives.

    One run must speak for many rows. The code may store Values that it has made, as a model does
    its last output. A refused run is taken back, so plain Python starts from where it would have.
    """
    runs: list[Monitor] = []
    dismissed: list[Monitor] = []

    def once_through(example: Sequence[float]) -> Trace:
        run = Trace(body, example, captured)
        if run.has_primitives:
            finish(run)
        return run

    def watched(example: Sequence[float]) -> Trace:
        runs.append(monitor := Monitor(body, once))
        run = monitor.run(partial(once_through, example))
        if errors := monitor.errors():
            if monitor.drew_by_chance() and not monitor.changes and len(dismissed) < SECOND_CHANCES:
                dismissed.append(runs.pop())
                return watched(example)
            raise TraceError(errors[0])
        run.guard, run.unguarded = monitor.reach.guard, monitor.unguarded()
        run.ran_users_code = bool(monitor.lines)
        run.is_guarded = run.ran_users_code or not once
        return run

    try:
        first = run = watched(examples[-1])
        if runs[0].changes:  # it may only have filled a cache, or stored what it never reads
            run = watched(examples[-1])
            if not (all(_alike(c.old, c.new) for c in runs[1].changes) and run.matches(first)):
                raise _stateful(runs[1], runs[1].changes or runs[0].changes)
        monitor, stored = runs[-1], runs[-1].changes
        if monitor.lines and not (last and run.matches(last)):
            # What the code stores must be left as the last example would leave it.
            seen = stored or len(examples) < 2 or _verified.get(hash(run.graph.key))
            others = () if seen else examples[:-1]
            for example in _repeats(others, examples[-1] if run.unguarded else None):
                again = Monitor(body, lazy=True).run(partial(Trace, body, example, captured))
                if not run.matches(again):
                    raise TraceError(f"{run.unguarded or monitor.where()}{_UNSTEADY}")
            if others:
                _verified.put(hash(run.graph.key), True)
        if stored and not run.unguarded:
            run.unguarded = f"{monitor.where(stored[0].name)} assigns `{stored[0].name}`"
        return run
    except BaseException:
        for monitor in reversed(dismissed + runs):
            monitor.take_back()
        raise


def _repeats(others: Sequence[Any], unguarded: Any) -> Iterator[Any]:
    """Two equal runs prove little, so unguarded code gets as many as time allows."""
    deadline = perf_counter() + _SPARE_SECONDS
    yield from others
    if unguarded is not None:
        for done in range(_MOST_REPEATS):
            if done < 2 or perf_counter() < deadline:
                yield unguarded


def _stateful(monitor: Monitor, changes: list[Change]) -> TraceError:
    name = next((c.name for c in changes if not _alike(c.old, c.new)), changes[0].name)
    return TraceError(
        f"{monitor.where(name)} keeps state between calls: it changes `{name}`, and compiled code "
        "would not. Change it outside. If it only builds something on first use, use it before."
    )


def _alike(old: Any, new: Any) -> bool:
    """Whether they are the same but for which Values they hold."""
    if old is new or (isinstance(old, Value) and isinstance(new, Value)):
        return True
    if type(old) is not type(new):
        return False
    if isinstance(old, dict):
        return _alike(list(old.items()), list(new.items()))
    if isinstance(old, np.ndarray):
        return _alike(old.tolist(), new.tolist())
    if isinstance(old, (list, tuple)):
        return len(old) == len(new) and all(map(_alike, old, new))
    return isinstance(old, (int, float, str)) and bool(old == new)
