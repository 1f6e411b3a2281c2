"""The column names that a model was fitted on. It keeps them, as numbers go in by position.

>>> from micrograd_nn import Neuron
>>> model = Neuron(2)
>>> remember(model, Names(X=["heat", "minutes"]))
>>> fitted(model)
Names(X=['heat', 'minutes'], y=None)
"""

from typing import Any, NamedTuple

from .module import modules


class Names(NamedTuple):
    X: list[str] | None = None
    y: list[str] | None = None


def fitted(model: Any) -> Names:
    return getattr(model, "__dict__", {}).get("_columns") or Names()


def remember(model: Any, names: Names) -> None:
    """Give the model these names. Its layers learn the order too, since they read the row."""
    if names != fitted(model):
        vars(model)["_columns"] = names
        for module in modules(model):
            vars(module)["_column_order"] = names.X


def check_order(labels: list[str] | None, reader: Any) -> None:
    """Refuse the columns that the reader's model was fitted on, if they come in another order."""
    names = getattr(reader, "_column_order", None)
    if labels and names and labels != names and sorted(labels) == sorted(names):
        raise ValueError(f"the input has {labels}, but those fitted were {names}")


def row_labels(row: Any) -> list[str] | None:
    """The labels of a pandas Series, which is what one row of a frame is."""
    index: Any = getattr(row, "index", None)
    return list(map(str, index)) if getattr(index, "dtype", None) is not None else None
