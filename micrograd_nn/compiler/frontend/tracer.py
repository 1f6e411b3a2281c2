"""Trace a jitted call again and again, until it is clear what its inputs are, or what is wrong.

>>> tracer = Tracer(lambda x, n: sum([x] * n), ({0: 2.0, 1: 3}, {}), hints := Hints())
>>> tracer.trace()
>>> list(tracer.attempt.inputs), list(hints.static)
([0], [1])
"""

from collections.abc import Callable, Hashable, Iterable
from functools import partial
from math import prod
from typing import Any

import numpy as np

from ...arrays.array import values_in
from ...core.origin import error_line
from ...graph import tape, view, walks
from ...graph.tape import InputValue, TraceError
from .batch_tape import ELEMENTS, SMALL, STEPS, VMAP, WHOLE, Unroll
from .guards.guard import Change
from .guards.monitor import Monitor, Unguarded
from .places import is_numeric
from .signature import Arguments, Hints, is_integer
from .stand_ins import KEEPS_STATE, Attempt, large_arrays, scalar_shapes
from .tensors.tape import TensorTape
from .trace import SECOND_CHANCES

_RETRY_NUMBERS = 100_000  # with more, unrolling to see whether an error goes away takes too long
_NO_LINE = "The function"
_INDEXES = (
    "indexes a list by an argument, so each new index is compiled anew or runs as Python. "
    "Pass in the item's own numbers, or write mn.take(items, index), here and wherever they index."
)


class Interpret(Exception):
    """This call is to run as Python. The message says why, if that is worth a warning."""


