"""The few functions that generated code carries with it, so that it needs only `math`.

Each is a copy of an operation's forward function, so it gives inf or nan where Python would raise.

>>> print(standalone(ops.leaky_relu, 1, "leak"))
def leak(x):
    LEAK = 0.01
    return x if x > 0 else LEAK * x
"""

import ast
import inspect
import math
from collections.abc import Callable
from typing import Any

from .. import ops
from ..graph.primitives import Forward

# What stands in for `*`, `/` and `**`, which no operation computes with `math` alone.
OPERATORS = {
    "chain": '''(*factors):
    """The chain rule's product. A zero passes nothing on, not even 0 * inf."""
    product = 1.0
    for factor in factors:
        product = product * factor if product and factor else 0.0
    return product''',
    "divide": """(x, y):
    return x / y if y else x * math.copysign(math.inf, y)""",
    "power": """(x, y):
    try:
        return math.pow(x, y)
    except (ValueError, OverflowError):
        if x < 0 and y % 1:
            return math.nan
        return math.copysign(math.inf, x) if y % 2 == 1 else math.inf""",
}


def function_of(op: ops.Op) -> Any:
    """The plain Python function inside an operation."""
    forward = op.forward
    return forward.function if isinstance(forward, Forward) else inspect.unwrap(forward)


def is_math(function: Any) -> bool:
    return getattr(math, getattr(function, "__name__", ""), None) is function


def imported(module: str, name: str, alias: str) -> str:
    if alias == name:
        return "" if module == "builtins" else f"from {module} import {name}"
    return f"from {module} import {name} as {alias}"


def standalone(op: ops.Op, arity: int, alias: str) -> str:
    """An import or a definition that gives the operation's forward function this name."""
    function = function_of(op)
    if inspect.isfunction(function):
        return ast.unparse(_copied(function, alias))
    if function is op.forward:  # it never raises
        return imported(function.__module__, function.__name__, alias)
    names = "x" if arity == 1 else "*xs"
    lines = [f"def {alias}({names}):", "try:", f"    return math.{function.__name__}({names})"]
    if arity > 1:
        return "\n    ".join([*lines, "except (ValueError, OverflowError):", "    return math.nan"])
    # The operation says what it gives at its poles, beyond its domain, and when it overflows.
    at = {x: op.forward(float(x)) for x in (0, 1, -1, -2, 1e308, -1e308)}
    infinite = {x: "-" * (y < 0) + "math.inf" for x, y in at.items() if math.isinf(y)}
    poles = "".join(f"{infinite[x]} if x == {x} else " for x in (0, 1, -1) if x in infinite)
    invalid = "except ValueError:", f"    return {infinite.get(-2) or poles + 'math.nan'}"
    huge = "math.copysign(math.inf, x)" if at[-1e308] == -math.inf else infinite.get(1e308)
    if not math.isfinite(at[1e308]):
        lines += "except OverflowError:", f"    return {huge or 'math.nan'}"
    return "\n    ".join([*lines, *invalid])


def _copied(function: Callable[..., float], alias: str) -> ast.FunctionDef:
    """Its syntax tree, with the constants and the functions that it uses defined inside it."""
    (tree,) = ast.parse(inspect.getsource(function)).body
    assert isinstance(tree, ast.FunctionDef)
    tree.name, tree.returns = alias, None
    for node in ast.walk(tree.args):
        if isinstance(node, ast.arg):
            node.annotation = None
    for name in sorted({node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}):
        item = function.__globals__.get(name)
        if inspect.isfunction(item):
            tree.body.insert(0, _copied(item, name))
        elif isinstance(item, float):
            tree.body[:0] = ast.parse(f"{name} = {item!r}").body
    return tree


def preamble(sources: list[str]) -> list[str]:
    """The imports as one block, and then each definition."""
    imports = [source for source in sources if source.startswith("from ")]
    definitions = [source for source in sources if source.startswith("def ")]
    if any("math." in source for source in definitions):
        imports.insert(0, "import math")
    return ["\n".join(imports)] * bool(imports) + definitions
