"""`exec` on the wire: its definition, its arguments, and questions in both eras of the protocol."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from importlib.metadata import version
from typing import Any

import msgspec
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext

from pycodemode import CodeMode, ConfigError, StateError
from pycodemode.frontends.exec_tool import NAME
from pycodemode.frontends.server.conversation import Conversation
from pycodemode.frontends.server.replies import Ask, Json, Reply, content_of, refusal
from pycodemode.frontends.server.seal import Seal
from pycodemode.frontends.server.visit import Visit, answer_of

Context = ServerRequestContext[Any]

WAIT_SECONDS = 45.0
MAX_DESCRIPTION_CHARS = 2_000
# How long after the start a listing waits for servers, so that the description can name their tools.
LIST_SECONDS = 5.0

CODE = {"type": "string", "description": "Python. Empty: collect a script that is still running or paused."}


class Refused(Exception):
    """A call that runs nothing. The model reads the message."""


class Place(msgspec.Struct, array_like=True):
    """Which session a call is in."""

    handle: str | None = None
    is_new: bool = False


class _Resumption(msgspec.Struct, array_like=True):
    """The new era's `requestState`. A call that carries it never runs its code again."""

    place: Place
    kind: str
    question: str
    rounds: int


class Desk(ABC):
    """Where calls find their sessions."""

    properties: Json
    seal: Seal

    @abstractmethod
    def caller(self, ctx: Context) -> str:
        """Who alone may send back what was sealed in this request."""

    @abstractmethod
    async def describe(self, ctx: Context, max_chars: int) -> str: ...

    @abstractmethod
    def enter(self, ctx: Context, place: Place) -> AbstractAsyncContextManager[Conversation]:
        """Fills in `place` for a new session. Raises `Refused`."""


class ExecTool:
    def __init__(self, cm: CodeMode, desk: Desk, wait_seconds: float) -> None:
        if not wait_seconds > 0:
            raise ConfigError(f"wait_seconds must be above 0, not {wait_seconds!r}.")
        self._cm, self._desk, self._wait_seconds = cm, desk, wait_seconds
        self._schema = {"type": "object", "properties": desk.properties, "required": ["code"]}
        self._made = time.monotonic()

    def server(self, lifespan: Callable[[Server[Any]], AbstractAsyncContextManager[Any]]) -> Server[Any]:
        server = Server(
            "pycodemode",
            version=version("pycodemode"),
            lifespan=lifespan,
            get_tool_input_schema=lambda _: self._schema,
            on_list_tools=self._list,
        )
        # Unlike `on_call_tool`, this takes a result in its wire form, which the SDK then validates only once.
        server.add_request_handler("tools/call", types.CallToolRequestParams, self._call)
        return server

    async def _list(self, ctx: Context, _: object) -> types.ListToolsResult:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._cm.ready(), self._made + LIST_SECONDS - time.monotonic())
        description = await self._desk.describe(ctx, MAX_DESCRIPTION_CHARS)
        return types.ListToolsResult(tools=[types.Tool(name=NAME, description=description, input_schema=self._schema)])

    async def _call(self, ctx: Context, params: types.CallToolRequestParams) -> Json | types.InputRequiredResult:
        if params.name != NAME:
            raise MCPError(types.INVALID_PARAMS, f"Unknown tool {params.name[:100]!r}. Call it in a script, with exec.")
        place = Place()
        try:
            resumed = self._resumption(ctx, params)
            code, place = ("", resumed.place) if resumed else self._arguments(params.arguments or {})
            visit = Visit(ctx, self._wait_seconds, resumed.rounds if resumed else 0)
            async with self._desk.enter(ctx, place) as conversation:
                if resumed:
                    answer = answer_of((params.input_responses or {}).get(resumed.question))
                    await conversation.answer(resumed.kind, resumed.question, answer, visit)
                while isinstance(outcome := await conversation.exec(code, visit), Ask):
                    request = visit.request_for(outcome)
                    assert request is not None
                    if visit.modern:
                        state = _Resumption(place, outcome.kind, outcome.id, resumed.rounds + 1 if resumed else 1)
                        sealed = self._desk.seal.close(state, "question", self._desk.caller(ctx))
                        return types.InputRequiredResult(input_requests={outcome.id: request}, request_state=sealed)
                    await conversation.answer(outcome.kind, outcome.id, await visit.elicit(request), visit)
                    code = ""
        except Refused as error:
            outcome = refusal(f"Nothing ran: {error}")
        except StateError as error:
            outcome = refusal(f"{error} Before you repeat this code, call exec with empty code to see if it ran.")
        return _result(outcome, place)

    def _resumption(self, ctx: Context, params: types.CallToolRequestParams) -> _Resumption | None:
        if params.request_state is None and not params.input_responses:
            return None
        resumed = self._desk.seal.open(params.request_state or "", _Resumption, "question", self._desk.caller(ctx))
        if resumed is None:
            raise Refused("this answer is not to a question that you were asked. Call exec with empty code.")
        return resumed

    def _arguments(self, arguments: Json) -> tuple[str, Place]:
        for name, value in arguments.items():
            if name not in self._desk.properties:
                raise Refused(f"exec has no argument {name[:100]!r}. It takes {' and '.join(self._desk.properties)}.")
            if not isinstance(value, str | None):
                raise Refused(f"{name} must be a string.")
        code, handle = arguments.get("code") or "", arguments.get("session") or None
        if code.strip():
            return code, Place(handle)
        if handle is None and "session" in self._desk.properties:
            raise Refused("to collect a script, pass the session that its call gave you.")
        return "", Place(handle)


def _result(reply: Reply, place: Place) -> Json:
    blocks = reply.blocks
    if place.is_new:
        blocks = [*blocks, f'Pass session="{place.handle}" with your next calls.']
    result = {"resultType": "complete", "content": content_of(blocks), "isError": reply.failed}
    return result if place.handle is None else {**result, "_meta": {"pycodemode/session": place.handle}}
