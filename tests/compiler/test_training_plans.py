"""Compiled fit and predict against the same work on plain Values."""

import copy
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.models import SHAPES

import micrograd_nn as mn
from micrograd_nn.compiler import training_plan
from micrograd_nn.compiler.runtime import plan, threads
from micrograd_nn.compiler.schedule import straight
from micrograd_nn.testing import expressions

SIZES = st.sampled_from([1, 2, 3, 4, 5, 7, 8, 9, 13, 15, 16, 17])
BATCHES = st.sampled_from([1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 31, 32, 33, 127, 129, 200])
OPTIMIZERS = st.sampled_from(
    [
        mn.optimizers.SGD(0.01),
        mn.optimizers.SGD(0.005, momentum=0.9, weight_decay=0.1),
        mn.optimizers.Adam(0.01),
        mn.optimizers.Adam(0.01, weight_decay=0.1),
    ]
)


def agree(model, X, y, optimizer, new_rows=None, **options):
    runs, new_rows = [], X[::-1] * 0.9 if new_rows is None else new_rows
    for compiled in False, True:
        own, own_optimizer = copy.deepcopy((model, optimizer))
        history = mn.fit(
            own, X, y, optimizer=own_optimizer, epochs=2, seed=0, verbose=False,
            compiled=compiled, **options,
        )  # fmt: skip
        with np.errstate(all="ignore"):
            fresh = mn.predict(own, new_rows, compiled=compiled)
        runs.append([*history.history.values(), [p.data for p in own.parameters()], fresh])
    for eager, compiled in zip(*runs, strict=True):
        np.testing.assert_allclose(compiled, eager, rtol=1e-7, atol=1e-8)


def kernels_of(made):
    return [step.kernel[0].__name__ for step in plan.every_step(made.steps)]


def data(batch, width, extra):
    rng = np.random.default_rng(batch)
    return rng.uniform(-1, 1, (batch + 1 + extra % batch, width)), rng


@settings(max_examples=25)
@given(st.lists(SIZES, min_size=2, max_size=4), BATCHES, st.integers(0, 50), OPTIMIZERS, st.data())
def test_networks_of_any_width_and_batch(host, widths, batch, extra, optimizer, draws):
    X, rng = data(batch, widths[0], extra)
    activation = draws.draw(st.sampled_from(["relu", "tanh", "sigmoid", "leaky_relu", "softplus"]))
    outputs = widths[-1]
    labels, bits = rng.integers(0, outputs, len(X)), rng.integers(0, 2, (len(X), outputs))
    tasks = [
        ("tanh", "mse", bits),
        ("sigmoid", "binary_crossentropy", bits),
        (None, "hinge", bits),
    ] + [
        ("softmax", "sparse_categorical_crossentropy", labels),
        (None, mn.losses.CategoricalCrossentropy(from_logits=True), np.eye(outputs)[labels]),
    ] * (outputs > 1)
    output, loss, y = draws.draw(st.sampled_from(tasks))
    accuracy = "binary_accuracy" if loss in ("mse", "hinge") else "accuracy"
    model = mn.MLP(widths[0], widths[1:], activation, output, seed=extra)
    agree(model, X, y, optimizer, loss=loss, batch_size=batch, metrics=[accuracy])


@pytest.mark.parametrize("shape", SHAPES)
@settings(max_examples=4)
@given(st.integers(1, 6), st.integers(1, 6), BATCHES.filter(lambda n: n < 40), st.integers(0, 50))
def test_modules_of_any_shape(shape, host, width, units, batch, extra):
    X, rng = data(batch, width, extra)
    optimizer = mn.optimizers.SGD(1e-3, momentum=0.5)
    agree(shape(width, units), X, rng.random(len(X)), optimizer, loss="mse", batch_size=batch)


@pytest.mark.parametrize("shape", SHAPES)
def test_single_rows_of_a_model_too_large_for_straight_code(shape, monkeypatch, plans):
    monkeypatch.setattr(straight, "LIMIT", 0)
    X, rng = data(5, 7, 0)
    agree(shape(7, 7), X, rng.random(len(X)), mn.optimizers.SGD(1e-3), loss="mse", batch_size=1)


