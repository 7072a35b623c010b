"""Helpers that tests of every part share."""

import json
import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
CASES = ROOT / "tests" / "cases"
DATA = ROOT.parent / "shared" / "data"

needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the public test data is not beside the checkout")


def cases(name):
    return [json.loads(line) for line in (CASES / name).read_text(encoding="utf-8").splitlines()]


def require(present, what):
    """Skip a test whose service is absent, except in CI, where that is a failure."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


class Canned:
    """A source with fixed tools and replies, which remembers what it was sent."""

    def __init__(self, tools, results=None):
        self.tools, self.results, self.received = tools, results or {}, []

    async def list_tools(self):
        return self.tools

    async def call_tool(self, name, arguments):
        self.received.append((name, arguments))
        return self.results.get(name, {"content": [{"type": "text", "text": "done"}]})


def tracker():
    described = json.loads((CASES / "tracker.json").read_text(encoding="utf-8"))
    return Canned(described["tools"], described["results"])
