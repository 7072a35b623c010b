"""What the sessions of one host share."""

import asyncio
import logging
from collections.abc import Coroutine, Sequence
from contextvars import copy_context
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pycodemode.bridge.access import SharedAccess
from pycodemode.bridge.calls import Approver
from pycodemode.bridge.eager import Starter, Work
from pycodemode.bridge.journal import Journal
from pycodemode.bridge.policy import Globs
from pycodemode.bridge.storage import Storage
from pycodemode.check import Checker
from pycodemode.host.residents import Resident, Residents
from pycodemode.limits import Limits
from pycodemode.sandbox import Pool
from pycodemode.state import Lease

logger = logging.getLogger("pycodemode")
_T = TypeVar("_T")


@dataclass(slots=True)
class Services:
    storage: Storage
    shared: SharedAccess
    journal: Journal
    pool: Pool
    checker: Checker | None
    residents: Residents
    limits: Limits
    approver: Approver | None
    imports: Sequence[str]
    pinned: Globs
    prompt_tokens: int
    approve_command: str
    leases: set[Lease] = field(default_factory=set)
    tasks: set[asyncio.Task[Any]] = field(default_factory=set)
    active: set[Resident] = field(default_factory=set)  # in a turn, or holding a lease
    customised: set[Resident] = field(default_factory=set)  # with sources, a policy or a context to remember
    starter: Starter = field(default_factory=Starter)
    loop: asyncio.AbstractEventLoop | None = None
    closed: bool = False

    def discard_later(self, resident: Resident) -> None:
        """An unnamed session that the application has dropped. The collector may call this on any thread."""
        if self.loop is not None and not self.loop.is_closed():
            self.loop.call_soon_threadsafe(self._discard, resident)

    def _discard(self, resident: Resident) -> None:
        if not self.closed and (resident in self.residents.live or resident in self.customised):
            self.customised.discard(resident)
            self.spawn(resident.close())

    def spawn(self, work: Coroutine[Any, Any, _T]) -> asyncio.Task[_T]:
        """Run in the background. Closing the host waits for it."""
        return self._keep(asyncio.create_task(work))

    def start_now(self, work: Work) -> None:
        if task := self.starter.start(work, copy_context()):
            self._keep(task)

    def _keep(self, task: asyncio.Task[_T]) -> asyncio.Task[_T]:
        self.tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self.tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            logger.error("A background task failed", exc_info=error)
