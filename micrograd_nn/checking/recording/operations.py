"""What the functions of NumPy, math and torch are to the graph: their names and their effects.

>>> import math, operator
>>> name_of(np.dot), name_of(operator.sub), is_pure(math.exp), is_pure(np.random.normal)
('matmul', 'subtract', True, False)
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .graph import Function
from .memory import kind, plain, restorer, widened

PURE_MODULES = ("numpy", "math", "scipy", "torch", "statistics", "_operator", "sklearn.metrics")
PURE_BUILTINS = (sum, abs, max, min, pow, round, float, int)
ITERATING = (zip, enumerate, list, tuple, map, iter)
WRITING = ("fill", "at", "copyto", "put", "putmask", "place", "fill_diagonal", "shuffle")
# fmt: off
SYNONYMS = {
    "sub": "subtract", "mul": "multiply", "truediv": "divide", "true_divide": "divide",
    "div": "divide", "neg": "negative", "pow": "power", "dot": "matmul", "mm": "matmul",
    "t": "transpose", "T": "transpose", "clamp": "clip", "fabs": "abs", "absolute": "abs",
    "fsum": "sum", "average": "mean", "expit": "sigmoid", "asarray": "array", "tensor": "array",
    "unsqueeze": "expand_dims",
    **dict.fromkeys(["copy", "clone", "detach", "astype", "float", "double", "float32", "float64",
                     "item", "numpy", "to_numpy", "values", "from_numpy"], "same"),
}
# fmt: on


class Unfollowed(Exception):
    """The graph needs an operation that cannot be repeated."""


def name_of(function: Any) -> str:
    name = str(getattr(function, "__name__", type(function).__name__)).strip("_")
    return SYNONYMS.get(name, name)


def is_pure(function: Any) -> bool:
    """Whether it may be called again: it gives the same result each time, and does nothing else."""
    owner = getattr(function, "__self__", None)
    if isinstance(function, np.ufunc) or isinstance(owner, np.ufunc) or kind(owner):
        return name_of(function) not in ("sample", "bernoulli", "uniform", "normal")
    module = str(getattr(function, "__module__", None) or type(function).__module__)
    words = f"{module} {name_of(function)}"
    if any(word in words for word in ("rand", "optimize", "dropout", "bernoulli", "multinomial")):
        return False
    return module.startswith(PURE_MODULES) or any(function is each for each in PURE_BUILTINS)


def written(function: Any, operands: Sequence[Any], options: dict[str, Any]) -> int | None:
    """The position of the operand that a call changes in place. Keyword arguments come last."""
    name = getattr(function, "__name__", "")
    if options.get("out") is not None:
        return len(operands) - len(options) + list(options).index("out")
    if isinstance(function, np.ufunc) and len(operands) - len(options) > function.nin:
        return function.nin
    in_place = name.endswith("_") and operands and kind(operands[0]) == "torch"
    return 0 if in_place or name in WRITING else None


def method(name: str) -> Function:
    return lambda owner, *args, **options: getattr(owner, name)(*args, **options)


def repeater(
    function: Function, operands: Sequence[Any], keywords: Sequence[str] = (), target: Any = None
) -> Function:
    """The call as a pure function of plain values. A `target` is changed in a copy and returned."""
    restorers = [restorer(x) for x in operands]
    if not (keywords or target is not None or any(restorers)):
        return function
    count = len(operands) - len(keywords)

    def repeat(*values: Any) -> Any:
        given = [back(x) if back else x for back, x in zip(restorers, values, strict=True)]
        if target is not None and not restorers[target]:
            given[target] = widened(np.array(given[target]))
        options = dict(zip(keywords, given[count:], strict=True))
        if "dtype" in options and "float" in str(options["dtype"]):
            options["dtype"] = (
                __import__("torch").float64 if "torch" in str(options["dtype"]) else float
            )
        result = function(*given[:count], **options)
        result = result if target is None else given[target]
        return result if plain(result) is None else plain(result)

    return repeat


def unfollowed(name: str) -> Function:
    def refuse(*_: Any) -> Any:
        raise Unfollowed(name)

    return refuse


def cast(shape: tuple[int, ...]) -> Function:
    """In place of a copy or a change of type, so that no digits are lost."""
    return lambda x, *_: np.reshape(np.asarray(x, float), shape)[()]
