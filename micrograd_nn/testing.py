"""Property tests of gradients, for your own test suite. They need the hypothesis package."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from . import functions as fn
from .checking import gradcheck
from .core.reals import number
from .core.safe import quietly

try:
    from hypothesis import HealthCheck, find, settings
    from hypothesis import strategies as st
    from hypothesis.errors import NoSuchExample
except ImportError as error:
    raise ImportError("micrograd_nn.testing needs hypothesis: pip install hypothesis") from error

__all__ = ["check_gradients", "expressions"]

MARGIN = 0.01  # how far a program's own inputs keep it from every kink
LARGEST = 100.0  # of any step's result at those inputs
MOST_PRODUCTS = 3  # each can cube a number, and more might overflow at other inputs


def check_gradients(f: Callable[..., Any], *ranges: tuple[float, float]) -> None:
    """Run `gradcheck` on f at many points, with one `(low, high)` range for each argument.

    A wrong gradient raises AssertionError, with the simplest point that shows it. A kink passes
    if the gradient is right beside it, within the range. Points where f is nan or inf pass, unless
    that is all of them. Each run tries the same points.

    >>> check_gradients(lambda x, y: x * fn.log(y), (-3, 3), (0.1, 10))
    """
    __tracebackhide__ = True  # pytest then points at the caller
    if not ranges:
        raise TypeError("check_gradients needs a (low, high) range for each argument of f")
    checked = False

    def fails(xs: tuple[float, ...]) -> bool:
        nonlocal checked
        with quietly():
            report = gradcheck(f, *xs)
        checked |= math.isfinite(report.value)
        # Beside a kink at the end of a range lie points that the caller did not ask about.
        rows = zip(report.rows, ranges, strict=True)
        wrong = any(not row.ok and low <= row.at <= high for row, (low, high) in rows)
        return math.isfinite(report.value) and wrong

    search = settings(
        max_examples=100, database=None, derandomize=True, suppress_health_check=list(HealthCheck)
    )
    try:
        xs = find(st.tuples(*map(_between, ranges)), fails, settings=search)
    except NoSuchExample:
        if checked:
            return
        raise AssertionError(f"f was nan or inf at every point tried in {ranges}") from None
    raise AssertionError(f"wrong gradient at f({', '.join(map(repr, xs))})\n{gradcheck(f, *xs)}")


def _between(limits: Any) -> st.SearchStrategy[float]:
    try:
        low, high = map(number, limits)
    except (TypeError, ValueError):
        low = high = math.nan
    if not -math.inf < low <= high < math.inf:
        raise ValueError(f"a range must be two finite numbers, (low, high); got {limits!r}")
    # Hypothesis likes numbers such as 1e-308, which would test underflow and not the rule.
    tiny = 1e-9 * (high - low) if low <= 0 <= high else 0.0
    return st.floats(low, high).map(lambda x: 0.0 if abs(x) < tiny else x)


class Step(NamedTuple):
    """One line of a program, on two earlier results `a` and `b`. It is defined for all numbers."""

    text: str
    run: Callable[[Any, Any], Any]
    kink: Callable[[float, float], float] = lambda a, b: 1.0  # zero where it has no derivative
    grows: bool = False


# fmt: off
STEPS = (
    Step("{a} + {b}",                lambda a, b: a + b),
    Step("{a} * {b}",                lambda a, b: a * b, grows=True),
    Step("{a} - {b}",                lambda a, b: a - b),
    Step("{a} / (1 + {b} * {b})",    lambda a, b: a / (1 + b * b)),
    Step("-{a}",                     lambda a, b: -a),
    Step("1.5 - 2 * {a}",            lambda a, b: 1.5 - 2 * a),
    Step("{a} / 3 + 0.25",           lambda a, b: a / 3 + 0.25),
    Step("{a} ** 2",                 lambda a, b: a**2, grows=True),
    Step("{a} ** 3",                 lambda a, b: a**3, grows=True),
    Step("(2 + sin({a})) ** -1.5",   lambda a, b: (2 + fn.sin(a)) ** -1.5),
    Step("(2 + cos({a})) ** tanh({b})", lambda a, b: (2 + fn.cos(a)) ** fn.tanh(b)),
    Step("2 ** sin({a})",            lambda a, b: 2 ** fn.sin(a)),
    Step("exp(cos({a}))",            lambda a, b: fn.exp(fn.cos(a))),
    Step("log(0.5 + {a} * {a})",     lambda a, b: fn.log(0.5 + a * a)),
    Step("log1p({a} * {a})",         lambda a, b: fn.log1p(a * a)),
    Step("sqrt(1 + {a} * {a})",      lambda a, b: fn.sqrt(1 + a * a)),
    Step("sin({a})",                 lambda a, b: fn.sin(a)),
    Step("cos({a})",                 lambda a, b: fn.cos(a)),
    Step("tanh({a})",                lambda a, b: fn.tanh(a)),
    Step("sigmoid({a})",             lambda a, b: fn.sigmoid(a)),
    Step("softplus({a})",            lambda a, b: fn.softplus(a)),
    Step("logsumexp([{a}, {b}])",    lambda a, b: fn.logsumexp([a, b])),
    Step("softmax([{a}, {b}, 0.5])[0]", lambda a, b: fn.softmax([a, b, 0.5])[0]),
    Step("dot([{a}, 0.5], [{b}, {a}], {b})", lambda a, b: fn.dot([a, 0.5], [b, a], b), grows=True),
    Step("abs({a})",                 lambda a, b: abs(a),           lambda a, b: a),
    Step("relu({a})",                lambda a, b: fn.relu(a),       lambda a, b: a),
    Step("leaky_relu({a})",          lambda a, b: fn.leaky_relu(a), lambda a, b: a),
    Step("maximum({a}, {b})",        lambda a, b: fn.maximum(a, b), lambda a, b: a - b),
    Step("minimum({a}, {b})",        lambda a, b: fn.minimum(a, b), lambda a, b: a - b),
    Step("where({a} > {b}, sin({a}), 2 * {b})",
         lambda a, b: fn.where(a > b, fn.sin(a), 2 * b), lambda a, b: a - b),
    Step("where(({a} >= 0) & ({b} <= 1), {b}, -{a})",
         lambda a, b: fn.where((a >= 0) & (b <= 1), b, -a), lambda a, b: min(abs(a), abs(b - 1))),
    Step("where(({a} < 0) | ({b} == 1), {a}, 0.5)",
         lambda a, b: fn.where((a < 0) | (b == 1), a, 0.5), lambda a, b: min(abs(a), abs(b - 1))),
)
# fmt: on


@dataclass(frozen=True, repr=False)
class Program:
    """A function of `len(inputs)` numbers or Values: call `program(xs)` or `program(*xs)`.

    It is smooth and of modest size at `inputs`. Elsewhere it is defined, but may have kinks.
    It never branches on a Value, so it can be compiled. Its repr is its source code.
    """

    inputs: tuple[float, ...]
    lines: tuple[tuple[Step, int, int], ...]

    def __call__(self, *xs: Any) -> Any:
        results = list(xs[0] if len(xs) == 1 and getattr(xs[0], "ndim", _is_list(xs[0])) else xs)
        if len(results) != len(self.inputs):
            raise ValueError(f"this program takes {len(self.inputs)} inputs, got {len(results)}")
        for step, a, b in self.lines:
            results.append(step.run(results[a], results[b]))
        return results[-1]

    def __repr__(self) -> str:
        names = [f"x{i}" for i in range(len(self.inputs))]
        defaults = ", ".join(f"{name}={x}" for name, x in zip(names, self.inputs, strict=True))
        source = [f"def program({defaults}):"]
        for i, (step, a, b) in enumerate(self.lines):
            source.append(f"    t{i} = {step.text.format(a=names[a], b=names[b])}")
            names.append(f"t{i}")
        return "\n".join([*source, f"    return {names[-1]}"])

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))  # hypothesis would otherwise list the fields


def _is_list(x: Any) -> bool:
    return isinstance(x, (list, tuple))


def expressions() -> st.SearchStrategy[Program]:
    """A hypothesis strategy of random differentiable programs, with shared nodes.

    Call one as `program(xs)` or `program(*xs)`, on numbers or Values. `program.inputs` is a
    point where it is smooth. Every input and every step leads to the result.

    >>> from hypothesis import given, settings
    >>> @settings(max_examples=5, database=None, deadline=None, derandomize=True)
    ... @given(expressions())
    ... def test_backward(program):
    ...     assert gradcheck(program, *program.inputs).ok
    >>> test_backward()
    """
    inputs = st.lists(st.integers(-200, 200).map(lambda n: n / 100), min_size=1, max_size=4)
    line = st.tuples(st.sampled_from(STEPS), st.integers(0, 7), st.integers(0, 7))
    return st.builds(_assemble, inputs, st.lists(line, min_size=1, max_size=12))


def _assemble(inputs: list[float], wishes: list[tuple[Step, int, int]]) -> Program:
    """Any wish that would misbehave becomes a sum, so that no example is thrown away."""
    results, lines, unused = list(inputs), [], set(range(len(inputs)))
    add, products = STEPS[0], 0

    def append(step: Step, a: int, b: int) -> None:
        unused.difference_update([a, b] if "{b}" in step.text else [a])
        unused.add(len(results))
        lines.append((step, a, b))
        results.append(step.run(results[a], results[b]))

    for step, *steps_back in wishes:
        a, b = ((-1 - back) % len(results) for back in steps_back)
        at = results[a], results[b]
        too_large = abs(step.run(*at)) > LARGEST or (step.grows and products == MOST_PRODUCTS)
        if too_large or abs(step.kink(*at)) < MARGIN:
            step = add
        products += step.grows
        append(step, a, b)
    while len(unused) > 1:
        append(add, *sorted(unused)[-2:])
    return Program(tuple(inputs), tuple(lines))
