"""Steps as people write them compile with the decorator alone, or get one message."""

import math
import random
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import micrograd_nn as mn

ROWS = np.random.default_rng(0).normal(size=(12, 2)).tolist()


def in_lists(parameters):
    m, v = [0] * len(parameters), [0.0] * len(parameters)

    def update(k):
        for i, p in enumerate(parameters):
            m[i] = 0.9 * m[i] + 0.1 * p.grad
            v[i] = 0.99 * v[i] + 0.01 * p.grad**2
            p.data -= 0.05 * m[i] / (1 - 0.9 ** (k + 1)) / (math.sqrt(v[i]) + 1e-8)

    return update


class InDicts:
    def __init__(self, parameters):
        self.parameters, self.m, self.t = parameters, defaultdict(float), 0

    def __call__(self, k):
        self.t += 1
        for p in self.parameters:
            self.m[p] = 0.9 * self.m[p] + max(-0.5, min(0.5, p.grad))
            p.data -= 0.05 * self.m[p] / self.t


def on_values(parameters):
    def update(k):
        for p in parameters:
            if not hasattr(p, "m"):
                p.m = 0.0
            p.m = 0.5 * p.m + p.grad
            p.data -= 0.05 * p.m

    return update


def rebound(parameters):
    velocity, squares, rate = [0.0] * len(parameters), np.zeros(len(parameters)), 0.1

    def update(k):
        nonlocal velocity, squares, rate
        velocity = [0.9 * v + p.grad for v, p in zip(velocity, parameters, strict=True)]
        squares = squares + np.array([p.grad for p in parameters]) ** 2
        rate *= 0.9
        for p, v, s in zip(parameters, velocity, squares, strict=True):
            p.data -= rate * v / (1 + s)

    return update


def softmax_loss(scores, label):
    shift = max(score.data for score in scores)
    exps = [(score - shift).exp() for score in scores]
    return -(mn.take(exps, label) / sum(exps)).log()


def by_hand(x):
    return mn.Value(math.tanh(x.data), (x,), (1 - math.tanh(x.data) ** 2,))


@pytest.mark.parametrize("optimizer", [in_lists, InDicts, on_values, rebound])
@pytest.mark.parametrize("activation", ["tanh", by_hand])
def test_state_in_plain_numbers(optimizer, activation, plain_runs):
    stories = []
    for decorate in (lambda f: f), mn.jit:
        model = mn.MLP(2, [3, 3], activation, seed=0)
        update = optimizer(model.parameters())

        @decorate
        def step(x, label, k, model=model, update=update):
            loss = softmax_loss(model(x), label)
            model.zero_grad()
            loss.backward()
            update(k)
            return loss

        losses = [step(x, k % 3, k).data for k, x in enumerate(ROWS)]
        stories.append(losses + [p.data for p in model.parameters()])
    np.testing.assert_allclose(*stories, rtol=1e-9)
    assert len(plain_runs) == (optimizer in (InDicts, on_values))  # which make their state
    assert optimizer is not InDicts or repr(update.t) == "12"


def test_fresh_values_are_inputs(plain_runs, traces):
    w = mn.Value(2.0)

    @mn.jit
    def step(x):
        (loss := w * x[0] * x[1]).backward()
        return loss

    for a, b in ROWS:
        x = [mn.Value(a), mn.Value(b)]
        assert [step(x).data, x[0].grad, x[1].grad] == pytest.approx([2 * a * b, 2 * b, 2 * a])
    assert len(traces) == 2 and not plain_runs
    w.grad, v = 0, mn.Value(3.0)
    assert [step([v, v]), step([w, v]), step([v + 1, v])] == [18, 12, 24]
    assert (v.grad, w.grad) == (12 + 4 + 14, 9 + 12 + 12)


def test_what_the_loop_assigns_becomes_an_input(plain_runs, traces):
    w = mn.Value(0.0)

    @mn.jit
    def step():
        w.data += rate * row[0]

    for k, row in enumerate(ROWS):  # noqa: B007
        rate = 1 / (k + 1)
        step()
    assert w.data == pytest.approx(sum(row[0] / (k + 1) for k, row in enumerate(ROWS)))
    assert len(traces) == 2 and not plain_runs


