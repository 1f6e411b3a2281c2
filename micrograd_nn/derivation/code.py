"""Terms as Python that cannot raise, and users' labels as identifiers that cannot run.

>>> code = Code()
>>> code.write(Call(ops.div, (code.identifier("lambda"), code.identifier("50%"))))
'divide(lambda_, _50_)'
"""

import keyword
import math
import unicodedata

from .. import ops
from ..primitives import Forward
from ..tracing import TraceError
from .formulas import is_closed, opened
from .notation import ATOM, Piece, Text
from .terms import Call, Term, arguments, pairs

LINK = ops.Op("chain", float, tuple)  # a gradient times slopes, as the generated code spells it


def as_written(op: ops.Op, *args: Term) -> Term:
    """The forward pass is not tidied: regrouping it could move a number across a kink."""
    if op not in (ops.dot, ops.chain):
        return Call(op, args)
    products = [Call(ops.mul if op is ops.dot else LINK, pair) for pair in pairs(args)]
    return Call(ops.add, (*products, *[args[-1]] * (args[-1] != 0.0 or not products)))


class Code(Text):
    """Names in terms must come from `identifier`. `used` collects the functions that they call."""

    def __init__(self) -> None:
        self.taken = {"__debug__", *keyword.kwlist}
        self.used: dict[str, str] = {}  # each function that is needed, and what it is called here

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

    def function(self, name: str) -> str:
        if name not in self.used:
            self.used[name] = self.identifier(name)
        return self.used[name]

    def apply(self, name: str, *args: Term) -> Piece:
        return f"{self.function(name)}({', '.join(map(self.write, args))})", ATOM

    def number(self, number: float) -> Piece:
        text, strength = super().number(number)
        if not math.isfinite(number):
            return "-" * (number < 0) + self.function(text.lstrip("-")), strength
        return "-0.0" if text == "-0" else text, strength

    def quotient(self, above: Term, below: Term) -> Piece:
        if isinstance(below, float) and below:
            return super().quotient(above, below)
        return self.apply("divide", above, below)

    def power(self, base: Term, exponent: Term) -> Piece:
        if exponent == 2.0 and isinstance(base, str):
            return self.product((base, base))
        return self.apply("power", base, exponent)

    def test(self, term: Call) -> str:
        if term.op is ops.step:
            return self.apply("step", *term.args)[0]
        return f"{self.function('float')}({self.condition(term)})"

    def condition(self, term: Term) -> str:
        return self.write(term) if arguments(term, ops.step) else super().condition(term)

    def call(self, op: ops.Op, args: tuple[Term, ...]) -> Piece:
        name, known = op.name, op is LINK or not is_closed(op)
        if isinstance(op.forward, Forward):
            if (term := opened(op.forward, args, as_written)) is not None:
                return self.piece(term)
            name = getattr(op.forward.function, "__name__", "")
            known = getattr(math, name, None) is op.forward.function
        if not known:
            primitive = op.name.rpartition("'")[0] if is_closed(op) else op.name
            raise TraceError(
                f"to_python cannot write out the primitive {primitive!r}. Its forward and partials "
                "must be short formulas of arithmetic and mn's functions, with no `if` or math"
            )
        return self.apply(name, *args)
