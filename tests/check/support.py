"""Runs the check's analysis in the tests' own process, where a fault of ours shows as a traceback."""

import json
from functools import cache

import msgspec

from pycodemode.catalog.catalog import Catalog, Listing
from pycodemode.check import Memory, Verdict
from pycodemode.check.analysis import analyse
from pycodemode.check.checker import answer
from pycodemode.check.directory import Directory
from pycodemode.check.engine import Engine
from pycodemode.check.messages import HOST_DECODER
from tests.support import CASES

TRACKER = json.loads((CASES / "tracker.json").read_text(encoding="utf-8"))["tools"]
CATALOG = Catalog(
    [
        Listing("tracker", None, TRACKER),
        Listing("linear", "acme", TRACKER),
        Listing("linear", "home", TRACKER[:3]),
    ]
)
OPENING = (
    't = tools.tracker; issue = await t.get_issue(id="1"); page = await t.list_issues(project_id="1"); '
    "settings = await t.get_settings()\n"
)


@cache
def shared_engine():
    return Engine()


class Session:
    """Checks scripts in turn, as if each ran to its end."""

    def __init__(self, catalog=CATALOG):
        self.catalog, self.memory = catalog, Memory()
        self._directory = Directory(shared_engine(), lambda question: answer(question, self.catalog))

    def check(self, code):
        report = analyse(self.memory.request(code, self.catalog.version), self._directory)
        report = HOST_DECODER.decode(msgspec.msgpack.encode(report))
        verdict = Verdict(report, self.catalog, self.memory)
        if not verdict.faults:
            self.memory = Memory.load(verdict.after_ok.dump())
        return verdict

    def faults(self, code):
        return [f"{fault.line}: {fault.message}" for fault in self.check(code).faults]
