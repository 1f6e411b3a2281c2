"""Graphs to draw, labels that are hard to draw, and ways to read a picture."""

from xml.etree import ElementTree

import micrograd_nn as mn
from micrograd_nn import Value

AWKWARD = [
    *'|{}<>&"',
    *("\\N", "\\nabla", "&alpha;", "$x$", "</script>", "<b>"),
    "ends\\",
    "two\nlines",
    "权重",
    'a|{b}<c>&"\\N \\G &lt; $x$ </script> -->\\',
]
SVG = "{http://www.w3.org/2000/svg}"


def groups(picture, kind):
    svg = ElementTree.fromstring(picture._repr_svg_())
    return [g for g in svg.iter(f"{SVG}g") if g.get("class") == kind]


def texts(element):
    return [text.text.strip() for text in element.iter(f"{SVG}text")]


def cards(picture):
    """The lines of each node, under its first line."""
    return {texts(g)[0]: texts(g)[1:] for g in groups(picture, "node") if texts(g)}


def outline(picture, name):
    (node,) = (g for g in groups(picture, "node") if texts(g)[:1] == [name])
    return node[1]


def squared_error(widths, x=(0.5, -1.0), seed=0, **options):
    model = mn.MLP(len(x), widths, seed=seed, **options)
    loss = (model(list(x)) - 1) ** 2
    loss.label = "loss"
    return model, loss


def chain(length):
    y = Value(1.0, label="start")
    for _ in range(length):
        y = y * 0.99999
    return y
