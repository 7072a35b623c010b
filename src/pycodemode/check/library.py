"""Calls of built-ins, library functions and methods: those that change a value, or run or test one.

What the others give is left to mypy.
"""

import ast
from abc import ABC, abstractmethod

from pycodemode.check.directory import Directory
from pycodemode.check.findings import IT, Findings, Slip, names_in
from pycodemode.check.inference import Inference
from pycodemode.check.results import ITERATOR, LIST, SET, Results
from pycodemode.check.scopes import Scope
from pycodemode.check.values import (
    NONE,
    NOTHING,
    UNKNOWN,
    Arguments,
    Collection,
    Const,
    Instance,
    Items,
    Library,
    Partial,
    Pending,
    Record,
    Table,
    Value,
    constant,
    join,
    join_all,
    members,
    names,
    text_of,
)

IMPORTED = names("asyncio json math re")
HELPERS = names("text image audio media search help store load last_calls last_output ALL_TOOLS ToolError")
# These neither keep, change nor await what they are given.
_READERS = HELPERS | names(
    "print abs all any ascii bool bytes dir divmod float format hash id int len open pow range repr round str "
    "base64 csv datetime decimal difflib hashlib html io json math os pathlib pprint re statistics string textwrap "
    "unicodedata urllib xml zoneinfo collections.Counter"
)
_TYPE_TESTS = names("isinstance hasattr callable type inspect.isawaitable inspect.iscoroutine asyncio.iscoroutine")
DYNAMIC = names("eval exec globals locals vars")
# On an unknown object, these are not expected to set keys on their arguments.
_KEEPING_METHODS = names("add append extend format get join put put_nowait write writerow writerows")
_SET_TESTS = names("issubset issuperset intersection isdisjoint difference")
_FACTORIES = {"list": LIST, "set": SET}


