"""MCP servers as sources.

The SDK takes half a second to import. So `server`, `process`, `log`, `resources` and `calls` never import it, and
the other modules are loaded on a thread when a server first starts.
"""

from pycodemode.sources.mcp.server import McpServer

__all__ = ["McpServer"]
