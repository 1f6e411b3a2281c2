"""A NumPy network with three silent slips, mended one at a time as `check_backprop` names them."""

import numpy as np

import micrograd_nn as mn

SLIPS = ["db2 summed without an axis", "W2 not transposed", "tanh's derivative taken at Z1"]


def homework(slips):
    def forward_backward(parameters, X, Y):
        W1, b1, W2, b2 = parameters.values()
        m = X.shape[1]

        Z1 = W1 @ X + b1
        A1 = np.tanh(Z1)
        Z2 = W2 @ A1 + b2
        A2 = np.exp(Z2) / np.sum(np.exp(Z2), axis=0)
        cost = -np.sum(Y * np.log(A2)) / m

        dZ2 = A2 - Y
        dW2 = dZ2 @ A1.T / m
        db2 = np.sum(dZ2) / m if SLIPS[0] in slips else np.sum(dZ2, axis=1, keepdims=True) / m
        dA1 = W2 @ dZ2 if SLIPS[1] in slips else W2.T @ dZ2
        dZ1 = dA1 * (1 - Z1**2) if SLIPS[2] in slips else dA1 * (1 - A1**2)
        dW1 = dZ1 @ X.T / m
        db1 = np.sum(dZ1, axis=1, keepdims=True) / m
        return cost, {"dW1": dW1, "db1": db1, "dW2": dW2, "db2": db2}

    return forward_backward


def drafts():
    """The report on each draft, from all three slips to none."""
    rng = np.random.default_rng(0)
    shapes = {"W1": (3, 2), "b1": (3, 1), "W2": (3, 3), "b2": (3, 1)}
    parameters = {name: rng.normal(0, 0.5, shape) for name, shape in shapes.items()}
    X, Y = rng.normal(size=(2, 20)), np.eye(3)[rng.integers(3, size=20)].T
    return [mn.check_backprop(homework(SLIPS[mended:]), parameters, X, Y) for mended in range(4)]


if __name__ == "__main__":
    for number, report in enumerate(drafts(), 1):
        print(f"--- Draft {number}\n{report}\n")
