"""The claims here are derived by hand, with and without the usual slips."""

import math
import runpy
from pathlib import Path

import numpy as np
import pytest
from support.derivations import hidden_layer

import micrograd_nn as mn
from micrograd_nn import Value

BY_HAND = {
    "deda1_2": "-2 * (y - a1_2)",
    "da1_2dZ1_2": "a1_2 * (1 - a1_2)",
    "dZ1_2da1_1": "w11_2",
    "da1_1dZ1_1": "a1_1 * (1 - a1_1)",
    "dZ1_1dw11_1": "x",
    "dedb1_2": "deda1_2 * da1_2dZ1_2",
    "dedw21_2": "dedb1_2 * a2_1",
    "dedb1_1": "dedb1_2 * dZ1_2da1_1 * da1_1dZ1_1",
    "dedw11_1": "deda1_2 * da1_2dZ1_2 * dZ1_2da1_1 * da1_1dZ1_1 * dZ1_1dw11_1",
    "dedx": "dedb1_1 * w11_1 + dedb1_2 * w21_2 * a2_1 * (1 - a2_1) * w21_1",
}
SLIPS = [
    ("dZ1_2da1_1", "w21_2", "another node's value, w21_2, stands in for w11_2"),
    ("da1_1dZ1_1", "a1_1", "the factor (1 - a1_1) is missing"),
    ("da1_1dZ1_1", "a2_1 * (1 - a2_1)", "a2_1, stands in for a1_1"),
    ("da1_2dZ1_2", "Z1_2 * (1 - Z1_2)", "Z1_2, stands in for a1_2"),
    ("deda1_2", "2 * (y - a1_2)", "sign is flipped"),
    ("deda1_2", "-(y - a1_2)", "factor 2 is missing"),
    ("deda1_2", "y - a1_2", "sign is flipped and a factor 2"),
]


def derive(scope, finish=float, **changes):
    numbers = {name: x.data for name, x in scope.items() if isinstance(x, Value)}
    for name, formula in (BY_HAND | changes).items():
        numbers[name] = finish(eval(formula, {}, numbers))
    return {name: numbers[name] for name in reversed(BY_HAND)}


def four_digits(x):
    return float(f"{x:.4g}")


@pytest.mark.parametrize("finish", [float, four_digits, np.float32, lambda x: x + Value(0)])
def test_a_right_derivation_passes(finish):
    scope = hidden_layer()
    report = mn.check_derivation(scope["e"], scope | derive(scope, finish))
    assert (report.ok, report.wrong, report.first_wrong, report.unused) == (True, [], None, [])
    assert sorted(report.right) == sorted(BY_HAND)


@pytest.mark.parametrize("finish", [float, four_digits])
@pytest.mark.parametrize(("name", "formula", "slip"), SLIPS)
def test_a_slip_is_found_named_and_blamed_for_what_follows(name, formula, slip, finish):
    scope = hidden_layer()
    report = mn.check_derivation(scope["e"], derive(scope, finish, **{name: formula}))
    assert not report.ok and report.first_wrong == name and "dedw11_1" in report.wrong
    assert slip in str(report) and "follows from" in str(report)
    assert f"= {BY_HAND[name].replace(' * ', '*')} = " in str(report)
    assert str(report).count("Likely slip") == 1


@pytest.mark.parametrize(("name", "formula", "slip"), SLIPS)
def test_a_slip_is_named_from_the_final_answer_alone(name, formula, slip):
    scope = hidden_layer()
    claims = {"dedw11_1": derive(scope, **{name: formula})["dedw11_1"]}
    assert slip in str(mn.check_derivation(scope["e"], claims))


@pytest.mark.parametrize(
    ("name", "formula", "slip"),
    [
        ("dedx", "dedb1_1 * w11_1", "the path from a2_1 to Z1_2 is missing"),
        ("dedb1_1", "dedb1_2 * da1_1dZ1_1", "the factor dZ1_2da1_1 is missing"),
        ("dedw11_1", "dedw21_2", "the value of dedw21_2"),
    ],
)
def test_slips_in_putting_the_factors_together(name, formula, slip):
    scope = hidden_layer()
    claims = derive(scope, **{name: formula})
    report = mn.check_derivation(scope["e"], {key: claims[key] for key in BY_HAND})
    assert report.first_wrong == name and slip in str(report)


def test_no_slip_is_made_up():
    report = mn.check_derivation(hidden_layer()["e"], {"dedw11_1": 0.123456789})
    assert report.wrong == ["dedw11_1"] and "slip" not in str(report)


