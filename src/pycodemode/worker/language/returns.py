"""Top-level `return`: the script goes in a loop that runs once, and each `return` becomes `break`s.

Unlike an exception, a `break` looks to `with` and `finally` just as a `return` does.
"""

import ast
from typing import Any

from pycodemode.worker.language.rewrites import KEEP_VALUE, first_free_place, place_of

RETURNING = "<returning>"


class Returning:
    """The value, if any, that is on its way out through the script's loops. An exception or a jump may cancel it."""

    def __init__(self) -> None:
        self.pending: tuple[object, ...] = ()
        self._set_aside: dict[int, tuple[object, ...]] = {}

    def start(self, value: object) -> None:
        self.pending = (value,)

    def cancel(self) -> None:
        self.pending = ()

    def enter_finally(self, line: int) -> None:
        self._set_aside[line], self.pending = self.pending, ()

    def leave_finally(self, line: int) -> None:
        self.pending = self._set_aside.pop(line)

    def take(self) -> object:
        (value,), self.pending = self.pending, ()
        return value


def allow_return(module: ast.Module) -> None:
    start = first_free_place(module)
    at = place_of(module.body[start])
    body = module.body[start:]
    _break_at_returns(body, in_loop=False)
    keep = ast.Call(ast.Name(KEEP_VALUE, ast.Load(), **at), [_step("take", at).value], [], **at)
    module.body[start:] = [
        _step("cancel", at),
        ast.While(ast.Constant(True, **at), [*body, ast.Break(**at)], [], **at),
        ast.If(_member("pending", at), [ast.Expr(keep, **at)], [], **at),
    ]


def _member(name: str, at: dict[str, Any]) -> ast.expr:
    return ast.Attribute(ast.Name(RETURNING, ast.Load(), **at), name, ast.Load(), **at)


def _step(method: str, at: dict[str, Any], *arguments: ast.expr) -> ast.Expr:
    return ast.Expr(ast.Call(_member(method, at), list(arguments), [], **at), **at)


def _break_at_returns(block: list[ast.stmt], in_loop: bool) -> bool:
    """Rewrite a block in place, and tell whether it held a `return`."""
    rewritten: list[ast.stmt] = []
    found = False
    for node in block:
        at = place_of(node)
        if isinstance(node, ast.Return):
            rewritten += [_step("start", at, node.value or ast.Constant(None, **at)), ast.Break(**at)]
            found = True
            continue
        if isinstance(node, ast.Break | ast.Continue) and not in_loop:
            raise SyntaxError(f"'{type(node).__name__.lower()}' outside loop", ("", node.lineno, 0, ""))
        rewritten.append(node)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            continue
        blocks = [getattr(node, field, []) for field in ("orelse", "finalbody")]
        blocks += [part.body for field in ("handlers", "cases") for part in getattr(node, field, [])]
        if not isinstance(node, ast.For | ast.AsyncFor | ast.While):
            blocks.append(getattr(node, "body", []))
        elif _break_at_returns(node.body, in_loop=True):
            rewritten.append(ast.If(_member("pending", at), [ast.Break(**at)], [], **at))
            found = True
        held = [_break_at_returns(inner, in_loop) for inner in blocks]
        if any(held):
            found = True
            if isinstance(node, ast.With | ast.AsyncWith):
                rewritten.append(_step("cancel", at))
            elif isinstance(node, ast.Try | ast.TryStar):
                _track_cancelling(node, at)
    block[:] = rewritten
    return found


def _track_cancelling(node: ast.Try | ast.TryStar, at: dict[str, Any]) -> None:
    for handler in node.handlers:
        handler.body.insert(0, _step("cancel", at))
    if node.finalbody:
        line = ast.Constant(node.lineno, **at)
        node.finalbody = [_step("enter_finally", at, line), *node.finalbody, _step("leave_finally", at, line)]
