"""Check a function that returns a loss and its gradients, or a layer's forward and backward passes.

>>> def f(p, x):
...     z = p["w"] * x
...     return np.mean(z**2), {"dw": np.mean(2 * z * x)}
>>> check_backprop(f, {"w": 2.0}, np.array([1.0, 2.0, 3.0])).verdict
'right'
"""

import inspect
import io
import math
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from copy import deepcopy
from functools import partial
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
from ..recording.recorder import Recorder
from ..report import Report, headline, inconclusive, listed
from .exam import FAILURES, Exam
from .pairing import Slot, find_slots, item_at, pair
from .problem import Loss, Part, Problem, Weight, live_nodes, subjects
from .wording import diagnosis

Run = Callable[[Recorder, Any], tuple[Any, Any]]  # of the parameters: the loss and the gradients


@filtered
def check_backprop(f: Callable[..., Any], parameters: Any, *args: Any) -> Report:
    """Check the gradients of `loss, gradients = f(parameters, *args)`, on plain floats or arrays.

    `gradients` mirrors `parameters`, or is a dict with keys such as "dW1". Variables such as `dZ1`
    are marked too, beside their `Z1`. `f` is always called on copies. The result is a report with
    a `.verdict`; printed, it quotes the first wrong line, and names the slip if a repair proves one.

    >>> check_backprop(lambda w: (w**3, 3 * w**2), 2.0).verdict
    'right'
    """
    if not callable(f):
        raise TypeError(f"check_backprop needs a function f(parameters, *args), got {f!r:.60}")

    def run(recorder: Recorder, given: Any) -> tuple[Any, Any]:
        recorder.functions.rewrite(f)
        result = f(given, *deepcopy(args))
        if not isinstance(result, (tuple, list)) or len(result) != 2:
            raise TypeError(f"f must return (loss, gradients), got {result!r:.60}")
        if numbers_in(result[0]) is None or np.size(result[0]) != 1:
            raise TypeError(
                f"f must return (loss, gradients), with one number first: {result[0]!r:.60}"
            )
        return result[0], result[1]

    return _check(run, parameters, f)


