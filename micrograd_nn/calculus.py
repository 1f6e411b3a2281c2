"""Derivatives of functions, to any order.

`pullback` is `backward` with its results kept aside. Run on Values and not numbers,
it builds the derivative as one more graph, which can be differentiated in turn.

>>> grad(lambda x: x**3)(2.0), grad(grad(lambda x: x**3))(2.0)
(12.0, 12.0)
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial, reduce
from typing import Any

import numpy as np

from . import ops
from .engine import Value, history
from .tracing import Given, is_tracing, plain, require_rule

Terms = list[Any]  # slope, gradient, slope, gradient...: the products that sum to one gradient

_nested = ContextVar("nested", default=False)
is_differentiating = _nested.get
_start = ContextVar("start", default=math.inf)  # younger leaves are an outer derivative's own
_PRODUCTS = {ops.mul, ops.dot, ops.chain}
_KINKED = {ops.relu, ops.leaky_relu, ops.abs_, ops.maximum, ops.minimum, ops.where}


@contextmanager
def differentiating(since: float = math.inf) -> Iterator[None]:
    """What runs in here will be differentiated, so its own derivatives must be graphs."""
    token, start = _nested.set(True), _start.set(min(since, _start.get()))
    try:
        yield
    finally:
        _nested.reset(token)
        _start.reset(start)


def pullback(
    root: Value, wrt: Iterable[Value], seed: Any, as_graph: bool, since: int
) -> dict[Value, Terms]:
    """The chain rule's terms for each of `wrt`, starting from the gradient `seed` at the root.

    No node born before `since` may depend on them.
    """
    ends = set(wrt)
    moving, path = set(ends), []  # only nodes that depend on `wrt` need a gradient
    for node in history(root, since=since):
        if node not in ends and not moving.isdisjoint(node._inputs):
            moving.add(node)
            path.append(node)
    terms: dict[Value, Terms] = defaultdict(list, {root: [1.0, seed]})
    for node in reversed(path):
        gradient = total(terms.pop(node, []))
        if type(gradient) is float and not gradient:
            continue
        for source, slope in _links(node, as_graph):
            if source in moving and (isinstance(slope, Value) or slope):
                terms[source] += slope, gradient
    return terms


def pushforward(
    roots: list[Value], wrt: list[Value], as_graph: bool, since: int
) -> dict[Value, Any]:
    """Each node's slope by each of `wrt`, oldest first. One pass serves any number of roots."""
    slopes: dict[Value, dict[Value, Any]] = {v: {v: 1.0} for v in wrt}
    for node in history(*roots, since=since):
        if node not in slopes and any(map(slopes.get, node._inputs)):
            terms: dict[Value, Terms] = defaultdict(list)
            for source, slope in _links(node, as_graph):
                if source in slopes and (isinstance(slope, Value) or slope):
                    for v, so_far in slopes[source].items():
                        terms[v] += slope, so_far
            slopes[node] = {v: total(products) for v, products in terms.items()}
    return slopes


def _links(node: Value, as_graph: bool) -> Iterable[tuple[Any, Any]]:
    """Each input, with the node's local derivative by it."""
    require_rule(node, "Differentiation")
    assert node._rule
    given = (node, *node._inputs) if as_graph else (node._data, *node._numbers)
    return zip(node._inputs, node._rule.partials(*given), strict=True)


def total(terms: Terms) -> Any:
    """Add up the terms of one gradient. It takes a single node, and none where none is needed."""
    bias, slopes, gradients = [], [], []
    for slope, gradient in zip(terms[::2], terms[1::2], strict=True):
        if type(slope) is float and slope == 1:
            bias.append(gradient)
        elif type(gradient) is float and gradient == 1:
            bias.append(slope)
        else:
            slopes.append(slope)
            gradients.append(gradient)
    bare = reduce(ops.add, bias) if bias else 0.0
    inputs = (*slopes, *gradients, bare)
    if not slopes:
        return bare
    return ops.chain(*inputs)


def _may_be_steep(node: Value) -> bool:
    """Whether a slope of this node is not finite. Under a trace: whether it could ever be."""
    if node._rule is ops.power:
        possible = 0 < node._numbers[1] < 1
    else:
        possible = node._rule in (ops.sqrt, ops.pow_) or node._rule not in ops.BUILT_IN
    if not possible or is_tracing():
        return possible
    return not all(math.isfinite(slope) for _, slope in _links(node, False))


