"""Each public name explains itself in `help()`, and is in the manual."""

import dataclasses
import doctest
import inspect
import re
from pathlib import Path

import pytest

import micrograd_nn as mn

MODULES = [mn, mn.losses, mn.optimizers, mn.metrics, mn.plots, mn.testing, mn.datasets]
KERAS = [mn.keras, *filter(inspect.ismodule, map(vars(mn.keras).get, mn.keras.__all__))]


def public_names(module):
    """Its `__all__`, or else the functions and classes of this package that it offers."""
    offered = [(name, x) for name, x in vars(module).items() if name[0] != "_" and callable(x)]
    ours = [name for name, x in offered if x.__module__.startswith("micrograd_nn")]
    return getattr(module, "__all__", ours)


PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in MODULES + KERAS
    for name in public_names(module)
}
each_name = pytest.mark.parametrize("name", PUBLIC)


def written_help(item):
    """The docstring that an author wrote for this item: neither inherited nor generated."""
    text = item.__doc__ or ""
    generated = inspect.isclass(item) and text.startswith(f"{item.__name__}(")
    return "" if generated or text == type(item).__doc__ else text


def test_a_docstring_that_nobody_wrote_does_not_count():
    @dataclasses.dataclass
    class Bare:
        x: int

    class Heir(mn.Module):
        pass

    assert Bare.__doc__ and not written_help(Bare)
    assert not written_help(Heir) and not written_help(mn.Value(1.0))
    assert written_help(mn.Module)


@each_name
def test_it_and_its_methods_have_help(name):
    item = PUBLIC[name]
    assert written_help(item)
    methods = inspect.getmembers(item, inspect.isroutine) if inspect.isclass(item) else []
    assert [m for m, method in methods if m[0] != "_" and not inspect.getdoc(method)] == []


@each_name
def test_its_help_has_an_example(name):
    assert doctest.DocTestParser().get_examples(written_help(PUBLIC[name]))


def test_they_are_all_in_the_manual():
    pages = (Path(__file__).parent.parent / "docs").glob("*.md")
    manual = "".join(page.read_text(encoding="utf-8") for page in pages)
    code = re.findall(r"^```.*?^```|`[^`\n]+`", manual, flags=re.DOTALL | re.MULTILINE)
    words = set(re.findall(r"\w+", " ".join(code)))
    assert [name for module in MODULES for name in module.__all__ if name not in words] == []
