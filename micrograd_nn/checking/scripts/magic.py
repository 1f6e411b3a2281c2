"""`%%check`, which judges a notebook's training cell and leaves its variables as they were."""

from contextlib import suppress
from copy import deepcopy
from types import FunctionType, ModuleType
from typing import Any

from ..backprop.functions import repeatable
from ..backprop.training import judge_training
from ..report import Report


def register(shell: Any) -> None:
    def check(line: str, cell: str) -> Report:
        """Run this training cell for a few steps, on copies of the variables, and judge it."""
        if line.strip():
            raise ValueError(f"%%check takes no arguments, got {line.strip()!r}")
        return check_cell("\n" + shell.transform_cell(cell), shell.user_ns, shell.user_ns_hidden)

    shell.register_magic_function(check, "cell")


def check_cell(text: str, scope: dict[str, Any], hidden: Any = ()) -> Report:
    """Functions of earlier cells read `scope` itself, so the copies must stand in there."""
    own = {k: x for k, x in scope.items() if k not in hidden and not k.startswith("__")}
    classes = [x for x in own.values() if isinstance(x, type) and x.__module__ == scope["__name__"]]
    before, members = dict(scope), [dict(vars(each)) for each in classes]
    memo: dict[int, Any] = {}
    try:
        scope.update(_copies(own, memo))
        for each in classes:
            for name, x in _copies(vars(each), memo).items():
                setattr(each, name, x)
        with repeatable({}):
            return judge_training([("this cell", text)], scope)
    finally:
        scope.clear()
        scope.update(before)
        for each, old in zip(classes, members, strict=True):
            for name in [name for name, x in vars(each).items() if old.get(name) is not x]:
                setattr(each, name, old[name]) if name in old else delattr(each, name)


def _copies(variables: Any, memo: dict[int, Any]) -> dict[str, Any]:
    found = {}
    for name, x in variables.items():
        if not name.startswith("__") and not isinstance(x, (ModuleType, FunctionType, type)):
            with suppress(Exception):  # such as an open file, which holds no weights
                found[name] = deepcopy(x, memo)
    return found
