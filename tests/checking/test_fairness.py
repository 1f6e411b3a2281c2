"""Simulated learners, who round at every step, and the many ways to hand an answer in."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.homework import NAMES, SLIPS, homework

import micrograd_nn as mn
from micrograd_nn import Value


def spelled_out(z):
    return 1 / (1 + mn.exp(-z))


@pytest.mark.parametrize(("digits", "sigmoid"), [(4, mn.sigmoid), (3, spelled_out)])
def test_flawless_work_passes(digits, sigmoid):
    works = [homework(seed, None, digits, sigmoid) for seed in range(150)]
    assert sum(mn.check_derivation(*work, digits=digits).ok for work in works) >= 149


@pytest.mark.parametrize("digits", [2, 4])
def test_work_that_keeps_so_many_decimals_passes(digits):
    works = [homework(seed, None, digits, style="f") for seed in range(100)]
    assert sum(mn.check_derivation(*work, digits=digits).ok for work in works) >= 99


def test_decimals_excuse_neither_a_lone_zero_nor_a_small_factor():
    w = Value(1, label="w")
    assert not mn.check_derivation(w * 1e-5, {"dw": 0})
    assert not mn.check_derivation(w * 1.23e-6 * 1e6, {"dw": 2.46})


def test_a_zero_proves_no_slip_of_an_activation():
    assert "slip" not in str(mn.check_derivation(mn.sigmoid(Value(-1, label="z")), {"dz": 0}))


def test_a_forward_value_squashed_twice():
    assert "sigmoid is applied twice" in str(mn.check_derivation(lecture(), {"f": 0.675}))


def test_many_mistakes_fit_on_a_screen():
    e, _ = homework(1)
    report = mn.check_derivation(e, {f"d{name}": 9 + k for k, name in enumerate(NAMES[1:])})
    assert len(report.wrong) == 7 and len(str(report).splitlines()) < 25


def test_slips_fail_even_in_the_final_answer_alone():
    works = [homework(seed, SLIPS[seed % 7]) for seed in range(210)]
    passed = [mn.check_derivation(e, {"dedw1": answers["dedw1"]}).ok for e, answers in works]
    assert sum(passed) <= 4


@pytest.mark.parametrize("sigmoid", [mn.sigmoid, spelled_out])
@pytest.mark.parametrize(
    ("slip", "named"),
    [("twice", "sigmoid is applied twice"), ("tanh", "derivative of tanh is used for sigmoid")],
)
def test_slips_of_an_activation(slip, named, sigmoid):
    e, answers = homework(1, slip, sigmoid=sigmoid)
    report = mn.check_derivation(e, answers)
    assert report.first_wrong == "da1dz1" and named in str(report) and "a1*(1 - a1)" in str(report)
    assert named in str(mn.check_derivation(e, {"dedw1": answers["dedw1"]}))


def lecture():
    w0, x0, w1, x1, w2 = map(Value, [2, -1, -3, -2, -3])
    f = 1 / (1 + mn.exp(-(w0 * x0 + w1 * x1 + w2)))
    mn.label(locals())
    return f


@pytest.mark.parametrize(
    "slopes", [(-0.20, 0.39, -0.39, -0.59, 0.20), (-0.2, 0.4, -0.4, -0.6, 0.2)]
)
def test_few_decimals(slopes):
    claims = dict(zip(["dw0", "dx0", "dw1", "dx1", "dw2"], slopes, strict=True))
    assert mn.check_derivation(lecture(), claims | {"f": 0.73}, digits=2).ok
    assert "would accept it" in str(mn.check_derivation(lecture(), claims))
    assert mn.check_derivation(lecture(), claims | {"dx0": 0.2}, digits=2).wrong == ["dx0"]


def test_four_decimals_are_as_good_as_four_digits():
    e = Value(1, label="w") * 0.006857
    assert [mn.check_derivation(e, {"dw": x}).ok for x in (0.0069, 0.0068)] == [True, False]


@pytest.mark.parametrize("kind", [lambda x: list(map(Value, x)), mn.array])
def test_arrays_and_short_names(kind):
    W, b = kind([2, 3]), Value(1)
    e = 5 * W[0] + 7 * W[1] + b
    scope = {"W": W, "b": b, "dedb": 1}
    report = mn.check_derivation(e, scope | {"dedW": [5, 999]})
    assert (report.wrong, report.score) == (["dedW"], 0.5) and "dedW[1] is 999" in str(report)
    assert mn.check_derivation(e, scope | {"dW": np.array([[5], [7]]), "db": 1}).score == 1
    assert mn.check_derivation(e, scope | {"db": 2}).wrong == ["db"]
    report = mn.check_derivation(e, scope | {"dW": 12})
    assert report.wrong == ["dW"] and "has shape (), but should have (2,)" in str(report)
    assert str(mn.check_derivation(e, scope | {"dW": None})).startswith("1 of 2 right.")


def test_a_labelled_matrix_and_an_elementwise_factor():
    W = mn.array([[1, 2], [3, 4]], label="W")
    z = W @ np.array([0.1, 0.2])
    a = np.tanh(z)
    slope = 1 - a.data**2
    claims = {"z": z, "a": a, "dadz": slope, "dW": np.outer(slope, [0.1, 0.2])}
    assert mn.check_derivation(a.sum(), claims).ok
    assert mn.check_derivation(a.sum(), claims | {"dW": claims["dW"].T}).wrong == ["dW"]


def test_a_table_named_like_a_claim_is_none():
    assert mn.check_derivation(lecture(), {"dw2": 0.1966, "df": pd.DataFrame([[1, 2]])}).ok


def test_forward_values():
    f = lecture()
    assert mn.check_derivation(f, {"f": 0.7311, "w0": 99}).right == ["f"]
    assert mn.check_derivation(f, {"dw2": 5, "f": 0.5}).wrong == ["f", "dw2"]
    assert mn.check_derivation(f, {"w0": 99}, required=["w0", "f"]).missing == ["f"]


@pytest.mark.parametrize("labelled", [False, True])
def test_an_update_does_not_spoil_right_work(labelled):
    w = Value(2)
    e = (3 * w - 1) ** 2
    dedw = 30
    w = w - 0.03 * dedw
    if labelled:
        mn.label(locals())
    report = mn.check_derivation(e, locals())
    assert report.ok and "Rebound" in str(report)
    w = Value(1.1)
    report = mn.check_derivation(e, locals())
    assert not report.wrong and not report.unused and "rebound" in str(report)


def test_the_last_pass_of_a_training_loop_is_judged():
    w = Value(2)
    for x in 1, 2, 3:
        e = (w * x - 1) ** 2
        dedw = 2 * (w.data * x - 1) * x
        w = w - 0.03 * dedw
    assert mn.check_derivation(e, locals()).right == ["dedw"]


def test_an_update_in_place_changes_nothing():
    w, x = Value(2, label="w"), Value(3, label="x")
    e = w * x
    w.data -= 1
    assert mn.check_derivation(e, {"dedx": 2}).ok and not mn.check_derivation(e, {"dedx": 1}).ok


def test_required_answers_make_the_score():
    required = ["dfdw0", "dfdw1", "dfdw2", "dfdx0"]
    report = mn.check_derivation(lecture(), {"dw2": 0.1966, "dx1": -0.5898}, required)
    assert (report.ok, report.score, report.missing) == (False, 0.25, ["dfdw0", "dfdw1", "dfdx0"])
    report = mn.check_derivation(lecture(), {"dw2": 1, "dw0": None}, required)
    assert report.score == 0 and "dfdw0" in report.missing and "dfdw2" not in report.missing
    assert mn.check_derivation(lecture(), {}, required).missing == required


@pytest.mark.parametrize("options", [{"digits": 0}, {"digits": 2.5}, {"required": [Value(1)]}])
def test_bad_options(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        mn.check_derivation(lecture(), {}, **options)


def test_the_demo_marks_each_habit_as_it_deserves():
    marked = runpy.run_path(str(Path(__file__).parents[2] / "demos/mark_a_class.py"))["marked"]()
    assert {(habit, report.score, report.first_wrong) for habit, report in marked} == {
        ("careful", 1, None),
        ("loses the sign", 0.4, "deda"),
        ("forgets the 2", 0.4, "deda"),
        ("squashes twice", 0.4, "dadz"),
        ("stops early", 0.6, None),
    }
