"""Whole training scripts, judged in this process. `test_scripts.py` covers files and processes."""

import random

import numpy as np
import pytest
from support.scripts import BEANS, DICTS, LINE, SLIPS, STYLES, TOP_LEVEL, XOR

from micrograd_nn.checking.backprop.training import judge_training

HINGE = """
import numpy as np
w = np.zeros(3)
for x, y in zip(np.random.randn(20, 3), np.sign(np.random.randn(20))):
    if y * (x @ w) < 1:
        w -= 0.01 * (0.02 * w - x * y)
"""


@pytest.fixture(autouse=True)
def repeatable(monkeypatch):
    monkeypatch.setattr("micrograd_nn.checking.backprop.search.SECONDS", 60)
    make = np.random.default_rng
    monkeypatch.setattr(np.random, "default_rng", lambda seed=0: make(seed))
    np.random.seed(0)
    random.seed(0)


def judge(script, *edits):
    if "import torch" in script:
        pytest.importorskip("torch").manual_seed(0)
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        assert old in script
        script = script.replace(old, new)
    return judge_training([("net.py", script)], {})


@pytest.mark.filterwarnings("ignore:the matrix subclass")
@pytest.mark.parametrize("style", STYLES)
def test_each_style_is_right(style):
    report = judge(STYLES[style])
    assert (report.verdict, report.ok, report.score) == ("right", True, 1), report


@pytest.mark.parametrize(("style", "right", "slip", "words"), SLIPS)
def test_each_slip_is_named_on_its_line(style, right, slip, words):
    line = STYLES[style].partition(right)[0].count("\n") + 1
    report = judge(STYLES[style], right, slip)
    assert report.verdict == "wrong" and len(str(report).splitlines()) < 20, report
    assert f"net.py, line {line}:" in str(report) and words in str(report), report


@pytest.mark.parametrize(("style", "right", "slip", "words"), SLIPS)
def test_a_mended_line_makes_the_script_right(style, right, slip, words):
    lines = STYLES[style].replace(right, slip).split("\n")
    report = str(judge("\n".join(lines))).splitlines()
    for mended in (x.partition("Mended:  ")[2] for x in report if "Mended:" in x):
        place, _, old = next(x for x in report if x.startswith("  net.py")).partition(":  ")
        number = int(place.split()[-1]) - 1
        lines[number] = lines[number].replace(old, mended)
        assert judge("\n".join(["import numpy as np", *lines])).ok, report


def test_the_loss_and_the_factor_are_named():
    assert "0.03 times the gradient of e (net.py, line 16)" in str(judge(BEANS))
    assert "0.5 times the gradient of the squared error of out" in str(judge(TOP_LEVEL))
    assert "0.1 times the gradient of the binary cross-entropy of p" in str(judge(STYLES["flat"]))


def test_plain_floats_get_the_chain_rule():
    text = str(judge(BEANS, "dedz1_2 * w21_2", "dedz1_2 * w11_2"))
    assert "dedw21_1 = deda1_2 * da1_2dz1_2 * dz1_2da2_1 * da2_1dz2_1 * dz2_1dw21_1" in text


def test_learning_rates_may_differ_if_they_have_names():
    edits = (
        "m, c = 0, 0",
        "m, c, fast, slow = 0, 0, 0.03, 0.002",
        "0.01 * dm / len(xs)",
        "slow * dm",
    )
    assert judge(LINE, *edits, "0.01 * dc / len(xs)", "fast * dc").ok


def test_an_unused_activation_is_reported_even_if_the_gradients_agree():
    report = judge(TOP_LEVEL, "    out_delta =", "    spare = np.tanh(out @ w1.T)\n    out_delta =")
    assert report.ok
    edits = "Z2 = A1 @", "Z2 = Z1 @", 'cache["A1"].T', 'cache["Z1"].T', ' * (cache["Z1"] > 0)', ""
    report = judge(DICTS, *edits)
    assert report.ok and "relu is computed and never used: net.py, line 11" in str(report)


def test_a_computed_loss_that_is_not_the_one_descended():
    report = judge(BEANS, "deda1_2 * da1_2dz1_2", "deda1_2")
    assert report.verdict == "inconclusive" and "two losses disagree" in str(report)
    assert "cross-entropy" in str(report) and "sigmoid, is missing" in str(report)


