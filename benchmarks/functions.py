"""`jit` beside CasADi, how compiling scales, and when compiling pays."""

import math
import random
import subprocess
import sys
import tracemalloc

import numpy as np
from timing import clock, race, report, versus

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
    evaluate()
    np.testing.assert_allclose(np.hstack(ours(x)), np.hstack([value, gradient]), rtol=1e-9)
    a, b, c = race(lambda: ours(x), lambda: theirs(x), lambda: evaluate(), repeats=3000)
    first = float(subprocess.check_output([sys.executable, __file__, title]))
    return [title, *versus(a, b), *versus(a, c)[1:], first]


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
    return f"{size / 1e6:.1f} MB"


def scaling():
    for size in 30_000, 100_000, 300_000:
        f, g = tangle(size), tangle(size + 1)
        title = f"Compile {size:,} unstructured operations"
        yield title, clock(lambda f=f: mn.jit(f)(0.5)), peak(lambda g=g: mn.jit(g)(0.5))
    model = mn.MLP(2, [16, 16, 1], seed=0)
    for rows in 100_000, 1_000_000:
        X = np.random.default_rng(0).normal(size=(rows, 2))

        def train(X=X):
            mn.fit(model, X, X[:, 0], loss="mse", optimizer="adam", verbose=False)

        yield f"`fit`, one epoch of {rows:,} rows, 2-16-16-1", *race(train), peak(train)
    yield (
        "`predict`, one row, 2-16-16-1",
        *race(lambda: mn.predict(model, [[1, 2]]), repeats=2000),
        "",
    )


def break_even():
    """In a process that has compiled before, for a shape that it has not seen."""
    for widths in [2, 4, 1], [3, 15, 15, 1], [63, 31, 9]:
        model = mn.MLP(widths[0], widths[1:], seed=0)
        X, y = np.full((64, widths[0]), 0.01), np.zeros((64, widths[-1]))

        def train(model=model, X=X, y=y, **options):
            mn.fit(model, X, y, loss="mse", optimizer="adam", verbose=False, **options)

        setup, row = clock(train), race(lambda: train(compiled=False))[0] / 64
        yield "`fit`, " + "-".join(map(str, widths)), setup, row, f"{setup / row:,.0f} rows"
    f, x = mn.value_and_grad(lambda x: rosenbrock(x) + x[0]), np.ones(100)
    setup, call = clock(lambda: mn.jit(f)(x)), race(lambda: f(x))[0]
    yield "`jit`, Rosenbrock", setup, call, f"{setup / call:,.0f} calls"


def main():
    header = [
        "Value and gradient",
        "`jit`",
        "CasADi",
        "Ratio",
        "Its buffer call",
        "Ratio",
        "First call",
    ]
    report(header, map(against_casadi, FUNCTIONS))
    report(["Work", "Time", "Peak memory"], scaling())
    report(["Work", "Compiling", "Eager, each", "Break-even"], break_even())


if __name__ == "__main__":
    if sys.argv[1:]:
        f, x = FUNCTIONS[sys.argv[1]]
        print(clock(lambda: mn.jit(mn.value_and_grad(f))(x)))
    else:
        main()
