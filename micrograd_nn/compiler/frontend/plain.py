"""The plain function behind a jitted one, for the calls that Python runs.

>>> Plain(lambda x, scale: scale * x)(({0: 2.0}, {"scale": 3}))
6.0
"""

from collections.abc import Callable
from threading import get_ident
from typing import Any

import numpy as np

from ...arrays.array import array
from ...engine import Value
from .signature import Arguments, replaced, types_in
from .state import Snapshot

inlining: set[int] = set()  # the threads in which a jitted function is only a part of another


class Plain:
    def __init__(self, f: Callable[..., Any]) -> None:
        self.f = f
        self._needs_values = False  # whether it works only if its float arguments are Values

    def __call__(self, arguments: Arguments) -> Any:
        args, kwargs = replaced(arguments, _as_values) if self._needs_values else arguments
        return self.f(*args.values(), **kwargs)

    def as_traced(self, arguments: Arguments, before: Snapshot | None = None) -> Any:
        """A call in place of machine code: as quiet, and with no jit inside it.

        The trace has accepted `x.relu()`, which a float does not. Given the state `before` the
        first call, this finds that out, and gives the function Values from then on.
        """
        quiet: Any = {kind: "ignore" for kind, what in np.geterr().items() if what == "warn"}
        inlining.add(get_ident())
        try:
            with np.errstate(**quiet):
                return self(arguments)
        except (AttributeError, IndexError):
            if not before or self._needs_values:
                raise
            self._needs_values = True
            before.restore()
        finally:
            inlining.discard(get_ident())
        return self.as_traced(arguments)


def _as_values(leaf: Any) -> Any:
    if not (types_in(leaf) and types_in(leaf) <= {float, np.float64}):
        return leaf
    return type(leaf)(map(Value, leaf)) if type(leaf) in (list, tuple) else array(leaf)[()]
