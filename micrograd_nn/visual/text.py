r"""Numbers and users' labels, made fit for a picture.

>>> figure(0.000012345), shorten("a very long name", 8), markup("a<b\\N")
('1.23e-5', 'a very …', 'a&lt;b\\\\N')
"""

import re
from html import escape

LONGEST = 64  # characters of one label
MOST_LINES = 3

# XML cannot hold these at all, so they are shown as Python writes them.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def figure(x: float | None, digits: int = 4) -> str:
    """A number in about nine characters, so that none changes the size of a box. None is "?"."""
    if x is None:
        return "?"
    for precision in digits, 4:
        # Adding 0 drops the sign of -0.
        text = f"{x:.0f}" if 10**precision - 1 <= abs(x) < 1e8 else f"{x + 0.0:.{precision}g}"
        if "e" not in text and len(text) <= 9:
            return text
    mantissa, exponent = f"{x:.2e}".split("e")
    return f"{float(mantissa):g}e{int(exponent)}"


def operand(x: float, digits: int = 4) -> str:
    """A number that can follow an operator."""
    return f"({figure(x, digits)})" if x < 0 else figure(x, digits)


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
