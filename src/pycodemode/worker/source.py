"""Finds the piece of a script's source that a frame is running."""

import ast
import linecache
from functools import lru_cache
from itertools import islice
from types import CodeType

Position = tuple[int | None, int | None, int | None, int | None]


@lru_cache(maxsize=2)
def _tree(filename: str) -> ast.Module:
    try:
        return ast.parse("".join(linecache.getlines(filename)))
    except (SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])


def _position_at(code: CodeType, offset: int) -> Position:
    return next(islice(code.co_positions(), offset // 2, None), (None, None, None, None))


def nodes_at(code: CodeType, offset: int) -> list[ast.expr | ast.stmt]:
    """The statements and expressions that enclose an instruction, outermost first."""
    line, end_line, column, end_column = _position_at(code, offset)
    if line is None or end_line is None or column is None or end_column is None:
        return []
    return [
        node
        for node in ast.walk(_tree(code.co_filename))
        if isinstance(node, (ast.expr, ast.stmt))
        and (node.lineno, node.col_offset) <= (line, column)
        and (node.end_lineno or 0, node.end_col_offset or 0) >= (end_line, end_column)
    ]


def is_bare_call(code: CodeType, offset: int) -> bool:
    """Is this instruction a call that makes a whole statement, so that its value is not put to any use?"""
    nodes = [node for node in nodes_at(code, offset) if not isinstance(node, ast.Await)]
    return len(nodes) > 1 and isinstance(nodes[-2], ast.Expr) and isinstance(nodes[-1], ast.Call)
