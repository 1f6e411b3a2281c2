"""Run code on Values while listening for anything that the graph would not record.

A graph can stand in for the code that built it only if the code never looked at a
number. Inside a `Tape`, looking is an error that names the line.

>>> with Tape() as tape:
...     y = Value(2.0) * 3
>>> len(tape.nodes)
2
"""

import re
import sys
from traceback import walk_tb
from types import FrameType
from typing import Any, NoReturn, Self

from .. import ops
from ..core import clock
from ..core.operation import HandMade
from ..core.origin import OURS, error_line, is_library, user_line
from ..core.reals import number
from ..engine import Value
from ..protocols import is_truth
from . import view

MAX_OPERATIONS = 1_000_000

_NEEDS_NUMBERS = re.compile(r"ufunc|arrays used as indices|\b(Value|Placeholder|Computed)\b")
# Our functions that act for their caller: a Value's own, and the stand-ins for Python's built-ins.
_PASSING_ON = {"method", "__hash__", "__repr__", "__str__", "__format__"}
_PASSING_ON |= {"_print", "_sum", "_extreme"}
PROBLEMS = {
    "branch": "branches on a Value (if, while, sorted, comparing an array...). "
    "Use mn.where, mn.maximum, mn.minimum or np.argmax, which record both sides, and mn.array in "
    "place of np.array or np.asarray",
    "identity": "matches Values by identity (== between two, or as a key), not by their numbers. "
    "Use `a - b == 0` with mn.where to compare numbers, or `is` for identity",
    "number": "needs a Value's plain number, as round, an array of floats and most libraries do "
    "(and, in a model, .data and math). Use mn's functions, or v.detach() to stop a gradient. An "
    "array that is to hold Values needs mn.array, as in mn.array(np.zeros(3))",
    "text": "turns a Value into text (print, str or a format), which would show one call's "
    "number for ever. Return the Value, and print it outside this function",
    "add truths": "adds two comparisons, which counts them in Python but means `or` in NumPy. "
    "Write `a | b`, or `1 * a + b` to count",
    "index": "uses a Value as a count, or as an index into a list. Use mn.take(items, index)",
    "type": "asks for the type of a number, which depends on the call. Test it outside",
    "assign": "assigns to a Value's .data. Make a new Value, or assign outside this function",
    "backward": "calls backward(). Use mn.grad inside traced code",
    "hand-made": "makes a node by hand, whose inside cannot be seen. Use mn.primitive",
}


class TraceError(TypeError):
    """The code cannot be compiled faithfully. The message names each line and its fix.

    >>> from micrograd_nn import jit
    >>> try:
    ...     jit(lambda x: x if x > 0 else -x)(1.0)
    ... except TraceError as error:
    ...     print("mn.where" in str(error))
    True
    """


class InputValue(Value):
    """A number from a row of data. A model may keep it, but it is no parameter."""

    __slots__ = ()
    _is_datum = True


class Placeholder(InputValue):
    """An input while it is traced. As a key, it would miss what its number would find."""

    __slots__ = ()

    def __hash__(self) -> int:
        if not sys._getframe(1).f_code.co_filename.startswith(OURS):
            self._peek("key")
        return object.__hash__(self)


class Fresh(Value):
    """Stands for a Value argument that is a new one on each call, so it too is no key."""

    __slots__ = ()
    __hash__ = Placeholder.__hash__


class Computed(Value):
    """A result while it is traced, for the same reason."""

    __slots__ = ()

    def __hash__(self) -> int:
        if not sys._getframe(1).f_code.co_filename.startswith(OURS):
            self._peek("key")
        self.__class__ = Value  # type: ignore[assignment]  # we are reading the graph: be quick
        return object.__hash__(self)


def require_rule(node: Value, reader: str) -> None:
    """Refuse a hand-made node on behalf of a reader that needs its rule."""
    if view.is_hand_made(node):
        raise TraceError(
            f"{reader} cannot see inside the hand-made node {node.label or node._op or node!r}, "
            "which has its own _backward. Define the operation with mn.primitive"
        )


def is_tracing() -> bool:
    return clock.listener() is not None


