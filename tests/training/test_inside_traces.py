"""predict, evaluate and model(table) follow the weights inside a jitted step, or under fit."""

from functools import partial

import numpy as np
import pytest
from support.models import weights

import micrograd_nn as mn
from micrograd_nn import keras
from micrograd_nn.graph import tape

X = np.random.default_rng(0).normal(size=(6, 2))
Y = (X[:, 0] > 0) * 1.0
ACCURACY = {"loss": "binary_crossentropy", "metrics": ["accuracy", "root_mean_squared_error"]}


def network():
    scale = mn.Normalization()
    scale.adapt(X)
    layers = [scale, mn.Dense(3, "tanh", kernel_regularizer="l2"), mn.Dropout(0.5)]
    return mn.Sequential([mn.Input(2), *layers, mn.Dense(1, "sigmoid")], seed=0)


READINGS = {
    "evaluate": lambda model, X, y: mn.evaluate(model, X, y, loss="mse"),
    "metrics": lambda model, X, y: mn.evaluate(model, X, y, **ACCURACY),
    "weighted": lambda model, X, y: mn.evaluate(model, X, y, loss="hinge", sample_weight=y + 1),
    "predict": lambda model, X, y: ((mn.predict(model, X).ravel() - y) ** 2).mean(),
    "call": lambda model, X, y: ((model(X)[:, 0] - y) ** 2).mean(),
    "chained": lambda model, X, y: model.layers[3](2 * model.layers[1](X)).ravel(),
    "layer": lambda model, X, y: model.layers[1](model.layers[0](X)),
}


@pytest.mark.parametrize("passed", [False, True])
@pytest.mark.parametrize("read", READINGS.values(), ids=READINGS)
def test_a_jitted_step_sees_the_weights_move(read, passed):
    def story(decorate):
        model, optimizer, runs = network(), mn.optimizers.SGD(0.5), []

        @decorate
        def step(*data):
            model.zero_grad()
            sum((model(list(x)) - y) ** 2 for x, y in zip(X, Y, strict=True)).backward()
            optimizer.step(model.parameters())
            return read(model, *(data or (X, Y)))

        for k in range(8):
            runs.append(step(X + k / 100, Y) if passed else step())
        return np.array(runs)

    expected = story(lambda f: f)
    np.testing.assert_allclose(story(mn.jit), expected, 1e-9)
    assert not np.allclose(expected[0], expected[-1])


@pytest.mark.parametrize("read", READINGS.values(), ids=READINGS)
def test_a_model_under_fit_may_predict(read):
    class Centred(mn.Module):
        def __init__(self):
            self.net = network()

        def __call__(self, x):
            return self.net(x) - np.sum(read(self.net, X, Y)) / 10

    ends = []
    for compiled in True, False:
        options = {"epochs": 5, "seed": 0, "verbose": False, "compiled": compiled}
        logs = mn.fit(model := Centred(), X, Y, loss="mse", optimizer="sgd", **options).history
        ends.append([*logs["loss"], *weights(model)])
    np.testing.assert_allclose(*ends, 1e-9)


@pytest.mark.parametrize(
    "model, data",
    [
        (network(), X),
        (mn.Dense(3, "softmax"), X),
        (mn.Sequential([keras.layers.Flatten(), mn.Dense(2)]), X.reshape(2, 3, 2)),
        (mn.Sequential([mn.Embedding(3, 2), mn.Dense(1)]), np.array([[0, 1], [2, 2]])),
        (network().layers[0], X[0]),
    ],
)
def test_a_jitted_call_on_a_table_gives_the_table(model, data):
    compiled = mn.jit(lambda rows: model(rows))
    for rows in [data, data[::-1]] * 3:
        assert isinstance(found := compiled(rows), np.ndarray) and found.dtype == float
        np.testing.assert_allclose(found, model(rows), 1e-12)


