"""A function compiled for one form of its arguments: numbers in, and a result of its shape out.

>>> Version(lambda x: (x[0] + x[1], x), [[0, 0]], names=(), fixed=[]).run([[2, 3]])
(5.0, array([2., 3.]))
"""

import warnings
from collections.abc import Callable, Sequence
from itertools import islice
from math import prod
from typing import Any

import numpy as np

from .. import ops
from ..engine import Value
from . import drivers, machine
from .batches import cached_plan, numbers_of
from .plan import Workspace
from .planning import plan_outputs
from .program import Program
from .trace import collector_paused, trace
from .watch import Watch


class Version:
    """`given` ends with the keyword arguments, called `names`. Those at `fixed` are built in."""

    def __init__(
        self, f: Callable[..., Any], given: Sequence[Any], names: Sequence[str], fixed: list[int]
    ) -> None:
        self._shapes = {i: np.shape(x) for i, x in enumerate(given) if i not in fixed}
        example = [x for i in self._shapes for x in np.asarray(given[i], float).ravel().tolist()]
        roots = [f, *(given[i] for i in fixed)]

        def body(values: list[Value]) -> list[Any]:
            args, supply = list(given), iter(values)
            for i, shape in self._shapes.items():
                args[i] = own = list(islice(supply, prod(shape)))
                if not isinstance(given[i], (list, tuple)):
                    args[i] = np.array(own, object).reshape(shape) if shape else own[0]
            split = len(args) - len(names)
            flat: list[Any] = []
            keywords = dict(zip(names, args[split:], strict=True))
            self._outline = _flatten(f(*args[:split], **keywords), flat)
            return flat or [0.0]

        try:
            machine.host()
        except machine.NoCompiler as reason:
            warnings.warn(f"{reason} jit runs the function on plain Values.", stacklevel=3)
            self._body = body
            self.holds: Callable[[], bool] = lambda: True
            self.run: Callable[[Sequence[Any]], Any] = self._interpret
            return
        with collector_paused():
            traced = trace(body, example, roots)
            self._exact = traced.program
            self._use(self._exact.with_alarm() or self._exact)
        self._captured = traced.captured
        self.holds = Watch(*roots).holds

    def _use(self, program: Program) -> None:
        plan = cached_plan(program.key(), lambda: plan_outputs(program, rows=False))
        idle: list[Any] = []  # a workspace for each thread that has called at once
        exact, count = self._exact, len(self._exact.outputs)

        def prepare() -> Any:
            space, at, views = Workspace(plan, drivers.ONCE), plan.inputs, []
            for i, shape in self._shapes.items():
                views.append((i, space.work[at : at + prod(shape)].reshape(shape)))
                at += prod(shape)
            results = space.work[plan.outputs :]
            alarm = (np.zeros(1) if program is exact else results[count:]).data
            start = space.run if program.calls_python() else space.start
            return space.work, views, start, alarm, _reader(self._outline, results), space

        def run(given: Sequence[Any]) -> Any:
            try:
                prepared = idle.pop()
            except IndexError:
                prepared = prepare()
            work, views, start, alarm, read, _ = prepared
            for i, view in views:
                view[...] = given[i]
            if self._captured:
                work[plan.captured] = numbers_of(self._captured)
            start()
            if alarm[0] != alarm[0]:
                self._use(exact)
                return self.run(given)
            result = read()
            idle.append(prepared)
            return result

        self.run = run

    def _interpret(self, given: Sequence[Any]) -> Any:
        flat = self._body([Value(x) for i in self._shapes for x in np.ravel(given[i]).tolist()])
        numbers = np.array([x.data if isinstance(x, Value) else x for x in flat])
        return _reader(self._outline, numbers)()


def _flatten(result: Any, flat: list[Any]) -> Any:
    """Append a result's numbers to `flat`, and give an outline of where each belongs."""
    if isinstance(result, dict):
        return {key: _flatten(part, flat) for key, part in result.items()}
    if isinstance(result, tuple):
        return [_flatten(part, flat) for part in result]
    array, start = np.array(result, object), len(flat)
    try:
        flat += [x if isinstance(x, Value) else ops.number(x) for x in array.flat]
    except TypeError as error:
        raise TypeError(
            f"a jitted function must return numbers, sequences, tuples or dicts of them: {error}"
        ) from None
    return start, array.shape


def _reader(outline: Any, numbers: Any) -> Callable[[], Any]:
    """A function that copies a result out of `numbers`."""
    if isinstance(outline, dict):
        named = {key: _reader(part, numbers) for key, part in outline.items()}
        return lambda: {key: read() for key, read in named.items()}
    if isinstance(outline, list):
        readers = [_reader(part, numbers) for part in outline]
        if len(readers) == 2:  # a value and its gradient, in the least time
            first, second = readers
            return lambda: (first(), second())
        return lambda: tuple([read() for read in readers])
    start, shape = outline
    view = numbers[start : start + prod(shape)].reshape(shape)
    return view.copy if shape else view.item  # type: ignore[no-any-return]
