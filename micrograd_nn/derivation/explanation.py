"""The chain rule for one gradient, set out as a teacher would write it."""

from bisect import bisect
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from functools import reduce
from itertools import accumulate, pairwise
from typing import NamedTuple

from .. import ops
from ..core.safe import quietly
from ..core.tracebacks import filtered
from ..engine import Value
from ..graph import view
from .folding import Routes
from .latex import Latex
from .names import history_of, labels_of
from .remarks import remarks
from .softmax import Textbook
from .terms import Call, Term, arguments, mapped, symbols, times
from .text import SUM, TOTAL, Sentence, Text, rounded, with_numbers

MOST_PATHS, MOST_FACTORS = 4, 12  # more paths, or longer ones, are given as one sum per node
MOST_LINES = 80  # of sums and their factors; past that, the middle is left out
MOST_USERS = 6  # of more terms in one sum, the rest are given as one number
MOST_DEFINITIONS = 8
WIDTH = 90


class Line(NamedTuple):
    """`left = right = number`. The factors of a sum are indented under it."""

    left: Term
    right: Term
    number: float | None
    indented: bool = False

    def sides(self) -> list[Term]:
        right = mapped(_legible, self.right) if symbols(self.right) else self.right
        if self.number is None or right == rounded(self.number):
            return [self.left, right]
        return [self.left, right, rounded(self.number)]


def _legible(term: Term) -> Term:
    """Constants that never end, such as the log(2) in the derivative of log2, cut to six digits."""
    return rounded(term) if isinstance(term, float) and rounded(term, 14) != term else term


@filtered
def explain(e: Value, wrt: Value | str) -> "Explanation":
    """Work through the chain rule for the derivative of `e` with respect to `wrt`.

    `wrt` is a Value or the name of one. Each named node (see `label`) gives one factor. Print the
    result, or use its `.value` and `.latex()`; a notebook typesets it. No `.grad` is changed.

    >>> w = Value(3.0, label="w")
    >>> a = w * w
    >>> a.label = "a"
    >>> explain((1 - a) ** 2, w)
    dedw = deda * dadw
      deda = -2*(1 - a) = 16
      dadw = 2*w        = 6
    dedw = 16*6 = 96
    """
    nodes = history_of(e, "explain")
    if isinstance(wrt, str):
        labels = labels_of(nodes)
        name = Textbook(nodes, {*labels, e}).names(labels)
        known = {name[node]: node for node in nodes}
        if wrt not in known:
            close = get_close_matches(wrt, known, 5, 0.5)
            hint = f"the closest are {close}" if close else "name them with mn.label(locals())"
            raise ValueError(f"the result does not come from any node named {wrt!r}; {hint}")
        wrt = known[wrt]
    if not isinstance(wrt, Value):
        raise TypeError(
            f"explain needs a Value, or the name of one, as its second argument; got "
            f"{type(wrt).__name__}: {wrt!r:.60}. Wrap the number in Value before the forward pass"
        )
    return Explanation(Routes(nodes, wrt))


