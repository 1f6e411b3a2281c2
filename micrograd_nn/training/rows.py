"""Run a function of one row on many rows: in machine code, for as long as plain Python agrees.

>>> model_outputs(lambda x: x[0] * x[1], np.array([[1.0, 2.0], [3.0, 4.0]]), compiled=True).tolist()
[[2.0], [12.0]]
"""

from collections.abc import Callable, Hashable, Iterable
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from ..compiler import Mapper, Recent, vmap
from ..compiler.frontend.checks import MISMATCH, SpotChecks, agree, is_debugging
from ..core.origin import warn
from ..core.reals import NUMBERS
from ..engine import Value, history
from ..graph import view
from ..graph.tape import InputValue, TraceError, is_tracing
from ..module import modules
from .data import Table
from .dropout import dropping, is_dropping
from .shapes import Shaped, flat
from .traced import as_number

RowFunction = Callable[[list[Value]], list[Any]]

_PACKAGE = __name__.partition(".")[0]
_SPARE_SECONDS = 0.5  # how much more than plain Python the repeated traces of one model may cost


def warn_slow(reason: object) -> None:
    warn(
        f"{reason} Running on plain Values, which is right but slow; "
        "pass compiled=False to choose that without this message."
    )


def may_hit_breakpoint(model: Any, functions: Iterable[Any] = ()) -> bool:
    """Whether a debugger is attached, and code of the user's own would run."""
    if not is_debugging():
        return False
    parts = [model, *functions, *modules(model)]
    parts += [getattr(part, "activation", "") for part in parts]
    homes = (getattr(x, "__module__", "") for x in parts if not isinstance(x, str))
    return not all(str(home).startswith(f"{_PACKAGE}.") for home in homes)


def outputs_of(model: Callable[..., Any], row: list[Value], **options: bool) -> list[Any]:
    result = flat(model(row)) if isinstance(model, Shaped) else model(row, **options)
    outputs = list(result) if isinstance(result, (list, tuple, np.ndarray)) else [result]
    if not (outputs and all(isinstance(x, (Value, *NUMBERS)) for x in outputs)):
        raise TypeError(f"a model must return a Value or a flat list of them, got {result!r:.80}")
    return outputs


def _as_values(row: Any) -> list[Value]:
    return list(map(Value if is_tracing() else InputValue, row.tolist()))


def probe(model: Callable[..., Any], X: Table) -> list[Any]:
    """The outputs on the first row. It also gives layers that wait for a width their weights."""
    try:
        with np.errstate(all="ignore"), dropping(False):
            return outputs_of(model, _as_values(np.zeros(X.shape[1]) if is_tracing() else X[0]))
    except (IndexError, ValueError) as error:
        hint = "; one row is written [[a, b, ...]]" * (X.shape[1] == 1 < len(X))
        raise ValueError(
            f"the model cannot run on X, which has {len(X)} rows and {X.shape[1]} columns: "
            f"{error}{hint}"
        ) from error


def each_row(function: RowFunction, *tables: Table) -> Table:
    """The function's results for the rows of the tables side by side, on plain Values.

    Inside a trace they are Values that pass no gradient, and so follow the weights as they move.
    """
    if is_tracing():
        return vmap(lambda *parts: list(map(as_number, function(_joined(parts)))))(*tables)  # type: ignore[no-any-return]
    return np.array([view.plain(function(_as_values(row))) for row in np.hstack(tables)], float)


def _joined(parts: Iterable[Any]) -> list[Value]:
    return [x for part in parts for x in _as_values(part)]


class _Code(NamedTuple):
    work: Any = None  # while this stays equal, so does the function
    function: RowFunction | None = None  # which keeps the ids in `work` from being reused
    mapper: Mapper | None = None
    is_dropped: bool = False


class Runner:
    """Keeps the machine code for one piece of work, traces it again if stale, and checks it.

    Threads may share it for different work, so each call keeps hold of the mapper that it got.
    """

    def __init__(self) -> None:
        self._code, self._checks = _Code(), SpotChecks()
        self._credit, self._seconds_per_row = _SPARE_SECONDS, 0.0  # the latter in plain Python

    def cached(self, work: Any, may_be_stale: bool = True) -> Mapper | None:
        if not ((code := self._code).mapper and work == code.work):
            return None
        return None if may_be_stale and not code.mapper.trace.holds() else code.mapper

    def compile(self, function: RowFunction, work: Any, *tables: Table) -> Mapper | None:
        """Trace the function, unless that has stopped paying or its machine code was wrong."""
        last, began, mapper = self._code, perf_counter(), None
        is_repeat, last_trace = work == last.work, last.mapper.trace if last.mapper else None
        self._credit += self._seconds_per_row * len(tables[0])
        if (is_repeat and last.is_dropped) or self._credit < 0:
            return None
        try:
            mapper = Mapper(function, *tables, last=last_trace)
            if last_trace and mapper.trace.matches(last_trace):
                is_repeat = True
            else:
                self._checks = SpotChecks()
        except TraceError as reason:
            warn_slow(reason)
        self._code = _Code(work, function, mapper)
        self._credit -= (perf_counter() - began) * is_repeat
        return mapper

    def run(self, mapper: Mapper | None, function: RowFunction, *tables: Table) -> Table:
        began = perf_counter()
        if mapper:
            results = mapper(*tables)
            self._checks.saved += perf_counter() - began
            if not self._checks.is_due() or self._passes(function, tables, results):
                return results
            self._code = self._code._replace(mapper=None, is_dropped=True)
            warn(MISMATCH)
        results = each_row(function, *tables)
        self._seconds_per_row = (perf_counter() - began) / len(results)
        return results

    def _passes(self, function: RowFunction, tables: tuple[Table, ...], results: Table) -> bool:
        """Check the first row that gave inf or nan, one that varies, and the last."""
        began, count = perf_counter(), len(results)
        unusual = int(np.isfinite(results).all(axis=1).argmin())
        chosen = sorted({unusual, (count // 2 + 7919 * self._checks.count) % count, count - 1})
        with np.errstate(all="ignore"):
            graphs = [function(_joined(table[i] for table in tables)) for i in chosen]
        self._seconds_per_row = (perf_counter() - began) / len(chosen)
        passed = all(map(_agree, results[chosen], graphs))
        self._checks.record(perf_counter() - began)
        return passed


def _agree(found: Table, outputs: list[Any]) -> bool:
    if agree(found, expected := view.plain(outputs)):
        return True
    sizes = np.abs(view.plain(history(*(x for x in outputs if isinstance(x, Value)))))
    return agree(found, expected, scale=sizes[np.isfinite(sizes)].max(initial=0.0))


_runners: Recent[Runner] = Recent(8)


def runner_for(model: Any, purpose: Hashable) -> Runner:
    """A function that is made anew for each call, as a lambda is, goes by its code."""
    key = id(getattr(model, "__code__", model)), purpose
    return _runners.get(key) or _runners.put(key, Runner())


def model_outputs(model: Callable[..., Any], X: Table, compiled: bool) -> Table:
    """The model's outputs for each row. Even inside a training row, nothing is dropped."""
    if is_dropping():
        with dropping(False):
            return model_outputs(model, X, compiled)
    function = partial(outputs_of, model)
    if not compiled or is_tracing() or may_hit_breakpoint(model):
        probe(model, X)
        return each_row(function, X)
    runner = runner_for(model, X.shape[1])
    if not (mapper := runner.cached(id(model))):
        probe(model, X)
        mapper = runner.compile(function, id(model), X)
    return runner.run(mapper, function, X)
