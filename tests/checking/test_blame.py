"""Mistakes for which an innocent line, or the wrong reason, is the easy thing to blame."""

import numpy as np
import pytest

import micrograd_nn as mn

rng = np.random.default_rng(0)
X, Y, W = rng.normal(size=(4, 3)), rng.normal(size=(4, 2)), rng.normal(size=(3, 2))
TWO = {"W1": rng.normal(size=(3, 5)), "W2": rng.normal(size=(5, 2))}


def unused_activation(p):
    h = X @ p["W1"]
    a = np.maximum(h, 0)
    out = h @ p["W2"]
    dout = 2 * (out - Y)
    dh = dout @ p["W2"].T * (h > 0)
    return np.sum((out - Y) ** 2), {"dW2": a.T @ dout, "dW1": X.T @ dh}


def wrong_length(W):
    a = X @ W
    loss = np.sum((a - Y) ** 2) / len(W)
    da = 2 * (a - Y) / len(X)
    return loss, X.T @ da


def lost_two(W):
    x = np.array([0.3, -1.2])
    e = W @ x - 1
    return np.sum(e**2), np.outer(e, x)


def constant(W):
    e = X @ W - Y
    return np.sum(e**2) / 2 / len(X), X.T @ e / 100


def clipped(W):
    e = X @ W - Y
    grad = 2 * X.T @ e
    return np.sum(e**2), np.clip(grad, -5, 5)


def in_place(W):
    x = X @ W
    c = x - x.mean(axis=0)
    dc = 2 * (c - Y)
    dx = dc
    dx -= dc.sum(axis=0)
    return np.sum((c - Y) ** 2), X.T @ dx


def dropout(p):
    keep = 0.8
    mask = np.random.default_rng(0).random((4, 5)) < keep
    h = X @ p["W1"]
    dropped = h * mask / keep
    dout = 2 * (dropped @ p["W2"] - Y)
    dh = dout @ p["W2"].T * mask
    return np.sum((dropped @ p["W2"] - Y) ** 2), {"dW2": dropped.T @ dout, "dW1": X.T @ dh}


def wrong_shape(p):
    e = X @ p["W"] + p["b"] - Y
    db = 2 * e
    return np.sum(e**2), {"dW": 2 * X.T @ e, "db": db}


def wrong_input(p):
    z = X @ p["W1"]
    a = np.tanh(z)
    dout = 2 * (a @ p["W2"] - Y)
    dW2 = z.T @ dout
    return np.sum((a @ p["W2"] - Y) ** 2), {
        "dW2": dW2,
        "dW1": X.T @ (dout @ p["W2"].T * (1 - a**2)),
    }


@pytest.mark.parametrize(
    ("f", "parameters", "line", "words"),
    [
        (unused_activation, TWO, "out = h @", 'Mended:  out = a @ p["W2"]'),
        (wrong_length, W, "loss = ", "the loss is divided by 3, but the batch has m = 4 rows"),
        (lost_two, W[:2], "return", "a factor 2 is missing"),
        (constant, W, "return", "every entry is 0.04 times the true one"),
        (constant, W, "return", "100 is used where the number of rows, m = 4, belongs"),
        (clipped, 3 * W, "return", "the gradient is clipped"),
        (in_place, W, "dx -= ", "First mistake: dx"),
        (in_place, W, "dx -= ", "1/m, for m = 4 rows, is missing"),
        (dropout, TWO, "dh = ", "leaves out the forward pass's `/ keep`"),
        (dropout, TWO, "dh = ", "every entry is 0.8 times the true one"),
        (wrong_shape, {"W": W, "b": np.ones(2)}, "db = ", "has shape (4, 2), but should have (2,)"),
        (wrong_input, TWO, "dW2 = ", "a belongs where z is"),
    ],
)
def test_one_line_is_blamed_for_the_right_reason(f, parameters, line, words):
    report = mn.check_backprop(f, parameters)
    (quoted,) = [x for x in str(report).splitlines() if x.startswith("  test_blame.py, line")]
    assert report.verdict == "wrong" and not report.missing
    assert quoted.partition(":  ")[2].startswith(line) and words in str(report), report
