"""Backward passes written by hand on plain arrays, with and without the usual slips."""

import copy
import math
import random
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import networks
from support.networks import (
    SLIPS,
    STYLES,
    cached,
    columns,
    data,
    layer_loop,
    lists,
    rows,
    sigmoid,
)

import micrograd_nn as mn

UNNAMED = {(lists, "transpose")}  # found, but the indices of a list are not recorded


def slips_in(report):
    return [line for line in str(report).splitlines() if line.startswith("  Slip")]


@pytest.fixture
def no_hurry(monkeypatch):
    monkeypatch.setattr("micrograd_nn.checking.backprop.search.SECONDS", 60)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("style", STYLES)
def test_right_code_is_never_accused(style, seed):
    report = mn.check_backprop(*style(None, seed))
    assert (report.ok, report.wrong, report.missing, report.score) == (True, [], [], 1)
    assert not slips_in(report)


@pytest.mark.parametrize(
    ("style", "slip"),
    [(style, slip) for style in STYLES for slip in SLIPS if (style, slip) != (lists, "star")],
)
def test_each_slip_in_each_style(style, slip, request):
    if (style, slip) not in UNNAMED:
        request.getfixturevalue("no_hurry")
    report = mn.check_backprop(*style(slip))
    assert report.wrong and report.score < 1 and len(str(report).splitlines()) < 20
    assert all(SLIPS[slip].format(STYLES[style]) in line for line in slips_in(report))
    assert slips_in(report) or (style, slip) in UNNAMED


@pytest.mark.parametrize("style", [columns, cached])
@pytest.mark.parametrize(
    ("slip", "wrong"),
    [
        ("no derivative", ["dZ1", "dW1", "db1"]),
        ("wrong variable", ["dZ1", "dW1", "db1"]),
        ("transpose", ["dA1", "dZ1", "dW1", "db1"]),
    ],
)
def test_an_inner_array_is_blamed_for_what_follows(style, slip, wrong):
    report = mn.check_backprop(*style(slip))
    assert report.wrong == wrong and {"dZ2", "dW2", "db2"} <= set(report.right)
    assert f"Following from it: {', '.join(wrong[1:])}." in str(report) and report.score == 0.5


def network(backward, activation=np.tanh):
    """Squared error on one hidden layer. `backward` gives dZ from dA, Z and A."""

    def f(p, X, Y):
        Z = X @ p["W1"] + p["b1"]
        A = activation(Z)
        out = A @ p["W2"] + p["b2"]
        dout = (out - Y) / len(X)
        dA = dout @ p["W2"].T
        dZ = backward(dA, Z, A)
        grads = {"dW2": A.T @ dout, "db2": dout.sum(0), "dW1": X.T @ dZ, "db1": dZ.sum(0)}
        return np.sum((out - Y) ** 2) / 2 / len(X), grads

    W1, b1, W2, b2, X, Y = data(None)
    return f, {"W1": W1, "b1": b1, "W2": W2, "b2": b2}, X, Y


def tanh_backward(dA, Z, A):
    return dA * (1 - A * A)


@pytest.mark.parametrize(
    ("activation", "backward", "slip"),
    [
        (sigmoid, lambda dA, Z, A: dA * sigmoid(A) * (1 - sigmoid(A)), "sigmoid is applied twice"),
        (sigmoid, tanh_backward, "derivative of tanh is used for sigmoid"),
        (np.tanh, lambda dA, Z, A: dA * (Z > 0), "derivative of relu is used for tanh"),
        (sigmoid, lambda dA, Z, A: dA * A, "stands in for its own derivative"),
        (np.tanh, lambda dA, Z, A: 2 * dA * (1 - A * A), "factor 2 too many"),
        (np.tanh, lambda dA, Z, A: 1.37 * dA * (1 - A * A), "factor 1.37 does not belong"),
    ],
)
def test_other_slips(activation, backward, slip):
    report = mn.check_backprop(*network(backward, activation))
    assert report.first_wrong == "dZ" and slip in str(report)


@pytest.mark.parametrize(
    "backward",
    [lambda dA, Z, A: np.sin(dA) * (1.37 - A * A), lambda dA, Z, A: dA * np.cos(Z) + 0.01],
)
def test_no_slip_is_made_up(backward):
    report = mn.check_backprop(*network(backward))
    assert report.wrong == ["dZ", "dW1", "db1"] and not slips_in(report)