def _owning_up(root: Value, xs: list[Value], slopes: list[Any]) -> list[Any]:
    """The same slopes, but with derivatives of nan where those rest on 0 * inf.

    Letting 0 win is right on a branch not taken. Where the 0 is only a passing one, as in
    sqrt(x*x)**2 at 0, it still gives the slope that users want, but a wrong second derivative.
    """
    nodes = [node for node in history(root, since=xs[-1]._birth + 1) if node._inputs]
    if not (steep := set(filter(_may_be_steep, nodes))):
        return slopes
    moves: dict[Value, Any] = dict.fromkeys(xs, 1.0)  # nonzero if it moves with xs near here
    links: dict[Value, list[tuple[Value, Any, Any]]] = {}
    for node in nodes:
        if any(v in moves for v in node._inputs):
            links[node] = []
            for source, slope in _links(node, True):
                if isinstance(source, Value) and (isinstance(slope, Value) or slope):
                    gate = 1.0  # nonzero unless the slope is 0 all around this point
                    if isinstance(slope, Value) and node._rule in _KINKED | _PRODUCTS:
                        gate = total([1.0, slope != 0, 1.0, moves.get(slope, 0.0)])
                    links[node].append((source, slope, gate))
            moves[node] = total(
                [x for v, _, gate in links[node] for x in (gate, moves.get(v, 0.0))]
            )
    heard: dict[Value, Terms] = defaultdict(list, {root: [1.0, 1.0]})
    beyond: dict[Value, Terms] = defaultdict(list)  # heard by way of an infinite slope
    for node in reversed(links):
        live, past = total(heard.pop(node, [])), total(beyond.pop(node, []))
        for source, slope, gate in links[node]:
            heard[source] += gate, live
            if isinstance(past, Value) or past:
                beyond[source] += gate, past
            if node in steep and source in moves:
                beyond[source] += ops.eq(ops.lt(abs(slope), math.inf), 0.0), live
    reached = {v: ops.ne(total(terms), 0.0) for v, terms in beyond.items()}
    level = ops.chain(*reached.values(), *reached, 0.0)
    zero = level - ops.detach(level)  # it moves with all that lies beyond
    doubts = [
        reached.get(x, 0.0) * ops.lt(abs(s), math.inf) for x, s in zip(xs, slopes, strict=True)
    ]
    pairs = zip(doubts, slopes, strict=True)
    return [ops.chain(ops.where(doubt, math.nan, 0.0), zero, slope) for doubt, slope in pairs]


def _flat(x: Any, what: str) -> tuple[list[Any], tuple[int, ...]]:
    """Values and floats in a flat list, and the shape that they came in."""
    if isinstance(x, Value):
        return [x], ()
    array = np.array(x, dtype=object)
    try:
        return [v if isinstance(v, Value) else ops.number(v) for v in array.flat], array.shape
    except TypeError as error:
        raise TypeError(f"{what} must be a number or a sequence of numbers: {error}") from None


def _shaped(items: Sequence[Any], shape: tuple[int, ...], as_graph: bool) -> Any:
    items = [v if isinstance(v, Value) else Value(v) for v in items] if as_graph else plain(items)
    return np.array(items, object if as_graph else float).reshape(shape) if shape else items[0]


