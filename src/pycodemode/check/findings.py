"""The faults found so far, and everything in a script that casts doubt on one."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from pycodemode.check.memory import words_of
from pycodemode.check.messages import Check
from pycodemode.check.values import Collection, Function, FunctionNode, Record, Value
from pycodemode.wire import Fault, ToolPath

IT = "\0"  # in a message, stands for the script's own words for the value
_MOST_FAULTS = 200
_MOST_SUBJECT_CHARS = 48
_CATCHES = {
    "KeyError": {"KeyError", "LookupError"},
    "TypeError": {"TypeError", "KeyError", "LookupError"},
    "AttributeError": {"AttributeError"},
}
_CATCHES_ALL = {"Exception", "BaseException"}
_JUMPS = (ast.Return, ast.Raise, ast.Continue, ast.Break)


@dataclass(slots=True, eq=False)
class Slip(Value):
    """What is wrong with one use of one value.

    `meant` is set when it is plainly a slip for that name. `raises` is the exception by which a script could be
    probing. `about` is the tool concerned, or the key of its stub.
    """

    message: str
    about: ToolPath | str | None = None
    meant: str | None = None
    raises: str | None = None


@dataclass(slots=True)
class Frame:
    """A call of one of the script's functions, which the walk is following. `call` is None in its own walk."""

    function: Function
    call: ast.expr | None
    has_arguments: bool
    result: Value
    yields: Value | None = None


