"""Penalties, row weights and dropout: against hand derivations, and compiled against plain."""

import copy
from functools import partial

import numpy as np
import pytest
from support.models import weights

import micrograd_nn as mn
from micrograd_nn.keras.regularizers import L1, L1L2, L2

RNG = np.random.default_rng(0)
X, Y, W = RNG.normal(size=(9, 3)), RNG.integers(0, 2, 9), RNG.random(9)
fit = partial(mn.fit, loss="mse", verbose=False)
SGD = mn.optimizers.SGD
both = pytest.mark.parametrize("compiled", [True, False])


def line():
    model = mn.Neuron(3, False, seed=0)
    model.b.data = 0.5
    return model


@both
@pytest.mark.parametrize(
    "options, each",
    [
        ({"sample_weight": W}, W),
        ({"class_weight": {1: 4}}, 1 + 3 * Y),
        ({"sample_weight": list(W), "class_weight": {0: 0, 1: 2}}, 2 * W * Y),
    ],
)
def test_a_step_with_penalties_and_row_weights(options, each, compiled):
    model = line()
    model.kernel_regularizer, model.bias_regularizer = L1L2(0.1, 0.2), lambda b: np.sum(b**4)
    w, rows = np.array(weights(model)), np.c_[X, np.ones(9)]
    miss, k = rows @ w - Y, w[:3]
    loss = (each * miss**2).mean() + 0.1 * abs(k).sum() + 0.2 * k @ k + 0.5**4
    g = 2 * (each * miss) @ rows / 9 + [*0.1 * np.sign(k) + 0.4 * k, 4 * 0.5**3]
    assert mn.evaluate(model, X, Y, loss="mse", sample_weight=each) == pytest.approx(loss)
    logs = fit(model, X, Y, optimizer=SGD(0.1), metrics=["mae"], compiled=compiled, **options)
    np.testing.assert_allclose(weights(model), w - 0.1 * g, 1e-12)
    assert logs.history == {"loss": [pytest.approx(loss)], "mae": [pytest.approx(abs(miss).mean())]}


def test_validation_takes_its_own_row_weights_and_no_class_weights():
    options = {"optimizer": SGD(1e-12), "class_weight": {1: 9}}
    split = fit(line(), X, Y, sample_weight=W, validation_split=0.3, **options)
    given = fit(line(), X[:6], Y[:6], validation_data=(X[6:], Y[6:], W[6:]), **options)
    expected = (W * (mn.predict(line(), X).ravel() - Y) ** 2)[6:].mean()
    assert split.history["val_loss"] + given.history["val_loss"] == pytest.approx([expected] * 2)


@pytest.mark.parametrize(
    "options, error",
    [
        ({"sample_weight": W[:3]}, "needs 9 numbers"),
        ({"sample_weight": -W}, "row 0.*negative"),
        ({"sample_weight": 0 * W}, "0 for every row"),
        ({"class_weight": {"1": 2}}, "class numbers"),
        ({"class_weight": {1: np.nan}}, r"class_weight\[1\]"),
        ({"class_weight": {1: 2}, "y": W}, "no class label"),
    ],
)
def test_bad_weights_are_named(options, error):
    with pytest.raises(ValueError, match=error):
        fit(line(), X, **{"y": Y} | options, optimizer="sgd")


@both
def test_a_penalty_assigned_in_a_callback_takes_effect(compiled):
    model, twin = line(), line()
    add = [lambda *_: setattr(model, "kernel_regularizer", L1(0.3))]
    fit(model, X, Y, optimizer="sgd", epochs=2, callbacks=add, compiled=compiled)
    fit(twin, X, Y, optimizer="sgd")
    twin.kernel_regularizer = L1(0.3)
    fit(twin, X, Y, optimizer="sgd")
    np.testing.assert_allclose(weights(model), weights(twin), 1e-12)


