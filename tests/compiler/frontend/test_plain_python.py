"""Machine code gives what plain Python gives, with no spot check to help it."""

import argparse
import logging
import math
import sys
import threading
from contextlib import nullcontext
from copy import deepcopy
from functools import lru_cache, partial

import numpy as np
import pandas as pd
import pytest

import micrograd_nn as mn


def test_an_optimizer_that_the_function_makes_starts_afresh(plain_runs):
    def descend(start):
        w, optimizer = mn.Value(start), mn.optimizers.SGD(0.1, momentum=0.9)
        for _ in range(2):
            w.grad = 0
            (w * w).backward()
            optimizer.step([w])
        return w.data

    compiled = mn.jit(descend)
    assert [compiled(1.0), compiled(1.0)] == pytest.approx([0.46, 0.46]) and not plain_runs


@pytest.mark.parametrize("twin, carried", [(deepcopy, 5), (mn.Value.detach, 0)])
def test_a_copy_is_a_leaf_of_its_own(twin, carried, plain_runs):
    w = mn.Value(3.0)
    w.grad = 5.0

    def slope(x):
        c = twin(w)
        (c * c * x).backward()
        return c.grad

    assert mn.jit(slope)(1.0) == slope(1.0) == 6 + carried and w.grad == 5 and not plain_runs


def test_clipping_a_result_leaves_the_gradient_of_the_recorded_pass(plain_runs):
    w = mn.Value(3.0)

    def slope(x):
        p = mn.sigmoid(w * x)
        p.data = np.clip(p.data, 0.1, 0.9)
        w.grad = 0
        (-mn.log(p)).backward()
        return w.grad

    s = 1 / (1 + math.exp(-3))
    assert [mn.jit(slope)(1.0), slope(1.0)] == pytest.approx([-s * (1 - s) / 0.9] * 2)
    assert not plain_runs


def test_masks_are_added_as_numpy_adds_them():
    x = np.array([1.0, -2, 3, -1, 2])
    assert mn.jit(lambda x: (np.diff(x > 0).sum(), (x > 0) @ (x > 0)))(x) == (4, True)


@pytest.mark.parametrize("size", [3, 40])
def test_code_may_ask_for_a_dtype(size):
    scale = mn.jit(lambda x: x / 255 if x.dtype == np.uint8 else x)
    with pytest.warns(UserWarning, match="dtype") if size == 3 else nullcontext():
        for level, kind, expected in (0, np.uint8, 0), (51, np.uint8, 0.2), (51, float, 51):
            assert (scale(np.full((size, size), level, kind)) == expected).all()


