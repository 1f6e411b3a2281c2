"""For a program on plain floats, the true chain rule of its first wrong gradient.

The recorded forward pass is run again on Values, which `explain` can read.
"""

import ast
from typing import Any

from ... import ops
from ...derivation import explain
from ...engine import Value
from ..recording.graph import ancestors, in_order
from .exam import FAILURES, Exam, Marks
from .layout import operand_trees

MOST_NODES, MOST_LINES = 150, 10
_OPERATIONS = {
    **{name: getattr(ops, name) for name in ("exp", "log", "tanh", "sqrt", "sigmoid", "maximum")},
    "power": lambda x, y: x**y,
    "same": lambda x, *_: x,
}


def chain_rule(exam: Exam, marks: Marks, name: str) -> list[str]:
    problem = exam.problem
    weight = next(x for x in problem.weights if x.name == name)
    nodes, point = in_order(ancestors(marks.loss.nodes, problem.live)), exam.trials[0].point
    is_scalar = all(not x.shape for x in (*nodes, *problem.holders))
    if (
        not is_scalar
        or len(nodes) > MOST_NODES
        or len(weight.parts) > 1
        or len(marks.loss.nodes) > 1
    ):
        return []
    pairs = (
        pair
        for node in problem.graph
        for pair in zip(node.inputs, operand_trees(node), strict=False)
    )
    names = {x: tree.id for x, tree in pairs if isinstance(tree, ast.Name)}
    values: dict[Any, Any] = {}
    try:
        for each in problem.weights:
            for x in each.holders:
                values[x] = Value(float(point[x]), label=each.name if len(each.parts) == 1 else "")
        for node in nodes:
            for x in (x for x in node.inputs if x not in values):
                values[x] = Value(x.number, label=names[x]) if x in names else x.number
            function = _OPERATIONS.get(node.name) or node.function
            assert function is not None
            result = values[node] = function(*(values[x] for x in node.inputs))
            result.label = node.label or result.label
        loss = values[marks.loss.nodes[0]]
        loss.label = loss.label or ("loss" if any(x.label == "e" for x in nodes) else "e")
        lines = str(explain(loss, values[next(iter(weight.holders))])).splitlines()
    except FAILURES:  # some operation is not one that Values have
        return []
    return [f"The chain rule for {weight.name}:", *(f"  {x}" for x in lines)] * (
        len(lines) <= MOST_LINES
    )
