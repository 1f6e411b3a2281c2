"""Two interlocking half moons, which no straight line can part, and a 2-16-16-1 network."""

from pathlib import Path

import numpy as np

import micrograd_nn as mn

OUTPUT = Path(__file__).resolve().parent / "output"
OUTPUT.mkdir(exist_ok=True)

# One arc, labelled -1, and the same arc turned over and shifted, labelled 1.
angle = np.linspace(0, np.pi, 50)
arc = np.column_stack([np.cos(angle), np.sin(angle)])
X = np.vstack([arc, [1, 0.5] - arc]) + np.random.default_rng(0).normal(0, 0.1, (100, 2))
y = np.repeat([-1, 1], 50)

# The hinge loss asks for a score beyond 1 on the right side; weight decay keeps the border smooth.
model = mn.MLP(2, [16, 16, 1], activation="relu", seed=0)
film = mn.plots.Animation(model, frames=16)
history = mn.fit(
    model,
    X,
    y,
    loss=mn.losses.Hinge(),
    optimizer=mn.optimizers.SGD(0.1, weight_decay=2e-4),
    epochs=300,
    batch_size=100,
    metrics=["accuracy"],
    callbacks=[film],
    seed=0,
)
print(f"loss {history.history['loss'][-1]:.4f}, accuracy {history.history['accuracy'][-1]:.0%}")

# The graph of 100 rows has thousands of nodes, so `draw` steps back to neurons or layers.
score = sum(label * model(row) for row, label in zip(X, y, strict=True)) / len(X)
score.label = "mean margin"
score.backward()
mn.draw(score).save(OUTPUT / "moons_neurons.png")
mn.draw(score, level="layer").save(OUTPUT / "moons_layers.png")

mn.plots.decision(model, X, y, threshold=0).savefig(OUTPUT / "moons_decision.png", dpi=150)
mn.plots.units(model, X, y, layer=2).savefig(OUTPUT / "moons_units.png", dpi=150)
film.save(OUTPUT / "moons_training.gif", mn.plots.decision, X, y, threshold=0)
print(f"The pictures are in {OUTPUT}")
