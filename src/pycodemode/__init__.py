"""Code mode for Python: one `exec` tool in which a model writes checked, confined Python that calls MCP tools."""
