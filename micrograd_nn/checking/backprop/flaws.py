"""What no comparison of gradients shows: flaws of the loop, and reasons to distrust the graph."""

import ast
from itertools import takewhile
from typing import Any

import numpy as np

from ...derivation.text import rounded
from ..recording.graph import Node, ancestors, descendants, in_order, unmoved
from ..recording.source import Site
from .descent import Descent
from .problem import Problem
from .wording import quoted


def flaw(descent: Descent) -> list[str]:
    """The lines of a report on a total that is never reset, or an update outside its loop."""
    for site in descent.never_reset:
        why = "a gradient is never set back to 0, so each step adds to those before it"
        return [f"Wrong: {why}.", f"  {quoted(site)}"]
    errors = {error.node.path for error in descent.errors}
    others = (x for x in descent.current if x.path in errors and x not in descent.used)
    wasted = {x.path for x in descendants(others, descent.current) - descent.used}
    for update in descent.updates:
        outside = {site.statement for site in update.node.path}
        for node in in_order(ancestors([update.change], descent.backward))[::-1]:
            if node.site and node.site.statement not in outside:
                loops = (loop for site in node.path for loop in _loops(site))
                if node.path in wasted and any(outside.isdisjoint(ast.walk(x)) for x in loops):
                    return [
                        "Wrong: of many backward passes, only the last reaches the update. Either "
                        "the update is outside its loop, or `=` is used where `+=` belongs.",
                        *(f"  {quoted(x.path[-1])}" for x in (node, update.node)),
                    ]
                break
    # The script is stopped inside its loop, so an update after the loop has not been seen to run.
    site = descent.updates[0].node.path[-1]
    spare = descendants(descent.backward, descent.current) - descent.used
    unread = {x.label for x in spare} - {y.label for x in descent.current for y in x.inputs}
    read = {x.label for x in ancestors(descent.used, descent.nodes) if not x.inputs}
    for after in (x for loop in _loops(site) for x in _statements_after(loop, site)):
        words = {
            ast.unparse(x) for x in ast.walk(after) if isinstance(x, (ast.Name, ast.Attribute))
        }
        target = ast.unparse(getattr(after, "target", None) or after.targets[0])
        if words & unread and target in read and not descent.unjudged:
            late = Site(site.source, after, after, site.scope, [])
            return [f"Wrong: the update of {target} is outside its loop.", f"  {quoted(late)}"]
    return []


def _loops(site: Site) -> list[Any]:
    loops = (x for x in ast.walk(site.scope) if isinstance(x, (ast.For, ast.While)))
    return [loop for loop in loops if site.statement in ast.walk(loop)]


def _statements_after(loop: Any, site: Site) -> list[Any]:
    """The assignments that follow a loop at once."""
    blocks = (getattr(x, "body", None) for x in ast.walk(site.scope))
    block = next((x for x in blocks if isinstance(x, list) and loop in x), [loop])
    rest = block[block.index(loop) + 1 :]
    return [*takewhile(lambda x: isinstance(x, (ast.Assign, ast.AugAssign)), rest)]


def _overwritten(descent: Descent) -> list[Node]:
    """What takes the place of a weight without being an update, as in `w = -rate * gradient`."""
    errors = [error.node for error in descent.errors]
    forward = ancestors(errors, descent.live) - {*errors}
    read = {unmoved(x) for node in forward for x in node.inputs if x not in descent.live}
    spare = descendants(errors, descent.current) - descent.used
    return in_order(x for x in spare if x.replaced in read and x.site)


def distrust(descent: Descent, problem: Problem, fits: bool) -> str:
    """Why the verdict that the numbers suggest may be false, with a next step."""
    cells = [(x, where[0]) for each in descent.updates for x, (_, where) in each.places.items()]
    if len({*cells}) < len(cells):
        return "several weights are one and the same object. Give each a value of its own"
    for update in descent.unjudged if fits else ():
        return (
            f"{update.name} changes by something that was not seen to come from the loss "
            f"({quoted(update.node.path[-1])}). Compute its gradient in each step, from floats"
        )
    for node in _overwritten(descent) if fits else ():
        return (
            f"{node.label} is replaced by something from the backward pass, and not moved by a "
            f"step ({quoted(node.path[-1])}). Write its update as `w = w - rate * gradient`"
        )
    # Numbers that came from the weights by a way that was not recorded would look constant.
    if fits:
        return ""
    leaves = (x for x in ancestors(problem.needed, descent.nodes) if not x.inputs and x.is_float)
    copies = {
        y: x.index for x in leaves for y in np.ravel(x.value)[:20].tolist() if y != rounded(y)
    }
    for node in (x for x in problem.graph if x.is_float):
        if any(copies.get(y, 0) > node.index for y in np.ravel(node.value)[:20].tolist()):
            name = node.label or "a result"
            return f"{name} is copied in a way that cannot be followed. Keep it in NumPy arrays"
    return ""
