import gc
import inspect
import math
import operator
import weakref
from contextlib import nullcontext

import numpy as np
import pytest

import micrograd_nn as mn
from micrograd_nn import Value

NAN, INF = math.nan, math.inf
BINARY = mn.losses.BinaryCrossentropy()
SPARSE = mn.losses.SparseCategoricalCrossentropy(from_logits=True)
WARNS, QUIET = True, False


@pytest.mark.parametrize(
    "f, xs, value, slopes, warns",
    [
        (mn.relu, [0], 0, [0], QUIET),
        (abs, [0], 0, [0], QUIET),
        (mn.leaky_relu, [0], 0, [0.01], QUIET),
        (mn.maximum, [2, 2], 2, [0.5, 0.5], QUIET),
        (mn.minimum, [2, 2], 2, [0.5, 0.5], QUIET),
        (mn.relu, [NAN], NAN, None, QUIET),
        (mn.maximum, [NAN, 1], NAN, None, QUIET),
        (mn.maximum, [1, NAN], NAN, None, QUIET),
        (operator.pow, [2, 3], 8, [12, 5.545177444479562], QUIET),
        (operator.pow, [-2, -3], -0.125, [-0.1875, NAN], WARNS),
        (lambda x: x**2, [-3], 9, [-6], QUIET),
        (lambda x: x**0, [0], 1, [0], QUIET),
        (lambda x: x**1.5, [0], 0, [0], QUIET),
        (lambda x: x ** (1 / 3), [-8], NAN, None, WARNS),
        (lambda x: x / 0, [1], INF, None, WARNS),
        (mn.sqrt, [0], 0, [INF], WARNS),
        (mn.log, [0], -INF, [INF], WARNS),
        (mn.exp, [1000], INF, [INF], WARNS),
        (lambda x: x / 49, [49], 1, [1 / 49], QUIET),
        (mn.tanh, [1000], 1, [0], QUIET),
        (mn.sigmoid, [-1000], 0, [0], QUIET),
        (mn.softplus, [1000], 1000, [1], QUIET),
        (lambda x: mn.sqrt(mn.relu(x)), [-1], 0, [0], WARNS),
        (lambda x: mn.where(x > 0, mn.sqrt(x), 0), [-1], 0, [0], WARNS),
        (lambda z: BINARY(0, mn.sigmoid(z)), [0], math.log(2), [0.5], QUIET),
        (lambda z: BINARY(0, mn.sigmoid(z)), [40], 40, [1], QUIET),
        (lambda z: BINARY(0, mn.sigmoid(z)), [1000], 1000, [1], QUIET),
        (lambda *z: SPARSE(0, z), [0, 1000], 1000, [-1, 1], QUIET),
    ],
)
def test_edge_values(f, xs, value, slopes, warns):
    leaves = list(map(Value, xs))
    with pytest.warns(RuntimeWarning) if warns else nullcontext():
        out = f(*leaves)
        out.backward()
    np.testing.assert_equal(out.data, value)
    if slopes:
        np.testing.assert_equal([leaf.grad for leaf in leaves], slopes)


def test_cross_entropy_of_logits():
    logits = list(map(Value, [0, 3, -2, 1]))
    loss = SPARSE(3, logits)
    loss.backward()
    expected = [2.1755153626, 0.0417725705, 0.8390245075, 0.0056533027, -0.8864503806]
    assert [loss.data, *(z.grad for z in logits)] == pytest.approx(expected, abs=1e-10)


