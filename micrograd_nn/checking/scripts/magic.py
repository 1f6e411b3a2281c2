"""`%%check`, which judges a notebook's training cell and leaves its variables as they were."""

import sys
from collections.abc import Container
from contextlib import ExitStack, suppress
from copy import deepcopy
from typing import Any

from ..backprop.functions import repeatable
from ..backprop.training import judge_training
from ..report import Report, inconclusive


def register(shell: Any) -> None:
    def check(line: str, cell: str) -> Report:
        """Run this training cell for a few steps, on copies of the variables, and judge it."""
        if line.strip():
            raise ValueError(f"%%check takes no arguments, got {line.strip()!r}")
        return check_cell("\n" + shell.transform_cell(cell), shell.user_ns, shell.user_ns_hidden)

    shell.register_magic_function(check, "cell")


def check_cell(text: str, scope: dict[str, Any], hidden: Container[str] = ()) -> Report:
    """Functions of earlier cells read `scope` itself, so the copies must stand in there.

    They stand in for what the notebook's classes and closures hold, too.
    """
    own = {k: x for k, x in scope.items() if k not in hidden and not k.startswith("__")}
    hers = [x for x in own.values() if getattr(x, "__module__", None) == scope["__name__"]]
    places = [
        (x, name) for x in hers if isinstance(x, type) for name in vars(x) if name[:2] != "__"
    ]
    places += [
        (cell, "cell_contents") for x in hers for cell in getattr(x, "__closure__", None) or ()
    ]
    memo, before = {id(x): x for x in sys.modules.values()}, dict(scope)
    with ExitStack() as undo:
        undo.callback(scope.update, before)
        undo.callback(scope.clear)
        for name, x in own.items():
            try:
                scope[name] = deepcopy(x, memo)
            except Exception as error:  # an open file, say, holds no weights, but her object may
                if any(x is each for each in hers) or type(x) in (list, dict, tuple):
                    why = f"{name} cannot be copied ({error}), so the cell might change it"
                    return inconclusive(f"{why}. Check the saved notebook with check_script")
        for owner, name in places:
            if not callable(x := getattr(owner, name)) and not hasattr(x, "__get__"):
                with suppress(AttributeError):  # the members of an Enum cannot change anyway
                    setattr(owner, name, deepcopy(x, memo))
                    undo.callback(setattr, owner, name, x)
        with repeatable({}):
            return judge_training([("this cell", text)], scope)
