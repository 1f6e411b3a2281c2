"""The tour in a live JupyterLab that was started from an 80-column terminal."""

import json
import os
import re
import subprocess
import sys
import threading
import time
from base64 import b64decode
from contextlib import suppress
from io import BytesIO
from pathlib import Path

import nbformat
import numpy as np
import pytest
from PIL import Image, ImageFilter

pty, termios = pytest.importorskip("pty"), pytest.importorskip("termios")

TOUR = Path(__file__).parents[2] / "demos" / "tour.ipynb"
FIT = """\
model.compile(loss="binary_crossentropy", optimizer="sgd", metrics=["accuracy"])
speak = lambda epoch, logs: (time.sleep(0.11), print("finished", epoch))
history = model.fit(X, good, epochs=3, validation_split=0.2, callbacks=[speak])
print("last", *(f"{name} {xs[-1]:.4g}" for name, xs in history.history.items()), sep=", ")"""
OPTIONS = [
    *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"),
    # Each of these would otherwise call out to the internet.
    "--LabApp.news_url=None",
    "--LabApp.extension_manager=readonly",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
]
PATIENCE = 120  # seconds, for a busy machine


def drain(terminal):
    with suppress(OSError):
        while os.read(terminal, 4096):
            pass


@pytest.fixture(scope="module")
def lab(browser, tmp_path_factory):
    """The server's folder, and a function that opens one of its notebooks at 1280 by 800."""
    home = tmp_path_factory.mktemp("lab")
    places = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"]
    environment = {**os.environ, "COLUMNS": "80", **{name: str(home / name) for name in places}}
    environment["PYTHONPATH"] = str(TOUR.parents[1])
    environment.pop("MPLBACKEND", None)
    settings = home / "JUPYTER_CONFIG_DIR/lab/user-settings/@jupyterlab/apputils-extension"
    settings.mkdir(parents=True)  # or an offer of news covers a corner of the notebook
    (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    command = [sys.executable, "-m", "jupyterlab", *OPTIONS]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    server = subprocess.Popen(command, cwd=home, env=environment, **streams)
    os.close(theirs)
    threading.Thread(target=drain, args=[ours], daemon=True).start()

    def address():
        for _ in range(10 * PATIENCE):
            assert server.poll() is None, "JupyterLab did not start"
            for path in (home / "JUPYTER_RUNTIME_DIR").glob("jpserver-*.json"):
                with suppress(ValueError):  # it may be half written
                    return json.loads(path.read_text())
            time.sleep(0.1)
        pytest.fail("JupyterLab did not start in time")

    def open_notebook(name):
        page, found = browser.new_page(viewport={"width": 1280, "height": 800}), address()
        page.set_default_timeout(1000 * PATIENCE)
        workspace = f"lab/workspaces/{Path(name).stem}"
        page.goto(f"{found['url']}{workspace}/tree/{name}?token={found['token']}")
        page.wait_for_selector(".jp-Notebook .jp-CodeCell")
        return page

    try:
        yield home, open_notebook
    finally:
        server.terminate()  # it stops its kernels
        server.wait(PATIENCE)
        os.close(ours)


def command(page, name):
    page.evaluate("name => jupyterapp.commands.execute(name).then(() => null)", name)


def output(page, code):
    """The output area of the cell that holds this code, scrolled into view."""
    index = page.evaluate(
        """async code => {
          const notebook = jupyterapp.shell.currentWidget.content;
          const holds = (cell) => cell.model.sharedModel.source.includes(code);
          const index = notebook.widgets.findIndex((cell) => cell.outputArea && holds(cell));
          await notebook.scrollToItem(index, "start");
          return index;
        }""",
        code,
    )
    return page.locator(f'.jp-Cell[data-windowed-list-index="{index}"] .jp-OutputArea')


def ink(png):
    """A picture in outline, whatever its size."""
    small = Image.open(BytesIO(png)).convert("L").resize((160, 60), Image.Resampling.BOX)
    return np.asarray(small.filter(ImageFilter.GaussianBlur(1)), float).ravel()


@pytest.fixture(scope="module")
def tour(lab):
    """The page after running every cell, and the notebook as that saved it."""
    home, open_notebook = lab
    notebook = nbformat.read(TOUR, as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell("import time\n" + FIT))
    nbformat.write(notebook, home / "tour.ipynb")
    page = open_notebook("tour.ipynb")
    page.wait_for_function(
        "() => jupyterapp.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
    )
    command(page, "notebook:run-all-cells")
    command(page, "docmanager:save")
    yield page, nbformat.read(home / "tour.ipynb", as_version=4)
    page.close()


def pictures(notebook):
    """The code of each cell that draws a graph, with the same picture as a PNG."""
    results = [(c.source, o.get("data", {})) for c in notebook.cells for o in c.get("outputs", [])]
    return [(code, b64decode(x["image/png"])) for code, x in results if "image/svg+xml" in x]


def check_pictures(page, notebook, kind):
    assert len(pictures(notebook)) == 4
    for code, png in pictures(notebook):
        area = output(page, code)
        image = area.locator(f'img[src^="data:image/{kind}"]')
        seen = image.screenshot()
        assert np.corrcoef(ink(seen), ink(png))[0, 1] > 0.9, f"part of the picture is lost: {code}"
        assert 600 < image.bounding_box()["width"] <= area.bounding_box()["width"]
        points = Image.open(BytesIO(png)).width / 2  # in which the smallest text is 12 high
        assert 12 * image.bounding_box()["width"] / points > 10.5, f"too small to read: {code}"


def test_each_picture_is_whole(tour):
    check_pictures(*tour, "svg")


def test_a_plot_on_the_last_line_shows_once(tour):
    for code in "mn.plots.units(", "mn.plots.decision(", "mn.plots.loss(":
        (cell,) = (cell for cell in tour[1].cells if code in cell.source)
        assert sum("image/png" in each.get("data", {}) for each in cell.outputs) == 1


def test_the_progress_line_is_whole_and_prints_have_their_own(tour):
    text = output(tour[0], "speak =").locator("pre").inner_text()
    *printed, bar, last = (line.rstrip() for line in text.splitlines())
    assert printed == ["finished 0", "finished 1", "finished 2"]
    assert re.match("epoch 3/3 100%", bar) and bar.endswith(last.removeprefix("last"))
    assert "val_accuracy" in bar and len(bar) > 80


def test_the_stepper_plays_and_lets_the_notebook_scroll(tour):
    page, frame = tour[0], output(tour[0], "mn.stepper(f)").frame_locator("iframe")
    frame.locator("#next").click()
    assert frame.locator("#title").inner_text() == "Compute s."
    assert "trust the notebook" not in output(page, "mn.stepper(f)").inner_text()
    frame.locator("#stage").hover()
    scrolled = "document.querySelector('.jp-Notebook .jp-WindowedPanel-outer').scrollTop"
    before = page.evaluate(scrolled)
    page.mouse.wheel(0, 120)
    page.wait_for_function(f"() => {scrolled} > {before}")


def test_the_backward_cell_gives_the_same_picture_twice(tour):
    page, area = tour[0], output(tour[0], "e.backward()")
    before = area.locator("img").get_attribute("src")
    area.locator("xpath=ancestor::*[contains(@class, 'jp-CodeCell')]").locator(
        ".cm-content"
    ).click()
    command(page, "notebook:run-cell")
    assert area.locator("img").get_attribute("src") == before


def test_an_untrusted_notebook_shows_pictures_and_a_hint(lab, tour):
    (home, open_notebook), notebook = lab, tour[1]
    # Somebody else's notebook differs from any that this server has signed.
    notebook.cells.append(nbformat.v4.new_markdown_cell("From a colleague."))
    nbformat.write(notebook, home / "theirs.ipynb")
    page = open_notebook("theirs.ipynb")
    check_pictures(page, notebook, "png")
    area = output(page, "mn.stepper(f)")
    area.get_by_text("trust the notebook").wait_for()
    assert area.locator("iframe").count() == 0
    page.close()
