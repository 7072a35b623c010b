"""What the runner asks of a set of tasks, and the built-in set."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import pycodemode
from pycodemode.bench.grading import Grade
from pycodemode.bench.services import SERVICES, new_world
from pycodemode.bench.services.facts import TODAY
from pycodemode.bench.services.service import ServiceSource
from pycodemode.bench.services.world import World
from pycodemode.bench.tasks import TASKS
from pycodemode.bench.tasks.task import BuiltInTask

if TYPE_CHECKING:
    from pycodemode import Call, CodeMode, Session

INSTRUCTIONS = (
    "Do what the user asks with the tools, without asking back. Make independent calls together. "
    'End your reply with a line "Answer: " and only what was asked for, or "Answer: done".'
)


class Task(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def kind(self) -> str: ...
    @property
    def prompts(self) -> Sequence[str]: ...


class Trial(Protocol):
    """One run of a task, made ready."""

    async def grade(self, replies: Sequence[str], writes: Sequence[Call]) -> Grade:
        """`writes` are the model's calls that may have changed something."""


class Suite(Protocol):
    system: str
    digest: str  # changes when the tasks do
    concurrency: int  # how many runs at once suit it
    session_tools: int  # how many tools `begin` adds

    @property
    def tasks(self) -> Sequence[Task]: ...

    def host(self, scratch: Path, **options: Any) -> CodeMode: ...

    async def begin(self, task: str, host: CodeMode, session: Session) -> Trial: ...


def digest_of(value: object) -> str:
    return sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]


def with_strays(grade: Grade, strays: Sequence[Call]) -> Grade:
    if not strays:
        return grade
    problem = f"stray writes: {len(strays)}, such as {strays[0].path}"
    return Grade([*grade.problems, problem], grade.stray_writes + len(strays))


class SimulatedSuite:
    system = f"Today is {TODAY}. {INSTRUCTIONS}"
    concurrency = 4
    session_tools = sum(len(service.definitions) for service in SERVICES.values())
    tasks = TASKS

    def __init__(self) -> None:
        definitions = [service.definitions for service in SERVICES.values()]
        self.digest = digest_of([[task.prompts for task in TASKS], definitions, new_world().tables])

    def host(self, scratch: Path, **options: Any) -> CodeMode:
        return pycodemode.CodeMode(policy=pycodemode.Policy(judge=lambda call: "allow"), state=scratch, **options)

    async def begin(self, task: str, host: CodeMode, session: Session) -> Trial:
        world = new_world()
        # As the session's own sources, so that no run gains from the shapes that the host observed in another.
        for service in SERVICES.values():
            for account in service.accounts or (None,):
                await session.add(service.name, ServiceSource(service, world, account), account=account)
        return _SimulatedTrial(next(each for each in TASKS if each.name == task), world)


@dataclass(frozen=True)
class _SimulatedTrial:
    task: BuiltInTask
    world: World

    async def grade(self, replies: Sequence[str], writes: Sequence[Call]) -> Grade:
        to_padding = [call for call in writes if call.tool and call.tool.server not in SERVICES]
        return with_strays(self.task.grade(self.world, replies), to_padding)
