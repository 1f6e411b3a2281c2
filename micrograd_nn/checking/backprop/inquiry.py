"""Trace wrong gradients to their cause: a slip that a repair proves, or a few suspect lines."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from time import process_time
from typing import Any, NamedTuple

import numpy as np

from ..recording.graph import (
    Edits,
    Node,
    Values,
    ancestors,
    evaluate,
    in_order,
    nearby,
    same,
    unmoved,
)
from ..recording.source import Site
from .activations import Activations
from .exam import FAILURES, Exam, Marks, Rows
from .layout import Layout, operand_trees
from .problem import Part, Weight, subjects
from .repairs import ADDED, PLAIN, TRANSPOSE, Repair, early_updates, repairs, scale_slip

SECONDS = 4.0  # of searching for slips
MOST_MISTAKES = 3  # further ones are only listed
EXACT = 1e-5  # relative: how nearly a repair must give the true gradient


class Mistake(NamedTuple):
    """These weights are wrong for one reason, which is in one of the `sites`."""

    weights: list[Weight]
    sites: list[Site]
    slip: str = ""
    mended: str = ""
    other: Site | None = None  # where a change would do as well

    @property
    def gist(self) -> object:
        return self.slip, [site.line for site in self.sites]


class Inquiry:
    """Finds the `mistakes`. Each repair stays in the graph while it looks for the next.

    `inner` says whether each variable such as `dZ1` is the gradient of its `Z1`.
    """

    def __init__(self, exam: Exam, marks: Marks) -> None:
        self.exam, self.marks, self.problem = exam, marks, exam.problem
        self.layout = Layout(self.problem, marks.loss, exam.trials[-1].values)
        self.inner, self.deadline = self._mark_inner(), process_time() + SECONDS
        self.repaired: Edits = {}
        self.mistakes: list[Mistake] = []
        if not (left := sorted(marks.wrong, key=exam.depth.__getitem__)):
            return
        self.activations = Activations(self.layout)
        if mistake := self._in_forward_pass() or self._in_loss():
            self.mistakes, left = [mistake], [x for x in left if x not in mistake.weights]
        spoiled = [x for x, is_right in self.inner.items() if not is_right]
        while left and len(self.mistakes) < MOST_MISTAKES:
            mistake = self._repair(left[0])
            # Of two slips on one path, the first shows only in an inner variable.
            spoiled = [
                x for x in spoiled if not mistake and x.gradients[0] in self.behind(left[:1])
            ]
            if len(spoiled) > 1 and (first := self._repair(inner := spoiled.pop(0))):
                self.mistakes.append(first._replace(weights=[inner]))
                continue
            mistake = mistake or self._narrow(left[0])
            weights = [x for x in left if x in mistake.weights]
            left = [x for x in left[1:] if x not in weights]
            if twin := next((x for x in self.mistakes if x.gist == mistake.gist and x.slip), None):
                twin.weights.extend(weights)
            else:
                self.mistakes.append(mistake._replace(weights=weights))

    def has_time(self) -> bool:
        return process_time() < self.deadline

    def behind(self, weights: list[Weight]) -> set[Node]:
        return ancestors((x for each in weights for x in each.gradients), self.layout.backward)

    def _mark_inner(self) -> dict[Weight, bool]:
        forward = {_word(text): node for text, node in self.layout.named.items()}
        backward = [x for x in in_order(self.layout.backward) if x.label and x.is_float]
        found, paths = {}, Counter(x.path for x in self.layout.forward)
        for name, gradient in {x.label: x for x in backward}.items():
            node = next((forward[x] for x in subjects(_word(name)) if x in forward), None)
            if node and node.shape == gradient.shape and paths[node.path] == 1:
                places = {node: (slice(None), np.arange(node.size))}
                inner = Weight(name, [Part(node.shape, places, gradient)], gradient.site)
                rows = self.exam.rows(inner, self.marks.loss)
                if np.any(rows.sharp):
                    found[inner] = self._fits(inner, rows)
        return found

    def _in_forward_pass(self) -> Mistake | None:
        """The backward pass may be right for the forward pass that was meant."""
        layout, wrong = self.layout, self.marks.wrong
        read = {unmoved(x) for node in layout.forward for x in node.inputs}
        idle = [weight for weight in wrong if read.isdisjoint(weight.holders)]
        options = [
            (z, a, f"the forward pass computes {a.label or rule.name}, and never uses it")
            for rule, z, a in self.activations.all
            if a not in layout.forward
        ] + [
            (x, meant, f"the forward pass never uses {weight.name}")
            for weight in idle
            for meant in weight.holders
            for x in self.problem.holders
            if x.shape == meant.shape
        ]
        for used, meant, slip in options:
            for user, k in layout.users[used]:
                if (
                    user in layout.forward
                    and user.site
                    and (user.index > meant.index or idle)
                    and self.has_time()
                ):
                    before = user.inputs
                    user.inputs = *before[:k], meant, *before[k + 1 :]
                    marks = Exam(replace(self.problem)).marks(self.marks.loss)
                    user.inputs = before
                    if not marks.wrong:
                        name = next((x.name for x in idle if meant in x.holders), meant.label)
                        mended = user.site.mended(operand_trees(user)[k : k + 1], name)
                        return Mistake(wrong, [user.site], slip, mended)
        return Mistake(wrong, [], f"the forward pass never uses {idle[0].name}") if idle else None

    def _in_loss(self) -> Mistake | None:
        ratios, rows = np.array([x.ratio for x in self.marks.rows.values()]), self.layout.rows
        if self.problem.is_scaled or rows < 2 or not np.ptp(ratios) < 1e-3 * abs(ratios[0]):
            return None
        for node in in_order(x for x in self.layout.forward if x.name == "divide"):
            count = node.inputs[1].number
            if node.site and abs(count / ratios[0] / rows - 1) < 1e-3 and count % rows:
                slip = f"the loss is divided by {count:g}, but the batch has m = {rows} rows"
                mended = node.site.mended(operand_trees(node)[1:], str(rows))
                return Mistake(self.marks.wrong, [node.site], slip, mended)
        return None

    def _fits(self, target: Weight, rows: Rows) -> bool:
        """An inner variable may lack the 1/m. With no right weight, a learning rate is unknown."""
        is_scaled = self.problem.is_scaled
        if target not in self.marks.rows:
            return any(map(rows.agrees, [rows.ratio] if is_scaled else [1, self.layout.rows or 1]))
        if self.marks.right or not is_scaled:
            return rows.agrees(self.marks.factor, EXACT)
        return rows.ratio > 0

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
                if np.sum(rows.sharp) > 1 and not self._fits(target, rows):
                    return None
            shapes = [(np.shape(each.get(x.gradient, x.gradient.value)), x) for x in target.parts]
            if not self._fits(target, rows) or any(
                s not in (x.shape, x.gradient.shape) for s, x in shapes
            ):
                return None
            marks = exam.marks(self.marks.loss, [*outcomes(self.problem.needed)])
        except FAILURES:
            return None
        return marks if {*self.marks.right, target} & {*marks.rows} <= {*marks.right} else None

    def _repair(self, target: Weight) -> Mistake | None:
        if target in self.marks.rows and self.marks.rows[target].agrees(self.marks.factor):
            return None  # it lacks only a faint penalty
        own = self.behind([target])
        for node in own & self.repaired.keys():
            own |= ancestors(self.repaired[node][1], self.layout.backward)
        spots, nodes = self.layout.spots(own), in_order(own)
        options = [
            x
            for spot in spots
            if self.has_time()
            for x in repairs(spot, self.layout, self.activations)
        ]
        options += [*early_updates(self.layout, own)]
        found: list[tuple[Repair, Marks]] = []
        # What right gradients come from can be wrong only by two signs that cancel.
        suspects = own - self.behind(self.marks.right)
        late = {
            id(x): not any(use[0] in suspects for uses in x.spot.uses for use in uses)
            for x in options
        }
        for repair in sorted(options, key=lambda each: (late[id(each)], each.rank)):
            is_beaten = any(not x.wrong and y.rank < repair.rank for y, x in found)
            is_worth = not is_beaten and (
                not late[id(repair)] or not found or "sign" in repair.slip
            )
            if is_worth and self.has_time() and (marks := self._try(repair, target, nodes)):
                found.append((repair, marks))
        if not found:
            return None
        most = max(len(marks.right) for _, marks in found)
        found = [each for each in found if len(each[1].right) == most]
        best, marks = min(found, key=lambda each: self._preference(*each))
        ties = (x.spot.site for x, _ in found if x.rank == best.rank and "sign" in x.slip)
        other = next((site for site in ties if site.line != best.spot.site.line), None)
        mended = [x for x in self.marks.wrong if x not in marks.wrong]
        self.marks, self.repaired = marks, self.repaired | best.edits(self.repaired)
        return Mistake(mended, [best.spot.site], self._named(best), best.mended, other)

    def _preference(self, repair: Repair, marks: Marks) -> tuple[Any, ...]:
        """Of equal repairs, a scale goes where the right weights have theirs, or else first of
        all, and a derivative goes last before the update."""
        spot, time = repair.spot, repair.spot.uses[0][0][0].index if repair.spot.uses[0] else 0
        if repair.rank < ADDED:
            return (
                repair.rank,
                abs(marks.factor / self.marks.factor - 1) > 1e-3,
                not repair.mended,
                len(spot.sources),
                time,
            )
        statement = spot.site.statement
        is_update = any(x.site and x.site.statement is statement for x in self.problem.weights)
        is_part = not (spot.is_whole or spot.trees == [statement])
        if "derivative" in repair.slip or "forward" in repair.slip:
            return repair.rank, is_update, is_part, -time
        divides = "1/m" in repair.slip and any(
            x.site and "/" in x.site.text() for x in self.marks.right
        )
        return repair.rank, is_update != divides, is_part, -time if is_update else time

    def _named(self, repair: Repair) -> str:
        """A change that only scales a result is better known by that scale, as a lost 1/m is."""
        if repair.rank == PLAIN:
            return repair.slip
        values, user = self.layout.values, repair.spot.uses[0][0][0]
        pairs = (repair.spot.sources[0], repair.value(0)), (user, repair.edits({})[user])
        for node, (function, inputs) in pairs[not repair.spot.is_operation :]:
            old, new = (
                values.get(node, node.value),
                function(*(values.get(x, x.value) for x in inputs)),
            )
            if (
                np.shape(old) == np.shape(new)
                and np.any(new)
                and node.is_float
                and not repair.slip.startswith("the sign")
            ):
                ratio = float(np.sum(old * new) / np.sum(new * new))
                if np.allclose(old, ratio * new, 1e-9, 0) and (
                    slip := scale_slip(ratio, self.layout.rows)
                ):
                    return slip if "forward" not in repair.slip else repair.slip
        return repair.slip

    def _narrow(self, target: Weight) -> Mistake:
        """The lines that the target comes from, and that nothing right does."""
        marks, own = self.marks, self.behind([target])
        cleared = [*marks.right, *(x for x, is_right in self.inner.items() if is_right)]
        suspects = own - self.behind(cleared) or own
        spoiled = [x for x, ok in self.inner.items() if not ok and x.gradients[0] in suspects]
        alike = [x for x in marks.wrong if x is target or suspects & self.behind([x])]
        for each in spoiled[:1] or alike:
            suspects = suspects & self.behind([each]) or suspects
        # In a helper that serves right gradients too, the slip is likelier to be in its call.
        shared = {x.path[-1].line for x in self.layout.forward | self.behind(cleared) if x.site}
        paths = [x.path for x in in_order(suspects) if x.site and x.name not in ("getitem", "view")]
        own_sites = (
            next((x for x in path[::-1] if x.line not in shared), path[-1]) for path in paths
        )
        sites = [*{x.line: x for x in own_sites}.values()]
        values, shape = self.exam.trials[-1].values, target.parts[0].shape
        slip = scale_slip(marks.rows[target].ratio / marks.factor, self.layout.rows)
        if not slip and (slip := self.exam.penalty(target, marks)):
            return Mistake([target], sites[-1 - self.problem.is_scaled :], slip)
        claim, misfit = target.claim(values), target.misfit(values)
        if len(shape) > 1 and misfit == shape[::-1]:
            slip = TRANSPOSE
        elif len(claim) > 1 and (misfit == () or (claim[0] and np.ptp(claim) == 0)):
            slip, alike = "one number stands for every entry, as when a sum has no axis", [target]
        return Mistake(alike, sites, slip or self._path_left_out(target))

    def _path_left_out(self, target: Weight) -> str:
        """The gradient may be that of the loss with one input of the forward pass held still."""
        layout, trial = self.layout, self.exam.trials[-1]
        paths = Counter(x.path for x in layout.forward)  # a loop can be a path through time
        edges: dict[tuple[Site, int], list[Node]] = {}
        for x in in_order(layout.forward | self.problem.holders):
            uses = [use for use in layout.users[x] if use[0] in layout.forward]
            for node, k in uses if len(uses) > 1 or paths[x.path] > 1 else ():
                if node.site:
                    edges.setdefault((node.site, k), []).append(node)
        for (site, k), nodes in edges.items():
            edits: Edits = {}
            for node in nodes if self.has_time() else ():
                still = Node(trial.values.get(node.inputs[k], node.inputs[k].value))
                edits[node] = (
                    node.function or same,
                    (*node.inputs[:k], still, *node.inputs[k + 1 :]),
                )
            truth = edits and trial.measure(target, edits, 4)
            rows = truth and truth.rows(target.claim(trial.values), self.marks.loss)
            if rows and np.any(rows.sharp) and self._fits(target, rows):
                name = site.text([*operand_trees(nodes[0]), *[site.tree] * 3][k])
                squares = (x for x in nearby(nodes[0], 1, layout.forward) if x.name == "power")
                is_penalty = any(unmoved(x.inputs[0]) in self.problem.holders for x in squares)
                return (
                    f"a {'penalty' if is_penalty else 'path'} is left out: nothing is passed back "
                    f"from `{site.text(site.tree)}` ({site.where}) to {name}"
                )
        return ""


def _word(label: str) -> str:
    """The `Z1` of `self.Z1` or `cache['Z1']`."""
    return label.rstrip("']").replace("['", ".").rpartition(".")[2]
