r"""Formulas and users' labels, made fit for a picture.

>>> shorten("a very long name", 8), markup("a<b\\N")
('a very …', 'a&lt;b\\\\N')
"""

import math
import re
import textwrap
from html import escape
from unicodedata import east_asian_width

from ..derivation.terms import Term, arguments
from ..derivation.text import ATOM, CHOICE, Piece, Text, figure, rounded
from ..ops import Op, detach

LONGEST = 64  # characters of one label
MOST_LINES = 3
_IN_FORMULA = 24  # characters of an operand's name; its own box has the rest
_ON_A_PHONE = 40  # letters in a line of a card
_AS_WRITTEN = 7  # digits of a constant that somebody typed, so that 0.99999 does not read as 1

# XML cannot hold these at all, so they are shown as Python writes them.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


class _AsTyped(Text):
    """The printer of `explain`, with labels as they were typed and long constants rounded."""

    def name(self, name: str) -> str:
        return shorten(name, _IN_FORMULA).replace("\n", " ")

    def piece(self, term: Term) -> Piece:
        if inner := arguments(term, detach):  # or `b = a` would have a derivative of 0
            return self.call(detach, inner)
        return super().piece(term)

    def call(self, op: Op, args: tuple[Term, ...]) -> Piece:
        if len(args) == 2 and op.name in ("+", "-", "*", "/"):  # as a hand-made node may be named
            return f" {op.name} ".join(self.write(arg, ATOM) for arg in args), CHOICE
        return super().call(op, args)

    def number(self, number: float) -> Piece:
        digits = _AS_WRITTEN if rounded(number, _AS_WRITTEN) == number else 4
        return figure(number, digits), super().number(number)[1]


def formula(term: Term, at_least: int = CHOICE) -> str:
    """In brackets, unless it holds together `at_least` so tightly."""
    return _AsTyped().write(term, at_least)


def on_a_card(x: float) -> float:
    """The number as `reading` shows it."""
    gap = 1 - abs(x)
    return math.copysign(1 - rounded(gap, 2), x) if 1e-15 < gap < 1e-3 else rounded(x, 4)


def reading(x: float | None) -> str:
    """A result for a card. A saturated unit shows its gap to 1, which sets its derivative."""
    if x is None or not 1e-15 < (gap := 1 - abs(x)) < 1e-3:
        return figure(x)
    if gap > 1e-6:
        return f"{on_a_card(x):.8g}"
    return f"{'1-' if x > 0 else '-1+'}{figure(rounded(gap, 2))}"


def captioned(term: Term, whole: bool = False) -> str:
    """A formula in short lines, for a card. Unless `whole`, a long one is cut."""
    lines = textwrap.wrap(formula(term), 28, break_long_words=False, break_on_hyphens=False)
    lines = wrap("\n".join(lines)).split("\n")
    return "\n".join(lines if whole or len(lines) <= 6 else [*lines[:5], "…"])


def wrap(text: str) -> str:
    """The text in lines that fit a phone, even if that breaks a word."""
    lines = _padded(text).split("\n")
    filled = "\n".join(textwrap.fill(line, _ON_A_PHONE, break_on_hyphens=False) for line in lines)
    return filled.replace("\0", "")


def breadth(text: str) -> int:
    """The width of the longest line, in letters."""
    return max(map(len, _padded(text).split("\n")))


def _padded(text: str) -> str:
    """With a NUL before each character that is as wide as two letters, as Chinese ones are."""
    return "".join("\0" * (east_asian_width(c) in "WF") + c for c in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def shorten(label: object, longest: int = LONGEST) -> str:
    """The label as typed, cut to a few short lines of printable characters."""
    text = _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(label)[: longest + 1])
    kept = "\n".join(text.split("\n")[:MOST_LINES])
    return text if kept == text and len(text) <= longest else kept[: longest - 1] + "…"


def markup(text: str) -> str:
    """Text for Graphviz's HTML-like labels, which expand backslashes as well as entities."""
    lines = escape(text).replace("\\", "\\\\").split("\n")
    return "<br/>".join(line or " " for line in lines)  # an empty line is a syntax error
