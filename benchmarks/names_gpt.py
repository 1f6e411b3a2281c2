"""A whole training run of a GPT on scalars, written as microgpt is, with and without `jit`.

Its sums are `sum(w * x ...)`, its Adam is a loop over lists of floats, and it takes one name a
step. The peer runs the same code on the minimal class. Our time includes all tracing and compiling.
"""

import random
import sys
from operator import getitem
from statistics import median

import minimal
import numpy as np
from timing import clock, compared, fresh, report

import micrograd_nn as mn

STEPS, PEER_STEPS, END = 1000, 40, 26


def made_up_names():
    """Their lengths are spread about as first names' are, from 2 letters to 11."""
    draw = random.Random(0)
    lengths = [max(2, round(draw.gauss(6.1, 1.45))) for _ in range(STEPS)]
    return [[END, *draw.choices(range(END), k=length), END] for length in lengths]


def training(Value, decorator=lambda f: f, take=getitem):
    """A function that trains on some names. The arguments are all that `jit` needs changed."""
    model = minimal.SmallGPT(Value)
    weights, parameters = model.weights, model.parameters
    means, squares = ([0.0] * len(parameters) for _ in range(2))

    @decorator
    def step(tokens, done):
        loss = minimal.gpt_loss(weights, tokens, take)
        loss.backward()
        learning_rate = 0.01 * (1 - done / STEPS)
        for i, p in enumerate(parameters):
            means[i] = 0.85 * means[i] + (1 - 0.85) * p.grad
            squares[i] = 0.99 * squares[i] + (1 - 0.99) * p.grad**2
            mean = means[i] / (1 - 0.85 ** (done + 1))
            square = squares[i] / (1 - 0.99 ** (done + 1))
            p.data -= learning_rate * mean / (square**0.5 + 1e-8)
            p.grad = 0
        return loss

    def train(names):
        losses = []
        for done, tokens in enumerate(names):
            loss = step(
                tokens, done
            )  # as in any such loop, its graph lives until the next is built
            losses.append(loss.data)
        return losses

    return train


def measure():
    """The whole run and a later step, for both. The peer's run is scaled by its count of tokens."""
    sys.setrecursionlimit(100_000)
    names, losses = made_up_names(), []
    theirs, ours = training(minimal.Value), training(mn.Value, mn.jit, mn.take)
    share = sum(len(x) - 1 for x in names[:PEER_STEPS]) / sum(len(x) - 1 for x in names)
    peer = clock(lambda: losses.append(theirs(names[:PEER_STEPS]))) / share
    whole = clock(lambda: losses.append(ours(names)))
    np.testing.assert_allclose(losses[1][:PEER_STEPS], losses[0], rtol=1e-6)
    later = median(clock(lambda: ours(names[:100])) for _ in range(5)) / 100
    return whole, peer, later, peer / STEPS


if __name__ == "__main__":
    times = fresh(measure)
    rows = [
        ["1,000 steps, with all compiling", *compared(*times[:2])],
        ["A later step", *compared(*times[2:])],
    ]
    report(["Small GPT", "`jit`", "Minimal class", "Ratio"], rows)
