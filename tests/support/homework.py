"""Simulated learners, who round at every step, and may make one slip."""

import math

import numpy as np

import micrograd_nn as mn
from micrograd_nn import Value

NAMES = ["x", "w1", "b1", "w2", "b2", "v1", "v2", "c"]
SLIPS = ["weight", "no 1 - a", "sign", "factor 2", "twice", "tanh", "other unit"]


def logistic(z):
    return 1 / (1 + math.exp(-z))


def homework(seed, slip=None, digits=4, sigmoid=mn.sigmoid, style="g"):
    """The marker's graph of a 1-2-1 network, and the answers of a learner with a calculator."""
    rng = np.random.default_rng(seed)
    given, y = rng.uniform(-2, 2, len(NAMES)), seed % 2

    def forward(r, sigmoid, x, w1, b1, w2, b2, v1, v2, c):
        z1, z2 = r(r(w1 * x) + b1), r(r(w2 * x) + b2)
        a1, a2 = r(sigmoid(z1)), r(sigmoid(z2))
        z = r(r(r(v1 * a1) + r(v2 * a2)) + c)
        a = r(sigmoid(z))
        return dict(locals(), e=(y - a) ** 2)

    def r(x):
        return float(f"{x:.{digits}{style}}")

    nodes = forward(lambda x: x, sigmoid, *map(Value, given))
    mn.label(nodes)
    own = forward(r, logistic, *map(r, given))
    a, a1 = own["a"], own["a2" if slip == "other unit" else "a1"]
    deda = r({"sign": 2, "factor 2": -1}.get(slip, -2) * r(y - a))
    dadz = r(a * r(1 - a))
    dedz = r(deda * dadz)
    dzda1 = own["v2" if slip == "weight" else "v1"]
    slopes = {"no 1 - a": a1, "twice": logistic(a1) * (1 - logistic(a1)), "tanh": 1 - a1**2}
    da1dz1 = r(slopes.get(slip, a1 * r(1 - a1)))
    dedb1 = r(r(dedz * dzda1) * da1dz1)
    answers = {"deda": deda, "dadz": dadz, "dedc": dedz, "dzda1": dzda1, "da1dz1": da1dz1}
    answers |= {"dedv1": r(dedz * own["a1"]), "dedb1": dedb1, "dedw1": r(dedb1 * own["x"])}
    return nodes["e"], answers
