"""`vmap` against a Python loop, and its derivatives against formulas."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import micrograd_nn as mn
from micrograd_nn.compiler.frontend import vmap
from micrograd_nn.compiler.frontend.batch_tape import ELEMENTS, WHOLE, BatchTape
from micrograd_nn.compiler.frontend.row_program import RowProgram
from micrograd_nn.core import containers
from micrograd_nn.graph import tape
from micrograd_nn.testing import expressions


def data(rows, width=3):
    rng = np.random.default_rng(rows)
    return rng.normal(size=width), rng.normal(size=(rows, width)), rng.integers(0, 2, rows)


def same(found, expected):
    pairs = zip(containers.leaves([found]), containers.leaves([expected]), strict=True)
    for (path, a), (other, b) in pairs:
        assert path == other and np.shape(a) == np.shape(b)
        np.testing.assert_allclose(a, b, rtol=1e-8, atol=1e-10)


@pytest.fixture(autouse=True)
def by_rows_however_few(monkeypatch):
    monkeypatch.setattr(vmap, "_WORTH_A_PASS", 0)


@pytest.fixture
def no_unrolling(monkeypatch):
    """Arrays may stay whole, or go by rows."""

    def unroll(self, sources=None, rows=0, real=BatchTape.unroll):
        if sources not in ([WHOLE], [ELEMENTS]):
            pytest.fail("it was unrolled")
        real(self, sources)

    monkeypatch.setattr(BatchTape, "unroll", unroll)


def test_it_is_a_loop_that_stacks():
    w, X, y = data(4)
    same(mn.vmap(np.dot, (None, 0))(w, X), X @ w)
    same(
        mn.vmap(lambda x, k: {"a": (x * k, [k, 1])})(X, k=y),
        {"a": (X * y[:, None], np.c_[y, y**0])},
    )
    same(mn.vmap(lambda row: row["x"].sum() + row["y"])({"x": X, "y": y}), X.sum(1) + y)
    same(mn.vmap(sum)(pd.DataFrame(X)), X.sum(1))
    v = mn.Value(2.0)
    mn.vmap(lambda x: v * x)([1, 2, 3]).sum().backward()
    assert v.grad == 6


@pytest.mark.parametrize("wrap", [lambda f: f, mn.jit])
def test_a_list_of_arrays_is_mapped_array_by_array(wrap):
    a, b = np.array([1.0, 2.0, 3.0]), np.array([10.0, 20.0, 30.0])
    same(wrap(mn.vmap(lambda d: d[0] + d[1]))([a, b]), a + b)
    same(wrap(mn.vmap(lambda d: d[0]["w"] - d[1][0]))([{"w": a}, [b]]), a - b)
    same(wrap(mn.vmap(lambda row: row[0] + row[1]))([[1.0, 2.0], [3.0, 4.0]]), np.array([3, 7]))


@pytest.mark.parametrize(
    "axes, arguments, cause",
    [
        (0, (np.ones(2), np.ones(3)), r"same number of rows.*\[2, 3\]"),
        (0, (1.0, np.ones(3)), "put None in in_axes"),
        (1, (np.ones(2), np.ones(2)), "0 or None"),
        ((0,), (np.ones(2), np.ones(2)), "1 entries.*2 arguments"),
        (None, (1.0, 2.0), "at least 1"),
        (0, ([], []), "at least 1"),
    ],
)
def test_bad_arguments_are_named(axes, arguments, cause):
    for wrap in (lambda f: f), mn.jit:
        with pytest.raises(ValueError, match=cause):
            wrap(mn.vmap(lambda a, b: a + b, axes))(*arguments)


def logistic(w, X, y):
    def one(x, target):
        return mn.softplus(z := mn.dot(w, x)) - target * z

    return mn.vmap(one)(X, y).mean()


@pytest.mark.parametrize("rows", [1, 5, 33, 1001, 100_003])
def test_a_logistic_loss_against_its_formulas(rows, no_unrolling, monkeypatch):
    monkeypatch.setattr(tape, "MAX_OPERATIONS", 2000)
    slope, curve = mn.jit(mn.grad(logistic)), mn.jit(mn.hessian(logistic))
    for scale in 1, -2:
        w, X, y = data(rows)
        X = np.asfortranarray(X * scale)
        p = expit(X @ w)
        same(slope(w, X, y), X.T @ (p - y) / rows)
        same(curve(w, X, y), X.T * (p * (1 - p)) @ X / rows)


def test_a_jacobian_at_many_points_from_outside(no_unrolling):
    ts = np.linspace(0, 1, 300_000)
    slopes = mn.jit(mn.jacobian(lambda p: mn.vmap(lambda t: p[0] * mn.exp(-p[1] * t))(ts) - ts))
    for _ in range(2):
        same(slopes([2.0, 3.0]), np.c_[np.exp(-3 * ts), -2 * ts * np.exp(-3 * ts)])
        ts *= 2


def test_memory_for_a_sum_does_not_grow_with_the_rows():
    w, X, y = data(2_000_000)
    y = y.astype(float)
    mn.jit(mn.grad(logistic))(w, X[:5000], y[:5000])
    tracemalloc.start()
    mn.jit(mn.grad(logistic))(w, X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < y.nbytes / 3


def by_row(w, X):
    return mn.vmap(lambda x: mn.tanh(mn.dot(w, x)))(X)


def in_place(w, X, y):
    misfit = X @ w
    misfit -= y
    return np.mean(misfit**2)


KEPT_BY_ROW = {
    "Python's sum": lambda w, X, y: sum(by_row(w, X), 1.0) * sum(X * w)[1],
    "a transpose": lambda w, X, y: np.sum((X.T @ by_row(w, X)) ** 2) + np.dot(X.T, X * w)[0, 1],
    "in place": in_place,
    "arithmetic": lambda w, X, y: ((by_row(w, X) - y) ** 2).mean() + w[0] ** 2,
    "two passes": lambda w, X, y: np.sum((by_row(w, X) - np.mean(by_row(w, X))) ** 2),
    "by column": lambda w, X, y: np.sum(mn.vmap(lambda x: x * w)(X).mean(axis=0) ** 2),
    "no vmap": lambda w, X, y: np.mean(np.where(y > 0, np.exp(X @ w / 9), mn.relu(X[:, 0] * w[1]))),
    "a product": lambda w, X, y: mn.log(by_row(w, X) @ by_row(2 * w, X) + 1),
    "a softmax": lambda w, X, y: mn.softmax(X * w, axis=1)[:, 0].sum(),
    "along rows": lambda w, X, y: (X * w - (X * w).max(axis=1, keepdims=True)).sum(),
    "a look-up": lambda w, X, y: mn.vmap(lambda x, i: mn.take(w, i) ** 2 * x[0])(X, y).sum(),
    "no row used": lambda w, X, y: mn.vmap(lambda x: w[0] ** 2)(X).sum(),
    "a branch": lambda w, X, y: mn.vmap(lambda x: mn.sqrt(mn.relu(x[0] + w[0])))(X).sum(),
    "each row's gradient": lambda w, X, y: np.sum(
        mn.vmap(mn.grad(lambda v, x: mn.sin(v @ x)), (None, 0))(w, X) ** 2
    ),
    "nested": lambda w, X, y: mn.vmap(lambda x: mn.vmap(mn.sin)(x * w).sum())(X).sum(),
}


def counting(w, X, y):
    seen = []
    return mn.vmap(lambda x: seen.append(0) or len(seen) * w[0] ** 2 * x[0])(X).sum()


def noisy(w, X, y):
    rng = np.random.default_rng(0)
    return mn.vmap(lambda x: rng.random() * w[0] ** 2 * x[0])(X).sum()


def enumerated(w, X, y):
    places = iter(range(len(X)))
    return mn.vmap(lambda x: next(places) * w[0] ** 2)(X).sum()


def aliased(w, X, y):
    column = (Z := X * w)[:, 0]
    Z *= 2
    return np.sum(column**2)


UNROLLED = {
    "an iterator": enumerated,
    "a view of what changes": aliased,
    "one row": lambda w, X, y: by_row(w, X)[3],
    "the largest": lambda w, X, y: np.max(by_row(w, X)),
    "a list": lambda w, X, y: sum(list(by_row(w, X))[::2]) + sum(v * v for v in by_row(w, X)),
    "zipped": lambda w, X, y: sum(map(mn.logsumexp, map(list, [by_row(w, X)]))),
    "columns": lambda w, X, y: mn.sin((X * w).T[1]).sum() + (w @ X.T)[0],
    "neighbours": lambda w, X, y: np.sum(by_row(w, X)[1:] * y[:-1]),
    "all the rows in each": lambda w, X, y: mn.vmap(lambda x: (X * w).sum() * x[0])(X[:3]).sum(),
    "a count": counting,
    "a seeded generator": noisy,
}


@pytest.mark.parametrize("name", KEPT_BY_ROW | UNROLLED)
@pytest.mark.parametrize("rows", [6, 340])
def test_it_equals_plain_python(name, rows, request):
    if name in KEPT_BY_ROW and rows > 6:
        request.getfixturevalue("no_unrolling")
    f, (w, X, y) = (KEPT_BY_ROW | UNROLLED)[name], data(rows)
    for g in [mn.value_and_grad(f), mn.hessian(f)][: 1 + (rows == 6 or name in KEPT_BY_ROW)]:
        compiled = mn.jit(g)
        compiled(w, X, y)
        with np.errstate(all="ignore"):
            expected = g(w / 2, X[::-1], 1 - y)
        same(compiled(w / 2, X[::-1], 1 - y), expected)


@settings(max_examples=20)
@given(expressions(), st.lists(st.integers(0, 3), min_size=4, max_size=4), st.integers(1, 40))
def test_random_programs(no_unrolling, program, kinds, rows):
    def one(w, x):
        choices = [(p, p * (1 + v / 9), p + v / 9, v) for p, v in zip(w, x, strict=True)]
        return mn.tanh(program([c[k] for c, k in zip(choices, kinds, strict=False)]))

    def total(w, X):
        return mn.sin(mn.vmap(one, (None, 0))(w, X).mean())

    w, X, _ = data(rows, len(program.inputs))
    for f in mn.jacobian(mn.vmap(one, (None, 0))), mn.value_and_grad(total), mn.hessian(total):
        compiled = mn.jit(f)
        for point in (w, X), (w / 2, -X):
            same(compiled(*point), f(*point))


def test_a_second_derivative_that_rests_on_zero_times_infinity_is_not_passed_off_as_zero():
    def f(w, X):
        return mn.vmap(lambda x: x * mn.sqrt(w * w) ** 2)(X).sum()

    assert not np.isfinite(curve := mn.jit(mn.hessian(f))(0.0, np.ones(3))) or curve == 6


def test_too_many_rows_to_unroll_are_refused_at_once():
    with pytest.raises(mn.TraceError, match=r"test_vmap.py.*over 1,000,000 operations.*mn.vmap"):
        mn.jit(lambda xs: sum(x * x for x in xs))(np.ones(2_000_000))
    with pytest.raises(mn.TraceError, match=r"one by one.*\.sum\(\)"):
        mn.jit(lambda w, X, y: max(by_row(w, X)))(*data(300_000))


def test_only_the_real_call_unrolls_a_tiny_vmap(spot_checks, monkeypatch):
    """The check on a few rows must try the kind of code that all the rows will run on."""
    monkeypatch.setattr(vmap, "_WORTH_A_PASS", 1500)
    passes, schedule = [], RowProgram.schedule
    monkeypatch.setattr(RowProgram, "schedule", lambda *args: passes.append(1) or schedule(*args))
    for rows, expected in (5, 0), (100_000, 2):
        mn.jit(mn.grad(logistic))(*data(rows))
        assert len(passes) == expected


def test_python_s_sum_of_small_integers_wraps_around():
    pixels = np.full((1000, 2), 3, np.uint8)
    same(mn.jit(lambda X: sum(X))(pixels), np.full(2, 3000 % 256))
