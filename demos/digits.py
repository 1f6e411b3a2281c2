"""Read handwritten digits with a network whose every weight is a Value.

The 8 x 8 images are scikit-learn's copy of the UCI "Optical Recognition of Handwritten
Digits" data, by E. Alpaydin and C. Kaynak.
"""

from pathlib import Path
from time import perf_counter

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import micrograd_nn as mn

OUTPUT = Path(__file__).resolve().parent / "output"
OUTPUT.mkdir(exist_ok=True)

pixels, digits = load_digits(return_X_y=True)
X, X_test, y, y_test = train_test_split(pixels / 16, digits, stratify=digits, random_state=0)

start = perf_counter()
model = mn.Sequential(
    [mn.Input(shape=(64,)), mn.Dense(32, "relu"), mn.Dense(10, "softmax")], seed=0
)
model.compile(mn.optimizers.Adam(0.005), "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(X, y, epochs=60)
guesses = model.predict(X_test).argmax(axis=1)
seconds = perf_counter() - start
print(f"{(guesses == y_test).mean():.1%} of {len(y_test)} held-out digits, in {seconds:.2f} s")

wrong = (guesses != y_test).nonzero()[0][:12]
figure, _ = plt.subplots(1, len(wrong), figsize=(len(wrong), 1.7), layout="constrained")
figure.suptitle("Digits that it misreads")
for ax, i in zip(figure.axes, wrong, strict=True):
    ax.imshow(X_test[i].reshape(8, 8), cmap="gray_r")
    ax.set(title=f"{y_test[i]} as {guesses[i]}", xticks=[], yticks=[])
figure.savefig(OUTPUT / "digits.png", dpi=150)
print(f"The picture is in {OUTPUT}")
