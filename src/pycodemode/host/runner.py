"""Takes a session's turns one at a time: runs, pauses, resumes, and puts the session away between them."""

import asyncio
import logging
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from pycodemode import wire
from pycodemode.bridge.access import Access
from pycodemode.bridge.bridge import Ticket
from pycodemode.bridge.calls import Approval, Decision, Question
from pycodemode.bridge.events import Listener
from pycodemode.errors import ConfigError, SandboxError, StateError
from pycodemode.host import asking, report, source_text
from pycodemode.host.briefing import Briefing
from pycodemode.host.link import WorkerGone
from pycodemode.host.pausing import Pausing
from pycodemode.host.result import Result
from pycodemode.host.run import Run
from pycodemode.host.services import Services
from pycodemode.host.shelf import Shelf, StoredShelf
from pycodemode.host.turn import Turn
from pycodemode.host.workspace import Workspace

logger = logging.getLogger("pycodemode")
_T = TypeVar("_T")

# A named session is saved and its lease given up this soon after a script, later if saving it is slow.
LINGER_SECONDS = 0.02, 1.0
RETRY_SECONDS = 3.0
# A callback that takes longer is waiting for a person, so the run is made to survive a crash meanwhile.
PROMPT_ANSWER_SECONDS = 0.25


class Runner:
    def __init__(self, services: Services, name: str | None) -> None:
        self.id = name or f"~{os.urandom(8).hex()}"
        self.access = Access(services.shared, name)
        self.briefing = Briefing(services, self.access, name)
        self.shelf = Shelf(self.id) if name is None else StoredShelf(name, services)
        self.workspace = Workspace(services, self.access, self.shelf, self.briefing, self)
        self.pausing = Pausing(services, self.access, self.workspace)
        self.last_used = time.monotonic()
        self._services = services
        self._lock = asyncio.Lock()
        self._turn: Turn | None = None
        self._rest_timer: asyncio.TimerHandle | None = None

    @property
    def busy(self) -> bool:
        return self._lock.locked()

    @property
    def needs_its_worker(self) -> bool:
        return self.pausing.needs_its_worker

    async def exec(self, code: str, listener: Listener | None) -> Result:
        return await self._take_turn(lambda turn: self._reporting(self._exec(code, turn)), listener)

    async def resume(self, approval: Approval | None, listener: Listener | None) -> Result:
        return await self._take_turn(lambda turn: self._reporting(self._resume(approval, turn)), listener)

    async def variable(self, name: str) -> wire.Fetched:
        return await self._take_turn(lambda turn: self._fetch(name, turn))

    async def put_away(self) -> None:
        """Give up the worker, keeping the variables."""
        await self._take_turn(self._put_away)

    async def close(self, *, delete: bool = False) -> None:
        """Stop any script and give up the worker. Only a named session that is not deleted can come back."""
        if self._turn is not None and self._turn.may_run_script:
            self._turn.cancel()
        try:
            await self._take_turn(self._delete if delete or not self.shelf.lasting else self._put_away)
        finally:
            await self.access.own.aclose()

    async def _take_turn(self, work: Callable[[Turn], Awaitable[_T]], listener: Listener | None = None) -> _T:
        """The work goes on in a task of its own, so that cancelling the caller cannot leave it half done."""
        await self._lock.acquire()
        if self._rest_timer is not None:
            self._rest_timer.cancel()
        turn = self._turn = Turn(listener, self._services.limits.wall_seconds)
        outcome: asyncio.Future[_T] = asyncio.get_running_loop().create_future()
        self._services.active.add(self)
        self._services.start_now(self._work(work, turn, outcome))
        try:
            return await outcome
        except asyncio.CancelledError:
            turn.cancel()
            raise

    async def _work(self, work: Callable[[Turn], Awaitable[_T]], turn: Turn, outcome: asyncio.Future[_T]) -> None:
        try:
            value = await work(turn)
            if not outcome.done():
                outcome.set_result(value)
            elif isinstance(value, Result) and value.report:
                self.workspace.notes.append(f"The previous script's result was not delivered. {value.report}")
        except Exception as error:
            if not outcome.done():
                outcome.set_exception(error)
        finally:
            outcome.cancel()
            self._turn, self.last_used = None, time.monotonic()
            self._lock.release()
            self._services.residents.became_idle()
            if self.shelf.lease is None:
                self._services.active.discard(self)
            elif not self._services.closed:
                shortest, longest = LINGER_SECONDS
                linger = min(max(shortest, 5 * self.workspace.save_seconds), longest)
                delay = RETRY_SECONDS if turn.failed else linger
                self._rest_timer = asyncio.get_running_loop().call_later(delay, self._begin_rest)

    def _begin_rest(self) -> None:
        if not self._services.closed:
            self._services.spawn(self._take_turn(self._rest))

    async def _rest(self, turn: Turn) -> None:
        try:
            await self._release()
        except StateError as error:
            turn.failed = True
            logger.warning("Session %s could not be saved: %s", self.id, error)

    async def _release(self) -> None:
        if self.shelf.lease is not None and not self.shelf.lease.ended:
            await self.workspace.save(variables=self.pausing.run is None)
        await self.shelf.release()

    async def _put_away(self, turn: Turn) -> None:
        if self.pausing.needs_its_worker:
            await self._open(turn)
            await self._cancel_pause(turn, "the host needed its worker")
        if self.shelf.lasting:
            if self.shelf.lease is not None and self.shelf.lease.ended and self.workspace.link is not None:
                await self._open(turn)
            await self._release()
            if self.pausing.run is not None:
                self.workspace.forget_revision()
        else:
            await self.workspace.save()
        self.workspace.drop_worker()

    async def _delete(self, turn: Turn) -> None:
        await self._open(turn)
        await self.pausing.discard("its session was closed")
        await self.shelf.delete()
        self.workspace.clear()
        self.briefing.forget()

    async def _open(self, turn: Turn) -> None:
        """Become the session's runner, and catch up with whatever another host did to it."""
        row = await self.shelf.acquire(turn.check_patience)
        if row is None:
            return
        try:
            await self.pausing.catch_up(row)
        except BaseException:
            # Holding on would let the next turn skip this, and save over what was never loaded.
            self.shelf.abandon()
            raise

    async def _reporting(self, work: Awaitable[Result]) -> Result:
        try:
            result = await work
        except (SandboxError, StateError, TimeoutError) as error:
            result = Result("error", report=f"Nothing ran: {error}")
        notes, self.workspace.notes = self.workspace.notes, []
        with suppress(StateError):
            if news := await self.briefing.news():
                notes.append(news)
        if notes:
            result.report = "\n".join(filter(None, [result.report, *notes]))
        redact = self.access.redactor.text
        result.report, result.notes = redact(result.report), redact("\n".join(notes))
        result.shown = [redact(block) if isinstance(block, str) else block for block in result.shown]
        return result

    async def _exec(self, code: str, turn: Turn) -> Result:
        turn.may_run_script = True
        if not code or code.isspace():
            await self._open(turn)
            return await self._resume(None, turn) if self.pausing.run else Result("ok")
        if fault := source_text.refusal(code):
            return report.rejection([fault])
        self.briefing.begin()
        if self.access.unsettled:
            turn.waiting_on = asyncio.create_task(self.access.settle(code))
            await asyncio.wait([turn.waiting_on])
        await self._open(turn)
        if self.pausing.run is not None:
            await self._cancel_pause(turn, "new code came")
        code = self.access.redactor.text(source_text.clean(code))
        link = await self.workspace.worker(turn.check_patience)
        run = Run(self._services, self.access, self.shelf, code)
        self._begin(run, turn)
        await run.launch(link, self.workspace.memory)
        return await self._drive(run, turn)

    async def _resume(self, approval: Approval | None, turn: Turn) -> Result:
        turn.may_run_script = True
        await self._open(turn)
        run = self.pausing.run
        if run is None:
            return Result("error", report="No script is paused in this session.")
        if missing := await self.pausing.missing_tool():
            return self._paused(run, f"It cannot go on in this process: {missing}")
        recorded = await self.pausing.recorded_decision()
        approval = recorded if approval is None or recorded is False else approval
        if approval is None:
            decisions = await self._ask(run, turn)
        else:
            decisions = await asking.decisions_of(approval, run.bridge.waiting)
            run.approval = approval if callable(approval) else None
        if decisions is None:
            return self._paused(run)
        await self.pausing.reenter(turn, lambda: self._begin(run, turn))
        await self._answer(run, decisions)
        return await self._drive(run, turn)

    def _begin(self, run: Run, turn: Turn) -> None:
        turn.check_cancelled()
        turn.run = run
        self.workspace.starting(run)
        run.bridge.adopt_context()
        run.log.started(turn.listener, self.shelf.fence)

    async def _drive(self, run: Run, turn: Turn) -> Result:
        while not await run.advance():
            calls = [ticket.call for ticket in run.bridge.waiting]
            run.question = Question(os.urandom(5).hex(), self.id, self.access.context, run.code, calls)
            try:
                decisions = await self._ask(run, turn)
                if decisions is None and not run.stopped:
                    return await self._pause(run, turn)
                await self.pausing.withdraw()
            except StateError as error:
                self.pausing.forget()
                run.stop(f"its pause could not be stored. {error}")
            else:
                await self._answer(run, decisions or {})
        return await self._finish(run)

    async def _answer(self, run: Run, decisions: dict[Ticket, Decision]) -> None:
        try:
            await run.answer(decisions)
        except StateError as error:
            run.stop(f"the approval could not be stored. {error}")

    async def _ask(self, run: Run, turn: Turn) -> dict[Ticket, Decision] | None:
        """The application's answer, or None if it gives none."""
        if run.approval is None and self._services.approver is None:
            return None
        task = asyncio.create_task(self._consult(run))
        turn.waiting_on = task
        try:
            await asyncio.wait([task], timeout=PROMPT_ANSWER_SECONDS)
            if not task.done() and self.shelf.lasting:
                await self.pausing.store(run)
            await asyncio.wait([task])
        finally:
            task.cancel()
        if task.cancelled() or turn.cancelled:
            return None
        if error := task.exception():
            logger.error("The approval callback failed, so the run is paused", exc_info=error)
            return None
        return task.result()

    async def _consult(self, run: Run) -> dict[Ticket, Decision] | None:
        approval, approver = run.approval, self._services.approver
        if approval is None and approver is not None:
            approval = await asking.call_back(approver, run.question)
        return None if approval is None else await asking.decisions_of(approval, run.bridge.waiting)

    async def _pause(self, run: Run, turn: Turn) -> Result:
        await self.pausing.store(run)
        turn.run = None
        run.log.ended("paused", "", run.watch.seconds)
        with suppress(StateError):
            await run.log.flush()
            await self.shelf.release()
        return self._paused(run)

    def _paused(self, run: Run, note: str | None = None) -> Result:
        assert run.question is not None
        if note:
            self.workspace.notes.append(note)
        return report.paused(run, run.question, self._services.limits, self._services.approve_command)

    async def _cancel_pause(self, turn: Turn, why: str) -> None:
        run = self.pausing.run
        assert run is not None
        await self.pausing.reenter(turn, lambda: self._begin(run, turn))
        run.stop(why, cancel_calls=True)
        await run.advance()
        await self._finish(run)
        turn.run = None
        calls = "\n".join(report.summary(run.bridge.calls))
        self.workspace.notes.append(f"The paused script was cancelled, as {why}. {calls}")

    async def _finish(self, run: Run) -> Result:
        workspace = self.workspace
        if run.bridge.samples:
            await run.bridge.samples.learn(self._services.storage)
        result = report.ended(run, self._services.limits, workspace.shapes_shown)
        workspace.absorb(run)
        error = "" if result.status == "ok" else run.stopped or (run.done and run.done.error) or result.report
        run.log.ended(result.status, self.access.redactor.text(error), run.watch.seconds)
        try:
            if run.log.wrote:
                await run.log.flush()
            await workspace.mark()
        except StateError as problem:
            workspace.notes.append(f"The session could not be saved: {problem}")
        return result

    async def _fetch(self, name: str, turn: Turn) -> wire.Fetched:
        await self._open(turn)
        if self.pausing.run is not None:
            raise ConfigError("Variables cannot be read while a script is paused. Resume it first.")
        link = await self.workspace.worker(turn.check_patience)
        try:
            return await link.request(wire.Fetch(name), wire.Fetched, self.workspace.exchange_seconds)
        except WorkerGone as gone:
            raise SandboxError(f"The worker ended while it read {name}: {gone}") from None