class Formula(mn.Module):
    def __init__(self, program, kinds):
        self.program, self.kinds = program, kinds
        self.ps = [mn.Value(x) for x in program.inputs]

    def __call__(self, x):
        choices = [(p, p * v, p + v, v) for p, v in zip(self.ps, x, strict=True)]
        return mn.tanh(self.program([c[k] for c, k in zip(choices, self.kinds, strict=False)]))


@given(expressions(), st.lists(st.integers(0, 3), min_size=4, max_size=4), BATCHES)
def test_random_programs_as_models(program, kinds, batch):
    X, rng = data(batch, len(program.inputs), 3)
    optimizer = mn.optimizers.SGD(1e-3)
    agree(Formula(program, kinds), X, rng.random(len(X)), optimizer, loss="mse", batch_size=batch)


def test_a_loss_may_use_the_parameters():
    class Penalised(mn.Module):
        def __init__(self):
            self.net = mn.MLP(2, [5, 1], seed=0)

        def __call__(self, x):
            return [self.net(x), sum(p * p for p in self.net.parameters())]

    X, rng = data(9, 2, 4)
    loss = lambda y, out: (y - out[0]) ** 2 + 0.01 * out[1]  # noqa: E731
    agree(Penalised(), X, rng.random(len(X)), mn.optimizers.Adam(0.01), loss=loss, batch_size=9)


@pytest.mark.parametrize("count", [2, 3])
def test_steps_shared_among_threads(count, monkeypatch, plans):
    monkeypatch.setattr(plan, "HEAVY", 1)
    monkeypatch.setattr(threads, "count", lambda: count)
    X, rng = data(33, 21, 5)
    model = mn.MLP(21, [19 + count, 11, 1], "tanh", seed=0)
    agree(model, X, rng.random(len(X)), mn.optimizers.Adam(0.01), loss="mse", batch_size=33)
    assert kernels_of(plans[0]).count("share") > 2


class Words(mn.Module):
    """Look-ups in a table of parameters, in a frozen one, and among numbers of the row's own."""

    def __init__(self):
        self.table = [[mn.Value(math.sin(3 * i + k)) for k in range(3)] for i in range(5)]
        self.net, self.frozen = mn.MLP(6, [9, 5], "tanh", seed=0), mn.Layer(5, 5, "tanh", seed=1)
        self.frozen.trainable = False

    def __call__(self, x):
        scores = self.frozen(self.net([*mn.take(self.table, x[0]), *mn.take(self.table, x[1])]))
        return mn.take(scores, x[2]) * mn.take([1.0, 2, 3, 4, 5], x[0]) + mn.exp(self.table[0][0])


@pytest.mark.parametrize("batch, count", [(1, 1), (7, 1), (29, 2), (29, 3), (300, 2)])
def test_look_ups_with_the_rows_shared_out_among_threads(batch, count, host, monkeypatch, plans):
    monkeypatch.setattr(training_plan, "HEAVY", 1)
    monkeypatch.setattr(training_plan, "_USES", 1)
    monkeypatch.setattr(threads, "count", lambda: count)
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 5, (batch + 3, 3)) * 1.0, rng.random(batch + 3)
    agree(Words(), X, y, mn.optimizers.Adam(0.01), X, loss="mse", batch_size=batch)
    assert kernels_of(plans[0]).count("tiles") == count
    X[max(batch - 1, 1), 1] = 5
    with pytest.raises(IndexError, match="from 0 to 4, got 5"):
        mn.fit(Words(), X, y, loss="mse", optimizer="adam", batch_size=batch, shuffle=False)


@pytest.mark.parametrize("cores, helpers", [(1.3, 0), (2.1, 1), (2.9, 2)])
def test_threads_that_were_short_of_cores_rest_for_a_while(cores, helpers, monkeypatch):
    now, team = [0.0], threads.Team()
    monkeypatch.setattr(threads, "count", lambda: 3)
    monkeypatch.setattr(threads, "perf_counter", lambda: now[0])
    monkeypatch.setattr(threads, "process_time", lambda: now[0] * cores)

    def helpers_of_a_run():
        team.run(lambda: now.insert(0, now[0] + 0.1))
        hired = len(team._helpers)
        team.dismiss()
        return hired

    assert [helpers_of_a_run() for _ in range(4)] == [2, 2, helpers, helpers]  # once is chance
    now[0] += 10
    assert helpers_of_a_run() == 2
