"""The forward and backward passes as the Python that a learner would write by hand."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

from .. import ops, special
from ..core.safe import quietly
from ..core.tracebacks import filtered
from ..engine import Value
from ..graph import view, walks
from ..graph.tape import TraceError, require_rule
from .folding import by_name, operands
from .names import history_of, names
from .python import LINK, Python, as_written
from .rules import local_terms
from .runtime import preamble
from .terms import Call, Term, arguments, product
from .text import CHOICE, SUM

MOST_INLINE = 9  # the size of an unnamed expression that needs no variable
WIDTH = 90


class Source(str):
    """Text that a notebook or a prompt shows as it would print, and not on one line in quotes."""

    def __repr__(self) -> str:
        return str(self)


@filtered
def to_python(e: Value) -> str:
    """Write the source of `forward_backward(...)`, which returns `e` and its gradients in a dict.

    Each named leaf (see `label`) is an argument. The code needs only the standard library, and is
    right at any inputs. Unnamed leaves, results of `detach()` and the side that a Python `if` took
    stay as they were recorded.

    >>> w = Value(3.0, label="w")
    >>> "dedw = 2 - 2*w" in to_python(2 * w - w * w)
    True
    """
    nodes = history_of(e, "to_python")
    for node in nodes:
        require_rule(node, "to_python")
        if view.op(node) in (special.custom, special.given):
            raise TraceError(
                "to_python cannot write out a Value(data, children, local_gradients), which holds "
                "only numbers and no formula. Use mn's own functions, or mn.primitive"
            )
    with quietly():
        return Source(Writer(nodes).source())


class Writer:
    """Decides which nodes get a variable, and writes one statement each way for each of them."""

    def __init__(self, nodes: list[Value]) -> None:
        self.nodes, self.root, self.name, self.python = nodes, nodes[-1], names(nodes), Python()
        uses = Counter(x for node in nodes for x in view.inputs(node))
        labelled = {node for node in nodes if node.label}
        shared = {node for node in nodes if uses[node] > 1 and view.inputs(node)}
        wanted = {*labelled, *shared, *filter(_is_frozen, nodes), self.root}
        kept = list(filter(by_name(nodes, wanted, MOST_INLINE).__contains__, nodes))
        self.live = walks.downstream(nodes, labelled, view.differentiable)
        # The arguments choose first, so that a leaf called `exp` keeps its name.
        kept.sort(key=lambda x: (not _is_argument(x), not self.name[x].isidentifier()))
        self.variable = {node: self.python.identifier(self.name[node]) for node in kept}
        self.python.taken.add("forward_backward")
        self.gradient = {
            node: self.python.identifier(f"d{self.variable[self.root]}d{name}")
            for node, name in self.variable.items()
        }

    def source(self) -> str:
        numbers, given = view.recorded(self.nodes), []
        for node in filter(_is_argument, self.nodes):
            number = numbers[node]
            default = repr(number) if math.isfinite(number) else self.python.write(number)
            given.append(f"{self.variable[node]}={default}")
        head = ", ".join(given)
        if len(head) > 70:
            head = "".join(f"\n    {each}," for each in given) + "\n"
        top = self.name[self.root]
        results = {top: self.variable[self.root]}
        results |= {f"d{top}d{self.name[x]}": self.gradient[x] for x in self.nodes if x.label}
        body = ["# Forward", *self.forward(), "", "# Backward", *self.backward(), "", "return {"]
        body += [*(f"    {key!r}: {name}," for key, name in results.items()), "}"]
        function = "\n".join([f"def forward_backward({head}):", *(x and f"    {x}" for x in body)])
        return "\n\n\n".join([*preamble(self.python.sources), function])

    def forward(self) -> Iterator[str]:
        for node in self.nodes:
            if node in self.variable and not _is_argument(node):
                term = self.definition(node)
                wide = view.is_dot(node) and arguments(term, ops.add)
                remark = "  # detached, so fixed at the number it had" * _is_frozen(node)
                for line in self.assign(self.variable[node], list(wide or [term])):
                    yield line + remark

    def assign(self, name: str, terms: list[Term]) -> Iterator[str]:
        """A sum, continued with `+=` when it grows long."""
        line = f"{name} = {self.python.write(terms[0], SUM if terms[1:] else CHOICE)}"
        for term in terms[1:]:
            addend = self.python.addend(term)
            if len(line + addend) > WIDTH:
                yield line
                line = f"{name} += {self.python.write(term, SUM)}"
            else:
                line += addend
        yield line

    def inputs(self, node: Value) -> list[Term]:
        return operands(node, self.term, self.variable)

    def term(self, node: Value) -> Term:
        """Tidying stops at a `detach`, so both passes work with the same numbers."""
        return self.variable.get(node) or Call(ops.detach, (self.definition(node),))

    def definition(self, node: Value) -> Term:
        op = view.op(node)
        return as_written(op, *self.inputs(node)) if op else view.data(node)

    def backward(self) -> list[str]:
        lines: list[str] = []

        def total(node: Value, parts: list[tuple[Any, Any]]) -> list[Term] | None:
            """Write the node's gradient down, and give the factors that stand for it."""
            if node is self.root:
                lines.extend([f"{self.gradient[node]} = 1"] if node.label else [])
                return []
            if parts or node.label:
                terms = [_link([*upstream, *derivatives]) for derivatives, upstream in parts]
                lines.extend(self.assign(self.gradient[node], _collected(terms)))
            return [self.gradient[node]] if parts else None

        stops = [node for node in self.nodes if node in self.variable]
        list(walks.walk_back(stops, [], lambda node: self.routes(node, []), total))
        if not self.live:
            lines.append("# Only named nodes get a gradient here: see mn.label")
        return lines

    def routes(self, node: Value, factors: list[Term]) -> Iterator[tuple[Value, list[Term]]]:
        """The factors on each way down from a node to the next ones that have variables."""
        if not view.op(node) or node not in self.live:
            return
        derivatives = local_terms(node, self.term(node), self.inputs(node), everywhere=True)
        for source, derivative in zip(view.inputs(node), derivatives, strict=True):
            if source in self.live and derivative != 0.0:
                if source in self.variable:
                    yield source, [*factors, derivative]
                else:
                    yield from self.routes(source, [*factors, derivative])


def _is_argument(node: Value) -> bool:
    return bool(node.label) and not view.inputs(node)


def _is_frozen(node: Value) -> bool:
    return not view.inputs(node) and view.name(node) == "detach"


def _link(factors: list[Term]) -> Term:
    """Ordinary numbers can join any factor. Two others need `chain`, in case of 0 * inf."""
    numbers = [x for x in factors if isinstance(x, float) and math.isfinite(x)]
    *first, last = [x for x in factors if x not in numbers] or [1.0]
    last = product([*numbers, last])
    return Call(LINK, (*first, last)) if first else last


def _collected(terms: list[Term]) -> list[Term]:
    """The terms of one gradient, with repeats merged unless they differ in sign: inf - inf."""
    return [product([float(n), term]) for term, n in Counter(terms).items()] or [0.0]
