"""Gradients as colours: orange above zero, blue below, and stronger when larger.

Blue and orange stay apart under every common kind of colour blindness. The scale is
logarithmic, because gradients shrink by a factor at each step back.

>>> scale = Scale([1.0, -0.01, None])
>>> scale.fill(1.0), scale.fill(-1.0), scale.fill(0.0)
('#f08a24', '#4a9bdc', '#ffffff')
"""

import math
from collections.abc import Iterable

INK, MUTED, LINE, FAINT = "#1f2933", "#5f6b76", "#8793a0", "#c9d0d7"
UNKNOWN = "#eceff2"  # a gradient that has not been computed
ALARM, ALARM_FILL = "#b0006d", "#f9c9e6"  # nan and inf
MARKER = "#fff3b0"  # behind the local derivatives on a highlighted path

_POSITIVE, _NEGATIVE = (0xF0, 0x8A, 0x24), (0x4A, 0x9B, 0xDC)
_MOST_DECADES = 4


class Scale:
    """The colours for one picture's gradients, where None is a gradient not computed."""

    def __init__(self, gradients: Iterable[float | None]) -> None:
        given = list(gradients)
        known = [g for g in given if g is not None]
        sizes = [abs(g) for g in known if g and math.isfinite(g)] or [1.0]
        self.any_known, self.any_unknown = bool(known), len(known) < len(given)
        self._top = math.log10(max(sizes))
        self._decades = min(max(self._top - math.log10(min(sizes)), 1), _MOST_DECADES)

    def ticks(self) -> list[float]:
        """Gradients for a legend, from the most negative to the most positive."""
        sizes = [10 ** (min(self._top, 308) - self._decades * part) for part in (0, 0.5, 1)]
        sizes = [float(f"{size:.2g}") for size in sizes]
        return [*(-size for size in sizes), 0.0, *reversed(sizes)]

    def strength(self, gradient: float) -> float:
        """Where a finite gradient's size lies on the scale, from 0 to 1."""
        if not gradient:
            return 0.0
        below = (self._top - math.log10(abs(gradient))) / self._decades
        return min(max(1 - 0.8 * below, 0.1), 1.0)

    def fill(self, gradient: float | None, least: float = 0.0) -> str:
        """A background on which dark text stays legible."""
        if gradient is None:
            return UNKNOWN
        if not math.isfinite(gradient):
            return ALARM_FILL
        strength = least + (1 - least) * self.strength(gradient)
        full = _POSITIVE if gradient > 0 else _NEGATIVE
        return "#" + "".join(f"{round(255 + (part - 255) * strength):02x}" for part in full)

    def stroke(self, gradient: float | None) -> str:
        """The same colour for a line, which must not vanish on white."""
        return self.fill(gradient, least=0.3) if gradient else FAINT
