"""Errors and warnings point at the user's code."""

import json
import traceback
import warnings

import pytest

import micrograd_nn as mn
from micrograd_nn.core import origin
from micrograd_nn.core.tracebacks import filtered


@pytest.fixture(autouse=True)
def filtering(monkeypatch):
    monkeypatch.delenv("MICROGRAD_NN_TRACEBACK", raising=False)


def names(error):
    return [frame.name for frame in traceback.extract_tb(error.__traceback__)]


def ours(error):
    frames = traceback.extract_tb(error.__traceback__)
    return [frame.name for frame in frames if frame.filename.startswith(origin.OURS)]


def activation(z):
    return z + mn.Value("3")


def caught(function, *arguments):
    try:
        function(*arguments)
    except BaseException as error:
        return error
    pytest.fail("nothing was raised")


def test_the_users_frames_stay_on_both_sides_of_ours():
    error = caught(filtered(mn.MLP(1, [2, 1], activation)), 1.0)
    assert type(error) is TypeError and names(error) == ["caught", "activation"]


def test_the_standard_library_is_hidden_only_where_we_called_it():
    assert names(caught(filtered(json.loads), "{")) == ["caught"]
    assert "loads" in names(caught(filtered(lambda: json.loads("{"))))


def test_the_switch_keeps_every_frame(monkeypatch):
    monkeypatch.setenv("MICROGRAD_NN_TRACEBACK", "full")
    error = caught(filtered(mn.MLP(1, [2, 1], activation)), 1.0)
    assert len(ours(error)) > 3 and "activation" in names(error)


def test_earlier_errors_are_filtered_too_even_in_a_circle():
    first = caught(mn.MLP(1, [2, 1], activation), 1.0)
    assert ours(first)

    def fail():
        first.__cause__ = second = KeyboardInterrupt()
        raise second from first

    assert names(caught(filtered(fail))) == ["caught", "fail"] and not ours(first)


def test_a_warning_points_at_the_innermost_line_of_the_user():
    def noisy(z):
        filtered(origin.warn)("look here", RuntimeWarning)
        return z

    with warnings.catch_warnings(record=True, action="always") as given:
        mn.Neuron(1, activation=noisy)(1.0)
    (warning,) = given
    assert warning.category is RuntimeWarning
    assert (warning.filename, warning.lineno) == (__file__, noisy.__code__.co_firstlineno + 1)
