import _thread
import io
import random
import sys
import threading

import numpy as np
import pytest
from support.models import classifier, weights

import micrograd_nn as mn
from micrograd_nn.training import descent

X, Y = mn.datasets.coffee()
LINE_X = np.linspace(-1, 2, 7)
LINE_Y = 2 * LINE_X + 1
SGD, Adam = mn.optimizers.SGD, mn.optimizers.Adam
both = pytest.mark.parametrize("compiled", [True, False])


def fit_line(model, optimizer, **options):
    options = {"loss": "mse", "verbose": False, "shuffle": False} | options
    return mn.fit(model, LINE_X, LINE_Y, optimizer=optimizer, **options)


def line():
    return mn.Neuron(1, nonlin=False, seed=0)


@both
@pytest.mark.parametrize("kind", ["sgd", "momentum", "adam"])
def test_steps_and_losses_against_keras_formulas_in_numpy(kind, compiled):
    model, rate, decay = line(), 0.05, 0.2
    w, m, v, t, losses = np.array(weights(model)), 0, 0, 0, []
    for _ in range(3):
        losses.append(0)
        for rows in slice(0, 3), slice(3, 6), slice(6, 7):
            x = LINE_X[rows]
            miss = w[0] * x + w[1] - LINE_Y[rows]
            losses[-1] += (miss**2).sum() / 7
            g, t, w = 2 * np.array([(miss * x).mean(), miss.mean()]), t + 1, w * (1 - rate * decay)
            if kind == "adam":
                m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
                w -= rate * np.sqrt(1 - 0.999**t) / (1 - 0.9**t) * m / (np.sqrt(v) + 1e-7)
            else:
                m = (0.8 if kind == "momentum" else 0) * m - rate * g
                w += m
    optimizer = SGD(rate, 0.8 * (kind == "momentum"), weight_decay=decay)
    optimizer = Adam(rate, weight_decay=decay) if kind == "adam" else optimizer
    history = fit_line(model, optimizer, epochs=3, batch_size=3, compiled=compiled)
    np.testing.assert_allclose([*weights(model), *history.history["loss"]], [*w, *losses], 1e-12)


def test_a_hand_written_loop_takes_the_same_steps():
    model, twin, optimizer = line(), line(), Adam(0.1)
    for _ in range(5):
        model.zero_grad()
        mn.losses.MeanSquaredError()(LINE_Y, [model(x) for x in LINE_X]).backward()
        optimizer.step(model.parameters())
    fit_line(twin, Adam(0.1), epochs=5)
    np.testing.assert_allclose(weights(model), weights(twin), 1e-12)


@both
def test_validation_takes_the_last_rows_and_evaluate_agrees_with_numpy(compiled):
    options = {"epochs": 3, "verbose": False, "compiled": compiled}
    model, twin = classifier(), classifier()
    logs = model.fit(X, Y, validation_split=0.25, **options).history
    assert logs == twin.fit(X[:150], Y[:150], validation_data=(X[150:], Y[150:]), **options).history
    p, y = model.predict(X[150:]), Y[150:]
    expected = [-np.log(np.where(y, p, 1 - p)).mean(), ((p > 0.5) == y).mean()]
    assert list(logs) == ["loss", "accuracy", "val_loss", "val_accuracy"]
    assert [logs["val_loss"][-1], logs["val_accuracy"][-1]] == pytest.approx(expected)
    assert model.evaluate(X[150:], y, compiled=compiled) == pytest.approx(expected)


@pytest.mark.parametrize("loss", ["sparse_categorical_crossentropy", "categorical_crossentropy"])
def test_softmax_outputs(loss):
    model, labels = mn.MLP(1, [3], output="softmax", seed=0), np.arange(7) % 3
    y, p = labels if "sparse" in loss else np.eye(3)[labels], mn.predict(model, LINE_X)
    expected = [-np.log(p[range(7), labels]).mean(), (p.argmax(axis=1) == labels).mean()]
    assert mn.evaluate(model, LINE_X, y, loss=loss, metrics=["accuracy"]) == pytest.approx(expected)


@both
def test_callbacks_change_the_rate_and_stop(compiled):
    model, twin, optimizer, heard = line(), line(), SGD(0.1), []

    def halve(epoch, logs):
        heard.append((epoch, logs["loss"]))
        optimizer.learning_rate /= 2
        return epoch == 2

    history = fit_line(model, optimizer, epochs=9, callbacks=[halve], compiled=compiled)
    for rate in 0.1, 0.05, 0.025:
        fit_line(twin, SGD(rate), compiled=False)
    assert heard == list(enumerate(history.history["loss"])) and len(heard) == 3
    np.testing.assert_allclose(weights(model), weights(twin), 1e-12)


@both
def test_a_second_fit_continues_the_first_and_a_seed_repeats_it(compiled):
    runs = []
    for seed, parts in (0, [4]), (0, [1, 3]), (1, [4]):
        model = classifier()
        for epochs in parts:
            model.fit(X, Y, epochs=epochs, seed=seed, verbose=False, compiled=compiled)
        runs.append(weights(model))
    assert runs[0] == runs[1] != runs[2]


class Scaled(mn.Module):
    def __init__(self):
        self.w, self.scale = mn.Value(0.5), 1.0

    def __call__(self, x):
        return self.w * x[0] * self.scale


def test_no_trace_is_stale():
    def story(compiled):
        model, optimizer, seen = Scaled(), SGD(0.01), []

        def meddle(epoch, logs):
            model.scale += 0.1
            model.w.data -= 0.2

        for name, x in ("scale", 2.0), ("w", mn.Value(-1)), ("scale", 0.5):
            fit_line(model, optimizer, epochs=3, callbacks=[meddle], compiled=compiled)
            seen += mn.predict(model, [3], compiled=compiled)[0].tolist()
            setattr(model, name, x)
            seen += mn.predict(model, [3], compiled=compiled)[0].tolist()
            optimizer.learning_rate *= 2
            fit_line(model, optimizer, compiled=compiled)
        return seen + weights(model)

    np.testing.assert_allclose(story(True), story(False), 1e-12)


