"""How the time to explain a gradient grows with the graph, and how much is printed."""

from functools import partial

from timing import race, report

import micrograd_nn as mn


def diamonds(depth, label):
    """Three nodes and two ways down for each level: 2**depth paths."""
    x = h = mn.Value(0.5, label="x")
    for _ in range(depth):
        h = h.sin() + h.cos()
        h.label = label
    return h, x


def explained(e, x):
    return str(mn.explain(e, x))


rows = []
for label in ("h", ""):
    for depth in (60, 333, 3333, 33333):
        e, x = diamonds(depth, label)
        times = race(partial(explained, e, x), partial(mn.to_python, e), rounds=3)
        printed = f"{len(explained(e, x).splitlines())} lines"
        rows.append([f"{3 * depth + 1:,}", "yes" if label else "no", times[0], printed, times[1]])
report(["Nodes", "Named", "`explain`", "Printed", "`to_python`"], rows)