class Findings:
    """All but `faults` and `about` lasts from one walk to the next, so the order of a script's lines hardly matters."""

    def __init__(self, check: Check, tree: ast.Module) -> None:
        self._tree = tree
        self._earlier_keys = {*check.written, *check.tested}
        self.variables = check.variables
        self.frames: list[Frame] = []
        self.faults: dict[Fault, None] = {}
        self.about: dict[ToolPath | str, None] = {}
        self.written = set(check.written)  # keys set on results, or on what may be one
        self.tested: set[str] = set()  # by `in`, `hasattr` or a pattern
        self.probed: set[str] = set()  # by `get` or `pop`
        self.doubted: set[Value] = set()  # values whose type the script tests, and literals that it compares
        self.may_be_error: set[Value] = set()
        self.added: dict[Collection, Value] = {}
        self.loosened: set[str] = set()  # addresses of records that were given unknown keys
        self.handed: set[str] = set()  # those of records that were passed to unknown code
        self.is_blind = False  # some code that the walk cannot follow may set any key
        self.is_dynamic = False  # any variable may change behind its back

    def is_expected(self, key: str) -> bool:
        """Does the script, or an earlier one, set this key or test for it?"""
        if key in self.written or key in self.tested:
            return True
        return bool(self._earlier_keys) and words_of(key) <= self._earlier_keys

    def is_loose(self, record: Record) -> bool:
        return record.address in self.loosened or (self.is_blind and record.address in self.handed)

    def report(self, slip: Slip, node: ast.expr | ast.keyword, subject: ast.expr | None = None) -> bool:
        """Note a fault, unless the code around it excuses it."""
        if len(self.faults) >= _MOST_FAULTS:
            return True
        if self._is_caught(slip, node) or self._is_hedged(slip, node):
            return False
        message = slip.message.replace(IT, spell(subject)) if subject else slip.message
        line = node.lineno
        for frame in reversed(self.frames):
            if frame.function.source is None:
                break
            if frame.call is None:  # an earlier script's function, which this one does not call
                return False
            line = frame.call.lineno
            name = getattr(frame.function.node, "name", "a lambda")
            message = f"In {name}: {message}"
        self.faults[Fault(line, message)] = None
        if slip.about:
            self.about[slip.about] = None
        return True

    @cached_property
    def _parents(self) -> dict[ast.AST, ast.AST]:
        return _parents_in(self._tree)

    def _enclosing(self, node: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
        """Each node around this one, as far as its function, with the child that leads here."""
        for frame in self.frames:
            if frame.function.source and frame.function.node not in self._parents:
                self._parents.update(_parents_in(frame.function.node))
                self._parents[frame.function.node] = self._tree
        while parent := self._parents.get(node):
            yield parent, node
            if isinstance(parent, FunctionNode):
                return
            node = parent

    def _is_caught(self, slip: Slip, node: ast.AST) -> bool:
        """Is the script ready for this very exception?"""
        if slip.raises is None:
            return False
        for place in [node, *(frame.call for frame in self.frames if frame.call)]:
            for parent, child in self._enclosing(place):
                if isinstance(parent, ast.Try | ast.TryStar) and child in parent.body:
                    caught = {name for handler in parent.handlers for name in names_in(handler.type) or _CATCHES_ALL}
                elif isinstance(parent, ast.With) and child in parent.body:
                    caught = {name for item in parent.items for name in names_in(item.context_expr)}
                else:
                    continue
                if caught & _CATCHES[slip.raises] or (caught & _CATCHES_ALL and not slip.meant and _is_probe(parent)):
                    return True
        return False

    def _is_hedged(self, slip: Slip, node: ast.AST) -> bool:
        """A branch of a helper may be meant for other arguments than those of this call."""
        places = [*(frame.call for frame in self.frames[1:]), node]
        given = None
        for frame, place in zip(self.frames, places, strict=False):
            given = given or (frame.function if frame.has_arguments else None)
            if not (given and place and self._is_conditional(place)):
                continue
            if not slip.meant or slip.meant in keys_in(frame.function.node):
                given.needs_own_walk = True
                return True
        return False

    def _is_conditional(self, node: ast.AST) -> bool:
        for parent, child in self._enclosing(node):
            match parent:
                case ast.If(test=first) | ast.IfExp(test=first) | ast.BoolOp(values=[first, *_]) if child is not first:
                    return True
                case ast.match_case() | ast.ExceptHandler():
                    return True
            body = getattr(parent, "body", None)
            if isinstance(body, list) and child in body:
                choices = (before for before in body[: body.index(child)] if isinstance(before, ast.If | ast.Match))
                if any(isinstance(inner, _JUMPS) for choice in choices for inner in ast.walk(choice)):
                    return True
        return False

    def has_alternative(self, node: ast.AST, key: str) -> bool:
        """Is this one of several spellings tried in turn, as in `a.get("x") or a.get("y")`?"""
        for parent, child in self._enclosing(node):
            is_get = isinstance(child, ast.Call) and getattr(child.func, "attr", "") == "get"
            is_or = isinstance(child, ast.BoolOp) and isinstance(child.op, ast.Or)
            if (is_get or is_or) and key in keys_in(child):
                return True
            if isinstance(parent, ast.stmt):
                break
        return False


def _parents_in(tree: ast.AST) -> dict[ast.AST, ast.AST]:
    return {child: parent for parent in ast.walk(tree) for child in ast.iter_child_nodes(parent)}


def _is_probe(block: ast.Try | ast.TryStar | ast.With) -> bool:
    """A catch-all round a longer stretch with calls in it is there for the calls."""
    inside = [node for statement in block.body for node in ast.walk(statement)]
    statements = sum(isinstance(node, ast.stmt) for node in inside)
    return statements <= 2 or not any(isinstance(node, ast.Await) for node in inside)


def names_in(tree: ast.AST | None) -> set[str]:
    found = ast.walk(tree) if tree else ()
    return {n.id if isinstance(n, ast.Name) else n.attr for n in found if isinstance(n, ast.Name | ast.Attribute)}


def keys_in(tree: ast.AST) -> set[object]:
    found = ast.walk(tree)
    return {
        n.arg if isinstance(n, ast.keyword) else n.value for n in found if isinstance(n, ast.keyword | ast.Constant)
    }


def spell(node: ast.expr) -> str:
    """An expression much as the script wrote it, without any call's arguments."""
    match node:
        case ast.Name():
            text = node.id
        case ast.Attribute():
            text = f"{spell(node.value)}.{node.attr}"
        case ast.Subscript(slice=ast.Constant(value=str(key))):
            text = f"{spell(node.value)}[{quoted(key)}]"
        case ast.Subscript():
            text = f"{spell(node.value)}[{ast.unparse(node.slice)}]"
        case ast.Call():
            text = f"{spell(node.func)}({'...' if node.args or node.keywords else ''})"
        case ast.Await():
            text = f"(await {spell(node.value)})"
        case _:
            text = f"({ast.unparse(node)})"
    return text if len(text) <= 2 * _MOST_SUBJECT_CHARS else f"…{text[-_MOST_SUBJECT_CHARS:]}"


def quoted(value: object) -> str:
    """A literal for a message."""
    if not isinstance(value, str):
        return repr(value) if not isinstance(value, int) or value.bit_length() < 128 else "that number"
    text = repr(value if len(value) <= 60 else f"{value[:60]}…")
    return f'"{text[1:-1]}"' if '"' not in value else text
