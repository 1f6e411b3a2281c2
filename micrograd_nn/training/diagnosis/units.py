"""Find a model's layers in the graph of one row, however its activations are written.

>>> from micrograd_nn.engine import history
>>> [call.activation for call in find_layers(history(1 / (1 + (-Value(2.0)).exp())))]
['sigmoid']
"""

from collections import Counter, defaultdict
from math import isclose

from ... import ops
from ...activation import ACTIVATIONS, replay
from ...core import view
from ...core.layers import LayerCall, Unit, layer_calls
from ...engine import Value
from ...nn import Place

_NAMED = {ops.TABLE[name]: name for name in ACTIVATIONS if name in ops.TABLE}
_PROBES = (-3.0, -0.5, 0.7, 4.0)
_LONGEST = 12  # operations in an activation that is written out


def find_layers(nodes: list[Value]) -> list[LayerCall]:
    """Layers of neurons, with any activation that follows apart, and layers of bare Values."""
    calls = layer_calls(nodes, bare=False)
    owned = {x for call in calls for u in call.units for x in (u.sum, u.output, *u.inner)}
    activations, mixed = _activations(nodes)
    # A sum that also goes on as it is, as in a residual block, keeps its linear neuron.
    linear = {u.sum: u for c in calls for u in c.units if u.output is u.sum and u.sum not in mixed}
    depths: dict[Value, int] = {}
    bare: dict[int, list[Unit]] = defaultdict(list)
    for node in nodes:
        before = max(map(depths.__getitem__, view.sources(node)), default=0)
        depth = depths[node] = before + (node in activations)
        if node in activations and node not in owned:
            z, name = activations[node]
            if neuron := linear.get(z):
                neuron.output, neuron.place = node, neuron.place._replace(activation=name)
            elif z not in owned:
                place = Place(depth, len(bare[depth]) + 1, name, f"layer {depth}")
                bare[depth].append(Unit(place, z, node))
    calls += map(LayerCall, bare.values())
    return sorted(calls, key=lambda call: view.birth(call.units[0].sum))


def _activations(nodes: list[Value]) -> tuple[dict[Value, tuple[Value, str]], set[Value]]:
    """Each activation with its sum and its name; and the nodes that are combined with others."""
    found, mixed = {}, set[Value]()
    starts: dict[Value, Value] = {}  # the one Value of which a node is a function
    lengths: Counter[Value] = Counter()
    for node in nodes:
        sources, starts[node] = view.sources(node), node
        if (op := view.op(node)) in _NAMED:
            found[node] = sources[0], _NAMED[op]
        elif len(origins := {starts[x] for x in sources}) == 1:
            lengths[z := origins.pop()] += 1
            if lengths[z] <= _LONGEST and (name := _name(z, node)):
                found[node] = z, name
            else:
                starts[node] = z
        else:
            mixed.update(sources)
    return found, mixed


def _name(z: Value, a: Value) -> str | None:
    """The named activation that gives the same numbers, if there is one."""
    try:
        numbers = [replay(z, a, probe) for probe in _PROBES]
    except (ArithmeticError, IndexError, ValueError):  # no activation minds these numbers
        return None
    alike = (op for op in _NAMED if all(map(isclose, numbers, map(op.forward, _PROBES))))
    return next(map(_NAMED.get, alike), None)
