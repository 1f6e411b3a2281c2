"""Nodes, arrows and frames as DOT. A graph too long for a screen is wrapped into rows."""

import math
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

from . import cards
from .colours import FAINT, MUTED
from .text import breadth

_SCREEN = 1300  # the width, in points, at which a projector still shows text as large as it is
_MOST_ORDERED = 50  # nodes; beyond that, newer versions of dot take seconds to keep an order

Frames = tuple[tuple[str, str], ...]  # the id and title of each one around a node, outermost first


class Arrow(NamedTuple):
    """One that enters a frame by a `door` does not go round its neighbours."""

    source: "Node"
    looks: dict[str, str]
    door: bool = False


@dataclass(eq=False)
class Node:
    """`looks` are Graphviz's attributes. The ids of the arrows into n4 begin with "n4-"."""

    id: str
    name: str
    looks: dict[str, str]
    arrows: list[Arrow] = field(default_factory=list)
    frames: Frames = ()


def columns_in_a_row(columns: int, width: float, height: float) -> int:
    """Where to wrap so many columns of this size: nowhere, unless they make a long strip."""
    length = columns * width
    if length < max(1.1 * _SCREEN, 3 * height):
        return columns
    rows = min(math.ceil(length / _SCREEN), round(math.sqrt(length / height / 1.2)))
    return math.ceil(columns / rows)


def crossings(nodes: list[Node]) -> int:
    """How many columns the arrows skip. Routing them is what takes Graphviz its time."""
    depth = _depths(nodes)
    return sum(depth[arrow.source] - depth[node] - 1 for node in nodes for arrow in node.arrows)


def _is_large(nodes: list[Node]) -> bool:
    """Whether to settle for a rougher layout, soon."""
    return len(nodes) > 200 or crossings(nodes) + sum(len(n.arrows) for n in nodes) > 700


def lay_out(
    nodes: list[Node], rankdir: str, cell: tuple[int, int] | None = None, **looks: str
) -> Any:
    """The `graphviz.Digraph` of nodes that come after their sources.

    Given the `cell` that a node takes up, across and down, it may wrap.
    """
    graph = cards.sheet(rankdir, **looks)
    if _is_large(nodes):
        graph.attr(splines="line", nslimit="1", mclimit="0.1", ranksep="0.9")
    if cell and rankdir in ("LR", "RL"):
        nodes = _wrapped(nodes, *cell)
    frames: dict[Frames, Any] = {(): graph}
    edges = type(graph)()
    for node in nodes:
        for depth, (id, title) in enumerate(node.frames, 1):
            if node.frames[:depth] not in frames:
                outermost = not any(title for _, title in node.frames[: depth - 1])
                frames[node.frames[:depth]] = _frame(graph, id, title, outermost)
        frames[node.frames].node(node.id, id=node.id, **node.looks)
        for i, (source, arrow, door) in enumerate(node.arrows):
            id, start = f"{node.id}-{i}", source.id
            if door:
                start, colour = f"{id}-door", arrow["color"]
                frames[node.frames].node(start, "", shape="point", width="0.015", color=colour)
                outside = {"headlabel": "", "arrowhead": "none", "headclip": "false"}
                edges.edge(source.id, start, id=f"{id}-in", **arrow | outside)
                arrow = arrow | {"taillabel": "", "tailclip": "false"}
            edges.edge(start, node.id, id=id, **arrow)
    for path in sorted(frames, key=len, reverse=True)[:-1]:
        if len(nodes) <= _MOST_ORDERED:
            _keep_in_order(graph, frames[path], [node for node in nodes if node.frames == path])
        frames[path[:-1]].subgraph(frames[path])
    graph.body += edges.body  # last, so that each node is first met inside its own frame
    return graph


def _depths(nodes: list[Node]) -> dict[Node, int]:
    """The number of columns after each node's own."""
    depth = dict.fromkeys(nodes, 0)
    for node in reversed(nodes):
        for source, *_ in node.arrows:
            depth[source] = max(depth[source], depth[node] + 1)
    return depth


def _frame(graph: Any, id: str, title: str, outermost: bool) -> Any:
    frame = type(graph)(f"cluster_{id}")
    frame.attr(label=f"<{cards.font(title, 12, MUTED, bold=outermost)}>" * bool(title))
    frame.attr(labelloc="t", labeljust="l", style="filled,rounded" if title else "invis")
    frame.attr(fillcolor="#f1f4f7" if outermost else "#fbfcfd", color=FAINT, margin="6")
    return frame


def _keep_in_order(graph: Any, frame: Any, members: list[Node]) -> None:
    """Stack the neurons of a layer as they come. To dot, any order of them is as good."""
    sources = {frozenset(arrow.source for arrow in node.arrows) for node in members}
    if len(members) > 1 and len(sources) == 1 and members[0].arrows:
        graph.attr(remincross="false")  # that pass would shuffle them again
        with frame.subgraph() as column:
            column.attr(rank="same")
            for above, below in pairwise(members):
                column.edge(below.id, above.id, style="invis")  # dot stacks from the bottom up


def _wrapped(nodes: list[Node], width: int, height: int) -> list[Node]:
    """Each row in an unseen frame. An arrow between two rows breaks off at its source's name."""
    depth = _depths(nodes)
    columns, tallest = max(depth.values()) + 1, max(Counter(depth.values()).values())
    widths = [width] * columns
    for node in nodes:  # a long name widens its column
        widths[depth[node]] = max(widths[depth[node]], 7 * breadth(node.name) + 70)
    length = columns_in_a_row(columns, sum(widths) / columns, tallest * height + 40)
    if length == columns:
        return nodes
    row = {node: (columns - 1 - depth[node]) // length for node in nodes}
    for node in sorted(nodes, key=row.__getitem__, reverse=True):  # a leaf joins its first user
        row.update({source: row[node] for source, *_ in node.arrows if not source.arrows})
    stubs: dict[tuple[Node, int], Node] = {}

    def stub(source: Node, at: int) -> Node:
        if (source, at) not in stubs:
            stubs[source, at] = Node(f"{source.id}_in{at}", "", cards.stub(source.name))
            row[stubs[source, at]] = at
        return stubs[source, at]

    for node in nodes:
        for i, arrow in enumerate(node.arrows):
            if row[arrow.source] != row[node]:
                node.arrows[i] = arrow._replace(source=stub(arrow.source, row[node]))
                out = stub(arrow.source, row[arrow.source])
                if "penwidth" in arrow.looks or not out.arrows:  # bold if any of its arrows is
                    out.arrows = [
                        Arrow(arrow.source, arrow.looks | {"headlabel": "", "taillabel": ""})
                    ]
    for node, at in row.items():
        node.frames = ((f"row{at}", ""), *((f"{id}_in{at}", title) for id, title in node.frames))
    return sorted(row, key=row.__getitem__, reverse=True)  # dot stacks them from the bottom up
