"""Carries values from one script to the next, in a form that any check process can read."""

import ast
import re
from functools import cached_property, lru_cache
from typing import Any

import msgspec

from pycodemode.check.directory import Directory, Reach
from pycodemode.check.findings import Findings
from pycodemode.check.library import IMPORTED
from pycodemode.check.memory import words_of
from pycodemode.check.messages import Check, Variable
from pycodemode.check.results import LIST, TUPLE
from pycodemode.check.scopes import Scope
from pycodemode.check.values import (
    NONE,
    NOTHING,
    TEXT,
    UNKNOWN,
    Collection,
    Const,
    Either,
    Function,
    FunctionNode,
    Instance,
    Items,
    Library,
    Object,
    Record,
    Table,
    Value,
    constant,
    instance,
    join,
    join_all,
)
from pycodemode.wire import ToolPath

_MOST_DEPTH = 5
_MOST_MEMBERS = 6
_MOST_ENTRIES = 60
_MOST_PARTS = 400  # of one variable
_NEVER_KEPT = IMPORTED | {"_"}  # `_` becomes the last expression's value
_CHANGEABLE = (Items, Table, Either)
_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder().decode


class Recall:
    """Earlier scripts' variables, each unpacked when it is first needed. `scope` is the script's global scope."""

    def __init__(self, check: Check, directory: Directory, findings: Findings) -> None:
        self._check, self._directory, self._findings = check, directory, findings
        self.scope = Scope("module", None, self._earlier if check.variables else None)
        self.values: dict[str, Value] = {}
        self.functions: list[Function] = []
        self.has_text = False

    def _earlier(self, name: str) -> Value | None:
        if name not in self.values:
            variable = self._check.variables.get(name)
            if variable is None and (name not in self._check.variables or name in IMPORTED):
                return None
            self.values[name] = join_all([self._unpack(_decode(v)) for v in variable.values]) if variable else UNKNOWN
        return self.values[name]

    def _unpack(self, packed: Any) -> Value:
        directory = self._directory
        match packed:
            case ["instance", cls]:
                self.has_text |= cls == TEXT.cls
                return instance(cls)
            case ["constant", value]:
                return constant(value)
            case ["record", address, path]:
                key, _, name = address.partition(".")
                stub = directory.earlier_stub(key, ToolPath(*path))
                self._findings.loosened.update(self._check.loosened)
                return stub.records[name] if stub else UNKNOWN
            case ["items", cls, in_order, parts]:
                return Items(cls, [self._unpack(part) for part in parts], in_order)
            case ["either", options]:
                return join_all([self._unpack(option) for option in options])
            case ["table", entries, sure, keys, others, base, shrunk]:
                table = Table()
                table.entries = {key: self._unpack(value) for key, value in entries.items()}
                table.keys, table.others, table.base = map(self._unpack, (keys, others, base))
                table.sure, table.shrunk = set(sure), shrunk
                return table
            case ["library", name]:
                return Library(name)
            case ["reach", path]:
                reach = directory.find(ToolPath(*path))
                if reach.found.problem is None and reach.path.tool:
                    directory.named[reach] = None
                return UNKNOWN if reach.found.problem else reach
            case ["function", source, defaults]:
                unpacked = {name: self._unpack(value) for name, value in defaults.items()}
                self.functions.append(Function(_parse_function(source), self.scope, unpacked, source))
                return self.functions[-1]
        return UNKNOWN


@lru_cache(maxsize=256)
def _parse_function(source: str) -> FunctionNode:
    return next(node for node in ast.walk(ast.parse(source)) if isinstance(node, FunctionNode))


