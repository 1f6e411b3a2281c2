"""How often the checks are right about simulated learners, and how long a large network takes."""

import sys
from pathlib import Path
from statistics import median

import numpy as np
from timing import clock, fresh, report

import micrograd_nn as mn

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from support import homework, networks


def backprop():
    rows = []
    for slip, words in networks.SLIPS.items():
        styles = [each for each in networks.STYLES if (each, slip) != (networks.lists, "star")]
        found = named = misnamed = 0
        for style in styles:
            result = mn.check_backprop(*style(slip))
            said = [line for line in str(result).splitlines() if line.startswith("  Slip")]
            fair = all(words.format(networks.STYLES[style]) in line for line in said)
            found += bool(result.wrong)
            named += bool(said) and fair
            misnamed += not fair
        rows.append([slip, *map(str, (len(styles), found, named, misnamed))])
    report(["Slip", "Planted", "Found", "Named", "Misnamed"], rows)
    right = [style(None, seed) for style in networks.STYLES for seed in range(10)]
    print(f"Right code accused: {sum(not mn.check_backprop(*x) for x in right)} of {len(right)}\n")


def marking(count=2100):
    flawless = sum(mn.check_derivation(*homework.homework(seed)).ok for seed in range(count))
    slipped = (homework.homework(seed, homework.SLIPS[seed % 7]) for seed in range(count))
    failed = sum(not mn.check_derivation(e, {"dedw1": own["dedw1"]}) for e, own in slipped)
    fixed = (homework.homework(seed, style="f") for seed in range(count))
    decimals = sum(mn.check_derivation(*work).ok for work in fixed)
    print(f"Of {count:,} flawless derivations, {flawless:,} pass; to four decimals, {decimals:,}.")
    print(f"Of {count:,} final answers with a slip, {failed:,} fail.\n")


def large():
    rng = np.random.default_rng(0)
    shapes = {"W1": (30, 784), "b1": (30, 1), "W2": (10, 30), "b2": (10, 1)}
    parameters = {name: rng.normal(0, 0.05, shape) for name, shape in shapes.items()}
    data = rng.random((784, 100)), np.eye(10)[rng.integers(10, size=100)].T
    functions = [networks.columns(slip)[0] for slip in (None, "no derivative")]
    return [clock(lambda f=f: mn.check_backprop(f, parameters, *data)) for f in functions]


def speed():
    cells = [f"{median(x):.1f} s ({min(x):.1f}–{max(x):.1f})" for x in fresh(large)]
    report(["784-30-10 on 100 rows, right", "With a slip to name"], [cells])


if __name__ == "__main__":
    for part in sys.argv[1:] or ["backprop", "marking", "speed"]:
        globals()[part]()
