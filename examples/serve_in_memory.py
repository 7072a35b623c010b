"""A host as an MCP server, used by the official client in the same process. Needs no key.

python examples/serve_in_memory.py
"""

import asyncio
import tempfile

from mcp import Client, types

from pycodemode import CodeMode
from pycodemode.demo import tracker_server
from pycodemode.frontends.server import ask_client, mcp_server

COUNT = """
projects = await tools.tracker.list_projects()
pages = await asyncio.gather(*(tools.tracker.list_issues(project_id=p["id"]) for p in projects))
issues = [issue for page in pages for issue in page]
f"{len(issues)} open issues"
"""
ARCHIVE = 'await tools.tracker.archive_issue(issue_id=issues[0]["id"])'


async def approve(context: object, question: types.ElicitRequestParams) -> types.ElicitResult:
    """A real client shows this to its user."""
    print(f"{question.message}\nApproved.\n")
    return types.ElicitResult(action="accept", content={})


async def main() -> None:
    with tempfile.TemporaryDirectory() as state:
        async with CodeMode(state=state, elicit=ask_client) as cm:
            await cm.add("tracker", tracker_server())
            async with Client(mcp_server(cm), elicitation_callback=approve) as client:
                for code in COUNT, ARCHIVE:
                    result = await client.call_tool("exec", {"code": code})
                    print(result.content[0].text)


asyncio.run(main())
