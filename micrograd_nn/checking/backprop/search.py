"""Try repairs on the graph until a wrong gradient comes right, and choose the likeliest."""

from collections.abc import Iterator
from time import process_time
from typing import Any, NamedTuple

import numpy as np

from ..recording.graph import Edits, Node, Values, ancestors, evaluate, in_order, same
from ..recording.source import Site
from .activations import Activations
from .exam import FAILURES, Exam, Marks, Rows
from .layout import Layout
from .problem import Weight
from .repairs import ADDED, PLAIN, Repair, early_updates, repairs, scale_slip

SECONDS = 4.0
EXACT = 1e-5  # relative: how nearly a repair must give the true gradient


class Mistake(NamedTuple):
    """These weights are wrong for one reason, which is in one of the `sites`."""

    weights: list[Weight]
    sites: list[Site]
    slip: str = ""
    mended: str = ""
    other: Site | None = None  # where a change would do as well


class Search:
    """Each repair that is found stays in the graph, and `marks` are those with it."""

    def __init__(self, exam: Exam, marks: Marks) -> None:
        self.exam, self.marks, self.problem = exam, marks, exam.problem
        self.layout = Layout(self.problem, marks.loss, exam.trials[-1].values)
        self.activations, self.deadline = Activations(self.layout), process_time() + SECONDS
        self.repaired: Edits = {}

    def has_time(self) -> bool:
        return process_time() < self.deadline

    def behind(self, weights: list[Weight]) -> set[Node]:
        return ancestors((x for each in weights for x in each.gradients), self.layout.backward)

    def fits(self, target: Weight, rows: Rows) -> bool:
        """An inner variable may lack the 1/m. With no right weight, a learning rate is unknown."""
        is_scaled = self.problem.is_scaled
        if target not in self.marks.rows:
            return any(map(rows.agrees, [rows.ratio] if is_scaled else [1, self.layout.rows or 1]))
        if self.marks.right or not is_scaled:
            return rows.agrees(self.marks.factor, EXACT)
        return rows.ratio > 0

    def repair(self, target: Weight) -> Mistake | None:
        if target in self.marks.rows and self.marks.rows[target].agrees(self.marks.factor):
            return None  # it lacks only a faint penalty
        own = self.behind([target])
        for node in own & self.repaired.keys():
            own |= ancestors(self.repaired[node][1], self.layout.backward)
        nodes, found = in_order(own), list[tuple[Repair, Marks]]()
        for is_shared, repair in sorted(self._options(own), key=lambda x: (x[0], x[1].rank)):
            is_beaten = any(not x.wrong and y.rank < repair.rank for y, x in found)
            # What right gradients come from too is seldom wrong, but two signs can cancel.
            if is_beaten or (is_shared and found and "sign" not in repair.slip):
                continue
            if self.has_time() and (marks := self._try(repair, target, nodes)):
                found.append((repair, marks))
        if not found:
            return None
        best, marks = min(found, key=lambda x: (-len(x[1].right), self._preference(*x)))
        ties = (x for x, y in found if (x.rank, y.wrong) == (best.rank, marks.wrong))
        others = (x.spot.site for x in ties if "sign" in x.slip)
        other = next((site for site in others if site.line != best.spot.site.line), None)
        mended = [x for x in self.marks.wrong if x not in marks.wrong]
        self.marks, self.repaired = marks, self.repaired | best.edits(self.repaired)
        return Mistake(mended, [best.spot.site], self._named(best), best.mended, other)

    def _options(self, own: set[Node]) -> Iterator[tuple[bool, Repair]]:
        suspects = own - self.behind(self.marks.right)
        yield from ((False, x) for x in early_updates(self.layout, own))
        for spot in (x for x in self.layout.spots(own) if self.has_time()):
            is_shared = suspects.isdisjoint(user for uses in spot.uses for user, _ in uses)
            yield from ((is_shared, x) for x in repairs(spot, self.layout, self.activations))

    def _try(self, repair: Repair, target: Weight, own: list[Node]) -> Marks | None:
        """The marks with this repair, if it puts the target right and spoils nothing."""
        exam, edits = self.exam, self.repaired | repair.edits(self.repaired)
        # A sum of overwritten values is the only new node that a repair can bring.
        sums = {x for _, xs in edits.values() for x in xs if x.name == "derived" and x.inputs}
        edits |= {x: (x.function or same, x.inputs) for x in sums}

        def outcomes(nodes: list[Node]) -> Iterator[Values]:
            nodes = in_order({*nodes, *sums}) if sums else nodes
            return (x.values | evaluate(nodes, x.values, {}, edits) for x in exam.trials)

        try:
            values: list[Values] = []
            for each in outcomes(own):
                rows = exam.rows(target, self.marks.loss, values := [*values, each])
                if np.sum(rows.sharp) > 1 and not self.fits(target, rows):
                    return None
            shape, _, gradient = target.parts[0]
            keeps_shape = np.shape(each.get(gradient, gradient.value)) in (shape, gradient.shape)
            if not (keeps_shape and self.fits(target, rows)):
                return None
            marks = exam.marks(self.marks.loss, [*outcomes(self.problem.needed)])
        except FAILURES:
            return None
        return marks if {*self.marks.right, target} & {*marks.rows} <= {*marks.right} else None

    def _preference(self, repair: Repair, marks: Marks) -> tuple[Any, ...]:
        """Of equal repairs, the first in the code that keeps the learning rate is the likeliest.

        But a 1/m goes where the right weights have theirs, and a derivative just before the update.
        """
        spot, statement = repair.spot, repair.spot.site.statement
        time = min((user.index for user, _ in spot.uses[0]), default=0)
        if repair.rank < ADDED:
            changes_rate = abs(marks.factor / self.marks.factor - 1) > 1e-3
            return repair.rank, changes_rate, not repair.mended, len(spot.sources), time
        is_update = any(x.site and x.site.statement is statement for x in self.problem.weights)
        is_part = not (spot.is_whole or spot.trees == [statement])
        if "derivative" in repair.slip or "forward" in repair.slip:
            return repair.rank, is_update, is_part, -time
        divides = any(x.site and "/" in x.site.text() for x in self.marks.right)
        belongs = is_update == (divides and "1/m" in repair.slip)
        return repair.rank, not belongs, is_part, -time if is_update else time

    def _named(self, repair: Repair) -> str:
        """A change that only scales a result is better known by that scale, as a lost 1/m is."""
        if repair.rank == PLAIN or repair.slip.startswith(("the sign", "the backward pass")):
            return repair.slip
        values, user = self.layout.values, repair.spot.uses[0][0][0]
        pairs = (repair.spot.sources[0], repair.value(0)), (user, repair.edits({})[user])
        for node, (function, inputs) in pairs[not repair.spot.is_operation :]:
            old = values.get(node, node.value)
            new = function(*(values.get(x, x.value) for x in inputs))
            if np.shape(old) == np.shape(new) and np.any(new) and node.is_float:
                ratio = float(np.sum(old * new) / np.sum(new * new))
                slip = scale_slip(ratio, self.layout.rows)
                if slip and np.allclose(old, ratio * new, 1e-9, 0):
                    return slip
        return repair.slip