class Tracer:
    """It adds what it learns to the `hints`. Arrays with `rows` rows count as large."""

    attempt: Attempt  # the latest

    def __init__(
        self,
        f: Callable[..., Any],
        arguments: Arguments,
        hints: Hints,
        rows: int | None = None,
        unrolled: Iterable[Hashable] = (),
    ) -> None:
        self._hints, self._rows = hints, rows
        self._unrolled: set[Hashable] = set(unrolled)
        self._new_attempt = partial(Attempt, f, arguments, hints)
        self._needs_elements = ""  # the line at which arrays could not stay whole
        self._failed_whole = self._stays_whole = False
        self.advice: list[str] = []  # on lines that compile, but for each new argument anew

    def trace(self) -> None:
        """End with a good `attempt`, or raise TraceError or Interpret. Nothing is changed."""
        hints, static = self._hints, dict(self._hints.static)
        dismissed: list[Monitor] = []  # runs in which another thread may have drawn
        while True:
            self.attempt = attempt = self._new_attempt(self._unrolled, self._rows)
            monitor, error, known = attempt.monitor, attempt.error, len(hints.static)
            problems = [*self._peeks(), *monitor.errors()]
            if isinstance(error, TraceError) and str(error) not in problems:
                problems.append(" ".join([str(error), *getattr(error, "__notes__", ())]))
            changes = [x for x in monitor.changes if not self._is_state(x)]
            has_learnt = len(changes) < len(monitor.changes) or len(hints.static) > known
            by_chance = len(dismissed) < SECOND_CHANCES and monitor.drew_by_chance()
            dismissed += [monitor] * by_chance
            monitor.take_back(draws=not by_chance)
            is_whole_program = not (error or problems) and monitor.is_complete()
            hints.lines = monitor.lines if is_whole_program else {}
            if isinstance(error, Interpret):  # a layer has yet to make its weights
                raise error
            if (error or problems) and not has_learnt and self._has_yet_to_try_whole():
                self._unrolled.add(ELEMENTS)
            elif isinstance(error, Unroll):
                self._unroll(error)
            elif not (has_learnt or by_chance or ((error or problems) and self._retreat())):
                break
        if isinstance(error, Exception) or problems:
            hints.static = static
        if dismissed and problems:
            dismissed[0].reach.rewind()
        self._judge(problems, changes)
        for place in attempt.tape.needs()[0].places + attempt.call.changes.places:
            monitor.reach.guard.forget(*place)
        for place in attempt.tape.built_in:
            monitor.reach.guard.add_name(*place)

    def _judge(self, problems: list[str], changes: list[Change]) -> None:
        """A name that gets its first meaning, as in a cache, needs only one run of plain Python."""
        monitor, error = self.attempt.monitor, self.attempt.error
        for change in changes:
            stored = [x for x in values_in(change.new) if not self.attempt.tape.is_number(x)]
            is_replaced = is_numeric(change.old) or values_in(change.old)
            if not change.place or is_replaced or any(map(view.op, stored)):
                problems.append(f"{monitor.where(change.name)} {KEEPS_STATE.format(change.name)}")
        if problems:
            lines = list(dict.fromkeys([*problems, *self.advice]))
            many = f"{len(lines)} lines keep this function from compiling:\n- "
            cause = error.__cause__ if isinstance(error, TraceError) else None
            raise TraceError((many if lines[1:] else "") + "\n- ".join(lines)) from cause
        if reason := monitor.unguarded():
            raise Interpret(
                f"{reason}. jit cannot tell when that changes. Use it outside the function, and "
                "pass it in as an argument."
            )
        if monitor.tests_identity() and self.attempt.tape.has_picked_values():
            raise Interpret(f"{monitor.where('is')} may ask which Value `max` or `take` picked.")
        if error:
            raise Interpret(f"{error_line(error) or _NO_LINE} cannot be traced: {error!r}.")
        if changes:
            self._hints.cause = f"{monitor.where(changes[0].name)} assigns `{changes[0].name}`."
            raise Interpret

    def _peeks(self) -> list[str]:
        """Make constants of the integer arguments that were needed, and list the rest."""
        attempt, problems = self.attempt, []
        own = attempt.placeholders
        integers = {x: i for i in own if is_integer(attempt.leaves[i]) for x in own[i]}
        for (line, how, is_subscript), nodes in attempt.tape.peeks.items():
            leaves = [x for x in walks.upstream(nodes) if not view.op(x)]
            needed = [
                x for x in leaves if isinstance(x, InputValue) or not attempt.tape.is_local(x)
            ]
            if needed and all(map(integers.__contains__, needed)):
                self._hints.static |= {integers[x]: line for x in needed}
                self.advice += [f"{line} {_INDEXES}"] * (how == "index" and is_subscript)
            else:
                problems.append(f"{line} {tape.PROBLEMS[how]}.")
        return problems

    def _is_state(self, change: Change) -> bool:
        """A place in which one number replaces another is read and assigned on each call."""
        if change.place and is_numeric(change.old) and self.attempt.fits(change.old, change.new):
            self._hints.state[change.place.identity] = change.place
            return True
        return False

    def _has_yet_to_try_whole(self) -> bool:
        is_open = (
            self._unrolled.isdisjoint([WHOLE, ELEMENTS]) and not self.attempt.tape.keeps_arrays
        )
        return is_open and bool(large_arrays(self.attempt.inputs))

    def _unroll(self, need: Unroll) -> None:
        if self.attempt.tape.keeps_arrays and need.sources - {WHOLE, SMALL}:  # NumPy needs integers
            self._hints.static |= dict.fromkeys(need.sources, need.line)  # type: ignore[arg-type]
            self.advice.append(f"{need.line} {_INDEXES}")
            return
        self._unrolled |= need.sources if need.sources - self._unrolled else self._everything()
        if WHOLE in need.sources and not self._needs_elements:
            self._needs_elements = need.line
        shapes, _ = scalar_shapes(self.attempt.inputs, self._unrolled, self._rows)
        if max(need.size, sum(map(prod, shapes.values()))) > tape.MAX_OPERATIONS:
            if self._failed_whole and not self._stays_whole:  # that failure is the one to report
                self._unrolled, self._stays_whole = {ELEMENTS}, True
                return
            raise (TraceError if need.sources else Interpret)(
                f"{self._needs_elements or need.line} needs the rows or elements of an array one "
                f"by one, which would take over {tape.MAX_OPERATIONS:,} operations. Work on whole "
                "arrays, or use mn.vmap and then .sum() or .mean(), or move this line outside."
            ) from None

    def _retreat(self) -> bool:
        """After a failure, give up one more thing that was tried for speed, if any is left."""
        hints, own, error = self._hints, self.attempt.tape, self.attempt.error
        size = sum(x.size for x in self.attempt.leaves if isinstance(x, np.ndarray))
        integers = [i for i, x in self.attempt.inputs.items() if is_integer(x) and not own.peeks]
        if isinstance(error, Unguarded):
            return False
        if isinstance(own, TensorTape) and not self._stays_whole:
            # Element by element, it would take long to meet the same problem again.
            self._stays_whole = bool(own.peeks) and own.work > _RETRY_NUMBERS / 10
            self._unrolled.update([] if self._stays_whole or self._rows else [WHOLE])
            self._failed_whole = True
            return not self._rows
        if own.postponed and error:
            self._unrolled.add(STEPS)
        elif own.row_tables and size <= _RETRY_NUMBERS and self._everything() - self._unrolled:
            self._unrolled |= self._everything()
        elif hints.moving or hints.fresh:
            hints.moving, hints.fresh, hints.may_vary = {}, set(), False
        elif isinstance(error, (TypeError, IndexError, AttributeError)) and integers:
            hints.static |= dict.fromkeys(integers, error_line(error) or _NO_LINE)
        else:
            return False
        return True

    def _everything(self) -> set[Hashable]:
        return {WHOLE, VMAP, STEPS, *range(len(self.attempt.leaves))}
