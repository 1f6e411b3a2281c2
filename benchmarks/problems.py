"""The training problems, each written once for us and once for an array library `xp`."""

from dataclasses import dataclass
from typing import Any

import gpt
import numpy as np

import micrograd_nn as mn


@dataclass
class Problem:
    title: str
    X: np.ndarray
    y: np.ndarray
    weights: list[np.ndarray]
    model: Any  # makes our model, at the starting weights
    forward: Any  # forward(xp, weights, X) gives the last sums, before any sigmoid or softmax
    loss: str
    optimizer: str
    rate: float
    batch: int
    epochs: int


def network(widths, hidden, output):
    rng = np.random.default_rng(0)
    weights = []
    for a, b in zip(widths, widths[1:], strict=False):
        weights += rng.uniform(-1, 1, (a, b)) * np.sqrt(6 / (a + b)), np.zeros(b)

    def model():
        kinds = [hidden] * (len(widths) - 2) + [output]
        ours = mn.Sequential([mn.Input((widths[0],)), *map(mn.Dense, widths[1:], kinds)])
        ours.set_weights(weights)
        return ours

    def forward(xp, weights, X):
        for i in range(0, len(weights), 2):
            X = (getattr(xp, hidden)(X) if i else X) @ weights[i] + weights[i + 1]
        return X

    return weights, model, forward


class Recurrent(mn.Module):
    def __init__(self, weights):
        self.into, self.w, self.b, self.out = (
            np.frompyfunc(mn.Value, 1, 1)(w).T.tolist() for w in weights
        )

    def __call__(self, xs):
        h = [0.0] * len(self.b)
        for x in xs:
            units = zip(self.w, self.b, self.into, strict=True)
            h = [mn.tanh(mn.dot(w, h, b) + u * x) for w, b, u in units]
        return mn.dot(self.out, h)


def recurrent(units):
    rng = np.random.default_rng(0)
    weights = [rng.normal(0, 0.3, shape) for shape in (units, (units, units), units, units)]

    def forward(xp, weights, X):
        into, w, b, out = weights
        h = xp.tanh(X[:, :1] * into + b)
        for t in range(1, X.shape[1]):
            h = xp.tanh(h @ w + b + X[:, t : t + 1] * into)
        return h @ out[:, None]

    return weights, lambda: Recurrent(weights), forward


def classes(rows, width):
    rng = np.random.default_rng(1)
    X = rng.random((rows, width))
    return X, ((X - 0.5) @ rng.normal(size=(width, 10))).argmax(axis=1)[:, None].astype(float)


def coffee():
    X, y = mn.datasets.coffee()
    data = np.tile((X - X.mean(0)) / X.std(0), (1000, 1)), np.tile(y, (1000, 1))
    net = network([2, 3, 1], "sigmoid", "sigmoid")
    title, loss = "Coffee, 62,500 steps", "binary_crossentropy"
    return Problem(title, *data, *net, loss, "adam", 0.01, 32, 10)


def beans():
    net = network([1, 2, 1], "sigmoid", "sigmoid")
    title = "Beans, 500,000 steps of one row"
    return Problem(title, *mn.datasets.beans(), *net, "sigmoid mse", "sgd", 0.03, 1, 5000)


def relu():
    X = np.random.default_rng(1).normal(size=(1000, 2))
    net, title = network([2, 16, 16, 1], "relu", None), "2-16-16-1 relu, batch 100, 2,000 steps"
    return Problem(title, X, np.sin(X[:, :1] * X[:, 1:]), *net, "mse", "sgd", 0.02, 100, 200)


SPARSE = "sparse_categorical_crossentropy"


def digits():
    net, title = network([64, 32, 10], "relu", "softmax"), "64-32-10, Adam, batch 32, 2,800 steps"
    return Problem(title, *classes(1792, 64), *net, SPARSE, "adam", 0.001, 32, 50)


def wide():
    net = network([784, 128, 10], "relu", "softmax")
    title = "784-128-10, Adam, batch 32, 2,000 steps"
    return Problem(title, *classes(6400, 784), *net, SPARSE, "adam", 0.0003, 32, 10)


def cell():
    X = np.random.default_rng(1).normal(size=(3200, 16))
    y, title = (
        np.tanh(X[:, -4:].sum(axis=1, keepdims=True)),
        "Recurrent cell, 8 units, 16 steps, batch 32, 2,000 steps",
    )
    return Problem(title, X, y, *recurrent(8), "mse", "adam", 0.003, 32, 20)


def untuned():
    X = np.random.default_rng(1).normal(size=(2400, 11))
    net, title = (
        network([11, 37, 19, 3], "tanh", None),
        "11-37-19-3 tanh, Adam, batch 24, 3,000 steps",
    )
    return Problem(title, X, np.sin(X[:, :3]), *net, "mse", "adam", 0.003, 24, 30)


def gpt1(batch=1):
    weights, title = gpt.starting_weights(), f"Small GPT, batch {batch}, 32,000 padded names"
    net = weights, lambda: gpt.Model(weights), gpt.forward
    return Problem(title, *gpt.names(32_000), *net, "next token", "adam", 0.001, batch, 1)


def gpt16():
    return gpt1(batch=16)


PROBLEMS = {f.__name__: f for f in (coffee, beans, relu, digits, wide, cell, untuned, gpt1, gpt16)}
