"""The forward and backward passes as the Python that a learner would write by hand.

>>> w = Value(3.0, label="w")
>>> print(to_python(2 * w - w * w))
def forward_backward(w=3.0):
    # Forward
    e = 2*w - w*w
<BLANKLINE>
    # Backward
    dedw = 2 - 2*w
<BLANKLINE>
    return {
        'e': e,
        'dedw': dedw,
    }
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator

from .. import ops
from ..engine import Value
from ..tracing import require_rule
from .backward import recorded
from .code import LINK, Code, as_written
from .formulas import local_terms, passes_gradient, quietly
from .names import history_of, names
from .notation import CHOICE, SUM
from .runtime import preamble
from .terms import Call, Term, arguments, product

MOST_INLINE = 9  # the size of an unnamed expression that needs no variable
WIDTH = 90


def to_python(e: Value) -> str:
    """Source code for `forward_backward(...)`, which gives `e` and its gradients in a dict.

    There is one argument for each named leaf (see `label`), and its default is the recorded
    number; the keys are those of `gradients(e)`, and the name of `e`. The code needs only the
    standard library and holds at any inputs. What the graph did not record stays as it was:
    unnamed leaves, the result of `detach()`, and the side that a Python `if` took.
    """
    nodes = history_of(e, "to_python")
    for node in nodes:
        require_rule(node, "to_python")
    with quietly():
        return Writer(nodes).source()


class Writer:
    """Decides which nodes get a variable, and writes one statement each way for each of them."""

    def __init__(self, nodes: list[Value]) -> None:
        self.nodes, self.root, self.name, self.code = nodes, nodes[-1], names(nodes), Code()
        uses = Counter(x for node in nodes for x in node._inputs)
        size: dict[Value, int] = {}
        kept = []
        self.live: set[Value] = set()  # the nodes that lead back to a named one
        for node in nodes:
            size[node] = 1 + sum(size.get(x, 1) for x in node._inputs)
            needed = size[node] > MOST_INLINE or (node._inputs and uses[node] > 1)
            if needed or node.label or node is self.root or _is_frozen(node):
                kept.append(node)
                size[node] = 1
            if node.label or not self.live.isdisjoint(passes_gradient(node)):
                self.live.add(node)
        # The arguments choose first, so that a leaf called `exp` keeps its name.
        kept.sort(key=lambda x: (not _is_argument(x), not self.name[x].isidentifier()))
        self.variable = {node: self.code.identifier(self.name[node]) for node in kept}
        self.code.taken.add("forward_backward")
        self.gradient = {
            node: self.code.identifier(f"d{self.variable[self.root]}d{name}")
            for node, name in self.variable.items()
        }

    def source(self) -> str:
        numbers, given = recorded(self.nodes), []
        for node in filter(_is_argument, self.nodes):
            number = numbers[node]
            default = repr(number) if math.isfinite(number) else self.code.write(number)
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
        return "\n\n\n".join([*preamble(self.code.used), function])

    def forward(self) -> Iterator[str]:
        for node in self.nodes:
            if node in self.variable and not _is_argument(node):
                term = self.definition(node)
                wide = node._rule in (ops.dot, ops.chain) and arguments(term, ops.add)
                remark = "  # detached, so fixed at the number it had" * _is_frozen(node)
                for line in self.assign(self.variable[node], list(wide or [term])):
                    yield line + remark

    def assign(self, name: str, terms: list[Term]) -> Iterator[str]:
        """A sum, continued with `+=` when it grows long."""
        line = f"{name} = {self.code.write(terms[0], SUM if terms[1:] else CHOICE)}"
        for term in terms[1:]:
            addend = self.code.addend(term)
            if len(line + addend) > WIDTH:
                yield line
                line = f"{name} += {self.code.write(term, SUM)}"
            else:
                line += addend
        yield line

    def inputs(self, node: Value) -> list[Term]:
        return [
            self.term(x) if isinstance(x, Value) and (x._rule or x in self.variable) else number
            for x, number in zip(node._inputs, node._numbers, strict=True)
        ]

    def term(self, node: Value) -> Term:
        """Tidying stops at a `detach`, so both passes work with the same numbers."""
        return self.variable.get(node) or Call(ops.detach, (self.definition(node),))

    def definition(self, node: Value) -> Term:
        return as_written(node._rule, *self.inputs(node)) if node._rule else node._data

    def backward(self) -> Iterator[str]:
        arriving: dict[Value, list[Term]] = defaultdict(list, {self.root: [1.0]})
        for node in reversed(self.nodes):
            if node not in self.variable or node not in self.live:
                continue
            terms = arriving.pop(node, [])
            if terms or node.label:
                if node is not self.root or node.label:
                    yield from self.assign(self.gradient[node], _collected(terms))
                upstream: list[Term] = [self.gradient[node]] * (node is not self.root)
                for source, factors in self.routes(node, upstream) if terms else ():
                    arriving[source].append(_link(factors))

    def routes(self, node: Value, factors: list[Term]) -> Iterator[tuple[Value, list[Term]]]:
        """The factors on each way down from a node to the next ones that have variables."""
        if not node._rule:
            return
        slopes = local_terms(node, self.term(node), self.inputs(node), everywhere=True)
        for source, slope in zip(node._inputs, slopes, strict=True):
            if source in self.live and slope != 0.0:
                if source in self.variable:
                    yield source, [*factors, slope]
                else:
                    yield from self.routes(source, [*factors, slope])


def _is_argument(node: Value) -> bool:
    return bool(node.label) and not node._inputs


def _is_frozen(node: Value) -> bool:
    return not node._inputs and node._op == "detach"


def _link(factors: list[Term]) -> Term:
    """Ordinary numbers can join any factor. Two others need `chain`, in case of 0 * inf."""
    numbers = [x for x in factors if isinstance(x, float) and math.isfinite(x)]
    *first, last = [x for x in factors if x not in numbers] or [1.0]
    last = product([*numbers, last])
    return Call(LINK, (*first, last)) if first else last


def _collected(terms: list[Term]) -> list[Term]:
    """The terms of one gradient, with repeats merged unless they differ in sign: inf - inf."""
    return [product([float(n), term]) for term, n in Counter(terms).items()] or [0.0]
