"""Trace wrong gradients back to their cause: a slip that a repair proves, or a few suspect lines."""

from collections.abc import Iterator
from dataclasses import replace
from time import process_time
from typing import NamedTuple

import numpy as np

from ..recording.graph import (
    MOVES,
    Edits,
    Node,
    ancestors,
    evaluate,
    in_order,
    nearby,
    same,
    unmoved,
)
from ..recording.source import Site
from .exam import FAILURES, Exam, Marks, Rows
from .layout import Layout, operand_trees
from .problem import Part, Weight, subjects
from .repairs import ADDED, Repair, repairs, scale_slip
from .steps import SUMS

SECONDS = 4.0  # of searching for slips
MOST_MISTAKES = 3  # further ones are only listed
EXACT = 1e-5


class Mistake(NamedTuple):
    """These weights are wrong for one reason. With no `slip`, it is in one of the `sites`."""

    weights: list[Weight]
    sites: list[Site]
    slip: str = ""
    mended: str = ""
    other: Site | None = None  # where a change would do as well


class Inquiry:
    """Finds the `mistakes`. It applies each repair to the graph, before it looks for the next."""

    def __init__(self, exam: Exam, marks: Marks) -> None:
        self.exam, self.marks, self.problem = exam, marks, exam.problem
        self.layout = Layout(self.problem, marks.loss, exam.trials[-1].values)
        self.inner = inner_marks(exam, marks, self.layout)
        self.deadline = process_time() + SECONDS
        self.mistakes: list[Mistake] = []
        left = sorted(marks.wrong, key=exam.depth.__getitem__)
        while left and len(self.mistakes) < MOST_MISTAKES:
            target = left[0]
            mistake = self._in_forward_pass() or self._repaired(target) or self._unrepaired(target)
            self.mistakes.append(
                mistake._replace(weights=[x for x in left if x in mistake.weights] or [target])
            )
            left = [x for x in left[1:] if x in self.marks.wrong and x not in mistake.weights]
        self.left = left

    def has_time(self) -> bool:
        return process_time() < self.deadline

    def _slice(self, weights: list[Weight]) -> set[Node]:
        return ancestors((x for each in weights for x in each.gradients), self.layout.backward)

    def _in_forward_pass(self) -> Mistake | None:
        """The backward pass may be right for the forward pass that was meant."""
        layout, problem = self.layout, self.problem
        options: list[tuple[Node, Node, str]] = [
            (
                z,
                a,
                f"{a.label or rule.name}, the {rule.name} of {z.label or 'a sum'}, is computed but the forward pass never uses it",
            )
            for rule, z, a in layout.activations
            if a not in layout.forward
        ]
        read = {unmoved(x) for node in layout.forward for x in node.inputs}
        idle = [x for x in self.marks.wrong if read.isdisjoint(x.holders)]
        for weight in idle:
            meant, slip = next(iter(weight.holders)), f"the forward pass never uses {weight.name}"
            options += [(x, meant, slip) for x in problem.holders if x.shape == meant.shape]
        for used, meant, slip in options if not self.mistakes else ():
            for user, k in layout.users[used]:
                if user in layout.forward and user.index > meant.index and self.has_time():
                    before, user.inputs = (
                        user.inputs,
                        (*user.inputs[:k], meant, *user.inputs[k + 1 :]),
                    )
                    marks = Exam(replace(problem)).marks(self.marks.loss)
                    user.inputs = before
                    if user.site and not marks.wrong:
                        trees = operand_trees(user)[k : k + 1]
                        mended = (
                            user.site.mended(trees, meant.label) if meant.label and trees else ""
                        )
                        return Mistake(self.marks.wrong, [user.site], slip, mended)
        if idle and not self.mistakes:
            return Mistake(idle, [], f"the forward pass never uses {idle[0].name}")
        return self._in_loss()

    def _in_loss(self) -> Mistake | None:
        ratios = np.array([rows.ratio for rows in self.marks.rows.values()])
        if self.problem.is_scaled or not np.ptp(ratios) < 1e-3 * abs(ratios[0]):
            return None
        for node in in_order(x for x in self.layout.forward if x.name == "divide" and x.site):
            count, rows = node.inputs[1].number, self.layout.rows
            if rows > 1 and abs(count / ratios[0] / rows - 1) < 1e-3 and count % rows and node.site:
                slip = f"the loss is divided by {count:g}, but the batch has m = {rows} rows"
                mended = node.site.mended(operand_trees(node)[1:], str(rows))
                return Mistake(self.marks.wrong, [node.site], slip, mended)
        return None

    def _try(self, edits: Edits, target: Weight, nodes: list[Node]) -> Marks | None:
        """The marks with these edits, if they put the target right and spoil nothing."""
        exam, marks = self.exam, self.marks
        nodes = (
            [x for x in nodes if x.index >= min(edits, key=lambda x: x.index).index]
            if len(edits) < 3
            else nodes
        )
        try:
            values = []
            for trial in exam.trials:
                values.append(trial.values | evaluate(nodes, trial.values, {}, edits))
                rows = exam.rows(target, marks.loss, values)
                if (marks.right or not self.problem.is_scaled) and not rows.agrees(
                    marks.factor, EXACT
                ):
                    return None
            if not (marks.right or rows.ratio > 0 or not self.problem.is_scaled):
                return None
            new = exam.marks(marks.loss, list(exam.edited(edits, self.problem.needed)))
        except FAILURES:
            return None
        return new if {target, *marks.right} <= {*new.right} else None

    def _repaired(self, target: Weight) -> Mistake | None:
        own = self._slice([target])
        nodes = in_order(own)
        updates = [
            x for x in nodes if x.name in SUMS and unmoved(x.inputs[0]) in self.problem.holders
        ]
        edits: Edits = {x: (same, x.inputs[:1]) for x in updates if x.label}
        if edits and (marks := self._try(edits, target, nodes)):
            changed = {*edits}
            for user in nodes:
                if not changed.isdisjoint(user.inputs) and user.site and user.name not in MOVES:
                    break
                changed |= {user} if not changed.isdisjoint(user.inputs) else set()
            update = next(x for x in nearby(user, 4, own) + [*edits] if x in edits)
            slip = f"{update.label} was already updated ({update.site and update.site.where}) when the backward pass used it. Compute every gradient first, and then update"
            return self._apply(edits, marks, Mistake([], [user.site] if user.site else [], slip))
        ratio = self.marks.rows[target].ratio / self.marks.factor
        options = [
            x
            for spot in self.layout.spots(own)
            for x in repairs(spot, self.layout, ratio)
            if self.has_time()
        ]
        found: list[tuple[Repair, Marks]] = []
        for repair in sorted(options, key=lambda each: each.rank):
            is_settled = any(not marks.wrong and each.rank < repair.rank for each, marks in found)
            if is_settled or not self.has_time():
                break
            if marks := self._try(repair.edits, target, nodes):
                found.append((repair, marks))
        if not found:
            return None
        found.sort(key=lambda each: (-len(each[1].right), each[0].rank, _preference(each[0])))
        best, marks = found[0]
        ties = (
            x
            for x, other in found
            if (len(other.right), x.rank) == (len(marks.right), best.rank) and x.rank < ADDED
        )
        other = next((x.spot.site for x in ties if x.spot.site.line != best.spot.site.line), None)
        return self._apply(
            best.edits, marks, Mistake([], [best.spot.site], self._named(best), best.mended, other)
        )

    def _named(self, repair: Repair) -> str:
        """Swapping `y - a`, say, is better known as a flipped sign."""
        values = self.exam.trials[-1].values
        old, *inputs = (values.get(x, x.value) for x in (repair.spot.sources[0], *repair.inputs[0]))
        new = repair.function(*inputs)
        if np.shape(old) == np.shape(new) and np.any(new) and repair.spot.is_operation:
            ratio = float(np.sum(old * new) / np.sum(new * new))
            if np.allclose(old, ratio * new, 1e-9, 0) and "sign" not in repair.slip:
                return scale_slip(ratio, self.layout.rows) or repair.slip
        return repair.slip

    def _apply(self, edits: Edits, marks: Marks, mistake: Mistake) -> Mistake:
        mended = [x for x in self.marks.wrong if x not in marks.wrong]
        for trial, values in zip(
            self.exam.trials, list(self.exam.edited(edits, self.problem.needed)), strict=True
        ):
            trial.values = values
        for node, (function, inputs) in edits.items():
            node.function, node.inputs = function, inputs
        self.marks = marks
        return mistake._replace(weights=mended)

    def _unrepaired(self, target: Weight) -> Mistake:
        marks, own = self.marks, self._slice([target])
        cleared = [*marks.right, *(x for x, is_right in self.inner.items() if is_right)]
        suspects = own - self._slice(cleared) or own
        spoiled = [
            x for x, is_right in self.inner.items() if not is_right and x.gradients[0] in suspects
        ]
        alike = [x for x in marks.wrong if not suspects.isdisjoint(self._slice([x]))]
        for each in spoiled[:1] or alike:
            suspects = suspects & self._slice([each]) or suspects
        if slip := self._penalty(target):
            return Mistake(
                [target],
                _lines(suspects)[-2:] if self.problem.is_scaled else _lines(suspects)[-1:],
                slip,
            )
        slip = self._path_left_out(target) or scale_slip(
            marks.rows[target].ratio / marks.factor, self.layout.rows
        )
        return Mistake(alike, _lines(suspects), slip or "")

    def _penalty(self, target: Weight) -> str | None:
        """The slip, if what the gradient lacks is one multiple of the weights, or of their signs."""
        rows, trials = self.marks.rows[target], self.exam.trials
        numbers = [target.numbers(trial.values) for trial in trials]
        for term, function in ("the weights", same), ("their signs", np.sign):
            basis = np.concatenate(
                [x.measured(target).seen(function(w)) for x, w in zip(trials, numbers, strict=True)]
            )
            factor = self.marks.factor
            if self.problem.is_scaled and not self.marks.right and np.all(np.isfinite(rows.claims)):
                factor = np.linalg.lstsq(np.c_[rows.slopes, basis], rows.claims, None)[0][0]
            k = (rows.slopes - rows.claims / factor) @ basis / (basis @ basis)
            if (
                len(basis) > 2
                and factor > 0
                and Rows(rows.claims / factor + k * basis, *rows[1:]).agrees(1, EXACT)
            ):
                part = f"{abs(k):.4g} times {term}"
                return (
                    f"a penalty is left out: it lacks {part}"
                    if k > 0
                    else f"it has a penalty, {part}, that the loss lacks"
                )
        return None

    def _path_left_out(self, target: Weight) -> str | None:
        """The gradient may be that of the loss with one of the forward pass's inputs held still."""
        layout, trial = self.layout, self.exam.trials[-1]
        edges: dict[tuple[Site, int], list[Node]] = {}
        for node in in_order(layout.forward):
            for k, x in enumerate(node.inputs):
                if (
                    node.site
                    and x in layout.forward | self.problem.holders
                    and node.name not in MOVES
                ):
                    edges.setdefault((node.site, k), []).append(node)
        k_loss = [x is self.marks.loss for x in self.problem.losses].index(True)

        def forks(edge: tuple[Site, int]) -> int:
            return -max(
                sum(x in layout.forward for x, _ in layout.users[node.inputs[edge[1]]]) > 1
                for node in edges[edge]
            )

        for site, k in (edge for edge in sorted(edges, key=forks) if self.has_time()):
            edits: Edits = {}
            for node in edges[site, k]:
                still = Node(trial.values.get(node.inputs[k], node.inputs[k].value))
                edits[node] = (
                    node.function or same,
                    (*node.inputs[:k], still, *node.inputs[k + 1 :]),
                )
            truth = trial.measure(target, edits, 4)
            rows = Rows(
                truth.seen(target.claim(trial.values)), truth.slopes[k_loss], truth.errors[k_loss]
            )
            is_known = self.marks.right or not self.problem.is_scaled
            if np.any(rows.sharp) and (
                rows.agrees(self.marks.factor, EXACT) if is_known else rows.ratio > 0
            ):
                trees = operand_trees(edges[site, k][0])
                name = site.text(trees[k]) if k < len(trees) else "an input"
                return f"a path is left out: nothing is passed back to {name} from `{site.text(site.tree)}` ({site.where})"
        return None


