"""Calls from the notebook's own code. They go the way of any other, as a script in a session of their own.

Calls that start together, as in `gather`, share one script: they run at once, and make one question.
"""

import asyncio
import base64
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pycodemode import Media, Result, Session, Tool, wire
from pycodemode.frontends.jupyter.approvals import ask
from pycodemode.frontends.jupyter.notebook import Notebook
from pycodemode.limits import MAX_SCRIPT_BYTES
from pycodemode.worker.arguments import encode_arguments
from pycodemode.worker.results import ToolError, result_of

MAX_CALLS_PER_SCRIPT = 1000

_SCRIPT = """\
async def call(tool, arguments):
    try:
        value = await tool(**json.loads(arguments))
    except ToolError as error:
        return dict(error=str(error), uncertain=error.uncertain)
    if not isinstance(value, Text):
        return dict(data=json.dumps(value))
    try:
        data = json.dumps(value.json())
    except ValueError:
        data = None
    return dict(data=data, parts=value.parts, media=[(item, item.mime_type) for item in value.media])

replies = await asyncio.gather(
{})
"""


@dataclass(frozen=True, slots=True)
class _Pending:
    tool: Tool
    line: str
    outcome: asyncio.Future[Any]


class DirectCalls:
    def __init__(self, notebook: Notebook) -> None:
        self._notebook = notebook
        self._pending: dict[asyncio.AbstractEventLoop, list[_Pending]] = {}
        self._scripts: set[asyncio.Task[None]] = set()
        self._idle: Session | None = None

    async def call(self, tool: Tool, arguments: dict[str, Any]) -> Any:
        loop = asyncio.get_running_loop()
        line = f"    call({tool.path}, {encode_arguments(arguments).decode()!r}),\n"
        if loop not in self._pending:
            loop.call_soon(self._start_scripts, loop)
        self._pending.setdefault(loop, []).append(call := _Pending(tool, line, loop.create_future()))
        return await call.outcome

    def _start_scripts(self, loop: asyncio.AbstractEventLoop) -> None:
        for batch in _batches([call for call in self._pending.pop(loop) if not call.outcome.done()]):
            self._start(batch)

    def _start(self, batch: list[_Pending]) -> None:
        self._scripts.add(script := asyncio.create_task(self._run(batch)))
        script.add_done_callback(self._scripts.discard)
        awaited = {call.outcome for call in batch}

        def forget(outcome: asyncio.Future[Any]) -> None:
            awaited.discard(outcome)
            if not awaited:
                script.cancel()

        for call in batch:
            call.outcome.add_done_callback(forget)

    async def _run(self, batch: list[_Pending]) -> None:
        try:
            outcomes = [_value(call.tool, reply) for call, reply in zip(batch, await self._replies(batch), strict=True)]
        except (KeyboardInterrupt, asyncio.CancelledError):
            # An interrupt at the question must end the cell, and not the kernel's loop.
            for call in batch:
                call.outcome.cancel()
            return
        except Exception as error:
            outcomes = [error] * len(batch)
        for call, outcome in zip(batch, outcomes, strict=True):
            if not call.outcome.done():
                (call.outcome.set_exception if isinstance(outcome, Exception) else call.outcome.set_result)(outcome)

    async def _replies(self, batch: list[_Pending]) -> Any:
        """A session runs one script at a time, so calls that start meanwhile get another."""
        session, self._idle = self._idle or self._notebook.new_session(), None
        try:
            replies = await self._replies_in(session, _SCRIPT.format("".join(call.line for call in batch)))
            self._idle = self._idle or session
            return replies
        finally:
            if session is not self._idle:
                await self._notebook.reach(session.close())

    async def _replies_in(self, session: Session, script: str) -> Any:
        reach = self._notebook.reach
        result = await self._answer_questions(session, await reach(session.exec(script)))
        sent = any(call.state in ("completed", "uncertain") for call in result.calls)
        if result.status != "ok":
            raise ToolError(result.report, uncertain=sent)
        try:
            return await reach(session.variable("replies"))
        except LookupError as error:
            raise ToolError(f"The results could not be brought into the notebook: {error}.", uncertain=sent) from None

    async def _answer_questions(self, session: Session, result: Result) -> Result:
        approved = self._notebook.approved
        while question := result.question:
            paths = {call.path for call in question.calls}
            # The cell is waiting, so there is no later: a call without an answer is refused.
            answer = paths <= approved or ask(question) or False
            if answer == "session":
                approved |= paths
            result = await self._notebook.reach(session.resume(answer))
        return result


def _batches(calls: list[_Pending]) -> Iterator[list[_Pending]]:
    batch: list[_Pending] = []
    size = len(_SCRIPT)
    for call in calls:
        length = len(call.line.encode())
        if batch and (size + length > MAX_SCRIPT_BYTES or len(batch) == MAX_CALLS_PER_SCRIPT):
            yield batch
            batch, size = [], len(_SCRIPT)
        batch.append(call)
        size += length
    if batch:
        yield batch


def _value(tool: Tool, reply: dict[str, Any]) -> Any:
    """What the script got: data, `Text`, or the `ToolError` to raise."""
    if "error" in reply:
        return ToolError(reply["error"], uncertain=reply["uncertain"])
    media = [Media(base64.b64decode(data), mime_type) for data, mime_type in reply.get("media", ())]
    data = reply["data"] and reply["data"].encode()
    path = wire.ToolPath(tool.python_server, tool.account, tool.python_name)
    return result_of(path, wire.Reply(0, data, reply.get("parts"), media))
