"""Derivatives of functions, to any order.

Each runs the function on Values and then goes through its graph as `backward` does. Run on Values
and not numbers, the rules build the derivative as one more graph, which can be differentiated.

>>> grad(lambda x: x**3)(2.0), grad(grad(lambda x: x**3))(2.0)
(12.0, 12.0)
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from operator import index
from typing import Any

import numpy as np

from ..arrays.advice import with_advice
from ..arrays.array import reserve, values_in
from ..core import containers
from ..core.clock import began, listener
from ..core.tracebacks import filtered
from ..engine import Value, history
from ..graph import view, walks
from ..graph.tape import InputValue, is_tracing
from .arguments import Blocks, shaped
from .derivatives import pullback, pushforward, total
from .steep import with_nans

Function = Callable[..., Any]
Positions = int | Sequence[int]


def grad(f: Function, argnums: Positions = 0, has_aux: bool = False) -> Function:
    """A function that gives the gradient of f with respect to its argument at `argnums`.

    Several `argnums` give a tuple of gradients.
    An argument is a number, an array, or lists, tuples and dicts of them, and its gradient has
    the same form, except that a flat sequence gives an array. With `has_aux`, f returns
    `(result, extra)` and you get `(gradient, extra)`. Every `.grad` is left alone.

    The derivatives are floats, or Values if an argument holds any or f uses any from outside, such
    as a model's weights. `jit(grad(f))` gives floats even then.

    >>> grad(lambda w, x: w * x**2, argnums=1)(5.0, 3.0)
    30.0
    """
    return partial(_differentiate, _checked(f), _positions(argnums), has_aux, "grad")


def value_and_grad(f: Function, argnums: Positions = 0, has_aux: bool = False) -> Function:
    """A function that gives what f returns and its gradient, from one pass through f.

    The arguments are those of `grad`.

    >>> value_and_grad(lambda p: p[0] * p[1])([2, 3])
    (6.0, array([3., 2.]))
    """
    return partial(_differentiate, _checked(f), _positions(argnums), has_aux, "both")


def jacobian(f: Function, argnums: Positions = 0, has_aux: bool = False) -> Function:
    """A function that gives every derivative of f, in the output's shape and then the input's.

    The arguments are those of `grad`.

    >>> jacobian(lambda p: [p[0] * p[1], p[0]])([2, 3]).tolist()
    [[3.0, 2.0], [1.0, 0.0]]
    """
    return partial(_differentiate, _checked(f), _positions(argnums), has_aux, "jacobian")


def hessian(f: Function, argnums: Positions = 0, has_aux: bool = False) -> Function:
    """A function that gives the second derivatives of f: the Jacobian of its gradient.

    The arguments are those of `grad`.

    >>> hessian(lambda p: p[0] ** 2 * p[1])([2, 3]).tolist()
    [[6.0, 4.0], [4.0, 0.0]]
    """
    return jacobian(grad(f, argnums, has_aux), argnums, has_aux)


def _checked(f: Function) -> Function:
    if not callable(f):
        raise TypeError(f"a derivative needs a function, got {f!r:.60}")
    return f


def _positions(argnums: Any) -> int | tuple[int, ...]:
    return tuple(map(index, argnums)) if isinstance(argnums, (list, tuple)) else index(argnums)


_nested = ContextVar("nested", default=False)
is_differentiating = _nested.get


@contextmanager
def differentiating(since: float = math.inf) -> Iterator[None]:
    """What runs in here will be differentiated, so its own derivatives must be graphs."""
    token, start = _nested.set(True), began.set(min(since, began.get()))
    try:
        yield
    finally:
        _nested.reset(token)
        began.reset(start)


@filtered
def _differentiate(
    f: Function, argnums: Any, has_aux: bool, wanted: str, /, *args: Any, **kwargs: Any
) -> Any:
    """A partial of this can be pickled, which a closure cannot."""
    keeps_arrays = getattr(tape := listener(), "keeps_arrays", False)
    if keeps_arrays and (wanted == "jacobian" or _nested.get()):  # these go element by element
        tape.unroll()
    several = isinstance(argnums, tuple)
    positions = _resolved(argnums if several else (argnums,), len(args))
    given = Blocks([args[i] for i in positions], "the argument to differentiate")
    # New nodes even for Values, so that f's other uses of the same Value are not counted.
    xs = [v * 1.0 if isinstance(v, Value) else Value(v) for v in given.items]
    if tape := listener():
        tape.barrier = len(tape.nodes)
    if hasattr(tape, "declare"):  # the gradient of plain numbers is plain, traced or constant
        tape.declare([x for x in xs if not view.op(x)], [np.float64])
    since = view.created(xs[0] if xs else Value(0.0))
    own = dict(zip(positions, given.rebuilt(xs, True, as_given=True), strict=True))
    with differentiating(since), with_advice():
        result = f(*(own.get(i, x) for i, x in enumerate(args)), **kwargs)
    if has_aux:
        if not isinstance(result, (tuple, list)) or len(result) != 2:
            raise TypeError("with has_aux=True, the function must return a pair (result, extra)")
        result, extra = result
    if keeps_arrays and isinstance(result, np.ndarray):
        result = result.item()
    by_row = result if hasattr(result, "_map_cells") else None  # what vmap gives under jit
    nested = several or not given.is_one_block
    outputs = Blocks([result if by_row is None else by_row.cell], "the function's result", nested)
    if wanted != "jacobian" and (len(outputs.items) != 1 or by_row is not None):
        count = len(outputs.items) if by_row is None else by_row.size
        raise ValueError(
            f"a gradient needs a function with one output, got {count}; use jacobian, or has_aux"
        )
    reserve(len(outputs.items) * len(xs))
    roots = [output for output in outputs.items if isinstance(output, Value)]
    _refuse_bypass(given.items, xs, roots)
    as_graph = _nested.get() or is_tracing() or _uses_older(roots, since)
    as_graph = as_graph or bool(values_in((args, kwargs)))
    rows = _derivatives(outputs.items, xs, as_graph, since)

    def by_each(rows: Sequence[Sequence[Any]], shape: tuple[int, ...]) -> Any:
        derivatives = given.stacked(rows, shape, as_graph)
        if by_row is not None:
            derivatives = containers.mapped(by_row.like, derivatives)
        return tuple(derivatives) if several else derivatives[0]

    if wanted == "jacobian":
        (derivatives,) = outputs.mapped(lambda block: by_each(rows[block.span], block.shape))
    else:
        derivatives = by_each(rows, ())
    if has_aux and not as_graph and not _uses_older(values_in(extra), since):
        extra = containers.mapped(_without_values, extra)
    if wanted == "both":
        value = shaped(outputs.items, (), as_graph)
        return ((value, extra) if has_aux else value), derivatives
    return (derivatives, extra) if has_aux else derivatives


def _resolved(positions: Sequence[int], count: int) -> list[int]:
    found = [i % count for i in positions if -count <= i < count]
    if not positions or len(set(found)) < len(positions):
        raise TypeError(
            f"argnums must name different positional arguments, got {list(positions)} of {count}"
        )
    return found


def _derivatives(outputs: list[Any], xs: list[Value], as_graph: bool, since: int) -> list[Any]:
    """A row for each output, with its derivative with respect to each of xs."""
    roots = [output for output in outputs if isinstance(output, Value)]
    if len(xs) < len(roots):  # such as many residuals of a few constants
        found = pushforward(roots, xs, as_graph, since)
    else:
        found = {root: _gradient(root, xs, as_graph, since) for root in roots}
    differentiated_again = _nested.get() or (as_graph and not is_tracing())
    rows: list[Any] = []
    for output in outputs:
        derivatives = found.get(output, {})
        row = [derivatives.get(v, 0.0) for v in xs]
        rows.append(with_nans(output, xs, row) if derivatives and differentiated_again else row)
    return rows


def _gradient(root: Value, xs: list[Value], as_graph: bool, since: int) -> dict[Value, Any]:
    if as_graph or any(map(view.is_hand_made, nodes := history(root))):
        return {v: total(terms) for v, terms in pullback(root, xs, 1.0, as_graph, since).items()}
    found = walks.gradients(nodes)  # all of them are this call's own, so `backward` will do
    return {v: found[v] for v in xs if v in found}


def _without_values(x: Any) -> Any:
    if not values_in(x):
        return x
    block = Blocks([x], "the extra result")
    return block.rebuilt(block.items, False)[0]


def _uses_older(roots: list[Value], since: int) -> bool:
    """Whether any Value created before `since` went into the roots."""
    nodes = walks.upstream(roots, lambda v: view.sources(v) if view.created(v) >= since else ())
    return min(map(view.created, nodes), default=since) < since


def _refuse_bypass(given: list[Any], xs: list[Value], roots: list[Value]) -> None:
    """f gets copies of the Values given. The gradients of the originals would be missed."""
    values = (v for v in given if isinstance(v, Value) and not isinstance(v, InputValue))
    if not (own := {v for v in values if not view.op(v) and view.created(v) < began.get()}):
        return
    copies = set(xs)
    used = walks.upstream(roots, lambda v: () if v in copies else view.sources(v))
    if not own.isdisjoint(used) and (len(xs) > 1 or copies.isdisjoint(used)):
        raise ValueError(
            "the function uses these Values directly, as a model uses its parameters, and not "
            "only through its argument. For their gradient, call backward() on its result and "
            "read each .grad. For the gradient of the argument alone, pass their .data"
        )
