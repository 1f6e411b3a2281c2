"""Trace wrong gradients to their cause: the forward pass, a proved slip, or a few suspect lines."""

from collections import Counter
from dataclasses import replace

import numpy as np

from ..recording.graph import Edits, Node, in_order, nearby, same, unmoved
from ..recording.source import Site
from .exam import Exam, Marks
from .layout import operand_trees
from .problem import Part, Weight, subjects
from .repairs import TRANSPOSE, scale_slip
from .search import Mistake, Search

MOST_MISTAKES = 3  # further ones are only listed


class Inquiry(Search):
    """Finds the `mistakes`. `inner` says whether each `dZ1` is the gradient of its `Z1`."""

    def __init__(self, exam: Exam, marks: Marks) -> None:
        super().__init__(exam, marks)
        self.inner, self.mistakes = self._mark_inner(), list[Mistake]()
        left = sorted(marks.wrong, key=exam.depth.__getitem__)
        if left and (mistake := self._in_forward_pass() or self._in_loss()):
            self.mistakes, left = [mistake], []
        spoiled = [x for x, is_right in self.inner.items() if not is_right]
        while left and len(self.mistakes) < MOST_MISTAKES:
            mistake, behind = self.repair(left[0]), self.behind(left[:1])
            # Of two slips on one path, the first shows only in an inner variable.
            spoiled = [x for x in spoiled if not mistake and x.gradients[0] in behind]
            if len(spoiled) > 1 and (first := self.repair(inner := spoiled.pop(0))):
                self.mistakes.append(first._replace(weights=[inner]))
                continue
            mistake = mistake or self._narrow(left[0])
            weights = [x for x in left if x in mistake.weights]
            left = [x for x in left[1:] if x not in weights]
            if twin := next((x for x in self.mistakes if _repeats(mistake, x)), None):
                twin.weights.extend(weights)
            else:
                self.mistakes.append(mistake._replace(weights=weights))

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
                    found[inner] = self.fits(inner, rows)
        return found

    def _in_forward_pass(self) -> Mistake | None:
        """The backward pass may be right for a forward pass that used what it leaves unused."""
        forward, wrong = self.layout.forward, self.marks.wrong
        read = {unmoved(x) for node in forward for x in node.inputs}
        idle = {
            x: each.name for each in wrong if read.isdisjoint(each.holders) for x in each.holders
        }
        options = [(z, a) for _, z, a in self.activations.all if a not in forward]
        options += [(x, y) for y in idle for x in self.problem.holders if x.shape == y.shape]
        for used, meant in options:
            for user, k in (use for use in self.layout.users[used] if use[0] in forward):
                if user.site and (idle or user.index > meant.index) and self.has_time():
                    before, name = user.inputs, idle.get(meant, meant.label)
                    user.inputs = *before[:k], meant, *before[k + 1 :]
                    marks = Exam(replace(self.problem)).marks(self.marks.loss)
                    user.inputs = before
                    if not marks.wrong:
                        mended = user.site.mended(operand_trees(user)[k : k + 1], name)
                        slip = f"the forward pass never uses {name or 'an activation'}"
                        return Mistake(wrong, [user.site], slip, mended)
        slips = (f"the forward pass never uses {name}" for name in idle.values())
        return Mistake(wrong, [], next(slips)) if idle else None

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

    def _narrow(self, target: Weight) -> Mistake:
        """The lines that the target comes from, and that nothing right does."""
        marks, own = self.marks, self.behind([target])
        cleared = self.behind([*marks.right, *(x for x, ok in self.inner.items() if ok)])
        suspects = own - cleared or own
        spoiled = [x for x, ok in self.inner.items() if not ok and x.gradients[0] in suspects]
        alike = [x for x in marks.wrong if x is target or suspects & self.behind([x])]
        for each in spoiled[:1] or alike:
            suspects = suspects & self.behind([each]) or suspects
        # In a helper that serves right gradients too, the slip is likelier to be in its call.
        shared = {x.site.line for x in self.layout.forward | cleared if x.site}
        paths = [x.path for x in in_order(suspects) if x.site and x.name not in ("getitem", "view")]
        inmost = (next((x for x in path[::-1] if x.line not in shared), path[-1]) for path in paths)
        sites = [*{x.line: x for x in inmost}.values()]
        if slip := scale_slip(marks.rows[target].ratio / marks.factor, self.layout.rows):
            return Mistake(alike, sites, slip)
        if slip := self.exam.penalty(target, marks):
            return Mistake([target], sites[-1 - self.problem.is_scaled :], slip)
        claim, misfit = target.claim(self.layout.values), target.misfit(self.layout.values)
        if len(claim) > 1 and (misfit == () or (claim[0] and np.ptp(claim) == 0)):
            slip = "one number stands for every entry, as when a sum has no axis"
            return Mistake([target], sites, slip)
        is_turned = misfit == target.parts[0].shape[::-1]
        return Mistake(alike, sites, TRANSPOSE if is_turned else self._path_left_out(target))

    def _path_left_out(self, target: Weight) -> str:
        """The gradient may be that of the loss with one input of the forward pass held still."""
        forward, trial = self.layout.forward, self.exam.trials[-1]
        paths = Counter(x.path for x in forward)  # a loop can be a path through time
        edges: dict[tuple[Site, int], list[Node]] = {}
        for x in in_order(forward | self.problem.holders):
            uses = [use for use in self.layout.users[x] if use[0] in forward and use[0].site]
            for node, k in uses if len(uses) > 1 or paths[x.path] > 1 else ():
                edges.setdefault((node.path[-1], k), []).append(node)
        for (site, k), nodes in (edge for edge in edges.items() if self.has_time()):
            edits: Edits = {}
            for node in nodes:
                still = Node(trial.values.get(node.inputs[k], node.inputs[k].value))
                edits[node] = (
                    node.function or same,
                    (*node.inputs[:k], still, *node.inputs[k + 1 :]),
                )
            rows = trial.measure(target, edits).rows(target.claim(trial.values), self.marks.loss)
            if np.any(rows.sharp) and self.fits(target, rows):
                name = site.text([*operand_trees(nodes[0]), *[site.tree] * 3][k])
                squared = (x.inputs[0] for x in nearby(nodes[0], 1, forward) if x.name == "power")
                what = "penalty" if self.problem.holders & {*map(unmoved, squared)} else "path"
                place = f"`{site.text(site.tree)}` ({site.where})"
                return f"a {what} is left out: nothing is passed back from {place} to {name}"
        return ""


def _repeats(new: Mistake, old: Mistake) -> bool:
    same_lines = [site.line for site in new.sites] == [site.line for site in old.sites]
    return bool(new.slip) and new.slip == old.slip and same_lines


def _word(label: str) -> str:
    """The `Z1` of `self.Z1` or `cache['Z1']`."""
    return label.rstrip("']").replace("['", ".").rpartition(".")[2]
