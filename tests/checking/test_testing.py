import math

import numpy as np
import pytest
from hypothesis import find, given
from hypothesis import strategies as st

import micrograd_nn as mn
from micrograd_nn import Value, ops
from micrograd_nn.engine import history
from micrograd_nn.graph import view
from micrograd_nn.graph.tape import Tape
from micrograd_nn.testing import STEPS, Program, check_gradients, expressions


@pytest.mark.parametrize("step", STEPS, ids=lambda step: step.text)
def test_each_step_has_the_right_gradient_and_the_right_text(step):
    check_gradients(step.run, (-3, 3), (-3, 3))
    for inputs in [(0.3, 0.8), (-1.2, 1.7), (1.4, -0.6)]:
        program, scope = Program(inputs, ((step, 0, 1),)), dict(vars(mn))
        exec(repr(program), scope)
        assert scope["program"]() == program(inputs)


def test_the_steps_cover_the_table():
    used = {node._rule for step in STEPS for node in history(step.run(Value(1), Value(2)))}
    first = {row for row in vars(ops).values() if isinstance(row, ops.Op)}
    assert first - used == {ops.step, ops.chain}  # only derivatives make these


@given(expressions(), st.floats(-100, 100))
def test_programs_are_traceable_use_every_input_and_are_defined_everywhere(program, elsewhere):
    with Tape():
        xs = [Value(x) for x in program.inputs]
        out = program(xs)
    assert set(xs) <= set(history(out))
    assert out.data == program(*program.inputs) == program(np.array(program.inputs))
    assert math.isfinite(program([elsewhere] * len(xs)))


def test_programs_share_nodes():
    def shares(program):
        nodes = history(program([Value(x) for x in program.inputs]))
        return any(
            sum(node in set(view.inputs(n)) for n in nodes) > 2
            for node in nodes
            if view.inputs(node)
        )

    assert shares(find(expressions(), shares))


def test_a_wrong_rule_is_shrunk_to_a_simple_example():
    square = mn.primitive("square", lambda x: x * x, lambda out, x: (2 * x if x < 4.5 else x,))
    with pytest.raises(AssertionError, match=r"f\(5.0, 0.0\)(?s:.*)WRONG"):
        check_gradients(lambda x, y: square(x) + y, (-10, 10), (-1, 1))


@pytest.mark.parametrize("f", [mn.log, mn.sqrt, mn.relu, lambda x: 1 / x, lambda x: x**x])
def test_kinks_and_poles_in_the_range_pass(f):
    check_gradients(f, (0, 2))


def test_a_tie_at_every_point_hides_nothing():
    flipped = mn.primitive("flipped", lambda x: x, lambda out, x: (-1,))
    with pytest.raises(AssertionError, match="WRONG"):
        check_gradients(lambda w: (w * 0).relu() + flipped(w), (-1, 1))


def test_a_rule_need_only_be_right_within_the_range():
    size = mn.primitive("size", abs, lambda out, x: (1,))
    check_gradients(size, (0, 2))
    with pytest.raises(AssertionError, match="WRONG"):
        check_gradients(size, (-2, 2))


def test_checking_nothing_does_not_pass():
    with pytest.raises(AssertionError, match="every point"):
        check_gradients(mn.log, (-2, -1))


@pytest.mark.parametrize("limits", [(2, 1), (0, math.inf), 3, (1, 2, 3), "ab"])
def test_bad_ranges(limits):
    with pytest.raises(ValueError, match="low, high"):
        check_gradients(mn.sin, limits)