class Tape:
    """Collects the nodes that this thread makes, and raises TraceError at any peek.

    A subclass may allow more by overriding `leaf`, `read`, `write` and `backward`.
    """

    def __init__(self) -> None:
        self.nodes: list[Value] = []
        self.tables: dict[Any, Any] = {}  # what `take` has made, to be used again
        self.barrier = 0  # a sum may not look inside the products among so many first nodes
        self._error: TraceError | None = None

    def __enter__(self) -> Self:
        self._outer: Tape | None = clock.listener()
        clock.listen(self)
        return self

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        clock.listen(self._outer)
        for node in self.nodes:
            if type(node) is Computed:
                node.__class__ = Value  # type: ignore[assignment]
        # The traced code, or NumPy, may have caught the error or swapped it for another.
        if self._error and error is not self._error:
            raise self._error from None
        unknown = kind in (TypeError, AttributeError, IndexError)
        if unknown and _NEEDS_NUMBERS.search(str(error)):
            *_, (innermost, _) = walk_tb(traceback)
            if (line := error_line(error)) and not innermost.f_code.co_filename.startswith(OURS):
                raise TraceError(
                    f"{line} needs plain numbers, and got Values ({error}). "
                    "Use mn's functions, mn.array in place of np.array, mn.take to index by "
                    "Values, or mn.primitive."
                ) from error

    def made(self, node: Value) -> None:
        """The code has just made this node."""
        rule = node._rule
        if rule is ops.add and node._x in (0, 1) and is_truth(node._b) and is_truth(node._a):
            self.peek(node, "add truths")
        elif type(rule) is HandMade:
            self.refuse(PROBLEMS["hand-made"])
        if rule and type(node) is Value:
            node.__class__ = Computed
        self.nodes.append(node)
        if self._outer:
            self._outer.made(node)
        if len(self.nodes) > MAX_OPERATIONS:
            self.refuse(
                f"takes the graph past {MAX_OPERATIONS:,} operations, the most that can be "
                "compiled. Use mn.vmap for a loop over rows and mn.dot for weighted sums, "
                "or compile one step of a long loop"
            )

    def leaf(self, node: Value, source: Value) -> None:
        """The code calls `Value(source)`, where without the trace `source` would be a float."""
        view.rewire(node, ops.detach, [source])

    def detached(self, node: Value) -> Value:
        """The code calls `node.detach()`. Compiled code must still follow the number."""
        return ops.detach(node)  # type: ignore[no-any-return]

    def copied(self, node: Value) -> Value:
        """The code copies a node."""
        return self.detached(node)

    def equates(self, a: Value, b: Value) -> bool:
        """The code says `a == b` of two nodes. True means that it is about their numbers."""
        self.peek(a, "identity")
        return False

    def owned(self, items: list[Any]) -> list[Any]:
        """The code puts these in an `array`, where any that would be floats become new leaves."""
        return items

    def read(self, node: Value, field: str) -> Any:
        """What the code gets for `node.data` or `node.grad`."""
        return node._grad if field == "grad" else self.refuse(PROBLEMS["number"])

    def write(self, node: Value, field: str, x: Any) -> None:
        """The code assigns x, a Value or anything else, to `node.data` or `node.grad`."""
        if field == "data" or isinstance(x, Value):
            self.refuse(PROBLEMS["assign"])
        node._grad = number(x)

    def backward(self, root: Value) -> None:
        """The code calls `root.backward()`."""
        self.refuse(PROBLEMS["backward"])

    def peek(self, node: Value, how: str) -> None:
        """The code uses a node's number, or its identity, in a way that no graph can follow."""
        if how not in ("key", "text", "add truths") or not _asked_by_us(sys._getframe()):
            self.object_to(node, "identity" if how == "key" else how)

    def object_to(self, node: Value, how: str) -> None:
        """The user's code has peeked, in one of the ways in `PROBLEMS`."""
        self.refuse(PROBLEMS[how])

    def refuse(self, problem: str) -> NoReturn:
        """Stop the trace, even if the code catches the error. `problem` follows the user's line."""
        self._error = self._error or TraceError(f"{user_line(sys._getframe())} {problem}.")
        raise self._error


def _asked_by_us(frame: FrameType | None) -> bool:
    """Whether the function of ours that the user's code has called needs it for its own ends."""
    entry = ""
    while frame and is_library(filename := frame.f_code.co_filename):
        entry = frame.f_code.co_name if filename.startswith(OURS) else entry
        frame = frame.f_back
    return entry not in _PASSING_ON
