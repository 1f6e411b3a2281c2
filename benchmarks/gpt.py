"""The small GPT on names padded to 16 tokens, written once on lists of Values and once on arrays.

It has 27 tokens, width 16, 4 heads, one block and no biases: 4,192 weights.
"""

import numpy as np

import micrograd_nn as mn

TOKENS, POSITIONS, WIDTH, HEAD = 27, 16, 16, 4


def starting_weights():
    """Tokens, positions, query, key, value, mix, up, down and the output layer."""
    shapes = [(TOKENS, WIDTH), (POSITIONS, WIDTH), *[(WIDTH, WIDTH)] * 4]
    shapes += (4 * WIDTH, WIDTH), (WIDTH, 4 * WIDTH), (TOKENS, WIDTH)
    rng = np.random.default_rng(0)
    return [rng.normal(0, 0.08, shape) for shape in shapes]


def names(count):
    """Made-up names of 3 to 9 letters, and each token's successor, which is -1 in the padding."""
    rng, end = np.random.default_rng(1), TOKENS - 1
    letters = rng.integers(1, 5, (count, POSITIONS)).cumsum(axis=1) % end
    beyond = np.arange(POSITIONS) - rng.integers(3, 10, (count, 1))
    following = np.where(beyond < 0, letters, end)
    X = np.column_stack([np.full(count, end), following[:, :-1]])
    return X.astype(float), np.where(beyond > 0, -1.0, following)


def linear(rows, x):
    return [mn.dot(row, x) for row in rows]


def rms_norm(x):
    scale = (mn.dot(x, x) / WIDTH + 1e-5) ** -0.5
    return [v * scale for v in x]


def add(a, b):
    return [x + y for x, y in zip(a, b, strict=True)]


class Model(mn.Module):
    def __init__(self, weights):
        self.weights = [[list(map(mn.Value, row)) for row in table.tolist()] for table in weights]

    def __call__(self, tokens):
        letters, places, query, key, value, mix, up, down, output = self.weights
        keys, values, scores = [], [], []
        for token, place in zip(tokens, places, strict=True):
            x = rms_norm(add(mn.take(letters, token), place))
            normed, attended = rms_norm(x), []
            q = linear(query, normed)
            keys.append(linear(key, normed))
            values.append(linear(value, normed))
            for start in range(0, WIDTH, HEAD):
                head = slice(start, start + HEAD)
                shares = mn.softmax([mn.dot(k[head], q[head]) / HEAD**0.5 for k in keys])
                attended += linear(zip(*(v[head] for v in values), strict=True), shares)
            x = add(x, linear(mix, attended))
            x = add(x, linear(down, [mn.relu(h) for h in linear(up, rms_norm(x))]))
            scores += linear(output, x)
        return scores


def loss(targets, scores):
    """The mean cross-entropy over the tokens of one name."""
    total = count = 0
    for i, target in enumerate(targets):
        own, real = scores[i * TOKENS : (i + 1) * TOKENS], target >= 0
        total += real * (mn.logsumexp(own) - mn.take(own, mn.maximum(target, 0)))
        count += real
    return total / count


def forward(xp, weights, X):
    letters, places, query, key, value, mix, up, down, output = weights

    def norm(x):
        return x * ((x * x).mean(axis=-1, keepdims=True) + 1e-5) ** -0.5

    x = norm(letters[X.astype(int)] + places)
    q, k, v = ((norm(x) @ w.T).reshape(*X.shape, -1, HEAD) for w in (query, key, value))
    future = np.triu(np.full((POSITIONS, POSITIONS), -np.inf), 1)
    shares = xp.softmax(xp.einsum("bthd,bshd->bhts", q, k) / HEAD**0.5 + future)
    x += xp.einsum("bhts,bshd->bthd", shares, v).reshape(x.shape) @ mix.T
    x += xp.relu(norm(x) @ up.T) @ down.T
    return x @ output.T
