"""Plain Values beside PyPI's micrograd and the minimal class: the same programs on each.

`eager.py` gives every row, and `eager.py gpt cell` just those. Each is run in five fresh processes.
"""

import importlib
import math
import random
import resource
import subprocess
import sys
import threading
from functools import partial
from statistics import median
from types import SimpleNamespace

import minimal
import numpy as np
from timing import compared, fresh, race, ratio, report

import micrograd_nn as mn


def library(name):
    if name == "minimal":
        return minimal
    engine, nn = (importlib.import_module(f"{name}.{part}") for part in ("engine", "nn"))
    return SimpleNamespace(Value=engine.Value, MLP=nn.MLP, Layer=nn.Layer)


def gpt_steps(lib):
    """A short run from the start, so that no rival's graph is alive while one is timed."""

    def run():
        step = minimal.gpt_step(lib.Value)
        return [step() for _ in range(8)][-1]

    return run


def recurrent_cell(units, lib):
    draw = random.Random(0).gauss
    weights = [[lib.Value(draw(0, 0.2)) for _ in range(units + 1)] for _ in range(units)]

    def run():
        state = [lib.Value(0.1) for _ in range(units)]
        for time in range(8):
            state = [z.tanh() for z in minimal.linear(weights, [*state, lib.Value(time / 10)])]
        sum(h * h for h in state).backward()
        return state[0].data

    return run


def hand_made_cell(units, lib):
    """The same cell, with each weighted sum and tanh a node that has its own `_backward`."""
    draw = random.Random(0).gauss
    weights = [[lib.Value(draw(0, 0.2)) for _ in range(units + 1)] for _ in range(units)]

    def weighted_sum(ws, xs):
        out = lib.Value(
            sum(w.data * x.data for w, x in zip(ws, xs, strict=True)), (*ws, *xs), "dot"
        )

        def backward():
            for w, x in zip(ws, xs, strict=True):
                w.grad += x.data * out.grad
                x.grad += w.data * out.grad

        out._backward = backward
        return out

    def tanh(z):
        out = lib.Value(math.tanh(z.data), (z,), "tanh")

        def backward():
            z.grad += (1 - out.data**2) * out.grad

        out._backward = backward
        return out

    def run():
        state = [lib.Value(0.1) for _ in range(units)]
        for time in range(8):
            inputs = [*state, lib.Value(time / 10)]
            state = [tanh(weighted_sum(ws, inputs)) for ws in weights]
        sum(h * h for h in state).backward()
        return weights[0][0].grad

    return run


def numpy_network(make_array):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(500, 30)), rng.normal(size=(500, 1))
    W1, b1, W2, b2 = (make_array(rng.normal(size=n) / 5) for n in [(30, 16), 16, (16, 1), 1])

    def run():
        loss = np.mean((np.tanh(X @ W1 + b1) @ W2 + b2 - y) ** 2)
        loss.backward()
        return loss.data

    return run


def hinge_step(lib):
    random.seed(0)
    model = lib.MLP(2, [16, 16, 1])
    rows = [([random.gauss(0, 1), random.gauss(0, 1)], random.choice([-1, 1])) for _ in range(100)]
    return partial(minimal.hinge_step(model, lib.Value), *zip(*rows, strict=True))


def small_step(widths, rows, lib):
    """Few neurons, so that a step's fixed costs show."""
    random.seed(0)
    model = lib.MLP(widths[0], widths[1:])
    data = [([random.gauss(0, 1) for _ in range(widths[0])], (-1.0) ** i) for i in range(rows)]

    def run():
        loss = sum((model(x) - y) ** 2 for x, y in data)
        model.zero_grad()
        loss.backward()
        for p in model.parameters():
            p.data -= 1e-4 * p.grad
        return loss.data

    return run


def arithmetic(lib):
    def run():
        x, y, z = lib.Value(1.5), lib.Value(-0.7), lib.Value(2.2)
        u = (x * y + z) ** 2 - x / z
        v = (u - 3 * y).relu() + (y - z) * (x + 1)
        w = u * v / (1 + z**2) - (2 - x * z).relu()
        out = w * w + 0.5 * v - u
        out.backward()
        return x.grad

    return run


