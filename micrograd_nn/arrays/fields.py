"""An array's `.data` or `.grad`: a copy of the numbers that passes any change on to the Values.

>>> from micrograd_nn import array
>>> w = array([[1, 2], [3, 4]])
>>> for row in w.data:
...     row -= 1
>>> w
Array([[0., 1.],
       [2., 3.]])
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..graph import view


class Field(np.ndarray[Any, Any]):
    """It and its views are marked read-only, so that a change by any other way is not lost."""

    _source: tuple[Any, str] | None = None  # the array of Values, and "data" or "grad"

    def _whole(self) -> Any:
        """The `.data` or `.grad` that this is, or is a view of. None for any other array."""
        x: Any = self
        while isinstance(x, Field) and x._source is None:
            x = x.base
        return x if isinstance(x, Field) else None

    def _change(self, edit: Callable[[Any], Any]) -> None:
        whole, changed = self._whole(), self.copy()
        owner, name = whole._source
        then, now = (
            view.plain(x.flat) if x.dtype == object else np.ravel(x)  # a trace reads Values
            for x in (whole, getattr(owner, name))
        )
        if not np.array_equal(then, now, equal_nan=True):
            raise ValueError(
                f"the array's .{name} has changed since this was read from it. "
                "Read it again to change it, or take a .copy() to keep numbers of your own"
            )
        edit(changed)
        memory = np.asarray(self)
        memory.flags.writeable = True
        memory[...] = changed
        setattr(owner, name, whole)

    def __setitem__(self, key: Any, value: Any) -> None:
        if self._whole() is None:
            self._put(key, value)
        else:
            self._change(lambda copy: copy._put(key, value))

    def _put(self, key: Any, value: Any) -> None:
        super().__setitem__(key, value)

    def fill(self, value: Any) -> None:
        """As `self[...] = value`."""
        self[...] = value

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:  # type: ignore[override, unused-ignore]
        target = inputs[0] if method == "at" else options.get("out", [None])[0]
        if not isinstance(target, Field) or target._whole() is None:
            return self._compute(ufunc, method, inputs, options)
        if method == "at":
            return target._change(lambda copy: ufunc.at(copy, *inputs[1:]))
        target._change(lambda copy: getattr(ufunc, method)(*inputs, **options | {"out": copy}))
        return target

    def _compute(self, ufunc: Any, method: str, inputs: Sequence[Any], options: Any) -> Any:
        def bare(xs: Sequence[Any]) -> tuple[Any, ...]:
            return tuple(np.asarray(x) if type(x) is Field else x for x in xs)

        if "out" in options:
            options["out"] = bare(options["out"])
        return getattr(ufunc, method)(*bare(inputs), **options)

    def __repr__(self) -> str:
        return repr(np.asarray(self))
