"""How long `draw(root).save(...)` takes on large graphs, with each Graphviz."""

import os
import random
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from timing import clock, fresh, report, spread

import micrograd_nn as mn


def network_loss(nin, widths, rows):
    model, draw = mn.MLP(nin, widths, seed=0), random.Random(0).gauss
    outputs = [mn.nn.as_row(model([draw(0, 1) for _ in range(nin)])) for _ in range(rows)]
    return sum((output - 1) ** 2 for row in outputs for output in row) / rows


def chain(length):
    y = mn.Value(1.0)
    for _ in range(length - 1):
        y = y * 0.99999
    return y


GRAPHS = {
    "2-16-16-1, loss over 100 rows": partial(network_loss, 2, [16, 16, 1], 100),
    "784-128-10, one pass": partial(network_loss, 784, [128, 10], 1),
    "Chain of 100,000 nodes": partial(chain, 100_000),
}


def measure(title):
    """Seconds for an SVG with `dot` on the PATH, and then without."""
    root = GRAPHS[title]()
    root.backward()
    mn.draw(mn.Value(1))  # the imports
    with TemporaryDirectory() as folder:
        times = []
        for search_path in os.environ["PATH"], folder:
            with patch.dict(os.environ, PATH=search_path):
                times.append(clock(lambda: mn.draw(root).save(Path(folder, "a.svg"))))
        return times


def row(title):
    return [title, *map(spread, fresh(measure, title))]


if __name__ == "__main__":
    report(["Graph", "With `dot`", "With the bundled Graphviz"], map(row, GRAPHS))
