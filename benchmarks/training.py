"""`fit` and `predict` beside JAX and PyTorch. Name problems as arguments to run only those.

Each row comes from five new processes. A first call is timed after the imports, so it includes
all tracing and compiling.
"""

import sys

import gpt
import numpy as np
from peers import jax_run, load_jax, torch_run
from problems import PROBLEMS, network
from timing import clock, compared, fresh, race, ratio, report

import micrograd_nn as mn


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
    if name == "predict":
        title, rivals = "`predict`, a million rows, 2-16-16-1", predictors()
    else:
        problem = PROBLEMS[name]()
        title, rivals = problem.title, (our_run(problem, 4), jax_run(problem))
    results = []
    first = [clock(lambda run=run: results.append(run())) for run in rivals]
    np.testing.assert_allclose(*results, rtol=1e-4, atol=1e-9)
    return title, *first, *race(*rivals, rounds=1 if max(first) > 1.5 else 3)


def other_forms(name):
    problem = PROBLEMS[name]()
    share = 200 / (problem.epochs * len(problem.X) / problem.batch)
    runs = [our_run(problem, 2), jax_run(problem, np.float32), torch_run(problem, 200)]
    runs += our_run(problem, 2, shuffle=True), jax_run(problem, shuffle=True)
    for run in runs:
        run()
    ours, single, torch, *shuffled = race(*runs, rounds=1)
    return problem.title, ours, single, torch / share, *shuffled


def main_rows(names):
    for name in names:
        titles, *times = fresh(against_jax, name)
        yield titles[0], *compared(*times[2:]), *compared(*times[:2])


def other_rows(names):
    for name in names:
        titles, ours, single, torch, *shuffled = fresh(other_forms, name)
        yield titles[0], ratio(ours, single), ratio(ours, torch), *compared(*shuffled)


if __name__ == "__main__":
    header = ["Work", "Later call", "JAX", "Ratio", "First call", "JAX", "Ratio"]
    report(header, main_rows(sys.argv[1:] or [*PROBLEMS, "predict"]))
    if not sys.argv[1:]:
        header = ["Work", "To JAX in float32", "To PyTorch", "Shuffled", "JAX shuffled", "Ratio"]
        report(header, other_rows(["digits", "wide"]))