class Explanation:
    """What `explain` gives. `.value` is the gradient; `str()` and `.latex()` show the working."""

    def __init__(self, routes: Routes) -> None:
        self.value = routes.gradient.get(routes.wrt, 0.0)
        with quietly():
            paths = _paths(routes)
            lines = list(_sums(routes) if paths is None else _products(routes, paths, self.value))
            said = remarks(routes)
            terms = [line.right for line in lines if isinstance(line, Line)]
            terms += [term for sentence in said for term in sentence.terms]
            self._lines = [*lines, *_definitions(routes, terms), *said]

    def __repr__(self) -> str:
        text, out = Text(), []
        inner = [line for line in self._lines if isinstance(line, Line) and line.indented]
        lefts = [len(text.write(line.left)) for line in inner]
        rights = [n for line in inner if (n := len(text.write(line.right))) <= WIDTH // 2]
        for line in self._lines:
            if isinstance(line, Sentence):
                out.append(text.sentence(line))
                continue
            left, right, *number = map(text.write, line.sides())
            if line.indented:
                left, right = "  " + left.ljust(max(lefts)), right.ljust(max(rights, default=0))
            elif len(left + right) > WIDTH:
                right = _stacked(line.right, text, "\n" + " " * len(left))
            out.append(" = ".join([left, right, *number]).rstrip())
        return "\n".join(out)

    def latex(self) -> str:
        """The working as LaTeX for math mode, with amsmath. Put it between `$$` or `\\[ \\]`."""
        latex, rows = Latex(), []
        for line in self._lines:
            if isinstance(line, Sentence):
                rows.append("&" + latex.sentence(line))
                continue
            left, *sides = map(latex.write, line.sides())
            if len(Text().write(line.right)) > WIDTH:
                sides[0] = _stacked(line.right, latex, " \\\\\n&" + r"\qquad" * (1 + line.indented))
            head = rf"&\qquad {left} = " if line.indented else f"{left} &= "
            rows.append(head + " = ".join(sides))
        return "\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}"

    def _repr_latex_(self) -> str:
        return f"$$\n{self.latex()}\n$$"


def _stacked(term: Term, notation: Text, new_line: str) -> str:
    """A sum with one term to a line."""
    first, *others = arguments(term, ops.add) or [term]
    return new_line.join([notation.write(first, SUM), *map(notation.addend, others)])


def _paths(routes: Routes) -> list[list[Value]] | None:
    """Each route from the root down to `wrt`, or None if there is too much to list."""
    done: list[list[Value]] = []
    pending = [[routes.root]] if routes.between else []
    while pending:
        path = pending.pop()
        if path[-1] is routes.wrt:
            done.append(path)
        pending += [[*path, source] for source in reversed(routes.links[path[-1]])]
        if len(done) + len(pending) > MOST_PATHS or len(path) > MOST_FACTORS + 1:
            return None
    return done


def _gradient(routes: Routes, node: Value) -> Term:
    return Call(TOTAL, (routes.name[routes.root], routes.name[node]))


def _factor(routes: Routes, user: Value, source: Value) -> Line:
    formula = routes.shortened(routes.formula(user, source))
    return Line(routes.symbol(user, source), formula, routes.links[user][source], indented=True)


def _sum_of_products(rows: Iterable[Iterable[Term]]) -> Term:
    def joined(op: ops.Op, parts: tuple[Term, ...]) -> Term:
        return Call(op, parts) if len(parts) > 1 else parts[0]

    return joined(ops.add, tuple(joined(ops.mul, tuple(row)) for row in rows))


def _products(routes: Routes, paths: list[list[Value]], value: float) -> Iterator[Line]:
    """One product for each path, then the factors, then the arithmetic."""
    goal = _gradient(routes, routes.wrt)
    links = [list(pairwise(path)) for path in paths]
    factors = {link: _factor(routes, *link) for path in links for link in path}
    if len(factors) < 2:
        yield Line(goal, next((line.right for line in factors.values()), value), value)
        return
    names = [[factors[link].left for link in path] for path in links]
    yield Line(goal, _sum_of_products(names), None)
    yield from factors.values()
    numbers = [[routes.links[user][source] for user, source in path] for path in links]
    if len(paths) > 1 or 0 in numbers[0]:
        numbers = [[reduce(times, path)] for path in numbers]
    passing = [path for path in numbers if path != [0]] or [[0.0]]
    shown = [[repr(x) for x in path if x != 1] or ["1"] for path in passing]
    exact = {text: float(text) for path in shown for text in path}
    yield Line(goal, with_numbers(_sum_of_products(shown), exact, digits=6), value)


def _sums(routes: Routes) -> Iterator[Line | Sentence]:
    """One sum for each stop, from the output backward: backpropagation itself."""
    stops = routes.stops[-2::-1]
    ends = list(accumulate(1 + min(len(routes.users[stop]), MOST_USERS) for stop in stops))
    hidden = range(bisect(ends, MOST_LINES // 3), bisect(ends, ends[-1] - MOST_LINES // 3))
    yield Sentence("Working back from {}, with one sum for each node:", (routes.name[routes.root],))
    for position, stop in enumerate(stops):
        if ends[-1] > MOST_LINES and position in hidden:
            if position == hidden.start:
                yield Sentence(f"... {len(hidden):,} more sums; explain any node to see its own.")
            continue
        goal, users, value = _gradient(routes, stop), routes.users[stop], routes.gradient[stop]
        if users == [routes.root]:
            yield Line(goal, _factor(routes, routes.root, stop).right, value)
            continue
        shown = users if len(users) <= MOST_USERS else users[: MOST_USERS - 1]
        factors = [_factor(routes, user, stop) for user in shown]
        rows: list[list[Term]] = [
            [factor.left] if user is routes.root else [_gradient(routes, user), factor.left]
            for user, factor in zip(shown, factors, strict=True)
        ]
        rest = users[len(shown) :]
        tail = rounded(sum(times(routes.gradient[x], routes.links[x][stop]) for x in rest))
        if tail:
            rows.append([tail])
        yield Line(goal, _sum_of_products(rows), value)
        yield from factors
        if rest:
            yield Sentence(f"({len(rest):,} more terms like these come to {{}}.)", (tail,))


def _definitions(routes: Routes, terms: list[Term]) -> Iterator[Line | Sentence]:
    """What the made-up names in these terms stand for."""
    made_up = {name: node for node, name in routes.name.items() if node not in routes.named}
    pending = list(dict.fromkeys(name for x in terms for name in symbols(x) if name in made_up))
    if pending:
        yield Sentence("where")
    for count, name in enumerate(pending):
        if count == MOST_DEFINITIONS:
            yield Sentence("... and so on. Label nodes to see your own names here.")
            return
        node = made_up[name]
        definition = routes.shortened(routes.definition(node))
        yield Line(name, definition, view.data(node), indented=True)
        pending += [each for each in symbols(definition) if each in made_up and each not in pending]
