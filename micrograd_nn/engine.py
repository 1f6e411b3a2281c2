"""A Value is a number that remembers how it was computed; `backward` applies the chain rule.

Each operation makes a node that keeps its inputs and its entry of the table in ops.py. That entry
has the local derivatives, where micrograd has a closure. You can skip the lines that mention
`listeners`: they report to `jit` while it records a function, and otherwise do nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import Any

from . import ops
from .core.clock import creation_order, listener, listeners
from .core.reals import NO_GRADIENT, PLAIN, number  # 0.0, drawn as "?"; float, int; float()
from .protocols import Protocols, split, watch_updates  # comparing, printing, `exp` and so on

_new = object.__new__  # gives an empty node, for `_record` to fill in
_when_created = attrgetter("_created")


def _record(
    node: Value, data: float, rule: ops.Op | None = None, a: Value | None = None, x: Any = None,
    b: Value | None = None, y: Any = None, many: Any = None,
) -> Value:  # fmt: skip
    """The one constructor. A node keeps the numbers that it used, as `data` may change later."""
    node._data, node._grad, node.label = data, NO_GRADIENT, ""
    node._rule, node._out = rule, data  # the operation (None for a leaf), and its result
    node._a, node._x = a, x  # the first input (None for a plain number), and its number
    node._b, node._y = b, y  # the second input, likewise
    node._many = many  # or else, for more than two inputs: (the inputs, their numbers)
    node._created = next(creation_order)  # 0, 1, 2...: a node always comes after its inputs
    if listeners and (tape := listener()):
        tape.made(node)
    return node


def binary(op: ops.Op) -> Callable[[Any, Any], Value]:
    """The method for an operator such as `*`. It computes the result and records a new node."""
    forward, with_number = op.forward, ops.power if op is ops.pow_ else op  # x**2 needs no log(x)

    def method(a: Any, b: Any) -> Any:
        if isinstance(b, Value) and isinstance(a, Value):
            x, y = a._data, b._data
            return _record(_new(Value), forward(x, y), op, a, x, b, y)
        if type(b) in PLAIN and isinstance(a, Value):
            x, y = a._data, float(b)
            if a._grad:
                watch_updates(op, a, y)  # only to warn of `w = w - 0.1 * w.grad`; skip it
            return _record(_new(Value), forward(x, y), with_number, a, x, None, y)
        if type(a) in PLAIN and isinstance(b, Value):
            x, y = float(a), b._data
            return _record(_new(Value), forward(x, y), op, None, x, b, y)
        return op(a, b)  # an array, say: calling the operation deals with those

    return method


def _swapped(method: Callable[[Any, Any], Value]) -> Callable[[Any, Any], Value]:
    return lambda self, other: method(other, self)


def apply(op: ops.Op, inputs: Sequence[Any]) -> Value:
    """The same for any operation. `ops.relu(v)` and a neuron's weighted sum come here."""
    if len(inputs) == 1:
        return _record(_new(Value), op.forward(x := inputs[0]._data), op, inputs[0], x)
    if len(inputs) == 2:
        return binary(op)(*inputs)
    try:
        numbers = tuple([v._data for v in inputs])
    except AttributeError:  # some are plain numbers
        inputs, numbers = split(inputs)
    return _record(_new(Value), op.forward(*numbers), op, many=(inputs, numbers))


class Value(Protocols):
    """One number, `data`, and after `root.backward()` the derivative d(root)/d(this), `grad`.

    `label` names it in pictures. `_children` and `_op` are for nodes that you make by hand.

    >>> a, b = Value(2), Value(3, label="b")
    >>> (a * b + a).backward()
    >>> a.grad, b.grad
    (4.0, 2.0)
    """

    __slots__ = ("_data", "_grad", "label", "_rule", "_out", "_created",
                 "_a", "_x", "_b", "_y", "_many")  # fmt: skip

    def __init__(self, data: Any, _children: Iterable[Any] = (), _op: Any = "", label: str = ""):
        if _children or _op or listeners:
            data, rule, many = self._origin(data, _children, _op)
            _record(self, data, rule, many=many)
        else:
            _record(self, data if type(data) is float else number(data))
        self.label = label

    @property
    def data(self) -> float:
        """The number itself."""
        return tape.read(self, "data") if listeners and (tape := listener()) else self._data

    @data.setter
    def data(self, x: Any) -> None:
        if listeners and (tape := listener()):
            tape.write(self, "data", x)
        else:
            self._data = x if type(x) is float else number(x)

    @property
    def grad(self) -> float:
        """The derivative, with respect to this number, of the Value that ran `backward`."""
        return tape.read(self, "grad") if listeners and (tape := listener()) else self._grad

    @grad.setter
    def grad(self, x: Any) -> None:
        x = NO_GRADIENT if x is None else x  # which is how PyTorch clears one
        if listeners and (tape := listener()):
            tape.write(self, "grad", x)
        else:
            self._grad = x if type(x) is float else number(x)

    __add__, __sub__, __mul__ = binary(ops.add), binary(ops.sub), binary(ops.mul)
    __truediv__, __pow__ = binary(ops.div), binary(ops.pow_)
    __radd__, __rsub__, __rmul__ = map(_swapped, (__add__, __sub__, __mul__))  # as for `2 * v`
    __rtruediv__, __rpow__ = map(_swapped, (__truediv__, __pow__))
    _apply = staticmethod(apply)

    def relu(self) -> Value:
        """This number if it is positive, else 0."""
        return apply(ops.relu, (self,))

    def backward(self) -> None:
        """Set `grad` on every node that this one came from. Leaves add to what they hold."""
        if listeners and (tape := listener()):
            return tape.backward(self)  # type: ignore[no-any-return]
        computed = history(self, leaves=False)
        for node in computed:
            node._grad = 0.0
        self._grad += 1.0  # the derivative of anything with respect to itself
        self._chain_rule(reversed(computed))  # so a node's gradient is complete before its turn

    @staticmethod
    def _chain_rule(nodes: Iterable[Any]) -> None:
        """Add to each input's gradient the local derivative times the node's own gradient."""
        for node in nodes:
            grad, partials = node._grad, node._rule.partials
            if not grad:  # skipping zeros, here and below, makes 0 * inf count as 0
                continue
            if node._y is not None:  # two inputs
                da, db = partials(node._out, node._x, node._y)
                if node._a is not None and da:
                    node._a._grad += da * grad
                if node._b is not None and db:
                    node._b._grad += db * grad
            elif node._many:  # more than two
                inputs, numbers = node._many
                for v, dv in zip(inputs, partials(node._out, *numbers)):  # noqa: B905
                    if v is not None and dv:
                        v._grad += dv * grad
            elif da := partials(node._out, node._x)[0]:  # one input
                node._a._grad += da * grad


def history(*roots: Value, leaves: bool = True) -> list[Value]:
    """The roots and the nodes that they came from, in creation order: a topological order."""
    found: dict[Value, None] = {}
    pending: list[Any] = [*roots]
    while pending:  # a loop and not recursion, so that no graph is too deep
        v = pending.pop()
        while v is not None and (v._rule is not None or leaves) and v not in found:
            found[v] = None
            if v._many:
                for other in v._many[0]:
                    if other is not None and (other._rule is not None or leaves):
                        pending.append(other)
            else:
                pending.append(v._b)  # it waits while we follow the first input
            v = v._a
    return sorted(found, key=_when_created)
