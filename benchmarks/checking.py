"""How often simulated derivations are marked rightly, and how long a large script's check takes."""

import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median
from timeit import repeat

from timing import report

import micrograd_nn as mn

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from support import homework

LARGE = """\
import numpy as np
rng = np.random.default_rng(0)
X, Y = rng.random((60_000, 784), np.float32), np.eye(10)[rng.integers(10, size=60_000)]
W1, b1 = rng.normal(0, 0.05, (784, 128)), np.zeros(128)
W2, b2 = rng.normal(0, 0.1, (128, 10)), np.zeros(10)
for start in range(0, 60_000, 64):
    x, y = X[start : start + 64], Y[start : start + 64]
    z = x @ W1 + b1
    h = np.maximum(z, 0)
    terms = np.exp(h @ W2 + b2)
    d = (terms / terms.sum(axis=1, keepdims=True) - y) / 64
    dz = d @ W2.T * (z > 0)
    W1 -= 0.1 * x.T @ dz
    b1 -= 0.1 * dz.sum(axis=0)
    W2 -= 0.1 * h.T @ d
    b2 -= 0.1 * d.sum(axis=0)
"""


def marking(count=2100):
    flawless = sum(mn.check_derivation(*homework.homework(seed)).ok for seed in range(count))
    slipped = (homework.homework(seed, homework.SLIPS[seed % 7]) for seed in range(count))
    failed = sum(not mn.check_derivation(e, {"dedw1": own["dedw1"]}) for e, own in slipped)
    fixed = (homework.homework(seed, style="f") for seed in range(count))
    decimals = sum(mn.check_derivation(*work).ok for work in fixed)
    print(f"Of {count:,} flawless derivations, {flawless:,} pass; to four decimals, {decimals:,}.")
    print(f"Of {count:,} final answers with a slip, {failed:,} fail.\n")


def speed():
    cells = []
    with tempfile.TemporaryDirectory() as folder:
        for text, verdict in (LARGE, "right"), (LARGE.replace(" * (z > 0)", ""), "wrong"):
            (script := Path(folder, "large.py")).write_text(text)
            assert mn.check_script(script).verdict == verdict
            times = repeat(partial(mn.check_script, script), number=1, repeat=5)
            cells.append(f"{median(times):.1f} s ({min(times):.1f}–{max(times):.1f})")
    report(["784-128-10, right", "With a slip to name"], [cells])


if __name__ == "__main__":
    for part in sys.argv[1:] or ["marking", "speed"]:
        globals()[part]()