def test_a_count_that_the_loop_assigns_stays_a_constant():
    f = mn.jit(lambda x: sum(x for _ in range(n)))
    for n in 1, 2, 3:
        assert f(2.0) == 2 * n


def test_fixed_text_is_printed_by_every_call(capsys, plain_runs, spot_checks):
    f = mn.jit(lambda x: print("called", 1, sep="-") or 2 * x)
    assert [f(1.0) for _ in range(6)] == [2] * 6 and len(plain_runs) < 6
    assert capsys.readouterr().out == "called-1\n" * 6


def test_all_that_remains_is_said_at_once_and_nothing_changes():
    w, log, count = mn.Value(1.0), [], [0]

    @mn.jit
    def step(x, label):
        count[0] += 1
        chosen = [w * x, w + x][label]
        noise = random.random()
        loss = chosen * noise if chosen.data > 0 else chosen
        loss.backward()
        log.append(loss.data)
        print(f"{loss.data:.3f}")

    state = random.getstate()
    with pytest.raises(mn.TraceError) as caught:
        step(1.0, 0)
    lines = str(caught.value).splitlines()
    for code, rewrite in [
        ("[label]", "mn.take"),
        ("random.random()", "pass it in"),
        ("chosen.data > 0", "mn.where"),
        ("log.append", "store it outside"),
        ("print(", "print it outside"),
    ]:
        assert sum(code in line and rewrite in line for line in lines) == 1, lines
    assert len(lines) == 6 and (w.grad, log, count, random.getstate()) == (0, [], [0], state)


def test_a_legal_index_is_not_blamed_for_a_later_line():
    def f(x, i):
        y = sum(x for _ in range(i))
        return y if y > 0 else -y

    with pytest.raises(mn.TraceError, match=r"^[^\n]*y > 0[^\n]*$"):
        mn.jit(f)(1.0, 2)


def test_a_loop_on_a_value_that_never_ends_is_refused():
    w = mn.Value(5.0)

    def settle():
        while w > 1:
            w.data -= 1

    with pytest.raises(mn.TraceError, match="while w > 1"):
        mn.jit(settle)()
    assert w.data == 5


def test_a_weight_that_is_replaced_is_refused():
    w = first = mn.Value(1.0)

    def step():
        nonlocal w
        (w * w).backward()
        w = w - 0.1 * w.grad

    with pytest.raises(mn.TraceError, match="changes `w`"):
        mn.jit(step)()
    assert w is first


def test_state_may_be_returned():
    totals = [[0.0, 0.0]]

    @mn.jit
    def add(x):
        totals[0][1] += x
        return totals

    assert [add(1.0), add(2.0), totals] == [[[0, 1]], [[0, 3]], [[0, 3]]]


def test_one_list_in_two_places_and_a_stored_value_are_refused():
    state, w = {"a": [0.0], "b": [0.0]}, mn.Value(1.0)

    def share(x):
        state["a"] = state["b"] = [state["a"][0] + x]

    for f in share, lambda x: state.update(last=w * x):
        with pytest.raises(mn.TraceError, match="keeps state"):
            mn.jit(f)(1.0)
    assert state == {"a": [0], "b": [0]}


def test_a_refused_draw_is_put_back_while_other_threads_are_alive():
    with ThreadPoolExecutor(1) as pool:
        state = pool.submit(random.getstate).result()
        with pytest.raises(mn.TraceError, match="random number"):
            mn.jit(lambda x: x * random.random())(1.0)
    assert random.getstate() == state


@pytest.mark.parametrize("shown", [lambda v: v.data, lambda v: v, lambda v: [mn.array([v]).data]])
def test_printing_a_number_that_changes_is_refused(shown, capsys):
    w = mn.Value(2.0)
    with pytest.raises(mn.TraceError, match="print it outside"):
        mn.jit(lambda x: print("loss", shown(w * x)))(1.0)
    assert not capsys.readouterr().out
