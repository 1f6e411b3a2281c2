"""A tape for code with state. It logs the code's effects, and changes nothing itself.

Under it, `.data` and `.grad` give Values that pass no gradient, as the plain floats would not.

>>> w = Value(3.0)
>>> with EffectLog() as log:
...     (w * w).backward()
...     w.data -= 0.1 * w.grad
...     _, numbers = log.changes()
>>> w.data, view.plain(numbers)
(3.0, [2.4, 6.0])
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ... import ops
from ...arrays.array import from_values, objects
from ...calculus.derivatives import pullback, total
from ...calculus.transforms import is_differentiating
from ...core import clock, containers
from ...core.operation import Op
from ...core.reals import number
from ...engine import Value
from ...graph import lookup, view, walks
from ...graph.tape import Computed, InputValue, Placeholder
from ..schedule.update import Update
from .number_tape import NumberTape
from .places import Place

# A Value after its `.data` was assigned: the new number, with the gradient going where it did.
_assigned = Op(
    "assigned",
    lambda old, new: new,
    lambda out, old, new: (1.0, 0.0),
    definition=lambda _, new: new,
)
ops.BUILT_IN.add(_assigned)


class Descent(NamedTuple):
    """What a plan needs to take an optimizer's step itself."""

    update: Callable[[], Update]  # it traces the step for one weight
    state: Any  # it has `averages` and `clocks`
    settings: list[float]  # those that follow the learning rate


class Postponed(NamedTuple):
    """A step that ends the plan. Its numbers are its gradients, and then its learning rate."""

    weights: slice  # of the call's changes, which still have them as they were
    descent: Descent


class State(NamedTuple):
    """Places that hold numbers, in the order in which their numbers are listed."""

    places: list[Place]  # each has a plain number, or a list or array of them
    data: list[Value]
    grads: list[Value]
    steps: Sequence[Postponed] = ()


