"""The few functions that generated code carries with it, so that it needs only `math`.

They are forward functions alone. Each gives inf or nan where Python would raise an error.

>>> SOURCES["relu"].splitlines()[0]
'def relu(x):'
"""

from .. import ops


def _guarded(name: str, otherwise: str) -> str:
    return f"""def {name}(x):
    try:
        return math.{name}(x)
    except (ValueError, OverflowError):
        return {otherwise}"""


SOURCES = {
    "chain": '''def chain(*factors):
    """The chain rule's product. A zero passes nothing on, not even 0 * inf."""
    product = 1.0
    for factor in factors:
        product = product * factor if product and factor else 0.0
    return product''',
    "divide": """def divide(x, y):
    return x / y if y else x * math.copysign(math.inf, y)""",
    "power": """def power(x, y):
    try:
        return math.pow(x, y)
    except (ValueError, OverflowError):
        if x < 0 and y % 1:
            return math.nan
        return math.copysign(math.inf, x) if y % 2 == 1 else math.inf""",
    "exp": _guarded("exp", "math.inf"),
    "log": _guarded("log", "-math.inf if x == 0 else math.nan"),
    "log1p": _guarded("log1p", "-math.inf if x == -1 else math.nan"),
    "sqrt": _guarded("sqrt", "math.nan"),
    "sin": _guarded("sin", "math.nan"),
    "cos": _guarded("cos", "math.nan"),
    "sigmoid": """def sigmoid(x):
    return 1 / (1 + math.exp(-x)) if x >= 0 else math.exp(x) / (1 + math.exp(x))""",
    "softplus": """def softplus(x):
    return (x if x > 0 else 0.0) + math.log1p(math.exp(-math.fabs(x)))""",
    "relu": """def relu(x):
    return 0.0 if x <= 0 else x""",
    "leaky_relu": f"""def leaky_relu(x):
    return x if x > 0 else {ops.LEAK} * x""",
    "step": """def step(x):
    return 1.0 if x > 0 else 0.0 if x <= 0 else math.nan""",
    "maximum": """def maximum(x, y):
    return x if x > y or math.isnan(x) else y""",
    "minimum": """def minimum(x, y):
    return x if x < y or math.isnan(x) else y""",
}

IMPORTS = {"tanh": "math", "inf": "math", "nan": "math", "abs": "builtins", "float": "builtins"}


def preamble(used: dict[str, str]) -> list[str]:
    """The imports and definitions for these functions, each under the name that it maps to."""
    imports, definitions = [], []
    for name, alias in used.items():
        if name in IMPORTS:
            if alias != name or IMPORTS[name] != "builtins":
                imports.append(
                    f"from {IMPORTS[name]} import {name}" + f" as {alias}" * (alias != name)
                )
        else:  # any other name is a function of `math` that a primitive was made from
            source = SOURCES.get(name) or _guarded(name, "math.nan").replace("(x)", "(*xs)")
            definitions.append(source.replace(f"def {name}(", f"def {alias}(", 1))
    if any("math." in source for source in definitions):
        imports.insert(0, "import math")
    return ["\n".join(imports)] * bool(imports) + definitions