class Packer:
    """What a script leaves in its variables. Whatever cannot be packed escapes."""

    def __init__(self, code: str, recall: Recall, directory: Directory, findings: Findings) -> None:
        self._code, self._recall, self._directory, self._findings = code, recall, directory, findings
        self._words: set[str] = set()
        self._room = 0

    def changes(self) -> tuple[dict[str, Variable | None], dict[str, Variable | None]]:
        """Each name's value at the end, and for those that changed on the way, all of its values."""
        scope, recalled = self._recall.scope, self._recall.values
        final: dict[str, Value] = {name: held for name, held in recalled.items() if isinstance(held, _CHANGEABLE)}
        for name in scope.ever:
            final[name] = scope.values.get(name) or join(scope.held(name), recalled.get(name, NOTHING))
        for value in final.values():
            if type(value) is Object:  # first, since it may share a list or dict with another name
                value.escape()
        # Remembering a name makes later scripts that use it need a check, which only a tool's types are worth.
        is_plain = not (self._directory.origins or self._directory.named or self._recall.has_text)
        owners: dict[Value, str] = {}
        at_end: dict[str, Variable | None] = {}
        on_the_way: dict[str, Variable | None] = {}
        for name, value in final.items():
            if name in _NEVER_KEPT or (is_plain and isinstance(value, (Const, Instance, Library))):
                at_end[name] = None
            elif (type(value) is Items or type(value) is Table) and owners.setdefault(value, name) != name:
                at_end[name] = at_end[owners[value]] = None  # a later change through one name would miss the other
                value.escape()
            else:
                at_end[name] = self._variable(value)
            if at_end[name] and name in scope.ever and (held := scope.held(name)) is not value:
                on_the_way[name] = self._variable(held)
        return at_end, on_the_way

    def _variable(self, value: Value) -> Variable | None:
        self._room = _MOST_PARTS
        packed = self._pack(value, 0)
        words, self._words = self._words, set()
        return None if packed is None or value is NOTHING else Variable((_encode(packed),), tuple(words))

    def _pack(self, value: Value, depth: int) -> object:
        """None stands for an unknown value."""
        if type(value) is Record:
            return "record", value.address, self._directory.origins[value.stub_key]
        if type(value) is Instance:
            return "instance", value.cls
        if type(value) is Const:
            literal = value.value
            is_small = len(literal) < 80 and literal.isprintable() if isinstance(literal, str) else abs(literal) < 2**63
            return ("constant", literal) if is_small else ("instance", value.widened.cls)
        if value is UNKNOWN or value is NONE:
            return None if value is UNKNOWN else ("constant", None)
        if type(value) is Library:
            return "library", value.name
        if type(value) is Reach:
            return "reach", value.path
        self._room -= 1
        packed = self._pack_parts(value, depth + 1) if depth < _MOST_DEPTH and self._room > 0 else None
        if packed is None:
            value.escape()
        return packed

    def _pack_parts(self, value: Value, depth: int) -> object:
        pack = self._pack
        if type(value) is Either:
            options = value.members
            if len(options) > _MOST_MEMBERS:
                options = tuple({option.widened if type(option) is Const else option: None for option in options})
            if UNKNOWN in options or (len(options) > _MOST_MEMBERS and type(options[0]) is not Reach):
                return None
            return "either", [pack(option, depth) for option in options]
        if type(value) is Collection:
            item = pack(join(value.item, self._findings.added.get(value, NOTHING)), depth)
            nothing = pack(NOTHING, 0)
            return ("items", LIST, False, [item]) if value.is_list else ("table", {}, [], None, item, nothing, False)
        if type(value) is Items:
            in_order = value.in_order and len(value.parts) <= _MOST_MEMBERS and (value.cls == TUPLE or depth == 1)
            parts = value.parts if in_order else [value.item]
            return "items", value.cls, in_order, [pack(part, depth) for part in parts]
        if type(value) is Table and len(value.entries) <= _MOST_ENTRIES and all(map(str.isprintable, value.entries)):
            entries = {key: pack(entry, depth) for key, entry in value.entries.items()}
            # One inside another value may also be reached by another name, and get keys that way.
            keys = pack(value.keys, depth) if depth == 1 else None
            shrunk = value.shrunk or bool(value.removed)
            return "table", entries, list(value.sure), keys, pack(value.others, depth), pack(value.base, depth), shrunk
        if type(value) is Function and value.scope is self._recall.scope:
            source = value.source or self._source(value.node)
            self._words |= words_of(source)
            return "function", source, {name: pack(default, depth) for name, default in value.defaults.items()}
        return None

    @cached_property
    def _lines(self) -> list[str]:
        return re.split(r"\r\n?|\n", self._code)

    def _source(self, node: FunctionNode) -> str:
        if isinstance(node, ast.Lambda):
            return ast.unparse(node)
        lines = self._lines[node.lineno - 1 : node.end_lineno]
        return "\n".join(["if True:", *lines] if node.col_offset else lines)