@pytest.mark.parametrize("size", [1, 2000])
@pytest.mark.parametrize(
    "f, kind, usual, unusual",
    [
        (lambda a, b: a - b, np.uint8, (5, 3), (3, 5)),
        (lambda a, b: (a * b) / 2, np.int8, (5, 3), (100, 3)),
        (lambda a, b: (a // b - 3) * 0.5, np.uint8, (9, 2), (3, 2)),
        (lambda a, b: np.maximum(a, b) + 100, np.int8, (5, 3), (3, 50)),
        (lambda a, b: a - b, np.int64, (5, 3), (17 * 10**17 + 100, 17 * 10**17)),
        (lambda a, b: a == b, np.int64, (5, 3), (2**60 + 1, 2**60)),
    ],
)
def test_integers_that_leave_their_range(f, kind, usual, unusual, size, plain_runs):
    compiled = mn.jit(f)
    for numbers, runs in (usual, 0), (unusual, 1), (usual, 1):
        arrays = [np.full(size, x, kind) for x in numbers]
        np.testing.assert_array_equal(compiled(*arrays), f(*arrays))
        assert len(plain_runs) == runs


def test_pythons_integers_grow():
    f = mn.jit(lambda n: (n * n + 1) % 10)
    assert [f(3), f(10**9), f(10**400)] == [0, 1, 1]


def or_zero(f):
    def safely(x):
        try:
            return f(x)
        except Exception:
            return 0

    return safely


RAISING = [
    lambda x: 1 / x,
    lambda x: math.tanh(1 / x),
    lambda x: x**-2,
    lambda x: 7 % x,
    lambda x: 7 // x,
    lambda x: math.exp(math.log(x)) + 1,
    lambda x: 1 + 1 / (1 + math.exp(1000 - 500 * x)),
]


@pytest.mark.parametrize("f", RAISING)
def test_an_error_of_arithmetic_is_raised_or_handled(f, plain_runs):
    handled, bare = mn.jit(or_zero(f)), mn.jit(f)
    assert [handled(2.0), bare(2.0)] == pytest.approx([f(2.0)] * 2) and not plain_runs
    assert handled(0.0) == 0
    with pytest.raises((ArithmeticError, ValueError)):
        bare(0.0)
    rows = mn.jit(mn.vmap(or_zero(f)))
    assert [*rows([2.0, 2.0]), *rows([2.0, 0.0])] == pytest.approx([f(2.0)] * 3 + [0])


def test_a_library_that_passes_over_a_value_still_sees_its_nan():
    clean = mn.jit(lambda x: np.nan_to_num(np.asarray(x)))
    assert [clean(np.array([x, 1.0])).tolist() for x in (2.0, np.nan)] == [[2, 1], [0, 1]]
    with pytest.warns(UserWarning, match="plain Python"):
        gaps = mn.jit(lambda x: pd.isna(x).sum())
        assert [gaps(np.array([x, 1.0])) for x in (2.0, np.nan)] == [0, 1]


def test_a_step_that_divides_by_zero_leaves_its_weight():
    w = mn.Value(1.0)

    @mn.jit
    def step(x):
        w.grad = 0
        (w * x).backward()
        w.data -= w.grad / abs(w.grad)

    step(2.0)
    with pytest.raises(ZeroDivisionError):
        step(0.0)
    assert w.data == 0


@pytest.mark.parametrize(
    "f",
    [
        lambda x: abs(x) if isinstance(x, float) else x,
        lambda x: abs(x) if type(x) is float else x,
        lambda x: x if isinstance(2 * x, mn.Value) else abs(x),
        lambda x: x.data if hasattr(x, "data") else abs(x),
        lambda x: abs(getattr(x, "data", x)),
        lambda x: max(x, -x),
        lambda x: -min([x, -x]),
        lambda x: max((x, -x), key=lambda y: y**3),
        lambda x: math.sqrt(math.pow(x, 2)),
        lambda x: float(x) * (2 * int(x > 0) - 1),
        lambda x: np.array([x]).sum() * 0 + np.abs(x) + np.zeros(1, dtype=float)[0],
    ],
)
def test_a_traced_number_passes_for_a_float(f, plain_runs):
    compiled = mn.jit(f)
    assert [compiled(1.0), compiled(-2.0)] == [1, 2] and not plain_runs
    assert not {"max", "float", "isinstance"} & globals().keys() and math.sqrt.__self__ is math


def test_max_gives_the_very_value(plain_runs):
    scores = [mn.Value(1.0), mn.Value(2.0), mn.Value(2.0)]

    @mn.jit
    def step():
        (best := max(scores)).backward()
        best.data -= 0.75

    for _ in range(4):
        step()
    assert [(v.data, v.grad) for v in scores] == [(1, 0), (0.5, 2), (0.5, 2)] and not plain_runs


def test_code_may_ask_which_value_max_gave():
    w = mn.Value(1.0)

    def others(x):
        best = max(scores := [w * x, w * -2 * x])
        return sum(v.data for v in scores if v is not best)

    with pytest.warns(UserWarning, match="is not best"):
        assert list(map(mn.jit(others), [1.0, -1.0])) == [-2, -1]


def own_rate(ps):
    try:
        return ps[0].rate
    except AttributeError:
        return 1.0


class Param(mn.Value):
    lr = 1.0


class Model(mn.Module):
    def __init__(self):
        self.w, self.spare, self.more = mn.Value(1.0), None, []


def count_parameters(model):
    return len(model.parameters())


def with_scale():
    weights = mn.array([1.0])
    weights.scale = 1.0
    return weights


@lru_cache
def cached(key):
    return [1.0]


LATE_CHANGES = {
    "a subclass's attribute": (
        lambda: type("Own", (Param,), {"lr": 1.0})(1.0),
        lambda p: p.lr,
        lambda p: setattr(type(p), "lr", 2.0),
    ),
    "its instance's": (lambda: Param(1.0), lambda p: p.lr, lambda p: setattr(p, "lr", 2.0)),
    "one that was absent": (
        lambda: [mn.Value(1.0)],
        lambda ps: getattr(ps[0], "lr", 1.0),
        lambda ps: setattr(ps[0], "lr", 2.0),
    ),
    "one that was tried": (lambda: [mn.Value(1.0)], own_rate, lambda ps: setattr(ps[0], "rate", 2)),
    "an array's attribute": (with_scale, lambda w: w.scale, lambda w: setattr(w, "scale", 2.0)),
    "a partial's keywords": (
        lambda: partial(lambda k: k, k=1.0),
        lambda f: f(),
        lambda f: f.keywords.update(k=2.0),
    ),
    "a new Value": (Model, count_parameters, lambda m: setattr(m, "b", mn.Value(0))),
    "a Value for None": (Model, count_parameters, lambda m: setattr(m, "spare", mn.Value(0))),
    "a Value in a list": (Model, count_parameters, lambda m: m.more.append(mn.Value(0))),
    "a Namespace": (lambda: argparse.Namespace(k=1), lambda a: a.k, lambda a: setattr(a, "k", 2)),
    "a cached result": (object, lambda key: cached(key)[0], lambda key: cached(key).insert(0, 2.0)),
}


@pytest.mark.parametrize("make, read, change", LATE_CHANGES.values(), ids=LATE_CHANGES)
def test_a_change_after_a_thousand_calls_is_seen(make, read, change, plain_runs, traces):
    item = make()
    compiled = mn.jit(lambda x: x * read(item))
    assert {compiled(3.0) for _ in range(1000)} == {3} and len(traces) == 1
    change(item)
    assert compiled(3.0) == 6 and not plain_runs


def test_a_logger_compiles_for_as_long_as_it_is_silent(caplog, plain_runs):
    logger = logging.getLogger("steps")

    @mn.jit
    def f(x):
        logger.debug("called")
        return x + sys.float_info.epsilon

    assert f(0.0) == f(0.0) == 2**-52 and not plain_runs
    with caplog.at_level(logging.DEBUG), pytest.warns(UserWarning, match="logg"):
        f(0.0), f(0.0)
    assert caplog.messages == ["called"] * 2


def test_threads_lose_no_update():
    w = mn.Value(1.0)
    step = mn.jit(lambda x: (w * x).backward())

    def work():
        for _ in range(20_000):
            step(1.0)

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert w.grad == 80_000


def test_negative_indices(plain_runs):
    x = np.array([5.0, 1.0, 2.0])
    assert mn.jit(lambda x, i: (x[i - 1], x[np.argmax(x) - 1]))(x, 0) == (2, 2) and not plain_runs
