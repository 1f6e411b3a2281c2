"""Remember the column names that a model was fitted on, since numbers go in by position.

The names are kept beside the model and not in it, for as long as it lives.

>>> from micrograd_nn import Neuron
>>> model = Neuron(2)
>>> remember(model, Names(X=["heat", "minutes"]))
>>> fitted(model)
Names(X=['heat', 'minutes'], y=None)
"""

import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple


class Names(NamedTuple):
    X: list[str] | None = None
    y: list[str] | None = None


_known: dict[int, tuple[Any, Names]] = {}  # by id, as a dataclass may have no hash


def fitted(model: Any) -> Names:
    return _known.get(id(model), (None, Names()))[1]


def remember(model: Any, names: Names) -> None:
    key = id(model)
    if any(names):
        _known[key] = weakref.ref(model, lambda _: _known.pop(key, None)), names
    else:
        _known.pop(key, None)


def carried(model: Any, recipe: Any) -> Any:
    """A recipe for `pickle` and `copy` that also gives the copy these names."""
    make, arguments, *rest = recipe
    return (_remade, (make, arguments, fitted(model)), *rest) if any(fitted(model)) else recipe


def _remade(make: Any, arguments: Any, names: Names) -> Any:
    model = make(*arguments)
    remember(model, names)
    return model


def row_labels(row: Any) -> list[str] | None:
    """The labels of a pandas Series, which is what one row of a frame is."""
    index = getattr(row, "index", None)
    return list(map(str, index)) if getattr(index, "dtype", None) is not None else None  # type: ignore[arg-type]


def fitted_in_another_order(labels: list[str]) -> Iterator[tuple[Any, list[str]]]:
    """Each model that knows just these names, but not in this order."""
    for model, names in list(_known.values()):
        if names.X and labels != names.X and sorted(names.X) == sorted(labels):
            yield model(), names.X
