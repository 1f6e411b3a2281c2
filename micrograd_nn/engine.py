"""A Value is a number that remembers how it was made; `backward` retraces the steps.

>>> a, b = Value(2), Value(3)
>>> e = a * b + a
>>> e.backward()
>>> e.data, a.grad, b.grad
(8.0, 4.0, 2.0)

Each operation makes a node, which keeps its inputs and its row of the table in ops.py. The row
knows the slopes, where micrograd has a closure, so there is no calculus here but the chain rule.
A new row needs no change in this file, unless you want it as a method too: see `relu`.
"""

from __future__ import annotations

from collections.abc import Iterable
from operator import attrgetter
from typing import Any, cast

from . import ops
from .core import clock  # its stamps count up: 0, 1, 2...
from .core.protocols import Protocols  # comparing, printing, and more methods such as `exp`
from .core.reals import NO_GRADIENT, PLAIN  # a 0.0 that pictures show as "?"; float and int
from .graph.walks import history as history  # lists a graph's nodes, for you to look at
from .ops import Op

_blank = object.__new__  # makes a node without calling __init__, which is quicker
_by_birth = attrgetter("_birth")


class Value(Protocols):
    """One float64 number, `data`, and after `root.backward()` the slope d(root)/d(this), `grad`.

    `Value(2.0, label="a")` makes a leaf. Arithmetic and the functions of this package make the
    other nodes. `_children` and `_op` are for micrograd's programs that make nodes by hand.
    """

    # fmt: off
    __slots__ = (
        "_data", "_grad", "label",  # you use `data` and `grad`, which check what they are given
        "_rule",                    # the row that made this node, with its rule; None for a leaf
        "_a", "_b",                 # the Values that went in; None for a plain number
        "_x", "_y",                 # the numbers that went in, since a Value's may change later
        "_birth",                   # counts up, so a node is always younger than its inputs
    )
    # fmt: on

    def __init__(
        self, data: Any, _children: Iterable[Value] = (), _op: str = "", label: str = ""
    ) -> None:
        self._data, self._grad, self.label = data, NO_GRADIENT, label
        self._rule = self._a = self._b = self._x = self._y = None
        if type(data) is not float or _children or _op:
            self._accept(data, _children, _op)  # converts an int, refuses text, and so on
        self._birth = clock.stamp(self)

    def __mul__(self, other: Any) -> Value:
        """Multiply, and make the node that remembers it."""
        if type(other) is not Value:
            return _binary(ops.mul, self, other)
        out = _blank(Value)
        out._x = x = self._data
        out._y = y = other._data
        out._data, out._grad, out.label = x * y, NO_GRADIENT, ""
        out._rule, out._a, out._b = ops.mul, self, other
        out._birth = clock.stamp(out)
        return out

    def __add__(self, other: Any) -> Value:
        if type(other) is not Value:
            return _binary(ops.add, self, other)
        out = _blank(Value)
        out._x = x = self._data
        out._y = y = other._data
        out._data, out._grad, out.label = x + y, NO_GRADIENT, ""
        out._rule, out._a, out._b = ops.add, self, other
        out._birth = clock.stamp(out)
        return out

    # Those two do most of a network's work, so they are written out. The others take the same
    # steps in `_binary`, which asks the row for the number.

    def __sub__(self, other: Any) -> Value:
        return _binary(ops.sub, self, other)

    def __truediv__(self, other: Any) -> Value:
        return _binary(ops.div, self, other)

    def __pow__(self, other: Any) -> Value:
        return _binary(ops.power if type(other) in PLAIN else ops.pow_, self, other)

    def __neg__(self) -> Value:
        return _unary(ops.neg, self)

    def relu(self) -> Value:
        """This number if it is positive, else 0."""
        return _unary(ops.relu, self)

    def tanh(self) -> Value:
        """This number, squashed into (-1, 1)."""
        return _unary(ops.tanh, self)

    # Python turns to these when a plain number is on the left, as in `2 * v`.

    def __radd__(self, other: Any) -> Value:
        return _binary(ops.add, other, self)

    def __rsub__(self, other: Any) -> Value:
        return _binary(ops.sub, other, self)

    def __rmul__(self, other: Any) -> Value:
        return _binary(ops.mul, other, self)

    def __rtruediv__(self, other: Any) -> Value:
        return _binary(ops.div, other, self)

    def __rpow__(self, other: Any) -> Value:
        return _binary(ops.pow_, other, self)

    def backward(self) -> None:
        """Set `grad` on every node that this one came from. Leaves add to what they hold."""
        steps = _steps_to(self)
        self._grad += 1.0  # the slope of anything by itself
        _chain_rule(steps)


