"""A small issue tracker to try pycodemode on."""

import os
import sys

from pycodemode.sources.mcp import McpServer


def tracker_server() -> McpServer:
    """The bundled tracker, as a real MCP server over stdio. Each one starts from the same data."""
    return McpServer(
        command=sys.executable,
        args=["-P", os.path.join(os.path.dirname(__file__), "tracker.py")],
        env={"PYTHONPATH": os.environ.get("PYTHONPATH")},
    )
