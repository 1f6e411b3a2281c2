"""Plain Values beside PyPI's micrograd: the same programs, with only the import changed."""

import importlib
import random
import resource
import subprocess
import sys
import threading
from statistics import median
from types import SimpleNamespace

from timing import race, report


def library(name):
    engine, nn = (importlib.import_module(f"{name}.{part}") for part in ("engine", "nn"))
    return SimpleNamespace(Value=engine.Value, MLP=nn.MLP, Layer=nn.Layer)


def hinge_step(lib):
    random.seed(0)
    model = lib.MLP(2, [16, 16, 1])
    rows = [([random.gauss(0, 1), random.gauss(0, 1)], random.choice([-1, 1])) for _ in range(100)]

    def step():
        margins = [(1 + -y * model([lib.Value(v) for v in x])).relu() for x, y in rows]
        loss = sum(margins) / len(rows) + 1e-4 * sum(p * p for p in model.parameters())
        model.zero_grad()
        loss.backward()
        for p in model.parameters():
            p.data -= 0.01 * p.grad
        return loss.data

    return step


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


def chain_growth(lib):
    """How far the process's peak memory rises, in the units of getrusage."""

    def run():
        x = y = lib.Value(1.0)
        for _ in range(500_000):
            y = y * 0.999999 + x
        y.backward()

    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    sys.setrecursionlimit(2_000_000)  # micrograd's backward recurses
    threading.stack_size(1 << 30)
    thread = threading.Thread(target=run)
    thread.start()
    thread.join()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before


def chain_megabytes(name):
    growth = int(subprocess.check_output([sys.executable, __file__, name]))
    return growth / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def import_costs():
    """Seconds to import NumPy in a new process, and then the package on top of it."""
    code = "from time import perf_counter as t; a = t(); import numpy; b = t(); "
    code += "import micrograd_nn; print(b - a, t() - b)"
    runs = [subprocess.check_output([sys.executable, "-c", code]).split() for _ in range(9)]
    return [median(map(float, times)) for times in zip(*runs, strict=True)]


def main():
    ours, theirs = library("micrograd_nn"), library("micrograd")
    sys.setrecursionlimit(100_000)
    a, b = map(
        chain_megabytes, ("micrograd_nn", "micrograd")
    )  # first, as a child inherits our peak
    title = "Peak memory, million-operation chain"
    rows = [[title, f"{a:.0f} MB", f"{b:.0f} MB", f"{b / a:.1f}×", "3×"]]
    for title, program, target, repeats in [
        ("2-16-16-1 step, 100 rows, hinge + L2", hinge_step, "40×", 3),
        ("25 operations and backward", arithmetic, "2.5×", 2000),
        ("Attention on lists, 8 tokens of width 8", attention, "2×", 10),
    ]:
        mine, peer = program(ours), program(theirs)
        a, b = mine(), peer()
        assert abs(a - b) <= 1e-9 * abs(b), (title, a, b)
        a, b = race(mine, peer, repeats=repeats)
        rows.append([title, a, b, f"{b / a:.1f}×", target])
    report(["Work", "micrograd_nn", "micrograd", "Ratio", "Target"], rows)
    report(["Importing NumPy", "Then micrograd_nn", "Target"], [[*import_costs(), "50 ms"]])


if __name__ == "__main__":
    if sys.argv[1:]:
        print(chain_growth(library(sys.argv[1])))
    else:
        main()