def _binary(op: Op, a: Any, b: Any) -> Value:
    """Do an operation on two inputs, and make the node that remembers it."""
    if isinstance(a, Value):
        x = a._data
    elif type(a) in PLAIN:
        x, a = float(a), None
    else:  # an array, say. Calling the row deals with those
        return cast(Value, op(a, b))
    if type(b) in PLAIN:
        y, b = float(b), None
    elif isinstance(b, Value):
        y = b._data
    else:
        return cast(Value, op(x if a is None else a, b))
    node = _blank(Value)
    node._data, node._grad, node.label = op.forward(x, y), NO_GRADIENT, ""
    node._rule, node._a, node._b = op, a, b
    node._x, node._y = x, y
    node._birth = clock.stamp(node)
    return node


def _unary(op: Op, a: Value) -> Value:
    """The same for one input."""
    return _record(op, op.forward(a._data), a, a._data)


def _record(op: Op, data: float, a: Any, x: Any, b: Any = None, y: Any = None) -> Value:
    """Make a node whose number has been worked out."""
    node = _blank(Value)
    node._data, node._grad, node.label = data, NO_GRADIENT, ""
    node._rule, node._a, node._b = op, a, b
    node._x, node._y = x, y
    node._birth = clock.stamp(node)
    return node


def _steps_to(root: Value) -> list[Value]:
    """The nodes that were computed on the way to the root, newest first, with `grad` at 0."""
    if not root._rule:
        return []
    # A new 0.0. A node whose `grad` is this very object has been visited, so we need no set.
    root._grad = visited = float("0")
    steps, pending = [], [root]
    while pending:  # a loop and not recursion, so no depth is too great
        node = pending.pop()
        steps.append(node)
        a, b = node._a, node._b
        if type(a) is tuple:  # many inputs: see the end of this file
            _visit_many(node, pending, visited)
            continue
        if a is not None and a._rule is not None and a._grad is not visited:
            a._grad = visited
            pending.append(a)
        if b is not None and b._rule is not None and b._grad is not visited:
            b._grad = visited
            pending.append(b)
    # In this order, each node has heard from all its users before it speaks.
    steps.sort(key=_by_birth, reverse=True)
    return steps


def _chain_rule(steps: Iterable[Any]) -> None:
    """Each node hands its gradient on to its inputs, times its slope by each of them."""
    for node in steps:
        grad = node._grad
        if not grad:  # a zero passes nothing on, not even 0 * inf: a branch not taken has no say
            continue
        a, b, partials = node._a, node._b, node._rule.partials
        if type(a) is tuple:
            _hand_to_many(node, grad)
        elif node._y is not None:  # two inputs
            slope_a, slope_b = partials(node._data, node._x, node._y)
            if a is not None and slope_a:
                a._grad += slope_a * grad  # each use of a Value adds its part
            if b is not None and slope_b:
                b._grad += slope_b * grad
        elif slope := partials(node._data, node._x)[0]:  # one input
            a._grad += slope * grad


# That is all of backpropagation. What follows takes the same two steps for more than two inputs,
# as when you call `where(c, x, y)`. Then `_a` is a tuple of Values, and `_x` one of their numbers.
# A neuron's `dot` has its bias and weights in those, and 1 and its values in `_b` and `_y`.


def _visit_many(node: Value, pending: list[Value], visited: float) -> None:
    for inputs in node._a, node._b or ():
        for v in inputs:
            if v is not None and v._rule is not None and v._grad is not visited:
                v._grad = visited
                pending.append(v)


def _hand_to_many(node: Any, grad: float) -> None:
    if node._b is None:
        _hand_on(grad, node._a, node._rule.partials(node._data, *node._x))
    else:  # each weight was multiplied by its value, so the rule of `*` serves the two tuples
        slopes_a, slopes_b = ops.mul.partials(node._data, node._x, node._y)
        _hand_on(grad, node._a, slopes_a)
        _hand_on(grad, node._b, slopes_b)


def _hand_on(grad: float, inputs: Iterable[Any], slopes: Iterable[float]) -> None:
    for v, slope in zip(inputs, slopes):  # noqa: B905
        if slope and v is not None:
            v._grad += slope * grad
