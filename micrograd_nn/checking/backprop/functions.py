"""Check a function that returns a loss and its gradients, or a layer's two passes."""

import inspect
import io
import math
import random
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from copy import deepcopy
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from ...core import containers, generators
from ...core.safe import quietly
from ...core.tracebacks import filtered
from ...derivation.text import rounded
from ..claims import numbers_in
from ..recording.graph import Cells, Node, derived, evaluate
from ..recording.memory import Memory
from ..recording.operations import Unfollowed
from ..recording.overloading import Overloading
from ..recording.recorder import Recorder
from ..report import Report, headline, inconclusive, listed
from .exam import FAILURES, Exam
from .pairing import find_slots, item_at, pair
from .problem import Loss, Part, Problem, Weight, live_nodes, subjects
from .wording import diagnose

Run = Callable[[Recorder, Any], Any]  # from the parameters to the loss and the gradients
Real = Callable[..., list[Any]]  # from their numbers to those of the loss and of each gradient
UNREAD = (
    "Only the results were judged, as the code could not be followed line by line. To see the "
    "wrong line, write it with NumPy or math, in a file or a notebook."
)


@filtered
def check_backprop(f: Callable[..., Any], parameters: Any, *args: Any) -> Report:
    """Check the gradients of `loss, gradients = f(parameters, *args)`, on plain floats or arrays.

    `gradients` mirrors `parameters`, or is a dict with keys such as "dW1". Variables such as `dZ1`
    are marked too, beside their `Z1`. `f` is always called on copies. The result is a report with
    a `.verdict`. Printed, it quotes the first wrong line, and names a slip that a repair proves.

    >>> check_backprop(lambda w: (w**3, 3 * w**2), 2.0).verdict
    'right'
    """
    if not callable(f):
        raise TypeError(f"check_backprop needs a function f(parameters, *args), got {f!r:.60}")

    def run(recorder: Recorder, given: Any) -> Any:
        result = recorder.rewritten(f)(given, *deepcopy(args))
        if not isinstance(result, (tuple, list)) or len(result) != 2:
            raise TypeError(f"f must return (loss, gradients), got {result!r:.60}")
        if numbers_in(result[0]) is None or np.size(result[0]) != 1:
            raise TypeError(f"f must return one number first, its loss; got {result[0]!r:.60}")
        return result

    return _check(run, parameters, f)


@filtered
def check_layer(forward: Any, *inputs: Any) -> Report:
    """Check one layer: `check_layer(forward, backward, *inputs)`, or `check_layer(layer, *inputs)`.

    It calls `out, cache = forward(*inputs)`, and then `backward(dout, cache)` with a random `dout`.
    That returns a gradient for each input that is an array of floats, in order. A layer object
    may keep its own cache, with `out = layer.forward(x)` and `dx = layer.backward(dout)`; then each
    pair of attributes such as `W` and `dW` is checked too. The result is as from `check_backprop`.

    >>> def forward(x, w):
    ...     return x @ w, (x, w)
    >>> def backward(dout, cache):
    ...     x, w = cache
    ...     return dout @ w.T, x.T @ dout
    >>> check_layer(forward, backward, np.ones((4, 3)), np.ones((3, 2))).verdict
    'right'
    """
    layer = forward if hasattr(forward, "forward") and hasattr(forward, "backward") else None
    if layer is None and not (callable(forward) and inputs and callable(inputs[0])):
        raise TypeError(
            "check_layer needs a forward and a backward function, or an object with those two "
            f"methods, and then the inputs; got {forward!r:.60}"
        )
    backward, inputs = (inputs[0], inputs[1:]) if layer is None else (None, inputs)
    forward = forward if layer is None else layer.forward
    spare = (f"input{k}" for k in range(len(inputs)))
    named = dict(zip([*inspect.signature(forward).parameters, *spare], inputs, strict=False))
    floats = {name: x for name, x in named.items() if _is_floats(x)}
    attributes = getattr(layer, "__dict__", {})
    taken = {*named, *(name for name in attributes if {*subjects(name)} & {*attributes})}
    own = {name: x for name, x in attributes.items() if _is_floats(x) and name not in taken}

    def run(recorder: Recorder, given: Any) -> Any:
        twin: Any = deepcopy(layer)
        held = getattr(twin, "__dict__", {})
        held.update({name: given[name] for name in own})
        passes = (forward, backward) if layer is None else (twin.forward, twin.backward)
        ahead, back = map(recorder.rewritten, passes)
        result = ahead(*(given[k] if k in floats else deepcopy(x) for k, x in named.items()))
        out, *cache = result if isinstance(result, tuple) else (result,)
        if not _is_floats(out) or (layer is None and len(cache) != 1):
            raise TypeError(f"forward must return (out, cache), with floats in out: {result!r:.60}")
        dout, memory = np.random.default_rng(1).normal(size=np.shape(out)), recorder.memory
        loss = memory.add(derived(_weighted_sum, memory.node(out), memory.node(dout)))
        memory.bind(loss.value, loss)
        found = back(recorder.lend(dout), *cache)
        if not isinstance(found, dict):
            found = found if isinstance(found, (tuple, list)) else (found,)
            arrays = [name for name, x in (floats | own).items() if np.ndim(x)]
            keys = next((x for x in (named, floats) if len(x) == len(found)), arrays)
            found = {f"d{name}": x for name, x in zip(keys, found, strict=False)}
        return loss.value, {k: x for k, x in held.items() if {*subjects(k)} & {*own}} | found

    # A running mean has no gradient, and nor has a setting such as an epsilon.
    return _check(
        run, floats | own, forward, {*own, *(k for k in floats if not np.ndim(floats[k]))}
    )