def test_the_seven_gradients_against_a_hand_derivation():
    start = np.random.default_rng(0).random(7).tolist()
    x, y = 0.8, 1.0

    def forward(sigmoid, w11_1, b1_1, w21_1, b2_1, w11_2, w21_2, b1_2):
        a1_1, a2_1 = sigmoid(w11_1 * x + b1_1), sigmoid(w21_1 * x + b2_1)
        return a1_1, a2_1, sigmoid(w11_2 * a1_1 + w21_2 * a2_1 + b1_2)

    a1_1, a2_1, a1_2 = forward(lambda z: 1 / (1 + math.exp(-z)), *start)
    dedZ1_2 = -2 * (y - a1_2) * a1_2 * (1 - a1_2)
    dedZ1_1 = dedZ1_2 * start[4] * a1_1 * (1 - a1_1)
    dedZ2_1 = dedZ1_2 * start[5] * a2_1 * (1 - a2_1)
    by_hand = [dedZ1_1 * x, dedZ1_1, dedZ2_1 * x, dedZ2_1, dedZ1_2 * a1_1, dedZ1_2 * a2_1, dedZ1_2]

    parameters = list(map(Value, start))
    ((y - forward(mn.sigmoid, *parameters)[2]) ** 2).backward()
    assert [p.grad for p in parameters] == pytest.approx(by_hand, rel=1e-12, abs=0)


def test_leaves_add_up_and_inner_nodes_start_afresh():
    a, b = Value(1), Value(2)
    e = (a + b) * 1
    e.backward()
    e.backward()
    assert (a.grad, e.grad) == (2, 1)
    x = Value(3)
    cube = x * x * x
    cube.backward()
    x.grad = 0
    cube.backward()
    assert x.grad == 27


def test_the_gradient_is_that_of_the_recorded_pass():
    a, b = Value(2), Value(3)
    c = a * b
    b.data = 10
    c.backward()
    assert a.grad == 3


def test_backward_is_the_same_to_the_bit_on_every_run():
    def run(padding):
        x = Value(0.3)
        spacers, terms = [], []
        for k in range(200):
            spacers += [Value(0) for _ in range(k % padding)]  # moves the nodes in memory
            terms.append(mn.sin(x * k) * 10.0 ** (k % 9))
        sum(terms).backward()
        return x.grad

    assert len(set(map(run, range(1, 8)))) == 1


def test_a_million_operations_go_backward_and_are_freed_without_the_collector():
    gc.disable()
    try:
        x = Value(1.0)
        y = x * 1
        first = weakref.ref(y)
        for _ in range(1_000_000):
            y = y + x
        y.backward()
        assert x.grad == 1_000_001
        del y
        assert first() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("bad", ["3", None, 1j, Value(2), [1], np.ones(2)])
def test_a_value_holds_one_real_number(bad):
    with pytest.raises(TypeError, match="one real number"):
        Value(bad)
    with pytest.raises(TypeError, match="one real number"):
        Value(1).data = bad


def test_numpy_numbers_and_arrays():
    v = Value(3)
    results = [Value(np.float32(1)), np.int64(2) * v, v ** np.int64(2), np.float32(2) - v, 2**v]
    assert [(type(r), type(r.data)) for r in results] == [(Value, float)] * 5
    assert [r.data for r in results] == [1, 6, 9, -1, 8]
    for array in v * np.ones(3), np.ones(3) * v:
        assert array.shape == (3,) and [x.data for x in array] == [3, 3, 3]
    row = np.array([v, Value(4)])
    (np.exp(v) + np.sqrt(row @ row)).backward()
    assert v.grad == pytest.approx(math.exp(3) + 3 / 5)
    assert np.std(+row).data == 0.5


def test_a_gradient_is_never_dropped_silently():
    for drop in float, math.exp:
        with pytest.raises(TypeError, match=r"mn\.exp.*v\.data"):
            drop(Value(1))
    with pytest.raises((TypeError, ValueError)):
        np.array([Value(1)], float)
    assert f"{Value(2 / 3):.3f}" == "0.667"


def test_order_uses_the_data_and_equality_uses_identity():
    a, twin, b = Value(1), Value(1), Value(2)
    assert a < b and a <= twin and b > 1.5 and 3 >= b and a == 1 and b != 1  # noqa: SIM300
    assert not (a > b or Value(0) or a == twin)
    assert a not in [b > 0] and (a > 0) == (b > 0)
    assert len({a, twin}) == 2 and [twin, a].index(a) == 1
    assert max(a, b) is b and sorted([b, a]) == [a, b]
    assert [mn.where((x > 0) & ~(x > 1), 1, 0).data for x in (-a, a, b)] == [0, 1, 0]


