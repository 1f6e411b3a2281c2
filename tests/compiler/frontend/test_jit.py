import math
import random
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import least_squares, minimize, rosen, rosen_der, rosen_hess

import micrograd_nn as mn
from micrograd_nn.compiler.llvm import machine
from micrograd_nn.compiler.schedule import straight
from micrograd_nn.testing import expressions

GAIN = 2.0


def rosenbrock(x):
    return sum(100 * (b - a**2) ** 2 + (1 - a) ** 2 for a, b in zip(x, x[1:], strict=False))


@pytest.fixture(params=["straight", "loops"])
def route(request, monkeypatch, plans):
    if request.param == "loops":
        monkeypatch.setattr(straight, "LIMIT", 0)
    yield
    kernels = {step[0][0].__module__ for plan in plans for step in plan.steps}
    assert kernels and (request.param == "straight" or straight.__name__ not in kernels)


@settings(max_examples=40)
@given(expressions(), st.randoms(use_true_random=False))
def test_random_programs_at_points_that_were_not_traced(route, program, rng):
    for f in program, mn.grad(program), mn.hessian(program):
        compiled = mn.jit(f)
        compiled(program.inputs)
        point = [x + rng.uniform(-0.5, 0.5) + 0.0123 * i for i, x in enumerate(program.inputs, 1)]
        np.testing.assert_allclose(compiled(point), f(point), rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("n", [2, 3, 5, 8, 17, 100, 1500])
def test_rosenbrock_of_any_length_against_scipy(route, n):
    f, x = mn.jit(mn.value_and_grad(rosenbrock)), np.random.default_rng(n).normal(size=n)
    f(np.zeros(4))
    value, gradient = f(x)
    assert value == pytest.approx(rosen(x), rel=1e-12)
    np.testing.assert_allclose(gradient, rosen_der(x), rtol=1e-10)


def test_it_drops_into_scipy():
    hessian = mn.jit(mn.hessian(rosenbrock))
    np.testing.assert_allclose(hessian([1, 2, 3]), rosen_hess(np.array([1.0, 2, 3])))
    f = mn.jit(mn.value_and_grad(rosenbrock))
    found = minimize(f, np.zeros(6), jac=True, hess=hessian, method="trust-ncg")
    np.testing.assert_allclose(found.x, 1, atol=1e-3)

    def misfit(p, ts, ys):
        return [p[0] * mn.exp(-p[1] * t) - y for t, y in zip(ts, ys, strict=True)]

    ts = np.linspace(0, 2, 9)
    data = ts, 3 * np.exp(-0.7 * ts)
    found = least_squares(mn.jit(misfit), [1, 1], mn.jit(mn.jacobian(misfit)), args=data)
    np.testing.assert_allclose(found.x, [3, 0.7])


def test_it_composes_from_the_inside_too():
    cube = mn.jit(lambda x: x**3)
    assert (mn.grad(cube)(2.0), mn.jit(lambda x: cube(x) + 1)(2.0)) == (12, 9)
    x = mn.Value(2)
    cube(x).backward()
    assert x.grad == 12


def test_forms_of_arguments_and_results():
    f = mn.jit(lambda x, y, scale=1: {"sum": x[0] + y * scale, "pair": (x[1], [y, 7])})
    for x in [1, 2], (1.0, 2.0), np.array([1, 2], ">i2"), np.array([1.0, 0, 2])[::2]:
        result = f(x, np.float32(3), scale=2)
        assert (result["sum"], result["pair"][0], result["pair"][1]) == (7, 2, [3, 7])
    repeat = mn.jit(lambda x, n: sum(x**k for k in range(n)))
    assert [repeat(2.0, n) for n in (3, 4, 3)] == [7, 15, 7]


@pytest.mark.parametrize("bad", ["1", None, [1, "a"], np.array([1j]), [[1], [1, 2]]])
def test_bad_arguments_are_refused(bad):
    with pytest.raises((TypeError, ValueError)):
        mn.jit(lambda x: mn.sin(x[0]) + mn.sin(x[-1]))(bad)


def test_results_are_never_overwritten_and_threads_are_safe():
    f = mn.jit(mn.grad(rosenbrock))
    points = np.random.default_rng(0).normal(size=(2000, 30))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(f, points))
    np.testing.assert_allclose(results, [rosen_der(x) for x in points], rtol=1e-9)


