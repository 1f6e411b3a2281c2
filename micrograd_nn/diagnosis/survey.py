"""Measure each unit of a model on many rows: its sum, output, derivative and gradient.

>>> from micrograd_nn import MLP
>>> data = np.array([[1.0], [2.0]]), np.array([[0.0], [1.0]])
>>> seen = survey(Objective(MLP(1, [3, 1]), "mse", (), data), data, None)
>>> [(layer.name, layer.activation, layer.sums.shape) for layer in seen.layers]
[('layer 1', 'relu', (2, 3)), ('layer 2', 'linear', (2, 1))]
"""

from collections import Counter, defaultdict
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import module
from ..calculus.derivatives import pullback, total
from ..compiler import Mapper
from ..derivation.units import LayerCall, layer_calls
from ..engine import Value, history
from ..graph import lookup, view, walks
from ..graph.tape import InputValue, TraceError
from ..training.data import Table, Tables
from ..training.objective import Objective
from ..training.rows import each_row, outputs_of

_MAX_READINGS = 2_000_000  # units times rows; beyond it, a sample of the rows is taken
_MAX_PLAIN_OPERANDS = 1_000_000  # the same for a model that cannot be compiled
_MIN_ROWS = 100


class LayerSurvey(NamedTuple):
    """The tables have a column for each unit, and a row for each time that the layer ran."""

    name: str
    activation: str
    is_last: bool
    trains: bool
    parameters: Table | None  # a row for each neuron; on bare Values they are not known
    sums: Table
    outputs: Table
    derivatives: Table  # of the output with respect to the sum
    gradients: Table  # of a row's loss with respect to the sum


class Survey(NamedTuple):
    layers: list[LayerSurvey]
    inputs: dict[str, Table]  # what reaches the first weights, after any scaling in the model
    rows: int
    loss: float
    chance: float  # the loss if the targets are shuffled
    constant: float  # the loss if every row gets the mean output
    penalised: bool
    exact_output: bool  # whether the loss looks behind the last activation


class _Pass:
    """The layers, the inputs and the loss in the graph of one row."""

    def __init__(self, objective: Objective, weights: set[Value], row: list[Value]) -> None:
        inputs, targets, _ = objective.widths
        self.row, self.outputs = row[:inputs], outputs_of(objective.model, row[:inputs])
        self.losses = [
            objective.score(objective.loss, row[start:][:targets], self.outputs)
            for start in (inputs, inputs + targets)
        ]
        self.nodes = history(*(x for x in self.outputs if isinstance(x, Value)))
        self.calls = layer_calls(self.nodes)
        learnt = walks.downstream(self.nodes, weights)
        given = walks.downstream(self.nodes, self.row) - learnt
        readers = (x for x in self.nodes if x in learnt and view.op(x) is not lookup.take)
        met = set().union(*map(view.inputs, readers))
        self.entries = [x for x in self.nodes if x in given and x in met]

    def readings(self, traced: bool) -> list[Any]:
        """The two losses, the entries, four numbers for each unit, and the outputs."""
        units = [unit for call in self.calls for unit in call.units]
        gradients = self._gradients([unit.sum for unit in units], traced)
        found = [*self.losses, *self.entries]
        for unit in units:
            derivative = _derivative(unit.output, unit.sum, traced)
            found += unit.sum, unit.output, derivative, gradients.get(unit.sum, 0.0)
        return [*found, *self.outputs]

    def _gradients(self, sums: list[Value], traced: bool) -> dict[Value, Any]:
        if not isinstance(loss := self.losses[0], Value):
            return {}
        if not traced:
            return walks.gradients(history(loss))
        later = walks.downstream(self.nodes, sums)
        first = [z for z in sums if later.isdisjoint(view.inputs(z))]
        terms = pullback(loss, first, 1.0, True, view.created(self.row[0]), inner=True)
        return {z: total(terms[z]) for z in sums if z in terms}


def _derivative(output: Value, z: Value, traced: bool) -> Any:
    try:
        return total(pullback(output, [z], 1.0, traced, view.created(z)).get(z, []))
    except TraceError:  # a hand-made activation
        if traced:
            raise
        return np.nan