def _differentiate(
    f: Callable[..., Any], x: Any, args: Any, kwargs: Any, scalar: bool
) -> tuple[Any, Any]:
    """f(x) and its slopes: numbers, or Values if an enclosing derivative or trace needs them."""
    given, shape = _flat(x, "the first argument")
    if len(shape) > 1:
        raise ValueError(f"the first argument must be a number or 1-D, got shape {shape}")
    # New nodes even for Values, so that f's other uses of the same Value are not counted.
    xs = [v * 1.0 if isinstance(v, Value) else Value(v) for v in given]
    since = xs[0]._birth if xs else 0
    with differentiating(since):
        argument = list(xs) if isinstance(x, (list, tuple)) else _shaped(xs, shape, True)
        outputs, out_shape = _flat(f(argument, *args, **kwargs), "the function's result")
    if scalar and len(outputs) != 1:
        raise ValueError(
            f"a gradient needs a function with one output, got {len(outputs)}; use jacobian"
        )
    roots = [output for output in outputs if isinstance(output, Value)]
    _refuse_bypass(given, xs, roots, bool(shape))
    as_graph = _nested.get() or is_tracing() or _holds_values((given, args, [*kwargs.values()]))
    as_graph = as_graph or _uses_older(roots, since)
    if len(xs) < len(roots):  # such as many residuals of a few constants
        rows = pushforward(roots, xs, as_graph, since)
    else:
        passes = ((root, pullback(root, xs, 1.0, as_graph, since)) for root in roots)
        rows = {root: {v: total(terms[v]) for v in xs if v in terms} for root, terms in passes}
    slopes = []
    for output in outputs:
        row = [rows.get(output, {}).get(v, 0.0) for v in xs]
        if xs and isinstance(output, Value) and (_nested.get() or (as_graph and not is_tracing())):
            row = _owning_up(output, xs, row)
        slopes += row
    out_shape = () if scalar else out_shape
    return _shaped(outputs, out_shape, as_graph), _shaped(slopes, out_shape + shape, as_graph)


def _uses_older(roots: list[Value], since: int) -> bool:
    """Whether any Value born before `since` went into the roots."""
    inputs = (v for node in history(*roots, since=since) for v in (node, *node._inputs))
    return any(type(v) is not float and v._birth < since for v in inputs)


def _refuse_bypass(given: list[Any], xs: list[Value], roots: list[Value], several: bool) -> None:
    """f gets copies of the Values given. If it uses the originals, their slopes would be missed."""
    leaves = (v for v in given if isinstance(v, Value) and not (v._inputs or isinstance(v, Given)))
    own = {v for v in leaves if v._birth < _start.get()}
    if not own:
        return
    nodes, copies = history(*roots), set(xs)
    direct = {v for node in nodes if node not in copies for v in node._inputs}.union(roots)
    if not own.isdisjoint(direct) and (several or copies.isdisjoint(nodes)):
        raise ValueError(
            "the function uses these Values directly, as a model uses its parameters, and not "
            "only through its argument. For their gradient, call backward() on its result and "
            "read each .grad. For the slope by the argument alone, pass their .data"
        )


def _holds_values(x: Any) -> bool:
    if isinstance(x, (list, tuple)) or (isinstance(x, np.ndarray) and x.dtype == object):
        return any(map(_holds_values, x))
    return isinstance(x, Value)


# Partials of these three can be pickled, which closures cannot.


def _value_and_grad(f: Callable[..., Any], x: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _differentiate(f, x, args, kwargs, scalar=True)


def _grad(f: Callable[..., Any], x: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _differentiate(f, x, args, kwargs, scalar=True)[1]


def _jacobian(f: Callable[..., Any], x: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _differentiate(f, x, args, kwargs, scalar=False)[1]


def value_and_grad(f: Callable[..., Any]) -> Callable[..., tuple[Any, Any]]:
    """A function that gives f's value and its gradient, from one pass through f.

    >>> value_and_grad(lambda p: p[0] * p[1])([2, 3])
    (6.0, array([3., 2.]))
    """
    return partial(_value_and_grad, f)


def grad(f: Callable[..., Any]) -> Callable[..., Any]:
    """A function that gives the slope of f by its first argument, a number or a 1-D sequence.

    The result is a float or an array. It is made of Values if an argument holds any or f uses
    any from outside, such as a model's weights; `jit(grad(f))` gives numbers even then. It can
    be differentiated again, and every `.grad` is left alone.
    """
    return partial(_grad, f)


def jacobian(f: Callable[..., Any]) -> Callable[..., Any]:
    """A function that gives every slope of f, with one row per output and one column per input.

    >>> jacobian(lambda p: [p[0] * p[1], p[0]])([2, 3]).tolist()
    [[3.0, 2.0], [1.0, 0.0]]
    """
    return partial(_jacobian, f)


def hessian(f: Callable[..., Any]) -> Callable[..., Any]:
    """A function that gives the second derivatives of f, as a square array or one float."""
    return jacobian(grad(f))
