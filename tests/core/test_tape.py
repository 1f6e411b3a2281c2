"""What a trace refuses, and whose code it takes a file to be."""

import math
from collections import Counter

import numpy as np
import pytest

import micrograd_nn as mn
from micrograd_nn.core.origin import is_library

ROW = np.array([1.5, math.nan, 2.0])


@pytest.mark.parametrize(
    "f",
    [
        lambda y: np.nansum(y),
        lambda y: np.nanmean(2 * y),
        lambda y: np.nanmax(y),
        lambda y: np.isnan(y).sum(),
        lambda y: np.isfinite(y[0]) * 1.0,
        lambda y: (y[0] > 0) + (y[2] > 0),
        lambda y: (y[0] > 0) * (y[2] > 0) + (y[0] > 1),
        lambda y: float(f"{y[0]:.1f}"),
        lambda y: len(str(2 * y[0])),
        lambda y: len(repr(y[0] > 1)),
        lambda y: len(np.array2string(y)),
        lambda y: round(y[0]),
        lambda y: round(y[0], 1),
        lambda y: int(y[0]),
        lambda y: math.floor(y[0]),
        lambda y: y[0].is_integer(),
        lambda y: 2 * y[0] in {3.0},
        lambda y: {True: 5}.get(y[0] > 1, 0),
        lambda y: Counter([y[2], y[0] + 0.5])[2.0],
    ],
)
def test_the_plain_result_or_an_error_that_names_the_line(f):
    try:
        compiled = mn.jit(f)
        results = [compiled(ROW), compiled(-10 * ROW)]
    except mn.TraceError as error:
        assert "test_tape.py, line" in str(error)
    else:
        np.testing.assert_equal(results, [f(ROW), f(-10 * ROW)])


def test_a_number_equals_itself_unless_it_is_nan():
    cleaned = mn.jit(lambda y: mn.where(y == y, y, 0.0) + mn.where((z := 2 * y) != z, 1.0, 0.0))
    assert (cleaned(3.0), cleaned(math.nan)) == (3, 1)


def test_comparisons_can_still_be_counted_and_combined():
    f = mn.jit(lambda y: (sum(x > 0 for x in y), (y[0] > 0) | (y[2] > 0)))
    assert f(ROW) == (2, 1)


def test_an_installed_file_is_a_library_wherever_it_lies(tmp_path):
    for name, listed in ("theirs", "theirs/code.py"), ("mine", "__editable__.mine.pth"):
        (tmp_path / f"{name}-1.0.dist-info").mkdir()
        (tmp_path / f"{name}-1.0.dist-info" / "RECORD").write_text(f"{listed},sha256=x,1\n")
    libraries = ["theirs/code.py", ".local/lib/python3.11/site-packages/any.py"]
    assert all(is_library(str(tmp_path / name)) for name in libraries)
    assert not any(is_library(str(tmp_path / name)) for name in ["script.py", "mine/code.py"])
    assert is_library(np.__file__) and not is_library("<ipython-input-1>")
