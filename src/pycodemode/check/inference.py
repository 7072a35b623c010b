"""Asks mypy what a built-in, a method or a library function gives for these values."""

from pycodemode.check.engine import SLOTS, Engine, Outline
from pycodemode.check.findings import Findings
from pycodemode.check.results import ITERATOR, LIST, SET, TUPLE, Results
from pycodemode.check.values import (
    NONE,
    STR,
    UNKNOWN,
    Arguments,
    Collection,
    Const,
    Either,
    Instance,
    Items,
    Object,
    Pending,
    Record,
    Table,
    Value,
    instance,
    join_all,
)

_DICT, _TASK, _AWAITABLE = "builtins.dict", "library.Task", "typing.Awaitable"
_ANY = ("Any",)
_Parts = tuple[str, tuple[Value, ...]]


class Inference:
    def __init__(self, engine: Engine, findings: Findings, results: Results) -> None:
        self._engine, self._findings, self._results = engine, findings, results
        self.made: Value | None = None  # the latest result that is a new value, rather than one of those given

    def call(self, name: str, receiver: Value | None, given: Arguments) -> Value | None:
        """None when mypy cannot tell, in which case the call may do anything with its arguments."""
        if given.starred or given.spread:
            return None
        slots: list[Value] = []
        outlines: list[tuple[str | int, ...]] = []
        values = given.positional if receiver is None else [receiver, *given.positional]
        values = [*values, *given.named.values()] if given.named else values
        for value in values:
            head, contents = self._take_apart(value)
            if contents:
                outlines.append((head, *range(len(slots), len(slots) + len(contents))))
                slots += contents
            else:
                outlines.append((head,))
        if len(slots) > SLOTS or len(outlines) > SLOTS:
            return None
        answer = self._engine.infer(name, receiver is not None, tuple(outlines), tuple(given.named))
        if isinstance(answer, tuple) and answer[0] == "Union":  # it may give back an argument, such as a default
            whole: dict[object, Value] = {o: value for o, value in zip(outlines, values, strict=True) if len(o) > 1}
            return join_all([whole.get(part) or _put_together(part, slots) for part in answer[1:]])
        if answer is None or answer == _ANY:
            return None
        if isinstance(answer, int):
            return slots[answer]
        self.made = _put_together(answer, slots)
        return self.made

    def _take_apart(self, value: Value) -> _Parts:
        """A value's class, and what stands for its type arguments."""
        if type(value) is Const:
            return value.widened.cls, ()
        if type(value) is Items:
            return value.cls, (value.item,)
        if type(value) is Collection and value.is_list:
            return LIST, (self._results.contents(value),)
        if type(value) is Table or type(value) is Collection:
            return _DICT, (self._results.item(value), self._results.contents(value))
        if type(value) is Pending:
            return _TASK if value.is_task else _AWAITABLE, (value.result,)
        if type(value) is Either:
            return self._take_apart_each(value)
        if type(value) is Object:  # a named tuple may be looped over
            value.attributes.escape()
        if value not in self._findings.doubted:
            if type(value) is Instance:
                return value.cls, ()
            if type(value) is Record:
                return _DICT, (STR, UNKNOWN)
        return "None" if value is NONE else "Any", ()

    def _take_apart_each(self, value: Either) -> _Parts:
        options = [self._take_apart(member) for member in value.members if member is not NONE]
        heads = {head for head, _ in options}
        if len(heads) == 1:
            return heads.pop(), tuple(map(join_all, zip(*(contents for _, contents in options), strict=True)))
        if heads and heads <= {LIST, TUPLE, SET, ITERATOR}:
            return ITERATOR, (self._results.item(value),)
        value.escape()
        return "Any", ()


def _put_together(outline: Outline | str, slots: list[Value]) -> Value:
    if isinstance(outline, int):
        return slots[outline]
    head = str(outline[0])
    if len(outline) == 1 and "." in head:
        return instance(head)
    parts = [_put_together(part, slots) for part in outline[1:]]
    if head in (LIST, TUPLE, SET, ITERATOR):
        return Items(head, parts)
    if head == "Tuple":
        return Items(TUPLE, parts, in_order=True)
    if head == "Union":
        return join_all(parts)
    if head in (_TASK, _AWAITABLE):
        return Pending(parts[0], is_task=head == _TASK)
    for part in parts:
        part.escape()
    return NONE if head == "None" else UNKNOWN
