"""`stepper`: one HTML file that plays a graph forward and then backward."""

import json
from html import escape
from os import PathLike
from pathlib import Path
from string import Template

from ...core.tracebacks import filtered
from ...engine import Value
from ...graph.tape import require_rule
from .. import flow, levels, viewing
from ..layout import lay_out
from ..render import inline_svg
from ..scene import Scene
from .steps import script

LEVELS = ("op", "named", "neuron")
MOST_BOXES = 400
_UNTRUSTED = "A stepper belongs here. To see it, run this cell again or trust the notebook."


class Stepper:
    """What `stepper` gives. It shows itself in a notebook; `html` is the whole page."""

    def __init__(self, html: str, level: str, steps: int) -> None:
        self.html, self.level = html, level
        self._steps = steps

    def save(self, path: str | PathLike[str]) -> Path:
        """Write the page to an .html file, which needs no network, and return its path."""
        return viewing.write(viewing.checked(path, (".html", ".htm")), self.html.encode())

    def show(self) -> None:
        """Display the page in the notebook, or else open it in a browser."""
        viewing.show(self, ".html")

    def _repr_html_(self) -> str:
        # A frame keeps the page's keys, ids and styles apart from the notebook's.
        looks = "box-sizing:border-box;width:100%;height:520px;border:1px solid #c9d0d7"
        frame = f'<iframe title="stepper" style="{looks}" srcdoc="{escape(self.html)}">'
        return f"{frame}{_UNTRUSTED}</iframe>"  # an untrusted notebook keeps only the text

    def __repr__(self) -> str:
        return f"<Stepper of {self._steps} steps: use .save(path) or .show()>"


@filtered
def stepper(root: Value, level: str = "auto", *, quiz: bool = False) -> Stepper:
    """Make a page that plays the forward pass to `root` and then the backward pass, box by box.

    Each backward step shows its lines of the chain rule with the numbers. There is no need to
    call `backward()` first, and no `.grad` is changed. `level` is "op", "named", "neuron" or
    "auto", as in `draw`. A `quiz` asks for each gradient before it shows it, and keeps the score.
    The result has `.save("steps.html")` and `.show()`; a notebook shows it by itself.

    >>> stepper(Value(2.0, label="a") * 3)
    <Stepper of 5 steps: use .save(path) or .show()>
    """
    if not isinstance(root, Value):
        raise TypeError(f"stepper needs the one Value to start backward from, got {root!r:.60}")
    scene = Scene(root)
    level = levels.choose(scene, level, LEVELS)
    level = {"layer": "neuron", "": "op"}.get(level, level)  # it cannot leave steps out
    boxes = levels.boxes(scene, level, MOST_BOXES)
    for node in scene.nodes:
        require_rule(node, "The stepper")
    steps, scale = script(scene, boxes, quiz)
    scene.gradients, scene.off = {}, set()  # the page writes these on the cards as it goes
    room = "1.1" if level == "neuron" else "0.4"  # for the web of lines between two layers
    nodes = flow.as_nodes(scene, boxes, scale, narrow=True)
    graph = lay_out(nodes, "LR", nodesep="0.14", ranksep=room)
    data = json.dumps(steps, ensure_ascii=False).replace("<", "\\u003c")  # no label ends a script
    page = Template(_read("page.html")).substitute(
        style=_read("page.css"),
        code="\n".join(map(_read, ("camera.js", "quiz.js", "page.js"))),
        steps=data,
        picture=inline_svg(graph.source),
    )
    return Stepper(page, level, len(steps))


def _read(name: str) -> str:
    return Path(__file__).with_name(name).read_text("utf-8")
