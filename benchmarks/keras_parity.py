"""Train the same model from the same start here and in real Keras 3, one option at a time.

It prints the largest difference in any weight, score or prediction, and fails if one is too large.
Random numbers cannot match, so rows keep their order and dropout is compared where it is off.
"""

import os
import sys
import warnings

import numpy as np
from timing import report

from micrograd_nn import keras as ours

TOLERANCE = 5e-6  # Keras keeps some numbers in float32 whatever it is told
EXACT = {"beta_1": 7 / 8, "beta_2": 1023 / 1024}  # among them these, so it gets ones that fit

rng = np.random.default_rng(0)
X, REAL, CLASSES = rng.normal(size=(40, 6)), rng.normal(size=(40, 3)), rng.integers(0, 3, 40)
BITS, WEIGHTS = (REAL > 0).astype(float), rng.random(40)
SPARSE = {"y": CLASSES, "last": "softmax", "loss": "sparse_categorical_crossentropy"}
BINARY = {"y": BITS, "last": "sigmoid", "loss": "binary_crossentropy"}


def dense(**options):
    return lambda k: {"hidden": [k.layers.Dense(5, **{"activation": "tanh"} | options)]}


def optimizer(name, **options):
    return lambda k: {"optimizer": getattr(k.optimizers, name)(0.05, **options)}


def stopping(**options):
    fit = {"epochs": 30, "validation_split": 0.3}
    return lambda k: {"fit": fit | {"callbacks": [k.callbacks.EarlyStopping(**options)]}}


def normalized(k, axis):
    layer = k.layers.Normalization(axis=axis)
    layer.adapt(3 * X + 1)
    return {"hidden": [layer]}


def logits(k, name, y):
    return {"y": y, "loss": getattr(k.losses, name)(from_logits=True)}


ACTIVATIONS = "linear", "relu", "leaky_relu", "sigmoid", "softplus", "tanh", "softmax"
CASES = {
    **{name: dense(activation=name) for name in ACTIVATIONS},
    "use_bias=False": dense(use_bias=False),
    "trainable=False": dense(trainable=False),
    "kernel_regularizer='l2'": dense(kernel_regularizer="l2"),
    "frozen and regularized": dense(kernel_regularizer="l2", trainable=False),
    "bias_regularizer='l1'": dense(bias_regularizer="l1", bias_initializer="ones"),
    "L1L2": lambda k: dense(kernel_regularizer=k.regularizers.L1L2(0.02, 0.1))(k),
    "Normalization": lambda k: normalized(k, -1),
    "Normalization(axis=None)": lambda k: normalized(k, None),
    "Activation, Dropout(0)": lambda k: {
        "hidden": [k.layers.Dense(4), k.layers.Activation("relu"), k.layers.Dropout(0.0)]
    },
    "Dense on two axes, Flatten": lambda k: {
        "x": X.reshape(40, 2, 3),
        "hidden": [k.layers.Dense(4, "tanh"), k.layers.Flatten()],
    },
    "Embedding": lambda k: {
        "x": (abs(X) * 2).astype(int),
        "hidden": [k.layers.Embedding(9, 2, embeddings_regularizer="l2"), k.layers.Flatten()],
    },
    # After a relu a sum can be exactly 0, where JAX gives a leaky relu another slope than PyTorch.
    "LeakyReLU, ReLU, Softmax": lambda k: {
        "hidden": [
            *(k.layers.Dense(4), k.layers.LeakyReLU(), k.layers.Dense(4), k.layers.ReLU()),
            k.layers.Softmax(),
        ]
    },
    "GlobalAveragePooling1D": lambda k: {
        "x": (abs(X) * 2).astype(int),
        "hidden": [k.layers.Embedding(9, 2), k.layers.GlobalAveragePooling1D()],
    },
    "loss functions": lambda k: {"loss": k.losses.mean_squared_error},
    **{name: lambda k, name=name: {"optimizer": name} for name in ("sgd", "adam", "rmsprop")},
    "momentum": optimizer("SGD", momentum=0.9),
    "nesterov": optimizer("SGD", momentum=0.9, nesterov=True),
    "beta_1, beta_2, epsilon": optimizer("Adam", beta_1=0.5, beta_2=0.75, epsilon=0.01),
    "rho, momentum, epsilon": optimizer("RMSprop", rho=0.7, momentum=0.5, epsilon=0.01),
    "centered": optimizer("RMSprop", centered=True),
    "weight_decay": optimizer("Adam", weight_decay=0.5, **EXACT),
    "clipvalue": optimizer("SGD", clipvalue=0.05),
    "clipnorm": optimizer("SGD", clipnorm=0.2),
    "global_clipnorm": optimizer("Adam", global_clipnorm=0.2, **EXACT),
    "clipnorm on a penalty": lambda k: (
        optimizer("SGD", clipnorm=0.2)(k) | dense(kernel_regularizer=k.regularizers.L2(1))(k)
    ),
    # These gradients can cancel to a rounding error, which Adam would scale up to a step.
    "mae": lambda k: {"loss": "mae", "optimizer": "sgd"},
    "hinge": lambda k: {"y": 2 * BITS - 1, "loss": "hinge", "optimizer": "sgd"},
    "RMSE": lambda k: {"metrics": [k.metrics.RootMeanSquaredError()]},
    "binary, threshold": lambda k: BINARY | {"metrics": [k.metrics.BinaryAccuracy(threshold=0.7)]},
    "binary from logits": lambda k: logits(k, "BinaryCrossentropy", BITS),
    "sparse, accuracy": lambda k: SPARSE | {"metrics": ["accuracy"]},
    "sparse from logits": lambda k: logits(k, "SparseCategoricalCrossentropy", CLASSES),
    "categorical": lambda k: (
        SPARSE | {"y": k.utils.to_categorical(CLASSES), "loss": "categorical_crossentropy"}
    ),
    "class_weight": lambda k: SPARSE | {"fit": {"class_weight": {0: 3.0, 2: 0.5}}},
    "sample_weight, validation_split": lambda k: {
        "metrics": ["mae"],
        "fit": {"sample_weight": WEIGHTS, "validation_split": 0.25},
    },
    "validation_data": lambda k: {"fit": {"validation_data": (-X, REAL, WEIGHTS)}},
    "LearningRateScheduler": lambda k: {
        "fit": {"callbacks": [k.callbacks.LearningRateScheduler(lambda epoch, rate: rate / 2)]}
    },
    "EarlyStopping": stopping(patience=2, min_delta=0.01),
    "restore_best_weights": stopping(patience=3, restore_best_weights=True, start_from_epoch=2),
    "baseline": stopping(patience=2, baseline=0.1),
}


