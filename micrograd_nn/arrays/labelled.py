"""Values that come from a pandas series or frame.

They are computed by NumPy's rules. Wherever pandas would give something else, that is an error.
"""

from collections.abc import Iterator, Sequence
from functools import partialmethod
from typing import Any

import numpy as np

from ..core import containers
from ..graph import view
from .array import Array

_SKIP_GAPS = "sum mean prod max min std var cumsum cumprod argmax argmin".split()  # noqa: SIM905
_KEEP_LABELS = ("cumsum", "cumprod", "clip", "round", "around", "copy")


def _differs(what: str, remedy: str) -> ValueError:
    return ValueError(f"{what}. {remedy}, or use .values for NumPy's meaning")


class Labelled(Array):
    """What Values and a series or frame give."""

    places: Any = None  # a series or frame with the same labels, which holds 0, 1, 2...
    values = property(lambda self: self.view(Array), doc="The same, without labels.")

    def __getitem__(self, key: Any) -> Any:
        if self.places is None:
            raise _differs("this view of a series or frame has no labels", "Index it first")
        places = self.places[key]
        return with_labels(self.values.ravel()[np.asarray(places)], [places])

    def __setitem__(self, key: Any, value: Any) -> None:
        match(axes_of(self[key]), axes_of(value))
        self.values[np.unravel_index(np.asarray(self.places[key]), self.shape)] = value

    def __iter__(self) -> Iterator[Any]:
        if self.ndim > 1:
            raise _differs("a loop over a frame gives the names of its columns", "Index by name")
        return iter(self.view(Array))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        name = function.__name__
        if name in (*_SKIP_GAPS, "amax", "amin") and np.isnan(view.plain(self.flat)).any():
            raise _differs(f"pandas' {name} would skip the nan here", "Use .dropna() first")
        bare = containers.mapped(lambda x: x.values if type(x) is Labelled else x, (args, kwargs))
        result = function(*bare[0], **bare[1])
        if name == "dot":
            match(axes_of(args[0])[-1:], axes_of(args[1])[:1])
        return with_labels(result, args) if name in _KEEP_LABELS else result

    def _call(self, name: str, axis: Any = ..., **options: Any) -> Any:
        if name in ("std", "var") and "ddof" not in options:
            raise _differs(f".{name}() has ddof=1 in pandas and ddof=0 in NumPy", "Pass ddof=")
        if axis is ... and self.ndim > 1:
            raise _differs(f".{name}() of a frame goes by column only in pandas", "Pass axis=")
        return getattr(np, name)(self, None if axis is ... else axis, **options)

    def copy(self, order: Any = "C") -> Any:
        """The same Values, with the same labels."""
        return np.copy(self)


for _name in _SKIP_GAPS:
    setattr(Labelled, _name, partialmethod(Labelled._call, _name))


def axes_of(x: Any) -> Any:
    """The index, and a frame's columns. Anything but pandas' objects and ours has none."""
    x = x.places if type(x) is Labelled else x
    return x.axes if hasattr(x, "iloc") else []


def match(ours: Sequence[Any], theirs: Sequence[Any]) -> None:
    """pandas pairs items by label and NumPy by position, so the two ways must agree."""
    if not all(a.equals(b) for a, b in zip(ours[::-1], theirs[::-1], strict=False)):
        raise _differs("these series or frames have different labels", "Use .align first")


def with_labels(result: Any, inputs: Sequence[Any]) -> Any:
    """The result, with the labels of any series or frame among the inputs that has its shape."""
    source = max(inputs, key=lambda x: len(axes_of(x)))
    if not (axes := axes_of(source)):
        return result
    for other in inputs:
        match(axes, axes_of(other))
    if not isinstance(result, Array) or source.shape != result.shape:
        return result
    labelled, kind = (
        result.view(Labelled),
        type(source.places if type(source) is Labelled else source),
    )
    labelled.places = kind(np.arange(result.size).reshape(result.shape), *axes)
    return labelled