def _preference(repair: Repair) -> tuple[bool, bool, int]:
    """Of equally good repairs: a factor is put in at the start, and a derivative at the end."""
    spot, time = repair.spot, repair.spot.sources[0].index
    is_whole = spot.trees[0] is getattr(spot.site.statement, "value", None)
    is_late = (
        "is missing" in repair.slip
        and "1/m" not in repair.slip
        and "2" not in repair.slip
        or "leaves it out" in repair.slip
    )
    return not repair.text, repair.rank == ADDED and not is_whole, -time if is_late else time


def _lines(nodes: set[Node]) -> list[Site]:
    return [
        *{
            x.site.line: x.site
            for x in in_order(nodes)
            if x.site and x.name not in MOVES - {"same", "setitem"}
        }.values()
    ]


def inner_marks(exam: Exam, marks: Marks, layout: Layout) -> dict[Weight, bool]:
    """Whether each variable such as `dZ1` is a multiple of the gradient of its `Z1`."""
    forward: dict[str, list[Node]] = {}
    for node in (x for x in in_order(layout.forward) if x.label):
        forward.setdefault(node.label.split(".")[-1].split("['")[-1].rstrip("']"), []).append(node)
    labelled = [x for x in in_order(layout.backward) if x.label and x.is_float]
    last = {x.label: x for x in labelled}
    found = {}
    for weight in _pairs(last, forward):
        rows = exam.rows(weight, marks.loss, [trial.values for trial in exam.trials])
        if np.any(rows.sharp):
            is_usual = any(rows.agrees(m) for m in (1, layout.rows or 1))
            found[weight] = bool(np.isfinite(rows.ratio)) if exam.problem.is_scaled else is_usual
    return found


def _pairs(gradients: dict[str, Node], forward: dict[str, list[Node]]) -> Iterator[Weight]:
    for name, gradient in sorted(gradients.items(), key=lambda each: each[1].index):
        nodes = next((forward[x] for x in subjects(name.split(".")[-1]) if x in forward), [])
        if (
            len({x.path for x in nodes}) == len(nodes)
            and nodes
            and nodes[-1].shape == gradient.shape
        ):
            places = {nodes[-1]: (slice(None), np.arange(gradient.size))}
            yield Weight(name, [Part(gradient.shape, places, gradient)], gradient.site)
