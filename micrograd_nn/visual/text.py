r"""Formulas and users' labels, made fit for a picture.

>>> shorten("a very long name", 8), markup("a<b\\N")
('a very …', 'a&lt;b\\\\N')
"""

import re
from html import escape

from ..derivation.terms import Term
from ..derivation.text import Piece, Text, figure

LONGEST = 64  # characters of one label
MOST_LINES = 3
_IN_FORMULA = 24  # characters of an operand's name; its own box has the rest
_AS_WRITTEN = 7  # digits of a constant, so that 0.99999 does not read as 1

# XML cannot hold these at all, so they are shown as Python writes them.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


class _AsTyped(Text):
    """The printer of `explain`, with labels as they were typed and long constants rounded."""

    def name(self, name: str) -> str:
        return shorten(name, _IN_FORMULA).replace("\n", " ")

    def number(self, number: float) -> Piece:
        return figure(number, _AS_WRITTEN), super().number(number)[1]


def formula(term: Term) -> str:
    return _AsTyped().write(term)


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