class EffectLog(NumberTape):
    def __init__(self) -> None:
        super().__init__()
        self.has_arrays = False
        self.after_backward = 0  # how many nodes there were when it was last called, if it was
        self.text = ""  # what the code has printed
        self.kept: list[Place] = []  # what a call assigns, besides the `changes`
        self.built_in: list[Place] = []
        self.effects = 0  # how often the code has assigned or called backward
        self._start = view.created(Value(0.0))
        self._data: dict[Value, Any] = {}  # what has been assigned
        self._versions: dict[int, Value] = {}  # by id, what stands for those from then on
        self._takes: set[int] = set()  # the ids of look-ups
        self._may_be_stale: set[int] = set()  # the ids in those two, which most nodes do not use
        self._grads: dict[Value, Any] = {}
        self._old_grads: dict[Value, Value] = {}  # placeholders for what a call starts with
        self._loaded: dict[tuple[int, Any], tuple[Place, Any]] = {}
        self._stored: dict[tuple[int, Any], tuple[Place, Any]] = {}
        self._local: dict[int, Any] = {}  # by id, objects made in this call, and their namespaces
        self._settled, self._has_primitives = 0, False
        self.joined: dict[int, list[Value]] = {}  # by id, the products for which a dot stands

    def made(self, node: Value) -> None:
        if node._rule is lookup.take:
            self._takes.add(id(node))
            self._may_be_stale.add(id(node))
        if self._versions and node._rule:
            stale = self._may_be_stale
            if node._many or id(node._a) in stale or id(node._b) in stale:
                self._bring_up_to_date(node)
        NumberTape.made(self, node)

    def _bring_up_to_date(self, node: Value) -> None:
        """Give a new node the new version of each input whose `.data` has been assigned."""
        ids = set(map(id, inputs := view.inputs(node)))
        uses_look_up = not self._takes.isdisjoint(ids) and view.op(node) is not lookup.take
        if uses_look_up and any(map(self._is_stale, inputs)):
            self.refuse("uses a Value that was looked up before its table changed. Take it again")
        if not self._versions.keys().isdisjoint(ids) and (rule := view.op(node)):
            view.rewire(node, rule, tuple(map(self.current, inputs)))

    @contextmanager
    def unwatched(self) -> Iterator[None]:
        """`as_recorded`, for long work, which would be twice as slow if it were watched."""
        follower, fresh = sys.gettrace(), self.nodes[self._settled :]
        self._settled += len(fresh)
        self._has_primitives |= has_primitives(fresh)  # whose rules are the user's code
        if not self._has_primitives:
            sys.settrace(None)
        for node in fresh:
            if type(node) is Computed:
                node.__class__ = Value  # type: ignore[assignment]
        try:
            with self.as_recorded():
                yield
        finally:
            sys.settrace(follower)

    def current(self, x: Any) -> Any:
        """What stands for a Value now that its `.data` may have been assigned."""
        return self._versions.get(id(x), x)

    def detached(self, node: Value) -> Value:
        return super().detached(node) if self.is_number(node) else Value(node.data)

    def copied(self, node: Value) -> Value:
        if self.is_number(node):
            return node
        if view.op(node) and id(node) not in self._leaves:
            self.refuse("copies a Value together with its graph. Use v.detach() for its number")
        twin = Value(node.data, label=node.label)
        self._grads[twin] = self._gradient(node)
        vars(twin).update(vars(node))
        return twin

    def has_picked_values(self) -> bool:
        """Whether a look-up stands for one of several Values, which plain code could tell apart."""
        return not self._takes <= self.numbers.keys()

    def show(self, text: str) -> None:
        self._note_effect()
        self.text += text

    def _candidates(self, node: Any) -> tuple[Any, list[Any]]:
        """Plain code picks the very item. A look-up stands for any of these, by this index."""
        if isinstance(node, Value) and node._rule is lookup.take:
            index, table = view.inputs(node)
            if view.op(table) is lookup.table:
                return index, [_original(x) for x in view.inputs(table)]
        return None, []

    def _is_stale(self, node: Any) -> bool:
        _, items = self._candidates(node)
        return any(
            view.created(self._versions.get(id(x), node)) > view.created(node) for x in items
        )

    def read(self, node: Value, field: str) -> Any:
        if isinstance(x := self._read(node, field), Value):
            self.numbers[id(x)] = x
        return x

    def _read(self, node: Value, field: str) -> Any:
        if field == "grad" and isinstance(node, InputValue):
            self.refuse("reads the .grad of an argument, which is a plain number. Use Value(x)")
        index, items = self._candidates(node)
        if items:
            with self.as_recorded():
                fields = [self.read(x, field) if isinstance(x, Value) else x for x in items]
                return ops.detach(lookup.At(index).of(lookup.vector(lookup.table, fields)))
        x = self._data.get(node, node) if field == "data" else self._gradient(node)
        if id(x) not in self._versions:
            return ops.detach(x)
        with self.as_recorded():  # a derivative, say, that is a Value which has moved since
            return ops.detach(x)

    def write(self, node: Value, field: str, x: Any) -> None:
        self._note_effect()
        x = x.item() if isinstance(x, np.ndarray) and not x.ndim else x
        x = self.current(x) if isinstance(x, Value) else number(x)
        index, items = self._candidates(node)
        if items:
            for k, item in enumerate(items):
                if isinstance(item, Value):
                    with self.as_recorded():
                        new = ops.where(ops.eq(index, float(k)), x, self.read(item, field))
                    self.write(item, field, new)
            return
        if field == "grad":
            self._grads[node] = x
            return
        with self.as_recorded():
            self._assign([node], x, _assigned(node, x))

    def _assign(self, nodes: Sequence[Value], number: Any, version: Value) -> None:
        for node in nodes:
            self._data[node], self._versions[id(node)] = number, version
        self._may_be_stale.update(map(id, nodes))
        self.tables.clear()

    def backward(self, root: Value) -> None:
        self._note_effect()
        self.after_backward = 1
        with self.unwatched():
            nodes = walks.upstream([root], view.differentiable)
            inner = [node for node in nodes if view.op(node) and id(node) not in self._leaves]
            if inner and min(map(view.created, inner)) < self._start:
                self.refuse(
                    "calls backward() through a Value that was computed before the call. "
                    "Compute it inside this function, or detach() it"
                )
            ends = set(nodes).difference(inner)
            leaves = [node for node in nodes if node in ends and not isinstance(node, InputValue)]
            found = pullback(root, leaves, 1.0, True, self._start, inner=True)
            for leaf in leaves:
                if terms := found.pop(leaf, None):
                    self._grads[leaf] = total([*terms, 1.0, self._gradient(leaf)])
            for node in self._grads.keys() & inner:
                del self._grads[node]
            reached = {node: gradient for node, (_, gradient) in found.items()}
            for node in inner:
                if inside := self.joined.get(id(node)):  # each product has the sum's gradient
                    gradient = reached.get(node, 0.0)
                    used_elsewhere = {x: reached[x] + gradient for x in reached.keys() & inside}
                    reached |= dict.fromkeys(inside, gradient) | used_elsewhere
            self._grads |= reached
        self.after_backward = len(self.nodes) or 1

    def _gradient(self, node: Value) -> Any:
        if node in self._grads:
            return self._grads[node]
        if view.created(node) > self._start:
            return 0.0
        if node not in self._old_grads:
            self._old_grads[node] = InputValue(view.gradient(node) or 0.0)
        return self._old_grads[node]

    def _note_effect(self) -> None:
        self.effects, self.barrier = self.effects + 1, len(self.nodes)
        if is_differentiating():
            self.refuse("changes a Value inside grad. Change it before or after that call")

    def adopt(self, owner: Any) -> None:
        """The call has made this object, so nothing in it carries over to the next call."""
        self._local |= {id(owner): owner, id(vars(owner)): owner}

    def is_local(self, x: Any) -> bool:
        return view.created(x) > self._start if isinstance(x, Value) else id(x) in self._local

    def load(self, owner: Any, name: str) -> Any:
        """An attribute that each call reads afresh, as a Value or an array of them."""
        place = Place(vars(owner), name)
        if place.identity in self._stored:
            return self._stored[place.identity][1]
        return place.get() if self.is_local(owner) else self.load_place(place)

    def load_place(self, place: Place) -> Any:
        if (identity := place.identity) not in self._loaded:
            held = place.get()
            if shape := np.shape(held) if hasattr(held, "__len__") else ():
                items = held.flat if isinstance(held, np.ndarray) else containers.flattened(held)
                self._loaded[identity] = place, from_values(map(self._placeholder, items), shape)
            else:
                self._loaded[identity] = place, self._placeholder(held)
        return self._loaded[identity][1]

    def _placeholder(self, x: Any) -> Value:
        self.declare([node := Placeholder(x)], [type(x)])
        return node

    def store(self, owner: Any, name: str, numbers: Any) -> None:
        """Assign an attribute when the call has succeeded."""
        self.store_place(Place(vars(owner), name), numbers)

    def store_place(self, place: Place, numbers: Any) -> None:
        self._note_effect()
        self._stored[place.identity] = place, numbers

    def postpone(self, weights: Sequence[Value], rate: Any, descent: Descent) -> bool:
        """Offer an optimizer's step to be taken after the call. False means: trace it now."""
        return False

    def arrays_of(self, weights: Sequence[Value]) -> list[Any]:
        """The weights in flat arrays, for a step that is traced."""
        return [from_values(weights, (len(weights),))]

    def build_in(self, owner: Any, names: Iterable[str]) -> None:
        """These attributes are part of the trace, so a change to one must trace again."""
        self.built_in += [Place(vars(owner), name) for name in names if not self.is_local(owner)]

    def needs(self) -> tuple[State, list[Any]]:
        """What a call must read, besides its arguments and the `.data` of its Values."""
        places, numbers = _flattened(self._loaded.values())
        return State(places, [], list(self._old_grads)), [*numbers, *self._old_grads.values()]

    def changes(self) -> tuple[State, list[Any]]:
        """What a call must leave behind."""
        places, numbers = _flattened(
            x for x in self._stored.values() if not self.is_local(x[0].owner)
        )
        data, grads = (
            [node for node in nodes if view.created(node) < self._start]
            for nodes in (self._data, self._grads)
        )
        numbers += [*map(self._data.__getitem__, data), *map(self._grads.__getitem__, grads)]
        return State(places, data, grads), numbers


def _original(x: Any) -> Any:
    return view.inputs(x)[0] if isinstance(x, Value) and view.op(x) is _assigned else x


def _flattened(entries: Iterable[tuple[Place, Any]]) -> tuple[list[Place], list[Any]]:
    """The places, with those of one number first, and all their numbers."""
    places, numbers = [], list[Any]()
    for place, x in sorted(entries, key=lambda entry: hasattr(entry[1], "__len__")):
        places.append(place)
        numbers += objects(x).flat if hasattr(x, "__len__") else [x]
    return places, numbers


def has_primitives(nodes: Iterable[Value]) -> bool:
    return any(type(rule) is Op for rule in view.rules(nodes) - ops.BUILT_IN)


def effect_log() -> EffectLog | None:
    """This thread's, if it is tracing a jitted function."""
    tape = clock.listener()
    return tape if isinstance(tape, EffectLog) else None
