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
    """The lines of each node, under its first line. Stubs between rows are left out."""
    nodes = [texts(g) for g in groups(picture, "node") if "_in" not in g.get("id")]
    return {lines[0]: lines[1:] for lines in nodes if lines}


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


def textbook():
    """A 2-2-2 network on bare Values, with each sum and output named."""
    i1, i2, t1, t2, b1, b2 = map(Value, (0.05, 0.1, 0.01, 0.99, 0.35, 0.6))
    w1, w2, w3, w4, w5, w6, w7, w8 = map(Value, (0.15, 0.2, 0.25, 0.3, 0.4, 0.45, 0.5, 0.55))
    net_h1, net_h2 = w1 * i1 + w2 * i2 + b1, w3 * i1 + w4 * i2 + b1
    h1, h2 = net_h1.sigmoid(), net_h2.sigmoid()
    net_o1, net_o2 = w5 * h1 + w6 * h2 + b2, w7 * h1 + w8 * h2 + b2
    o1, o2 = net_o1.sigmoid(), net_o2.sigmoid()
    E = 0.5 * (t1 - o1) ** 2 + 0.5 * (t2 - o2) ** 2
    mn.label(locals())
    return E


def final_gradients(lines):
    return {name.partition("/∂")[2]: float(text.removeprefix("= ")) for name, text in lines}
