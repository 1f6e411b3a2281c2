"""Rewrite a learner's source so that it reports each operation, and quote it back to her.

>>> source = Source("net.py", "z = w*x + b  # one neuron")
>>> print(ast.unparse(source.rewritten()).replace(repr(RECORDER), "R"))
z = R.assigned(0, R.operate(1, 'add', R.operate(2, 'mul', w, x), b))
>>> source.sites[2].mended(source.sites[2].operands[1:], "x - 1")
'z = w*(x - 1) + b'
"""

import ast
import copy
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from types import CodeType
from typing import Any

RECORDER = "\0recorder"  # a constant that stands for the recorder until the code is compiled
# fmt: off
OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.MatMult: "matmul",
    ast.Pow: "pow", ast.FloorDiv: "floordiv", ast.Mod: "mod", ast.BitAnd: "and_", ast.BitOr: "or_",
    ast.USub: "neg", ast.Invert: "invert",
    ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne",
}
# fmt: on
VARIABLES = (ast.Name, ast.Attribute, ast.Subscript)


@dataclass(eq=False, repr=False)
class Site:
    """An expression or assignment in the source, with the statement and the function around it."""

    source: "Source"
    tree: Any
    statement: Any
    scope: Any
    operands: list[Any]

    @property
    def line(self) -> tuple[str, int]:
        return self.source.title, self.statement.lineno

    @property
    def where(self) -> str:
        return f"{self.source.title}, line {self.statement.lineno}"

    def text(self, tree: Any = None) -> str:
        """The source of a part of the statement, or of all of it, on one line."""
        tree = tree or self.statement
        text = self.source.code[slice(*self.source.span(tree))].decode()
        return text if "\n" not in text else ast.unparse(tree).split("\n")[0]

    def mended(self, trees: list[Any], new: str) -> str:
        """The statement with these parts replaced, in parentheses only if they need them."""
        if self.source.is_made_up:
            return ""
        (start, end), code = self.source.span(self.statement), self.source.code
        cuts = [start, *(at for span in sorted(map(self.source.span, trees)) for at in span), end]
        kept = [code[a:b].decode() for a, b in zip(cuts[::2], cuts[1::2], strict=True)]
        try:
            tree: Any = ast.parse(new, mode="eval").body
            new = ast.unparse(tree).replace(".T.T", "")
            if trees == [self.statement]:  # which stores the new expression
                target = getattr(self.statement, "target", None) or self.statement.targets[0]
                if isinstance(tree, ast.BinOp) and ast.unparse(tree.left) == ast.unparse(target):
                    return ast.unparse(ast.AugAssign(target, tree.op, tree.right))
                return f"{self.text(target)} = {new}"
            bare, safe = new.join(kept), f"({new})".join(kept)
            best = bare if ast.dump(ast.parse(bare)) == ast.dump(ast.parse(safe)) else safe
        except SyntaxError:
            return ""
        return (ast.unparse(ast.parse(best)) if "\n" in best else best).replace(".T.T", "") * bool(
            trees
        )


class Source:
    """A file or a notebook's cell. `title` is what the report calls it."""

    def __init__(
        self, title: str, text: str, sites: list[Site] | None = None, is_made_up: bool = False
    ) -> None:
        self.is_made_up = is_made_up
        self.title, self.text, self.tree = title, text, ast.parse(text, title)
        self.sites = [] if sites is None else sites
        self.code = text.encode()  # a syntax tree counts columns in bytes
        self._starts = [0, *accumulate(map(len, self.code.splitlines(keepends=True)))]

    def span(self, tree: Any) -> tuple[int, int]:
        start = self._starts[tree.lineno - 1] + tree.col_offset
        return start, self._starts[tree.end_lineno - 1] + tree.end_col_offset

    def rewritten(self) -> Any:
        return ast.fix_missing_locations(_Rewriter(self).visit(self.tree))

    def compiled(self, filename: str, recorder: object) -> CodeType:
        def bound(x: Any) -> Any:
            if isinstance(x, CodeType):
                return x.replace(co_consts=tuple(map(bound, x.co_consts)))
            return recorder if isinstance(x, str) and x == RECORDER else x

        code: CodeType = bound(compile(self.rewritten(), filename, "exec", dont_inherit=True))
        return code


def functions_in(code: CodeType) -> Iterator[CodeType]:
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield each
            yield from functions_in(each)


