"""Nodes made by hand, as in micrograd and microgpt, and the private names that go with them.

>>> from micrograd_nn import Value
>>> x = Value(3.0)
>>> square = Value(x.data**2, (x,), "square")
>>> square._backward = lambda: setattr(x, "grad", x.grad + 2 * x.data * square.grad)
>>> double = Value(2 * square.data, (square,), (2,))
>>> double.backward()
>>> x.grad, square._op, square._prev == {x}
(12.0, 'square', True)
"""

from collections.abc import Callable, Collection, Iterable
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any

from .. import ops, special
from ..core.clock import creation_order, listener, listeners
from ..core.operation import HandMade, Op
from ..core.reals import number
from .fields import Fields, inputs, numbers, split

Step = Callable[[], Any]


def _run(out: float, step: Step) -> tuple[()]:
    step()
    return ()  # the step has added to the gradients itself


_BY_HAND = HandMade("", float, _run)  # its nodes keep their step as their one "number"
_RECORDED = ("_rule", "_out", "_a", "_x", "_b", "_y", "_many")


def _missing(name: str) -> None:
    raise TypeError(
        f"the node {name!r} has _children but no _backward; assign one, or use mn.primitive"
    )


def _is_idle(step: Step | None) -> bool:
    """micrograd's programs give a leaf `lambda: None`, and it must stay a leaf."""
    code = getattr(step, "__code__", None)
    return step is None or (code is not None and code.co_code == (lambda: None).__code__.co_code)


def _values(children: Iterable[Any]) -> tuple[Any, ...]:
    """A hand-made node's plain numbers play no part in the graph."""
    return tuple([x for x in children if isinstance(x, Idioms)])


class Idioms(Fields):
    """A base class of Value."""

    def _origin(self, data: Any, children: Any, how: Any) -> tuple[float, Op | None, Any]:
        """What `Value(data, children, how)` records: its number, its operation and `_many`."""
        if isinstance(children, str) and children:
            raise TypeError(f"to name a Value, write Value({data!r}, label={children!r})")
        is_traced = listeners and isinstance(data, Idioms) and listener()  # as `v.data` is then
        x, children = data._data if is_traced else number(data), tuple(children)
        if how is None or isinstance(how, str):
            if how:
                self._name = how
            if children:
                return x, _BY_HAND, (_values(children), (self._own_step(how),))
        elif len(gradients := tuple(how)) != len(children):
            raise ValueError(
                "Value(data, children, local_gradients) needs one gradient for each child, "
                f"got {len(gradients)} for {len(children)}"
            )
        elif children:
            return x, special.custom, split((data, *children, *gradients))
        if is_traced:
            listener().leaf(self, data)
            return self._data, self._rule, self._many
        return x, None, None

    def _own_step(self, name: Any) -> Step:
        """A subclass may define `_backward` as a method."""
        inherited = type(self)._backward is Idioms._backward
        return partial(_missing, name) if inherited else self._backward

    def _remake(self, children: Iterable[Any], step: Step | None) -> None:
        """Make this a hand-made node, or a leaf if it has neither children nor work to do."""
        self._name, children = self._op, _values(children)
        self._a = self._x = self._b = self._y = None
        if children or not _is_idle(step):
            self._rule, self._many = _BY_HAND, (children, (step or self._own_step(self._name),))
        else:
            self._rule = self._many = None

    @property
    def _backward(self) -> Step:
        """This node's one step of the chain rule. It stays the same if you then assign another."""
        if self._rule is _BY_HAND:
            return self._many[1][0]  # type: ignore[no-any-return]
        return partial(self._step, {name: getattr(self, name) for name in _RECORDED})

    @_backward.setter
    def _backward(self, step: Step | None) -> None:
        if self._rule is _BY_HAND and self._many[0] and step is not None:
            self._many = self._many[0], (step,)
        else:
            self._remake(self._given(), step)

    def _step(self, recorded: dict[str, Any]) -> None:
        self._peek("backward")
        if recorded["_rule"]:
            self._chain_rule([SimpleNamespace(**recorded, _grad=self._grad)])

    def _peek(self, how: str) -> float:
        """The number, for a use that the graph will not record."""
        if listeners and (tape := listener()):
            tape.peek(self, how)
        return self._data

    def _given(self) -> Iterable[Any]:
        """The inputs through which a gradient can flow, with floats for constants."""
        given = inputs(self)
        return given[1 : len(given) // 2 + 1] if self._rule is special.custom else given

    @property
    def _prev(self) -> Collection[Any]:
        if "_shown" not in vars(self):
            leaf = next(kind for kind in type(self).__mro__ if "_apply" in vars(kind))  # Value
            self._shown = [leaf(x) if type(x) is float else x for x in self._given()]
        return dict.fromkeys(self._shown).keys()  # a set that keeps its order

    @_prev.setter
    def _prev(self, children: Iterable[Any]) -> None:
        self._shown = list(children)
        if self._shown or self._rule:
            self._remake(self._shown, self._backward if self._rule is _BY_HAND else None)
            self._created = next(creation_order)
            if tape := listener():
                tape.made(self)

    # microgpt's names. As they are not properties, a subclass may assign its own.

    @cached_property
    def _children(self) -> tuple[Any, ...]:
        return _values(self._given())

    @cached_property
    def _local_grads(self) -> tuple[float, ...]:
        self._peek("backward")
        if self._rule is _BY_HAND:
            raise TypeError("a node with its own _backward has no local gradients to read")
        rule = ops.dot if self._rule is special.shared_dot else self._rule
        derivatives = rule.partials(self._out, *numbers(self)) if rule else ()
        skipped = 1 if rule is special.custom else 0  # its first input is its own number
        pairs = zip(self._given(), derivatives[skipped:], strict=False)
        return tuple(derivative for x, derivative in pairs if isinstance(x, Idioms))

    @property
    def _op(self) -> str:
        return getattr(self, "_name", self._rule.name if self._rule else "")

    @_op.setter
    def _op(self, name: str) -> None:
        self._name = name
