"""Each page's examples run in order. `pycon` and `console` blocks must print what they show.

A `python` block that opens with a comment such as `# my_net.py` is saved under that name and not
run, for the `$ python ...` commands of a `console` block.
"""

import doctest
import linecache
import os
import re
import shlex
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
BLOCK = re.compile(r"^```(python|pycon|console)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def run_session(code, scope, name):
    example = doctest.DocTestParser().get_doctest(code, scope, name, None, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    assert not runner.run(example, clear_globs=False).failed
    scope.update(example.globs)


def run_commands(transcript):
    for command, shown in re.findall(r"^\$ python (.*)\n((?:(?!\$ ).*\n)*)", transcript, re.M):
        done = subprocess.run(
            [sys.executable, *shlex.split(command)],
            capture_output=True,
            encoding="utf-8",
            env=os.environ | {"PYTHONPATH": str(ROOT), "PYTHONUTF8": "1"},
        )
        same = doctest.OutputChecker().check_output(shown, done.stdout, doctest.ELLIPSIS)
        assert same and "Traceback" not in done.stderr, done.stdout + done.stderr


@each_page
def test_the_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = {"__name__": "example"}
    for kind, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if "import torch" in code and not find_spec("torch"):
            pytest.skip("PyTorch is not installed; this page's examples before it ran")
        if kind == "console":
            run_commands(code)
        elif kind == "pycon":
            run_session(code, scope, page.name)
        elif file := re.match(r"# (\w+\.py)\n", code):
            Path(file[1]).write_text(code, encoding="utf-8")
        else:
            name = f"example{len(linecache.cache)}.py"  # the checks read a function's source
            linecache.cache[name] = len(code), None, code.splitlines(keepends=True), name
            exec(compile(code, name, "exec"), scope)
    plt.close("all")


@each_page
def test_the_links(page):
    for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target


def test_the_guided_reading_quotes_the_real_source():
    files = "ops.py", "engine.py", "nn.py"
    source = "".join((ROOT / "micrograd_nn" / file).read_text("utf-8") for file in files)
    page = (ROOT / "docs" / "how-it-works.md").read_text(encoding="utf-8")
    quoted = "".join(re.findall(r"^```py\n(.*?)^```", page, re.DOTALL | re.MULTILINE)).splitlines()
    assert quoted and [line for line in quoted if line.strip() not in source] == []
