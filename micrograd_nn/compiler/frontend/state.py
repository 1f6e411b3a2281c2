"""The numbers that a step reads and leaves behind: into the machine code's memory, and back.

>>> counts, numbers = {"steps": 3}, np.zeros(1)
>>> state = State([Place(counts, "steps")], [], [])
>>> _ = [load() for load in loaders(state, numbers, [])]
>>> numbers += 1
>>> assigner(state, numbers, [])()
>>> counts
{'steps': 4}
"""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from operator import getitem, setitem
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...engine import Value
from ...graph import view
from ..runtime.objects import slot_reader, slot_writer
from ..runtime.plan import Plan, padded
from ..schedule.update import update_steps
from .effect_log import Postponed, State
from .places import ARRAYS, Place
from .unusual import Unusual

Array = NDArray[np.float64]


class _Singles:
    """The places that hold one number each. There may be thousands, so no bytecode visits them."""

    def __init__(self, places: list[Place], numbers: Array) -> None:
        self._owners, self._keys = [x.owner for x in places], [x.key for x in places]
        self._numbers = numbers[: len(places)]
        self._integers = list(enumerate(places))  # those that may still hold one

    def load(self) -> None:
        self._numbers[:] = list(map(getitem, self._owners, self._keys))

    def store(self) -> None:
        numbers = self._numbers.tolist()
        if self._integers:
            self._integers = [(i, place) for i, place in self._integers if type(place.get()) is int]
            for i, _ in self._integers:
                numbers[i] = int(numbers[i]) if numbers[i].is_integer() else numbers[i]
        deque(map(setitem, self._owners, self._keys, numbers), maxlen=0)


def _spans(places: list[Place], numbers: Array) -> tuple[list[_Singles], list[Any], Array]:
    """The single numbers, if any; each other place with its part; and the numbers after those."""
    singles = [place for place in places if not hasattr(place.get(), "__len__")]
    first, spans, numbers = _Singles(singles, numbers), [], numbers[len(singles) :]
    for place in places[len(singles) :]:
        shape = np.shape(place.get())
        kinds = (list,) if type(place.get()) is list else ARRAYS
        spans.append((place, kinds, numbers[: prod(shape)].reshape(shape)))
        numbers = numbers[prod(shape) :]
    return [first] if singles else [], spans, numbers


def _load(place: Place, kinds: Any, own: Array) -> None:
    held = place.get()
    if type(held) not in kinds or getattr(held, "shape", (len(held),)) != own.shape:
        raise Unusual
    own[...] = held


def _store(place: Place, kinds: Any, own: Array) -> None:
    place.set(own.copy() if kinds is ARRAYS else own.tolist())


def schedule_steps(
    plan: Plan, steps: Sequence[Postponed], changes: range
) -> Callable[[Array], list[Any]]:
    """End the plan with optimizers' steps, on the changes at these addresses.

    Given the memory, the result gives the spans of their state, for `loaders` and `assigner`.
    """
    at = changes.stop - sum(len(changes[step.weights]) + 1 for step in steps)
    layouts = []
    for weights, (traced, state, settings) in steps:
        update, (rows, count), clocks = traced(), state.averages.shape, len(state.clocks)
        table = range(plan.reserve((2 + rows) * padded(count)), plan.size, padded(count))
        shared = plan.reserve(update.shared, [0.0] * (clocks + 1) + settings)
        first = changes[weights].start
        inputs = (table[0], at, count), (table[1], first, count), (shared + clocks, at + count, 1)
        plan.steps += [
            plan.spans("copy", *inputs),
            *update_steps(plan, update, table[: update.arrays], shared, range(count), plan.width),
            plan.spans("copy", (first, table[1], count)),
        ]
        layouts.append((vars(state), table, count, slice(shared, shared + clocks)))
        at += count + 1

    def spans(work: Array) -> list[Any]:
        found: list[Any] = []
        for state, table, count, clocks in layouts:
            averages = work[table.start : table.stop].reshape(-1, table.step)[2:, :count]
            found += [(Place(state, "averages"), ARRAYS, averages)]
            found += [(Place(state, "clocks"), (list,), work[clocks])]
        return found

    return spans


def loaders(needs: State, inputs: Array, more: list[Any]) -> list[Callable[[], None]]:
    """Functions that fill in these inputs, and some more spans."""
    singles, spans, rest = _spans(needs.places, inputs)
    loads: list[Any] = [*(x.load for x in singles), *(partial(_load, *x) for x in spans + more)]
    return [*loads, slot_reader([], needs.grads, rest)] if needs.grads else loads


def assigner(changes: State, outputs: Array, more: list[Any], arrays: Any = None) -> Any:
    """A function that leaves a call's changes behind, from these outputs as they then are.

    `arrays` does the same for whole arrays. The result is None if there are no changes.
    """
    places, data, grads, _ = changes
    singles, spans, rest = _spans(places, outputs)
    stores: list[Any] = [*(x.store for x in singles), *(partial(_store, *x) for x in spans + more)]
    stores += [slot_writer(data, grads, rest)] if data or grads else []
    stores += [arrays] if arrays else []
    if not (places or more or arrays):
        return stores[0] if stores else None

    def assign(again: bool = True) -> None:
        try:
            for store in stores:
                store()
        except KeyboardInterrupt:  # half a step would be no step of the user's
            if again:
                assign(False)
            raise

    return assign


class Snapshot:
    """What some places and Values hold now. Machine code assigns a place, and never changes it."""

    def __init__(self, places: Sequence[Place], values: Sequence[Value]) -> None:
        self._places, self._values = places, values
        self._held = [place.get() for place in places]
        self._data, self._grads = list(map(view.data, values)), [x._grad for x in values]

    def restore(self) -> None:
        for place, x in zip(self._places, self._held, strict=True):
            place.set(x)
        for value, data, grad in zip(self._values, self._data, self._grads, strict=True):
            value._data, value._grad = data, grad

    def numbers(self) -> list[Any]:
        """In groups, each of which is judged by the size of its own numbers."""
        singles = [x for x in self._held if not hasattr(x, "__len__")]
        return [self._data, self._grads, singles, *(x for x in self._held if hasattr(x, "__len__"))]