def attention(lib):
    random.seed(0)
    maps = [lib.Layer(8, 8, nonlin=False) for _ in range(3)]
    tokens = [[random.gauss(0, 0.3) for _ in range(8)] for _ in range(8)]

    def run():
        queries, keys, values = ([layer(t) for t in tokens] for layer in maps)
        loss = 0
        for query, token in zip(queries, tokens, strict=True):
            scores = [sum(q * k for q, k in zip(query, key, strict=True)) for key in keys]
            lifted = [(1 + s / 64) ** 64 for s in scores]  # micrograd has no exp
            whole = sum(lifted)
            shares = [e / whole for e in lifted]
            for i, target in enumerate(token):
                loss += (sum(s * v[i] for s, v in zip(shares, values, strict=True)) - target) ** 2
        loss.backward()
        return loss.data

    return run


def chain_megabytes(name):
    """How far the process's peak memory rises."""

    def run():
        x = y = lib.Value(1.0)
        for _ in range(500_000):
            y = y * 0.999999 + x
        y.backward()

    lib, before = library(name), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    sys.setrecursionlimit(2_000_000)  # micrograd's backward recurses
    threading.stack_size(1 << 30)
    thread = threading.Thread(target=run)
    thread.start()
    thread.join()
    growth = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    return [growth / (1e6 if sys.platform == "darwin" else 1e6 / 1024)]


# The title, the program, its peer, and how many calls make a round and how many rounds there are.
ROWS = {
    "gpt": ("Small GPT on `sum(w*x ...)`, 8 steps", gpt_steps, "minimal", 1, 3),
    "cell": ("Recurrent cell of 24 units, 8 steps", partial(recurrent_cell, 24), "minimal", 5, 5),
    "tiny": ("The same with 4 units", partial(recurrent_cell, 4), "minimal", 100, 5),
    "hand": ("The cell of 24, of hand-made nodes", partial(hand_made_cell, 24), "micrograd", 5, 5),
    "25": ("25 operations and backward", arithmetic, "micrograd", 1000, 5),
    "hinge": ("2-16-16-1 step, 100 rows, hinge + L2", hinge_step, "micrograd", 3, 1),
    "small": ("3-4-4-1 step, 4 rows", partial(small_step, [3, 4, 4, 1], 4), "micrograd", 100, 5),
    "bean": ("1-2-1 step, one row", partial(small_step, [1, 2, 1], 1), "micrograd", 500, 5),
    "attention": ("Attention on lists, 8 tokens of width 8", attention, "micrograd", 2, 5),
    "numpy": ("30-16-1 in NumPy, 500 rows, both passes", numpy_network, "object arrays", 1, 3),
    "memory": ("Peak memory, million-operation chain", None, "micrograd", 1, 1),
}


def measure(row):
    """Our figure and the peer's, in this process."""
    _, program, peer, repeats, rounds = ROWS[row]
    sys.setrecursionlimit(100_000)
    if row == "numpy":
        ours, theirs = program(mn.array), program(np.frompyfunc(mn.Value, 1, 1))
    else:
        ours, theirs = program(library("micrograd_nn")), program(library(peer))
    np.testing.assert_allclose(ours(), theirs(), rtol=1e-9)
    return race(ours, theirs, repeats=repeats, rounds=rounds)


def summary(row):
    title, _, peer, *_ = ROWS[row]
    if row != "memory":
        return [title, peer, *compared(*fresh(measure, row))]
    sizes = [fresh(chain_megabytes, name)[0] for name in ("micrograd_nn", peer)]  # a peak each
    return [title, peer, *(f"{median(each):.0f} MB" for each in sizes), ratio(*sizes)]


def import_costs():
    """Seconds to import NumPy in a new process, and then the package on top of it."""
    code = "from time import perf_counter as t; a = t(); import numpy; b = t(); "
    code += "import micrograd_nn; print(b - a, t() - b)"
    runs = [subprocess.check_output([sys.executable, "-c", code]).split() for _ in range(9)]
    return [median(map(float, times)) for times in zip(*runs, strict=True)]


if __name__ == "__main__":
    report(["Work", "Peer", "Ours", "Theirs", "Ratio"], map(summary, sys.argv[1:] or ROWS))
    if not sys.argv[1:]:
        report(["Importing NumPy", "Then micrograd_nn"], [import_costs()])
