"""The lessons run from start to end, on the compiled path, and teach what they claim."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from PIL import Image

DEMOS = Path(__file__).parent.parent / "demos"


def run(name, folder, *arguments):
    """What a copy of the demo prints, and the files that it makes beside itself."""
    script = shutil.copy(DEMOS / f"{name}.py", folder)
    (elsewhere := folder / "elsewhere").mkdir()
    # Falling back from compiled code warns, so warnings as errors rule that out.
    command = [sys.executable, "-W", "error::UserWarning", script, *arguments]
    done = subprocess.run(command, cwd=elsewhere, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    assert not list(elsewhere.iterdir())
    return done.stdout, {path.name for path in folder.glob("output/*")}


@pytest.fixture(autouse=True)
def headless(monkeypatch, tmp_path):
    monkeypatch.setenv("MPLBACKEND", "Agg")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))


def test_hidden_layer(tmp_path):
    said, files = run("hidden_layer", tmp_path)
    gradients = dict(re.findall(r"^ded(\w+) *= +(\S+)$", said, re.MULTILINE))
    assert list(gradients) == ["w11_1", "b1_1", "w21_1", "b2_1", "w11_2", "w21_2", "b1_2"]
    assert "dedw11_1 = deda1_2 * da1_2dZ1_2 * dZ1_2da1_1 * da1_1dZ1_1 * dZ1_1dw11_1" in said
    assert int(re.search(r"(\d+) of 100 beans", said)[1]) >= 98
    assert {"hidden_layer.png", "hidden_layer.html", "beans_fit.png"} <= files
    with Image.open(tmp_path / "output" / "beans_training.gif") as gif:
        assert gif.n_frames > 10


def test_coffee_roasting(tmp_path):
    said, files = run("coffee_roasting", tmp_path)
    assert "Total params: 13" in said and "200 of 200 roasts" in said
    losses = [float(x) for x in re.search("loss by epoch: (.*)", said)[1].split()]
    assert len(losses) == 10 and losses[-1] == pytest.approx(0.0017, abs=3e-4)
    rows = re.findall(r"predict (\S+), NumPy (\S+): (\w+)", said)
    assert [verdict for *_, verdict in rows] == ["good", "bad"]
    assert all(float(ours) == pytest.approx(float(plain), rel=1e-4) for ours, plain, _ in rows)
    assert {f"coffee_{name}.png" for name in ("units", "decision", "output_unit")} <= files


def test_moons(tmp_path):
    said, files = run("moons", tmp_path)
    assert int(re.search(r"accuracy (\d+)%", said)[1]) >= 98
    assert {"moons_decision.png", "moons_training.gif", "moons_layers.png"} <= files


def test_the_tour_runs_and_shows_its_pictures(tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    notebook = nbformat.read(DEMOS / "tour.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells), "store it without outputs"
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    kinds = [kind for output in outputs for kind in output.get("data", {})]
    assert kinds.count("image/svg+xml") == 4 and kinds.count("image/png") == 4 + 4
    assert any("<iframe" in output.get("data", {}).get("text/html", "") for output in outputs)
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    assert float(outputs[-1].text.split()[-1]) > 0.5


def test_pendulum(tmp_path):
    said, files = run("pendulum", tmp_path)
    pairs = [tuple(map(float, pair)) for pair in re.findall(r"fitted (\S+), true (\S+)", said)]
    assert len(pairs) == 3 and all(abs(fitted - true) < 0.02 for fitted, true in pairs)
    assert files == {"pendulum.png"}


def test_digits(tmp_path):
    said, files = run("digits", tmp_path)
    assert float(re.search(r"(\S+)% of 450 held-out", said)[1]) >= 96 and files == {"digits.png"}


def test_digits_in_numpy(tmp_path):
    said, _ = run("digits_in_numpy", tmp_path)
    assert float(re.search(r"(\S+)% of 450 held-out", said)[1]) >= 96
    assert "W2[0, 0] is Value(data=" in said


def test_curve_fit(tmp_path):
    said, files = run("curve_fit", tmp_path)
    rows = [tuple(map(float, row)) for row in re.findall(r"(\S+) \+- (\S+), true (\S+)", said)]
    assert len(rows) == 4 and all(abs(found - true) < 4 * error for found, error, true in rows)
    assert rows[-1][1] == pytest.approx(0.5 / (2 * 100_000) ** 0.5, abs=1e-4)  # by the textbook
    assert files == {"curve_fit.png"}


def test_tiny_gpt_learns_the_words_of_a_text(tmp_path):
    (text := tmp_path / "text.txt").write_text("Roast the café's beans; roast the beans!", "utf-8")
    said, _ = run("tiny_gpt", tmp_path, text)
    samples = re.findall(r"^  (\w*)$", said, re.MULTILINE)
    assert len(samples) == 12 and set(samples) <= {"roast", "the", "café", "s", "beans"}
    assert len(set(samples)) > 2
