"""The toolbox as an MCP server on stdio: `python servers.py plain|pycodemode|fastmcp TOOLS`."""

import asyncio
import sys

import contenders
import toolbox


def plain(count):
    from mcp.server.mcpserver import MCPServer
    from mcp.types import ToolAnnotations

    server = MCPServer("work", log_level="ERROR")
    for tool in toolbox.tools(count):
        server.tool(annotations=ToolAnnotations(read_only_hint=tool not in toolbox.WRITES))(tool)
    server.run("stdio")


def pycodemode(count):
    from pycodemode.frontends.server import serve_stdio

    async def serve():
        async with contenders.host(count) as cm:
            await serve_stdio(cm)

    asyncio.run(serve())


def fastmcp(count):
    from fastmcp import FastMCP
    from fastmcp.experimental.transforms.code_mode import CodeMode, MontySandboxProvider

    mode = CodeMode(max_tool_calls=None, sandbox_provider=MontySandboxProvider(limits=contenders.MONTY_LIMITS))
    server = FastMCP("work", transforms=[mode])
    for tool in toolbox.tools(count):
        server.tool(tool)
    server.run("stdio", show_banner=False, log_level="ERROR")


if __name__ == "__main__":
    {"plain": plain, "pycodemode": pycodemode, "fastmcp": fastmcp}[sys.argv[1]](int(sys.argv[2]))
