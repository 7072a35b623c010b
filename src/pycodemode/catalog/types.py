"""The small type tree that a schema becomes, and that declarations and stubs are written from.

A type is a union of members, each of one JSON kind. It is never narrower than its schema: what the tree cannot say,
such as a pattern or a bound, it leaves out. The types inside arrays and records are worked out when first read, so
a schema that refers to itself gives a cycle and no endless expansion.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

Schema = dict[str, Any]

# What an object's schema says about keys that it does not list: it forbids them, says nothing, or invites them.
Others = Literal["closed", "silent", "open"]


class Type:
    """The values that meet all of `schemas`."""

    def __init__(self, schemas: tuple[Schema, ...], expand: Callable[["Type"], "Meaning"]) -> None:
        self.schemas = schemas
        self._expand = expand

    @cached_property
    def meaning(self) -> "Meaning":
        return self._expand(self)

    @property
    def members(self) -> "Members":
        return self.meaning.members


@dataclass(frozen=True, slots=True)
class Scalar:
    """`implied` marks a kind that is valid only because the schema names no type. Declarations leave it out."""

    kind: Literal["None", "bool", "int", "float", "str"]
    values: tuple[Any, ...] | None = None
    implied: bool = False


@dataclass(frozen=True, slots=True)
class Array:
    """With `prefix`, the first items have types of their own. `item` None is any value."""

    item: Type | None = None
    prefix: tuple[Type, ...] = ()
    implied: bool = False


@dataclass(frozen=True, slots=True)
class Field:
    """`conditional` says that `type` holds only for some values of the other fields."""

    type: Type
    required: bool
    conditional: bool = False


@dataclass(frozen=True, slots=True, eq=False)
class Record:
    """An object. `other` is the type of its unlisted keys' values, or None for any."""

    fields: dict[str, Field] = field(default_factory=dict)
    others: Others = "silent"
    other: Type | None = None
    implied: bool = False


Member = Scalar | Array | Record
Members = tuple[Member, ...]

NO_DEFAULT: Any = object()

_ALTERNATIVES_AT_ONCE = 3
_NUMBERS = ("int", "float")
# The keywords that `Meaning.rules` keeps, and the kinds that each applies to.
BOUNDS = {
    "minimum": _NUMBERS,
    "maximum": _NUMBERS,
    "exclusiveMinimum": _NUMBERS,
    "exclusiveMaximum": _NUMBERS,
    "minLength": ("str",),
    "maxLength": ("str",),
    "minItems": ("list",),
    "maxItems": ("list",),
}


@dataclass(frozen=True, slots=True)
class Meaning:
    """A type's members, and what its schemas say to a reader."""

    members: Members
    name: str = ""
    description: str = ""
    default: Any = NO_DEFAULT
    rules: Schema = field(default_factory=dict)  # the format and the bounds, by keyword


ANYTHING: Members = (
    Scalar("str", implied=True),
    Scalar("float", implied=True),
    Scalar("bool", implied=True),
    Array(implied=True),
    Record(implied=True),
    Scalar("None", implied=True),
)


def has_fields(member: Member) -> bool:
    return isinstance(member, Record) and bool(member.fields)


def records_in(meanings: Iterable[Meaning]) -> Iterator[Record]:
    """The records with fields that these types hold, outermost first. A union's many alternatives count as deeper."""
    waiting = deque(meaning.members for meaning in meanings)
    seen: set[Member] = set()
    while waiting:
        members = [member for member in waiting.popleft() if not isinstance(member, Scalar) and member not in seen]
        for member in members[:_ALTERNATIVES_AT_ONCE]:
            seen.add(member)
            if isinstance(member, Array):
                inner = [member.item, *member.prefix]
            else:
                inner = [member.other, *(field.type for field in member.fields.values())]
                if member.fields:
                    yield member
            waiting += (type_.members for type_ in inner if type_)
        if len(members) > _ALTERNATIVES_AT_ONCE:
            waiting.append(tuple(members))


def is_anything(members: Members) -> bool:
    """Does every JSON value belong?"""
    return len({_whole_kind(member) for member in members} - {None, "int"}) == len(ANYTHING)


def belongs(value: Any, members: Members) -> bool:
    """Is this plainly a value of the type? Only scalars, flat lists and the empty object are judged."""
    for member in members:
        if isinstance(member, Scalar):
            kind = "None" if value is None else type(value).__name__
            fits = kind == member.kind or (kind, member.kind) == ("int", "float")
            if fits and (member.values is None or value in member.values):
                return not isinstance(value, float) or math.isfinite(value)
        elif isinstance(member, Record):
            if value == {} and not any(field.required for field in member.fields.values()):
                return True
        elif isinstance(value, list) and not member.prefix:
            items = ANYTHING if member.item is None else member.item.members
            if all(not isinstance(item, list | dict) and belongs(item, items) for item in value):
                return True
    return False


def _whole_kind(member: Member) -> str | None:
    if isinstance(member, Scalar):
        return member.kind if member.values is None else None
    if isinstance(member, Array):
        return "list" if member.item is None and not member.prefix else None
    return "dict" if not member.fields and member.other is None and member.others != "closed" else None


def stated(members: Members) -> Members:
    """The members that the schema's author had in mind."""
    if is_anything(members):
        return ANYTHING
    return tuple(member for member in members if not member.implied) or members
