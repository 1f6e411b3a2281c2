"""Which roasts make good coffee? Three hidden units each learn one side of a triangle.

The problem, and the starting weights, are from the coffee-roasting lab of
DeepLearning.AI's Machine Learning Specialization.
"""

from pathlib import Path

import numpy as np

import micrograd_nn as mn

OUTPUT = Path(__file__).resolve().parent / "output"
OUTPUT.mkdir(exist_ok=True)

# Temperatures are in the hundreds and minutes in the tens, so put both on one scale.
X, y = mn.datasets.coffee()
normalize = mn.Normalization()
normalize.adapt(X)
Xn = normalize(X)
print("raw        from", X.min(axis=0).round(2), "to", X.max(axis=0).round(2))
print("normalised from", Xn.min(axis=0).round(2), "to", Xn.max(axis=0).round(2), end="\n\n")

model = mn.Sequential(
    [
        mn.Input(shape=(2,)),
        mn.Dense(3, activation="sigmoid", name="layer1"),
        mn.Dense(1, activation="sigmoid", name="layer2"),
    ],
    seed=0,
)
model.summary()
model.get_layer("layer1").set_weights([[[-0.80, -0.85, 1.03], [-0.05, -0.16, -0.17]], [0, 0, 0]])
model.get_layer("layer2").set_weights([[[-0.37], [0.65], [0.58]], [0]])

# 200,000 rows in batches of 32, ten times over, make 62,500 steps.
model.compile(loss=mn.losses.BinaryCrossentropy(), optimizer=mn.optimizers.Adam(0.01))
history = model.fit(np.tile(Xn, (1000, 1)), np.tile(y, (1000, 1)), epochs=10)
print("\nloss by epoch:", *(f"{loss:.4f}" for loss in history.history["loss"]))

W1, b1, W2, b2 = model.get_weights()
for name, array in {"W1": W1, "b1": b1, "W2": W2, "b2": b2}.items():
    print(name, "=", array.round(2).tolist())


# Nothing is hidden: the weights and a few lines of NumPy give the same predictions.
def dense(a_in, W, b):
    a_out = np.zeros(W.shape[1])
    for unit in range(W.shape[1]):
        z = W[:, unit] @ a_in + b[unit]
        a_out[unit] = 1 / (1 + np.exp(-z))
    return a_out


roasts = np.array([[200, 13.9], [200, 17]])
rows = normalize(roasts)  # new data need the same scaling as the training data
print()
for (heat, minutes), row, (chance,) in zip(roasts, rows, model.predict(rows), strict=True):
    (by_hand,) = dense(dense(row, W1, b1), W2, b2)
    verdict = "good" if chance >= 0.5 else "bad"
    print(f"{heat:g} C for {minutes:g} min: predict {chance:.5g}, NumPy {by_hand:.5g}: {verdict}")
right = (model.predict(Xn) >= 0.5) == y
print(f"{right.sum()} of {len(right)} roasts are classified rightly")

# One roast's way through the trained network, and what each unit has learnt.
chance = model(rows[0])
chance.backward()
mn.draw(chance, level="neuron").save(OUTPUT / "coffee_neurons.png")
mn.draw(chance, level="op").save(OUTPUT / "coffee_operations.png")

names, classes = ["temperature (°C)", "duration (minutes)"], ["bad roast", "good roast"]
options = {"normalization": normalize, "classes": classes}
plots = {
    "data": mn.plots.data(X, y, names=names, classes=classes),
    "loss": mn.plots.loss(history),
    "units": mn.plots.units(model, X, y, layer="layer1", names=names, **options),
    "output_unit": mn.plots.output_unit(model, X, y, **options),
    "decision": mn.plots.decision(model, X, y, names=names, **options),
}
for name, plot in plots.items():
    plot.figure.savefig(OUTPUT / f"coffee_{name}.png", dpi=150)
print(f"The pictures are in {OUTPUT}")
