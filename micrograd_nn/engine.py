"""A Value is a number that remembers how it was made; `backward` retraces the steps.

>>> a, b = Value(2), Value(3)
>>> e = a * b + a
>>> e.backward()
>>> e.data, a.grad, b.grad
(8.0, 4.0, 2.0)

Read `_record`, `Value._backward` and `Value.backward` first. The rest is spelling.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from itertools import count
from operator import attrgetter
from threading import get_ident
from typing import Any, NoReturn

import numpy as np

from . import ops
from .ops import Op, number

NO_GRADIENT = float("0")  # a zero of its own, so that pictures can tell "not computed" from 0
_births, _BIRTH = count(), attrgetter("_birth")
_NO_FREEZING = (
    "a single Value cannot be frozen: leave it out of the model's parameters(), "
    "or use v.detach() where no gradient should flow"
)
_blank = object.__new__  # makes a node without calling __init__

# The compiler listens here, by thread, while it traces a function. Otherwise it is empty.
listeners: dict[int, Callable[[str, Value], None]] = {}


def _announce(event: str, node: Value) -> None:
    if listener := listeners.get(get_ident()):
        listener(event, node)


def _record(op: Op, inputs: tuple[Any, ...], numbers: tuple[float, ...], kind: type[Value]) -> Any:
    """Do one operation, and make the node that remembers it."""
    node = _blank(kind)
    node._data = op.forward(*numbers)
    node.grad = NO_GRADIENT
    node.label, node._place = "", None
    node._rule = op
    node._inputs = inputs  # Values, and floats for constants, in written order
    node._numbers = numbers  # their data at this moment, since a leaf's may change later
    node._birth = next(_births)
    if listeners:
        _announce("made", node)
    return node


def _unary(op: Op) -> Callable[[Value], Value]:
    def method(self: Value) -> Any:
        return _record(op, (self,), (self._data,), Value)

    method.__name__, method.__qualname__ = op.name, f"Value.{op.name}"  # for help and pickle
    method.__doc__ = f"{op.name}(self), as a new Value."
    return method


def _binary(op: Op, with_number: Op | None = None) -> Callable[[Value, Any], Value]:
    with_number = with_number or op

    def method(self: Value, other: Any) -> Any:
        if isinstance(other, Value):
            return _record(op, (self, other), (self._data, other._data), Value)
        if type(other) is float or type(other) is int:
            other = float(other)
            return _record(with_number, (self, other), (self._data, other), Value)
        return op(self, other)

    return method


def _reflected(op: Op) -> Callable[[Value, Any], Value]:
    def method(self: Value, other: Any) -> Any:
        if type(other) is float or type(other) is int:
            other = float(other)
            return _record(op, (other, self), (other, self._data), Value)
        return op(other, self)

    return method


def _compared(op: Op) -> Callable[[Value, Any], Condition]:
    return lambda self, other: op(self, other)


class Value:
    """One float64 number, `data`, and the slope of the last `backward` root by it, `grad`.

    `Value(2.0, label="a")` makes a leaf. Arithmetic and the functions of this package
    make the other nodes. `_children` and `_op` are for a node whose `_backward` you
    assign yourself; `primitive` is the better way to add an operation.
    """

    # Slots keep nodes small and quick; __dict__ leaves room for attributes of your own.
    __slots__ = ("_data", "grad", "label", "_place", "_rule", "_inputs", "_numbers", "_birth",
                 "__dict__", "__weakref__")  # fmt: skip
    _is_datum = False
    __array_priority__ = 1.0  # asks NumPy to leave `np.float64(2) * v` to __rmul__

    def __init__(
        self, data: Any, _children: Iterable[Value] = (), _op: str = "", label: str = ""
    ) -> None:
        self._data: float = data if type(data) is float else number(data)
        self.grad = NO_GRADIENT
        self.label = label
        self._place: Any = None  # where in a network this node was made, for pictures
        self._rule: Op | None = None
        self._inputs: tuple[Any, ...] = tuple(_children)
        self._numbers: tuple[float, ...] = ()
        self._birth = next(_births)
        if _op:
            self._op = _op
        if listeners:
            _announce("made", self)

    def _backward(self) -> None:
        """One step of the chain rule: hand this node's gradient on to its inputs."""
        grad, inputs = self.grad, self._inputs
        # A zero passes nothing on, not even 0 * inf: a branch not taken has no say.
        if grad and self._rule:
            slopes = self._rule.partials(self._data, *self._numbers)
            for i, slope in enumerate(slopes):
                if slope and type(source := inputs[i]) is not float:
                    source.grad += slope * grad
        elif grad and inputs:
            raise TypeError(f"{self!r} has _children but no _backward; assign one or use primitive")

    def backward(self) -> None:
        """Set `grad` on every node that this one came from. Leaves add to what they hold."""
        if listeners:
            _announce("backward", self)
        nodes = history(self)
        for node in nodes:
            if node._inputs:
                node.grad = 0.0
        self.grad += 1.0
        # Newest first, so each node has heard from all its users before it speaks.
        for node in reversed(nodes):
            node._backward()

    def detach(self) -> Value:
        """The same number, with no gradient flowing back through it."""
        if get_ident() in listeners:  # compiled code must still follow the number
            return _record(ops.detach, (self,), (self._data,), Value)  # type: ignore[no-any-return]
        return Value(self._data, _op="detach")

    @property
    def data(self) -> float:
        """The number itself."""
        if listeners:
            _announce("read", self)
        return self._data

    @data.setter
    def data(self, data: Any) -> None:
        if listeners:
            _announce("write", self)
        self._data = number(data)

    @staticmethod
    def _apply(op: Op, inputs: Iterable[Any]) -> Any:
        """Any operation on any mix of Values and numbers."""
        inputs = tuple([x if isinstance(x, Value) else number(x) for x in inputs])
        numbers = tuple([x if type(x) is float else x._data for x in inputs])
        if op is ops.pow_ and type(inputs[1]) is float:
            op = ops.power
        return _record(op, inputs, numbers, Condition if op in ops.COMPARISONS else Value)

    __add__, __radd__ = _binary(ops.add), _reflected(ops.add)
    __sub__, __rsub__ = _binary(ops.sub), _reflected(ops.sub)
    __mul__, __rmul__ = _binary(ops.mul), _reflected(ops.mul)
    __truediv__, __rtruediv__ = _binary(ops.div), _reflected(ops.div)
    __pow__, __rpow__ = _binary(ops.pow_, ops.power), _reflected(ops.pow_)
    __neg__, __abs__ = _unary(ops.neg), _unary(ops.abs_)
    exp, log, log1p = _unary(ops.exp), _unary(ops.log), _unary(ops.log1p)
    sqrt, sin, cos = _unary(ops.sqrt), _unary(ops.sin), _unary(ops.cos)
    tanh, sigmoid, softplus = _unary(ops.tanh), _unary(ops.sigmoid), _unary(ops.softplus)
    relu, leaky_relu = _unary(ops.relu), _unary(ops.leaky_relu)
    __lt__, __le__ = _compared(ops.lt), _compared(ops.le)
    __gt__, __ge__ = _compared(ops.gt), _compared(ops.ge)

    # Two Values are equal only if they are one node, because programs keep nodes in sets.
    __hash__ = object.__hash__

    def _equate(self, op: Op, other: Any) -> Any:
        if not isinstance(other, Value):
            return op(self, other) if isinstance(other, ops.NUMBERS) else NotImplemented
        if other is self:  # `x != x` is the usual test for nan
            return op(self, other)
        if Condition in (type(self), type(other)) and self._is_datum and other._is_datum:
            return op(self, other)  # a truth beside another, or beside a row's target
        if listeners:
            _announce("identify", self)
        return NotImplemented

    def __eq__(self, other: Any) -> Any:
        return self._equate(ops.eq, other)

    def __ne__(self, other: Any) -> Any:
        return self._equate(ops.ne, other)

    def __pos__(self) -> Value:
        """The Value itself."""
        return self

    conjugate = __pos__  # np.std and np.var ask for it

    def __bool__(self) -> bool:
        if listeners:
            _announce("branch", self)
        return bool(self._data)

    def __float__(self) -> NoReturn:
        if listeners:
            _announce("read", self)
        raise TypeError(
            "turning a Value into a float would drop its gradient: "
            "use mn.exp(v) in place of math.exp(v), and so on, or v.data for the plain number"
        )

    def __round__(self, digits: int | None = None) -> NoReturn:
        self.__float__()

    __int__ = __trunc__ = __float__

    def __format__(self, spec: str) -> str:
        if listeners:
            _announce("show", self)
        return format(self._data, spec) if spec else repr(self)

    def __repr__(self) -> str:
        if listeners:
            _announce("show", self)
        label = f", label={self.label!r}" if self.label else ""
        return f"Value(data={self._data}, grad={self.grad}{label})"

    @property
    def requires_grad(self) -> bool:
        """Always true. Other frameworks freeze a weight like this, so it must not pass unheeded."""
        return True

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if not wanted:
            raise ValueError(_NO_FREEZING)

    trainable = requires_grad

    @property
    def stop_gradient(self) -> bool:
        """Always false; see `requires_grad`."""
        return False

    @stop_gradient.setter
    def stop_gradient(self, wanted: bool) -> None:
        self.requires_grad = not wanted

    # micrograd's view of the graph, for home-made walkers and operations.

    @property
    def _prev(self) -> Collection[Value]:
        if "_shown" not in vars(self):
            self._shown = [x if isinstance(x, Value) else Value(x) for x in self._inputs]
        return dict.fromkeys(self._shown).keys()  # a set that keeps its order

    @_prev.setter
    def _prev(self, children: Iterable[Value]) -> None:
        self._shown = list(children)
        self._rule, self._inputs, self._birth = None, tuple(self._shown), next(_births)

    @property
    def _op(self) -> str:
        return getattr(self, "_name", self._rule.name if self._rule else "")

    @_op.setter
    def _op(self, name: str) -> None:
        self._name = name