def test_a_branch_not_taken_passes_nothing_back(route):
    for f in lambda x: mn.sqrt(mn.relu(x)), lambda x: mn.where(x > 0, mn.sqrt(x), 0):
        slope = mn.jit(mn.grad(f))
        assert (slope(4.0), slope(-1.0)) == (0.25, 0)


def test_what_the_function_uses_is_never_stale(monkeypatch):
    w, offset, table, array = mn.Value(1), 0.0, {"k": [1.0]}, np.ones(2)
    config = SimpleNamespace(scale=1.0)

    def inner(x):
        return x * GAIN

    def f(x):
        return (inner(x) * w + offset) * table["k"][0] * array[1] * config.scale

    compiled = mn.jit(f)
    assert compiled(1.0) == 2
    w.data = 3
    assert compiled(1.0) == 6
    offset = 1.0
    assert compiled(1.0) == 7
    monkeypatch.setitem(globals(), "GAIN", 3.0)
    assert compiled(1.0) == 10
    table["k"][0] = 2.0
    assert compiled(1.0) == 20
    array[1] = 2
    assert compiled(1.0) == 40
    config.scale = 2.0
    assert compiled(1.0) == 80
    w = mn.Value(0)
    assert compiled(1.0) == 8


def hand_made(x):
    return mn.Value(1.0, (x,), "mine")


@pytest.mark.parametrize(
    "f, fix",
    [
        (lambda x: x if x > 0 else -x, "mn.where"),
        (lambda x: sorted([x, 2 * x])[0], "mn.minimum"),
        (lambda x: x * round(x, 2), "mn's functions"),
        (lambda x: math.exp(mn.Value(x)), "mn's functions"),
        (lambda x: x * random.random(), "random number"),
        (lambda x: x * np.random.rand(), "random number"),
        (lambda x: x * np.random.default_rng().random(), "random number"),
        (lambda x: x * time.perf_counter(), "clock"),
        (hand_made, "mn.primitive"),
    ],
)
def test_what_cannot_be_traced_names_the_line_and_the_fix(f, fix):
    line = f.__code__.co_firstlineno + (f is hand_made)
    with pytest.raises(mn.TraceError, match=rf"test_jit.py, line {line}\b.*{fix}"):
        mn.jit(f)(1.0)


def test_an_error_inside_a_primitive_reaches_the_caller():
    def picky(x):
        if x < 0:
            raise KeyError("negative")
        return x

    f = mn.jit(mn.primitive("picky", picky, lambda out, x: (1,)))
    assert f(1.0) == 1
    with pytest.raises(KeyError, match="negative"):
        f(-1.0)
    assert f(2.0) == 2


def test_a_graph_past_the_limit_is_refused(monkeypatch):
    def endless(x):
        while True:
            x = x + 1

    monkeypatch.setattr("micrograd_nn.graph.tape.MAX_OPERATIONS", 1000)
    with pytest.raises(mn.TraceError, match="past 1,000 operations"):
        mn.jit(endless)(0.0)


def test_a_large_graph_with_no_structure():
    def tangle(xs):
        rng, nodes = random.Random(0), list(xs)
        steps = [
            lambda a, b: mn.sin(a) + b,
            lambda a, b: mn.tanh(a * b),
            lambda a, b: 0.5 * (a - b),
        ]
        for _ in range(8000):
            nodes.append(rng.choice(steps)(rng.choice(nodes[-20:]), rng.choice(nodes)))
        return nodes[-50:]

    f = mn.jit(tangle)
    f([0.0, 0.0, 0.0])
    np.testing.assert_allclose(f([0.3, -1.2, 2.0]), tangle([0.3, -1.2, 2.0]), atol=1e-9)


def test_without_llvmlite_everything_runs_eagerly_and_says_so(monkeypatch):
    def missing():
        raise machine.NoCompiler("llvmlite is not installed.")

    monkeypatch.setattr(machine, "host", missing)
    f = mn.jit(mn.value_and_grad(rosenbrock))
    with pytest.warns(UserWarning, match="llvmlite"):
        assert f([0, 0])[0] == 1
    assert f([1, 2])[1].tolist() == [-400, 200]
    with pytest.warns(UserWarning, match="llvmlite") as heard:
        mn.fit(mn.Neuron(1), [1, 2], [1, 2], loss="mse", optimizer="sgd", epochs=2, verbose=False)
    assert len(heard) == 1
