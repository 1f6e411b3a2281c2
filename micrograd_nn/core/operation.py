"""What an operation is: a function, its local derivatives, and traits for other readers.

>>> import numpy as np
>>> square = Op("square", lambda x: x * x, lambda out, x: (2.0 * x,))
>>> square(3), square(np.array([1, 2]))
(9.0, array([1., 4.]))
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from types import SimpleNamespace
from typing import Any, Literal

from .floats import Float
from .reals import NUMBERS, number


@dataclass(frozen=True, eq=False, slots=True)
class Op:
    """One operation. Calling it on numbers gives a number; on Values, a new Value.

    `forward(*inputs)` computes the result, and `partials(out, *inputs)` gives a tuple of the local
    derivatives. Yours are checked as they run, as by `primitive`; ours are checked by their tests.

    `backward` needs only those two. The other fields serve formulas, pictures and the compiler:

    kind        "kink": its derivative jumps. "steep": its derivative can be infinite where it is
                finite. "squash": it saturates. "flat": it is piecewise constant. "test": it gives
                0 or 1. The last two pass no gradient.
    domain      Where the first input must lie for the result to be a real number.
    libm        The function of C's math library that computes it. `safe.ieee` supplies it.
    definition  The same function in terms of other operations, for one that is not in libm.
    latex       How it is typeset, with #1 and #2 for its inputs, if not as name(x).
    """

    name: str
    forward: Callable[..., float]
    partials: Callable[..., Sequence[Any]]
    _: KW_ONLY
    kind: Literal["smooth", "kink", "steep", "squash", "flat", "test"] = "smooth"
    domain: tuple[float, float] = (-math.inf, math.inf)
    libm: str = ""
    definition: Callable[..., Any] | None = None
    latex: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "libm", self.libm or getattr(self.forward, "_libm", ""))
        if not _is_ours(self.partials):
            forward, partials = user_checks.wrap(self.name, self.forward, self.partials)
            object.__setattr__(self, "forward", forward)
            object.__setattr__(self, "partials", partials)

    @property
    def cost(self) -> int:
        """Roughly how many additions it is worth in machine code."""
        return 20 if self.libm or self.definition or self.kind == "squash" else 1

    def __call__(self, x: Any, y: Any = ..., /, *more: Any) -> Any:
        if type(x) is float:  # as in any rule during `backward`, so it must be quick
            if y is ...:
                return self.forward(x)
            if type(y) is float and not more:
                return self.forward(x, y)
        inputs, node = (x,) if y is ... else (x, y, *more), None
        for each in inputs:
            if type(each) is not float:
                if not hasattr(each, "_created"):  # which only a Value has
                    return self._convert(inputs)
                node = each
        return self.forward(*inputs) if node is None else node._apply(self, inputs)

    def _convert(self, inputs: Sequence[Any]) -> Any:
        if all(hasattr(x, "_created") or isinstance(x, NUMBERS) for x in inputs):
            out = self(*[x if hasattr(x, "_created") else float(x) for x in inputs])
            return Float(out) if type(out) is float and Float in map(type, inputs) else out
        for x in inputs:
            if hasattr(x, "_map_cells"):  # a table that the compiler traces for one row only
                return x._map_cells(self, *inputs)
            if not (hasattr(x, "__array__") or hasattr(x, "_created")):
                number(x)  # which refuses a list or text
        return numpy_side.elementwise(self, *inputs)


def _is_ours(partials: Any) -> bool:
    """Whether this package defined a derivative rule. `tuple` stands for having none."""
    home = str(getattr(getattr(partials, "func", partials), "__module__", ""))
    return partials is tuple or home.partition(".")[0] == __name__.partition(".")[0]


class HandMade(Op):
    """The operation of a node whose own `_backward` passes its gradient back."""

    __slots__ = ()


# What NumPy's calls do with Values. The package `arrays`, which is built on this one, fills it in.
numpy_side = SimpleNamespace()
user_checks = SimpleNamespace()  # likewise `wrap`, from graph/primitives.py
