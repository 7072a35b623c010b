"""Gives a session's callers their turns one at a time, and puts the session away between them."""

import asyncio
import logging
import os
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from pycodemode import wire
from pycodemode.bridge.access import Access
from pycodemode.bridge.bridge import callers
from pycodemode.bridge.calls import Approval
from pycodemode.bridge.events import Listener
from pycodemode.errors import ConfigError, StateError
from pycodemode.host.briefing import Briefing
from pycodemode.host.pausing import Pausing
from pycodemode.host.result import Result
from pycodemode.host.scripts import Scripts
from pycodemode.host.services import Services
from pycodemode.host.shelf import Shelf, StoredShelf
from pycodemode.host.turn import Turn
from pycodemode.host.workspace import Workspace

logger = logging.getLogger("pycodemode")
_T = TypeVar("_T")

# A named session is saved and its lease given up this soon after a script, later if saving it is slow.
LINGER_SECONDS = 0.02, 1.0
RETRY_SECONDS = 3.0


class Runner:
    def __init__(self, services: Services, name: str | None) -> None:
        self.id = name or f"~{os.urandom(8).hex()}"
        self.access = Access(services.shared, name)
        self.briefing = Briefing(services, self.access, name)
        self.last_used = time.monotonic()
        self.deleted = False
        self._services = services
        self._shelf = Shelf(self.id) if name is None else StoredShelf(name, services)
        self._workspace = Workspace(services, self.access, self._shelf, self.briefing, self)
        self._pausing = Pausing(services, self.access, self._workspace)
        self._scripts = Scripts(services, self.access, self.briefing, self._workspace, self._pausing)
        self._lock = asyncio.Lock()
        self._turns: set[Turn] = set()  # the one under way, and those that wait for it
        self._rest_timer: asyncio.TimerHandle | None = None

    @property
    def busy(self) -> bool:
        return bool(self._turns)

    @property
    def needs_its_worker(self) -> bool:
        return self._pausing.needs_its_worker

    async def exec(self, code: str, listener: Listener | None) -> Result:
        return await self._take_turn(partial(self._scripts.exec, code), runs_script=True, listener=listener)

    async def resume(self, approval: Approval | None, listener: Listener | None) -> Result:
        return await self._take_turn(partial(self._scripts.resume, approval), runs_script=True, listener=listener)

    async def variable(self, name: str) -> wire.Fetched:
        return await self._take_turn(partial(self._fetch, name))

    async def put_away(self) -> None:
        """Give up the worker, keeping the variables."""
        await self._take_turn(self._put_away)

    async def close(self, *, delete: bool = False) -> None:
        """Stop every script and give up the worker. Only a named session that is not deleted can come back."""
        self._refuse_own_tool()
        for turn in list(self._turns):
            if turn.runs_script:
                turn.cancel()
        erase = delete or not self._shelf.lasting
        try:
            await self._take_turn(self._delete if erase else self._put_away)
        finally:
            await self.access.own.aclose()
        if erase:
            await self.access.own.erase()

    def _refuse_own_tool(self) -> None:
        if self._turns and self.access in callers():
            raise ConfigError("A tool cannot use the session whose script is waiting for it. Use another session.")

    async def _take_turn(
        self, work: Callable[[Turn], Awaitable[_T]], *, runs_script: bool = False, listener: Listener | None = None
    ) -> _T:
        """The work goes on in a task of its own, so that cancelling the caller cannot leave it half done."""
        self._refuse_own_tool()
        turn = Turn(self._services.limits.wall_seconds, runs_script=runs_script, listener=listener)
        self._turns.add(turn)
        self._services.active.add(self)
        try:
            await self._lock.acquire()
        except asyncio.CancelledError:
            self._leave(turn)
            raise
        turn.begin()
        outcome: asyncio.Future[_T] = asyncio.get_running_loop().create_future()
        self._services.start_now(self._work(work, turn, outcome))
        try:
            return await outcome
        except asyncio.CancelledError:
            turn.cancel()
            raise

    async def _work(self, work: Callable[[Turn], Awaitable[_T]], turn: Turn, outcome: asyncio.Future[_T]) -> None:
        if self._rest_timer is not None:
            self._rest_timer.cancel()
        try:
            value = await work(turn)
            if not outcome.done():
                outcome.set_result(value)
            elif isinstance(value, Result) and value.report:
                self._workspace.notes.append(f"The previous script's result was not delivered. {value.report}")
        except Exception as error:
            if not outcome.done():
                outcome.set_exception(error)
        finally:
            outcome.cancel()
            turn.on_cancel, self.last_used = None, time.monotonic()
            self._lock.release()
            self._leave(turn)

    def _leave(self, turn: Turn) -> None:
        self._turns.remove(turn)
        if self._turns:
            return
        self._services.residents.became_idle()
        if self._shelf.lease is None:
            self._services.active.discard(self)
        elif not self._services.closed:
            shortest, longest = LINGER_SECONDS
            linger = min(max(shortest, 5 * self._workspace.save_seconds), longest)
            delay = RETRY_SECONDS if turn.failed else linger
            self._rest_timer = asyncio.get_running_loop().call_later(delay, self._begin_rest)

    def _begin_rest(self) -> None:
        if not self._services.closed:
            self._services.spawn(self._take_turn(self._rest))

    async def _rest(self, turn: Turn) -> None:
        try:
            await self._pausing.release_session()
        except StateError as error:
            turn.failed = True
            logger.warning("Session %s could not be saved: %s", self.id, error)

    async def _put_away(self, turn: Turn) -> None:
        workspace, pausing = self._workspace, self._pausing
        if pausing.needs_its_worker:
            await pausing.take_session(turn)
        if pausing.needs_its_worker:
            await self._scripts.cancel_pause(turn, "the host needed its worker")
        if self._shelf.lasting:
            if self._shelf.lease is not None and self._shelf.lease.ended and workspace.link is not None:
                await pausing.take_session(turn)
            await pausing.release_session()
            if pausing.run is not None:
                workspace.forget_revision()
        else:
            await workspace.save()
        workspace.drop_worker()

    async def _delete(self, turn: Turn) -> None:
        await self._pausing.take_session(turn)
        await self._pausing.discard("its session was closed")
        await self._shelf.delete()
        self._workspace.clear()
        self.briefing.forget()
        self.deleted = True

    async def _fetch(self, name: str, turn: Turn) -> wire.Fetched:
        await self._pausing.take_session(turn)
        if self._pausing.run is not None:
            raise ConfigError("Variables cannot be read while a script is paused. Resume it first.")
        return await self._workspace.fetch(name, turn)
