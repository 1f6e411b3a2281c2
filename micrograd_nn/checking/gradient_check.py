"""Check `backward` against the definition of a derivative: nudge an input and watch the output.

>>> gradcheck(lambda x, y: x * x + abs(y), 3.0, 0.0)
input  at  backward  differences  verdict
x      3   6         6            ok
y      0   0         -1 | 1       kink
"""

import inspect
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import ops
from ..core.reals import NUMBERS
from ..core.safe import quietly
from ..core.tracebacks import filtered
from ..engine import Value, history
from ..graph import view, walks
from .differences import Estimate, measure
from .report import Verdict

TOLERANCE = 1e-6  # relative, on top of the differences' own error
ASIDE = 7.390851e-4  # how far from a kink it is checked again, relative to x if that is large
UPSTREAM = -0.7390851  # not 1, which would hide a rule that ignores it
NO_SLOPE = ("kink", "jump", "edge")


class Row(NamedTuple):
    """The check of one input. The verdict is "ok", "kink", "jump", "edge", or what is wrong."""

    name: str
    at: float
    backward: float
    differences: float
    sides: tuple[float, float]  # the derivatives just below and just above
    verdict: str

    @property
    def ok(self) -> bool:
        return self.verdict == "ok" or self.verdict in NO_SLOPE


@dataclass(frozen=True, repr=False)
class GradientCheck:
    """What `gradcheck` found: print it for the table, or test `.ok`. `value` is f's result."""

    value: float
    point: tuple[float, ...]
    rows: tuple[Row, ...]

    @property
    def verdict(self) -> Verdict:
        """It is "inconclusive" where f is nan or infinite, as there is nothing to compare."""
        if not math.isfinite(self.value):
            return "inconclusive"
        return "right" if all(row.ok for row in self.rows) else "wrong"

    @property
    def ok(self) -> bool:
        """Whether the verdict is "right": no gradient disagrees with its finite differences."""
        return self.verdict == "right"

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        table = [("input", "at", "backward", "differences", "verdict")]
        for name, at, backward, differences, sides, verdict in self.rows:
            shown = sides if verdict in NO_SLOPE else [differences]
            derivatives = " | ".join(f"{derivative + 0.0:.7g}" for derivative in shown)
            table.append((name, f"{at:.7g}", f"{backward + 0.0:.7g}", derivatives, verdict))
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
        for row, x in zip(self.rows, self.point, strict=True):
            if abs(row.at - x) > 0:
                lines.append(
                    f"{row.name} = {x:.7g} is a tie or an edge, so this is just beside it."
                )
        return "\n".join(lines)


@filtered
def gradcheck(f: Callable[..., Any], *xs: Any) -> GradientCheck:
    """Compare `backward` on `f(*xs)` with central differences. The result has `.ok` and prints.

    Each x is a number or a sequence of numbers; f gets new Values, and must return one. At a kink,
    a jump or the edge of f's domain, the gradient must be right just beside it. The real
    `backward` runs, so primitives and hand-made nodes are checked too; `.grad` is left alone.

    >>> gradcheck(lambda x, y: x * y, 2.0, 3.0).verdict
    'right'
    """
    arrays = [np.array(x, dtype=object) for x in xs]
    point = view.plain(x for a in arrays for x in a.flat)
    if not point:
        raise TypeError("gradcheck needs a point to check at, as in gradcheck(f, 2.0, 3.0)")

    def run(leaves: list[Value]) -> Value:
        rest = iter(leaves)
        filled = [np.array([next(rest) for _ in a.flat], object).reshape(a.shape) for a in arrays]
        given = zip(xs, filled, strict=True)
        return _one(
            f(*(a if isinstance(x, np.ndarray) and a.ndim else a.tolist() for x, a in given))
        )

    here = Trial(run, point)
    _require_own_inputs([x for a in arrays for x in a.flat], here.leaves, set(here.nodes))
    if math.isfinite(here.value) and (again := here.probe(0, point[0])) != here.value:
        raise ValueError(
            f"gradcheck needs f to give the same result each time, got {here.value!r} and then "
            f"{again!r}. Draw any random numbers, or build the network, outside f"
        )
    rows = [here.check(index, name) for index, name in enumerate(_names(f, arrays))]
    return GradientCheck(here.value, tuple(point), tuple(rows))


