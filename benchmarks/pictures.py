"""How long `draw(root).save(...)` takes on large graphs, with each Graphviz."""

import os
import random
import shutil
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from timing import race, report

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


def save(root, path, search_path):
    with patch.dict(os.environ, PATH=search_path):
        mn.draw(root).save(path)


def main():
    rows = []
    with TemporaryDirectory() as folder:
        paths = {"dot": os.environ["PATH"]} if shutil.which("dot") else {}
        paths["bundled"] = folder  # no dot in there
        ways = [(kind, name) for name in paths for kind in ("svg", "png")]
        for title, build in [
            ("2-16-16-1, loss over 100 rows", partial(network_loss, 2, [16, 16, 1], 100)),
            ("784-128-10, one pass", partial(network_loss, 784, [128, 10], 1)),
            ("Chain of 100,000 nodes", partial(chain, 100_000)),
        ]:
            root = build()
            root.backward()
            runs = [partial(save, root, Path(folder, f"a.{k}"), paths[name]) for k, name in ways]
            rows.append([title, mn.draw(root).level, *race(*runs)])
    report(["Graph", "Level", *(f"{kind.upper()}, {name}" for kind, name in ways)], rows)


if __name__ == "__main__":
    main()
