"""Each optimizer against its published formula, written out in NumPy."""

import numpy as np
import pytest
from support.models import weights

import micrograd_nn as mn
from micrograd_nn.training.optimizers import SGD, Adam, Optimizer, RMSprop

X = np.random.default_rng(0).normal(size=(6, 2))
Y = np.random.default_rng(1).normal(size=(6, 2)) * 3
both = pytest.mark.parametrize("compiled", [True, False])


def train(optimizer, compiled=True, **options):
    model = mn.Layer(2, 2, False, seed=0)
    options |= {"epochs": 4, "verbose": False, "compiled": compiled}
    mn.fit(model, X, Y, loss="mse", optimizer=optimizer, **options)
    return weights(model)


def by_hand(step):
    """A row for each neuron: its two weights and its bias."""
    w, rows = np.reshape(weights(mn.Layer(2, 2, False, seed=0)), (2, 3)), np.c_[X, np.ones(6)]
    memory = np.zeros((3, 2, 3))
    for t in range(1, 5):
        w -= step((rows @ w.T - Y).T @ rows / 6, memory, t)
    return w.ravel()


def nesterov(g, m, t):
    m[0] = 0.8 * m[0] - 0.1 * g
    return 0.1 * g - 0.8 * m[0]


def adam(g, m, t):
    m[:2] = 0.5 * m[0] + 0.5 * g, 0.7 * m[1] + 0.3 * g * g
    return 0.1 * np.sqrt(1 - 0.7**t) / (1 - 0.5**t) * m[0] / (np.sqrt(m[1]) + 0.01)


def rmsprop(g, m, t, momentum=0, centered=False):
    m[0], m[2] = 0.9 * m[0] + 0.1 * g * g, 0.9 * m[2] + 0.1 * g
    m[1] = momentum * m[1] + 0.1 * g / np.sqrt(m[0] - centered * m[2] ** 2 + 1e-7)
    return m[1]


def shortened(g):
    return g * min(1, 0.5 / np.linalg.norm(g))


CASES = [
    (lambda: SGD(0.1, 0.8, nesterov=True), nesterov),
    (lambda: Adam(0.1, 0.5, 0.7, 0.01), adam),
    (lambda: RMSprop(0.1), rmsprop),
    (lambda: RMSprop(0.1, momentum=0.5), lambda *xs: rmsprop(*xs, 0.5)),
    (lambda: RMSprop(0.1, centered=True), lambda *xs: rmsprop(*xs, 0, True)),
    (lambda: SGD(0.1, clipvalue=0.5), lambda g, *_: 0.1 * g.clip(-0.5, 0.5)),
    (lambda: SGD(0.1, global_clipnorm=0.5), lambda g, *_: 0.1 * shortened(g)),
    (
        lambda: SGD(0.1, clipnorm=0.5),
        lambda g, *_: 0.1 * np.c_[shortened(g[:, :2]), shortened(g[:, 2])],
    ),
]


@both
@pytest.mark.parametrize("make, step", CASES, ids=[repr(make()) for make, _ in CASES])
def test_steps(make, step, compiled):
    np.testing.assert_allclose(train(make(), compiled), by_hand(step), 1e-10)


@both
def test_a_setting_assigned_in_a_callback_takes_effect(compiled):
    optimizer = SGD(0.1)
    clipped = train(
        optimizer, compiled, callbacks=[lambda *_: setattr(optimizer, "clipvalue", 0.1)]
    )
    expected = by_hand(lambda g, _, t: 0.1 * (g if t == 1 else g.clip(-0.1, 0.1)))
    np.testing.assert_allclose(clipped, expected, 1e-10)


class Slowing(Optimizer):
    average_count = clock_count = 1
    share = 0.5

    def descend(self, w, g, averages, clocks):
        total = self.share * averages[0] + g
        return w - self.learning_rate * total / clocks[0], [total], [clocks[0] + 1]


@both
def test_an_optimizer_of_ones_own_sees_its_attributes_change(compiled):
    def step(g, m, t):
        m[0] = (0.5 if t < 3 else 0.2) * m[0] + g
        return 0.1 * m[0] / t

    optimizer = Slowing(0.1)
    change = [lambda epoch, logs: epoch == 1 and setattr(optimizer, "share", 0.2)]
    np.testing.assert_allclose(train(optimizer, compiled, callbacks=change), by_hand(step), 1e-10)


def test_an_update_that_branches_runs_in_python():
    class Sign(Optimizer):
        def descend(self, w, g, averages, clocks):
            return w - (0.1 if g > 0 else -0.1), [], []

    with pytest.warns(UserWarning, match="branches"):
        np.testing.assert_allclose(train(Sign()), by_hand(lambda g, *_: 0.1 * np.sign(g)))


@both
def test_an_update_may_not_keep_state_in_attributes(compiled):
    class Counting(Optimizer):
        steps = 0

        def descend(self, w, g, averages, clocks):
            self.steps += 1
            return w - g / self.steps, [], []

    with pytest.raises(ValueError, match="cannot assign steps"):
        train(Counting(), compiled)


@pytest.mark.parametrize(
    "options", [{"clipvalue": 0}, {"clipnorm": 1, "clipvalue": 1}, {"beta_1": 1}, {"epsilon": "1"}]
)
def test_a_bad_setting_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Adam(**options)


def test_pytorchs_whole_call_gets_the_advice_about_parameters():
    with pytest.raises(TypeError, match=r"Adam\(0.1\).*step\(model.parameters"):
        mn.optimizers.Adam(mn.Neuron(1).parameters(), lr=0.01)


@pytest.mark.parametrize("decorate", [lambda f: f, mn.jit])
def test_a_step_takes_arrays_among_its_parameters(decorate):
    W, b, optimizer = mn.array(np.ones((2, 2))), mn.Value(1.0), mn.optimizers.SGD(0.25)

    @decorate
    def step():
        W.grad = b.grad = 0
        (np.sum(W * W) + b).backward()
        optimizer.step([W, b])

    for _ in range(5):
        step()
    assert (W.data == 0.5**5).all() and b.data == -0.25