class Trial:
    """One forward and backward pass of `run`, a function of a list of leaves, at one point."""

    def __init__(self, run: Callable[[list[Value]], Value], point: list[float]) -> None:
        self.run, self.point, self.leaves = run, point, list(map(Value, point))
        out = run(self.leaves)
        self.value, self.nodes = view.data(out), history(out)
        self.derivatives = walks.gradients(self.nodes)
        self.scaled = walks.gradients(history(out * UPSTREAM))
        # Each node is rounded, and its gradient says how much of that reaches the output.
        sizes = [
            abs(view.data(node) * self.derivatives[node])
            for node in self.nodes
            if view.inputs(node)
        ]
        size = sum(filter(math.isfinite, [abs(self.value), *sizes]))
        self.noise = sys.float_info.epsilon * size + sys.float_info.min

    def moved(self, index: int, x: float) -> list[float]:
        return [*self.point[:index], x, *self.point[index + 1 :]]

    def probe(self, index: int, x: float) -> float:
        try:
            with quietly():
                return view.data(self.run(list(map(Value, self.moved(index, x)))))
        except (ArithmeticError, ValueError):  # the step has left the domain of a math function
            return math.nan

    def check(self, index: int, name: str) -> Row:
        """The verdict on one input. Where there is no derivative, any rule could pass."""
        row, tied = self.compare(index, name), _sits_on_kink(self.leaves[index], self.nodes)
        excusable = tied and row.verdict in ("ok", "WRONG") and not math.isnan(row.backward)
        if not (excusable or row.verdict in NO_SLOPE):
            return row
        step = ASIDE * max(abs(row.at), 1.0)
        beside = [self.beside(index, name, row.at + way * step) for way in (-1, 1)]
        for each in beside:
            if each and not each.ok:
                return each if row.ok else row
        if row.verdict in ("ok", "edge"):
            return row
        if self.jumps(index):
            below, above = (each.differences if each else math.nan for each in beside)
            return row._replace(verdict="jump", sides=(below, above))
        return row._replace(verdict="kink")

    def beside(self, index: int, name: str, x: float) -> Row | None:
        """The comparison with one input moved to x, or None if f has no value there."""
        if not math.isfinite(self.probe(index, x)):
            return None
        with quietly():
            return Trial(self.run, self.moved(index, x)).compare(index, name)

    def jumps(self, index: int) -> bool:
        """Whether f stays as far from its value when the step is a thousand times shorter."""
        x = self.point[index]
        for step in (-1e-9 * (abs(x) or 1.0), 1e-9 * (abs(x) or 1.0)):
            far, near = (abs(self.probe(index, x + h) - self.value) for h in (step, step / 1000))
            if near > 0.9 * far and near > 100 * self.noise:
                return True
        return False

    def compare(self, index: int, name: str) -> Row:
        leaf, x = self.leaves[index], self.point[index]
        derivative = self.derivatives.get(leaf, 0.0)
        blur = self.noise + sys.float_info.epsilon * (
            abs(x * derivative) if math.isfinite(derivative) else 0
        )
        best = measure(partial(self.probe, index), x, self.value, blur)
        verdict = (
            _judge(derivative, best) if math.isfinite(self.value) else f"f is {self.value} here"
        )
        if verdict in ("ok", "kink") and math.isfinite(derivative):
            with_upstream = self.scaled.get(leaf, 0.0) / UPSTREAM
            if not abs(with_upstream - derivative) <= TOLERANCE * abs(derivative) + 10 * best.error:
                verdict = "WRONG: a _backward does not multiply by the upstream gradient, out.grad"
        return Row(name, x, derivative, best.derivative, best.sides, verdict)


def _require_own_inputs(given: list[Any], leaves: list[Value], used: set[Value]) -> None:
    """Otherwise both derivatives are 0, and a check of nothing would pass."""
    for x, leaf in zip(given, leaves, strict=True):
        if isinstance(x, Value) and x in used and leaf not in used:
            raise ValueError(
                f"f must compute from its arguments, which are copies, but it used {x!r} itself. "
                "Pass the argument on, as in lambda w: mn.dot(w, x), or put it into the network"
            )


def _one(result: Any) -> Value:
    if isinstance(result, Value):
        return result
    if isinstance(result, NUMBERS):
        return Value(result)
    raise TypeError(
        f"gradcheck needs f to return one Value, got {type(result).__name__}: {result!r:.60}. "
        "Check several outputs one at a time"
    )


def _names(f: Callable[..., Any], arrays: list[Any]) -> list[str]:
    try:
        parameters = list(inspect.signature(f).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    own = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    return [
        (own[i] if i < len(own) else f"x{i}") + "".join(f"[{k}]" for k in place)
        for i, array in enumerate(arrays)
        for place in np.ndindex(array.shape)
    ]


def _judge(derivative: float, best: Estimate) -> str:
    if math.isnan(derivative):
        return "WRONG"
    if math.isnan(best.derivative):
        return "edge"
    if best.kink:
        low, high = sorted(best.sides)
        slack = TOLERANCE * abs(best.derivative) + 1e-3 * (high - low)
        return (
            "kink"
            if math.isinf(derivative) or low - slack <= derivative <= high + slack
            else "WRONG"
        )
    allowed = TOLERANCE * abs(best.derivative) + 4 * best.error
    return "ok" if abs(derivative - best.derivative) <= allowed else "WRONG"


def _sits_on_kink(leaf: Value, nodes: list[Value]) -> bool:
    """Whether the leaf leads to a tie. Ties can cancel, as in relu(x) - relu(-x), and not show."""
    # A tie behind a detach, as in logsumexp, has no say in the derivative.
    path = walks.route(nodes, [leaf], lambda x: () if view.op(x) is ops.detach else view.sources(x))
    truths: set[Value] = set()  # `&` and `|` compare truths with 0, which is no tie
    for node in nodes:
        inputs = view.inputs(node)
        if view.op(node) in ops.COMPARISONS or (inputs and truths.issuperset(inputs)):
            truths.add(node)
    for node in path:
        op = view.op(node)
        if op and op.kind in ("kink", "test") and truths.isdisjoint(view.inputs(node)):
            x, y, *_ = *view.numbers(node)[: 1 if op is ops.where else 2], 0.0
            if math.isclose(x, y, rel_tol=1e-14, abs_tol=1e-14):  # no step could part them
                return True
    return False
