"""`fit` and `predict` beside JAX and PyTorch. Name problems as arguments to run only those;
"large" names the first fits of large models.

Each row comes from five new processes. A first call is timed after the imports, so it includes
all tracing and compiling.
"""

import sys

import gpt
import numpy as np
from peers import jax_run, load_jax, torch_run
from problems import PROBLEMS, network
from timing import clock, compared, fresh, race, ratio, report, spread

import micrograd_nn as mn

LONG, IN_OTHER_FORMS = {"wide", "gpt1", "gpt16"}, {"digits", "wide"}
LARGE = {
    "embedding": "`Embedding(10000, 16)` on 100 indices",
    16: "10,000-16-16-1",
    64: "10,000-64-16-1",
}


def our_run(problem, calls, **options):
    models = [problem.model() for _ in range(calls)]
    options = {"shuffle": False, "epochs": problem.epochs} | options
    loss = gpt.loss if problem.loss == "next token" else problem.loss.split()[-1]
    fit, kind = mn.fit, mn.optimizers.NAMED[problem.optimizer]  # which imports them

    def run():
        optimizer = kind(problem.rate)
        history = fit(
            models.pop(), problem.X, problem.y, loss=loss,
            optimizer=optimizer, batch_size=problem.batch, verbose=False, **options,
        )  # fmt: skip
        return history.history["loss"][-1]

    return run


def predictors():
    jax, _, xp = load_jax()
    weights, model, forward = network([2, 16, 16, 1], "relu", None)
    X, ours = np.random.default_rng(0).normal(size=(1_000_000, 2)), model()
    theirs = jax.jit(lambda weights, X: forward(xp, weights, X))
    return lambda: mn.predict(ours, X), lambda: np.asarray(theirs(weights, X))


def against_jax(name):
    """The title, both first calls, and both later calls. Each of our fits has a new model."""
    rounds = 1 if name in LONG else 3
    if name == "predict":
        title, rivals = "`predict`, a million rows, 2-16-16-1", predictors()
    else:
        problem = PROBLEMS[name]()
        title, rivals = problem.title, (our_run(problem, 1 + rounds), jax_run(problem))
    results = []
    first = [clock(lambda run=run: results.append(run())) for run in rivals]
    np.testing.assert_allclose(*results, rtol=1e-4, atol=1e-9)
    later = race(*rivals, rounds=rounds)
    return title, *first, *later, *(other_forms(problem) if name in IN_OTHER_FORMS else ())


def other_forms(problem):
    """Later calls of JAX in float32, of PyTorch (scaled from 100 steps), and of both shuffled."""
    share = 100 / (problem.epochs * len(problem.X) / problem.batch)
    peers = jax_run(problem, np.float32), torch_run(problem, 100), jax_run(problem, shuffle=True)
    for run in peers:
        run()
    ours, single, torch, theirs = race(our_run(problem, 1, shuffle=True), *peers, rounds=1)
    return single, torch / share, ours, theirs


def first_large_fit(name):
    """One epoch of ten steps, so nearly all the time is for tracing and compiling."""
    rng, layers, fit = np.random.default_rng(0), mn.keras.layers, mn.fit
    if name == "embedding":
        X = rng.integers(0, 10_000, (320, 100))
        start = [layers.Embedding(10_000, 16), layers.GlobalAveragePooling1D()]
    else:
        X, start = rng.random((320, 10_000)), [layers.Dense(name, "relu")]
    rest = [layers.Dense(16, "relu"), layers.Dense(1, "sigmoid")]
    model, y = mn.Sequential([mn.Input(X.shape[1:]), *start, *rest]), rng.integers(0, 2, len(X))
    options = {"loss": "binary_crossentropy", "optimizer": "adam", "verbose": False}
    return [clock(lambda: fit(model, X, y, **options))]


def large_fits():
    rows = ([title, spread(*fresh(first_large_fit, name))] for name, title in LARGE.items())
    report(["Model", "A first `fit` of ten steps"], rows)


def main(names):
    others = []

    def row(name):
        (title, *_), *times = fresh(against_jax, name)
        if name in IN_OTHER_FORMS:
            ours, _, single, torch, *shuffled = times[2:]
            others.append([title, ratio(ours, single), ratio(ours, torch), *compared(*shuffled)])
        return title, *compared(*times[2:4]), *compared(*times[:2])

    report(["Work", "Later call", "JAX", "Ratio", "First call", "JAX", "Ratio"], map(row, names))
    if others:
        header = ["Work", "To JAX in float32", "To PyTorch", "Shuffled", "JAX shuffled", "Ratio"]
        report(header, others)


if __name__ == "__main__":
    chosen = sys.argv[1:] or [*PROBLEMS, "predict", "large"]
    if timed := [name for name in chosen if name != "large"]:
        main(timed)
    if "large" in chosen:
        large_fits()
