"""Find a pendulum's length and friction from a noisy record of its swing.

The model is an ordinary loop that steps the equation of motion. Its derivatives come from
the graph, `jit` turns both into machine code, and SciPy does the fitting.
"""

from pathlib import Path
from time import perf_counter

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import least_squares

import micrograd_nn as mn

OUTPUT = Path(__file__).resolve().parent / "output"
OUTPUT.mkdir(exist_ok=True)
GRAVITY, TICK, STEPS = 9.81, 0.04, 200


def swing(constants):
    length, friction, angle = constants
    speed, angles = 0.0, []
    for _ in range(STEPS):
        speed = speed - TICK * (GRAVITY / length * mn.sin(angle) + friction * speed)
        angle = angle + TICK * speed
        angles.append(angle)
    return angles


def misfit(constants, measured):
    return [angle - seen for angle, seen in zip(swing(constants), measured, strict=True)]


# On plain numbers, the same function makes the measurements.
truth, guess = [1.3, 0.35, 1.2], [1.0, 0.8, 0.9]
measured = swing(truth) + np.random.default_rng(0).normal(0, 0.05, STEPS)

residuals, slopes = mn.jit(misfit), mn.jit(mn.jacobian(misfit))
for attempt in "with compiling", "again":
    start = perf_counter()
    found = least_squares(residuals, guess, slopes, args=(measured,))
    print(f"{found.nfev} simulations in {perf_counter() - start:.3f} s, {attempt}")
for name, fitted, true in zip(["length", "friction", "first angle"], found.x, truth, strict=True):
    print(f"{name:<12} fitted {fitted:.3f}, true {true}")

seconds = TICK * np.arange(1, STEPS + 1)
figure, ax = plt.subplots(figsize=(7, 3.5), layout="constrained")
ax.plot(seconds, measured, ".", color="0.6", label="measured")
ax.plot(seconds, swing(guess), "--", color="C1", label="first guess")
ax.plot(seconds, swing(found.x), color="C0", label="fitted")
ax.set(xlabel="time (s)", ylabel="angle (radians)")
ax.legend()
figure.savefig(OUTPUT / "pendulum.png", dpi=150)
print(f"The picture is in {OUTPUT}")
