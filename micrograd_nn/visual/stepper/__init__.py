"""`stepper`: one HTML file that plays a graph forward and then backward.

>>> stepper(Value(2.0, label="a") * 3)
<Stepper of 5 steps: use .save(path) or .show()>
"""

import json
from html import escape
from os import PathLike
from pathlib import Path
from string import Template

from ...core.tape import require_rule
from ...engine import Value
from .. import cards, flow, viewing
from ..render import inline_svg
from ..scene import Scene
from .steps import script

MOST_BOXES = 400


class Stepper:
    """What `stepper` gives. It shows itself in a notebook; `html` is the whole page."""

    def __init__(self, html: str, steps: int) -> None:
        self.html = html
        self._steps = steps

    def save(self, path: str | PathLike[str]) -> Path:
        """Write the page to an .html file, which needs no network, and return its path."""
        return viewing.write(viewing.checked(path, (".html", ".htm")), self.html.encode())

    def show(self) -> None:
        """Display the page in the notebook, or else open it in a browser."""
        viewing.show(self, ".html")

    def _repr_html_(self) -> str:
        # A frame keeps the page's keys, ids and styles apart from the notebook's.
        looks = "width:100%;height:600px;border:1px solid #c9d0d7"
        return f'<iframe title="stepper" style="{looks}" srcdoc="{escape(self.html)}"></iframe>'

    def __repr__(self) -> str:
        return f"<Stepper of {self._steps} steps: use .save(path) or .show()>"


def stepper(root: Value) -> Stepper:
    """A page that plays the forward pass to `root` and then the backward pass, node by node.

    Each backward step shows its line of the chain rule with the numbers. There is no need
    to call `backward()` first, and no `.grad` is changed. It takes up to 400 nodes.
    Use `.save("steps.html")` or `.show()`; a notebook shows it by itself.
    """
    if not isinstance(root, Value):
        raise TypeError(f"stepper needs the one Value to start backward from, got {root!r:.60}")
    scene = Scene(root)
    boxes = flow.all_boxes(scene, MOST_BOXES)
    for node in scene.nodes:
        require_rule(node, "The stepper")
    steps, scale = script(boxes)
    scene.gradients = {}
    graph = flow.lay_out(scene, boxes, "LR", scale)
    cards.add_legend(graph, scale, (box.kind for box in boxes), [])
    html, style, code = (
        Path(__file__).with_name(f"page.{kind}").read_text("utf-8")
        for kind in ("html", "css", "js")
    )
    data = json.dumps(steps, ensure_ascii=False).replace("<", "\\u003c")  # no label ends a script
    parts = {"style": style, "code": code, "steps": data, "picture": inline_svg(graph.source)}
    return Stepper(Template(html).substitute(parts), len(steps))
