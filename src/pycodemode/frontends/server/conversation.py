"""A session as a client sees it: no call waits for long, and no result is lost between calls."""

import asyncio
import logging
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from pycodemode import CodeMode, StateError
from pycodemode.frontends.server.job import STOPPING, Caller, Job, new_id
from pycodemode.frontends.server.parking import Parked, Parking, delays
from pycodemode.frontends.server.replies import Ask, Json, Reply, decision_of, joined, refusal
from pycodemode.frontends.server.visit import PROGRESS_SECONDS, Visit

logger = logging.getLogger("pycodemode")

LAST_POST_SECONDS = 5.0

STILL_RUNNING = "The script is still running ({}). Call exec with empty code to wait for its result."
NOT_RUN = (
    "This code did not run: an earlier script is still running ({}). "
    "Call exec with empty code to wait for its result, then send this code again."
)
LOST = "The server that was running the script stopped, so its result is lost. Check what it did before you repeat it."
CANNOT_ASK = "A tool's server had a question for the user. It was declined, since this client cannot show it."
STALE_ANSWER = "The user's answer came when its question was no longer open, so it was not used."
ASK_AGAIN = "Calling exec with empty code now asks the user."


class Conversation:
    """`name` is that of a session which other replicas may serve too. Without one, it ends with this object."""

    def __init__(self, cm: CodeMode, caller: str, name: str | None = None) -> None:
        self._cm, self._caller = cm, Caller(caller)
        self.session = cm.session(name, context=self._caller)
        self._parking = Parking(cm, self.session.id, shared=name is not None)
        self._tasks: dict[asyncio.Task[Any], Job | None] = {}
        self._closed = False

    @property
    def busy(self) -> bool:
        """Whether a script is running here, or its reply has yet to reach the board."""
        return bool(self._tasks)

    async def exec(self, code: str, visit: Visit) -> Reply | Ask:
        """Run code, or with none, collect. A question comes back only if the client can show it."""
        while True:
            parked = await self._wait_for_parked(visit, collecting=not code)
            if parked.running:
                if code or parked.question is None or visit.out_of_rounds:
                    progress = next(iter(parked.running.values()))
                    last = refusal(NOT_RUN.format(progress)) if code else Reply([STILL_RUNNING.format(progress)])
                    return await self._deliver(parked, last, visit)
                if visit.request_for(parked.question):
                    return parked.question
                await self._parking.answer(parked.question.id, {"action": "decline"})
                await self.note(CANNOT_ASK)
            elif not code and await self._all_told(parked):
                return await self._deliver(parked, None, visit)
            elif self._closed:
                return refusal(STOPPING)
            elif reply := await self._run(code, visit):
                return await self._conclude(parked, reply, visit)
            else:
                code = ""

    async def answer(self, kind: str, question: str, answer: Json, visit: Visit) -> None:
        """An approval is recorded against its question's id, so it can never cover calls that came later."""
        if kind == "relayed":
            await self._parking.answer(question, answer)
        elif (decision := decision_of(answer)) is None:
            visit.dismissed.add(question)
        elif not await self._cm.decide(question, decision):
            await self.note(STALE_ANSWER)

    async def note(self, text: str) -> None:
        """Leave a line for the next reply."""
        await self._parking.post(new_id(), Reply(notes=text))

    async def aclose(self) -> None:
        """Stop any script, whose reply then says which calls it made, and give the session up."""
        self._closed = True
        for job in filter(None, self._tasks.values()):
            job.withdraw()
        try:
            await self.session.close()
        except StateError as error:
            logger.warning("Session %s could not be put away: %s", self.session.id, error)
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=LAST_POST_SECONDS)
        for task in self._tasks:
            task.cancel()

    async def _wait_for_parked(self, visit: Visit, *, collecting: bool) -> Parked:
        """Until none is running, one has a question, or time is up. Cancelling the wait for a script cancels it."""
        parked, delay = await self._parking.read(), delays()
        try:
            while parked.running and parked.question is None and visit.seconds_left > 0:
                await visit.report(next(iter(parked.running.values())))
                await asyncio.sleep(min(next(delay), visit.seconds_left))
                parked = await self._parking.read()
        except asyncio.CancelledError:
            if collecting:
                self._spawn(self._cancel(list(parked.running)))
            raise
        return parked

    async def _cancel(self, ids: list[str]) -> None:
        with suppress(StateError):
            await self._parking.cancel(ids)

    async def _all_told(self, parked: Parked) -> bool:
        """Whether the parked replies are the whole answer. If not, the host has a pause or a crash to report."""
        paused = {id: reply for id, reply in parked.ended.items() if reply.paused}
        for id, reply in paused.items():
            parked.ended[id] = Reply(notes=reply.notes)
            await self._parking.post(id, parked.ended[id])
        return not (paused or parked.lost) and any(reply.blocks for reply in parked.ended.values())

    async def _run(self, code: str, visit: Visit) -> Reply | None:
        """None if the script had to be parked."""
        job = Job(self.session, self._caller, code)
        self._watch(job.task, job)
        try:
            while not (job.task.done() or job.question or visit.seconds_left <= 0):
                await job.wait(min(PROGRESS_SECONDS[0], visit.seconds_left))
                if job.calls_ended or not job.task.done():
                    await visit.report(job.progress)
        except asyncio.CancelledError:
            if not job.task.cancel():
                self._spawn(self._parking.keep(job, asyncio.Event()))
            raise
        if job.task.done():
            return job.reply
        shown = asyncio.Event()
        self._spawn(self._parking.keep(job, shown))
        await shown.wait()
        return None

    async def _conclude(self, parked: Parked, reply: Reply, visit: Visit) -> Reply | Ask:
        if reply.approval and visit.request_for(reply.approval):
            if not visit.out_of_rounds:
                if reply.notes:
                    await self.note(reply.notes)
                return reply.approval
            reply.blocks.append(ASK_AGAIN)
        return await self._deliver(parked, reply, visit)

    async def _deliver(self, parked: Parked, last: Reply | None, visit: Visit) -> Reply:
        """Replies leave the board only now, so that a call which is cancelled sooner loses none."""
        waiting = dict(sorted({**parked.ended, **dict.fromkeys(parked.lost, refusal(LOST))}.items()))
        replies = []
        for id, reply in waiting.items():
            with suppress(StateError):  # better told twice than never
                if not await self._parking.take(id):
                    continue
            replies.append(reply)
        if last is not None:
            replies.append(last)
        whole = joined(replies)
        if visit.gone and not parked.running:
            await self._parking.post(new_id(), whole)
        return whole

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._watch(asyncio.create_task(work))

    def _watch(self, task: asyncio.Task[Any], job: Job | None = None) -> None:
        self._tasks[task] = job
        task.add_done_callback(self._tasks.pop)