@pytest.mark.parametrize(
    "rows, labels, error",
    [(X, Y + 2, "out of range"), (X, Y / 2, "fractional"), (X + np.inf, Y, "finite")],
)
def test_bad_data_in_a_later_call_is_still_refused(rows, labels, error):
    model = mn.MLP(2, [2, 2], "tanh", "softmax", seed=0)
    score = mn.jit(lambda X, y: mn.evaluate(model, X, y, loss="sparse_categorical_crossentropy"))
    for _ in range(10):
        score(X, Y)
    with pytest.raises(ValueError, match=error):
        score(rows, labels)


def test_fit_inside_a_jitted_function_is_refused():
    train = partial(mn.fit, mn.Neuron(2), X, Y, loss="mse", optimizer="sgd", verbose=False)
    with pytest.raises(mn.TraceError, match="Call it outside"):
        mn.jit(lambda: train().history["loss"])()


@pytest.mark.parametrize("own_optimizer, own_weight", [(True, True), (True, False), (False, True)])
@pytest.mark.parametrize("kind", [partial(mn.optimizers.SGD, momentum=0.9), mn.optimizers.Adam])
def test_optimizer_state_made_in_a_call_ends_with_it(kind, own_optimizer, own_weight):
    def story(decorate):
        outer, weight = kind(0.1), mn.Value(1.0)

        @decorate
        def descend(x):
            optimizer, w = (
                kind(0.1) if own_optimizer else outer,
                mn.Value(1.0) if own_weight else weight,
            )
            for _ in range(2):
                w.grad = 0.0
                (w * w * x).backward()
                optimizer.step([w])
            return w.data

        return [descend(0.5) for _ in range(8)]

    np.testing.assert_allclose(story(mn.jit), story(lambda f: f), 1e-12)


def test_an_optimizer_made_in_a_call_may_take_its_learning_rate_from_an_argument():
    @mn.jit
    def descend(learning_rate):
        w = mn.Value(1.0)
        (w * w).backward()
        mn.optimizers.SGD(learning_rate, momentum=0.9).step([w])
        return w.data

    assert [descend(k / 16) for k in range(1, 9)] == [1 - k / 8 for k in range(1, 9)]
    with pytest.raises(ValueError, match="above 0"):
        descend(0.0)


def test_a_jitted_step_may_be_the_first_to_call_a_layer():
    def story(decorate):
        model = mn.Sequential([mn.Dense(2, "tanh"), mn.Dense(1)], seed=0)
        optimizer = mn.optimizers.Adam(0.1)

        @decorate
        def step(x):
            loss = (model(x) - 1) ** 2
            model.zero_grad()
            loss.backward()
            optimizer.step(model.parameters())
            return loss.data

        return [step(x) for x in X]

    np.testing.assert_allclose(story(mn.jit), story(lambda f: f), 1e-9)


@pytest.mark.parametrize("read", READINGS.values(), ids=READINGS)
def test_a_large_table_is_traced_for_one_row(read, monkeypatch):
    monkeypatch.setattr(tape, "MAX_OPERATIONS", 2000)
    model, data = network(), (np.tile(X, (500, 1)), np.tile(Y, 500))
    compiled = mn.jit(lambda X, y: read(model, X, y))
    for _ in range(6):
        model.layers[1].neurons[0].b.data += 0.1
        np.testing.assert_allclose(compiled(*data), read(model, *data), 1e-9)


@pytest.mark.parametrize("data", [X, np.tile(X, (100, 1))], ids=len)
def test_a_table_of_values_has_a_gradient(data):
    model = mn.Sequential([mn.Input(2), mn.Dense(3)], seed=0)
    expected = data.sum(axis=0) @ model.layers[0].kernel[:, 1]
    derivative, k = mn.grad(lambda k, rows: model(k * rows)[:, 1].sum()), mn.Value(2.0)

    @mn.jit
    def step(rows):
        k.grad = 0.0
        model(k * rows)[:, 1].sum().backward()
        return k.grad

    found = [derivative(2.0, data).data, mn.jit(derivative)(2.0, data), step(data)]
    assert found == pytest.approx([expected] * 3)
