"""One pass over a tree, in the order of evaluation, that learns which names it binds and reads.

It runs for every script, so it dispatches through a table and keeps the common nodes' visits short.
"""

import ast
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any, ClassVar, Literal, NamedTuple

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


class Read(NamedTuple):
    """A read that happens later, if at all. `owner` is the top-level function or class that holds it."""

    name: str
    line: int
    owner: str | None


class Scope:
    __slots__ = ("bound", "early", "global_", "kind", "later", "local", "nonlocal_", "parent", "read", "shared")

    def __init__(self, kind: Literal["module", "function", "class", "comprehension"], parent: "Scope | None") -> None:
        self.kind = kind
        self.parent: Scope = parent or self
        self.bound: set[str] = set()  # so far
        self.read: set[str] = set()
        self.early: dict[str, int] = {}  # read while not yet bound here, and on which line
        self.later: list[Read] = []  # by the functions within
        self.local: set[str] = set()  # made local by `+=`, `del` or an annotation, which give no first value
        self.global_: set[str] = set()
        self.nonlocal_: set[str] = set()
        self.shared: set[str] = set()  # declared nonlocal by a function within


# Nodes that need nothing but a visit to these fields.
_CHILDREN = {
    "Assert": "test msg",
    "Await": "value",
    "BoolOp": "values",
    "Break": "",
    "Compare": "left comparators",
    "Continue": "",
    "Delete": "targets",
    "Dict": "keys values",
    "Expression": "body",
    "FormattedValue": "value format_spec",
    "IfExp": "test body orelse",
    "Interactive": "body",
    "JoinedStr": "values",
    "List": "elts",
    "MatchOr": "patterns",
    "MatchSequence": "patterns",
    "MatchSingleton": "",
    "MatchValue": "value",
    "Pass": "",
    "Raise": "exc cause",
    "Set": "elts",
    "Slice": "lower upper step",
    "Starred": "value",
    "Tuple": "elts",
    "UnaryOp": "operand",
    "Yield": "value",
    "YieldFrom": "value",
    "withitem": "context_expr optional_vars",
}

Visit = Callable[[Any, Any], None]


def _visit_fields(fields: list[str]) -> Visit:
    def visit(walker: "ScopeWalker", node: ast.AST) -> None:
        visits = walker.visits
        for field in fields:
            value = getattr(node, field)
            for child in value if type(value) is list else (value,):
                visits[type(child)](walker, child)

    return visit


class _Visits(dict[type, Visit]):
    """From a kind of node to the function that visits it."""

    def __init__(self, walker: type["ScopeWalker"]) -> None:
        self._walker = walker

    def __missing__(self, kind: type) -> Visit:
        name = kind.__name__
        visit: Visit | None = getattr(self._walker, f"on_{name}", None)
        self[kind] = visit or (_visit_fields(_CHILDREN[name].split()) if name in _CHILDREN else self._walker.unknown)
        return self[kind]