def test_a_weight_that_the_forward_pass_never_used():
    scope = hidden_layer(forward_slip=True)
    report = mn.check_derivation(scope["e"], scope | derive(scope))
    assert (report.unused, report.first_wrong) == (["w21_2"], "dedw21_2")
    assert "never used w21_2" in str(report)
    report = mn.check_derivation(scope["e"], derive(scope))
    assert report.unmatched == ["dedw21_2"] and "never used" in str(report)


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_four_digits_are_enough_and_three_are_not(scale):
    e = Value(1, label="x") * (1.00049 * scale)
    verdicts = [mn.check_derivation(e, {"dedx": c * scale}).ok for c in (1, 1.0015, 0, math.nan)]
    assert verdicts == [True, False, False, False]


def test_terms_that_cancel_may_leave_rounding():
    x = Value(0.3, label="x")
    assert mn.check_derivation(
        x.sin() ** 2 + x.cos() ** 2 + (0.1 * x + 0.2 * x - 0.3 * x), {"dedx": 0}
    )


def test_direct_and_total_slopes():
    x = Value(2)
    a = 3 * x
    z = a * x
    e = 5 * z
    scope = dict(locals())
    assert mn.check_derivation(e, scope | {"dzdx": 6, "dzdx_direct": 6})
    assert mn.check_derivation(e, scope | {"dzdx": 12, "dedx": 60})
    assert not mn.check_derivation(z, scope | {"dzdx": 6})
    twice = {"dedz": 5, "dzdx": 12, "dzda": 2, "dadx": 3, "dedx": 5 * (12 + 2 * 3)}
    assert mn.check_derivation(e, scope | twice).wrong == ["dedx"]
    assert x.label == ""


def test_matching_names():
    z, big, d = Value(2, label="z"), Value(3, label="Z"), Value(5, label="wd")
    e = z * big * d
    assert mn.check_derivation(e, {"dedz": 15, "dedZ": 10, "dEdWD": 6, "de_dwd": 6, "dEdz": 15})
    assert mn.check_derivation(e, {"dedz": 15, "dedq": 1}).unmatched == ["dedq"]
    assert not mn.check_derivation(e, {"dedz": 15, "dpdq": 1})
    assert mn.check_derivation(e, {"dedz": 15, "dividend": 1, "rate": 0.1, "dated": "text"})
    clash = Value(1, label="ab") * Value(2, label="AB")
    assert "several ways" in str(mn.check_derivation(clash, {"dedAb": 1}))


def test_a_claim_may_be_a_node_itself():
    w, x = Value(2), Value(3)
    e = w * x
    assert mn.check_derivation(e, {"w": w, "x": x, "dedw": x, "dedx": x}).wrong == ["dedx"]


@pytest.mark.parametrize("blank", [None, ..., "2", [2, 2], 2j])
def test_an_answer_left_blank_is_not_ok(blank):
    e = Value(2, label="w") * Value(3, label="x")
    report = mn.check_derivation(e, {"dedw": 3, "dedx": blank, "dedx_history": []})
    assert (report.ok, report.right, report.unmatched) == (False, ["dedw"], ["dedx"])


def test_nan_is_right_only_where_the_slope_is_nan():
    a = Value(-2, label="x") ** Value(3, label="n")  # by n: (-2)**n * log(-2)
    a.label = "a"
    claims = dict.fromkeys(["dedn", "dedx", "dadx", "dxdn"], math.nan)
    assert mn.check_derivation(a + 1, claims).right == ["dedn"]


def test_no_claims_is_not_ok():
    report = mn.check_derivation(Value(2, label="x") * 2, {"rate": 0.1})
    assert not report.ok and "No claims" in str(report)


def test_a_hand_made_node_is_marked_by_its_numbers():
    x = Value(3, label="x")
    e = Value(9, (x,), "square")
    e._backward = lambda: setattr(x, "grad", x.grad + 6 * e.grad)
    assert mn.check_derivation(e, {"dedx": 6})
    assert "primitive" in str(mn.check_derivation(e, {"dedx": 5}))


def test_the_demo_names_each_usual_slip():
    demo = runpy.run_path(str(Path(__file__).parents[2] / "demos" / "usual_slips.py"))
    right, *slipped = map(demo["homework"], range(len(demo["SLIPS"])))
    named = ["w21_2, stands in", "(1 - a1_1) is missing", "sign", "factor 2", "never used w21_2"]
    assert right.ok
    for report, slip in zip(slipped, named, strict=True):
        assert not report.ok and slip in str(report)
