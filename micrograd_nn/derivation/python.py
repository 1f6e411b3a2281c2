"""Terms as Python that cannot raise, and users' labels as identifiers that cannot run.

>>> python = Python()
>>> python.write(Call(ops.div, (python.identifier("lambda"), python.identifier("50%"))))
'divide(lambda_, _50_)'
"""

import keyword
import math
import unicodedata
from collections.abc import Callable
from functools import partial

from .. import ops
from ..graph.primitives import Forward
from ..graph.tape import TraceError
from . import runtime
from .rules import is_closed, opened
from .terms import Call, Term, arguments, pairs
from .text import ATOM, Piece, Text

LINK = ops.Op("chain", float, tuple)  # a gradient times local derivatives, in generated code


def as_written(op: ops.Op, *args: Term) -> Term:
    """The forward pass is not tidied: regrouping it could move a number across a kink."""
    if op not in (ops.dot, ops.chain):
        return Call(op, args)
    products = [Call(ops.mul if op is ops.dot else LINK, pair) for pair in pairs(args)]
    return Call(ops.add, (*products, *[args[-1]] * (args[-1] != 0.0 or not products)))


class Python(Text):
    """Names in terms must come from `identifier`. `sources` collects what they call."""

    def __init__(self) -> None:
        self.taken = {"__debug__", *keyword.kwlist}
        self.sources: list[str] = []
        self._aliases: dict[object, str] = {}

    def identifier(self, name: str) -> str:
        """A new Python name, as close to this one as can be."""
        name = unicodedata.normalize("NFKC", name)  # as Python does
        name = "".join(c if f"_{c}".isidentifier() else "_" for c in name)
        stem = name = name if name.isidentifier() else f"_{name}"
        for count in range(len(self.taken) + 1):
            if name not in self.taken:
                break
            name = f"{stem}_{count + 1 if count else ''}"
        self.taken.add(name)
        return name

    def alias(self, key: object, name: str, source: Callable[[str], str]) -> str:
        """What a function is called here. `source` defines it under that name, when first used."""
        if key not in self._aliases:
            self._aliases[key] = self.identifier(name)
            self.sources.append(source(self._aliases[key]))
        return self._aliases[key]

    def imported(self, module: str, name: str) -> str:
        return self.alias(name, name, partial(runtime.imported, module, name))

    def apply(self, function: str, *args: Term) -> Piece:
        return f"{function}({', '.join(map(self.write, args))})", ATOM

    def operator(self, name: str, *args: Term) -> Piece:
        function = self.alias(name, name, lambda alias: f"def {alias}{runtime.OPERATORS[name]}")
        return self.apply(function, *args)

    def number(self, number: float) -> Piece:
        text, strength = super().number(number)
        if not math.isfinite(number):
            return "-" * (number < 0) + self.imported("math", text.lstrip("-")), strength
        return "-0.0" if text == "-0" else text, strength

    def quotient(self, above: Term, below: Term) -> Piece:
        if isinstance(below, float) and below:
            return super().quotient(above, below)
        return self.operator("divide", above, below)

    def power(self, base: Term, exponent: Term) -> Piece:
        if exponent == 2.0 and isinstance(base, str):
            return self.product((base, base))
        return self.operator("power", base, exponent)

    def test(self, term: Call) -> str:
        if term.op is ops.step:
            return self.call(*term)[0]
        return f"{self.imported('builtins', 'float')}({self.condition(term)})"

    def condition(self, term: Term) -> str:
        return self.write(term) if arguments(term, ops.step) else super().condition(term)

    def call(self, op: ops.Op, args: tuple[Term, ...]) -> Piece:
        if op is LINK:
            return self.operator("chain", *args)
        function = runtime.function_of(op)
        # An operation that a learner adds may be a lambda, which has no source to copy.
        is_ours = op in ops.BUILT_IN and function.__name__ != "<lambda>"
        if not (is_ours or is_closed(op)):
            term = opened(Forward(op.name, function), args, as_written)
            if term is not None:
                return self.piece(term)
        if not (is_ours or runtime.is_math(function)):
            primitive = op.name.rpartition("'")[0] if is_closed(op) else op.name
            raise TraceError(
                f"to_python cannot write out the primitive {primitive!r}. Its forward and partials "
                "must be short formulas of arithmetic and mn's functions, with no `if` or math"
            )
        name = op.name if op in ops.BUILT_IN and op.name.isidentifier() else function.__name__
        return self.apply(self.alias(op, name, partial(runtime.standalone, op, len(args))), *args)
