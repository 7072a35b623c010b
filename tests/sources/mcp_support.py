"""What the tests of MCP connections share."""

import asyncio
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from pycodemode.sources.base import Attachment
from pycodemode.sources.mcp import McpServer

SERVERS = Path(__file__).parent / "servers"


def scripted(*flags):
    return {"command": sys.executable, "args": ["-IS", str(SERVERS / "scripted.py"), *flags]}


@contextmanager
def listening(script, *args):
    with subprocess.Popen([sys.executable, SERVERS / script, *args], stdout=subprocess.PIPE) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.kill()


@pytest.fixture
async def connect(state_folder):
    """Makes servers attached as a host would attach them. Each has `.changed`, set when its tools change."""
    made = []

    def make(name="shop", account=None, elicit=None, **options):
        server = McpServer(**options)
        server.changed = asyncio.Event()
        server.attach(Attachment(name, account, str(state_folder), server.changed.set, elicit))
        made.append(server)
        return server

    yield make
    await asyncio.gather(*(server.aclose() for server in made))


async def names(server):
    return [tool["name"] for tool in await server.list_tools()]


async def say(server, tool, **arguments):
    result = await server.call_tool(tool, arguments)
    assert not result.get("isError"), result
    return result["content"][0]["text"]


async def until(condition):
    async with asyncio.timeout(30):
        while not (await held if asyncio.iscoroutine(held := condition()) else held):
            await asyncio.sleep(0.02)
