"""`check_script`, the command line and `%%check`, on real files, processes and a real kernel."""

import csv
import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from support.scripts import LAYERS, TOP_LEVEL, XOR

import micrograd_nn as mn
from micrograd_nn.__main__ import main
from micrograd_nn.checking.scripts.magic import check_cell

WRONG = TOP_LEVEL.replace("slope(hidden)", "slope(z)")


def saved(folder, text, name="net.py", **options):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(text, **{"encoding": "utf-8"} | options)
    return folder / name


def notebook(*cells):
    return new_notebook(cells=[new_markdown_cell("# Title"), *map(new_code_cell, cells)])


def test_it_runs_once_in_its_own_folder_and_stops(tmp_path):
    saved(tmp_path, XOR, "helpers.py")
    saved(tmp_path, "3", "units.txt")
    start = "from helpers import *\nassert open('units.txt').read() == '3'\n"
    start += "with open('log', 'a') as log: log.write(__name__)\n"
    script = saved(tmp_path, WRONG.replace(XOR, start) + "open('model', 'w')\n")
    report = mn.check_script(script)
    assert report.wrong == ["w0"] and "Mended:  hidden_delta = hidden_error * slope(hidden)" in str(
        report
    )
    assert (tmp_path / "log").read_text() == "__main__"
    assert {x.name for x in tmp_path.iterdir()} == {"helpers.py", "units.txt", "net.py", "log"}


@pytest.mark.parametrize(
    ("start", "options"),
    [
        ("# größe\n", {"encoding": "utf-8-sig", "newline": "\r\n"}),
        ("# coding: cp1252\n", {"encoding": "cp1252"}),
    ],
)
def test_files_as_editors_save_them(tmp_path, start, options):
    report = mn.check_script(saved(tmp_path, start + WRONG.replace("hidden", "größe"), **options))
    assert "net.py, line 16:  größe_delta = größe_error * slope(z)" in str(report)


@pytest.mark.parametrize(
    ("text", "name", "words"),
    [
        ("input('epochs?')", "net.py", "cannot answer input()"),
        ("import os; os._exit(7)", "net.py", "exit status 7"),
        ("import tkinter", "net.py", "tkinter"),
        ("bytearray(5 * 2**30)", "net.py", "more memory than the check allows"),
        ("[not json", "net.ipynb", "cannot be read as a notebook"),
    ],
)
def test_what_cannot_run_is_inconclusive(tmp_path, text, name, words):
    report = mn.check_script(saved(tmp_path, text, name))
    assert report.verdict == "inconclusive" and words in str(report)


def test_a_notebook_with_magics_and_a_stale_cell(tmp_path):
    cells = "%matplotlib inline\n!touch made\n" + XOR, "stale", "%%time\n" + WRONG.replace(XOR, "")
    report = mn.check_script(saved(tmp_path, nbformat.writes(notebook(*cells)), "net.ipynb"))
    assert "cell 4, line 9:  hidden_delta" in str(report) and not (tmp_path / "made").exists()


def test_bad_calls(tmp_path):
    with pytest.raises(FileNotFoundError, match="nothing.py"):
        mn.check_script(tmp_path / "nothing.py")
    with pytest.raises(ValueError, match=".py or .ipynb"):
        mn.check_script(tmp_path)
    with pytest.raises(ValueError, match="timeout"):
        mn.check_script(saved(tmp_path, ""), timeout=0)


def test_a_script_that_hangs_is_ended(tmp_path):
    report = mn.check_script(saved(tmp_path, "while True: pass"), timeout=0.5)
    assert report.verdict == "inconclusive" and "0.5 seconds" in str(report)


def test_a_class_at_once(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    files = {"=ada.py": TOP_LEVEL, "bo/net.py": WRONG, "cy.py": "import os; os.abort()"}
    for name, text in (files | {".ipynb_checkpoints/old.py": WRONG, "notes.txt": ""}).items():
        saved(tmp_path, text, name)
    assert main(["check", ".", "--csv", "marks.csv", "--json", "results.json"]) == 1
    assert capsys.readouterr().out.endswith("3 files: 1 right, 1 wrong, 1 inconclusive.\n")
    with open("marks.csv", encoding="utf-8-sig", newline="") as file:
        rows = [(x["file"][:7], x["verdict"], x["score"]) for x in csv.DictReader(file)]
    assert [row[1:] for row in rows] == [("right", "1"), ("wrong", "0.5"), ("inconclusive", "0")]
    assert rows[0][0] == "'=ada.p"
    tests = json.loads((tmp_path / "results.json").read_text())["tests"]
    assert [(x["score"], x["max_score"], x["status"]) for x in tests] == [
        (1, 1, "passed"),
        (0.5, 1, "failed"),
        (0, 1, "failed"),
    ]


@pytest.mark.parametrize(("text", "status"), [(TOP_LEVEL, 0), ("", 2)], ids=["right", "empty"])
def test_the_exit_status(tmp_path, text, status):
    command = [sys.executable, "-m", "micrograd_nn", "check", saved(tmp_path, text)]
    assert subprocess.run(command, capture_output=True).returncode == status


@pytest.mark.parametrize("options", [["missing.py"], ["net.py", "--csv", "net.py"]])
def test_bad_arguments_are_refused_before_anything_is_lost(tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    script = saved(tmp_path, TOP_LEVEL)
    with pytest.raises(SystemExit, match="2"):
        main(["check", *options])
    assert script.read_text() == TOP_LEVEL


def test_the_magic_leaves_a_real_kernel_as_it_was():
    setup, _ = LAYERS.replace("1 - self.y**2", "1 - self.x**2").split("Network().fit")
    state = "repr([Network.layers[0].W, vars(Network.layers[1]), rng.bit_generator.state, X[0]])"
    book = notebook(
        f"%load_ext micrograd_nn\n{setup}",
        f"code, before = Network.fit.__code__, {state}",
        "%%check\nX *= 2\nnet = Network()\nnet.fit(X, Y)",
        f"assert before == {state} and 'net' not in dir() and Network.fit.__code__ is code",
    )
    NotebookClient(book, timeout=120).execute()
    (output,) = book.cells[3].outputs
    assert "Cell In[1], line 25:  return grad * (1 - self.x**2)" in output.data["text/plain"]
    assert "word-break: normal" in output.data["text/html"]


def test_the_lesson_demo_names_each_usual_slip():
    demo = runpy.run_path(str(Path(__file__).parents[2] / "demos/check_the_lesson.py"))
    right, *wrong = (report for _, report in demo["reports"]())
    assert right.ok and len(wrong) == 4
    for report in wrong:
        (mended,) = re.findall("Mended:  (.*)", str(report))
        assert mended.replace("2 * (a1_2 - y)", "-2 * (y - a1_2)") in demo["LESSON"], report
        assert "The chain rule for" in str(report)


def test_the_magic_leaves_closures_and_objects_that_hold_modules_as_they_were():
    scope = {"__name__": "notebook"}
    setup = """
import numpy as np
def make(w):
    def step(x):
        w[:] -= 0.1 * (w @ x - 1) * x
    return step
class Box:
    def __init__(self):
        self.np, self.w = np, np.ones(2)
box = Box()
step = make(box.w)
"""
    exec(setup, scope)
    check_cell("for x in np.eye(2) + 1: step(x); box.w *= 0.5", scope)
    assert scope["box"].w.tolist() == [1, 1] and "x" not in scope
    scope["box"].rows = (row for row in ())
    assert "box cannot be copied" in str(check_cell("box.w *= 0", scope))
    assert scope["box"].w.tolist() == [1, 1]
