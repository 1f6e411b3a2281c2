"""The printer of numbers and terms: plain text, which is also Python, with no needless bracket.

>>> Text().write(Call(ops.mul, ("a", Call(ops.sub, (1.0, "a")))))
'a*(1 - a)'
>>> worked(Call(ops.sub, ("x", "y")), {"x": 1.00001, "y": 1.0})
'1.00001 - 1 = 1e-5'
"""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from .. import ops
from .terms import Call, Term, arguments, evaluate, mapped, symbols

# How tightly a piece of text holds together. A looser piece gets brackets inside a tighter one.
CHOICE, SUM, SIGNED, PRODUCT, POWER, ATOM = range(6)

Piece = tuple[str, int]

# Calls of these on two names stand for a derivative: the total over all routes, or the direct one.
TOTAL, DIRECT = (ops.Op(name, float, tuple) for name in ("", "direct"))


def printable(text: str) -> str:
    """The text on one line, with newlines and the like spelled out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def rounded(number: float, digits: int = 6) -> float:
    """A result as it is shown: to so many significant digits, and never -0."""
    return float(f"{number:.{digits}g}") + 0.0


def figure(x: float | None, digits: int = 4) -> str:
    """A number in about nine characters, so that none changes the size of a box. None is "?"."""
    if x is None:
        return "?"
    for precision in digits, 4:
        if 10**precision - 1 <= abs(x) < 1e8:
            return f"{x:.0f}"
        text = f"{x + 0.0:.{precision}g}"  # adding 0 drops the sign of -0
        if "e" not in text and len(text) <= 9:
            return text
    mantissa, exponent = f"{x:.2e}".split("e")
    return f"{float(mantissa):g}e{int(exponent)}"


def operand(x: float, digits: int = 4) -> str:
    """A figure that can follow an operator."""
    return f"({figure(x, digits)})" if x < 0 else figure(x, digits)


def with_numbers(term: Term, values: Mapping[str, float], digits: int = 4) -> Term:
    """Numbers for the names, with more digits where so few would not give the true result."""
    result = evaluate(term, values)
    for kept in range(digits, 18):
        shown = {name: rounded(values[name], kept) for name in symbols(term)}
        tolerance = 100 / 10**digits
        if math.isnan(result) or math.isclose(evaluate(term, shown), result, rel_tol=tolerance):
            break
    return mapped(lambda x: shown.get(x, x), term)


def worked(term: Term, values: Mapping[str, float], digits: int = 4) -> str:
    """The term on its numbers, and then its result."""
    numbers = Text().write(with_numbers(term, values, digits))
    return f"{numbers} = {figure(evaluate(term, values), digits)}"


def is_infix(op: ops.Op, args: tuple[Term, ...]) -> bool:
    return len(args) == 2 and op in ops.BUILT_IN and not op.name.isidentifier()


class Sentence(NamedTuple):
    """Words with a `{}` for each term. Users' text is only ever in the terms."""

    template: str
    terms: tuple[Term, ...] = ()


class Text:
    """Writes terms. LaTeX and generated code override the parts that they write differently."""

    def write(self, term: Term, at_least: int = CHOICE) -> str:
        text, strength = self.piece(term)
        return text if strength >= at_least else self.bracket(text)

    def sentence(self, sentence: Sentence) -> str:
        return sentence.template.format(*map(self.write, sentence.terms))

    def piece(self, term: Term) -> Piece:
        if isinstance(term, str):
            return self.name(term), ATOM
        if not isinstance(term, Call):
            return self.number(term)
        op, args = term
        if op in (TOTAL, DIRECT):
            return self.derivative(str(args[0]), str(args[1]), op.name), ATOM
        if op is ops.detach:
            return self.piece(args[0])
        if op is ops.add:
            return self.write(args[0], SUM) + "".join(map(self.addend, args[1:])), SUM
        if op is ops.sub:
            return f"{self.write(args[0], SUM)} - {self.write(args[1], PRODUCT)}", SUM
        if op is ops.neg:
            return "-" + self.write(args[0], PRODUCT), SIGNED
        if op is ops.mul:
            return self.product(args)
        if op is ops.div:
            return self.quotient(*args)
        if op in (ops.pow_, ops.power):
            return self.power(*args)
        if op is ops.where:
            return self.choice(*args)
        if op.kind == "test":
            return self.test(term), ATOM
        return self.call(op, args)

    def addend(self, term: Term) -> str:
        text, strength = self.piece(term)
        if strength == SIGNED:
            return f" - {text[1:]}"
        return f" + {text if strength > SIGNED else self.bracket(text)}"

    def bracket(self, text: str) -> str:
        return f"({text})"

    def name(self, name: str) -> str:
        # The quotes keep a label such as `a+b` from reading as arithmetic.
        return name if name.isidentifier() else f"`{printable(name)}`"

    def derivative(self, top: str, bottom: str, mark: str) -> str:
        return self.name(f"d{top}d{bottom}" + (f"_{mark}" if mark else ""))

    def number(self, number: float) -> Piece:
        text = f"{number:g}" if rounded(number) == number else repr(number).removesuffix(".0")
        return re.sub(r"e\+?(-?)0?", r"e\1", text), SIGNED if text[0] == "-" else ATOM

    def product(self, args: tuple[Term, ...]) -> Piece:
        first, strength = self.piece(args[0])
        first = first if strength >= SIGNED else self.bracket(first)
        text = self.times(args).join([first, *(self.write(arg, POWER) for arg in args[1:])])
        return text, SIGNED if strength == SIGNED else PRODUCT

    def times(self, args: tuple[Term, ...]) -> str:
        return " * " if arguments(args[0], TOTAL, DIRECT) else "*"

    def quotient(self, above: Term, below: Term) -> Piece:
        return f"{self.write(above, PRODUCT)}/{self.write(below, POWER)}", PRODUCT

    def power(self, base: Term, exponent: Term) -> Piece:
        return f"{self.write(base, ATOM)}**{self.write(exponent, ATOM)}", POWER

    def choice(self, condition: Term, yes: Term, no: Term) -> Piece:
        text = f"{self.write(yes, SUM)} if {self.condition(condition)} else {self.write(no, SUM)}"
        return text, CHOICE

    def test(self, term: Call) -> str:
        """A comparison as a number: 1 or 0."""
        return self.bracket(self.condition(term))

    def condition(self, term: Term) -> str:
        while inner := arguments(term, ops.detach):
            term = inner[0]
        if not isinstance(term, Call) or term.op.kind != "test":
            term = Call(ops.ne, (term, 0.0))
        if term.op is ops.step:
            term = Call(ops.gt, (term.args[0], 0.0))
        left, right = (self.write(arg, SUM) for arg in term.args)
        return f"{left} {self.relation(term.op.name)} {right}"

    def relation(self, sign: str) -> str:
        return sign

    def call(self, op: ops.Op, args: tuple[Term, ...]) -> Piece:
        if is_infix(op, args):
            left, right = (self.write(arg, POWER) for arg in args)
            return f"{left} {self.relation(op.name)} {right}", CHOICE
        return printable(op.name) + self.bracket(", ".join(map(self.write, args))), ATOM