class _Rewriter:
    """Builds a new tree, and leaves the original as it is for the sites to point into."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.scope: Any = source.tree
        self.statement: Any = None

    def visit(self, tree: Any) -> Any:
        if isinstance(tree, list):
            return [self.visit(each) for each in tree]
        if not isinstance(tree, ast.AST) or isinstance(tree, (ast.pattern, ast.arg)):
            return tree
        outer = self.statement, self.scope
        self.statement = tree if isinstance(tree, ast.stmt) else self.statement
        self.scope = tree if isinstance(tree, ast.FunctionDef) else self.scope
        new = getattr(self, f"on_{type(tree).__name__}", self.copy)(tree) or self.copy(tree)
        self.statement, self.scope = outer
        return ast.copy_location(new, tree)

    def copy(self, tree: Any) -> Any:
        fields = {name: self.visit(x) for name, x in ast.iter_fields(tree)}
        return type(tree)(
            **fields | {"annotation": tree.annotation} if "annotation" in fields else fields
        )

    def hook(self, name: str, tree: Any, operands: list[Any], *arguments: Any) -> ast.Call:
        """A call of the recorder's method, with the number of a new site and these arguments."""
        sites = self.source.sites
        sites.append(Site(self.source, tree, self.statement, self.scope, operands))
        number = ast.Constant(len(sites) - 1)
        given = [ast.Constant(x) if isinstance(x, str) else self.visit(x) for x in arguments]
        return ast.Call(_recorder(name), [number, *given], [])

    def operation(self, tree: Any, op: Any, *operands: Any) -> ast.Call | None:
        name = OPERATORS.get(type(op))
        return self.hook("operate", tree, [*operands], name, *operands) if name else None

    def on_BinOp(self, tree: ast.BinOp) -> Any:
        return self.operation(tree, tree.op, tree.left, tree.right)

    def on_UnaryOp(self, tree: ast.UnaryOp) -> Any:
        return self.operation(tree, tree.op, tree.operand)

    def on_Compare(self, tree: ast.Compare) -> Any:
        single = len(tree.ops) == 1
        return single and self.operation(tree, tree.ops[0], tree.left, *tree.comparators)

    def on_Constant(self, tree: ast.Constant) -> Any:
        # Floats are told apart by identity, and Python shares equal literals.
        return isinstance(tree.value, float) and ast.Call(_recorder("fresh"), [tree], [])

    def on_Attribute(self, tree: ast.Attribute) -> Any:
        wanted = tree.attr in ("T", "values") and isinstance(tree.ctx, ast.Load)
        return wanted and self.hook("attribute", tree, [tree.value], tree.value, tree.attr)

    def on_Subscript(self, tree: ast.Subscript) -> Any:
        holder = self.hook("holder", tree, [tree.value, tree.slice], tree.value)
        return ast.Subscript(holder, self.visit(tree.slice), tree.ctx)

    def on_Call(self, tree: ast.Call) -> Any:
        callee = self.hook("callee", tree, tree.args, tree.func)
        return ast.Call(callee, self.visit(tree.args), self.visit(tree.keywords))

    def on_Starred(self, tree: ast.Starred) -> Any:
        loaded = isinstance(tree.ctx, ast.Load)
        return loaded and ast.Starred(self.hook("items", tree, [], tree.value), tree.ctx)

    def on_comprehension(self, tree: ast.comprehension) -> Any:
        items = self.hook("items", tree.iter, [], tree.iter)
        return ast.comprehension(
            self.visit(tree.target), items, self.visit(tree.ifs), tree.is_async
        )

    def on_While(self, tree: Any) -> Any:
        new = self.copy(tree)
        new.body.insert(0, ast.Expr(self.hook("turn", tree, [])))
        return new

    def on_For(self, tree: ast.For) -> Any:
        new = self.on_While(tree)
        new.iter = self.hook("items", tree.iter, [], tree.iter)
        return new

    def on_Assign(self, tree: Any) -> Any:
        if tree.value is None:  # an annotation alone
            return tree
        value = self.hook("assigned", tree.value, [tree.value], tree.value)
        if isinstance(tree, ast.AnnAssign):
            return ast.AnnAssign(self.visit(tree.target), tree.annotation, value, tree.simple)
        return ast.Assign(self.visit(tree.targets), value)

    on_AnnAssign = on_Assign

    def on_Return(self, tree: ast.Return) -> Any:
        is_variable = isinstance(tree.value, ast.Name)
        return is_variable and ast.Return(
            self.hook("assigned", tree.value, [tree.value], tree.value)
        )

    def on_AugAssign(self, tree: ast.AugAssign) -> Any:
        target, operands = tree.target, [tree.target, tree.value]
        if not (name := OPERATORS.get(type(tree.op))):
            return None
        if isinstance(target, ast.Subscript):
            item = self.hook("item", tree, operands, name, target.value)
            ready = ast.Subscript(item, self.visit(target.slice), ast.Load())
            return ast.Expr(ast.Call(ready, [self.visit(tree.value)], []))
        if any(isinstance(x, ast.Call) for x in ast.walk(target)):  # it must not be called twice
            return None
        read = copy.copy(target)
        read.ctx = ast.Load()
        value = self.hook("in_place", tree, operands, name, read, tree.value)
        return ast.Assign([self.visit(target)], value)


def _recorder(name: str) -> ast.Attribute:
    return ast.Attribute(ast.Constant(RECORDER), name, ast.Load())
