"""The few changes that are made to a script's tree, and the built-ins that the changed code uses.

Those built-ins have names such as `<value>`, which no script can spell or shadow.
"""

import ast
import inspect
from collections.abc import Generator
from typing import Any

KEEP_VALUE = "<value>"
_RETURNED = "<returned>"

interruptions: list[BaseException] = []


class Interrupted(BaseException):
    """Ends a script. Once one exists, no `except`, `with` or `finally` of a script carries on until the next script."""

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        interruptions.append(self)


class _Finished:
    def __init__(self, value: object) -> None:
        self._value = value

    def __await__(self) -> Generator[None, None, object]:
        yield from ()
        return self._value


def _awaitable(value: object) -> object:
    return value if inspect.isawaitable(value) else _Finished(value)


def _subclasses_of(cls: Any) -> object:
    if getattr(cls, "__module__", None) != "__main__":
        raise PermissionError("__subclasses__ is available only on the script's own classes.")
    return cls


SUPPORT: dict[str, object] = {
    "<interruptions>": interruptions,
    "<callable>": callable,
    "<awaitable>": _awaitable,
    "<getattr>": getattr,
    "<own class>": _subclasses_of,
}


class Returning:
    """Whether a top-level `return` is on its way out through the script's loops."""

    started = False


def returning_support() -> dict[str, object]:
    return {_RETURNED: Returning()}


def hidden(name: str) -> str:
    return f"<{name}>"


def _at(node: ast.stmt | ast.expr | ast.excepthandler) -> dict[str, Any]:
    return {
        "lineno": node.lineno,
        "col_offset": node.col_offset,
        "end_lineno": node.end_lineno,
        "end_col_offset": node.end_col_offset,
    }


_LOAD = ast.Load()


def passed_through(builtin: str, value: ast.expr) -> ast.expr:
    at = _at(value)
    return ast.Call(ast.Name(builtin, _LOAD, **at), [value], [], **at)


def interruption_guard(node: ast.stmt | ast.excepthandler) -> ast.stmt:
    """`if <interruptions>: raise <interruptions>[0]`"""
    at: dict[str, Any] = {"lineno": node.lineno, "end_lineno": node.lineno, "col_offset": 0, "end_col_offset": 0}
    pending = ast.Name("<interruptions>", _LOAD, **at)
    return ast.If(
        pending, [ast.Raise(ast.Subscript(pending, ast.Constant(0, **at), _LOAD, **at), None, **at)], [], **at
    )


def reach_helper(call: ast.Call, name: str) -> None:
    """`text(...)` becomes `(text if callable(text) else <text>)(...)`."""
    at = _at(call.func)
    test = passed_through("<callable>", call.func)
    call.func = ast.IfExp(test, call.func, ast.Name(hidden(name), _LOAD, **at), **at)


def start_as_helper(function: ast.FunctionDef | ast.AsyncFunctionDef, name: str) -> None:
    """Make a local that is named like a helper hold that helper until it is first bound."""
    at = _at(function.body[0])
    binding = ast.Assign([ast.Name(name, ast.Store(), **at)], ast.Name(hidden(name), _LOAD, **at), **at)
    function.body.insert(ast.get_docstring(function, clean=False) is not None, binding)


def keep_last_value(module: ast.Module) -> None:
    if module.body and isinstance(last := module.body[-1], ast.Expr):
        last.value = passed_through(KEEP_VALUE, last.value)


def allow_return(module: ast.Module) -> None:
    """Put the script in a loop that runs once, and turn each top-level `return` into `break`s.

    Unlike an exception, a `break` looks to `with` and `finally` just as a `return` does.
    """
    futures = [n for n, node in enumerate(module.body) if getattr(node, "module", None) == "__future__"]
    start = futures[-1] + 1 if futures else 0
    at = _at(module.body[start])
    body = module.body[start:]
    _break_at_returns(body, in_loop=False)
    module.body[start:] = [
        _set_returning(False, at),
        ast.While(ast.Constant(True, **at), [*body, ast.Break(**at)], [], **at),
    ]


def _returning(context: ast.expr_context, at: dict[str, Any]) -> ast.expr:
    return ast.Attribute(ast.Name(_RETURNED, _LOAD, **at), "started", context, **at)


def _set_returning(value: bool, at: dict[str, Any]) -> ast.stmt:
    return ast.Assign([_returning(ast.Store(), at)], ast.Constant(value, **at), **at)


def _break_at_returns(block: list[ast.stmt], in_loop: bool) -> bool:
    """Rewrite a block in place, and tell whether it held a `return`."""
    rewritten: list[ast.stmt] = []
    found = False
    for node in block:
        at = _at(node)
        if isinstance(node, ast.Return):
            value = passed_through(KEEP_VALUE, node.value or ast.Constant(None, **at))
            rewritten += [ast.Expr(value, **at), _set_returning(True, at), ast.Break(**at)]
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
            rewritten.append(ast.If(_returning(_LOAD, at), [ast.Break(**at)], [], **at))
            found = True
        for inner in blocks:
            found |= _break_at_returns(inner, in_loop)
    block[:] = rewritten
    return found
