"""Each page's examples run in order. `pycon` blocks must print what they show."""

import doctest
import re
from importlib.util import find_spec
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@each_page
def test_the_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, scope = page.read_text(encoding="utf-8"), {"__name__": "example"}
    for kind, code in re.findall(r"^```(python|pycon)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if "import torch" in code and not find_spec("torch"):
            pytest.skip("PyTorch is not installed; this page's examples before it ran")
        if kind == "python":
            exec(compile(code, page.name, "exec"), scope)
            continue
        example = doctest.DocTestParser().get_doctest(code, scope, page.name, None, 0)
        runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
        assert not runner.run(example, clear_globs=False).failed
        scope.update(example.globs)
    plt.close("all")


@each_page
def test_the_links(page):
    for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target


def test_the_guided_reading_quotes_the_real_source():
    source = "".join(
        (ROOT / "micrograd_nn" / f).read_text("utf-8") for f in ("ops.py", "engine.py")
    )
    page = (ROOT / "docs" / "how-it-works.md").read_text(encoding="utf-8")
    quoted = "".join(re.findall(r"^```py\n(.*?)^```", page, re.DOTALL | re.MULTILINE)).splitlines()
    assert quoted and [line for line in quoted if line.strip() not in source] == []
