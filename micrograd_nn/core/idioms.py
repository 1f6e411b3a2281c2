"""The private names that micrograd programs use, and the settings that other frameworks have.

>>> from micrograd_nn import Value
>>> x = Value(3.0)
>>> out = Value(x.data**2, (x,), "square")
>>> out._backward = lambda: setattr(x, "grad", x.grad + 2 * x.data * out.grad)
>>> out.backward()
>>> x.grad, out._op, out._prev == {x}
(6.0, 'square', True)
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Iterable
from functools import partial
from types import SimpleNamespace
from typing import Any, ClassVar

from ..graph import view
from . import clock
from .operation import HandMade, Op


def _by_hand(name: str, step: Callable[[], Any] | None) -> HandMade:
    def partials(*_: float) -> tuple[()]:
        if step is None:
            raise TypeError(
                f"the node {name!r} has _children but no _backward; assign one or use primitive"
            )
        step()
        return ()

    return HandMade(name, step or partials, partials)  # type: ignore[arg-type]


def _is_idle(step: Any) -> bool:
    code = getattr(step, "__code__", None)
    return step is None or (code is not None and code.co_code == (lambda: None).__code__.co_code)


class Idioms:
    """A base class of Value."""

    _engine: ClassVar[Any]  # the module that defines Value, which is imported after this one
    _data: float
    _grad: float
    label: str
    _rule: Op | None
    _a: Any
    _b: Any
    _x: Any
    _y: Any
    _birth: int

    def __init_subclass__(cls) -> None:
        """Connect Value itself, so that its own file need not speak of tracing."""
        if "__slots__" in vars(cls) and not hasattr(cls, "_engine"):
            cls._engine = sys.modules[cls.__module__]
            cls.backward = clock.traceable(cls.backward)  # type: ignore[attr-defined]

    def _make_by_hand(self, inputs: tuple[Any, ...], step: Callable[[], Any] | None = None) -> None:
        if not inputs and _is_idle(step):  # as when a program cuts a graph loose
            self._rule = self._a = self._b = self._x = self._y = None
            return
        if step is None and type(self)._backward is not Idioms._backward:  # a subclass's method
            step = self._backward
        self._rule, self._b, self._y = _by_hand(self._op, step), None, None
        self._a = tuple([x if isinstance(x, Idioms) else None for x in inputs])
        self._x = tuple([x._data if isinstance(x, Idioms) else x for x in inputs])

    @property
    def _backward(self) -> Callable[[], None]:
        """This node's one step of the chain rule. It stays the same if you then assign another."""
        if isinstance(self._rule, HandMade):
            return self._rule.forward  # type: ignore[return-value]
        fields = {name: getattr(self, name) for name in ("_rule", "_data", "_a", "_b", "_x", "_y")}
        return partial(self._step, fields)

    @_backward.setter
    def _backward(self, step: Callable[[], None]) -> None:
        self._make_by_hand(view.inputs(self), step)

    def _step(self, fields: dict[str, Any]) -> None:
        self._peek("backward")  # type: ignore[attr-defined]
        if fields["_rule"]:
            self._engine._chain_rule([SimpleNamespace(**fields, _grad=self._grad)])

    @property
    def _prev(self) -> Collection[Any]:
        if "_shown" not in vars(self):
            leaf = self._engine.Value
            self._shown = [leaf(x) if type(x) is float else x for x in view.inputs(self)]
        return dict.fromkeys(self._shown).keys()  # a set that keeps its order

    @_prev.setter
    def _prev(self, children: Iterable[Any]) -> None:
        self._shown = list(children)
        step = self._backward if isinstance(self._rule, HandMade) else None
        if self._shown or self._rule:
            self._make_by_hand(tuple(self._shown), step)
            self._birth = clock.stamp(self)

    @property
    def _op(self) -> str:
        return getattr(self, "_name", self._rule.name if self._rule else "")

    @_op.setter
    def _op(self, name: str) -> None:
        self._name = name

    @property
    def requires_grad(self) -> bool:
        """Always true. Other frameworks freeze a weight like this, so it must not pass unheeded."""
        return True

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if not wanted:
            raise ValueError(
                "a single Value cannot be frozen: leave it out of the model's parameters(), "
                "or use v.detach() where no gradient should flow"
            )

    trainable = requires_grad

    @property
    def stop_gradient(self) -> bool:
        """Always false; see `requires_grad`."""
        return False

    @stop_gradient.setter
    def stop_gradient(self, wanted: bool) -> None:
        self.requires_grad = not wanted
