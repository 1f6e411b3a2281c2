"""A row that a learner writes, as ops.py tells them to."""

import copy
import math
import pickle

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