def _weighted_sum(out: Any, dout: Any) -> Any:
    return np.sum(out * dout)


def _is_floats(x: Any) -> bool:
    is_numbers = isinstance(x, (float, list, np.ndarray)) and numbers_in(x) is not None
    return is_numbers and np.asarray(x).dtype.kind == "f"


@contextmanager
def repeatable(scope: dict[str, Any]) -> Iterator[None]:
    """Silence the code, and rewind its random generators, so that each run draws the same."""
    shared = filter(generators.is_generator, scope.values())
    sources = [random, np.random, *(x for x in shared if type(x) is not random.SystemRandom)]
    states = [(each, generators.state(each)) for each in sources]
    try:
        with quietly(), redirect_stdout(io.StringIO()):
            yield
    finally:
        for generator, state in states:
            generators.rewind(generator, state)


def _check(run: Run, parameters: Any, f: Any, optional: Container[str] = ()) -> Report:
    tree, slots = find_slots(parameters)

    def call(recorder: Recorder, numbers: Any) -> tuple[dict[Any, Any], list[Node], Any]:
        given = {x: x.filled(each) for x, each in zip(slots.values(), numbers, strict=True)}
        inputs = [_as_array(recorder.memory, x) for x in given.values()]
        given = {slot: containers.mapped(recorder.lend, x) for slot, x in given.items()}
        filled = containers.mapped(lambda x: given[x] if x in given else deepcopy(x.item), tree)
        with repeatable(getattr(f, "__globals__", {})):
            return given, inputs, run(recorder, filled)

    def real(*numbers: Any) -> list[Any]:
        loss, gradients = call(Recorder(), numbers)[2]
        found = (numbers_in(item_at(gradients, path)) for path in paths.values())
        return [float(np.ravel(loss)[0]), *found]

    def record(recorder: Recorder) -> tuple[list[Node], list[Node], list[Node], Any]:
        with recorder:
            given, inputs, (loss, gradients) = call(recorder, [x.numbers for x in slots.values()])
        pairing = pair(slots, given, gradients, recorder.memory, optional)
        results = loss, *(item_at(gradients, path) for path in pairing[0].values())
        outputs = [_as_array(recorder.memory, x) for x in results]
        return recorder.memory.nodes, inputs, outputs, pairing

    nodes, inputs, outputs, (paths, names, missing) = record(Recorder())
    if not (is_followed := bool(paths) and _replays(nodes, inputs, outputs, real)):
        with suppress(Exception):  # it ran on plain arrays, so the lent ones are to blame
            nodes, inputs, outputs, (paths, names, missing) = record(Overloading())
            is_followed = _replays(nodes, inputs, outputs, real)
    if not paths:
        hint = "The gradients must mirror the parameters, or have keys such as dW1 for W1."
        return Report(f"{headline([], [], missing)}\n{hint}", [], [], 0, missing)
    _require_usable(real, [x.value for x in inputs])
    with quietly():
        if not is_followed:
            inputs = [Node(x.value) for x in inputs]
            whole = derived(real, *inputs)
            outputs = [derived(itemgetter(k), whole) for k in range(len(outputs))]
            nodes = [whole, *outputs]
        by_slot = dict(zip(slots.values(), inputs, strict=True))
        weights = [*map(_weight, names, map(by_slot.__getitem__, paths), outputs[1:])]
        # A layer's backward pass starts from `dout`, and need not use its inputs at all.
        upstream = {node.inputs[1] for node in nodes if node.function is _weighted_sum}
        graph = live_nodes(upstream.union(*(weight.holders for weight in weights)), nodes)
        exam = Exam(Problem(graph, weights, [Loss("the loss", outputs[:1])]))
        marks = exam.settled(exam.problem.losses[0])
        faint = [x for x in marks.right if exam.penalty(x, marks)]
        sound = [x for x in marks.right if x not in faint]
        marks = marks._replace(right=sound, wrong=marks.wrong + faint)
        lines, right, wrong, _ = diagnose(exam, marks, marks)
    if (unknown := [x.name for x in marks.unknown]) and not wrong:
        why = f"the loss is flat, or on a kink, at {listed(unknown)}. Try other parameters"
        return inconclusive(why, unknown)
    lines += [UNREAD] * (bool(wrong) and not is_followed)
    lines += [f"Judged {exam.trials[0].why}."] * (bool(exam.trials[0].why) and not wrong)
    score = (len(weights) - len(marks.wrong) - len(unknown)) / (len(weights) + len(missing))
    text = "\n".join([headline(right, wrong, missing), *lines])
    return Report(text, right, wrong, score, missing, unknown)