class ScopeWalker:
    visits: ClassVar[_Visits]

    def __init_subclass__(cls) -> None:
        cls.visits = _Visits(cls)

    def __init__(self) -> None:
        self.module = self.scope = Scope("module", None)
        self.assigned: set[str] = set()  # in any scope, to what may be data
        self.defined: set[str] = set()  # in any scope, by def, class or import
        self.bound_by_functions: set[str] = set()  # through `global`
        self.unbound_locals: list[tuple[str, int]] = []
        self.excused: set[str] = set()  # the script allows for their being undefined
        self.probed: set[str] = set()  # it allows for their being bound only later
        self.note_reads_in: set[str] | None = None
        self.tools_bindings: list[int] = []
        self.has_return = False
        self._owner: str | None = None
        self.lazy_annotations = False

    def unknown(self, node: ast.AST) -> None:
        raise NotImplementedError

    def walk(self, node: ast.AST | None) -> None:
        self.visits[type(node)](self, node)

    def walk_all(self, nodes: Iterable[ast.AST | None]) -> None:
        visits = self.visits
        for node in nodes:
            visits[type(node)](self, node)

    def block(self, statements: list[ast.stmt]) -> None:
        self.walk_all(statements)

    def walk_excused(self, node: ast.AST | None) -> None:
        outer, self.note_reads_in = self.note_reads_in, self.excused
        self.walk(node)
        self.note_reads_in = outer

    # Names

    def load(self, name: str, line: int) -> None:
        scope = self.scope
        scope.read.add(name)
        if name not in scope.bound:
            scope.early.setdefault(name, line)
            if self.note_reads_in is not None:
                self.note_reads_in.add(name)

    def bind(self, name: str, line: int, record: set[str]) -> None:
        scope = self.scope
        scope.bound.add(name)
        record.add(name)
        if name == "tools" and (scope is self.module or name in scope.global_):
            self.tools_bindings.append(line)

    def on_Name(self, node: ast.Name) -> None:
        context = type(node.ctx)
        if context is ast.Store:
            self.bind(node.id, node.lineno, self.assigned)
            return
        self.load(node.id, node.lineno)
        if context is ast.Del:
            self.scope.local.add(node.id)

    def on_NamedExpr(self, node: ast.NamedExpr) -> None:
        self.walk(node.value)
        inner = self.scope
        while self.scope.kind == "comprehension":
            self.scope = self.scope.parent
        self.walk(node.target)
        self.probed.add(node.target.id)  # within one expression, the walk's order is only nearly right
        self.scope = inner

    def on_Global(self, node: ast.Global) -> None:
        if self.scope is not self.module:
            self.scope.global_.update(node.names)

    def on_Nonlocal(self, node: ast.Nonlocal) -> None:
        self.scope.nonlocal_.update(node.names)

    # Expressions

    def on_Constant(self, node: object) -> None:
        pass

    on_NoneType = on_Constant

    def on_Expr(self, node: ast.Expr) -> None:
        self.visits[type(node.value)](self, node.value)

    on_keyword = on_Expr

    def on_BinOp(self, node: ast.BinOp) -> None:
        self.visits[type(node.left)](self, node.left)
        self.visits[type(node.right)](self, node.right)

    def on_Subscript(self, node: ast.Subscript) -> None:
        self.visits[type(node.value)](self, node.value)
        self.visits[type(node.slice)](self, node.slice)

    # Statements

    def on_Module(self, node: ast.Module) -> None:
        self.block(node.body)

    def on_Assign(self, node: ast.Assign) -> None:
        owner = self._owner
        if type(node.value) is ast.Lambda and self.scope is self.module and len(node.targets) == 1:
            self._owner = getattr(node.targets[0], "id", None)  # as good as a `def`
        self.visits[type(node.value)](self, node.value)
        self._owner = owner
        self.walk_all(node.targets)

    def on_AugAssign(self, node: ast.AugAssign) -> None:
        self.walk(node.value)
        if isinstance(node.target, ast.Name):
            self.load(node.target.id, node.lineno)
            self.scope.local.add(node.target.id)
        else:
            self.walk(node.target)

    def on_AnnAssign(self, node: ast.AnnAssign) -> None:
        self.walk(node.value)
        if node.value is None and isinstance(node.target, ast.Name):
            self.scope.local.add(node.target.id)
        else:
            self.walk(node.target)
        if self.scope.kind != "function" and not self.lazy_annotations:
            self.walk(node.annotation)

    def on_TypeAlias(self, node: Any) -> None:
        self._type_parameters(node)
        self.walk(node.name)
        self.walk_excused(node.value)

    def _type_parameters(self, node: ast.AST) -> None:
        for parameter in getattr(node, "type_params", ()):
            self.excused.add(parameter.name)
            self.walk_excused(getattr(parameter, "bound", None))
            self.walk_excused(getattr(parameter, "default_value", None))

    def on_Return(self, node: ast.Return) -> None:
        self.has_return |= self.scope is self.module
        self.walk(node.value)

    def on_For(self, node: ast.For) -> None:
        self.walk(node.iter)
        self.walk(node.target)
        self._loop(node, None)

    on_AsyncFor = on_For

    def on_While(self, node: ast.While) -> None:
        self._loop(node, node.test)

    def _loop(self, node: ast.For | ast.While, test: ast.expr | None) -> None:
        early = self.scope.early
        before = len(early)
        self.walk(test)
        self.block(node.body)
        # A later turn may read what an earlier one bound.
        for name in self.scope.bound.intersection(islice(reversed(early), len(early) - before)):
            del early[name]
        self.block(node.orelse)

    def on_Match(self, node: ast.Match) -> None:
        self.walk(node.subject)
        for case in node.cases:
            self.walk_all((case.pattern, case.guard))
            self.block(case.body)

    def on_MatchAs(self, node: ast.MatchAs) -> None:
        self.walk(getattr(node, "pattern", None))
        if node.name:
            self.bind(node.name, node.lineno, self.assigned)

    on_MatchStar = on_MatchAs

    def on_MatchMapping(self, node: ast.MatchMapping) -> None:
        self.walk_all((*node.keys, *node.patterns))
        if node.rest:
            self.bind(node.rest, node.lineno, self.assigned)

    # Scopes

    def on_FunctionDef(self, node: Function) -> None:
        signature = node.args
        parameters = [*signature.posonlyargs, *signature.args, *signature.kwonlyargs]
        parameters += filter(None, (signature.vararg, signature.kwarg))
        self.walk_all((*signature.defaults, *signature.kw_defaults))
        owner = self._owner
        if not isinstance(node, ast.Lambda):
            if not self.lazy_annotations:
                self.walk_all([node.returns, *[parameter.annotation for parameter in parameters]])
            self._start_definition(node)
        names = {parameter.arg for parameter in parameters}
        self.assigned |= names
        scope = self.scope = Scope("function", self.scope)
        scope.bound |= names
        self.function_body(node, names)
        self.scope = scope.parent
        self._end_function(scope)
        self._owner = owner
        if not isinstance(node, ast.Lambda):
            self.bind(node.name, node.lineno, self.defined)

    on_AsyncFunctionDef = on_Lambda = on_FunctionDef

    def function_body(self, node: Function, parameters: set[str]) -> None:
        raise NotImplementedError

    def _start_definition(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> None:
        self.walk_all(node.decorator_list)
        self._type_parameters(node)
        if self.scope is self.module:
            self._owner = node.name

    def _end_function(self, scope: Scope) -> None:
        local = (scope.bound | scope.local) - scope.global_ - scope.nonlocal_
        for name, line in scope.early.items():
            if name not in local:
                scope.later.append(Read(name, line, self._owner))
            elif name not in scope.shared:
                self.unbound_locals.append((name, line))
        self._pass_outwards(scope, local)

    def _pass_outwards(self, scope: Scope, local: set[str]) -> None:
        for read in scope.later:
            if read.name not in local:
                (self.module if read.name in scope.global_ else scope.parent).later.append(read)
        self.bound_by_functions |= scope.global_ & scope.bound
        scope.parent.shared |= scope.nonlocal_ | scope.shared

    def on_ClassDef(self, node: ast.ClassDef) -> None:
        owner = self._owner
        self.walk_all((*node.bases, *node.keywords))
        self._start_definition(node)
        scope = self.scope = Scope("class", self.scope)
        self.block(node.body)
        self.scope = scope.parent
        if any(keyword.arg == "metaclass" for keyword in node.keywords):
            self.excused.update(scope.early)  # its `__prepare__` may supply them
        self._read_outside(scope)
        self._pass_outwards(scope, set())
        self._owner = owner
        self.bind(node.name, node.lineno, self.defined)

    def on_ListComp(self, node: Comprehension) -> None:
        self.walk(node.generators[0].iter)
        scope = self.scope = Scope("comprehension", self.scope)
        for number, clause in enumerate(node.generators):
            self.walk_all((clause.iter if number else None, clause.target, *clause.ifs))
        self.walk_all((node.key, node.value) if isinstance(node, ast.DictComp) else (node.elt,))
        self.scope = scope.parent
        if isinstance(node, ast.GeneratorExp):
            self.probed.update(scope.early.keys() - scope.bound)  # it may be consumed after they are bound
        self._read_outside(scope)
        self._pass_outwards(scope, scope.bound)

    on_SetComp = on_DictComp = on_GeneratorExp = on_ListComp

    def _read_outside(self, scope: Scope) -> None:
        for name, line in scope.early.items():
            if name not in scope.bound:
                self.load(name, line)
