"""How the time to explain a gradient grows with the graph, and how much is printed."""

from functools import partial

from timing import fresh, race, report, spread

import micrograd_nn as mn


def diamonds(depth):
    """Three nodes and two ways down for each level: 2**depth paths."""
    x = h = mn.Value(0.5, label="x")
    for _ in range(depth):
        h = h.sin() + h.cos()
        h.label = "h"
    return h, x


def explained(e, x):
    return str(mn.explain(e, x))


def measure(depth):
    e, x = diamonds(depth)
    times = race(
        partial(explained, e, x), partial(mn.to_python, e), rounds=3 if depth < 9999 else 1
    )
    return *times, len(explained(e, x).splitlines())


def row(depth):
    explaining, exporting, lines = fresh(measure, depth)
    return [f"{3 * depth + 1:,}", spread(explaining), f"{lines[0]} lines", spread(exporting)]


if __name__ == "__main__":
    report(["Nodes", "`explain`", "Printed", "`to_python`"], map(row, (60, 333, 3333, 33333)))
