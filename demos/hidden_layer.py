"""Why a network needs a hidden layer, on bare Values.

A bean's toxicity rises and then falls with its size. One sigmoid can only rise or fall,
but two of them, weighed against each other by a third, make a bump.
"""

import random
from pathlib import Path

import micrograd_nn as mn

OUTPUT = Path(__file__).resolve().parent / "output"
OUTPUT.mkdir(exist_ok=True)

# Seven parameters, each a Value that starts somewhere in [0, 1).
random.seed(0)
w11_1, b1_1, w21_1, b2_1, w11_2, w21_2, b1_2 = (mn.Value(random.random()) for _ in range(7))
parameters = [w11_1, b1_1, w21_1, b2_1, w11_2, w21_2, b1_2]


def forward(x):
    Z1_1 = w11_1 * x + b1_1
    a1_1 = mn.sigmoid(Z1_1)
    Z2_1 = w21_1 * x + b2_1
    a2_1 = mn.sigmoid(Z2_1)
    Z1_2 = w11_2 * a1_1 + w21_2 * a2_1 + b1_2
    a1_2 = mn.sigmoid(Z1_2)
    mn.label(locals())  # each Value takes the name of its variable
    return a1_2


# One bean: forward to the error, and backward to the seven gradients.
x, y = mn.Value(0.8), mn.Value(1.0)
e = (y - forward(x)) ** 2
mn.label(locals())
e.backward()
for parameter in parameters:
    print(f"ded{parameter.label:<5} = {parameter.grad: .6f}")
print()
print(mn.explain(e, w11_1))
print()

mn.draw(e).save(OUTPUT / "hidden_layer.png")
mn.draw(e, highlight=w11_1).save(OUTPUT / "hidden_layer_path.png")
mn.stepper(e).save(OUTPUT / "hidden_layer.html")


# All the beans: one descent step for each, in order, 5,000 times over. Without the decorator
# this is the same loop, only slower.
@mn.jit
def step(x, y):
    e = (y - forward(x)) ** 2
    for parameter in parameters:
        parameter.grad = 0.0
    e.backward()
    for parameter in parameters:
        parameter.data -= 0.03 * parameter.grad
    return e.data


class Network(mn.Module):
    """What the plots need: the Values that learn, and a function of one row."""

    weights = parameters

    def __call__(self, row):
        return forward(row[0])


sizes, toxic = mn.datasets.beans()
beans = list(zip(sizes[:, 0].tolist(), toxic[:, 0].tolist(), strict=True))
network, history = Network(), []
film = mn.plots.Animation(network)
for epoch in range(5000):
    history.append(sum(step(size, target) for size, target in beans) / len(beans))
    film(epoch, {"loss": history[-1]})

right = (mn.predict(network, sizes) >= 0.5) == toxic
print(f"{right.sum()} of {len(right)} beans are classified rightly")

words = {"names": ["bean size"], "classes": ["safe", "toxic"]}
mn.plots.curve(network, sizes, toxic, **words).figure.savefig(OUTPUT / "beans_fit.png", dpi=150)
mn.plots.loss(history).figure.savefig(OUTPUT / "beans_loss.png", dpi=150)
film.save(OUTPUT / "beans_training.gif", mn.plots.curve, sizes, toxic, **words)
print(f"The pictures are in {OUTPUT}")
