"""An operation that a learner writes, as ops.py tells them to."""

import contextlib
import copy
import cProfile
import math
import pickle
import pstats

import numpy as np
import pytest

import micrograd_nn as mn
from micrograd_nn import Value, ops
from micrograd_nn.ops import Op


def lerp(a, b, t):
    return a + t * (b - a)


def lerp_slopes(out, a, b, t):
    return 1 - t, t, b - a


def exported(e):
    exec(mn.to_python(e), scope := {})
    return scope["forward_backward"]


@pytest.mark.parametrize("in_the_table", [False, True])
def test_every_reader_understands_it(in_the_table, monkeypatch):
    forward, partials = lambda x: x**3, lambda out, x: (3 * x * x,)
    cube = Op("cube", forward, partials)
    if in_the_table:  # where it is not wrapped in checks
        object.__setattr__(cube, "forward", forward)
        object.__setattr__(cube, "partials", partials)
        monkeypatch.setattr(ops, "BUILT_IN", ops.BUILT_IN | {cube})
    e = cube(x := Value(2, label="x"))
    e.backward()
    assert (e.data, x.grad, mn.explain(e, x).value) == (8, 12, 12)
    assert mn.jit(mn.grad(mn.grad(cube)))(5.0) == 30
    assert exported(e)(x=3.0) == {"e": 27, "dedx": 27}
    assert "cube" in mn.draw(e).source


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_three_inputs_in_a_copied_graph(clone):
    leaves = [Value(x, label=name) for name, x in {"a": 1, "b": 5, "t": 0.25}.items()]
    e = clone(Op("lerp", lerp, lerp_slopes)(*leaves))
    assert exported(e)() == {"e": 2, "deda": 0.75, "dedb": 0.25, "dedt": 4}


def test_a_rule_that_needs_plain_numbers_compiles():
    wave = Op("wave", math.sin, lambda out, x: (math.cos(x),))
    assert mn.jit(mn.grad(wave))(0.5) == pytest.approx(math.cos(0.5))


@pytest.mark.parametrize(
    "partials, arity",
    [(lambda out, x: 2 * x, 1), (lambda out, x: (x, x), 1), (lambda out, a, b, c: (a, b), 3)],
)
def test_the_wrong_number_of_slopes_is_refused(partials, arity):
    e = Op("mine", lambda *xs: sum(xs), partials)(*map(Value, range(arity)))
    with pytest.raises(ValueError, match=f"'mine' must give a tuple of {arity}"):
        e.backward()


def reciprocal_or_zero(x):
    try:
        return 1 / x
    except ZeroDivisionError:
        return 0


@pytest.mark.parametrize("make", [Op, mn.primitive])
@pytest.mark.parametrize(
    "f, x, expected",
    [
        (lambda x: (x > 0) + (x > 0.5), 0.7, 2),
        (lambda x: (x > 0) - (x < 0), -3.0, -1),
        (lambda x: mn.where(~(x > 0), 5.0, 7.0), 1.0, 7),
        (reciprocal_or_zero, 0.0, 0),
    ],
)
def test_its_two_functions_mean_what_they_say(make, f, x, expected):
    both = mn.value_and_grad(make("f", f, lambda out, x: [f(x)] if x else [0]))
    compiled = mn.jit(both)
    compiled(0.3)
    assert both(x) == compiled(x) == (expected, expected)


def test_a_rule_with_a_handler_keeps_it_when_compiled():
    def slopes(out, x):
        try:
            return (1 / x,)
        except ZeroDivisionError:
            return (3.0,)

    slope = mn.jit(mn.grad(Op("f", abs, slopes)))
    assert (slope(2.0), slope(0.0)) == (0.5, 3)


@pytest.mark.parametrize("kind", [np.array, iter])
def test_the_slopes_may_come_in_any_sequence(kind):
    e = Op("lerp", lerp, lambda *xs: kind(lerp_slopes(*xs)))(1, 5, t := Value(0.25))
    e.backward()
    assert t.grad == 4


def test_its_result_is_a_float():
    assert type(Op("down", math.floor, lambda out, x: (0,))(Value(1.5)).data) is float
    with pytest.warns(RuntimeWarning):
        assert math.isnan(Op("root", lambda x: x ** (1 / 3), lambda out, x: (1,))(-8))


def test_code_with_no_named_node_says_why_it_has_no_gradient():
    assert "mn.label" in mn.to_python(Value(2) * Value(3))
    assert "mn.label" not in mn.to_python(Value(2, label="a") * Value(3))


def test_the_meaning_of_a_rule_does_not_depend_on_its_other_instructions():
    k, i = [0.0, 0.5], 0
    e = mn.primitive("f", abs, lambda out, x: [(x > k[i]) + (x > k[~i])])(x := Value(0.7))
    e.backward()
    assert x.grad == 2


@pytest.mark.parametrize("test", [lambda x: ~(2 * x > 1), lambda x: ~((mn.sin(x) > 0) & (x < 2))])
def test_a_tilde_means_not_as_it_does_on_values(test):
    f = mn.primitive("f", lambda x: mn.where(test(x), 5, 7), lambda out, x: (0,))
    assert (f(1.0), f(-1.0)) == (7, 5)


@pytest.mark.parametrize("forward", [math.sqrt, lambda x: 1 + math.log(x)])
def test_outside_the_domain_of_a_math_function_it_gives_nan(forward):
    with cProfile.Profile() as profile, pytest.warns(RuntimeWarning, match="in mine") as said:
        assert math.isnan(mn.primitive("mine", forward, lambda out, x: (1,))(-1.0))
        exported(Value(1, label="a") * 2)
    assert said[0].filename == __file__
    assert "exported" in pstats.Stats(profile).get_stats_profile().func_profiles


@pytest.mark.parametrize("message", ["math is hard", "expected a probability", "negative"])
def test_an_error_of_its_own_is_raised_whatever_it_says(message):
    def picky(x):
        raise ValueError(message)

    with pytest.raises(ValueError, match=message):
        mn.primitive("picky", picky, lambda out, x: (1,))(-1.0)


class Guarded:
    def __call__(self, x):
        half = x / 2
        with contextlib.suppress(ZeroDivisionError):
            return 1 / half
        return 7.0


def test_only_a_function_that_handles_errors_is_kept_from_the_compiler():
    guarded, bare = (Op("f", f, lambda out, x: (0,)) for f in (Guarded(), lambda x: 1 / (x / 2)))
    assert guarded.forward.spelled_out([Value(4)]) is None
    assert bare.forward.spelled_out([Value(4)]).data == 0.5
    compiled = mn.jit(lambda x: guarded(x))
    assert [compiled(x) for x in (4.0, 2.0, 1.0, 0.0)] == [0.5, 1, 2, 7]
