"""Local derivatives as formulas, found by running a node's own rule on stand-in Values.

>>> from .text import Text
>>> z = Value(0.5)
>>> a = z.sigmoid()
>>> Text().write(*local_terms(a, "a", ["z"]))
'a*(1 - a)'
"""

import math
from collections.abc import Callable, Container, Sequence
from functools import lru_cache
from typing import Any

from .. import ops
from ..core.safe import quietly
from ..engine import Value, history
from ..graph import view
from ..graph.primitives import Forward
from ..graph.tape import Tape
from .recognition import activation
from .terms import Call, Term, tidy

LONGEST = 100  # the size of a formula from a primitive


def local_terms(
    node: Value, out: Term, inputs: Sequence[Term], everywhere: bool = False
) -> list[Term]:
    """A node's derivative with respect to each input, given the terms for it and for them.

    Some rules hold a guard for one bad point, such as a base of 0 in a power. Unless the terms
    must hold `everywhere`, they show only the side of the guard that applies here.
    """
    op = view.op(node)
    assert op
    built_in = op in ops.BUILT_IN
    if built_in and everywhere:
        result, given, derivatives = _run_anywhere(op, len(inputs))
    else:  # a built-in rule gets its constants as Values, to keep log(2)
        both = zip(view.inputs(node), view.numbers(node), strict=True)
        stand_ins = [Value(n) if built_in or isinstance(x, Value) else n for x, n in both]
        result, given, derivatives = _run(op, Value(view.data(node)), stand_ins)
    known = {x: term for x, term in zip(given, inputs, strict=True) if isinstance(x, Value)}
    known[result] = out
    for index, derivative in enumerate(() if built_in else derivatives):
        if isinstance(derivative, Value) and (
            is_closed(view.op(derivative)) or _too_long(derivative)
        ):
            derivatives[index] = box = Value(0.0)
            known[box] = Call(_primed(op, index, len(inputs)), tuple(inputs))
    return _read(derivatives, known, tidy, everywhere)


def _run(op: ops.Op, result: Value, given: list[Any]) -> tuple[Value, list[Any], list[Any]]:
    with quietly(), Tape():  # on a tape, a rule that uses `if` cannot pass for a formula
        return result, given, list(op.partials(result, *given))


@lru_cache
def _run_anywhere(op: ops.Op, count: int) -> tuple[Value, list[Any], list[Any]]:
    """A built-in rule makes the same graph at any numbers, so one run serves all its nodes."""
    return _run(op, Value(1.0), [Value(1.0) for _ in range(count)])


def as_activation(node: Value, stops: Container[Value]) -> Value | None:
    """A sigmoid or tanh node to stand for this one, if it is one that was written out."""
    found = activation(node, stops)
    if not found or found.op not in (ops.sigmoid, ops.tanh) or found.op is view.op(node):
        return None
    twin: Value = found.op(found.input)
    # Further out, a*(1 - a) has lost digits that the learner's own steps keep.
    near = abs(view.data(found.input)) < 12
    return twin if near and math.isclose(view.data(twin), view.data(node)) else None


def opened(forward: Forward, args: Sequence[Term], build: Callable[..., Term]) -> Term | None:
    """A primitive's forward function as a term, if it is a short one of built-in operations."""
    constant = all(isinstance(arg, float) for arg in args)
    given = [arg if isinstance(arg, float) and not constant else Value(0.5) for arg in args]
    out = forward.spelled_out(given)
    if out is None or _too_long(out):
        return None
    known = {x: arg for x, arg in zip(given, args, strict=True) if isinstance(x, Value)}
    return _read([out], known, build, everywhere=True)[0]


def _too_long(result: Value) -> bool:
    """A loop inside a primitive can double its formula at each turn."""
    size: dict[Value, int] = {}
    for node in history(result):
        size[node] = min(LONGEST, 1 + sum(size.get(x, 1) for x in view.inputs(node)))
    return size[result] == LONGEST


def _read(
    results: Sequence[Value | float],
    known: dict[Value, Term],
    build: Callable[..., Term],
    everywhere: bool,
) -> list[Term]:
    """The small graph that a rule made, as terms."""

    def term(x: Value | float) -> Term:
        return known[x] if isinstance(x, Value) else float(x)

    for made in history(*(x for x in results if isinstance(x, Value) and x not in known)):
        if made in known:
            continue
        op, args = view.op(made), [term(x) for x in view.inputs(made)]
        if not op:
            known[made] = view.data(made)
        elif op is ops.where and not everywhere and not _is_test(view.inputs(made)[0]):
            known[made] = args[1] if view.numbers(made)[0] else args[2]
        else:
            known[made] = build(op, *args)
    return [term(x) for x in results]


def _is_test(x: Value | float) -> bool:
    op = view.op(x) if isinstance(x, Value) else None
    return bool(op and op.kind == "test")


def is_closed(op: ops.Op | None) -> bool:
    """Whether this stands for the derivative of a primitive whose rule works only on numbers."""
    return bool(op and op not in ops.BUILT_IN and not isinstance(op.forward, Forward))


def _primed(rule: ops.Op, index: int, count: int) -> ops.Op:
    """`f'(x)`, or `f'2(x, y)` for a second input: a derivative that has no formula to show."""
    name = f"{rule.name}'{index + 1 if count > 1 else ''}"
    return ops.Op(name, lambda *xs: rule.partials(rule.forward(*xs), *xs)[index], rule.partials)
