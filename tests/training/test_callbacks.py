"""Callbacks, and the history of a fit that ends early."""

import numpy as np
import pytest

import micrograd_nn as mn
from micrograd_nn.keras.callbacks import Callback, EarlyStopping, LearningRateScheduler

both = pytest.mark.parametrize("compiled", [True, False])


class Walker(mn.Module):
    """Under `walk`, each epoch adds the learning rate to w."""

    def __init__(self):
        self.w = mn.Value(0)

    def __call__(self, x):
        return self.w + x[0]


def walk(model, callbacks, **options):
    options = {"validation_data": ([0], [3.2]), "metrics": ["mae"], "epochs": 20} | options
    optimizer, loss = mn.optimizers.SGD(1), lambda y, p: -p
    return mn.fit(
        model, [0], [0], loss=loss, optimizer=optimizer, callbacks=callbacks, verbose=0, **options
    )


@both
@pytest.mark.parametrize(
    "options, epochs, end",
    [  # the scores are 2.2, 1.2, 0.2, 0.8, 1.8...
        ({}, 4, 4),
        ({"patience": 3}, 6, 6),
        ({"patience": 3, "restore_best_weights": True}, 6, 3),
        ({"min_delta": 1.5}, 2, 2),
        ({"start_from_epoch": 5, "restore_best_weights": True}, 7, 6),
        ({"mode": "max", "patience": 2}, 3, 3),
        ({"baseline": 0.1, "patience": 3}, 4, 4),
    ],
)
def test_early_stopping(options, epochs, end, compiled):
    history = walk(model := Walker(), [EarlyStopping("val_mae", **options)], compiled=compiled)
    assert (len(history.epoch), model.w.data) == (epochs, end)


def test_early_stopping_needs_a_score_that_it_understands():
    with pytest.raises(ValueError, match="pass validation_data"):
        walk(Walker(), [EarlyStopping()], validation_data=None)
    with pytest.raises(ValueError, match="fall or rise"):
        walk(Walker(), [EarlyStopping("lambda")], metrics=[lambda y, p: p])


@both
@pytest.mark.parametrize(
    "schedule", [lambda epoch, rate: rate / 2, lambda epoch: 0.5 ** (epoch + 1)]
)
def test_a_schedule_starts_with_the_first_epoch(schedule, compiled):
    history = walk(
        model := Walker(), [LearningRateScheduler(schedule)], epochs=3, compiled=compiled
    )
    assert history.history["learning_rate"] == [0.5, 0.25, 0.125] and model.w.data == 0.875


def test_a_callback_of_ones_own():
    class Enough(Callback):
        def on_epoch_end(self, epoch, logs):
            self.model.stop_training = logs["val_mae"] < 1

    class Eager(Callback):
        def on_batch_end(self, batch, logs):
            pass

    model = Walker()
    assert len(walk(model, [Enough()]).epoch) == 3 and len(walk(model, []).epoch) == 20
    with pytest.raises(TypeError, match="on_batch_end would never run"):
        walk(model, [Eager()])


def stack(rate):
    model = mn.Sequential([mn.Input((1,)), mn.Dense(1)], seed=0)
    model.compile(mn.optimizers.SGD(rate), "mse")
    return model


@both
def test_the_history_outlives_divergence(compiled):
    model = stack(50)
    with pytest.raises(FloatingPointError, match=r"model\.history") as caught:
        model.fit([1, 2], [3, 5], epochs=500, verbose=False, compiled=compiled)
    finished = int(str(caught.value).split()[4].strip(",")) - 1
    whole = stack(50).fit([1, 2], [3, 5], epochs=finished, verbose=False, compiled=False)
    assert caught.value.history is model.history and finished > 10
    np.testing.assert_allclose(model.history.history["loss"], whole.history["loss"], 1e-9)


def test_the_history_outlives_ctrl_c():
    def interrupt(epoch, logs):
        if epoch == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt, match=r"3 finished epochs.*\.history") as caught:
        walk(Walker(), [interrupt])
    assert caught.value.history.history["val_mae"] == pytest.approx([2.2, 1.2, 0.2])


@both
@pytest.mark.parametrize("way", ["trainable", "parameters"])
def test_a_callback_may_freeze_a_part(way, compiled):
    frozen = []

    class Two(mn.Module):
        def __init__(self):
            self.a, self.b = Walker(), Walker()

        def __call__(self, x):
            return self.a(x) + self.b(x)

    class Choosy(Two):
        def parameters(self):
            return [self.b.w] if frozen else [self.a.w, self.b.w]

    model = Two() if way == "trainable" else Choosy()
    freeze = {"trainable": lambda *_: setattr(model.a, "trainable", False)}
    walk(model, [freeze.get(way, lambda *_: frozen.append(1))], epochs=3, compiled=compiled)
    assert (model.a.w.data, model.b.w.data) == (1, 3)


def test_ctrl_c_during_validation_leaves_lists_of_one_length():
    calls = []

    def metric(y_true, y_pred):
        calls.append(None)
        if len(calls) == 6:  # each epoch trains on one row and scores one
            raise KeyboardInterrupt
        return y_pred

    options = {"loss": "mse", "optimizer": "sgd", "compiled": False, "verbose": False}
    with pytest.raises(KeyboardInterrupt, match="epoch 3.*2 finished") as caught:
        mn.fit(
            mn.Neuron(1),
            [1, 2],
            [1, 2],
            epochs=9,
            validation_split=0.5,
            metrics=[metric],
            **options,
        )
    assert list(map(len, caught.value.history.history.values())) == [2, 2, 2, 2]
