"""The same training in JAX and in PyTorch. Each function gives a run that returns the last loss."""

from types import SimpleNamespace

import numpy as np


def mean_loss(xp, name, z, y):
    if name == "next token":
        picked = (xp.log_softmax(z) * (y[..., None] == np.arange(z.shape[-1]))).sum(axis=(1, 2))
        return -(picked / (y >= 0).sum(axis=1)).mean()
    if name == "binary_crossentropy":
        return (xp.softplus(z) - y * z).mean()
    if name == "sparse_categorical_crossentropy":
        return xp.crossentropy(z, y)
    return (((xp.sigmoid(z) if name == "sigmoid mse" else z) - y) ** 2).mean()


def load_jax():
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    jnp.zeros(1).block_until_ready()  # start its backend before any clock does

    def crossentropy(z, y):
        return -(jax.nn.log_softmax(z) * (y == jnp.arange(z.shape[1]))).sum(axis=1).mean()

    names = "relu", "sigmoid", "softplus", "tanh", "softmax", "log_softmax"
    functions = {name: getattr(jax.nn, name) for name in names}
    return jax, jnp, SimpleNamespace(crossentropy=crossentropy, einsum=jnp.einsum, **functions)


def jax_run(problem, dtype=np.float64, shuffle=False):
    """JAX at its best: the whole run is one jit of nested scans, on data already in place."""
    jax, jnp, xp = load_jax()

    def loss(weights, X, y):
        return mean_loss(xp, problem.loss, problem.forward(xp, weights, X), y)

    def step(state, batch):
        weights, m, v, b1, b2 = state
        value, gs = jax.value_and_grad(loss)(weights, *batch)
        if problem.optimizer == "sgd":
            return (
                [w - problem.rate * g for w, g in zip(weights, gs, strict=True)],
                *state[1:],
            ), value
        b1, b2 = b1 * 0.9, b2 * 0.999
        rate = problem.rate * jnp.sqrt(1 - b2) / (1 - b1)
        m = [a + (g - a) * 0.1 for a, g in zip(m, gs, strict=True)]
        v = [a + (g * g - a) * 0.001 for a, g in zip(v, gs, strict=True)]
        triples = zip(weights, m, v, strict=True)
        return ([w - rate * a / (jnp.sqrt(b) + 1e-7) for w, a, b in triples], m, v, b1, b2), value

    @jax.jit
    def train(weights, X, y, keys):
        def epoch(state, key):
            order = jax.random.permutation(key, len(X)) if shuffle else slice(None)
            batches = [t[order].reshape(-1, problem.batch, t.shape[1]) for t in (X, y)]
            state, values = jax.lax.scan(step, state, batches)
            return state, values.mean()

        zeros = [jnp.zeros_like(w) for w in weights if problem.optimizer == "adam"]
        return jax.lax.scan(epoch, (weights, zeros, zeros, dtype(1), dtype(1)), keys)

    X, y, *weights = (
        jnp.asarray(a.astype(dtype)) for a in (problem.X, problem.y, *problem.weights)
    )
    keys = jax.random.split(jax.random.key(0), problem.epochs)
    return lambda: float(np.asarray(train(weights, X, y, keys)[1])[-1])


def torch_run(problem, steps):
    """PyTorch's usual eager loop, for a limited number of steps."""
    import torch
    import torch.nn.functional as F

    xp = SimpleNamespace(relu=F.relu, sigmoid=F.sigmoid, softplus=F.softplus, tanh=F.tanh)
    xp.crossentropy = lambda z, y: F.cross_entropy(z, y[:, 0].long())
    batches = list(
        zip(*(torch.tensor(t).split(problem.batch) for t in (problem.X, problem.y)), strict=True)
    )
    weights = [torch.tensor(w, requires_grad=True) for w in problem.weights]
    kind = torch.optim.Adam if problem.optimizer == "adam" else torch.optim.SGD
    optimizer = kind(weights, problem.rate)

    def run():
        for i in range(steps):
            X, y = batches[i % len(batches)]
            optimizer.zero_grad()
            mean_loss(xp, problem.loss, problem.forward(xp, weights, X), y).backward()
            optimizer.step()

    return run
