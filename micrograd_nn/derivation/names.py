"""Names for nodes: taken from variables, and made distinct where they repeat or are missing."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from ..core import containers
from ..core.tracebacks import filtered
from ..engine import Value, history
from ..graph import walks


def label(namespace: Mapping[str, Any]) -> None:
    """Name each unnamed Value in `namespace` after its variable. Call it as `label(locals())`.

    Values in arrays and other containers are named too: `w[0]` becomes `w_0`. A label
    that is already there stays, and variables that start with `_` are skipped.

    >>> w = [Value(2.0), Value(3.0)]
    >>> label(locals())
    >>> w[1].label
    'w_1'
    """
    for name, node in variables(namespace):
        if not node.label:
            node.label = name


@filtered
def gradients(e: Value) -> dict[str, float]:
    """Return the derivative of `e` with respect to each named node that it was computed from.

    The keys start with the name of `e`, which is "e" if it has none. No `.grad` is changed.

    >>> gradients(Value(3.0, label="w") ** 2)
    {'dedw': 6.0}
    """
    nodes = history_of(e, "gradients")
    name, derivatives = names(nodes), walks.gradients(nodes)
    return {f"d{name[e]}d{name[node]}": derivatives[node] for node in nodes if node.label}


def variables(namespace: Mapping[str, Any]) -> list[tuple[str, Value]]:
    """The Values that a namespace holds, each with a name. A Value's best name comes first."""
    if not isinstance(namespace, Mapping):
        raise TypeError(
            f"expected a dict of variables, such as locals(); got {type(namespace).__name__}"
        )
    entries = [(k, v) for k, v in namespace.items() if isinstance(k, str) and k[:1] != "_"]
    own = {item for _, item in entries if isinstance(item, Value)}
    first: list[tuple[str, Value]] = []
    last: list[tuple[str, Value]] = []
    for name, item in entries:
        inside = containers.leaves(item, _nameable)
        found = [("_".join(map(str, (name, *at))), x) for at, x in inside if isinstance(x, Value)]
        # After `for wi in w`, the last of w has a variable, but `w_2` is still its better name.
        looped = len(found) > 1 and own.isdisjoint(node for _, node in found[:-1])
        (first if isinstance(item, Value) or looped else last).extend(found)
    return first + last


def _nameable(item: Any) -> containers.Parts:
    if isinstance(item, dict):
        return [(key, part) for key, part in item.items() if isinstance(key, str)]
    return containers.parts(item)


def names(nodes: list[Value], labels: Mapping[Value, str] | None = None) -> dict[Value, str]:
    """A distinct name for each node of `history(root)`, the same on every run.

    A repeated label becomes `a`, `a_r2`, `a_r3`, oldest first, except that the root keeps its
    own. An unnamed root is `e`, and other unnamed nodes are `v1`, `v2`... `labels` stands in
    for the nodes' own.
    """
    labels = labels_of(nodes) if labels is None else labels
    reserved, given = set(labels.values()), set()
    counts: Counter[str] = Counter()

    def numbered(stem: str, start: int) -> str:
        while (name := f"{stem}{start + counts[stem]}") in reserved:
            counts[stem] += 1
        reserved.add(name)
        return name

    result = dict.fromkeys(nodes, "")
    for node in nodes[-1:] + nodes[:-1]:
        if name := labels.get(node):
            result[node] = numbered(f"{name}_r", 2) if name in given else name
            given.add(name)
        else:
            usual = {"e", "out"} - reserved if node is nodes[-1] else ()
            result[node] = min(usual) if usual else numbered("v", 1)
    return result


def labels_of(nodes: Iterable[Value]) -> dict[Value, str]:
    return {node: str(node.label) for node in nodes if node.label}


def history_of(root: Any, reader: str) -> list[Value]:
    """`history`, for a root that comes from a user."""
    if not isinstance(root, Value):
        raise TypeError(
            f"{reader} needs the Value that the forward pass ends in, got "
            f"{type(root).__name__}: {root!r:.60}. Compute it from Values, without .data"
        )
    return history(root)
