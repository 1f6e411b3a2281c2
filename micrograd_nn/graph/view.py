"""The read-only view of a node. Every reader of the graph goes through it; no trace hears it.

>>> x = Value(3.0)
>>> e = x * 2
>>> op(e).name, inputs(e) == (x, 2.0), numbers(e), derivatives(e)
('*', True, (3.0, 2.0), (2.0, 3.0))
"""

from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import Any, Generic, NamedTuple, TypeVar

from .. import ops
from ..core.operation import HandMade
from ..core.reals import NO_GRADIENT, number
from ..engine import Value
from ..protocols.fields import inputs as inputs
from ..protocols.fields import numbers as numbers
from ..protocols.fields import split
from ..special import shared_dot

T = TypeVar("T")

data: Callable[[Value], float] = attrgetter("_data")
name: Callable[[Value], str] = attrgetter("_op")  # of the operation, even a hand-made one
created: Callable[[Value], int] = attrgetter("_created")  # its place in creation order


def op(node: Value) -> ops.Op | None:
    """The operation that made it: None for a leaf or a hand-made node."""
    rule = node._rule
    return ops.dot if rule is shared_dot else None if type(rule) is HandMade else rule


def rules(nodes: Iterable[Value]) -> set[Any]:
    """All the operations that made these nodes."""
    return set(map(attrgetter("_rule"), nodes))


class Place(NamedTuple):
    """Where a neuron sits. Its sum and its output carry this, so that pictures can box them."""

    layer: int
    neuron: int
    activation: str
    layer_name: str
    labels: tuple[str, str] = ("", "")  # of its sum and its output


def place(node: Value) -> Any:
    """Where in a network it was made, or None."""
    return getattr(node, "_place", None)


def is_hand_made(node: Value) -> bool:
    """Whether the node's gradient comes from the user's `_backward` and not from a rule."""
    return type(node._rule) is HandMade


def plain(xs: Iterable[Any]) -> list[float]:
    """The numbers in a mix of Values and numbers."""
    return [x if type(x) is float else x._data if hasattr(x, "_created") else number(x) for x in xs]


def gradient(node: Value) -> float | None:
    """`grad`, or None if nothing has set it."""
    return None if node._grad is NO_GRADIENT else node._grad


def derivatives(node: Value) -> Sequence[float]:
    """The local derivative with respect to each input, in the recorded pass."""
    return rule.partials(node._out, *numbers(node)) if (rule := op(node)) else ()


def sources(node: Value) -> Sequence[Value]:
    """The inputs that are Values."""
    many = node._many
    given = inputs(node) if node._rule is shared_dot else many[0] if many else (node._a, node._b)
    return [x for x in given if x is not None and type(x) is not float]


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
    return node._rule in (ops.dot, ops.chain, shared_dot)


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
    node._many = _, found = split(given)
    node._rule, node._a, node._x, node._b, node._y = rule, None, None, None, None
    node._data = node._out = rule.forward(*found)
