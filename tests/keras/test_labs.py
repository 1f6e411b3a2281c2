"""A lab for each topic of a first course, written as for Keras. Regularisation's is a demo."""

import re
import runpy
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits, make_blobs
from support.seeds import global_seeds  # noqa: F401

from micrograd_nn import keras
from micrograd_nn.keras.activations import linear, relu, sigmoid
from micrograd_nn.keras.layers import Dense, Flatten, InputLayer
from micrograd_nn.keras.losses import BinaryCrossentropy, SparseCategoricalCrossentropy
from micrograd_nn.keras.models import Sequential
from micrograd_nn.keras.optimizers import Adam


def test_single_neurons():
    sizes = np.array([[1.0], [2.0]], dtype=np.float32)
    line = Dense(units=1, activation=linear)
    assert line.get_weights() == [] and line(sizes[0].reshape(1, 1)).shape == (1, 1)
    line.set_weights([np.array([[200]]), np.array([100])])
    assert line(sizes).tolist() == [[300], [500]]

    model = Sequential([Dense(1, input_dim=1, activation=sigmoid, name="L1")])
    model.get_layer("L1").set_weights([np.array([[2]]), np.array([-4.5])])
    np.testing.assert_allclose(model.predict(sizes), 1 / (1 + np.exp(4.5 - 2 * sizes)), 1e-6)


def test_handwritten_digits():
    digits = load_digits()
    X, y = digits.images / 16, digits.target
    pair = Sequential([keras.Input(shape=(64,)), Dense(15, "sigmoid"), Dense(1, "sigmoid")])
    pair.compile(loss=BinaryCrossentropy(), optimizer=Adam(0.01), metrics=["accuracy"])
    pair.fit(X[y < 2].reshape(-1, 64), y[y < 2, None], epochs=20, verbose=0)
    assert pair.history.history["accuracy"][-1] == 1

    model = Sequential([InputLayer((8, 8)), Flatten(), Dense(25, relu), Dense(15, relu), Dense(10)])
    model.compile(Adam(0.003), SparseCategoricalCrossentropy(from_logits=True), metrics=["acc"])
    model.fit(X[::2], y[::2], epochs=60, verbose=0)
    assert model.evaluate(X[1::2], y[1::2], batch_size=64, verbose=0)[1] > 0.92
    assert model.count_params() == 65 * 25 + 26 * 15 + 16 * 10


def blobs():
    return make_blobs(400, centers=[[-5, 2], [-2, -2], [1, 2], [5, -2]], random_state=30)


def test_softmax_and_logits_take_the_same_steps():
    (X, y), chances = blobs(), []
    for last in "softmax", "linear":
        keras.utils.set_random_seed(0)
        model = Sequential([Dense(25, activation="relu"), Dense(4, activation=last)])
        loss = SparseCategoricalCrossentropy(from_logits=last == "linear")
        model.compile(loss=loss, optimizer=Adam(0.001))
        model.fit(X, y, epochs=10, verbose=0)
        chances.append(model.predict(X))
    np.testing.assert_allclose(chances[0], keras.activations.softmax(chances[1]), atol=1e-9)


def test_multiclass_blobs():
    X, y = blobs()
    model = Sequential([Dense(4, "relu", name="L1"), Dense(4, "softmax", name="L2")])
    model.compile(loss="categorical_crossentropy", optimizer=Adam(0.01))
    model.fit(x=X, y=keras.utils.to_categorical(y), epochs=200, verbose=0)
    (W1, b1), (W2, b2) = (model.get_layer(name).get_weights() for name in ("L1", "L2"))
    hidden = np.maximum(0, X @ W1 + b1)
    np.testing.assert_allclose(model.layers[0](X), hidden, atol=1e-12)
    assert ((hidden @ W2 + b2).argmax(axis=1) == y).mean() > 0.97


def test_bias_variance_and_regularisation(tmp_path, capsys):
    demo = shutil.copy(Path(__file__).parents[2] / "demos" / "regularisation.py", tmp_path)
    runpy.run_path(demo)
    plt.close("all")
    errors = np.array(re.findall(r"([\d.]+)%", capsys.readouterr().out), float).reshape(3, 2)
    biased, free, cured = errors
    assert biased.min() > 35 and free[0] < cured[0] and free[1] > cured[1] + 1
    assert (tmp_path / "output" / "regularisation.png").exists()
