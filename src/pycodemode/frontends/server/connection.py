"""Serving where the connection is the session: over stdio, or in memory."""

import asyncio
import os
import threading
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from typing import Any

import anyio
from mcp.server import Server
from mcp.server.stdio import stdio_server

from pycodemode import CodeMode
from pycodemode.frontends.server.conversation import Conversation
from pycodemode.frontends.server.seal import Seal
from pycodemode.frontends.server.tool import CODE, MAX_DESCRIPTION_CHARS, WAIT_SECONDS, Context, Desk, ExecTool, Place

CALLER = "the MCP client"


class _ConnectionDesk(Desk):
    def __init__(self) -> None:
        self.properties, self.seal = {"code": CODE}, Seal(os.urandom(32))

    def caller(self, ctx: Context) -> str:
        return _conversation(ctx).session.id

    async def describe(self, ctx: Context) -> str:
        return _conversation(ctx).session.describe(MAX_DESCRIPTION_CHARS)

    def enter(self, ctx: Context, place: Place) -> AbstractAsyncContextManager[Conversation]:
        return nullcontext(_conversation(ctx))


def _conversation(ctx: Context) -> Conversation:
    conversation: Conversation = ctx.lifespan_context
    return conversation


def mcp_server(cm: CodeMode, *, wait_seconds: float = WAIT_SECONDS) -> Server[Any]:
    """The SDK's server object, as for `mcp.Client(server)`. Each connection gets a session of its own.

    Over HTTP one connection serves everybody, so use `HttpApp` there.
    """

    @asynccontextmanager
    async def connect(_: Server[Any]) -> AsyncIterator[Conversation]:
        conversation = Conversation(cm, CALLER)
        try:
            yield conversation
        finally:
            with anyio.CancelScope(shield=True):
                await conversation.aclose()

    return ExecTool(cm, _ConnectionDesk(), wait_seconds).server(connect)


async def serve_stdio(cm: CodeMode, *, wait_seconds: float = WAIT_SECONDS) -> None:
    """Serve until standard input ends, or this is cancelled."""
    server = mcp_server(cm, wait_seconds=wait_seconds)
    lines: Any = _input_lines()
    async with stdio_server(stdin=lines) as (received, sent):
        await server.run(received, sent, server.create_initialization_options())


async def _input_lines() -> AsyncIterator[str]:
    """The SDK's own reader cannot be cancelled, so with it a signal would not end the process."""
    loop = asyncio.get_running_loop()
    queue: asyncio.Queue[str | None] = asyncio.Queue()

    def read() -> None:
        # RuntimeError: the loop has closed.
        with suppress(RuntimeError), open(os.dup(0), encoding="utf-8", errors="replace", newline="\n") as stream:
            try:
                for line in stream:
                    loop.call_soon_threadsafe(queue.put_nowait, line)
            finally:
                loop.call_soon_threadsafe(queue.put_nowait, None)

    threading.Thread(target=read, daemon=True).start()
    while (line := await queue.get()) is not None:
        yield line
