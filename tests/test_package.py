"""The package as it is installed and imported."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import micrograd_nn as mn

ROOT = Path(__file__).parent.parent
MAIN_JOB = """
import pathlib, micrograd_nn as mn
home = pathlib.Path(mn.__file__).parent
assert home.parent.name == "site" and (home / "py.typed").exists(), home
model = mn.MLP(1, [4, 1], "tanh", seed=0)
history = mn.fit(model, *mn.datasets.beans(), loss="mse", optimizer="adam", epochs=20, seed=0)
assert history.history["loss"][-1] < history.history["loss"][0]
mn.draw(model(1.0)).save("graph.svg")
mn.stepper(model(1.0)).save("steps.html")
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_it_installs_and_runs_outside_the_checkout(route, tmp_path):
    source, pip = tmp_path / "source", [sys.executable, "-m", "pip"]
    shutil.copytree(ROOT / "micrograd_nn", source / "micrograd_nn")
    for name in "setup.cfg", "pyproject.toml", "README.md", ".gitignore":
        shutil.copy(ROOT / name, source)
    offline = ["--no-deps", "--no-build-isolation", "--no-index"]
    if route == "wheel":
        run(*pip, "wheel", *offline, source, cwd=tmp_path)
        (wanted,) = tmp_path.glob("*.whl")
        assert wanted.name.startswith(f"micrograd_nn-{mn.__version__}-")
    else:
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
        for words in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy"]:
            run(*git, *words, cwd=source)
        wanted = f"git+{source.as_uri()}"
    run(*pip, "install", *offline, "--target", tmp_path / "site", wanted)
    path = {"PYTHONPATH": str(tmp_path / "site")}
    run(sys.executable, "-W", "error", "-c", MAIN_JOB, cwd=tmp_path, env=os.environ | path)
    assert "addEventListener" in (tmp_path / "steps.html").read_text(encoding="utf-8")


def test_it_runs_from_bytecode_that_has_been_moved(tmp_path):
    with zipfile.PyZipFile(tmp_path / "all.zip", "w") as bundle:
        bundle.writepy(shutil.copytree(ROOT / "micrograd_nn", tmp_path / "a" / "micrograd_nn"))
    code = "import micrograd_nn as mn; print('.zip' in mn.__file__, mn.grad(mn.exp)(0.0))"
    path = {"PYTHONPATH": str(tmp_path / "all.zip")}
    assert run(sys.executable, "-c", code, cwd=tmp_path, env=os.environ | path) == "True 1.0\n"


def test_importing_loads_nothing_heavy():
    code = "import sys; from micrograd_nn import *; print(*sys.modules)"
    heavy = {"matplotlib", "graphviz", "pygraphviz", "llvmlite", "tqdm", "hypothesis", "pandas"}
    assert heavy.isdisjoint(run(sys.executable, "-c", code).split())


def test_completion_offers_the_names_that_are_not_loaded_yet():
    code = "import micrograd_nn as mn; print(*(set(dir(mn)) - set(vars(mn))))"
    assert {"fit", "jit", "draw", "keras", "plots"} <= set(run(sys.executable, "-c", code).split())


@pytest.mark.parametrize(
    "name, ending",
    [("optim", "mn.optimizers"), ("no_grad", "mn.predict"), ("draw_dot", "mn.draw"), ("x", "'x'")],
)
def test_a_name_from_another_library_points_to_ours(name, ending):
    with pytest.raises(AttributeError, match=f"has no attribute.*{ending}$"):
        getattr(mn, name)


def test_a_type_checker_knows_each_public_name_and_no_other(tmp_path):
    lines = ["import micrograd_nn as mn", "mn.nonexistent", "x: int = mn.exp(mn.Value(1.0))"]
    lines += [f"mn.{name}" for name in [*mn.__all__, "keras", "plots", "testing", "__version__"]]
    (script := tmp_path / "user.py").write_text("\n".join(lines))
    command = [sys.executable, "-m", "mypy", "--no-error-summary", script]
    report = subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8").stdout
    unknown, mistyped = report.splitlines()
    assert 'no attribute "nonexistent"' in unknown and 'has type "Value"' in mistyped