def test_no_activation_is_made_up():
    def line(p, xs, ys):
        (w, b), loss, dw, db = p, 0, 0, 0
        for x, y in zip(xs, ys, strict=True):
            miss = w * x + b - y
            loss, dw, db = loss + miss * miss, dw + 2 * miss * x, db + miss
        return loss, [dw, db]

    report = mn.check_backprop(line, [1, 0], [1, 2, 3], [2, 4, 7])
    assert report.wrong == ["db"] and slips_in(report) == ["  Slip: a factor 2 is missing."]


def test_two_slips_are_both_named():
    f, *rest = network(lambda dA, Z, A: dA)

    def twice(p, X, Y):
        loss, grads = f(p, X, Y)
        return loss, grads | {"dW2": -grads["dW2"]}

    text = str(mn.check_backprop(twice, *rest))
    assert "sign is flipped" in text and "tanh, is missing" in text


@pytest.mark.parametrize("seed", range(4))
def test_a_bias_sum_without_its_axis_after_a_softmax_comes_to_0(seed):
    report = mn.check_backprop(*cached("axis", seed))
    assert report.wrong == ["db2"] and "no axis" in str(report)


@pytest.mark.parametrize("tie", [np.greater, np.greater_equal])
def test_a_relu_on_a_tie_accuses_nobody(tie):
    f, p, X, Y = network(lambda dA, Z, A: dA * tie(Z, 0), lambda Z: np.maximum(Z, 0))
    X[0], p["b1"] = 0, np.zeros(4)
    assert mn.check_backprop(f, p, X, Y).ok
    lost = network(lambda dA, Z, A: dA, lambda Z: np.maximum(Z, 0))[0]
    assert "relu, is missing" in str(mn.check_backprop(lost, p, X, Y))


@pytest.mark.parametrize("slip", [None, "no derivative", "no penalty"])
def test_an_epsilon_in_the_loss_accuses_nobody_and_excuses_nothing(slip):
    report = mn.check_backprop(*cached(slip, seed=26))  # one probability is below 1e-6
    assert "scaled down" in str(report) and report.ok == (slip is None)
    assert slip is None or SLIPS[slip].format("relu") in str(report)


def test_an_l1_penalty_left_out():
    f, *rest = network(tanh_backward)

    def penalised(p, X, Y):
        loss, grads = f(p, X, Y)
        return loss + 1e-6 * np.sum(np.abs(p["W2"])), grads

    assert "left out: it lacks 1e-06 times their signs" in str(mn.check_backprop(penalised, *rest))


@pytest.mark.parametrize("scale", [0, 1e-3])
def test_small_weights_hide_nothing(scale):
    for backward, ok in [(tanh_backward, True), (lambda dA, Z, A: dA, False)]:
        f, p, X, Y = network(backward)
        report = mn.check_backprop(f, {name: scale * x for name, x in p.items()}, X, Y)
        assert report.ok == ok and ("tanh, is missing" in str(report)) != ok


@pytest.mark.parametrize(("factor", "verdict"), [(2, "right"), (1, "wrong")])
def test_code_that_cannot_be_followed_is_judged_by_its_results(factor, verdict):
    def f(w):
        hidden = float(repr(w))
        return hidden**2, factor * hidden

    report = mn.check_backprop(f, 0.7)
    assert report.verdict == verdict
    assert report.ok or ("factor 2 is missing" in str(report) and "Only the results" in str(report))


@pytest.mark.parametrize("spoil", [0, 1])
def test_a_large_network_is_sampled_and_one_wrong_entry_still_shows(spoil):
    rng = np.random.default_rng(0)
    shapes = {"W1": (784, 30), "b1": 30, "W2": (30, 10), "b2": 10}
    p = {name: rng.normal(0, 0.05, shape) for name, shape in shapes.items()}
    f = network(tanh_backward)[0]

    def spoiled(p, X, Y):
        loss, grads = f(p, X, Y)
        grads["dW1"][700, 3] += 0.01 * spoil
        return loss, grads

    report = mn.check_backprop(spoiled, p, rng.random((100, 784)), rng.random((100, 10)))
    assert report.wrong == ["dW1"] * spoil


