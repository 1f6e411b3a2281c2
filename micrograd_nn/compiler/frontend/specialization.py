"""A function compiled for one form of its arguments: numbers in, and a result of its shape out.

>>> Specialization(lambda x: (x[0] + x[1], x), [[0, 0]], names=(), fixed=[]).run([[2, 3]])
(5.0, array([2., 3.]))
"""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from math import prod
from operator import is_
from typing import Any, cast

import numpy as np

from ... import ops
from ...core.arrays import from_values
from ...core.origin import is_library, locate
from ...core.tape import TraceError
from ...core.view import plain
from ...engine import Value
from ..llvm import machine
from ..passes.unguard import with_alarm
from ..planner import plan_call
from ..program import Program
from ..runtime.workspace import Workspace
from .rows import numbers_of
from .trace import Trace, collector_paused, trace


class _Results(list[Any]):
    """A result's numbers, and an outline of where each belongs."""

    outline: Any


class Specialization:
    """`given` ends with the keyword arguments, called `names`. Those at `fixed` are built in."""

    def __init__(
        self,
        f: Callable[..., Any],
        given: Sequence[Any],
        names: Sequence[str],
        fixed: list[int],
        last: Trace | None = None,
    ) -> None:
        self._shapes = shapes = {i: np.shape(x) for i, x in enumerate(given) if i not in fixed}
        example = [x for i in self._shapes for x in np.asarray(given[i], float).ravel().tolist()]
        kinds = {i: type(given[i]) for i in self._shapes}
        built_in = {i: given[i] for i in fixed}
        self.trace: Trace | None = None

        def call(args: list[Any]) -> _Results:
            split = len(args) - len(names)
            flat = _Results()
            keywords = dict(zip(names, args[split:], strict=True))
            flat.outline = _flatten(f(*args[:split], **keywords), flat)
            flat += [0.0] * (not flat)
            return flat

        def body(values: list[Value]) -> _Results:
            args, supply = dict(built_in), iter(values)
            for i, shape in shapes.items():
                own = list(islice(supply, prod(shape)))
                if kinds[i] in (list, tuple):
                    args[i] = kinds[i](own)
                else:
                    args[i] = from_values(own, shape) if shape else own[0]
            results = call([args[i] for i in sorted(args)])
            after = [x for i in shapes for x in np.ravel(np.array(args[i], object))]
            if len(after) != len(values) or not all(map(is_, after, values)):
                raise TraceError(
                    f"{_title(f)} changes an argument in place, and compiled code would leave the "
                    "caller's as it was. Change a copy, and return that."
                )
            return results

        try:
            machine.host()
        except machine.NoCompiler as reason:
            warnings.warn(f"{reason} jit runs the function on plain Values.", stacklevel=3)
            self._body = body
            self.holds: Callable[[], bool] = lambda: True
            self.run: Callable[[Sequence[Any]], Any] = self._interpret
            return
        with collector_paused():
            root = f, *built_in.values()
            self.trace = traced = trace(body, [example], root=root, last=last, may_keep=False)
            if not traced.doubt and traced.ran_users_code:
                self._compare(call, given, traced, f)
            self._exact, self._outline = traced.program, cast(_Results, traced.results).outline
            self._use(with_alarm(self._exact) or self._exact)
        self._captured = traced.lowering.captured
        self.holds = (lambda: False) if traced.doubt else traced.guard.holds

    def _compare(self, call: Any, given: Sequence[Any], traced: Trace, f: Any) -> None:
        """Refuse code that treats a Value and its number differently."""
        expected = np.array(plain(traced.results))
        scale = traced.largest()

        def on_numbers(factor: float) -> Any:
            args = [_copy(x, factor) if i in self._shapes else x for i, x in enumerate(given)]
            return np.array(plain(call(args)))

        def near(a: Any, b: Any) -> bool:
            return a.shape == b.shape and np.allclose(a, b, 1e-4, 1e-10 * scale, equal_nan=True)

        try:
            with np.errstate(all="ignore"):
                found = on_numbers(1.0)
                # Where rounding decides the result, as in chaos, a difference proves nothing.
                differs = not near(found, expected) and near(found, on_numbers(1 + 1e-15))
        except Exception:  # it is written for Values, as `x.relu()` is
            differs = False
        if differs:
            raise TraceError(
                f"{_title(f)} gives another result on Values than on plain numbers, so it cannot "
                "be compiled. It may test a type, as in isinstance(x, float), or call a library "
                "that passes over what it does not know. Use mn.where and mn's functions."
            )

    def _use(self, program: Program) -> None:
        plan = plan_call(program)
        idle: list[Any] = []  # a workspace for each thread that has called at once
        exact, count = self._exact, len(self._exact.outputs)

        def prepare() -> Any:
            space, at, views = Workspace(plan), plan.inputs, []
            for i, shape in self._shapes.items():
                views.append((i, space.work[at : at + prod(shape)].reshape(shape)))
                at += prod(shape)
            results = space.work[plan.outputs :]
            alarm = (np.zeros(1) if program is exact else results[count:]).data
            return space.work, views, space.run, alarm, _reader(self._outline, results), space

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
        return _reader(flat.outline, numbers)()


def _title(f: Any) -> str:
    while isinstance(f, partial):  # such as grad(f)
        f = next(filter(callable, f.args), f.func)
    code = getattr(f, "__code__", None) or getattr(f.__call__, "__code__", None)
    if code and not is_library(code.co_filename):
        return f"The function at {locate(code.co_filename, code.co_firstlineno)}"
    return "The function"


def _copy(x: Any, factor: float) -> Any:
    """An argument's numbers, in float64 as compiled code has them."""
    numbers = np.asarray(x, float) * factor
    return type(x)(numbers.tolist()) if type(x) in (list, tuple) else numbers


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