def survey(objective: Objective, data: Tables, names: list[str] | None) -> Survey:
    model = objective.model
    run = partial(_Pass, objective, {*module.weights(model), *model.parameters()})
    order = np.random.default_rng(0).permutation(len(data[0]))
    with np.errstate(all="ignore"):
        first = run(list(map(InputValue, np.hstack([data[0][0], data[1][0], data[1][0]]).tolist())))
        units = sum(len(call.units) for call in first.calls) + len(first.entries)
        order = order[: max(_MIN_ROWS, _MAX_READINGS // (units + 1))]
        tables = data[0][order], data[1][order], data[1][np.roll(order, 1)]
        try:
            results = [(first, Mapper(lambda row: run(row).readings(True), *tables)(*tables))]
        except TraceError:
            size = 1 + sum(len(view.inputs(node)) for node in first.nodes)
            rows = np.hstack(tables)[: max(_MIN_ROWS, _MAX_PLAIN_OPERANDS // size)].tolist()
            passes = (run(list(map(InputValue, row))) for row in rows)
            results = [(one, np.array([view.plain(one.readings(False))])) for one in passes]
        ends = [np.c_[numbers[:, :2], numbers[:, -len(first.outputs) :]] for _, numbers in results]
        loss, chance, *usual = np.vstack(ends).mean(axis=0).tolist()
        constant = _constant_loss(objective, usual, tables[1][: 4 * _MIN_ROWS])
    rows_seen = sum(len(numbers) for _, numbers in results)
    layers = _layers(results, set(module.trainable_parameters(model)))
    exact = hasattr(objective.loss, "from_logits")
    losses, penalised = (loss, chance, constant), bool(objective.penalties)
    return Survey(layers, _inputs(results, names), rows_seen, *losses, penalised, exact)


def _constant_loss(objective: Objective, outputs: list[float], y: Table) -> float:
    def score(targets: list[Value]) -> list[Any]:
        return [objective.score(objective.loss, targets, list(map(InputValue, outputs)))]

    return float(each_row(score, y).mean())


def _inputs(results: list[tuple[_Pass, Table]], names: list[str] | None) -> dict[str, Table]:
    found = defaultdict(list)
    for one, numbers in results:
        columns = {x: i for i, x in enumerate(one.row)}
        for k, entry in enumerate(one.entries):
            i = min(columns[x] for x in walks.upstream([entry]) if x in columns)
            title = f"column {i}" + (f" ({names[i]!r})" if names else "")
            title = title if entry in columns else f"input {k}, computed from {title},"
            found[title].append(numbers[:, 2 + k])
    return {title: np.concatenate(parts) for title, parts in found.items()}


def _layers(results: list[tuple[_Pass, Table]], moving: set[Value]) -> list[LayerSurvey]:
    """Each layer once, with all its uses on all the rows."""
    uses: dict[Any, list[Table]] = defaultdict(list)
    facts: dict[Any, Any] = {}
    for one, numbers in results:
        start = 2 + len(one.entries)
        for call in one.calls:
            width, unit = len(call.units), call.units[0]
            key = unit.parameters[0] if unit.parameters else call.name, width
            uses[key].append(numbers[:, start : start + 4 * width].reshape(-1, width, 4))
            start += 4 * width
            if key not in facts:
                facts[key] = _facts(call, one, moving)
    titles = Counter(fact[0] for fact in facts.values())
    layers = []
    for position, (key, (name, *rest)) in enumerate(facts.items(), 1):
        name = name if titles[name] == 1 else f"layer {position}"
        layers.append(LayerSurvey(name, *rest, *np.concatenate(uses[key]).transpose(2, 0, 1)))
    return layers


def _facts(call: LayerCall, one: _Pass, moving: set[Value]) -> tuple[Any, ...]:
    unit, sums = call.units[0], {u.sum for other in one.calls for u in other.units}
    own = {u.sum for u in call.units}
    is_last = sums.isdisjoint(walks.downstream(one.nodes, own) - own)
    is_last = is_last and (bool(unit.parameters) or any(unit.output is x for x in one.outputs))
    known = len({len(u.parameters) for u in call.units}) == 1 and unit.parameters
    parameters = np.array([view.plain(u.parameters) for u in call.units]) if known else None
    trains = not moving.isdisjoint(call.parameters or walks.upstream(own))
    return call.name, call.activation, is_last, trains, parameters