def test_a_penalty_that_the_update_leaves_out():
    report = judge(DICTS, "axis=1))\n", 'axis=1)) + 0.1 * np.sum(p["W1"] ** 2)\n')
    assert report.wrong == ["p['W1']"] and "it lacks 0.2 times the weights" in str(report)


def test_climbing_a_likelihood_is_right():
    report = judge(DICTS, "cost = -np", "likelihood = np")
    assert report.ok and "climbs likelihood" in str(report)


@pytest.mark.parametrize(
    ("script", "edits"),
    [
        (TOP_LEVEL, ("100000", "50", "    w1 +=", "w1 +=", "    w0 +=", "w0 +=")),
        (TOP_LEVEL, ("    w0 += X.T.dot(hidden_delta)", "w0 += X.T.dot(hidden_delta)")),
        (BEANS, ("\n        w", "\n    w", "\n        b", "\n    b")),
    ],
)
def test_an_update_outside_its_loop(script, edits):
    report = judge(script, *edits)
    assert report.verdict == "wrong" and "outside its loop" in str(report), report


def test_momentum_on_weights_that_start_as_integers():
    edits = "m, c = 0, 0", "m = c = u = v = 0", "m -= 0.01 * dm", "u = 0.9 * u + dm; m -= 0.01 * u"
    assert judge(LINE, *edits, "c -= 0.01 * dc", "v = 0.9 * v + dc; c -= 0.01 * v").ok


def test_a_gradient_that_is_broadcast_into_its_weight():
    report = judge(DICTS, "np.sum(dZ2, axis=0)", "dZ2")
    assert report.verdict == "wrong" and "has shape (16, 4), but should have (4,)" in str(report)


def test_a_weight_that_is_lost_sight_of_is_not_passed_over():
    hidden = "A1 = np.array(eval(repr(np.maximum(0, Z1).tolist())))"
    edits = "A1 = np.maximum(0, Z1)", hidden, '(cache["Z1"] > 0)', '(cache["A1"] > 0)'
    assert judge(STYLES["adam"], *edits).verdict == "inconclusive"


def test_under_adam_the_gradients_need_a_common_factor_but_not_a_common_clock():
    assert judge(STYLES["adam"], "g = grads[name];", "g = grads[name]; t = 1 + len(g);").ok
    assert judge(STYLES["adam"], "dW1 = X.T", "dW1 = 0.8 * X.T").wrong == ["p['W1']"]


def test_each_layer_may_have_a_learning_rate_of_its_own():
    edits = "w1 += h", "w1 += 0.3 * h", "w0 += X", "w0 += 0.07 * X"
    assert judge(TOP_LEVEL, *edits).ok
    assert judge(TOP_LEVEL, *edits, "dot(hidden_delta)", "dot(hidden_delta) / 5").wrong


def test_a_weighted_loss_that_is_never_computed_is_no_slip():
    report = judge(TOP_LEVEL, "(y - out)", "(y - out) * (1 + 2 * y)")
    assert report.verdict == "inconclusive" and "compute the loss" in str(report)


def test_a_gradients_norm_is_not_taken_for_the_loss():
    assert judge(TOP_LEVEL, "    w1 +=", "    size = np.sum(hidden_delta**2)\n    w1 +=").ok


def test_an_update_from_the_other_outputs_error():
    script = """
u, v = 0.3, -0.2
first, second = u * 1.5 - 1.0, v * 1.5 - 2.0
loss = first**2 + second**2
new_u = u - 0.1 * first * 1.5
new_v = v - 0.1 * second * 1.5
"""
    assert judge(script).right == ["u", "v"]
    assert judge(script, "0.1 * second", "0.1 * first").wrong == ["v"]


def test_a_saturated_unit_hides_no_slip():
    edits = "z1_1 = w11_1 * x", "z1_1 = w11_1 * (x + 300)", "dedz1_1 * x", "dedz1_1 * (x + 300)"
    assert judge(BEANS, *edits).ok
    assert judge(BEANS, *edits, "dedz1_2 * w11_2", "dedz1_2 * w21_2").verdict == "wrong"


@pytest.mark.parametrize("seed", range(20))
def test_relus_that_are_off_for_some_steps_accuse_nobody(seed):
    random.seed(seed)
    assert judge(STYLES["branches"]).ok


def test_a_gradient_that_is_never_reset():
    report = judge(LINE, "    dm = dc = 0\n", "", "m, c = 0, 0", "m, c, dm, dc = 0, 0, 0, 0")
    assert report.verdict == "wrong" and "never set back to 0" in str(report)