def test_detach_stops_the_gradient():
    x = Value(3)
    (x * x.detach()).backward()
    assert x.grad == mn.grad(lambda x: x * x.detach())(3) == 3
    assert mn.jit(mn.grad(lambda x: x * x.detach()))(5.0) == 5


@pytest.mark.parametrize(
    "name, usual", [("requires_grad", True), ("trainable", True), ("stop_gradient", False)]
)
def test_freezing_in_the_manner_of_other_frameworks_is_refused(name, usual):
    p = Value(1)
    setattr(p, name, usual)
    with pytest.raises(ValueError, match="detach"):
        setattr(p, name, not usual)
    assert getattr(p, name) is usual


def test_numpy_can_tell_nan_among_values():
    for _ in range(10):  # Python specialises a comparison that runs often
        assert np.nansum([Value(1), Value(NAN), Value(2)]).data == 3


def test_the_recorded_pass_includes_a_nodes_own_result():
    w, s = Value(3.0), 1 / (1 + math.exp(-6))
    p = mn.sigmoid(w * 2)
    p.data = np.clip(p.data, 0.1, 0.9)
    (-mn.log(p)).backward()
    assert w.grad == pytest.approx(-1 / 0.9 * s * (1 - s) * 2, rel=1e-12)


@pytest.mark.parametrize("x", [-5.0, 5.0, -0.3, 0.0, 7.5, -7.5, 1e17])
@pytest.mark.parametrize("y", [INF, -INF, 2.5, -2.5, 0.1])
def test_floor_division_is_pythons(x, y):
    assert (Value(x) // y).data == (x // Value(y)).data == x // y


@pytest.mark.parametrize(
    "habit, fix",
    [
        (lambda: Value(1.0, "w"), "label='w'"),
        (lambda: Value([1, 2]), "mn.array"),
        (lambda: Value(np.ones(2)), "mn.array"),
        (lambda: round(Value(1.26), 1), r"write round\(v.data, 1\)$"),
        (lambda: round(Value(1.26)), r"write round\(v.data\)$"),
    ],
)
def test_a_habit_gets_its_fix(habit, fix):
    with pytest.raises(TypeError, match=fix):
        habit()


@pytest.mark.parametrize(
    "f",
    [
        lambda: mn.log(Value(0)),
        lambda: Value(1) / 0,
        lambda: mn.arcsin(2),
        lambda: np.sqrt(mn.array([-1])),
        lambda: mn.sqrt(Value(0)).backward(),
    ],
)
def test_a_numeric_warning_names_the_users_line_and_obeys_errstate(f):
    with pytest.warns(RuntimeWarning, match="encountered in") as said:
        f()
    assert {(w.filename, w.lineno) for w in said} == {(__file__, f.__code__.co_firstlineno)}
    with np.errstate(all="ignore"):
        f()
    with np.errstate(all="raise"), pytest.raises(FloatingPointError):
        f()


@pytest.mark.parametrize("make", [Value, lambda x: mn.array([x, x])])
def test_the_update_that_keeps_every_step_is_pointed_out_once(make):
    w, b = make(1.0), make(2.0)
    with pytest.warns(UserWarning, match=r"w\.data -= ") as said:
        for _ in range(20):
            np.sum(w * w + b * b).backward()
            w, line = w - 0.03 * w.grad, inspect.currentframe().f_lineno
            b = b + -0.03 * b.grad
    assert [(each.filename, each.lineno) for each in said] == [(__file__, line)]
    assert w.data == pytest.approx(0.94**20)


def test_the_update_that_is_dropped_is_pointed_out_once():
    weights = [Value(1.0), Value(2.0), Value(3.0)]
    with pytest.warns(UserWarning, match="leaves the weight as it was") as heard:
        for _ in range(10):
            sum(w * w for w in weights).backward()
            for w in weights:
                w -= 0.1 * w.grad
    assert len(heard) == 1 and heard[0].filename == __file__


def test_other_arithmetic_after_backward_is_not_taken_for_that_update():
    w = Value(1.0)
    for _ in range(20):
        loss = w - 1 - 2 - 3 - 4
        loss.backward()
        w.data -= 0.03 * (loss - 5).data
    assert w.grad == 20
