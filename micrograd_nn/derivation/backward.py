"""The numbers of a recorded pass and of its `backward`, with every `.grad` left as it was.

>>> w = Value(3.0, label="w")
>>> gradients(w * w), w.grad
({'dedw': 6.0}, 0.0)
"""

from ..engine import Value
from .names import history_of, names


def gradients(e: Value) -> dict[str, float]:
    """The slope of `e` by each named node that it came from, as `{"dedw": ...}`.

    The keys start with the name of `e`, which is "e" if it has none. `.grad` is left alone.
    """
    nodes = history_of(e, "gradients")
    name, slopes = names(nodes), backward_aside(nodes)
    return {f"d{name[e]}d{name[node]}": slopes[node] for node in nodes if node.label}


def recorded(nodes: list[Value]) -> dict[Value, float]:
    """The number that the forward pass used for each node, though a leaf may since have moved."""
    numbers = {node: node._data for node in nodes}
    for node in nodes:
        if node._rule:
            numbers.update(zip(node._inputs, node._numbers, strict=True))
    return numbers


def backward_aside(nodes: list[Value]) -> dict[Value, float]:
    """The root's slope by each node of its history. Hand-made nodes take their own steps."""
    before = [node.grad for node in nodes]
    try:
        for node in nodes:
            node.grad = 0.0
        nodes[-1].backward()
        return {node: float(node.grad) for node in nodes}
    finally:
        for node, grad in zip(nodes, before, strict=True):
            node.grad = grad
