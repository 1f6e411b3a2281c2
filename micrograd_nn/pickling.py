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
from operator import attrgetter
from types import FunctionType
from typing import Any

from .engine import NO_GRADIENT, Condition, Value, _births
from .ops import TABLE, Op
from .tracing import Given, require_rule

_NAMES = {op: name for name, op in TABLE.items()}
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
        nodes = [self.node]
        for node in nodes:
            for source in node._inputs:
                if type(source) is not float and source not in self.named:
                    self.named.add(source)
                    nodes.append(source)
        return len, (sorted(nodes[1:], key=attrgetter("_birth")),)


def _reduce_value(node: Value) -> Any:
    if isinstance(node._backward, FunctionType):  # it would act on the original nodes
        require_rule(node, "A copy")
    state: Any = node.__getstate__()
    _, slots = state
    del slots["_birth"]
    if node.grad is NO_GRADIENT:
        del slots["grad"]
    if not node._inputs:
        return _reborn, (type(node),), state
    ledger = getattr(_thread, "ledger", lambda: None)() or _Ledger()
    _thread.ledger = weakref.ref(ledger)
    return _reborn, (type(node), ledger, _Ancestors(node, ledger), node._inputs), state


def _reborn(kind: type[Value], *_elders: Any) -> Value:
    """A blank node. Its arguments were made before it, so it is younger than its inputs."""
    node = object.__new__(kind)
    node.grad, node._birth = NO_GRADIENT, next(_births)
    return node


def _row(name: str) -> Op:
    return TABLE[name]


def _reduce_op(op: Op) -> Any:
    return (_row, (_NAMES[op],)) if op in _NAMES else (Op, (op.name, op.forward, op.partials))


for _kind in Value, Condition, Given:
    copyreg.pickle(_kind, _reduce_value)
copyreg.pickle(Op, _reduce_op)
