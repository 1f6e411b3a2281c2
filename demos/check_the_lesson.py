"""The hidden-layer lesson as learners type it, on plain floats, checked with each usual slip.

Nothing in the lesson knows of this package. `python -m micrograd_nn check lesson.py` does the same.
"""

import tempfile
from pathlib import Path

import micrograd_nn as mn

LESSON = """\
import math
import random

random.seed(0)
xs = sorted(2 * random.random() for _ in range(100))
ys = [1 if 0.8 < 0.7 * x + 0.5 < 1.4 else 0 for x in xs]
w11_1, b1_1, w21_1, b2_1, w11_2, w21_2, b1_2 = (random.random() for _ in range(7))


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


for _ in range(5000):
    for x, y in zip(xs, ys):
        Z1_1 = w11_1 * x + b1_1
        a1_1 = sigmoid(Z1_1)
        Z2_1 = w21_1 * x + b2_1
        a2_1 = sigmoid(Z2_1)
        Z1_2 = w11_2 * a1_1 + w21_2 * a2_1 + b1_2
        a1_2 = sigmoid(Z1_2)
        e = (y - a1_2) ** 2

        deda1_2 = -2 * (y - a1_2)
        da1_2dZ1_2 = a1_2 * (1 - a1_2)
        dZ1_2da1_1 = w11_2
        dZ1_2da2_1 = w21_2
        da1_1dZ1_1 = a1_1 * (1 - a1_1)
        da2_1dZ2_1 = a2_1 * (1 - a2_1)

        dedb1_2 = deda1_2 * da1_2dZ1_2
        dedw11_2 = dedb1_2 * a1_1
        dedw21_2 = dedb1_2 * a2_1
        dedb1_1 = dedb1_2 * dZ1_2da1_1 * da1_1dZ1_1
        dedw11_1 = dedb1_1 * x
        dedb2_1 = dedb1_2 * dZ1_2da2_1 * da2_1dZ2_1
        dedw21_1 = dedb2_1 * x

        w11_2 = w11_2 - 0.03 * dedw11_2
        w21_2 = w21_2 - 0.03 * dedw21_2
        b1_2 = b1_2 - 0.03 * dedb1_2
        w11_1 = w11_1 - 0.03 * dedw11_1
        b1_1 = b1_1 - 0.03 * dedb1_1
        w21_1 = w21_1 - 0.03 * dedw21_1
        b2_1 = b2_1 - 0.03 * dedb2_1
"""
DRAFTS = {
    "The lesson as it should be": LESSON,
    "The other unit's weight": LESSON.replace("dZ1_2da2_1 = w21_2", "dZ1_2da2_1 = w11_2"),
    "A derivative without its (1 - a)": LESSON.replace("a1_1 * (1 - a1_1)", "a1_1"),
    "A lost sign": LESSON.replace("-2 * (y", "2 * (y"),
    "A weight that is never used": LESSON.replace("+ w21_2 * a2_1", "+ w11_2 * a2_1"),
}


def reports():
    with tempfile.TemporaryDirectory() as folder:
        for title, text in DRAFTS.items():
            Path(folder, "lesson.py").write_text(text, encoding="utf-8")
            yield title, mn.check_script(Path(folder, "lesson.py"))


if __name__ == "__main__":
    for title, report in reports():
        print(f"--- {title}\n{report}\n")
