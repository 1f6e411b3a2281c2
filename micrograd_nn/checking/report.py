"""What a check of a learner's work gives back.

>>> report = Report("1 of 2 wrong.", right=["dedb"], wrong=["dedw"], score=0.5)
>>> report.ok, report.first_wrong
(False, 'dedw')
"""

import html
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from ..derivation.text import printable

MOST_LISTED = 12

Verdict = Literal["right", "wrong", "inconclusive"]


@dataclass(frozen=True, repr=False)
class Report:
    """What a check found. `verdict` sums it up; print it for the details.

    `right` and `wrong` list the answers' names, in the order of a backward pass. `missing` lists
    those that were needed and not given, `unmatched` those that could not be checked, and `unused`
    the leaves that the forward pass never used. `score` runs from 0 to 1.
    """

    text: str
    right: list[str]
    wrong: list[str]
    score: float
    missing: list[str] = field(default_factory=list)
    unmatched: list[str] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        """It is "wrong" if any answer is, and "inconclusive" if any is missing or unchecked."""
        if self.wrong:
            return "wrong"
        return "right" if self.right and not (self.missing or self.unmatched) else "inconclusive"

    @property
    def ok(self) -> bool:
        """Whether the verdict is "right"."""
        return self.verdict == "right"

    @property
    def first_wrong(self) -> str | None:
        """The name of the mistake nearest the output, which is the one to mend first."""
        return self.wrong[0] if self.wrong else None

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        """A notebook breaks plain text anywhere, and this only between words."""
        style = "white-space: pre-wrap; word-break: normal; overflow-wrap: break-word"
        return f'<pre style="{style}">{html.escape(self.text)}</pre>'


def inconclusive(reason: str, unchecked: Sequence[str] = ()) -> Report:
    """`reason` says why there is no verdict, and then what to do next."""
    return Report(f"Inconclusive: {reason}.", [], [], 0, unmatched=[*unchecked])


def headline(right: list[str], wrong: list[str], missing: list[str], unchecked: int = 0) -> str:
    count = len(right) + len(wrong) + len(missing) + unchecked
    verdict = f"{len(wrong)} of {count} wrong." if wrong else f"{len(right)} of {count} right."
    return f"{verdict} Missing: {listed(missing)}." if missing else verdict


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_LISTED:,} more" if len(names) > MOST_LISTED else ""
    return ", ".join(map(printable, names[:MOST_LISTED])) + more