@pytest.mark.parametrize("key", ["{}", "d{}", "ded{}", "dL_d{}", "grad_{}", "{}_grad", "D{}"])
def test_keys_and_a_missing_gradient(key):
    def f(p, x):
        return p["w"] * x + p["b"], {key.format("w"): x}

    report = mn.check_backprop(f, {"w": 2, "b": 0.5, "activation": "none"}, 3.0)
    assert (report.ok, report.right, report.score) == (False, [key.format("w")], 0.5)
    assert len(report.missing) == 1 and "b" in report.missing[0] and "Missing" in str(report)


def test_a_list_of_parameters_takes_its_names_from_the_code():
    def f(params, x):
        w, b = params
        return math.tanh(w * x + b), {"dw": x / math.cosh(w * x + b) ** 2, "db": 1.0}

    report = mn.check_backprop(f, (0.5, 0.2), 3.0)
    assert (report.right, report.wrong) == (["dw"], ["db"])
    assert mn.check_backprop(*rows(None)).right[-2:] == ["dW1", "db1"]


@pytest.mark.parametrize("gradients", [None, {}, {"dw": None}, {"dv": 1.0}, []])
def test_no_gradients_is_not_ok(gradients):
    report = mn.check_backprop(lambda p: (p["w"], gradients), {"w": 1.0})
    assert not report.ok and report.missing == ["w"] and report.score == 0


def test_shapes():
    def check(shaped):
        x = np.array([[1.0, 2.0, 3.0]])
        return mn.check_backprop(lambda w: (np.sum(w * x), shaped(x)), np.ones((1, 3)))

    assert check(np.ravel).ok and "transpose" in str(check(np.transpose))
    assert "has shape (2, 3)" in str(check(lambda x: np.tile(x, (2, 1))))


def test_nothing_of_the_callers_changes(capsys):
    f, *given = columns("updated")

    def careless(p, X, Y):
        print("step")
        X *= 2
        mask = np.random.rand(*X.shape) < 0.8
        return f(p, X * mask, Y)

    before, state = copy.deepcopy(given), np.random.get_state()
    assert "already updated" in str(mn.check_backprop(careless, *given))
    np.testing.assert_equal([given, np.random.get_state()], [before, state])
    assert not capsys.readouterr().out


@pytest.mark.parametrize("table", [np.array, pd.DataFrame])
def test_data_in_a_table(table):
    def f(p, X, y):
        miss = X @ p["w"] - y
        return np.mean(miss**2), {"dw": 2 * X.T @ miss}

    *_, X, Y = data(None)
    report = mn.check_backprop(f, {"w": np.zeros(3)}, table(X), Y[:, 0])
    assert report.wrong == ["dw"] and "for m = 7 rows, is missing" in str(report)


def test_float32():
    for backward, ok in [(tanh_backward, True), (lambda dA, Z, A: dA, False)]:
        f, p, X, Y = network(backward)

        def single(p, X, Y, f=f):
            return f({name: np.float32(x) for name, x in p.items()}, np.float32(X), np.float32(Y))

        assert mn.check_backprop(single, p, X, Y).ok == ok


OUTSIDE = np.ones(2)


@pytest.mark.parametrize(
    ("f", "parameters", "error", "message"),
    [
        (None, 1.0, TypeError, "needs a function"),
        (lambda w: w, 1.0, TypeError, r"\(loss, gradients\)"),
        (lambda w: (w, w), np.ones(3), TypeError, "one number first"),
        (lambda w: (1, 1), object(), TypeError, "dict of its weights"),
        (lambda w: (1, 1), mn.Value(1), TypeError, "numbers or arrays"),
        (lambda w: (np.log(w), 1 / w), -1.0, ValueError, "loss is nan"),
        (
            lambda w: (w * np.random.default_rng().random(), 1),
            1.0,
            ValueError,
            "same loss each time",
        ),
        (lambda w: (OUTSIDE @ OUTSIDE, 2 * OUTSIDE), OUTSIDE, ValueError, "its first argument"),
    ],
)
def test_bad_calls(f, parameters, error, message):
    with pytest.raises(error, match=message):
        mn.check_backprop(f, parameters)


