"""Whose code a file is."""

import json
import os

import pytest

import micrograd_nn as mn
from micrograd_nn.core import origin


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(origin, "_adopted", set())
    for name in "a/__init__", "a/deep/__init__", "a/deep/step", "a/other", "ab/__init__", "single":
        (file := tmp_path / "site-packages" / f"{name}.py").parent.mkdir(
            parents=True, exist_ok=True
        )
        file.touch()
    yield tmp_path / "site-packages"
    origin.is_library.cache_clear()


def users(site):
    files = site.rglob("*.py")
    return {f.relative_to(site).as_posix() for f in files if not origin.is_library(str(f))}


def test_adopting_a_file_takes_its_whole_package_and_no_neighbour(site):
    assert users(site) == set()
    origin.adopt(str(site / "single.py"))
    assert users(site) == {"single.py"}
    origin.adopt(str(site / "a" / "deep" / "step.py"))
    package = {"a/__init__.py", "a/deep/__init__.py", "a/deep/step.py", "a/other.py"}
    assert users(site) == {"single.py", *package}


@pytest.mark.parametrize("function", [json.dumps, os.makedirs, mn.Value.backward])
def test_python_and_this_package_are_never_adopted(function, site):
    origin.adopt(function.__code__.co_filename)
    assert origin.is_library(function.__code__.co_filename)
