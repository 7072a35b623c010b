"""What a turn does with a script: runs it, asks about its calls, pauses and resumes it, and reports."""

import asyncio
import logging
import os
import time
from collections.abc import Awaitable
from contextlib import suppress

from pycodemode.bridge.access import Access
from pycodemode.bridge.bridge import Ticket
from pycodemode.bridge.calls import Approval, Decision
from pycodemode.errors import SandboxError, StateError
from pycodemode.host import asking, report, source_text
from pycodemode.host.briefing import Briefing
from pycodemode.host.pausing import Pausing
from pycodemode.host.result import Result
from pycodemode.host.run import Run
from pycodemode.host.services import Services
from pycodemode.host.turn import Turn
from pycodemode.host.workspace import Workspace

logger = logging.getLogger("pycodemode")

# A callback that takes longer is waiting for a person, so the run is made to survive a crash meanwhile.
PROMPT_ANSWER_SECONDS = 0.25


class Scripts:
    """One session's. Its caller sees to it that there is one turn at a time."""

    def __init__(
        self, services: Services, access: Access, briefing: Briefing, workspace: Workspace, pausing: Pausing
    ) -> None:
        self._services, self._access, self._briefing = services, access, briefing
        self._workspace, self._shelf, self._pausing = workspace, workspace.shelf, pausing

    async def exec(self, code: str, turn: Turn) -> Result:
        return await self._with_notes(self._exec(code, turn))

    async def resume(self, approval: Approval | None, turn: Turn) -> Result:
        return await self._with_notes(self._resume(approval, turn))

    async def cancel_pause(self, turn: Turn, why: str) -> None:
        run = self._pausing.run
        assert run is not None
        await self._pausing.reenter(turn)
        run.stop(why, cancel_calls=True)
        await self._drive(run, turn)
        calls = "\n".join(report.summary(run.bridge.calls))
        self._workspace.notes.append(f"The paused script was cancelled, as {why}. {calls}")

    async def _with_notes(self, work: Awaitable[Result]) -> Result:
        try:
            result = await work
        except (SandboxError, StateError, TimeoutError) as error:
            result = Result("error", report=f"Nothing ran: {error}")
        notes, self._workspace.notes = self._workspace.notes, []
        with suppress(StateError):
            if news := await self._briefing.news():
                notes.append(news)
            # Only now, so that the host which resumes it does not say all this again.
            if result.status == "paused":
                await self._pausing.release_session()
        if notes:
            result.report = "\n".join(filter(None, [result.report, *notes]))
        redact = self._access.redactor.text
        result.report, result.notes = redact(result.report), redact("\n".join(notes))
        result.shown = [redact(block) if isinstance(block, str) else block for block in result.shown]
        return result

    async def _exec(self, code: str, turn: Turn) -> Result:
        turn.check_cancelled()
        if not code or code.isspace():
            await self._pausing.take_session(turn)
            return await self._resume(None, turn) if self._pausing.run else Result("ok")
        if fault := source_text.refusal(code):
            run = Run(self._services, self._access, self._shelf, self._access.redactor.text(source_text.mend(code)))
            run.begin(turn)
            run.ended("rejected", fault.message)
            return report.rejection([fault])
        self._briefing.begin()
        if self._access.unsettled:
            await turn.attend(self._access.settle(code))
        await self._pausing.take_session(turn)
        if self._pausing.run is not None:
            await self.cancel_pause(turn, "new code came")
        code = self._access.redactor.text(source_text.clean(code))
        link = await self._workspace.worker(turn)
        run = Run(self._services, self._access, self._shelf, code)
        self._workspace.begin(run, turn)
        await run.launch(link, self._workspace.memory, turn)
        return await self._drive(run, turn)

    async def _resume(self, approval: Approval | None, turn: Turn) -> Result:
        await self._pausing.take_session(turn)
        run = self._pausing.run
        if run is None:
            return Result("error", report="No script is paused in this session.")
        if missing := await turn.attend(self._pausing.missing_tool()):
            return self._paused(run, f"It cannot go on in this process: {missing}")
        # Of two answers sent for one question, the second must not approve the next.
        if run.asked_at > turn.requested and not (approval is None or callable(approval)):
            return self._paused(run, "The answer came before this question, so it was not applied.")
        recorded = await self._pausing.recorded_decision()
        approval = recorded if approval is None or recorded is False else approval
        if approval is None:
            decisions = await self._ask(run, turn)
        else:
            decisions = await turn.attend(asking.decisions_of(approval, run.bridge.waiting))
            run.approval = approval if callable(approval) else None
        if decisions is None:
            return self._paused(run)
        await self._pausing.reenter(turn)
        await run.answer(decisions)
        return await self._drive(run, turn)

    async def _drive(self, run: Run, turn: Turn) -> Result:
        try:
            while not await run.advance():
                run.pose(os.urandom(5).hex(), time.time())
                if await self._pauses(run, turn):
                    return self._paused(run)
        except BaseException:
            # The loop is shutting down, say. No script may go on with nobody to see to it.
            run.cancel()
            self._workspace.lose_worker(mid_script=True)
            run.ended("error", "it was cancelled")
            raise
        return await self._finish(run)

    async def _pauses(self, run: Run, turn: Turn) -> bool:
        """Get an answer to the run's question, or else store it."""
        try:
            decisions = await self._ask(run, turn)
            if decisions is None and not run.stopped:
                await self._pausing.store(run)
                if not run.stopped:
                    turn.on_cancel = None
                    run.log.ended("paused", "", run.watch.seconds)
                    with suppress(StateError):
                        await run.log.flush()
                    return True
            if self._pausing.run is run and not (run.has_worker or run.stopped):  # it died while a person decided
                run.log.ended("paused", "", run.watch.seconds)
                await self._pausing.reenter(turn)
            await self._pausing.withdraw()
        except StateError as error:
            self._pausing.forget()
            run.stop(f"its pause could not be stored. {error}")
        else:
            await run.answer(decisions or {})
        return False

    async def _ask(self, run: Run, turn: Turn) -> dict[Ticket, Decision] | None:
        """The application's answer, or None if it gives none."""
        if turn.cancelled or (run.approval is None and self._services.approver is None):
            return None
        task = asyncio.create_task(self._consult(run))
        try:
            if not await turn.wait(task, PROMPT_ANSWER_SECONDS) and self._shelf.lasting:
                await self._pausing.store(run)
            await turn.wait(task)
        finally:
            task.cancel()
        if turn.cancelled or task.cancelled():
            return None
        if error := task.exception():
            logger.error("The approval callback failed, so the run is paused", exc_info=error)
            return None
        # Meanwhile the stored question was open to `pycodemode approve`, and a no counts whoever said it.
        if self._pausing.run is run and await self._pausing.recorded_decision() is False:
            return dict.fromkeys(run.bridge.waiting, False)
        return task.result()

    async def _consult(self, run: Run) -> dict[Ticket, Decision] | None:
        approval, approver = run.approval, self._services.approver
        if approval is None and approver is not None:
            approval = await asking.call_back(approver, run.question)
        return None if approval is None else await asking.decisions_of(approval, run.bridge.waiting)

    def _paused(self, run: Run, note: str | None = None) -> Result:
        assert run.question is not None
        if note:
            self._workspace.notes.append(note)
        return report.paused(run, run.question, self._services.limits, self._services.approve_command)

    async def _finish(self, run: Run) -> Result:
        workspace = self._workspace
        if run.bridge.samples:
            await run.bridge.samples.learn(self._services.storage)
        result = report.ended(run, self._services.limits, workspace.shapes_shown)
        workspace.absorb(run)
        error = "" if result.status == "ok" else run.stopped or (run.done and run.done.error) or result.report
        run.ended(result.status, error)
        try:
            if run.log.wrote:
                await run.log.flush()
            await workspace.mark()
        except StateError as problem:
            workspace.notes.append(f"The session could not be saved: {problem}")
        return result
