r"""Terms as LaTeX, in the part of the language that TeX and MathJax read alike.

>>> print(Latex().write(Call(ops.div, ("w11_1", "50%"))))
\frac{w_{11,1}}{50\%}
"""

import math
import re
import unicodedata

from .. import ops
from .terms import Call, Term
from .text import ATOM, CHOICE, POWER, PRODUCT, SIGNED, Piece, Sentence, Text, is_infix, printable

# These are all for math mode, because MathJax ignores escapes inside \text.
_ESCAPES = {c: "\\" + c for c in "#$%&_{} "} | {
    "\\": r"{\backslash}",
    "^": r"{\wedge}",
    "~": r"{\sim}",
    "'": r"{}^{\prime}{}",
    '"': r"{}^{\prime\prime}{}",
    "`": r"{\grave{\ }}",
}
_ESCAPES |= {
    letter: f"{{\\{name}}}"
    for letter, name in zip(
        "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ∇∂",
        """alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma
        tau upsilon varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega
        nabla partial""".split(),  # noqa: SIM905 (a list would take 35 lines)
        strict=True,
    )
}
_RELATIONS = {"<=": r"\le", ">=": r"\ge", "==": "=", "!=": r"\ne", "%": r"\bmod"}


def escaped(text: str) -> str:
    """Any text as mathematics that shows it and does nothing else."""

    def spell(c: str) -> str:
        if c in _ESCAPES:
            return _ESCAPES[c]
        if not c.isascii():
            return rf"\text{{{c}}}"
        return c if c.isalnum() else f"{{{c}}}"  # braces keep `-` from being spaced as a minus

    spelled = "".join(map(spell, unicodedata.normalize("NFC", printable(text))))
    return rf"\mathit{{{spelled}}}" if re.search("[A-Za-z]{2}", text) else spelled


class Latex(Text):
    def sentence(self, sentence: Sentence) -> str:
        words = [rf"\text{{{part}}}" if part else "" for part in sentence.template.split("{}")]
        terms = [*(f"{{{self.write(term)}}}" for term in sentence.terms), ""]  # so - is a sign
        return "".join(part + term for part, term in zip(words, terms, strict=True))

    def bracket(self, text: str) -> str:
        return rf"\left({text}\right)"

    def name(self, name: str) -> str:
        stem, *indices = name.split("_")
        if numbered := re.fullmatch(r"(\D+)([0-9]+)", stem):
            stem, indices = numbered[1], [numbered[2], *indices]
        if not (indices and all([stem, *indices]) and name.isidentifier()):
            return escaped(name)
        return f"{escaped(stem)}_{{{','.join(map(escaped, indices))}}}"

    def derivative(self, top: str, bottom: str, mark: str) -> str:
        text = rf"\frac{{\partial {self.name(top)}}}{{\partial {self.name(bottom)}}}"
        return rf"\left.{text}\right|_{{\text{{{mark}}}}}" if mark else text

    def number(self, number: float) -> Piece:
        text, strength = super().number(number)
        if not math.isfinite(number):
            return text.replace("inf", r"\infty").replace("nan", r"\mathrm{nan}"), strength
        digits, _, exponent = text.partition("e")
        if exponent:
            return rf"{digits} \times 10^{{{int(exponent)}}}", min(strength, PRODUCT)
        return text, strength

    def times(self, args: tuple[Term, ...]) -> str:
        return r" \cdot "

    def quotient(self, above: Term, below: Term) -> Piece:
        return rf"\frac{{{self.write(above)}}}{{{self.write(below)}}}", POWER

    def power(self, base: Term, exponent: Term) -> Piece:
        text = self.write(base, ATOM)
        if isinstance(base, str) and not base.isidentifier():  # or `x y` squared reads as x y^2
            text = self.bracket(text)
        return f"{{{text}}}^{{{self.write(exponent)}}}", POWER

    def choice(self, condition: Term, yes: Term, no: Term) -> Piece:
        first, second = self.write(yes, SIGNED), self.write(no, SIGNED)
        return (
            rf"{first} \text{{ if }} {self.condition(condition)} \text{{ else }} {second}",
            CHOICE,
        )

    def test(self, term: Call) -> str:
        return rf"\left[{self.condition(term)}\right]"

    def relation(self, sign: str) -> str:
        return _RELATIONS.get(sign, sign)

    def call(self, op: ops.Op, args: tuple[Term, ...]) -> Piece:
        if op.latex:
            return re.sub(r"#(\d)", lambda n: self.write(args[int(n[1]) - 1]), op.latex), POWER
        if is_infix(op, args):
            return super().call(op, args)
        inside = ", ".join(map(self.write, args))
        if op is ops.sqrt:
            return rf"\sqrt{{{inside}}}", POWER
        if op is ops.abs_:
            return rf"\left|{inside}\right|", ATOM
        name = escaped(op.name).removeprefix(r"\mathit")
        return rf"\mathrm{{{name}}}{{{self.bracket(inside)}}}", ATOM
