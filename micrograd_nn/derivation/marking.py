"""Mark a derivation done by hand, and find the mistake from which the others follow.

>>> w = Value(3.0, label="w")
>>> check_derivation(w * w, {"dedw": 3.0})
1 of 1 wrong.
First mistake: dedw is 3, but should be 6.
  dedw = 2*w = 6
  Likely slip: a factor 2 is missing.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from ..engine import Value, history
from ..tracing import TraceError
from .backward import backward_aside
from .chain import Chain
from .claims import Claim, Sheet
from .explanation import Explanation
from .formulas import quietly
from .names import history_of
from .notation import Text, rounded
from .slips import MOST_NODES, likely_slips

TOLERANCE = 5.001e-4  # the most that rounding to four significant digits can change a number
MOST_EXPLAINED = 12  # further mistakes are only listed


@dataclass(frozen=True, repr=False)
class Report:
    """What `check_derivation` found. Print it for the details.

    `right` and `wrong` list the claims' names, nearest the output first. `unmatched` lists the
    claims that are no number or name no node, and `unused` the leaves that `e` never used.
    """

    right: list[str]
    wrong: list[str]
    unmatched: list[str]
    unused: list[str]
    text: str

    @property
    def ok(self) -> bool:
        """Whether there were claims, and each was understood and right."""
        return bool(self.right) and not self.wrong and not self.unmatched

    @property
    def first_wrong(self) -> str | None:
        """The name of the mistake nearest the output, which is the one to mend first."""
        return self.wrong[0] if self.wrong else None

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return self.text


def check_derivation(e: Value, claims: Mapping[str, Any]) -> Report:
    """Check derivatives worked out by hand: the numbers named `d<a>d<b>` in a dict or `locals()`.

    `a` and `b` are labels of nodes, or names of Values in `claims`, and four significant digits
    are enough. The report has `.ok`, `.wrong` and `.first_wrong`; printed, it shows the right
    formula and the likely slip. `.grad` and labels are left alone.
    """
    nodes = history_of(e, "check_derivation")
    sheet = Sheet(nodes, claims)
    with quietly():
        marker = Marker(nodes, sheet)
        right, wrong = ([claim.name for claim in group] for group in (marker.right, marker.wrong))
        lines = list(marker.remarks())
    if wrong or right:
        count = len(right) + len(wrong)
        head = f"{len(wrong)} of {count} wrong." if wrong else f"{count} of {count} right."
    else:
        head = "No claims to check: give numbers named d<a>d<b>, such as dedw, for nodes a and b."
    hints = [f"Cannot check {_show(name)}: {why}." for name, why in sheet.unmatched.items()]
    hints += [f"Passed over, as naming no node: {_listed(sheet.ignored)}."] * bool(sheet.ignored)
    if sheet.unused:
        lines.insert(0, f"The forward pass never used {_listed(sheet.unused)}.")
    text = "\n".join([head, *lines, *hints])
    return Report(right, wrong, list(sheet.unmatched), sheet.unused, text)


_show = Text().name


def _listed(items: list[str]) -> str:
    more = f" and {len(items) - 20:,} more" if len(items) > 20 else ""
    return ", ".join(map(_show, items[:20])) + more


def _agree(claimed: float, right: float) -> bool:
    if not math.isfinite(right):
        return claimed == right or (math.isnan(claimed) and math.isnan(right))
    return abs(claimed - right) <= TOLERANCE * abs(right)


class Marker:
    """Goes through the claims from the output backward, as the derivation itself did."""

    def __init__(self, nodes: list[Value], sheet: Sheet) -> None:
        self.root, self.labels = nodes[-1], sheet.labels | {nodes[-1]: sheet.name[nodes[-1]]}
        self.name = sheet.name
        self.history = cache(history)
        self.slopes = cache(lambda top: backward_aside(self.history(top)))
        depth = {self.root: 0}  # in named nodes, along the longest way from the output
        for node in reversed(nodes):
            for x in node._inputs:
                depth[x] = max(depth.get(x, 0), depth[node] + (node in self.labels))
        self.right: list[Claim] = []
        self.wrong: list[Claim] = []
        self.made: dict[tuple[Value, Value], Claim] = {}
        self.causes: dict[str, list[Claim]] = {}
        # Of two claims about one node, the shorter is a factor of the longer, so it goes first.
        for claim in sorted(
            sheet.claims,
            key=lambda c: (depth.get(c.bottom, -1), -depth.get(c.top, -1), not c.direct),
        ):
            (self.right if self.mark(claim) else self.wrong).append(claim)
            self.made[claim.top, claim.bottom] = claim

    def chain(self, claim: Claim) -> Chain:
        nodes = self.history(claim.top)
        labels = {x: self.name.get(x) or self.labels[x] for x in nodes if x in self.labels}
        if claim.bottom in self.labels:
            labels.setdefault(claim.bottom, self.labels[claim.bottom])
        return Chain(nodes, claim.bottom, labels)

    def answer(self, claim: Claim) -> float:
        if claim.direct:
            return self.chain(claim).links.get(claim.top, {}).get(claim.bottom, 0.0)
        return self.slopes(claim.top).get(claim.bottom, 0.0)

    def mark(self, claim: Claim) -> bool:
        right = self.answer(claim)
        if _agree(claim.number, right):
            return True
        try:
            chain = self.chain(claim)
        except TraceError:
            return False
        # A factor such as dZdx may leave out the routes that other factors account for.
        direct = chain.links.get(claim.top, {}).get(claim.bottom, right)
        if claim.top is not self.root and _agree(claim.number, direct):
            return True
        worked, size, used = self.rework(chain)
        allowed = 1e-12 * (size if right else max(size, 1.0))  # what terms that cancel leave
        rounding = (len(used) + 1) * TOLERANCE * max(size, abs(worked))
        if used and abs(claim.number - worked) <= rounding:
            self.causes[claim.name] = [each for each in used if each in self.wrong]
            if not self.causes[claim.name]:  # the rounding of right factors adds up
                allowed += rounding if _agree(claim.number, worked) else 0.0
        return abs(claim.number - right) <= allowed < math.inf

    def rework(self, chain: Chain) -> tuple[float, float, list[Claim]]:
        """The gradient from the learner's own factors, the size of its terms, and those factors."""
        worked, size = {chain.root: 1.0}, {chain.root: 1.0}
        used: dict[Value, dict[Claim, None]] = {chain.root: {}}
        for stop in chain.stops[1:]:
            worked[stop], size[stop], used[stop] = 0.0, 0.0, {}
            for user in chain.users[stop]:
                slope, own = chain.links[user][stop], self.made.get((user, stop))
                worked[stop] += worked[user] * (own.number if own else slope)
                size[stop] += size[user] * abs(slope)
                used[stop] |= used[user] | ({own: None} if own else {})
            if (own := self.made.get((chain.root, stop))) and not own.direct:
                worked[stop], used[stop] = own.number, {own: None}
        end = chain.wrt
        return worked.get(end, 0.0), size.get(end, 0.0), list(used.get(end, ()))

    def remarks(self) -> Iterator[str]:
        named = [node for node in reversed(self.name) if node in self.labels]
        others = {self.name[node]: node for node in named[:MOST_NODES]}
        for position, claim in enumerate(self.wrong[:MOST_EXPLAINED]):
            right = rounded(self.answer(claim))
            line = f"{_show(claim.name)} is {claim.number:.6g}, but should be {right:.6g}"
            if causes := self.causes.get(claim.name):
                yield f"{line}: this follows from {_listed([each.name for each in causes])}."
                continue
            yield f"{'Also wrong' if position else 'First mistake'}: {line}."
            try:
                chain = self.chain(claim)
            except TraceError as error:
                yield f"  {error}."
                continue
            yield from (f"  {row}" for row in str(Explanation(chain)).splitlines())
            if slips := likely_slips(chain, claim.number, others) if chain.route else []:
                yield f"  Likely slip: {'; or '.join(slips)}."
        if rest := self.wrong[MOST_EXPLAINED:]:
            yield f"Also wrong: {_listed([claim.name for claim in rest])}."
