"""What follows `backward()` is compiled once for all lengths, but only if it is the same."""

import math

import numpy as np
import pytest

import micrograd_nn as mn
from micrograd_nn.compiler.frontend import ending


@pytest.fixture
def endings(monkeypatch, plans):
    """Each ending that is scheduled from here on, however short."""
    found, real = [], ending.schedule_once
    monkeypatch.setattr(ending, "LONG", 1)
    monkeypatch.setattr(ending, "schedule_once", lambda *args: found.append(args) or real(*args))
    return found


def adam(w, state, xs, count):
    for i, p in enumerate(w):
        state[i] = 0.9 * state[i] + 0.1 * p.grad**2
        p.data -= 0.1 * p.grad / (math.sqrt(state[i] / (1 - 0.9 ** (count + 1))) + 1e-8)
        p.grad = 0


def by_the_length(w, state, xs, count):
    for p in w:
        p.data -= p.grad / len(xs)
        p.grad = 0


def other_weights_for_odd_lengths(w, state, xs, count):
    w[len(xs) % 2].data -= 0.1 * w[2].grad
    for p in w:
        p.grad = 0


def by_the_last_argument(w, state, xs, count):
    adam(w, state, xs, count)
    w[0].data *= xs[-1]


def with_a_look_up(w, state, xs, count):
    w[0].data -= 0.1 * mn.take(w, count % 2).grad


def with_an_optimizer(w, state, xs, count):
    state[0] = state[0] + sum(p.grad for p in w)
    state[-1].step(w)


def run(decorator, update, calls, total=sum):
    w, state = [mn.Value(0.1 * i - 0.2) for i in range(6)], [0.0] * 6 + [mn.optimizers.Adam(0.1)]

    @decorator
    def step(xs, count):
        loss = total([mn.tanh(p * x + w[0]) ** 2 for p, x in zip(w, xs, strict=False)])
        loss.backward()
        update(w, state, xs, count)
        return loss.data

    losses = [step(xs, count) for count, xs in enumerate(calls)]
    return [*losses, *(p.data for p in w), *(p.grad for p in w), *state[:-1]]


CALLS = [[math.cos(i + n) for i in range(n)] for n in (3, 5, 4, 3, 6, 5)]


@pytest.mark.parametrize(
    "update, count",
    [
        (adam, 1),
        (by_the_length, 4),
        (other_weights_for_odd_lengths, 1),
        (by_the_last_argument, 1),
        (with_a_look_up, 0),
    ],
)
def test_each_length_does_what_python_does(update, count, endings, plain_runs):
    assert run(mn.jit, update, CALLS) == pytest.approx(run(lambda f: f, update, CALLS), rel=1e-9)
    assert len(endings) == count and not plain_runs


def test_an_optimizer_s_step_may_follow(endings, monkeypatch, plans):
    monkeypatch.setattr("micrograd_nn.compiler.frontend.batch_tape._MANY_WEIGHTS", 1)
    expected = run(lambda f: f, with_an_optimizer, CALLS)
    assert run(mn.jit, with_an_optimizer, CALLS) == pytest.approx(expected, rel=1e-9)
    assert endings and "_update" in [step.kernel[0].__name__ for step in plans[0].steps]


def test_the_same_operations_on_other_types_are_checked_anew(endings):
    w = mn.Value(1.0)

    @mn.jit
    def step(x):
        (w * w).backward()
        w.data -= mn.tanh(w.grad / 8) / 8 + 0 * mn.tanh(x * x)
        return x * x * x

    assert step(2.0) == 8
    with np.errstate(over="ignore"):
        assert [step(np.int8(3)), step(np.int8(7))] == [27, 343 - 256]
    assert len(endings) == 2


def test_errors_before_and_after_backward_are_python_s(endings):
    w = mn.Value(1.0)

    @mn.jit
    def step(a, b):
        (w * mn.tanh(1 / a)).backward()
        w.data -= mn.tanh(w.grad / b)

    step(1.0, 1.0)
    for arguments in (0.0, 1.0), (1.0, 0.0):
        before = w.data
        with pytest.raises(ZeroDivisionError):
            step(*arguments)
        assert w.data == before and endings


def test_a_zero_beats_an_infinity_before_the_ending(endings, plain_runs):
    w = mn.Value(-1.0)

    @mn.jit
    def step(x):
        (mn.sqrt(mn.relu(w * x)) + w).backward()
        w.data -= 0.5 * (w.grad > 0.5)
        w.grad = 0

    step(1.0), step(2.0)
    assert w.data == -2.0 and endings and not plain_runs


def test_any_number_of_rows_shares_an_ending(endings):
    def run(decorator):
        w = [mn.Value(0.3), mn.Value(-0.2)]

        @decorator
        def step(X):
            mn.vmap(lambda x: mn.tanh(mn.dot(w, x)) ** 2)(X).mean().backward()
            adam(w, state, X, 0)

        state = [0.0, 0.0]
        for rows in 40, 23, 40:
            step(np.sin(np.arange(2.0 * rows)).reshape(rows, 2))
        return [p.data for p in w]

    assert run(mn.jit) == pytest.approx(run(lambda f: f), rel=1e-9) and len(endings) == 1
