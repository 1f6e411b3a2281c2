"""The read-only view of a node. Every reader of the graph goes through it; no trace hears it.

>>> from micrograd_nn import Value
>>> x = Value(3.0)
>>> e = x * 2
>>> op(e).name, inputs(e) == (x, 2.0), numbers(e), slopes(e)
('*', True, (3.0, 2.0), (2.0, 3.0))
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from types import NoneType
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from .. import ops
from ..core.operation import HandMade
from ..core.reals import NO_GRADIENT, number

if TYPE_CHECKING:
    from ..engine import Value

T = TypeVar("T")

data: Callable[[Value], float] = attrgetter("_data")
name: Callable[[Value], str] = attrgetter("_op")  # of the operation, even a hand-made one
birth: Callable[[Value], int] = attrgetter("_birth")  # inputs are born before their users


def inputs(node: Any) -> tuple[Any, ...]:
    """Values, and floats for constants, in written order. A leaf has none."""
    a, b, x, y = node._a, node._b, node._x, node._y
    if type(a) is not tuple:
        if y is None:
            return () if a is None else (a,)
        return x if a is None else a, y if b is None else b
    if y is not None:  # a dot, which keeps its bias first, and no Nones for a side of plain numbers
        a, b = a or (None,) * len(x), b or (None,) * len(y)
        a = a[1:] + b[1:] + a[:1]
    if NoneType not in map(type, rest := a[:-1]):  # the usual sum, and the quick way
        return (*rest, x[-1 if y is None else 0]) if a and a[-1] is None else a
    return tuple([n if v is None else v for v, n in zip(a, numbers(node), strict=True)])


def split(given: Sequence[Any]) -> tuple[tuple[Any, ...], tuple[float, ...]]:
    """Many inputs as a node keeps them: the Values, with None for a number, and all the numbers."""
    sources = [None if type(x) is float or not hasattr(x, "_birth") else x for x in given]
    return tuple(sources), tuple(plain(given))


def numbers(node: Value) -> tuple[float, ...]:
    """The inputs' data when the operation ran, though a leaf may since have moved."""
    x, y = node._x, node._y
    if type(x) is tuple:
        return x if y is None else (*x[1:], *y[1:], x[0])
    return () if x is None else (x,) if y is None else (x, y)


def op(node: Value) -> ops.Op | None:
    """The row that made it: None for a leaf or a hand-made node."""
    return None if type(node._rule) is HandMade else node._rule


def rules(nodes: Iterable[Value]) -> set[Any]:
    """All the rows that made these nodes."""
    return set(map(attrgetter("_rule"), nodes))


def place(node: Value) -> Any:
    """Where in a network it was made, or None."""
    return getattr(node, "_place", None)


def is_hand_made(node: Value) -> bool:
    """Whether the node's gradient comes from the user's `_backward` and not from a rule."""
    return type(node._rule) is HandMade


def plain(xs: Iterable[Any]) -> list[float]:
    """The numbers in a mix of Values and numbers."""
    return [x if type(x) is float else x._data if hasattr(x, "_birth") else number(x) for x in xs]


def gradient(node: Value) -> float | None:
    """`grad`, or None if nothing has set it."""
    return None if node._grad is NO_GRADIENT else node._grad


def slopes(node: Value) -> Sequence[float]:
    """The local derivative by each input, in the recorded pass."""
    return rule.partials(node._data, *numbers(node)) if (rule := op(node)) else ()


def sources(node: Value) -> Sequence[Value]:
    """The inputs that are Values."""
    a, b = node._a, node._b
    if type(a) is tuple:
        return [x for x in (a if b is None else a[1:] + b + a[:1]) if x is not None]
    if a is None:
        return () if b is None else (b,)
    return (a,) if b is None else (a, b)


def passing(node: Value, taken: bool = True) -> list[int]:
    """The positions of the Values that get a gradient from this node.

    A test passes none, and nor does the side of a `where` that was not `taken` in this pass.
    """
    rule, given = node._rule, inputs(node)
    if rule and rule.kind in ("test", "flat"):
        return []
    positions: Iterable[int] = range(len(given))
    if rule is ops.where:
        positions = [1 if numbers(node)[0] else 2] if taken else [1, 2]
    return [i for i in positions if type(given[i]) is not float]


def taken(node: Value) -> list[Value]:
    """The inputs that get a gradient in the recorded pass."""
    given = inputs(node)
    return [given[i] for i in passing(node)]


def differentiable(node: Value) -> list[Value]:
    """The inputs that could get a gradient, at any numbers."""
    given = inputs(node)
    return [given[i] for i in passing(node, taken=False)]


def is_dot(node: Value) -> bool:
    return node._rule is ops.dot or node._rule is ops.chain


class Terms(NamedTuple, Generic[T]):
    """bias + weights[0]*values[0] + weights[1]*values[1] + ..."""

    weights: Sequence[T]
    values: Sequence[T]
    bias: T


def terms(operands: Sequence[T]) -> Terms[T]:
    """The parts of a `dot`, from its inputs, its numbers or anything else in their order."""
    n = len(operands) // 2
    return Terms(operands[:n], operands[n:-1], operands[-1])


def recorded(nodes: Sequence[Value]) -> dict[Value, float]:
    """The number that the forward pass used for each node."""
    found = {node: node._data for node in nodes}
    for node in nodes:
        if op(node):
            found.update(zip(inputs(node), numbers(node), strict=True))
    return found


def rewire(node: Value, rule: ops.Op, given: Sequence[Any]) -> None:
    """Do a node again from other Values and floats. It is for a tracer, as the node is made."""
    node._a, node._x = split(given)
    node._rule, node._data, node._b, node._y = rule, rule.forward(*node._x), None, None