def _weight(name: str, node: Node, gradient: Node) -> Weight:
    cells = Cells()
    return Weight(name, [Part(node.shape, cells.places(cells.of(node)), gradient)])


def _as_array(memory: Memory, x: Any) -> Node:
    node, array = memory.node(x), partial(np.array, dtype=float)
    return memory.add(Node(array(node.value), "array", array, (node,)))


def _require_usable(real: Real, numbers: list[Any]) -> None:
    (loss, *claims), again = real(*numbers), real(*numbers)[0]
    if not math.isfinite(loss):
        raise ValueError(f"the loss is {loss} at these parameters, so it has no gradient to check")
    if loss != again:
        raise ValueError(
            f"the check needs the same loss each time, got {loss!r} and then {again!r}. Draw any "
            "random numbers outside the function, and change nothing that it reads again"
        )
    try:
        far, near = (real(*(x * k + (1 - k) / 41 for x in numbers))[0] for k in (0.0137, 1 - 1e-9))
    except FAILURES:
        return
    if far == loss and all(map(np.any, claims)):
        raise ValueError(
            "the loss does not move with the parameters: f must use its first argument"
        )
    if near == loss != round(loss) and all(x == rounded(x, 10) for x in (loss, far)):
        raise ValueError(f"the loss, {loss}, is rounded, which hides its derivative: return it all")


def _replays(nodes: list[Node], inputs: list[Node], outputs: list[Node], real: Real) -> bool:
    """Whether the graph answers a small move of the parameters as the code itself does."""
    rng, point = np.random.default_rng(0), dict[Node, Any]()
    for node in inputs:
        point |= _weight("", node, node).moved(point, rng.normal(0, 1e-4, node.size))
    try:
        with quietly():
            values = evaluate(nodes, {}, point)
        truth = real(*(values[node] for node in inputs))
    except (*FAILURES, Unfollowed):
        return False
    return not any(
        np.linalg.norm(values.get(node, node.value) - x) > np.linalg.norm(node.value - x) / 10
        for node, x in zip(outputs, truth, strict=True)
    )
