"""Fit a fading wave to 100,000 noisy points, and say how sure each constant is.

`vmap` writes the likelihood for one point, and `jit` runs it on them all. At the best fit, the
inverse of its Hessian is the covariance of the constants.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import minimize

import micrograd_nn as mn

OUTPUT = Path(__file__).resolve().parent / "output"
OUTPUT.mkdir(exist_ok=True)
NAMES, TRUE = ["height", "fading", "frequency", "noise"], [2.0, 0.3, 3.0, 0.5]


def wave(constants, t):
    height, fading, frequency, _ = constants
    return height * np.exp(-fading * t) * np.cos(frequency * t)


def surprise(constants, t, y):
    """Minus the log-likelihood of one point, under normal noise."""
    noise = constants[-1]
    return ((y - wave(constants, t)) / noise) ** 2 / 2 + np.log(noise**2) / 2


def total_surprise(constants, ts, ys):
    return mn.vmap(surprise, in_axes=(None, 0, 0))(constants, ts, ys).sum()


rng = np.random.default_rng(0)
ts = rng.uniform(0, 10, 100_000)
ys = wave(TRUE, ts) + rng.normal(0, TRUE[-1], len(ts))

hessian = mn.jit(mn.hessian(total_surprise))
best = minimize(
    mn.jit(mn.value_and_grad(total_surprise)),
    [1.0, 0.5, 2.8, 1.0],
    args=(ts, ys),
    jac=True,
    hess=hessian,
    method="trust-exact",
).x
errors = np.sqrt(np.diag(np.linalg.inv(hessian(best, ts, ys))))
for name, found, error, true in zip(NAMES, best, errors, TRUE, strict=True):
    print(f"{name:<9} {found:.4f} +- {error:.4f}, true {true}")

figure, ax = plt.subplots(figsize=(7, 3.5), layout="constrained")
grid = np.linspace(0, 10, 500)
ax.plot(ts[:5000], ys[:5000], ".", markersize=2, alpha=0.4, label="5,000 of the points")
ax.plot(grid, wave(best, grid), linewidth=2, label="fit")
ax.set(xlabel="t", ylabel="y")
ax.legend()
figure.savefig(OUTPUT / "curve_fit.png", dpi=150)
