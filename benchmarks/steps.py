"""Hand-written steps under one decorator, and `vmap`, beside JAX and plain Python.

Name cases as arguments to run only those. JAX's step is jitted too, has its data in place, and is
called from Python. A first call includes all tracing and compiling.
"""

import random
import sys
from functools import partial
from statistics import median

import minimal
import numpy as np
from peers import load_jax
from timing import clock, compared, fresh, race, ratio, report

import micrograd_nn as mn


def jax_step(loss, weights, rate, *data):
    jax, jnp, _ = load_jax()

    @jax.jit
    def step(weights, *data):
        value, slopes = jax.value_and_grad(loss)(weights, *data)
        return [w - rate * g for w, g in zip(weights, slopes, strict=True)], value

    state, data = [list(map(jnp.asarray, weights))], list(map(jnp.asarray, data))

    def run():
        state[0], value = step(state[0], *data)
        return value.block_until_ready()

    return run


def two_classes(rows, width):
    X = np.random.default_rng(0).normal(size=(rows, width))
    return X, np.sign(X[:, 0] * X[:, 1])


def hinge(widths, rows):
    X, y = two_classes(rows, widths[0])
    random.seed(0)
    model, weights = mn.MLP(widths[0], widths[1:]), []
    for layer in model.layers:
        weights.append(np.array([[w.data for w in neuron.w] for neuron in layer.neurons]).T)
        weights.append(np.zeros(len(layer.neurons)))
    _, _, xp = load_jax()

    def loss(weights, X, y):
        for i in range(0, len(weights), 2):
            X = (xp.relu(X) if i else X) @ weights[i] + weights[i + 1]
        return xp.relu(1 - y * X[:, 0]).mean() + 1e-4 * sum((w * w).sum() for w in weights)

    step = mn.jit(minimal.hinge_step(model, mn.Value))
    return lambda: step(X, y), jax_step(loss, weights, 0.01, X, y)


def moons_in_micrograd():
    from micrograd import engine, nn

    X, y = (table.tolist() for table in two_classes(100, 2))
    random.seed(0)
    theirs = minimal.hinge_step(nn.MLP(2, [16, 16, 1]), engine.Value)
    return hinge([2, 16, 16, 1], 100)[0], lambda: theirs(X, y)


def bean():
    start = np.random.default_rng(0).random(7).tolist()
    parameters, (_, _, xp) = list(map(mn.Value, start)), load_jax()

    def error(w, x, y, sigmoid):
        a1, a2 = sigmoid(w[0] * x + w[1]), sigmoid(w[2] * x + w[3])
        return (y - sigmoid(w[4] * a1 + w[5] * a2 + w[6])) ** 2

    @mn.jit
    def step(x, y):
        e = error(parameters, x, y, mn.sigmoid)
        for p in parameters:
            p.grad = 0.0
        e.backward()
        for p in parameters:
            p.data -= 0.03 * p.grad
        return e.data

    theirs = jax_step(partial(error, sigmoid=xp.sigmoid), start, 0.03, 0.8, 1.0)
    return lambda: step(0.8, 1.0), theirs


def in_numpy():
    X, y = two_classes(500, 30)
    rng = np.random.default_rng(1)
    start = [rng.normal(0, 0.2, shape) for shape in ((30, 16), 16, 16)]
    weights, (_, jnp, _) = list(map(mn.array, start)), load_jax()

    def loss(w, X, y, xp):
        return xp.mean((xp.tanh(X @ w[0] + w[1]) @ w[2] - y) ** 2)

    @mn.jit
    def step(X, y):
        (e := loss(weights, X, y, np)).backward()
        for w in weights:
            w.data -= 0.01 * w.grad
            w.grad = 0
        return e.data

    return lambda: step(X, y), jax_step(partial(loss, xp=jnp), start, 0.01, X, y)


def mapped(derivative, per_row, reduce, w, *tables):
    jax, jnp, xp = load_jax()
    xp.exp, xp.dot, axes = jnp.exp, jnp.dot, (None, *[0] * len(tables))

    def build(library, maths, derivative):
        each = library.vmap(lambda *row: per_row(maths, *row), axes)
        return library.jit(getattr(library, derivative)(lambda *args: reduce(each(*args))))

    ours, placed = build(mn, mn, derivative), list(map(jnp.asarray, (w, *tables)))
    theirs = build(jax, xp, derivative.replace("jacobian", "jacfwd"))  # reverse mode would not fit
    return lambda: ours(w, *tables), lambda: theirs(*placed).block_until_ready()


def logistic(derivative):
    def surprise(xp, w, x, y):
        return xp.softplus(z := xp.dot(w, x)) - y * z

    X, y = two_classes(100_000, 10)
    return mapped(derivative, surprise, lambda x: x.mean(), X[0] / 5, X, (y + 1) / 2)


def curve():
    def fading(xp, p, t):
        return p[0] * xp.exp(-p[1] * t) + p[2]

    return mapped("jacobian", fading, lambda x: x, np.ones(3), np.linspace(0, 5, 1_000_000))


CASES = {
    "moons": ("The moons step: 2-16-16-1, 100 rows", lambda: hinge([2, 16, 16, 1], 100)),
    "micrograd": ("The same, beside micrograd", moons_in_micrograd),
    "untuned": ("The same step for 7-23-11-1 on 37 rows", lambda: hinge([7, 23, 11, 1], 37)),
    "bean": ("The 1-2-1 step on one bean", bean),
    "numpy": ("A step in NumPy: 30-16-1, 500 rows", in_numpy),
    "gradient": ("Logistic gradient, 100,000 × 10", lambda: logistic("grad")),
    "hessian": ("Its Hessian", lambda: logistic("hessian")),
    "jacobian": ("Jacobian of a curve at a million points", curve),
}


def warm_up(run):
    """Call it for a moment, and give the number of calls that took."""
    calls, seconds = 0, 0.0
    while seconds < 0.04:
        calls, seconds = calls + 1, seconds + clock(run)
    return calls


def measure(name):
    sys.setrecursionlimit(100_000)  # for micrograd
    return side_by_side(CASES[name][1]())


def side_by_side(rivals):
    """Check that the two agree. Give the time of a later call of each, and then of the first."""
    results = []
    first = [clock(lambda run=run: results.append(run())) for run in rivals]
    results += [run() for run in rivals]
    np.testing.assert_allclose(results[::2], results[1::2], rtol=1e-7, atol=1e-12)
    repeats = list(map(warm_up, rivals))
    rounds = [
        [race(r, repeats=n, rounds=1)[0] for r, n in zip(rivals, repeats, strict=True)]
        for _ in range(3 if min(repeats) > 1 else 1)
    ]
    return *map(median, zip(*rounds, strict=True)), *first


def main(names):
    rows = []
    for name in names or CASES:
        title, times = CASES[name][0], fresh(measure, name)
        rows.append([title, *compared(*times[:2]), median(times[2]), ratio(*times[2:])])
    report(["Work", "A call", "Peer", "Ratio", "First call", "Ratio"], rows)


if __name__ == "__main__":
    main(sys.argv[1:])
