"""What penalties, a frozen layer, row weights and dropout add to a fit; and diagnose's time."""

from statistics import median

import numpy as np
from timing import clock, fresh, race, ratio, report

import micrograd_nn as mn

FEATURES = "penalties", "frozen", "weights", "dropout"
# The widths, the rows, the batch and the epochs.
SHAPES = [
    ([2, 16, 16, 1], 1000, 100, 200),
    ([64, 32, 10], 1792, 32, 50),
    ([11, 37, 19, 3], 1200, 24, 60),
    ([400, 25, 15, 10], 2000, 32, 10),
]


def data(widths, rows):
    rng = np.random.default_rng(0)
    return rng.normal(size=(rows, widths[0])), rng.normal(size=(rows, widths[-1])), rng.random(rows)


def fitting(widths, rows, batch, epochs, features=()):
    """Each layer has an L2 penalty and each hidden one dropout. The last is the frozen one."""
    X, y, weights = data(widths, rows)
    model = mn.Sequential([mn.Input(widths[:1])], seed=0)
    penalty = "l2" if "penalties" in features else None
    for width in widths[1:-1]:
        model.add(mn.Dense(width, "relu", kernel_regularizer=penalty))
        if "dropout" in features:
            model.add(mn.Dropout(0.2))
    model.add(mn.Dense(widths[-1], kernel_regularizer=penalty, trainable="frozen" not in features))
    model.compile("adam", "mse")
    weights = weights if "weights" in features else None
    return lambda: model.fit(X, y, batch, epochs, sample_weight=weights, verbose=False)


def both(*shape):
    fits = fitting(*shape), fitting(*shape, FEATURES)
    for fit in fits:
        fit()
    return race(*fits, rounds=3)


def diagnosing():
    X, y, _ = data([64, 10], 2000)
    model, diagnose = mn.MLP(64, [32, 10], output="softmax", seed=0), mn.diagnose
    loss = "sparse_categorical_crossentropy"
    return [clock(lambda: diagnose(model, X, y.argmax(axis=1), loss=loss))]


def row(shape):
    plain, full = fresh(both, *shape)
    title = f"{'-'.join(map(str, shape[0]))}, batch {shape[2]}"
    return [title, median(plain), median(full), ratio(plain, full)]


if __name__ == "__main__":
    report(["Network", "Plain fit", "With all four", "Cost"], map(row, SHAPES))
    (seconds,) = fresh(diagnosing)
    cells = ["64-32-10, 2,000 rows", median(seconds), min(seconds), max(seconds)]
    report(["A first diagnose", "Median", "Least", "Most"], [cells])
