"""Compiles a session's scripts."""

import ast
import asyncio
import builtins
import inspect
import json
import linecache
import math
import random
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

from pycodemode.wire import Fault


class Interrupted(BaseException):
    """Stops a script."""


def preload(imports: Sequence[str]) -> None:
    for name in imports:
        __import__(name)


@dataclass
class Script:
    filename: str
    faults: list[Fault] = field(default_factory=list)
    code: CodeType | None = None
    is_async: bool = False
    names: set[str] = field(default_factory=set)


class Language:
    def __init__(self, helpers: Mapping[str, object]) -> None:
        self.namespace: dict[str, Any] = {"__name__": "__main__", "__builtins__": {**vars(builtins), **helpers}}
        self.namespace.update(asyncio=asyncio, json=json, math=math, re=re)
        self._count = 0

    def compile(self, code: str) -> Script:
        self._count += 1
        filename = f"<script {self._count}>"
        linecache.cache[filename] = (len(code), None, code.splitlines(True), filename)
        try:
            tree = ast.parse(code, filename)
            if tree.body and isinstance(last := tree.body[-1], ast.Expr):
                tree.body[-1] = ast.copy_location(ast.Assign([ast.Name("__value__", ast.Store())], last.value), last)
            compiled = compile(ast.fix_missing_locations(tree), filename, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        except SyntaxError as error:
            return Script(filename, [Fault(error.lineno or 0, f"SyntaxError: {error.msg}")])
        return Script(filename, [], compiled, bool(compiled.co_flags & inspect.CO_COROUTINE), set(compiled.co_names))

    def take_value(self) -> object:
        return self.namespace.pop("__value__", None)

    def is_script_file(self, filename: str) -> bool:
        return filename.startswith("<script ")

    def reseed(self) -> None:
        random.seed()
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed()
