"""`jit` beside CasADi, how compiling scales, and when compiling pays."""

import math
import random
import tracemalloc
from statistics import median

import gpt
import numpy as np
from timing import clock, compared, fresh, race, ratio, report

import micrograd_nn as mn


def rosenbrock(x, xp=mn):
    return sum(100 * (x[i + 1] - x[i] ** 2) ** 2 + (1 - x[i]) ** 2 for i in range(99))


def pendulum(p, xp=mn):
    angle, speed, misfit = p[2], 0.0, 0.0
    for step in range(200):
        speed = speed - 0.05 * (p[0] * xp.sin(angle) + p[1] * speed)
        angle = angle + 0.05 * speed
        misfit = misfit + (angle - math.cos(0.15 * step)) ** 2
    return misfit


FUNCTIONS = {
    "Rosenbrock, 100 variables": (rosenbrock, np.linspace(-1, 1.5, 100)),
    "Pendulum, 200 steps": (pendulum, np.array([9.0, 0.2, 1.0])),
}


def against_casadi(title):
    import casadi

    f, x = FUNCTIONS[title]
    symbol = casadi.SX.sym("x", len(x))
    out = f(symbol, casadi)
    theirs = casadi.Function("f", [symbol], [out, casadi.gradient(out, symbol)])
    buffer, evaluate = theirs.buffer()
    value, gradient = np.zeros(1), np.zeros(len(x))
    buffer.set_arg(0, memoryview(x))
    buffer.set_res(0, memoryview(value))
    buffer.set_res(1, memoryview(gradient))
    ours = mn.jit(mn.value_and_grad(f))
    first = clock(lambda: ours(x))
    evaluate()
    np.testing.assert_allclose(np.hstack(ours(x)), np.hstack([value, gradient]), rtol=1e-9)
    return first, *race(lambda: ours(x), lambda: theirs(x), lambda: evaluate(), repeats=2000)


def tangle(size):
    """Each operation takes the one before and any earlier one, so there is nothing to group."""
    rng = random.Random(0)
    steps = [lambda a, b: a + b, lambda a, b: a - b, mn.maximum, lambda a, b: mn.tanh(a)]
    steps += [lambda a, b: a * 0.3, lambda a, b: mn.sin(a)]
    lines = [(rng.choice(steps), rng.randrange(i + 1)) for i in range(size)]

    def f(x):
        nodes = [x]
        for step, other in lines:
            nodes.append(step(nodes[-1], nodes[other]))
        return nodes[-1]

    return f


def peak(run):
    tracemalloc.start()
    run()
    size = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return size


def compiling(size):
    f = tangle(size)
    return [clock(lambda: mn.jit(f)(0.5))]


def one_epoch(rows):
    model, X = mn.MLP(2, [16, 16, 1], seed=0), np.random.default_rng(0).normal(size=(rows, 2))

    def train():
        mn.fit(model, X, X[:, 0], loss="mse", optimizer="adam", verbose=False)

    return *race(train, rounds=3), peak(train)


def one_row():
    model = mn.MLP(2, [16, 16, 1], seed=0)
    return race(lambda: mn.predict(model, [[1, 2]]), repeats=1000)


def second_fit():
    """One step of the small GPT, on the model of the fit before and then on a new one."""
    models, (X, y) = [gpt.Model(gpt.starting_weights()) for _ in range(2)], gpt.names(16)

    def train(model):
        return clock(lambda: mn.fit(model, X, y, loss=gpt.loss, optimizer="adam", verbose=False))

    return [train(models[i]) for i in (0, 0, 1)][1:]


def setup_and_row(widths):
    """In a process that has compiled before, for a shape that it has not seen."""

    def train(widths, **options):
        model = mn.MLP(widths[0], widths[1:], seed=0)
        X, y = np.full((64, widths[0]), 0.01), np.zeros((64, widths[-1]))
        return clock(
            lambda: mn.fit(model, X, y, loss="mse", optimizer="adam", verbose=False, **options)
        )

    train([5, 20, 20, 2])
    return train(widths), train(widths, compiled=False) / 64


def spread(times):
    return [median(times), min(times), max(times)]


def casadi_rows():
    for title in FUNCTIONS:
        first, ours, theirs, buffer = fresh(against_casadi, title)
        yield title, *compared(ours, theirs), median(buffer), ratio(ours, buffer), median(first)


def scaling_rows():
    for size in 10_000, 100_000:
        yield f"Compile {size:,} unstructured operations", *spread(*fresh(compiling, size)), ""
    for rows in 100_000, 1_000_000:
        times, peaks = fresh(one_epoch, rows)
        title = f"`fit`, one epoch of {rows:,} rows, 2-16-16-1"
        yield title, *spread(times), f"{median(peaks) / 1e6:.1f} MB"
    yield "`predict`, one row, 2-16-16-1", *spread(*fresh(one_row)), ""
    for model, times in zip(["the same model", "a new model"], fresh(second_fit), strict=True):
        yield f"A second `fit` of the small GPT, one step, {model}", *spread(times), ""


def break_even_rows():
    for widths in [2, 4, 1], [3, 15, 15, 1], [63, 31, 9]:
        setup, row = fresh(setup_and_row, widths)
        rows = ratio(row, setup).replace("×", " rows")
        yield "`fit`, " + "-".join(map(str, widths)), median(setup), median(row), rows


if __name__ == "__main__":
    peers = ["CasADi", "Ratio", "Its buffer call", "Ratio"]
    report(["Value and gradient", "`jit`", *peers, "First call"], casadi_rows())
    report(["Work", "Median", "Least", "Most", "Peak memory"], scaling_rows())
    report(["Work", "Compiling", "Plain Python, each row", "Break-even"], break_even_rows())
