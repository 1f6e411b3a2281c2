"""Local derivatives as formulas, found by running a node's own rule on stand-in Values.

>>> z = Value(0.5)
>>> a = z.sigmoid()
>>> local_formulas(a, {z: "z", a: "a"})
['a*(1 - a)']
"""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from .. import ops
from ..engine import Value, history
from ..primitives import Forward
from ..tracing import Tape, require_rule
from .notation import Text
from .terms import TESTS, Call, Term, tidy

LONGEST = 100  # the size of a formula from a primitive


def local_formulas(node: Value, names: Mapping[Value, str]) -> list[str]:
    """The slope of a node by each of its `_inputs`, constants included, as plain text."""
    require_rule(node, "A formula")
    if not node._rule:
        return []
    inputs = [names[x] if isinstance(x, Value) else x for x in node._inputs]
    return [Text().write(slope) for slope in local_terms(node, names[node], inputs)]


def passes_gradient(node: Value) -> tuple[Any, ...]:
    """The inputs that can ever get a gradient from this node: the last ones, or none."""
    if node._rule in TESTS or node._rule is ops.detach:
        return ()
    return node._inputs[1:] if node._rule is ops.where else node._inputs


@contextmanager
def quietly() -> Iterator[None]:
    """The forward pass has warned of its inf and nan already; reading it again should not."""
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        yield


def local_terms(
    node: Value, out: Term, inputs: Sequence[Term], everywhere: bool = False
) -> list[Term]:
    """The slope of a node by each input, given the terms that stand for it and for them.

    Some rules hold a guard for one bad point, such as a base of 0 in a power. Unless the terms
    must hold `everywhere`, they show only the side of the guard that applies here.
    """
    assert node._rule
    result, given = Value(node._data), list[Value | float](map(Value, node._numbers))
    if (
        node._rule not in ops.BUILT_IN
    ):  # a built-in rule gets its constants as Values, to keep log(2)
        given = [v if isinstance(x, Value) else x for x, v in zip(node._inputs, given, strict=True)]
    with quietly(), Tape():  # on a tape, a rule that uses `if` cannot pass for a formula
        slopes = list(node._rule.partials(result, *given))
    known = {x: term for x, term in zip(given, inputs, strict=True) if isinstance(x, Value)}
    known[result] = out
    for index, slope in enumerate(slopes if node._rule not in ops.BUILT_IN else ()):
        if isinstance(slope, Value) and (is_closed(slope._rule) or _too_long(slope)):
            slopes[index] = box = Value(0.0)
            known[box] = Call(_primed(node, index), tuple(inputs))
    return _read(slopes, known, tidy, everywhere)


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
        size[node] = min(LONGEST, 1 + sum(size.get(x, 1) for x in node._inputs))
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
        args = [term(x) for x in made._inputs]
        if not made._rule:
            known[made] = made._data
        elif made._rule is ops.where and not everywhere and not _is_test(made._inputs[0]):
            known[made] = args[1] if made._numbers[0] else args[2]
        else:
            known[made] = build(made._rule, *args)
    return [term(x) for x in results]


def _is_test(x: Value | float) -> bool:
    return isinstance(x, Value) and x._rule in TESTS


def is_closed(op: ops.Op | None) -> bool:
    """Whether this stands for the slope of a primitive whose rule works only on numbers."""
    return bool(op and op not in ops.BUILT_IN and not isinstance(op.forward, Forward))


def _primed(node: Value, index: int) -> ops.Op:
    """`f'(x)`, or `f'2(x, y)` for the slope by a second input: it can be named, if not opened."""
    rule = node._rule
    assert rule
    name = f"{rule.name}'{index + 1 if len(node._inputs) > 1 else ''}"
    return ops.Op(name, lambda *xs: rule.partials(rule.forward(*xs), *xs)[index], rule.partials)