def test_the_demo_goes_from_wrong_to_right():
    reports = runpy.run_path(str(Path(__file__).parents[2] / "demos/fix_backprop.py"))["drafts"]()
    assert [report.first_wrong for report in reports] == ["db2", "dA1", "dZ1", None]
    for report, slip in zip(reports, ["no axis", "transpose", "wrong variable"], strict=False):
        assert slip in slips_in(report)[0]
    assert reports[-1].ok


POINTS = np.array([[1.0, 2.0], [-1.0, 0.5], [0.3, -2.0]])
SHARED = None  # a generator


def line(p, X):
    error = X @ p["W"] + p["b"] - 1
    dW, db = 2 * X.T @ error, 2 * error.sum()
    return np.sum(error**2), (db, dW)


def test_a_tuple_answers_for_a_dict_by_its_variables():
    report = mn.check_backprop(line, {"W": np.array([0.3, 0.7]), "b": 0.1}, POINTS)
    assert report.ok and sorted(report.right) == ["dW", "db"]


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState, random.Random])
def test_dropout_from_a_generator_of_the_script(make, monkeypatch):
    def dropped(p, X):
        return line(p, X * [[SHARED.random() < 0.7 for _ in row] for row in X])

    monkeypatch.setitem(globals(), "SHARED", make(0))
    assert mn.check_backprop(dropped, {"W": np.array([0.3, 0.7]), "b": 0.1}, POINTS).ok
    assert SHARED.random() == make(0).random()


def test_a_rounded_loss_is_refused_not_accused():
    with pytest.raises(ValueError, match="is rounded"):
        mn.check_backprop(lambda w: (round(math.sin(w), 4), math.cos(w)), 0.3)


def test_a_saturated_sigmoid_in_the_loss_is_no_slip():
    def f(w):
        a = 1 / (1 + np.exp(-w))
        return float(-np.log(1 - a)), a

    report = mn.check_backprop(f, 33.0)
    assert report.ok and "scaled down" in str(report)


def test_one_slip_in_several_gradients_is_said_once():
    def f(ws, X):
        sums = [np.sum(X) for _ in ws]
        return sum(np.sum(X + w * X) for w in ws), sums

    report = mn.check_backprop(f, [np.ones(2), np.ones(2)], POINTS)
    assert sorted(report.wrong) == ["sums[0]", "sums[1]"] and len(slips_in(report)) == 1


def test_a_lost_derivative_on_plain_floats():
    def f(p, x):
        a = 1 / (1 + math.exp(-(p["w"] * x + p["b"])))
        return 0.5 * (a - 1) ** 2, {"dw": (a - 1) * x, "db": a - 1}

    (slip,) = slips_in(mn.check_backprop(f, {"w": 0.4, "b": -0.9}, 1.5))
    assert "sigmoid, is missing" in slip


@pytest.mark.parametrize(
    ("w", "x", "lost", "verdict"),
    [(40.0, 1.0, True, "wrong"), (0.5, 71.6, False, "right"), (-45.0, 1.0, False, "right")],
)
def test_a_flat_loss_neither_hides_a_slip_nor_makes_one(w, x, lost, verdict):
    def f(w, x):
        a = sigmoid(w * x)
        return (a - 1) ** 2, 2 * (a - 1) * (1 if lost else a * (1 - a)) * x

    assert mn.check_backprop(f, w, x).verdict == verdict


def test_gradients_in_lists_go_by_the_names_of_the_lists():
    assert mn.check_backprop(*layer_loop("axis")).wrong == ["dbs[2]", "dbs[1]", "dbs[0]"]


@pytest.fixture(scope="module")
def typed_in():
    """The same networks, as if typed at Python's prompt, which keeps no source."""
    scope = {}
    exec(compile(Path(networks.__file__).read_text("utf-8"), "<stdin>", "exec"), scope)
    return scope


@pytest.mark.parametrize("slip", [None, *SLIPS])
@pytest.mark.parametrize("style", [columns, rows, cached])
def test_a_function_without_source_has_its_slip_named(typed_in, style, slip, no_hurry):
    report = mn.check_backprop(*typed_in[style.__name__](slip))
    assert report.ok == (slip is None) and "Only the results" not in str(report)
    assert slip is None or SLIPS[slip].format(STYLES[style]) in slips_in(report)[0], report
