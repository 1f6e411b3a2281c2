"""What a learner sees of her mistakes, on a real IPython kernel."""

import re

import pytest
from jupyter_client.manager import start_new_kernel

SETUP = """\
import _thread
import numpy as np
import micrograd_nn as mn

w = mn.Value(3.0)
X, y = mn.datasets.coffee()
model = mn.Sequential([mn.Input((2,)), mn.Dense(3, "tanh"), mn.Dense(1, "sigmoid")])
model.compile("adam", "mse")

def typo(x):
    return x * wieght

def halve(x):
    while x > 1:
        x = x / 2
    return x

class Mistyped(mn.Module):
    def __init__(self):
        self.w = mn.Value(1.0)
    def __call__(self, row):
        return self.wieght * row[0]
"""
INTERRUPTED = """
def interrupt(epoch, logs):
    _thread.interrupt_main()
model.fit(X, y, epochs=10**6, callbacks=[interrupt], verbose=False)
"""
# Each cell, its error, and the function of hers that the traceback must still show.
MISTAKES = [
    ("mn.jit(halve)(5.0)", "TraceError", None),
    ("mn.jit(typo)(5.0)", "NameError", "typo"),
    ("mn.grad(typo)(5.0)", "NameError", "typo"),
    ("mn.jit(mn.hessian(typo))(5.0)", "NameError", "typo"),
    ("mn.vmap(typo)(np.ones(3))", "NameError", "typo"),
    ("mn.gradcheck(typo, 5.0)", "NameError", "typo"),
    ("mn.fit(Mistyped(), X, y, loss='mse', optimizer='sgd')", "AttributeError", "__call__"),
    ("model.predict([200, 13.9, 1])", "ValueError", None),
    ("model.fit(X, y[:5])", "ValueError", None),
    ("model.evaluate(X.T, y)", "ValueError", None),
    ("model.compile('adam', 'msee')", "ValueError", None),
    ("mn.predict(mn.MLP(3, [1]), X)", "ValueError", None),
    ("mn.load('missing.json')", "FileNotFoundError", None),
    ("mn.explain(w * 2, 3.0)", "TypeError", None),
    ("mn.draw(w * 2, level='all')", "ValueError", None),
    ("mn.stepper(w * 2, level='all')", "ValueError", None),
    ("mn.plots.curve(model, X, y)", "ValueError", None),
    pytest.param(INTERRUPTED, "KeyboardInterrupt", None, id="interrupted fit"),
]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Run a cell. The reply has its number, and the name and traceback of its error."""
    folder = tmp_path_factory.mktemp("notebook")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IPYTHONDIR", str(folder))
        patch.delenv("MICROGRAD_NN_TRACEBACK", raising=False)
        manager, client = start_new_kernel(cwd=folder)

    def run(cell):
        reply = client.execute_interactive(cell, timeout=120, output_hook=lambda message: None)
        return reply["content"]

    try:
        assert run(SETUP)["status"] == "ok"
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def frames(reply):
    """The heading of each frame that the notebook shows."""
    text = re.sub(r"\x1b\[[\d;]*m", "", "\n".join(reply["traceback"]))
    return re.findall(r"^(?:File|Cell) .*", text, re.MULTILINE)


@pytest.mark.parametrize("cell, error, hers", MISTAKES)
def test_a_traceback_shows_only_her_frames(run, cell, error, hers):
    reply = run(cell)
    assert reply["ename"] == error
    assert [frame for frame in frames(reply) if not frame.startswith("Cell In[")] == []
    assert frames(reply) and (hers is None or hers in frames(reply)[-1])


def test_a_message_names_the_cell_as_jupyter_does(run):
    assert "Cell In[1], line 14 (`while x > 1:`)" in run("mn.jit(halve)(5.0)")["evalue"]


def test_a_contributor_can_see_every_frame(run):
    run("%env MICROGRAD_NN_TRACEBACK=full")
    reply = run("mn.jit(typo)(5.0)")
    run("%env MICROGRAD_NN_TRACEBACK=")
    assert len([frame for frame in frames(reply) if "micrograd_nn" in frame]) > 1
