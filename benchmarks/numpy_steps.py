"""Networks and other code written in NumPy, under one decorator, beside JAX and NumPy itself.

Name cases as arguments to run only those, such as `784-30-10` or `vmap`.
"""

import sys
from functools import partial
from itertools import pairwise, product
from statistics import median

import numpy as np
from peers import load_jax
from steps import jax_step, side_by_side
from timing import compared, fresh, report

import micrograd_nn as mn

NETWORKS = {"20-40-3": 200, "64-32-10": 64, "784-30-10": 100, "784-128-10": 64}  # with their rows


def cross_entropy(xp, axis, weights, X, Y):
    """Each example is a row of X if `axis` is 1, and a column if it is 0."""
    W1, b1, W2, b2 = weights
    Z = xp.tanh(X @ W1 + b1) @ W2 + b2 if axis else W2 @ xp.tanh(W1 @ X + b1) + b2
    E = xp.exp(Z - Z.max(axis=axis, keepdims=True))
    return -xp.sum(Y * xp.log(E / E.sum(axis=axis, keepdims=True))) / X.shape[1 - axis]


def network(name, axis, is_stateful):
    (jax, jnp, _), rng = load_jax(), np.random.default_rng(0)
    widths, rows = list(map(int, name.split("-"))), NETWORKS[name]
    arrays = [rng.normal(0, 0.1, (n, b)) for a, b in pairwise(widths) for n in (a, 1)]
    arrays += rng.normal(size=(rows, widths[0])), rng.permutation(np.eye(rows, widths[-1]))
    arrays[-1][~arrays[-1].any(axis=1), 0] = 1
    *start, X, Y = arrays if axis else [x.T.copy() for x in arrays]
    ours, theirs = partial(cross_entropy, np, axis), partial(cross_entropy, jnp, axis)
    if not is_stateful:
        ours, theirs = mn.jit(mn.grad(ours)), jax.jit(jax.grad(theirs))
        placed = jax.device_put((start, X, Y))
        return lambda: ours(start, X, Y)[0], lambda: theirs(*placed)[0].block_until_ready()
    weights = list(map(mn.array, start))

    @mn.jit
    def step(X, Y):
        (loss := ours(weights, X, Y)).backward()
        for w in weights:
            w.data -= 0.01 * w.grad
            w.grad = 0
        return loss.data

    return lambda: step(X, Y), jax_step(theirs, start, 0.01, X, Y)


def mapped_step():
    X, y = np.random.default_rng(0).normal(size=(32, 2)), np.arange(32) % 2.0

    def training(total):
        model = mn.MLP(2, [3, 1], activation="tanh", seed=0)

        @mn.jit
        def step(X, y):
            loss = total(lambda x, target: (model(x) - target) ** 2, X, y) / len(X)
            model.zero_grad()
            loss.backward()
            for p in model.parameters():
                p.data -= 0.01 * p.grad
            return loss.data

        return lambda: step(X, y)

    return training(lambda f, *xs: mn.vmap(f)(*xs).sum()), training(lambda *xs: sum(map(*xs)))


def plain(f, *shapes):
    arrays = list(map(np.random.default_rng(0).random, shapes))
    return partial(mn.jit(f), *arrays), partial(f, *arrays)


def cases():
    for name, is_stateful, axis in product(NETWORKS, [True, False], [1, 0]):
        work = f"{name} on {NETWORKS[name]} {'rows' if axis else 'columns'}"
        work += ", a step" if is_stateful else ", `jit(grad(loss))`"
        yield work, "JAX", partial(network, name, axis, is_stateful)
    yield "A step with `vmap`, 2-3-1 on 32 rows", "The same as a loop", mapped_step
    for n in 300, 2000:
        yield f"`A @ B`, {n:,} × {n:,}", "NumPy", partial(plain, lambda A, B: A @ B, *[(n, n)] * 2)
    standardise = partial(plain, lambda X: (X - X.mean(0)) / X.std(0), (100_000, 3))
    yield "`(X - X.mean(0)) / X.std(0)`, 100,000 × 3", "NumPy", standardise


def measure(number):
    return side_by_side(list(cases())[number][2]())


def rows(names):
    for number, (work, peer, _) in enumerate(cases()):
        if not names or any(name in work for name in names):
            times = fresh(measure, number)
            yield work, peer, *compared(*times[:2]), *map(median, times[2:])


if __name__ == "__main__":
    header = ["Work", "Peer", "A call", "The peer's", "Ratio", "First call", "The peer's"]
    report(header, rows(sys.argv[1:]))
