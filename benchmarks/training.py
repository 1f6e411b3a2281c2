"""`fit` and `predict` beside JAX and PyTorch. Name problems as arguments to run only those.

A first call is timed in a new process, after the imports, so it includes all compiling.
"""

import json
import subprocess
import sys
from statistics import median

import numpy as np
from peers import jax_run, load_jax, torch_run
from problems import PROBLEMS, network
from timing import clock, race, report, versus

import micrograd_nn as mn

ROUNDS = 5


def our_run(problem, calls, **options):
    models = [problem.model() for _ in range(calls)]
    options = {"shuffle": False, "epochs": problem.epochs} | options

    def run():
        optimizer = mn.optimizers.NAMED[problem.optimizer](problem.rate)
        history = mn.fit(
            models.pop(), problem.X, problem.y, loss=problem.loss.split()[-1],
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


def rivals(name, calls):
    if name == "predict":
        return predictors()
    problem = PROBLEMS[name]()
    return our_run(problem, calls), jax_run(problem)


def first_calls(name):
    command = [sys.executable, __file__, "--first", name]
    runs = [json.loads(subprocess.check_output(command)) for _ in range(3)]
    return [median(times) for times in zip(*runs, strict=True)]


def against_jax(name):
    ours, theirs = rivals(name, ROUNDS + 1)
    np.testing.assert_allclose(ours(), theirs(), rtol=1e-4, atol=1e-9)
    title, targets = "`predict`, a million rows, 2-16-16-1", ("2×", "2×")
    if name in PROBLEMS:
        title, targets = (problem := PROBLEMS[name]()).title, problem.targets
    second = race(ours, theirs, rounds=ROUNDS)
    return [title, *versus(*second), targets[0], *versus(*first_calls(name)), targets[1]]


def other_forms(name):
    problem = PROBLEMS[name]()
    share = 500 / (problem.epochs * len(problem.X) / problem.batch)
    runs = [our_run(problem, 4), jax_run(problem, np.float32), torch_run(problem, 500)]
    runs += our_run(problem, 4, shuffle=True), jax_run(problem, shuffle=True)
    for run in runs:
        run()
    ours, single, torch, *shuffled = race(*runs, rounds=3)
    ratios = (f"{peer / ours:.1f}×" for peer in (single, torch / share))
    return [problem.title, *ratios, *versus(*shuffled)]


def main(names):
    names = names or [*PROBLEMS, "predict"]
    header = [
        "Work",
        "Second call",
        "JAX",
        "Ratio",
        "Target",
        "First call",
        "JAX",
        "Ratio",
        "Target",
    ]
    report(header, map(against_jax, names))
    if len(names) > len(PROBLEMS):
        header = ["Work", "To JAX in float32", "To PyTorch", "Shuffled", "JAX shuffled", "Ratio"]
        report(header, map(other_forms, PROBLEMS))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--first"]:
        print(json.dumps([clock(run) for run in rivals(sys.argv[2], 1)]))
    else:
        main(sys.argv[1:])
