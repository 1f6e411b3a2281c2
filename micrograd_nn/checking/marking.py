"""Mark a derivation done by hand, and find the mistake from which the others follow.

>>> w = Value(3.0, label="w")
>>> check_derivation(w * w, {"dedw": 3.0})
1 of 1 wrong.
First mistake: dedw is 3, but should be 6.
  dedw = 2*w = 6
  Likely slip: a factor 2 is missing.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from numbers import Integral
from typing import Any, NamedTuple

from ..core.safe import quietly
from ..core.tracebacks import filtered
from ..derivation.explanation import Explanation
from ..derivation.folding import Routes
from ..derivation.names import history_of
from ..derivation.text import printable, rounded
from ..engine import Value, history
from ..graph import view, walks
from ..graph.tape import TraceError
from .claims import Claim, Sheet
from .report import Report, headline, listed
from .rounding import agrees, allowance, derivative_working, unit, value_working
from .slips import MOST_NODES, forward_slips, likely_slips

MOST_EXPLAINED, MOST_WORKED = 12, 2  # mistakes that get a line, and their right working too


@filtered
def check_derivation(
    e: Value, claims: Mapping[str, Any], required: Iterable[str] = (), digits: int = 4
) -> Report:
    """Check derivatives worked out by hand: the numbers and arrays in a dict or `locals()`.

    `d<a>d<b>` is the derivative of node a with respect to node b, `d<b>` is that of `e`, and `<a>`
    is a forward value. Nodes go by their labels, or by their names in `claims`. Each step may be
    rounded to `digits` significant digits or decimals. `required` names the answers that must be
    there, which then make the `.score`. Printed, the report shows the right formula and the slip.

    >>> w = Value(3.0, label="w")
    >>> check_derivation(w * w, {"dedw": 6}).verdict
    'right'
    """
    nodes = history_of(e, "check_derivation")
    required = [required] if isinstance(required, str) else list(required)
    if not all(isinstance(name, str) for name in required):
        raise TypeError(f"required must be names, such as ['dedw', 'dedb']; got {required!r:.60}")
    if not isinstance(digits, Integral) or not 1 <= digits <= 15:
        raise ValueError(f"digits must be an integer from 1 to 15, got {digits!r}")
    sheet = Sheet(nodes, claims, required)
    with quietly():
        marker = Marker(nodes, sheet, int(digits))
        lines = list(marker.remarks())
    wrong, unmatched = list(marker.wrong), list(sheet.unmatched)
    right = [name for name in marker.marked if name not in marker.wrong]
    missing = [name for name, given in sheet.answers.items() if given not in marker.marked]
    counted = list(sheet.answers.values()) or [*marker.marked, *unmatched]
    score = sum(name in right for name in counted) / max(len(counted), 1)
    if right or wrong or missing or unmatched:
        head = headline(right, wrong, missing, len({*unmatched} - {*sheet.answers.values()}))
    else:
        head = "No claims to check: give numbers named d<a>d<b>, such as dedw, for nodes a and b."
    text = "\n".join([head, *_warnings(sheet), *lines, *_hints(sheet)])
    return Report(text, right, wrong, score, missing, unmatched, sheet.unused)


def _warnings(sheet: Sheet) -> Iterator[str]:
    if sheet.unused:
        yield f"The forward pass never used {listed(sheet.unused)}."
    if sheet.rebound:
        yield f"Rebound since the forward pass, and judged as it was: {listed([*sheet.rebound])}."


def _hints(sheet: Sheet) -> Iterator[str]:
    for name, why in sheet.unmatched.items():
        yield f"Cannot check {printable(name)}: {why}."
    if sheet.ignored:
        yield f"Passed over, as naming no node: {listed(sheet.ignored)}."


class Worked(NamedTuple):
    """A gradient from the learner's own factors, the size of its terms, and those factors."""

    number: float
    size: float
    used: tuple[Claim, ...] = ()


