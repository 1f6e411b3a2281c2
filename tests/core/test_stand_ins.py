"""Inside grad and jit, Values stand in for floats. Code must mean the same on both."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import micrograd_nn as mn

SERIES = pd.Series([0.5, 1.5, 4.0], index=[7, 3, 5])
FRAME = pd.DataFrame({"a": [1.0, 2.0, 4.0], "b": [0.5, -1.0, 3.0]})


def copied_into(x):
    buffer = np.zeros_like(x)
    np.copyto(buffer, x * x, where=[True, False, True])
    return buffer


PROGRAMS = {
    "deepcopy": lambda x: copy.deepcopy({"x": x})["x"] * x,
    "copy of a result": lambda x: copy.copy(x[0] * x[1]) * x,
    "equal to the largest": lambda x: (x[1] == np.max(x)) * x,
    "equal results": lambda x: (x[0] * 2 == x[0] + x[0]) * x,
    "series std": lambda x: (x[0] * SERIES - x[1]).std(ddof=1) + np.exp(SERIES * x[0]).var(ddof=0),
    "series np.std": lambda x: np.std(x[0] * SERIES) + (x[0] * SERIES).values.std(),
    "series where": lambda x: np.where(SERIES > 1, x[0] * SERIES, 0.0).std(),
    "series mean": lambda x: np.mean((SERIES * x[0] + x[1] - SERIES**2) ** 2),
    "series label": lambda x: (x[0] * SERIES)[3] * np.cumsum(x[1] * SERIES)[5],
    "series clip": lambda x: np.clip(x[0] * SERIES, 0.0, 1.0).copy()[7],
    "series mask": lambda x: (x[0] * SERIES)[SERIES > 1][5] + sum(x[1] * SERIES),
    "reordered series": lambda x: (x[0] * SERIES.set_axis([2, 0, 1]))[0],
    "frame column": lambda x: (x[0] * FRAME)["b"][2],
    "frame mean": lambda x: (x[0] * FRAME).mean(axis=0) ** 2,
    "frame max": lambda x: (x[0] * FRAME).max(axis=1) + np.max(x[1] * FRAME),
    "frame product": lambda x: ((x[0] * FRAME.set_axis([2, 0, 1])) @ x[1:])[0],
    "real": lambda x: np.real(x) * x.real + np.real(x[0]),
    "number's methods": lambda x: (x @ x).T.copy().astype(float).clip(0, 9).item(),
    "number's shape": lambda x: (x @ x).reshape(1, 1) + (x @ x).flatten() * (x @ x).size,
    "insert": lambda x: np.insert(np.ones((3, 2)), 0, x, axis=1) ** 2,
    "copyto": copied_into,
    "sum where": lambda x: np.sum(x * x, where=x > 0.5),
    "multi_dot": lambda x: np.linalg.multi_dot([x, np.outer(x, x), x]),
    "plain arctan2": lambda x: np.arctan2(np.asarray(x), 2.0) + np.hypot(np.asarray(x), 2.0),
    "scipy": lambda x: special.betaln(x, 2.0) + special.xlog1py(x, x),
    "mn names": lambda x: mn.abs(x - 0.5) + mn.square(x) + mn.power(x, x),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_slopes_are_those_of_the_code_on_floats(name):
    def f(x):
        return np.sum(PROGRAMS[name](x))

    compiled = mn.jit(mn.grad(f))
    for x in np.array([[0.3, 0.9, 0.6], [0.8, 0.2, 0.4]]):
        slopes = [(f(x + h) - f(x - h)) / 2e-6 for h in np.eye(3) * 1e-6]
        np.testing.assert_allclose([mn.grad(f)(x), compiled(x)], [slopes] * 2, atol=1e-6)


def test_a_compiled_copy_follows_its_original():
    w = mn.Value(2.0)
    f = mn.jit(lambda x: copy.deepcopy(x + 1) * copy.deepcopy(x) * copy.deepcopy(w))
    assert (f(1.0), f(2.0)) == (4, 12)
    w.data = 3.0
    assert f(2.0) == 18


def test_values_from_outside_keep_their_identity_and_their_copies_are_cut_loose():
    a, b = mn.Value(2.0), mn.Value(2.0)
    mn.grad(lambda x: x * x * copy.deepcopy(a) * b * (a not in [b]))(1.0).backward()
    assert (a.grad, b.grad) == (0, 4)


def test_pickling_an_argument_would_lose_its_slope():
    with pytest.raises(TypeError, match="pickled inside grad"):
        mn.grad(lambda x: pickle.loads(pickle.dumps(x)))(1.0)


GAP = pd.Series([1.0, np.nan, 2.0])


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda w: w * SERIES - SERIES.sort_index(), "different labels"),
        (lambda w: (w * SERIES) @ SERIES.sort_index(), "different labels"),
        (lambda w: (w * SERIES).dot(SERIES.sort_index()), "different labels"),
        (lambda w: (w * GAP).mean(), "skip the nan"),
        (lambda w: (GAP * w).sum(), "skip the nan"),
        (lambda w: np.max(GAP + w), "skip the nan"),
        (lambda w: (w * SERIES).std(), "ddof"),
        (lambda w: (w * FRAME).mean(), "axis"),
        (lambda w: sum(w * FRAME), "names of its columns"),
    ],
)
def test_where_pandas_and_numpy_differ_is_an_error(f, message):
    with pytest.raises(ValueError, match=message):
        mn.grad(f)(2.0)


def test_a_series_of_values_is_assigned_by_label():
    s = mn.Value(2.0) * SERIES
    s[3] = 0
    s += 1
    assert s.values.data.tolist() == [2, 1, 9]


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (special.logsumexp, r"mn\.logsumexp"),
        (special.log_softmax, r"mn\.logsumexp"),
        (lambda x: stats.norm.logpdf(x), "Write the formula"),
        (lambda x: stats.norm.logpdf(1.0, x[0], x[1]), "Write the formula"),
    ],
)
def test_scipys_errors_name_the_replacement(f, message):
    with pytest.raises(TypeError, match=message):
        mn.grad(lambda x: np.sum(f(x)))(np.ones(2))


@pytest.mark.parametrize(("extreme", "sign"), [(np.max, 1), (np.min, -1)])
def test_all_ties_share_alike(extreme, sign):
    x, thirds = sign * np.array([2.0, 2.0, 1.0, 2.0]), [1 / 3, 1 / 3, 0, 1 / 3]
    values = mn.array(x)
    extreme(values).backward()
    found = [values.grad, mn.grad(extreme)(x), mn.jit(mn.grad(lambda x: extreme(x)))(x)]
    np.testing.assert_allclose(found, [thirds] * 3)
    assert np.isnan(extreme(mn.array([1.0, np.nan, 3.0])).data)


def test_a_number_written_behind_an_arrays_back_is_a_constant():
    x = mn.array([1.0, 2.0])
    np.asarray(x)[0] = 3
    np.testing.assert_allclose(np.exp(x).data, np.exp([3, 2]))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.exp(np.array([x[0], 1.0])).sum(),
        lambda x: special.expit(np.asarray(x)).sum(),
        lambda x: np.zeros(2).__setitem__(0, x[0]),
    ],
)
def test_errors_on_plain_arrays_name_the_way_out(f):
    for run in mn.grad(f), mn.jit(f):
        with pytest.raises(TypeError, match=r"mn\.array"):
            run(np.ones(2))


def test_a_series_as_the_argument_keeps_its_labels():
    slopes = [((SERIES + h).std() - (SERIES - h).std()) / 2e-6 for h in np.eye(3) * 1e-6]
    np.testing.assert_allclose(
        mn.grad(lambda s: s.std(ddof=1) + s[3] - s.values[1])(SERIES), slopes, atol=1e-6
    )


def test_a_masked_argument_is_refused():
    with pytest.raises(TypeError, match="MaskedArray"):
        mn.grad(np.sum)(np.ma.array([1.0, 2.0], mask=[False, True]))