class Everything(mn.Module):
    def __init__(self, seed=None):
        self.first, self.drop = mn.Layer(3, 9, "tanh", seed=0), mn.Dropout(0.4, seed=seed)
        self.second, self.last = mn.Layer(9, 5, "tanh", seed=1), mn.Neuron(5, False, seed=2)
        self.first.trainable, self.second.kernel_regularizer = False, L2(0.1)

    def __call__(self, x):
        return self.last(self.drop(self.second(self.drop(self.first(x)))))


@pytest.mark.parametrize("batch", [1, 4, 9])
def test_all_four_are_compiled_and_agree_with_plain_values(batch):
    def run(seed, parts=(4,), compiled=True):
        model, optimizer = Everything(), mn.optimizers.Adam(0.05)
        options = {"seed": seed, "batch_size": batch, "shuffle": False, "compiled": compiled}
        for epochs in parts:
            fit(model, X, Y, optimizer=optimizer, epochs=epochs, sample_weight=W, **options)
        return weights(model)

    np.testing.assert_allclose(run(0), run(0, compiled=False), 1e-8)
    assert run(0) == run(0, (1, 3)) != run(1) and run(None) != run(None)


def test_a_layers_own_seed_repeats_its_masks():
    runs = [Everything(seed) for seed in (5, 5, 6)]
    for model in runs:
        fit(model, X, Y, optimizer="sgd", shuffle=False)
    assert weights(runs[0]) == weights(runs[1]) != weights(runs[2])


@pytest.mark.parametrize("compiled", [True, False])
def test_a_model_that_asks_is_told_when_it_is_training(compiled):
    class Asking(mn.Module):
        def __init__(self):
            self.w, self.drop = mn.Value(0), mn.Dropout(0.5)

        def __call__(self, x, training=False):
            return self.drop(x, training=training)[0] + 0 * self.w

    data = np.ones(50), np.ones(50)
    logs = fit(Asking(), *data, optimizer="sgd", validation_data=data, compiled=compiled).history
    assert set(logs["loss"]) == {1} and set(logs["val_loss"]) == {0}


def test_masks_are_new_for_each_row_and_unit_and_only_while_training():
    class Passing(mn.Module):
        def __init__(self):
            self.w, self.drop = mn.Value(0), mn.Dropout(0.25)

        def __call__(self, x):
            return [v + 0 * self.w for v in self.drop([x[0], x[0]])]

    scores = [lambda y, p: p[0] > 0, lambda y, p: p[0] * p[1], lambda y, p: p[1]]
    data = np.ones(20_000), np.ones((20_000, 2))
    options = {"optimizer": "sgd", "metrics": scores, "validation_data": data, "seed": 0}
    logs = list(fit(Passing(), *data, epochs=2, **options).history.values())
    np.testing.assert_allclose(logs[1:4], [[0.75] * 2, [1] * 2, [1] * 2], atol=0.025)
    assert logs[1][0] != logs[1][1] and logs[4] == [0, 0]


def test_dropout_by_hand():
    drop, ones = mn.Dropout(0.5), [mn.Value(1) for _ in range(100)]
    assert drop(ones) == ones and {v.data for v in drop(ones, training=True)} == {0, 2}
    masks = drop(np.ones((2, 100)), training=True)
    assert set(masks.flat) == {0, 2} and (masks[0] != masks[1]).any()
    with pytest.raises(mn.TraceError, match="random"):
        mn.jit(lambda x: drop(x, training=True))(1.0)


def test_the_settings_are_saved_with_a_module_of_ones_own(tmp_path):
    model = Everything(seed=3)
    blank = copy.deepcopy(model)
    model.drop.rate, model.last.bias_regularizer, model.first.trainable = 0.1, L1(2), True
    mn.save(model, tmp_path / "model.json")
    mn.load(tmp_path / "model.json", into=blank)
    for each in model, blank:
        fit(each, X, Y, optimizer="sgd", seed=0, epochs=2)
    assert weights(blank) == weights(model)
