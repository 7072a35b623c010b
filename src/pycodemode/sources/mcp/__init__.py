"""MCP servers as sources.

The SDK takes half a second to import. Only `client`, `connection`, `stdio`, `remote` and `oauth` import it, and
they are loaded on a thread when a server first starts.
"""

from pycodemode.sources.mcp.server import McpServer

__all__ = ["McpServer"]