@filtered
def check_layer(forward: Any, *inputs: Any) -> Report:
    """Check one layer: `check_layer(forward, backward, *inputs)`, or `check_layer(layer, *inputs)`.

    It calls `out, cache = forward(*inputs)`, and then `backward(dout, cache)` with a random `dout`.
    That returns a gradient for each input that is a float or an array of floats, in order. A layer
    object may instead keep its own cache, with `out = layer.forward(x)` and
    `dx = layer.backward(dout)`; then a pair of attributes such as `W` and `dW` is checked too.
    The result is a report, as from `check_backprop`.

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
    backward, inputs = (None, inputs) if layer is not None else (inputs[0], inputs[1:])
    first = forward.forward if layer is not None else forward
    names = [*inspect.signature(first).parameters, *(f"input{k}" for k in range(len(inputs)))]
    floats = {names[k]: x for k, x in enumerate(inputs) if _is_floats(x)}
    own = {k: x for k, x in getattr(layer, "__dict__", {}).items() if _is_floats(x) and np.ndim(x)}

    def run(recorder: Recorder, given: Any) -> tuple[Any, Any]:
        twin = deepcopy(layer)
        getattr(twin, "__dict__", {}).update({k: given[k] for k in own if k not in floats})
        ahead, back = (forward, backward) if layer is None else (twin.forward, twin.backward)
        for function in ahead, back:
            recorder.functions.rewrite(function)
        result = ahead(
            *(given[k] if k in floats else deepcopy(x) for k, x in zip(names, inputs, strict=False))
        )
        if layer is None and not (isinstance(result, tuple) and len(result) == 2):
            raise TypeError(f"forward must return (out, cache), got {result!r:.60}")
        out, *cache = result if isinstance(result, tuple) else (result,)
        if not _is_floats(out):
            raise TypeError(
                f"forward's output must be a float or an array of them, got {out!r:.60}"
            )
        dout = np.random.default_rng(1).normal(size=np.shape(out))
        loss, memory = np.sum(out * dout), recorder.memory
        memory.bind(loss, memory.add(derived(partial(_weighted_sum, dout), memory.node(out))))
        found = back(dout.copy()[()], *cache)
        if not isinstance(found, dict):
            found = found if isinstance(found, (tuple, list)) else (found,)
            keys = names if len(found) == len(inputs) else [*floats, *own]
            found = {f"d{k}": x for k, x in zip(keys, found, strict=False)}
        return loss, {
            **{
                k: x
                for k, x in getattr(twin, "__dict__", {}).items()
                if k not in given or not k.isalnum() or subjects(k)
            },
            **found,
        }

    # A running mean or a setting has no gradient, and a layer often returns only that of its input.
    optional = {*own, *(k for k, x in floats.items() if not np.ndim(x))}
    return _check(run, own | floats, first, optional)


def _weighted_sum(weights: Any, out: Any) -> Any:
    return np.sum(weights * out)


def _is_floats(x: Any) -> bool:
    return isinstance(x, (float, list, np.ndarray)) and np.asarray(x).dtype.kind == "f"


@contextmanager
def _repeatable(f: Any) -> Iterator[None]:
    """Each call draws the same random numbers, so that dropout can be checked too."""
    shared = filter(generators.is_generator, getattr(f, "__globals__", {}).values())
    sources = [random, np.random, *(x for x in shared if type(x) is not random.SystemRandom)]
    states = [(each, generators.state(each)) for each in sources]
    try:
        with quietly(), redirect_stdout(io.StringIO()):
            yield
    finally:
        for generator, state in states:
            generators.rewind(generator, state)


def _check(run: Run, parameters: Any, f: Any, optional: Any = ()) -> Report:
    tree, slots = find_slots(parameters)

    def call(recorder: Recorder, numbers: Any) -> tuple[Any, Any]:
        with _repeatable(f):
            return run(recorder, _filled(tree, dict(zip(slots.values(), numbers, strict=True))))

    recorder = Recorder()
    given = {slot: slot.filled(slot.numbers) for slot in slots.values()}
    holders = {slot: recorder.memory.node(x) for slot, x in given.items()}
    with _repeatable(f), recorder:
        loss, gradients = run(
            recorder,
            containers.mapped(lambda x: given[x] if x in given else deepcopy(x.item), tree),
        )
    paths, names, missing = pair(slots, given, gradients, recorder, optional)
    if not paths:
        hint = "The gradients must mirror the parameters, or have keys such as dW1 for W1."
        return Report(f"{headline([], [], missing)}\n{hint}", [], [], 0, missing)

    def real(*numbers: Any) -> list[Any]:
        """The loss and the gradients, from an ordinary call."""
        loss, gradients = call(_Idle(), numbers)
        return [
            float(np.ravel(loss)[0]),
            *(numbers_in(item_at(gradients, x)) for x in paths.values()),
        ]

    _require_usable(real, [slot.numbers for slot in slots.values()])
    memory, notes = recorder.memory, []
    outputs = [
        _as_array(memory, x) for x in (loss, *(item_at(gradients, x) for x in paths.values()))
    ]
    inputs = [_as_array(memory, holders[slot]) for slot in slots.values()]
    with quietly():
        if not _replays(memory.nodes, inputs, outputs, real):
            memory, inputs = Memory(), [Node(slot.numbers[()]) for slot in slots.values()]
            whole = memory.add(derived(real, *inputs))
            outputs = [memory.add(derived(partial(_item, k), whole)) for k in range(len(outputs))]
            notes = [
                "The code could not be followed line by line, so only its results were judged."
            ]
        cells, by_slot = Cells(), dict(zip(slots.values(), inputs, strict=True))
        weights = [
            Weight(
                name,
                [Part(slot.numbers.shape, cells.places(cells.of(by_slot[slot])), gradient)],
                gradient.site,
            )
            for slot, name, gradient in zip(paths, names, outputs[1:], strict=True)
        ]
        graph = live_nodes({x for weight in weights for x in weight.holders}, memory.nodes)
        exam = Exam(Problem(graph, weights, [Loss("the loss", outputs[:1])]))
        marks = exam.marks(exam.problem.losses[0])
        _, lines, right, wrong = diagnosis(exam, marks)
    unknown = [x.name for x in marks.unknown]
    if unknown and not wrong:
        return inconclusive(
            f"the loss is flat, or on a kink, at {listed(unknown)}, so any gradient would pass. Try other parameters",
            unknown,
        )
    why = [exam.trials[0].why] * (bool(exam.trials[0].why) and exam.trials[0].why not in lines)
    lines = [
        headline(right, wrong, missing),
        *why,
        *lines,
        *[f"Right: {listed(right)}."] * bool(right),
        *notes,
    ]
    score = (len(weights) - len(marks.wrong) - len(unknown)) / (len(weights) + len(missing))
    return Report("\n".join(lines), right, wrong, score, missing, unknown)


class _Idle(Recorder):
    """For a call of the learner's code as it is."""

    def __init__(self) -> None:
        super().__init__()
        self.functions.rewrite = lambda x: False


