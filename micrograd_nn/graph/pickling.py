"""Let `pickle` and `deepcopy` carry graphs of any depth.

Both recurse into a node's inputs. So each node first names its ancestors, oldest first,
and by the time that recursion reaches an input, the input has been copied already.

>>> import copy
>>> y = x = Value(1.0)
>>> for _ in range(10_000):
...     y = y + x
>>> copy.deepcopy(y).data
10001.0
"""

import copyreg
import threading
import weakref
from typing import Any, NoReturn

from .. import special
from ..core import clock
from ..core.reals import NO_GRADIENT
from ..engine import Value, _new, _record
from ..ops import TABLE, Op
from . import view, walks
from .tape import Computed, InputValue, Placeholder, is_tracing, require_rule

_UNLISTED = {"custom": special.custom, "given": special.given, "shared dot": special.shared_dot}
_NAMES = {op: name for name, op in (TABLE | _UNLISTED).items()}
_thread = threading.local()


class _Ledger:
    """The nodes already named. The copier's own memo keeps it alive, for just one copy."""

    def __init__(self) -> None:
        self.named: set[Value] = set()

    def __reduce__(self) -> Any:
        self.named.clear()  # a copier asks only once, so this one is new
        return tuple, ()


class _Ancestors:
    def __init__(self, node: Value, ledger: _Ledger) -> None:
        self.node, self.named = node, ledger.named

    def __reduce__(self) -> Any:
        nodes = walks.upstream([self.node], lambda v: set(view.sources(v)) - self.named)[1:]
        self.named.update(nodes)
        return len, (sorted(nodes, key=view.created),)


class _Follower:
    """Makes the copy of a node whose number is only one example, so the graph must link them."""

    def __init__(self, node: Value) -> None:
        self.node = node

    def __call__(self) -> Value:
        # Inside `grad` a node stands for a float, whose copy is itself.
        if view.created(self.node) >= clock.began.get():
            return self.node * 1.0
        return clock.listener().copied(self.node)  # type: ignore[no-any-return]

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Value cannot be pickled inside grad or compiled code; return it first")


def _reduce_value(node: Value) -> Any:
    if is_tracing() or view.created(node) >= clock.began.get():
        return _Follower(node), ()
    require_rule(node, "A copy")  # a step of the user's own would act on the original nodes
    state: Any = node.__getstate__()
    _, slots = state
    del slots["_created"]
    if node._grad is NO_GRADIENT:
        del slots["_grad"]
    if not node._rule:
        return _blank, (type(node),), state
    ledger = getattr(_thread, "ledger", lambda: None)() or _Ledger()
    _thread.ledger = weakref.ref(ledger)
    return _blank, (type(node), ledger, _Ancestors(node, ledger), view.sources(node)), state


def _blank(kind: type[Value], *_elders: Any) -> Value:
    """A blank node. Its arguments were made before it, so it is younger than its inputs."""
    return _record(_new(kind), 0.0)


def _built_in(name: str) -> Op:
    return (TABLE | _UNLISTED)[name]


def _reduce_op(op: Op) -> Any:
    if op in _NAMES:
        return _built_in, (_NAMES[op],)
    return Op, (op.name, op.forward, op.partials)  # these have their checks already


for _kind in Value, InputValue, Placeholder, Computed:
    copyreg.pickle(_kind, _reduce_value)
copyreg.pickle(Op, _reduce_op)