def train(k, case, start=None):
    """The starting weights, and by name all that the run leaves."""
    usual = {"x": X, "y": REAL, "last": None, "loss": "mse", "metrics": [], "fit": {}}
    job = usual | dense()(k) | optimizer("Adam", **EXACT)(k) | case(k)
    x, y = job["x"], job["y"]
    model = k.Sequential([k.Input(x.shape[1:]), *job["hidden"], k.layers.Dense(3, job["last"])])
    if start and not isinstance(model.layers[0], k.layers.Normalization):
        model.set_weights(start)
    elif start:  # what `adapt` found is part of the comparison
        model.layers[-1].set_weights(start[-2:])
    start = model.get_weights()
    model.compile(optimizer=job["optimizer"], loss=job["loss"], metrics=job["metrics"])
    options = {"epochs": 3, "batch_size": 16, "shuffle": False, "verbose": 0} | job["fit"]
    results = dict(model.fit(x=x, y=y, **options).history)
    results["weights"] = np.concatenate([np.ravel(w) for w in model.layers[-1].get_weights()])
    if not isinstance(model.layers[0], k.layers.Normalization):
        results["weights"] = np.concatenate([np.ravel(w) for w in model.get_weights()])
    results["predictions"] = model.predict(x, verbose=0)
    results["scores"] = model.evaluate(x, y, verbose=0)
    return start, results


def difference(theirs, case):
    start, expected = train(theirs, case)
    _, found = train(ours, case, start)
    if {k: np.shape(x) for k, x in found.items()} != {k: np.shape(x) for k, x in expected.items()}:
        return np.inf
    return np.max([np.abs(np.subtract(found[name], expected[name])).max() for name in found])


def main():
    os.environ.update(KERAS_BACKEND="jax", JAX_ENABLE_X64="1")
    warnings.filterwarnings("ignore", ".*jax_enable_x64")  # Keras's own switch breaks its argmax
    import keras

    keras.config.set_floatx("float64")
    keras.config.set_dtype_policy("float64")
    keras.utils.set_random_seed(0)
    gaps = {name: difference(keras, case) for name, case in CASES.items()}
    header = ["Option", f"Largest difference from Keras {keras.__version__}"]
    report(header, ([name, f"{gap:.0e}"] for name, gap in gaps.items()))
    if failed := [name for name, gap in gaps.items() if not gap <= TOLERANCE]:
        sys.exit(f"These differ from Keras: {', '.join(failed)}")


if __name__ == "__main__":
    main()