def _filled(tree: Any, numbers: dict[Slot, Any]) -> Any:
    return containers.mapped(
        lambda x: x.filled(numbers[x]) if x in numbers else deepcopy(x.item), tree
    )


def _item(k: int, items: Any) -> Any:
    return items[k]


def _as_array(memory: Memory, x: Any) -> Node:
    node = x if isinstance(x, Node) else memory.node(x)
    array = partial(np.asarray, dtype=float)
    return memory.add(Node(array(node.value), "array", array, (node,)))


def _require_usable(real: Callable[..., list[Any]], numbers: list[Any]) -> None:
    (loss, *claims), again = real(*numbers), real(*numbers)[0]
    if not math.isfinite(loss):
        raise ValueError(f"the loss is {loss} at these parameters, so it has no gradient to check")
    if loss != again:
        raise ValueError(
            f"the check needs the same loss each time, got {loss!r} and then {again!r}. Draw any "
            "random numbers outside the function, and change nothing that it reads again"
        )
    try:
        far, *moved = real(*(x * 0.01357 + 0.0246 for x in numbers))
    except FAILURES:
        return
    if far == loss and all(map(np.any, claims)):
        raise ValueError(
            "the loss does not move with the parameters: f must use its first argument"
        )
    near = real(*(x * (1 + 1.357e-9) + 2.46e-10 for x in numbers))[0]
    if (
        near == loss != far
        and all(x == rounded(x, 10) for x in (loss, far))
        and loss != round(loss)
    ):
        raise ValueError(
            f"the loss, {loss}, is rounded, which hides its derivative: return it in full"
        )


def _replays(nodes: list[Node], inputs: list[Node], outputs: list[Node], real: Any) -> bool:
    """Whether the graph answers a small move of the parameters as the code itself does."""
    cells, rng, point, moved = Cells(), np.random.default_rng(0), {}, []
    for node in inputs:
        weight = Weight("", [Part(node.shape, cells.places(cells.of(node)), node)])
        change = rng.normal(0, 1e-4, node.size)
        point |= weight.moved(point, change)
        moved.append(node.value + change.reshape(node.shape))
    try:
        values, truth = evaluate(nodes, {}, point), real(*moved)
    except (*FAILURES, Unfollowed):
        return False
    for node, x in zip(outputs, truth, strict=True):
        miss = np.max(np.abs(values.get(node, node.value) - x), initial=0)
        if miss > 0.1 * np.max(np.abs(x - node.value), initial=0) + 1e-12:
            return False
    return True
