"""MCP servers that we did not write. Each helper gives a config entry: `McpServer(**git())` starts it.

Those from npm need `npm install` in tests/node.
"""

import shutil
import sys

from tests.support import ROOT, require

NODE = ROOT / "tests" / "node"


def node_package(name):
    folder = NODE / "node_modules" / name
    require(shutil.which("node") and folder.is_dir(), "Node, and `npm install` in tests/node")
    return folder


def _node(package, script, *args):
    return {"command": "node", "args": [str(node_package(package) / script), *map(str, args)]}


def git(repository=None):
    within = ["--repository", str(repository)] if repository else []
    return {"command": sys.executable, "args": ["-m", "mcp_server_git", *within]}


def everything(transport="stdio"):
    return _node("@modelcontextprotocol/server-everything", "dist/index.js", transport)


def filesystem(*folders):
    return _node("@modelcontextprotocol/server-filesystem", "dist/index.js", *folders)


def playwright(*args):
    return _node("@playwright/mcp", "cli.js", *args)
