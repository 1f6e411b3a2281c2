"""Read and assign many Values at once, as compiled code does on every call.

>>> nodes = [Value(1.0), Value(2.0)]
>>> assign(nodes, [3.0, 4.0], nodes[:1], [5.0])
>>> data(nodes), grads(nodes)
([3.0, 4.0], [5.0, 0.0])
"""

from ..engine import Value


def data(nodes: list[Value]) -> list[float]:
    return [node._data for node in nodes]


def grads(nodes: list[Value]) -> list[float]:
    return [node._grad for node in nodes]


def assign(moved: list[Value], data: list[float], felt: list[Value], grads: list[float]) -> None:
    for node, x in zip(moved, data):  # noqa: B905 (a keyword would double a small call's time)
        node._data = x
    for node, x in zip(felt, grads):  # noqa: B905
        node._grad = x
