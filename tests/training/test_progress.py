"""The live line of a fit, as it ends up on a screen."""

import io
import itertools
import re
import sys

import pytest

import micrograd_nn as mn
from micrograd_nn.training import progress


def screen(monkeypatch, mark):
    """One stream for stdout and stderr, and a clock on which a redraw is always due."""
    stream = type("Screen", (io.StringIO,), {mark: lambda self: True})()
    monkeypatch.setattr(sys, "stdout", stream)
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "monotonic", itertools.count().__next__)
    monkeypatch.setenv("COLUMNS", "80")
    return stream


def seen(stream):
    """The lines that remain, once each carriage return has had its effect."""
    rows = []
    for line in stream.getvalue().removesuffix("\n").split("\n"):
        row = ""
        for part in line.split("\r"):
            row = part + row[len(part) :]
        rows.append(row.rstrip())
    return rows


def fit(**options):
    X, y = mn.datasets.beans()
    model = mn.MLP(1, [1], output="sigmoid", seed=0)
    return mn.fit(
        model, X, y, loss="binary_crossentropy", optimizer="sgd", epochs=3, verbose=True, **options
    )


@pytest.mark.parametrize("mark", ["isatty", "parent_header"])
def test_no_number_is_cut_at_the_edge_of_a_terminal(mark, monkeypatch):
    stream = screen(monkeypatch, mark)
    names = ["loss", "accuracy", "val_loss", "val_accuracy"]
    bar = progress.Progress(epochs=3000, steps_per_epoch=7)
    bar.show(2999, 7, dict.fromkeys(names, 1.168e-5))
    bar.finish_line()
    live, last = (line.rstrip().split(", ")[1:] for line in stream.getvalue().split("\r")[1:])
    assert last == [f"{name} 1.168e-05" for name in names]
    assert live == (last[:3] if mark == "isatty" else last)


@pytest.mark.parametrize("mark", ["isatty", "parent_header"])
def test_what_a_callback_prints_gets_a_line_of_its_own(mark, monkeypatch):
    stream = screen(monkeypatch, mark)
    fit(callbacks=[lambda epoch, logs: print("after", epoch, sys.stdout is sys.stderr is stream)])
    *printed, bar = seen(stream)
    assert printed == ["after 0 True", "after 1 True", "after 2 True"]
    assert re.match("epoch 3/3 100%", bar)
    assert ("after 0 True\nepoch 1/3" in stream.getvalue()) == (mark == "isatty")  # back at once


def test_a_silent_callback_leaves_the_line_live(monkeypatch):
    stream = screen(monkeypatch, "isatty")
    fit(callbacks=[mn.keras.callbacks.EarlyStopping("loss", patience=9)])
    assert len(seen(stream)) == 1 and stream.getvalue().count("\r") > 2


def test_the_line_is_ended_after_an_error(monkeypatch):
    stream = screen(monkeypatch, "isatty")
    with pytest.raises(ZeroDivisionError):
        fit(callbacks=[mn.keras.callbacks.LearningRateScheduler(lambda epoch: 1 / (1 - epoch))])
    assert "epoch 1/3" in stream.getvalue() and stream.getvalue().endswith("\n")
