"""Give the learner's existing functions rewritten code when they are first called, and undo that.

>>> Functions(recorder=None).rewrite(print)
False
"""

import ast
import linecache
import warnings
from functools import cache, partial
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType
from typing import Any

from ...core.origin import is_library, source_name
from .source import Site, Source, functions_in


class Functions:
    """`sites` has the sites of all the rewritten code."""

    def __init__(self, recorder: object) -> None:
        self.recorder, self.text = recorder, cache(ast.unparse)
        self.sites: list[Site] = []
        self._files: dict[str, list[CodeType]] = {}
        self._originals: dict[FunctionType, CodeType] = {}
        self._classes: dict[type, bool] = {}

    def compiled(self, title: str, text: str, filename: str) -> CodeType:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # such as of an invalid escape in a string
            code = Source(title, text, self.sites).compiled(filename, self.recorder)
        self._files[filename] = list(functions_in(code))
        return code

    def rewrite(self, x: Any) -> bool:
        """Whether this function, class or callable object is the learner's own."""
        if isinstance(x, MethodType):
            self._rewrite_class(x.__self__ if isinstance(x.__self__, type) else type(x.__self__))
        if isinstance(x, (MethodType, staticmethod, classmethod)):
            return self.rewrite(x.__func__)
        if isinstance(x, (property, partial)):
            return self.rewrite(x.fget if isinstance(x, property) else x.func)
        if not isinstance(x, FunctionType):
            return self._rewrite_class(x if isinstance(x, type) else type(x))
        code = x.__code__
        if is_library(code.co_filename):
            return False
        if x not in self._originals:
            self._originals[x] = code
            x.__code__ = self._twin(code, x.__globals__)
        return True

    def _rewrite_class(self, of: type) -> bool:
        if of not in self._classes:
            members = (x for base in of.__mro__ for x in vars(base).values())
            kinds = (FunctionType, staticmethod, classmethod, property)
            self._classes[of] = sum(self.rewrite(x) for x in members if isinstance(x, kinds)) > 0
        return self._classes[of]

    def _twin(self, code: CodeType, scope: dict[str, Any]) -> CodeType:
        filename = code.co_filename
        if filename not in self._files:
            try:
                text = "".join(linecache.getlines(filename, scope))
                self.compiled(PurePath(source_name(filename)).name, text, filename)
            except SyntaxError:
                self._files[filename] = []
        twins = [each for each in self._files[filename] if _outline(each) == _outline(code)]
        return twins[0] if len(twins) == 1 else code

    def restore(self) -> None:
        for function, code in self._originals.items():
            function.__code__ = code
        self._originals, self._classes = {}, {}


def _outline(code: CodeType) -> tuple[Any, ...]:
    """What rewriting leaves the same. Two lambdas on one line differ in where they end."""
    ends = ((line or 0, column or 0) for _, line, _, column in code.co_positions())
    end = max(ends) if code.co_name == "<lambda>" else None
    return code.co_name, code.co_firstlineno, code.co_freevars, end