class Condition(Value):
    """What `x > 0` gives. It acts as True or False, and lets `where` record the test."""

    __slots__ = ()
    _is_datum = True

    def __add__(self, other: Any) -> Any:
        if listeners and isinstance(other, (Condition, np.bool_)):
            _announce("add truths", self)
        return ops.add(self, other)

    def __mul__(self, other: Any) -> Any:
        if isinstance(other, Condition):  # a truth again, as in NumPy
            return _record(ops.mul, (self, other), (self._data, other._data), Condition)
        return ops.mul(self, other)

    def __and__(self, other: Any) -> Any:
        return ops.mul(self, other) != 0

    def __or__(self, other: Any) -> Any:
        return ops.add(self, other) != 0

    def __invert__(self) -> Any:
        return self == 0

    def __int__(self) -> int:  # type: ignore[override]
        return int(bool(self))

    def __hash__(self) -> int:
        if listeners:
            _announce("hash", self)
        return object.__hash__(self)

    def __repr__(self) -> str:
        if listeners:
            _announce("show", self)
        return repr(bool(self._data))

    __rand__, __ror__ = __and__, __or__


def history(*roots: Value, since: int = 0) -> list[Value]:
    """The roots and all that they came from, oldest first: inputs come before their users.

    `since` leaves out those that were born earlier.
    """
    seen = set(roots)
    nodes = list(seen)
    for node in nodes:  # the list grows as we go, so no depth is too great
        for source in node._inputs:
            if source not in seen and type(source) is not float and source._birth >= since:
                seen.add(source)
                nodes.append(source)
    nodes.sort(key=_BIRTH)
    return nodes
