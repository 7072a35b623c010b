"""Two HTTP replicas on one state: a session begins on the first, which stops, and goes on at the second. Needs no key.

python examples/serve_replicas.py [postgresql://...]
"""

import asyncio
import secrets
import sys
import tempfile

import httpx2
from mcp import Client, types
from mcp.client.streamable_http import streamable_http_client

from pycodemode import CodeMode
from pycodemode.demo import tracker_server
from pycodemode.frontends.server import HttpApp, ask_client, listen, serve_http

TOKEN = secrets.token_hex(32)

FETCH = """
projects = await tools.tracker.list_projects()
pages = await asyncio.gather(*(tools.tracker.list_issues(project_id=p["id"]) for p in projects))
f"{len(pages)} projects"
"""
COUNT = 'f"{sum(map(len, pages))} open issues"'


def start_replica(state: str) -> tuple[str, asyncio.Task[None]]:
    cm = CodeMode(state=state, elicit=ask_client)
    app = HttpApp(cm, setup=lambda cm: cm.add("tracker", tracker_server()), tokens=TOKEN)
    listener = listen("127.0.0.1", 0)
    return f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", asyncio.create_task(serve_http(app, listener))


async def stop(replica: asyncio.Task[None]) -> None:
    replica.cancel()
    await asyncio.wait([replica])


async def call(url: str, **arguments: str) -> types.CallToolResult:
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):
        result = await client.call_tool("exec", arguments)
    print(f"{url}\n{result.content[0].text}\n")
    return result


async def main(state: str) -> None:
    (first_url, first), (second_url, second) = start_replica(state), start_replica(state)
    result = await call(first_url, code=FETCH)
    await stop(first)
    await call(second_url, code=COUNT, session=result.meta["pycodemode/session"])
    await stop(second)


with tempfile.TemporaryDirectory() as folder:
    asyncio.run(main(sys.argv[1] if sys.argv[1:] else folder))
