"""Bias, variance and regularisation: too small a model, too free a one, and a cure.

It is a Keras lab in all but its imports.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from micrograd_nn import keras
from micrograd_nn.keras.layers import Dense
from micrograd_nn.keras.models import Sequential

OUTPUT = Path(__file__).resolve().parent / "output"
OUTPUT.mkdir(exist_ok=True)

# Six overlapping clouds. A few points are for training, and many more for judging it.
rng = np.random.default_rng(2)
centres = np.array([[-1, 0], [1, 0], [0, 1], [0, -1], [-2, 1], [-2, -1]])
y = np.arange(2240) % 6
X = centres[y] + rng.normal(0, 0.45, (len(y), 2))
(X_train, X_test), (y_train, y_test) = np.split(X, [240]), np.split(y, [240])


def train(widths, penalty=0.0):
    keras.utils.set_random_seed(1234)
    regularizer = keras.regularizers.l2(penalty)
    hidden = [Dense(width, "relu", kernel_regularizer=regularizer) for width in widths]
    model = Sequential([*hidden, Dense(6)])
    model.compile(
        loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        optimizer=keras.optimizers.Adam(0.01),
    )
    model.fit(X_train, y_train, epochs=1000, verbose=0)
    return model


def error(model, X, y):
    return np.mean(model.predict(X).argmax(axis=1) != y)


models = {
    "high bias": train([1]),
    "high variance": train([120, 40]),
    "regularised": train([120, 40], penalty=0.02),
}

grid = np.stack(np.meshgrid(np.linspace(-3.5, 2.5, 200), np.linspace(-2.5, 2.5, 200)), axis=-1)
figure, panels = plt.subplots(1, 3, figsize=(12, 4), layout="constrained")
colours = {"cmap": "tab10", "vmin": 0, "vmax": 10}
for ax, (name, model) in zip(panels, models.items(), strict=True):
    errors = f"{error(model, X_train, y_train):.1%} in training, {error(model, X_test, y_test):.1%}"
    print(f"{name}: errors of {errors} on new points")
    classes = model.predict(grid.reshape(-1, 2)).argmax(axis=1).reshape(200, 200)
    ax.pcolormesh(grid[..., 0], grid[..., 1], classes, alpha=0.25, **colours)
    ax.scatter(*X_train.T, c=y_train, s=12, **colours)
    ax.set(title=f"{name}\n{errors} on new points", xticks=[], yticks=[])
figure.savefig(OUTPUT / "regularisation.png", dpi=120)
print(f"The picture is in {OUTPUT}")
