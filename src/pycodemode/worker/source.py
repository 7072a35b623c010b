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


def source_of(name: str, filename: str, line: int) -> ast.expr | None:
    """The expression that a name was last assigned from, or drawn from in a loop, up to this line."""
    bindings = []
    for node in ast.walk(_tree(filename)):
        if isinstance(node, (ast.For, ast.AsyncFor)):
            bindings.append((node.lineno, node.target, node.iter))
        elif isinstance(node, ast.Assign):
            bindings.append((node.lineno, node.targets[0], node.value))
        elif isinstance(node, (ast.AnnAssign, ast.NamedExpr)) and node.value:
            bindings.append((node.lineno, node.target, node.value))
        elif isinstance(node, (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)):
            bindings += [(node.lineno, clause.target, clause.iter) for clause in node.generators]
    candidates = (
        (start, source)
        for start, target, source in bindings
        if start <= line and any(_binds(part, name) for part in ast.walk(target))
    )
    return max(candidates, key=lambda candidate: candidate[0], default=(0, None))[1]


def _binds(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store)