@pytest.mark.parametrize(
    "edits",
    [
        ("[0], [1]])", "[0], [1]]) / 1.0"),
        ("sigmoid(z)\n", "np.c_[sigmoid(z), np.ones(5)][:, :3]\n"),
        ("w0, w1 =", "X = (X - X.mean(axis=0)) / X.std(axis=0)\nw0, w1 ="),
        ("    w1 +=", "    spare = sigmoid(sigmoid(X[:2] @ w0) @ w1).round()\n    w1 +="),
        ("np.random.randn(2, 3), np.random.randn(3, 1)", "np.zeros((2, 3)), np.zeros((3, 1))"),
        ("np.random.randn(2, 3)", "300 * np.random.randn(2, 3)"),
        ("return 1 / (1 + np.exp(-x))", "return np.vectorize(lambda v: 1 / (1 + np.e**-v))(x)"),
    ],
)
def test_what_surrounds_a_step_neither_accuses_nor_excuses(edits):
    assert judge(TOP_LEVEL, *edits).verdict == "right"
    assert judge(TOP_LEVEL, *edits, "hidden_error * slope(hidden)", "hidden_error").wrong == ["w0"]


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("x = 1.5 * 2", "no training step"),
        (TOP_LEVEL.replace("    out =", "    hidden.sort()\n    out ="), "cannot be followed"),
        (HINGE, "no loss was found"),
        ('print "hello"', "Python 2"),
        ("for i in xrange(3): pass", "Python 2"),
        ("open('no such data.csv')", "no such data.csv'. Put the data file"),
        ("import no_such_package", "Install the missing package"),
        (TOP_LEVEL.replace("X.T.dot(hidden_delta)", "X.dot(hidden_delta)"), "line 17, with Value"),
        (TOP_LEVEL.replace("X.T.dot(hidden_delta)", "0.1"), "not seen to come from the loss"),
        (
            TOP_LEVEL.replace("sigmoid(z)", "np.array(eval(repr(sigmoid(z).tolist())))"),
            "w0 changes",
        ),
        (TOP_LEVEL.replace("sigmoid(z)", "np.random.normal(sigmoid(z))"), "cannot be followed"),
        (
            f"{XOR}w = np.ones((2, 1))\nfor _ in range(9): w += X.T @ (y - (X @ w > 0.5))",
            "no loss was found",
        ),
    ],
)
def test_inconclusive_comes_with_its_reason(script, words):
    report = judge(script)
    assert report.verdict == "inconclusive" and not report.ok and words in str(report), report


@pytest.mark.parametrize("update", ["-0.1 * dW2", "0.1 * dW2 - W2", "W2 * 0.1 * dW2"])
def test_a_weight_that_is_overwritten_is_not_passed_over(update):
    script = """
import numpy as np
rng = np.random.default_rng(0)
X, y, W1, W2 = (rng.normal(size=shape) for shape in [(9, 2), (9, 1), (2, 4), (4, 1)])
for _ in range(20):
    a = np.tanh(X @ W1)
    error = a @ W2 - y
    dW2 = a.T @ error
    W1 = W1 - 0.1 * X.T @ (error @ W2.T * (1 - a**2))
    W2 = W2 - 0.1 * dW2
"""
    report = judge(script, "W2 - 0.1 * dW2", update)
    assert judge(script).ok and not report.ok and f"W2 = {update}" in str(report)


def test_rewritten_code_computes_what_it_did():
    script = """
from __future__ import annotations
import numpy as np
class Box:
    __hidden: list[float] = [1.5]
    def bump(self, k=0.5):
        self.__hidden[0] += k
        return super().__repr__() and self.__hidden
calls = []
def index():
    calls.append(1)
    return 0
a, rows = np.arange(4.0), {"x": [1.0, 2.0]}
view = a[1:]
view[index()] *= 3
rows["x"][1:], first, *rest = [7.0], *a
del rows["x"][0]
match first:
    case 0.0: kind = f"{first + 1:.1f}"
result = Box().bump(), a.tolist(), rows, rest, kind, len(calls), 1 < a[2] <= 2, (n := 2.5) // 1
"""
    plain, recorded = {}, {}
    exec(script, plain)
    judge_training([("net.py", script)], recorded)
    assert recorded["result"] == plain["result"]
