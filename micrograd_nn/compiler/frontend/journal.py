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

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ... import ops
from ...arrays.array import Array, from_values, objects
from ...calculus.derivatives import pullback, total
from ...calculus.transforms import is_differentiating
from ...core import clock
from ...core.operation import Op
from ...core.reals import number
from ...engine import Value
from ...graph import lookup, view, walks
from ...graph.tape import Computed, Given, Tape
from .early_dots import join_sums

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


# It takes weights, gradients and a rate, moves the weights, and gives the arguments for `setattr`.
Descend = Callable[[Any, Any, float], list[tuple[Any, str, Any]]]


class Postponed(NamedTuple):
    """An optimizer's step that is taken on arrays. Its numbers are its gradients, then its rate."""

    weights: slice  # of the numbers for `data`, which still has them as they were
    prepare: Callable[[], Descend]


class State(NamedTuple):
    """Places that hold numbers, in the order in which their numbers are listed."""

    attributes: list[Attribute]
    data: list[Value]
    grads: list[Value]
    steps: Sequence[Postponed] = ()


class Journal(Tape):
    def __init__(self) -> None:
        super().__init__()
        self.culprit: Value | None = None  # the node whose number the code was refused
        self.built_in: list[Attribute] = []
        self.effects = 0  # how often the code has assigned or called backward
        self._start = view.birth(Value(0.0))
        self._data: dict[Value, Any] = {}  # what has been assigned
        self._versions: dict[int, Value] = {}  # by id, what stands for those from then on
        self._grads: dict[Value, Any] = {}
        self._old_grads: dict[Value, Value] = {}  # placeholders for what a call starts with
        self._leaves: set[Value] = set()  # made from a number that is not known yet
        self._loaded: dict[tuple[int, str], tuple[Attribute, Any]] = {}
        self._stored: dict[tuple[int, str], tuple[Attribute, Any]] = {}
        self._numbers: dict[int, bool] = {}  # by id: would the node be a float in plain code?
        self._settled, self._has_primitives = 0, False
        self._joined: dict[Value, Sequence[Value]] = {}

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        vars(self).pop("made", None)  # a cycle would keep the whole graph for the collector
        super().__exit__(kind, error, traceback)

    def _made_anew(self, node: Value) -> None:
        """Stands in for `made` once a Value's `.data` has been assigned."""
        if rule := view.op(node):
            inputs = view.inputs(node)
            if rule is not lookup.take and any(map(self._is_stale, inputs)):
                self.refuse(
                    "uses a Value that was looked up before its table changed. Take it again"
                )
            if not self._versions.keys().isdisjoint(map(id, inputs)):
                view.rewire(node, rule, list(map(self.current, inputs)))
        Tape.made(self, node)

    @contextmanager
    def as_recorded(self) -> Iterator[None]:
        """For our own work: a Value means what it did in the forward pass, with no checks."""
        before, self.made = self.made, self.nodes.append  # type: ignore[method-assign,assignment]
        try:
            yield
        finally:
            self.made = before  # type: ignore[method-assign]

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

    def leaf(self, node: Value, source: Value) -> None:
        super().leaf(node, source)
        self._leaves.add(node)

    def peek(self, node: Value, how: str) -> None:
        before, self.culprit = self.culprit, node
        if how == "number":
            self.refuse(
                "needs a plain number (for float, round, a math function or an array of floats), "
                "but `.data` too is traced here. Return it as it is, use mn's functions, and keep "
                "arrays that change in mn.array"
            )
        super().peek(node, how)
        self.culprit = before

    def owned(self, items: list[Any]) -> list[Any]:
        if is_differentiating():  # there the arguments are Values in plain code too
            return items
        return [Value(x) if self.is_number(x) else x for x in items]

    def is_number(self, x: Any) -> bool:
        """Whether plain code would have a float, or an array of them, in its place."""
        while type(x) in (list, tuple, Array) and len(x):
            x = x[0]
        if not isinstance(x, Value):
            return hasattr(type(x), "_map_cells")
        known, pending = self._numbers, [x]
        while pending:  # depth first, as one source that is no number settles it
            node = pending[-1]
            if id(node) in known or isinstance(node, Given):
                known.setdefault(id(pending.pop()), True)
            elif not view.op(node) or view.birth(node) < self._start or node in self._leaves:
                known[id(node)] = False
            else:
                sources = () if view.op(node) is ops.detach else view.sources(node)
                verdicts = [isinstance(v, Given) or known.get(id(v)) for v in sources]
                if False in verdicts or None not in verdicts:
                    known[id(node)] = all(verdicts)
                else:
                    pending.append(sources[verdicts.index(None)])
        return known[id(x)]

    def _candidates(self, node: Any) -> tuple[Any, list[Any]]:
        """Plain code picks the very item. A look-up stands for any of these, by this index."""
        if isinstance(node, Value) and view.op(node) is lookup.take:
            index, table = view.inputs(node)
            if view.op(table) is lookup.table:
                return index, [_original(x) for x in view.inputs(table)]
        return None, []

    def _is_stale(self, node: Any) -> bool:
        _, items = self._candidates(node)
        return any(view.birth(self._versions.get(id(x), node)) > view.birth(node) for x in items)

    def read(self, node: Value, field: str) -> Any:
        if field == "grad" and isinstance(node, Given):
            self.refuse("reads the .grad of an argument, which is a plain number. Use Value(x)")
        index, items = self._candidates(node)
        if items:
            with self.as_recorded():
                fields = [self.read(x, field) if isinstance(x, Value) else x for x in items]
                return ops.detach(lookup.At(index).of(lookup.vector(lookup.table, fields)))
        x = self._data.get(node, node) if field == "data" else self._gradient(node)
        if id(x) not in self._versions:
            return ops.detach(x)
        with self.as_recorded():  # a slope, say, that is a Value which has moved since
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
        self._data[node] = x
        with self.as_recorded():
            self._versions[id(node)] = _assigned(node, x)
        self.tables.clear()
        self.made = self._made_anew  # type: ignore[method-assign]

    def backward(self, root: Value) -> None:
        self._note_effect()
        fresh = self._joinable()
        with self.unwatched():
            self._joined |= join_sums(fresh)
            nodes = walks.upstream([root], view.differentiable)
            inner = [node for node in nodes if view.op(node) and node not in self._leaves]
            if inner and min(map(view.birth, inner)) < self._start:
                self.refuse(
                    "calls backward() through a Value that was computed before the call. "
                    "Compute it inside this function, or detach() it"
                )
            ends = set(nodes).difference(inner)
            leaves = [node for node in nodes if node in ends and not isinstance(node, Given)]
            found = pullback(root, leaves, 1.0, True, self._start, inner=True)
            for leaf in leaves:
                if terms := found.pop(leaf, None):
                    self._grads[leaf] = total([*terms, 1.0, self._gradient(leaf)])
            for node in self._grads.keys() & inner:
                del self._grads[node]
            reached = {node: gradient for node, (_, gradient) in found.items()}
            self._grads |= reached
            for node in filter(self._joined.__contains__, inner):  # the parts share its gradient
                gradient, inside = reached.get(node, 0.0), self._joined[node]
                self._grads |= dict.fromkeys(inside, gradient)
                self._grads |= {x: reached[x] + gradient for x in reached.keys() & inside}

    def _joinable(self) -> list[Value]:
        return self.nodes[self._settled :]

    def _gradient(self, node: Value) -> Any:
        if node in self._grads:
            return self._grads[node]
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

    def postpone(self, weights: Sequence[Value], rate: Any, prepare: Callable[[], Descend]) -> bool:
        """Offer an optimizer's step to be taken after the call. False means: trace it now."""
        return False

    def build_in(self, owner: Any, names: Iterable[str]) -> None:
        """These attributes are part of the trace, so a change to one must trace again."""
        self.built_in += [Attribute(owner, name) for name in names]

    def needs(self) -> tuple[State, list[Any]]:
        """What a call must read, besides its arguments and the `.data` of its Values."""
        attributes, numbers = _spelt_out(list(self._loaded.values()))
        return State(attributes, [], list(self._old_grads)), [*numbers, *self._old_grads.values()]

    def changes(self) -> tuple[State, list[Any]]:
        """What a call must leave behind."""
        attributes, numbers = _spelt_out(list(self._stored.values()))
        data, grads = (
            [node for node in nodes if view.birth(node) < self._start]
            for nodes in (self._data, self._grads)
        )
        numbers += [*map(self._data.__getitem__, data), *map(self._grads.__getitem__, grads)]
        return State(attributes, data, grads), numbers


def _original(x: Any) -> Any:
    return view.inputs(x)[0] if isinstance(x, Value) and view.op(x) is _assigned else x


def _spelt_out(entries: Sequence[tuple[Attribute, Any]]) -> tuple[list[Attribute], list[Any]]:
    return [place for place, _ in entries], [x for _, xs in entries for x in objects(xs).flat]


def has_primitives(nodes: Iterable[Value]) -> bool:
    return any(type(rule) is Op for rule in view.rules(nodes) - ops.BUILT_IN)


def journal() -> Journal | None:
    """This thread's, if it is tracing a jitted function."""
    tape = clock.listener()
    return tape if isinstance(tape, Journal) else None
