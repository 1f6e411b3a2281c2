"""Files, colours, escaping, and both ways of running Graphviz."""

import os
import re
import shutil
import subprocess
import sys
import webbrowser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from support.pictures import AWKWARD

import micrograd_nn as mn
from micrograd_nn import Value
from micrograd_nn.visual.colours import Scale


@pytest.fixture(params=["dot", "bundled"])
def graphviz(request, monkeypatch, tmp_path):
    if request.param == "bundled":
        monkeypatch.setenv("PATH", str(tmp_path))
    elif not shutil.which("dot"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Graphviz's dot is not on the PATH")


def small():
    return mn.draw(Value(2, label="a") * 3)


def lines_in(picture):
    svg = ElementTree.fromstring(picture._repr_svg_())
    return [text.text for text in svg.iter("{http://www.w3.org/2000/svg}text")]


@pytest.mark.parametrize("level", ["op", "neuron"])
def test_every_format_saves_silently(graphviz, level, tmp_path, capfd):
    picture = mn.draw(mn.MLP(2, [2, 1], seed=0)([1, 2]), level)
    starts = {"svg": b"<?xml", "PNG": b"\x89PNG", "pdf": b"%PDF", "dot": b"digraph"}
    for suffix, start in starts.items():
        path = picture.save(str(tmp_path / "new" / f"图 1.{suffix}"))
        assert path.read_bytes().startswith(start)
    assert len(list((tmp_path / "new").iterdir())) == len(starts)
    assert capfd.readouterr() == ("", "")


def test_labels_appear_as_typed(graphviz):
    shown = lines_in(mn.draw(sum(Value(1, label=label) for label in AWKWARD)))
    for label in AWKWARD:
        assert set(label.split("\n")) <= set(shown)


@pytest.mark.parametrize("level", ["op", "neuron", "layer"])
def test_layer_names_appear_as_typed(graphviz, level):
    model = mn.Sequential([mn.Dense(1, name=AWKWARD[-1])])
    assert AWKWARD[-1] in lines_in(mn.draw(model([1]), level))


def test_long_empty_and_unprintable_labels(graphviz):
    labels = ["x" * 20_000, "\n" * 500, " ", "nul\0\ud800", "&" * 20_000, 7]
    shown = lines_in(mn.draw(sum(Value(1, label=label) for label in labels)))
    assert {"x" * 63 + "…", "&" * 63 + "…", "nul\\x00\\ud800", "7"} <= set(shown)


def test_png_size_is_bounded(graphviz, tmp_path):
    y = Value(1)
    for _ in range(300):
        y = y.tanh()
    with Image.open(mn.draw(y, "op").save(tmp_path / "long.png")) as image:
        assert 3000 < image.width <= 4000


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have fonts")
def test_letters_are_not_boxes_on_a_system_without_fonts(monkeypatch, tmp_path):
    (tmp_path / "none.conf").write_text("<fontconfig/>")
    monkeypatch.setenv("FONTCONFIG_FILE", str(tmp_path / "none.conf"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert b"DejaVuSans" in small().save(tmp_path / "a.pdf").read_bytes()


@pytest.mark.skipif(os.name != "posix", reason="the broken dot is a shell script")
def test_a_broken_dot_falls_back_to_the_bundled_one(monkeypatch, tmp_path):
    (tmp_path / "dot").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "dot").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "a*3" in lines_in(small())


def test_without_any_graphviz_the_error_gives_the_command(monkeypatch, tmp_path):
    (tmp_path / "pygraphviz.py").write_text("raise ImportError('no libglib')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(RuntimeError, match="no libglib.*apt install graphviz") as error:
        small().save(tmp_path / "a.svg")
    assert "pip install" not in str(error.value)
    assert not (tmp_path / "a.svg").exists()
    assert small().save(tmp_path / "a.dot").exists()


def test_colour_gives_sign_and_size():
    scale = Scale([5, 0.05, -5])
    strong, weak, negative = (bytes.fromhex(scale.fill(g)[1:]) for g in (5, 0.05, -5))
    assert strong[0] > strong[2] and weak[0] > weak[2] and negative[0] < negative[2]
    assert sum(strong) < sum(weak) < 3 * 255


@pytest.mark.parametrize("gradients", [[0.0], [5e-324], [1.7e308, -1e-300], [np.inf, np.nan]])
def test_any_gradients_have_a_scale(gradients):
    scale = Scale(gradients)
    assert all(re.fullmatch("#[0-9a-f]{6}", scale.fill(g)) for g in gradients + scale.ticks())


def test_an_unknown_format_is_refused(tmp_path):
    with pytest.raises(ValueError, match="'a.bmp'.*svg"):
        small().save(tmp_path / "a.bmp")


def test_show_opens_a_browser_or_names_the_file(monkeypatch, tmp_path, capsys):
    opened = []
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(webbrowser, "open", opened.append)  # returns None, as if it failed
    small().show()
    path = Path(capsys.readouterr().out.partition("The file is ")[2].strip())
    assert opened == [path.as_uri()] and b"<svg" in path.read_bytes()


def test_importing_the_package_loads_nothing_heavy():
    code = (
        "import sys, micrograd_nn; print({'matplotlib', 'graphviz', 'pygraphviz'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_on_pyodide_the_advice_is_what_works_there(monkeypatch, tmp_path):
    picture = small()
    monkeypatch.setattr(sys, "platform", "emscripten")
    with pytest.raises(RuntimeError, match="Pyodide.*graph.dot") as caught:
        picture.save(tmp_path / "a.svg")
    assert "install" not in str(caught.value)
    assert picture.save(tmp_path / "a.dot").read_text().startswith("digraph")