@pytest.mark.parametrize(
    "activation",
    [
        lambda z: z if z > 0 else 0.1 * z,
        lambda z: z * (1 + abs(z.data)) ** -0.5,
        lambda z: z * (random.random() > 0.2),
    ],
)
def test_what_cannot_be_traced_trains_eagerly_with_one_message(activation):
    model, twin = (mn.Neuron(1, activation, seed=0) for _ in range(2))
    random.seed(0)
    with pytest.warns(UserWarning, match=f"line {activation.__code__.co_firstlineno} ") as said:
        fit_line(model, SGD(0.1), epochs=4, validation_split=0.3, callbacks=[lambda *_: None])
    random.seed(0)
    fit_line(twin, SGD(0.1), epochs=4, validation_split=0.3, compiled=False)
    assert len(said) == 1 and said[0].filename == __file__ and weights(model) == weights(twin)


@both
def test_divergence_names_the_epoch_and_keeps_the_last_finite_weights(compiled):
    model, twin = line(), line()
    with pytest.raises(FloatingPointError, match=r"epoch \d+.*learning rate \(50\)") as error:
        fit_line(model, SGD(50), epochs=500, compiled=compiled)
    epoch = int(str(error.value).split()[4].strip(","))
    fit_line(twin, SGD(50), epochs=epoch - 1, compiled=False)
    assert np.isfinite(weights(model)).all() and abs(model.b.data) > 1e100
    np.testing.assert_allclose(weights(model), weights(twin), 1e-9)


@both
def test_ctrl_c_leaves_the_model_at_a_whole_step(compiled):
    class Walkers(mn.Module):  # each step takes exactly 1 from every weight
        def __init__(self):
            self.ws = [mn.Value(0) for _ in range(300)]

        def __call__(self, x):
            return sum(self.ws)

    model, options = Walkers(), {"loss": lambda y, out: out, "compiled": compiled, "batch_size": 1}
    fit_line(model, SGD(1), **options)
    timer = threading.Timer(0.5, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt) as caught:
        timer.start()
        fit_line(model, SGD(1), epochs=10**9, **options)
    (place,) = set(weights(model))
    assert place < -7 and place.is_integer()
    assert len(caught.value.history.epoch) in (-place // 7 - 1, -place // 7 - 2)  # of 7 steps each


def test_a_log_file_gets_about_ten_plain_lines(capsys):
    fit_line(line(), SGD(0.1), epochs=5000, verbose=True)
    said = capsys.readouterr().err
    assert len(said.splitlines()) == 10 and said.isascii() and "\r" not in said
    assert all(part in said for part in ("epoch 5000/5000", "5000/5000 steps", "loss "))
    fit_line(line(), SGD(0.1))
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("stream, mark", [("stderr", "isatty"), ("stdout", "parent_header")])
def test_a_terminal_or_a_notebook_gets_one_live_bar(stream, mark, monkeypatch):
    screen = type("Screen", (io.StringIO,), {mark: lambda self: True})()
    monkeypatch.setattr(sys, stream, screen)
    fit_line(line(), SGD(0.1), epochs=5000, verbose=True)
    said = screen.getvalue()
    assert said.count("\n") == 1 and "epoch 5000/5000" in said.split("\r")[-1]


@both
def test_a_model_may_keep_its_last_input_and_output(compiled, tmp_path):
    class Keeper(mn.Module):
        def __init__(self):
            self.net = line()

        def __call__(self, x):
            self.x, self.twice, self.out = x, 2 * x[0], self.net(x)
            return self.out

    model, twin, optimizer = Keeper(), line(), Adam(0.1)
    for _ in range(3):
        fit_line(model, optimizer, compiled=compiled)
    fit_line(twin, Adam(0.1), epochs=3)
    mn.save(model, tmp_path / "kept.json")
    np.testing.assert_allclose(weights(mn.load(tmp_path / "kept.json", Keeper())), weights(twin))


def test_a_metric_may_compare_a_decision_with_its_target():
    def right(y, out):
        return (out > 0) == y

    scores = mn.evaluate(lambda x: x[0], [-1, 1, 2, 3], [0, 1, 1, 0], loss="mse", metrics=[right])
    assert scores[1] == 0.75


def test_a_second_fit_traces_again_only_if_something_has_changed(monkeypatch):
    class Scaled(mn.Module):
        def __init__(self):
            self.w, self.scale, self.dropout = mn.Value(0.5), 2.0, mn.Dropout(0.3)

        def __call__(self, x):
            return self.w * self.dropout(x)[0] * self.scale

    traces, real = [], descent.trace_loss
    monkeypatch.setattr(descent, "trace_loss", lambda *a, **k: traces.append(1) or real(*a, **k))
    ends = []
    for compiled in False, True:
        model, counts = Scaled(), []
        for seed, (scale, loss) in enumerate([(2.0, "mse")] * 2 + [(3.0, "mse"), (3.0, "mae")]):
            model.scale, X = scale, np.arange(8.0) + seed
            options = {"seed": seed, "compiled": compiled, "verbose": False, "batch_size": 4}
            mn.fit(model, X, -X, loss=loss, optimizer="sgd", **options)
            counts.append(len(traces))
        ends.append(model.w.data)
    assert counts == [1, 1, 2, 3]
    assert ends[1] == pytest.approx(ends[0], rel=1e-10)
