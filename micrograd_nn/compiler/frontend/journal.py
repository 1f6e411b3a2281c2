"""A tape for code with state. It notes what the code assigns, and changes nothing itself.

Under it, `.data` and `.grad` give Values that pass no gradient, as the plain floats would not.

>>> w = Value(3.0)
>>> with Journal() as journal:
...     (w * w).backward()
...     w.data -= 0.1 * w.grad
...     _, numbers = journal.changes()
>>> w.data, view.plain(numbers)
(3.0, [2.4, 6.0])
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ... import ops
from ...calculus import is_differentiating
from ...core import clock, graph, view
from ...core.arrays import from_values, objects
from ...core.derivatives import Terms, pullback, total
from ...core.row import Op, number
from ...core.tape import Given, Tape
from ...engine import Value

# A Value after its `.data` was assigned: the new number, with the gradient going where it did.
_assigned = Op(
    "assigned",
    lambda old, new: new,
    lambda out, old, new: (1.0, 0.0),
    definition=lambda _, new: new,
)
ops.BUILT_IN.add(_assigned)


class Attribute(NamedTuple):
    """A float, a list of floats or an array that an object of ours keeps, such as an optimizer."""

    owner: Any
    name: str

    def get(self) -> Any:
        return vars(self.owner)[self.name]


class State(NamedTuple):
    """Places that hold numbers, in the order in which their numbers are listed."""

    attributes: list[Attribute]
    data: list[Value]
    grads: list[Value]


class Journal(Tape):
    def __init__(self) -> None:
        super().__init__()
        self.culprit: Value | None = None  # the node whose number the code was refused
        self.built_in: list[Attribute] = []
        self.effects = 0  # how often the code has assigned or called backward
        self._start = view.birth(Value(0.0))
        self._data: dict[Value, Any] = {}  # what has been assigned
        self._versions: dict[int, Value | None] = {}  # by id, what stands for those from then on
        self._grads: dict[Value, Terms] = {}
        self._old_grads: dict[Value, Value] = {}  # placeholders for what a call starts with
        self._leaves: set[Value] = set()  # made from a number that is not known yet
        self._loaded: dict[tuple[int, str], tuple[Attribute, Any]] = {}
        self._stored: dict[tuple[int, str], tuple[Attribute, Any]] = {}
        self._as_recorded = False

    def made(self, node: Value) -> None:
        if self._versions and not self._as_recorded and (rule := view.op(node)):
            inputs = view.inputs(node)
            if not self._versions.keys().isdisjoint(map(id, inputs)):
                view.rewire(node, rule, list(map(self.current, inputs)))
        super().made(node)

    @contextmanager
    def as_recorded(self) -> Iterator[None]:
        """Meanwhile, a Value means what it did in the forward pass, whatever was assigned since."""
        before, self._as_recorded = self._as_recorded, True
        try:
            yield
        finally:
            self._as_recorded = before

    def current(self, x: Any) -> Any:
        """What stands for a Value now that its `.data` may have been assigned."""
        if (found := self._versions.get(id(x), x)) is None:
            with self.as_recorded():
                found = self._versions[id(x)] = _assigned(x, self._data[x])
        return found

    def leaf(self, node: Value, source: Value) -> None:
        super().leaf(node, source)
        self._leaves.add(node)

    def peek(self, node: Value, how: str) -> None:
        before, self.culprit = self.culprit, node
        super().peek(node, how)
        self.culprit = before

    def read(self, node: Value, field: str) -> Any:
        with self.as_recorded():
            x = self._data.get(node, node) if field == "data" else self._gradient(node)
            return ops.detach(x)

    def write(self, node: Value, field: str, x: Any) -> None:
        self._note_effect()
        x = x.item() if isinstance(x, np.ndarray) and not x.ndim else x
        x = self.current(x) if isinstance(x, Value) else number(x)
        if field == "grad":
            self._grads[node] = [1.0, x]
            return
        self._data[node] = x
        self._versions[id(node)] = None  # until it is used
        self.tables.clear()

    def backward(self, root: Value) -> None:
        self._note_effect()
        nodes = graph.upstream([root], view.differentiable)
        inner = [node for node in nodes if view.op(node) and node not in self._leaves]
        if inner and min(map(view.birth, inner)) < self._start:
            self.refuse(
                "calls backward() through a Value that was computed before the call. "
                "Compute it inside this function, or detach() it"
            )
        leaves = [v for v in nodes if v in self._leaves or not (view.op(v) or isinstance(v, Given))]
        with self.as_recorded():
            found = pullback(root, leaves, 1.0, True, self._start, inner=True)
            for leaf in leaves:
                if terms := found.pop(leaf, None):
                    self._grads[leaf] = [*terms, 1.0, self._gradient(leaf)]
        for node in self._grads.keys() & inner:
            del self._grads[node]
        self._grads |= found

    def _gradient(self, node: Value) -> Any:
        if node in self._grads:
            self._grads[node] = [1.0, found := total(self._grads[node])]
            return found
        if view.birth(node) > self._start:
            return 0.0
        if node not in self._old_grads:
            self._old_grads[node] = Given(view.gradient(node) or 0.0)
        return self._old_grads[node]

    def _note_effect(self) -> None:
        self.effects += 1
        if is_differentiating():
            self.refuse("changes a Value inside grad. Change it before or after that call")

    def load(self, owner: Any, name: str) -> Any:
        """An attribute that each call reads afresh, as a Value or an array of them."""
        key, attribute = (id(owner), name), Attribute(owner, name)
        if key not in self._stored and key not in self._loaded:
            numbers = np.asarray(attribute.get(), float)
            values = from_values(map(Given, numbers.ravel().tolist()), numbers.shape)
            self._loaded[key] = attribute, values if values.ndim else values.item()
        return (self._stored.get(key) or self._loaded[key])[1]

    def store(self, owner: Any, name: str, numbers: Any) -> None:
        """Assign an attribute when the call has succeeded."""
        self._note_effect()
        self._stored[id(owner), name] = Attribute(owner, name), numbers

    def build_in(self, owner: Any, names: Iterable[str]) -> None:
        """These attributes are part of the trace, so a change to one must trace again."""
        self.built_in += [Attribute(owner, name) for name in names]

    def needs(self) -> tuple[State, list[Any]]:
        """What a call must read, besides its arguments and the `.data` of its Values."""
        attributes, numbers = _spelt_out(list(self._loaded.values()))
        return State(attributes, [], list(self._old_grads)), [*numbers, *self._old_grads.values()]

    def changes(self) -> tuple[State, list[Any]]:
        """What a call must leave behind. Ask while the journal is still entered."""
        attributes, numbers = _spelt_out(list(self._stored.values()))
        data, grads = (
            [node for node in nodes if view.birth(node) < self._start]
            for nodes in (self._data, self._grads)
        )
        with self.as_recorded():
            numbers += [*map(self._data.__getitem__, data), *map(self._gradient, grads)]
        return State(attributes, data, grads), numbers


def _spelt_out(entries: Sequence[tuple[Attribute, Any]]) -> tuple[list[Attribute], list[Any]]:
    return [place for place, _ in entries], [x for _, xs in entries for x in objects(xs).flat]


def journal() -> Journal | None:
    """This thread's, if it is tracing a jitted function."""
    tape = clock.listener()
    return tape if isinstance(tape, Journal) else None
