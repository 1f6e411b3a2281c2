"""Run a plan from any number of threads, and change to a zero-safe one if it gives nan.

The chain rule counts 0 * inf as 0. Checking each product for that is slow, so the first plan has
plain products, which give the same unless they give nan.

>>> def call(zero_safe, x):
...     if not zero_safe and x == float("inf"):
...         raise NotFinite
...     return zero_safe
>>> def prepare(zero_safe):
...     (plan := Plan()).is_zero_safe = zero_safe
...     return plan, lambda space: lambda x: call(zero_safe, x)
>>> list(map(Runner(prepare).run, [1.0, float("inf"), 1.0]))
[False, True, True]
"""

from collections.abc import Callable
from typing import Any

from .plan import Plan
from .workspace import Workspace

Bind = Callable[[Workspace], Callable[[Any], Any]]


class NotFinite(ArithmeticError):
    """A run has given inf or nan, and has left nothing behind."""


class Runner:
    """`prepare(zero_safe)` gives a plan, and a way to make a function of each Workspace for it."""

    def __init__(self, prepare: Callable[[bool], tuple[Plan, Bind]], zero_safe: bool = False):
        self._prepare = prepare
        self._use(zero_safe)

    @property
    def plan(self) -> Plan:
        return self._current[0]

    def _use(self, zero_safe: bool) -> None:
        plan, bind = self._prepare(zero_safe)
        self._current = plan, bind, list[Callable[[Any], Any]]()

    def run(self, argument: Any) -> Any:
        plan, bind, idle = self._current
        try:
            call = idle.pop()
        except IndexError:
            call = bind(Workspace(plan))
        try:
            return call(argument)
        except NotFinite:
            if plan.is_zero_safe:
                raise
        finally:
            idle.append(call)
        if self.plan is plan:
            self._use(zero_safe=True)
        return self.run(argument)
