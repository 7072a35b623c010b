"""Judging a run: its answers, the final state, and the writes that nobody asked for."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pycodemode.bench.schemas import Json
from pycodemode.bench.services.world import World, Write

# Not the digits within an id, a version or a date.
_NUMBER = r"(?<![\w.-])-?\d+(?:,\d{3})*(?:\.\d+)?(?![\w-]|\.\d)"
_ANSWER_MARK = re.compile(r"\banswer[*_ ]*:", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Grade:
    problems: list[str]
    stray_writes: int


def final_answer(reply: str) -> str:
    """What follows the last "Answer:", or failing that the whole reply."""
    return _ANSWER_MARK.split(reply)[-1]


@dataclass(frozen=True, slots=True)
class Expected:
    """Of all that matches `pattern`, an answer must name these values and no others, so hedging fails."""

    pattern: str
    values: frozenset[object]
    meaning: Callable[[str], object] = str.lower

    def problem(self, reply: str) -> str | None:
        given = {self.meaning(found) for found in re.findall(self.pattern, final_answer(reply), re.IGNORECASE)}
        return None if given == self.values else f"expected {_listed(self.values)}, got {_listed(given)}"


def _listed(values: Iterable[object]) -> str:
    return ", ".join(sorted(str(value).removesuffix(".0") for value in values)) or "no answer"


def amount(value: float) -> Expected:
    return Expected(_NUMBER, frozenset([float(value)]), lambda text: float(text.replace(",", "")))


def named(pattern: str, values: Iterable[str]) -> Expected:
    return Expected(rf"(?<![a-z0-9])(?:{pattern})(?![a-z0-9])", frozenset(value.lower() for value in values))


def commonest(pattern: str, values: Iterable[str]) -> Expected:
    (first, most), (_, next_most) = Counter(values).most_common(2)
    if most == next_most:
        raise ValueError("The seeded data has a tie, so this question has no one answer.")
    return named(pattern, [first])


@dataclass(frozen=True, slots=True)
class Change:
    """A write that a task asks for. A field's value is the one wanted, or a test of it."""

    action: Literal["create", "update", "delete"]
    table: str
    id: str | None
    fields: Json

    def accounts_for(self, write: Write) -> bool:
        if (write.action, write.table) != (self.action, self.table) or self.id not in (None, write.id):
            return False
        # An update may take two tries to reach the right value, but must leave other fields alone.
        return write.fields.keys() <= self.fields.keys() if self.action == "update" else self._fits(write.fields)

    def holds_in(self, world: World) -> bool:
        table = world.tables[self.table]
        if self.action == "delete":
            return self.id not in table
        ids = [self.id] if self.id else [write.id for write in world.writes if self.accounts_for(write)]
        return any(id in table and self._fits(table[id]) for id in ids)

    def _fits(self, row: Json) -> bool:
        return all(want(row[name]) if callable(want) else row[name] == want for name, want in self.fields.items())


def updated(table: str, rows: Iterable[Json], **fields: Any) -> list[Change]:
    return [Change("update", table, row["id"], fields) for row in rows]


def created(table: str, id: str | None = None, **fields: Any) -> Change:
    return Change("create", table, id, fields)


def deleted(table: str, id: str) -> Change:
    return Change("delete", table, id, {})


def containing(text: str) -> Callable[[str], bool]:
    return lambda value: text.lower() in value.lower()


def grade_state(world: World, wanted: Sequence[Change]) -> Grade:
    """A stray write counts even if it was undone, and so does creating the right record twice."""
    unused, stray = list(wanted), []
    for write in world.writes:
        change = next((change for change in unused if change.accounts_for(write)), None)
        if change is None:
            stray.append(write)
        elif change.action != "update":
            unused.remove(change)
    problems = []
    if missing := [change for change in wanted if not change.holds_in(world)]:
        problems.append(f"{len(missing)} of {len(wanted)} changes not made, such as {_described(missing[0])}")
    if stray:
        problems.append(f"stray writes: {len(stray)}, such as {_described(stray[0])}")
    return Grade(problems, len(stray))


def _described(write: Write | Change) -> str:
    return f"{write.action} {write.id or 'a record'} in {write.table}"