class LibraryCalls(ABC):
    """The part of the walk that knows the library. `scope` and `block` are where the walk now stands."""

    def __init__(self, directory: Directory, findings: Findings, scope: Scope) -> None:
        self.directory, self.findings, self.scope = directory, findings, scope
        self.block: object = None
        self.results = Results(findings)
        self.inference = Inference(directory.engine, findings, self.results)
        self.pendings: list[Pending] = []

    @abstractmethod
    def call(self, callee: Value, given: Arguments, node: ast.Call) -> Value: ...

    def pending(self, result: Value, node: ast.expr, needs_await: bool, is_task: bool = False) -> Pending:
        pending: Pending | None = self.scope.sites.get((node, Pending))
        if pending is None:
            pending = self.scope.sites[node, Pending] = Pending(
                result, self.findings.in_this_script(node), is_task, needs_await
            )
        else:
            pending.result = join(pending.result, result)
            pending.needs_await |= needs_await
            if pending.escaped:
                result.escape()
        self.pendings.append(pending)
        return pending

    def call_unknown(self, given: Arguments) -> Value:
        for value in given.all():
            self.results.hand_over(value)
            value.escape()
        return UNKNOWN

    def call_library(self, name: str, given: Arguments, node: ast.Call) -> Value:
        if special := _SPECIAL.get(name):
            if (result := special(self, given, node)) is not None:
                return result
        elif name in _TYPE_TESTS:
            self._test_type(name, given, node)
            return UNKNOWN
        elif name in DYNAMIC:
            self.findings.is_open_ended |= name in ("eval", "exec") or not given
            self.findings.is_dynamic |= name == "exec" or not given
        module = name.partition(".")[0]
        if self.directory.engine.declares(name) and (result := self._infer(name, None, given, node)):
            return result
        if module not in _READERS and name not in _READERS:
            for value in given.all():
                # `sorted(call)` does nothing to run the call.
                if type(value) is not Pending or module != name or not self.directory.engine.declares(name):
                    value.escape()
        return UNKNOWN

    def _infer(self, name: str, receiver: Value | None, given: Arguments, node: ast.Call) -> Value | None:
        if "key" in given.named and given.positional:
            many = len(given.positional) > 1 and name in ("min", "max")
            item = join_all(given.positional) if many else self.results.item(given.positional[-1])
            self._apply(given.named["key"], item, node)
        result = self.inference.call(name, receiver, given)
        if result is None:
            return None
        is_asyncio = name.startswith("asyncio.") or name == "create_task"
        needs_await = is_asyncio and self._run(given.all())
        if type(result) is Items:
            return self.scope.items(node, result.cls, result.parts, result.in_order)
        if type(result) is Pending and is_asyncio:
            return self.pending(result.result, node, needs_await and not result.is_task, result.is_task)
        return result

    def _apply(self, key: Value, item: Value, node: ast.Call) -> None:
        if key is not NONE:
            self.call(key, Arguments([item]), node)

    def _run(self, values: list[Value]) -> bool:
        """asyncio takes these calls over. Were any of them a tool's?"""
        found = [inner for value in values for inner in members(value)]
        found += [inner for value in found if type(value) is Items for inner in members(value.item)]
        pendings = [value for value in found if type(value) is Pending]
        for pending in pendings:
            self.results.awaited(pending)
        return any(pending.needs_await for pending in pendings)

    def _test_type(self, name: str, given: Arguments, node: ast.Call) -> None:
        findings = self.findings
        classes = names_in(node.args[1]) - {"asyncio"} if name == "isinstance" and len(node.args) > 1 else ()
        is_error = bool(classes) and all(cls.endswith(("Error", "Exception")) for cls in classes)
        (findings.may_be_error if is_error else findings.doubted).update(members(_first(given)))
        if name == "hasattr" and len(given.positional) > 1:
            self.note_tested(given.positional[1])

    def note_tested(self, key: Value) -> None:
        self.findings.tested.update(name for name in map(text_of, members(key)) if name is not None)

    def note_compared(self, left: Value, right: Value) -> None:
        """Keys may be tested together, as in `{"a", "b"} <= record.keys()`."""
        for side in (left, right):
            if type(side) is Items:
                self.note_tested(side.item)

    def _gather(self, given: Arguments, node: ast.Call) -> Value:
        works = [*given.positional, given.starred] if given.starred else given.positional
        needs_await = self._run(works)
        outcomes = [self.results.awaited(work) for work in works]
        outcomes = [UNKNOWN if type(outcome) is Slip else outcome for outcome in outcomes]
        if "return_exceptions" in given.named or given.spread:
            self.findings.may_be_error.update(member for outcome in outcomes for member in members(outcome))
        return self.pending(self.scope.items(node, LIST, outcomes, given.starred is None), node, needs_await)

    def _dict(self, given: Arguments, node: ast.Call) -> Value:
        table = self.scope.table(node, self.block)
        self._update(table, given)
        return table

    def _update(self, target: Value, given: Arguments) -> None:
        results = self.results
        for source in [*given.positional, *given.spread, *[UNKNOWN] * bool(given.starred)]:
            if type(source) is Items:
                key, value = results.unpack(source.item, 2)
                results.write(target, join(key, UNKNOWN), value, None)
            else:
                results.update(target, source, self.block)
        for name, value in given.named.items():
            results.write(target, constant(name), value, self.block)

    def _defaultdict(self, given: Arguments, node: ast.Call) -> Value | None:
        factory = _first(given)
        if len(given.all()) > 2 or type(factory) is not Library or factory.name not in _FACTORIES:
            return None
        table = self.scope.table(node, self.block)
        table.put(UNKNOWN, self.scope.items(node, _FACTORIES[factory.name], []), False)
        return table

    def _copy(self, given: Arguments, node: ast.Call) -> Value | None:
        value = _first(given)
        if type(value) is Table:
            return self._dict(Arguments([value]), node)
        if isinstance(value, (Items, Collection)):
            return self.inference.call("copy", value, Arguments([]))
        return value if type(value) is Record else None

    def _push(self, given: Arguments, node: ast.Call) -> Value | None:
        if len(given.positional) != 2 or not isinstance(given.positional[0], (Items, Collection)):
            return None
        return self.call_method(given.positional[0], "append", Arguments(given.positional[1:]), node, False)

    def _flatten(self, given: Arguments, node: ast.Call) -> Value:
        item = self.results.item
        return self.scope.items(node, ITERATOR, [item(item(_first(given)))])

    def _map(self, given: Arguments, node: ast.Call) -> Value | None:
        if len(given.positional) < 2 or given.starred:
            return None
        function, *sources = given.positional
        result = self.call(function, Arguments([self.results.item(source) for source in sources]), node)
        return self.scope.items((node, "map"), ITERATOR, [result])

    def _filter(self, given: Arguments, node: ast.Call) -> None:
        if len(given.positional) == 2:
            self._apply(given.positional[0], self.results.item(given.positional[1]), node)

    def _partial(self, given: Arguments, node: ast.Call) -> Value | None:
        if not given.positional or given.starred:
            return None
        return Partial(given.positional[0], Arguments(given.positional[1:], given.named, None, given.spread))

    def _itemgetter(self, given: Arguments, node: ast.Call) -> Value | None:
        return Partial(Library("itemgetter"), given) if len(given.positional) == 1 and not given.starred else None

    def _get_item(self, given: Arguments, node: ast.Call) -> Value | None:
        """A call of what `itemgetter` gave."""
        if len(given.positional) != 2:
            return None
        key, item = given.positional
        return self.results.index(item, key, node, ast.Name("The item"), self.results.index_one)

    def _typed_dict(self, given: Arguments, node: ast.Call) -> Value:
        return Library("dict")

    def _loads(self, given: Arguments, node: ast.Call) -> Value:
        def parse(value: Value, _: None) -> Value:
            if isinstance(value, (Record, Collection)) and value not in self.findings.doubted:
                return Slip(f"{IT} is already parsed: leave out json.loads.", value.stub_key, raises="TypeError")
            return NOTHING if value is NONE else UNKNOWN

        return self.results.each(_first(given), parse, None, node, node.args[0]) if node.args else UNKNOWN

    def call_method(self, receiver: Value, name: str, given: Arguments, node: ast.Call, is_sole: bool) -> Value:
        """`is_sole` says that the receiver can be nothing else."""
        if name in _SET_TESTS:
            self.note_compared(receiver, _first(given))
        found = self.results.attribute(receiver, name, True)
        if found is not UNKNOWN:
            return UNKNOWN if type(found) is Items else found
        result: Value | None = None
        if type(receiver) is Items or (type(receiver) is Collection and receiver.is_list):
            result = self._list_method(receiver, name, given, node)
        elif receiver is UNKNOWN or isinstance(receiver, (Table, Record, Collection)):
            result = self._dict_method(receiver, name, given, node, self.block if is_sole else None)
        if result is None and isinstance(receiver, (Items, Table, Record, Collection, Const, Instance, Pending)):
            result = self._infer(name, receiver, given, node)
        if result is not None:
            return result
        if type(receiver) is Const or (type(receiver) is Instance and receiver.cls != "library.asyncio_TaskGroup"):
            return UNKNOWN
        if type(receiver) is not Pending:
            receiver.escape()
        if name in _KEEPING_METHODS and len(given.positional) <= 1:
            given.escape()
            return UNKNOWN
        return self.call_unknown(given)

    def _list_method(self, receiver: Items | Collection, name: str, given: Arguments, node: ast.Call) -> Value | None:
        results = self.results
        if given.starred:
            return None
        if name in ("append", "add", "insert", "appendleft") and given.positional:
            results.add(receiver, given.positional[-1])
        elif name in ("extend", "update"):
            for source in given.positional:
                results.add(receiver, results.item(source))
        elif name in ("sort", "reverse"):
            if type(receiver) is Items:
                receiver.in_order = False
            self._apply(given.named.get("key", NONE), results.item(receiver), node)
        elif name in ("pop", "popleft", "remove", "discard", "clear"):
            results.remove(receiver, UNKNOWN)
            return results.item(receiver) if name.startswith("pop") else NONE
        else:
            return UNKNOWN if name in ("count", "index") else None
        return NONE

    def _dict_method(self, receiver: Value, name: str, given: Arguments, node: ast.Call, block: object) -> Value | None:
        results, key = self.results, _first(given)
        if name == "update":
            outer, self.block = self.block, block
            self._update(receiver, given)
            self.block = outer
            return NONE if receiver is not UNKNOWN else None
        if name in ("clear", "popitem"):
            results.remove(receiver, UNKNOWN)
        if name == "copy" and receiver is not UNKNOWN:
            return self._copy(Arguments([receiver]), node)
        if name not in ("get", "pop", "setdefault") or not given.positional:
            return None
        default = given.positional[1] if len(given.positional) > 1 else NOTHING
        if name == "setdefault":
            results.write(receiver, key, default, None)
        elif name == "pop":
            results.remove(receiver, key)
        if type(receiver) is Table and (receiver.base is NOTHING or text_of(key) in receiver.entries):
            return join(results.index_one(receiver, key), default)
        if type(receiver) is Collection:
            return join(results.contents(receiver), default)
        found = UNKNOWN
        if type(receiver) is Table:
            receiver = receiver.base
        if type(receiver) is Record:
            found = results.get(receiver, key, node)
        if found is UNKNOWN:
            self.findings.probed.update(text for text in map(text_of, members(key)) if text is not None)
        if receiver is UNKNOWN:
            return None
        return found if type(found) is Slip else join(found, default)


def _first(given: Arguments) -> Value:
    return given.positional[0] if given.positional else UNKNOWN


# Each may give None, to leave the call to mypy.
_SPECIAL = {
    "asyncio.gather": LibraryCalls._gather,
    "bisect.insort": LibraryCalls._push,
    "collections.defaultdict": LibraryCalls._defaultdict,
    "copy.copy": LibraryCalls._copy,
    "copy.deepcopy": LibraryCalls._copy,
    "dict": LibraryCalls._dict,
    "filter": LibraryCalls._filter,
    "functools.partial": LibraryCalls._partial,
    "heapq.heappush": LibraryCalls._push,
    "itemgetter": LibraryCalls._get_item,
    "itertools.chain.from_iterable": LibraryCalls._flatten,
    "json.loads": LibraryCalls._loads,
    "map": LibraryCalls._map,
    "operator.itemgetter": LibraryCalls._itemgetter,
    "typing.TypedDict": LibraryCalls._typed_dict,
}
