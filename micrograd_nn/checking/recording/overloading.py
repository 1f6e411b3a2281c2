"""Record a function whose source cannot be read, as at Python's prompt, by lending it arrays.

They report each NumPy operation that they meet. Each gets a made-up site, such as `f(z, _)`, with
the right line number and the names of its operands.

>>> with Overloading() as recorder:
...     result = recorder.lend(np.ones(2)) * 3
>>> recorder.memory.node(result).name
'multiply'
"""

import operator
import sys
from traceback import walk_stack
from types import FrameType
from typing import Any

import numpy as np

from ...core.origin import is_library
from . import operations
from .memory import kind
from .recorder import Recorder
from .source import Site, Source


class Overloading(Recorder):
    def __init__(self) -> None:
        super().__init__()
        self._type = type("Lent", (Lent,), {"recorder": self})
        self._sites: dict[Any, Site] = {}
        self._frames: dict[FrameType, None] = {}

    def __exit__(self, *error: object) -> None:
        self.on = False
        for frame in self._frames:  # whose variables are as they were when it returned
            for name, x in dict(frame.f_locals).items():
                self.label(name, x)

    def rewritten(self, function: Any) -> Any:
        return function

    def lend(self, x: Any) -> Any:
        if kind(x) not in ("float", "array") or isinstance(x, np.matrix):
            return x
        node = self.memory.node(x)
        lent: Any = np.asarray(x).view(self._type)
        self.memory.bind(lent, node)
        return lent

    def apply(self, function: Any, args: Any, options: Any, changes: int | None = None) -> Any:
        operands = [*args, *options.values()]
        given = [*map(self._plain, operands)]
        if not self.on:
            return function(
                *given[: len(args)], **dict(zip(options, given[len(args) :], strict=True))
            )
        changes = operations.written(function, given, options) if changes is None else changes
        return self.lend(self.record(self._site(args), function, given, tuple(options), changes))

    def _plain(self, x: Any) -> Any:
        if type(x) in (list, tuple):
            return type(x)(map(self._plain, x))
        return x.view(np.ndarray) if isinstance(x, Lent) else x

    def _site(self, operands: Any) -> Site:
        frames = [x for x, _ in walk_stack(sys._getframe()) if not is_library(x.f_code.co_filename)]
        key, frame = tuple((x.f_code, x.f_lasti) for x in frames), frames[0]
        self._frames[frame] = None
        if key not in self._sites:
            names = {id(x): name for name, x in frame.f_locals.items() if name.isidentifier()}
            call = f"f({', '.join(names.get(id(x), '_') for x in operands)})"
            variables = ", ".join(filter(str.isidentifier, frame.f_code.co_varnames))
            text = "\n" * (frame.f_lineno - 1) + f"{call}\n[{variables}]"
            source = Source(frame.f_code.co_name, text, is_made_up=True)
            statement: Any = source.tree.body[0]
            self._sites[key] = Site(
                source, statement.value, statement, source.tree, statement.value.args
            )
        return self._sites[key]


def _method(function: Any, changes: int | None = None) -> Any:
    return lambda self, *args, **options: self.recorder.apply(
        function, (self, *args), options, changes
    )


class Lent(np.ndarray):
    """An array, or one float, that tells its recorder what is done to it."""

    recorder: Overloading

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **options: Any) -> Any:  # type: ignore[override, unused-ignore]
        (out,) = options.pop("out", [None])
        options |= {"out": out} if np.ndim(out) else {}  # `+=` replaces a float
        return self.recorder.apply(
            ufunc if method == "__call__" else getattr(ufunc, method), args, options
        )

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return self.recorder.apply(function, args, options)

    def __float__(self) -> float:
        self.recorder.memory.bind(number := self.item(), self.recorder.memory.node(self))
        return float(number)

    sum, mean, dot, copy = map(_method, (np.sum, np.mean, np.dot, np.copy))
    __getitem__, __setitem__ = _method(operator.getitem), _method(operator.setitem, changes=0)
    T = property(_method(np.transpose))