class Marker:
    """Goes through the claims as the derivation did: forward, and then from the output backward."""

    def __init__(self, nodes: list[Value], sheet: Sheet, digits: int) -> None:
        self.root, self.name, self.digits = nodes[-1], sheet.name, digits
        self.labels = sheet.labels | {self.root: self.name[self.root]}
        self.history, self.numbers = cache(history), view.recorded(nodes)
        self.derivatives = cache(lambda top: walks.gradients(self.history(top)))
        self.depth = {self.root: 0}  # in named nodes, along the longest way from the output
        for node in reversed(nodes):
            below = self.depth[node] + (node in self.labels)
            for x in view.sources(node):
                self.depth[x] = max(self.depth.get(x, 0), below)
        given = [claim.number for claim in sheet.claims]
        self.in_decimals = any(given) and all(x == round(x, digits) for x in given)
        self.marked: dict[str, None] = {}
        self.wrong: dict[str, Claim] = {}  # an array's first wrong place speaks for it
        self.made: dict[tuple[Value, Value | None], Claim] = {}
        self.causes: dict[str, list[str]] = {}
        for claim in sorted(sheet.claims, key=self.turn):
            if claim.name not in self.wrong and not self.is_right(claim):
                self.wrong[claim.name] = claim
            self.marked[claim.name] = None
            self.made[claim.top, claim.bottom] = claim

    def turn(self, claim: Claim) -> tuple[int, ...]:
        """Of two claims about one node, the shorter is a factor of the longer, so it goes first."""
        if claim.bottom is None:
            return -2, view.created(claim.top)
        return self.depth.get(claim.bottom, -1), -self.depth.get(claim.top, -1), not claim.direct

    def routes(self, claim: Claim) -> Routes:
        assert claim.bottom is not None
        nodes = self.history(claim.top)
        known = (x for x in [*nodes, claim.bottom] if x in self.labels)
        return Routes(nodes, claim.bottom, {x: self.name.get(x) or self.labels[x] for x in known})

    def answer(self, claim: Claim) -> float:
        if claim.bottom is None:
            return self.numbers.get(claim.top, view.data(claim.top))
        if claim.direct:
            return self.routes(claim).links.get(claim.top, {}).get(claim.bottom, 0.0)
        return self.derivatives(claim.top).get(claim.bottom, 0.0)

    def is_right(self, claim: Claim) -> bool:
        right, digits = self.answer(claim), self.digits
        # A 0 is a rounded 0.0000 only on a sheet that keeps to so many decimals.
        decimals = claim.number == round(claim.number, digits) != 0 or self.in_decimals

        def is_near(number: float, working: Value) -> bool:
            return abs(claim.number - number) <= allowance(working, digits, decimals)

        if claim.misfit:
            return False
        if agrees(claim.number, right, digits) or (
            decimals and claim.number == round(right, digits)
        ):
            return True
        if claim.bottom is None:
            return is_near(right, value_working(self.history(claim.top)))
        try:
            routes = self.routes(claim)
            if is_near(right, derivative_working(routes, claim.direct)):
                return True
        except TraceError:  # a hand-made node is judged by its numbers alone
            return False
        # A factor such as dZdx may leave out the routes that other factors account for.
        direct = routes.links.get(claim.top, {}).get(claim.bottom, right)
        inner = claim.top is not self.root and direct != right
        if inner and is_near(direct, derivative_working(routes, direct=True)):
            return True
        if routes.between:
            self.causes[claim.name] = self.trace_back(claim, self.rework(routes))
        return False

    def trace_back(self, claim: Claim, worked: Worked) -> list[str]:
        """The earlier mistakes that account for this one, if any do."""
        rounding = (len(worked.used) + 1) * unit(self.digits) * max(worked.size, abs(worked.number))
        used = worked.used if abs(claim.number - worked.number) <= rounding else ()
        return list(dict.fromkeys(each.name for each in used if each.name in self.wrong))

    def rework(self, routes: Routes) -> Worked:
        def links(user: Value) -> Iterator[tuple[Value, Worked]]:
            for stop, derivative in routes.links[user].items():
                own = self.made.get((user, stop))
                yield (
                    stop,
                    Worked(
                        own.number if own else derivative, abs(derivative), (own,) if own else ()
                    ),
                )

        def total(stop: Value, parts: list[tuple[Worked, Worked]]) -> Worked:
            if stop is routes.root:
                return Worked(1.0, 1.0)
            size = sum(link.size * user.size for link, user in parts)
            if (own := self.made.get((routes.root, stop))) and not own.direct:
                return Worked(own.number, size, (own,))
            used = dict.fromkeys(x for link, user in parts for x in (*user.used, *link.used))
            return Worked(sum(link.number * user.number for link, user in parts), size, (*used,))

        worked: dict[Value, Worked] = dict(walks.walk_back(routes.stops, None, links, total))
        return worked[routes.wrt]

    def remarks(self) -> Iterator[str]:
        wrong, worked = list(self.wrong.values()), 0
        for position, claim in enumerate(wrong[:MOST_EXPLAINED]):
            name = printable(claim.name) + (str(list(claim.place)) if claim.place else "")
            line = f"{name} is {claim.number:.6g}, but should be {rounded(self.answer(claim)):.6g}"
            head = "Also wrong" if position else "First mistake"
            if claim.misfit:
                yield f"{head}: {name} {claim.misfit}."
            elif causes := self.causes.get(claim.name):
                yield f"{line}: this follows from {listed(causes)}."
            else:
                yield f"{head}: {line}."
                yield from (f"  {row}" for row in self.working(claim, worked < MOST_WORKED))
                worked += claim.bottom is not None
        if rest := wrong[MOST_EXPLAINED:]:
            yield f"Also wrong: {listed([claim.name for claim in rest])}."

    def working(self, claim: Claim, in_full: bool) -> Iterator[str]:
        """The slip that would explain a wrong claim; `in_full`, after the right working."""
        right, slips = self.answer(claim), []
        if claim.bottom is None:
            slips = forward_slips(claim.top, claim.number, self.digits)
        else:
            try:
                routes = self.routes(claim)
            except TraceError as error:
                yield f"{error}."
                return
            yield from str(Explanation(routes)).splitlines() if in_full else ()
            if routes.between:
                named = [node for node in reversed(self.name) if node in self.labels][:MOST_NODES]
                others = {self.name[node]: (node, self.numbers[node]) for node in named}
                slips = likely_slips(routes, claim.number, others, self.digits)
        short = (n for n in range(self.digits - 1, 0, -1) if claim.number == rounded(right, n))
        if n := next(short, 0):
            yield f"That is right to {n} digit{'s' * (n > 1)}; digits={n} would accept it."
        elif slips:
            yield f"Likely slip: {'; or '.join(slips)}."
