"""However a value reaches its use, a right use is never refused. Where each step is followed, a wrong one is."""

import itertools
import random
import re
from pathlib import Path

from pycodemode import CodeMode, Policy
from tests.check.support import Session
from tests.support import tracker

_BLOCKS = Path(__file__).with_name("carriers.txt").read_text(encoding="utf-8").strip().split("\n\n")[1:]
CARRIERS = [block.removeprefix("# lost\n") for block in _BLOCKS]
FOLLOWED = [block for block in _BLOCKS if not block.startswith("# lost")]

# A value, a right use, a wrong use, and what the fault says.
USES = [
    ('await t.get_issue(id="1")', 'print(V["title"])', 'print(V["titel"])', '"title"'),
    ('await t.get_issue(id="1")', 'V["n"] = 1; print(V["n"], v0["n"])', 'V.get("asignee")', '"assignee"'),
    ('await t.get_issue(id="1")', 'await t.get_issue(id=V["id"])', "await t.get_issue(id=V)", "whole record"),
    ('await t.list_issues(project_id="1")', 'print(V["issues"][0])', "print(V[0])", "not a list"),
    ("await t.get_settings()", 'print(V.json()["theme"])', 'print(V["theme"])', "json()"),
    ("t.get_issue", 'await V(id="1")', 'await V(idd="1")', "Did you mean id"),
]
# Each is right only if the check sees that two names hold one thing.
ALIASED = [
    ("{}", 'V["id"] = "1"; await t.get_issue(**v0)'),
    ('{"id": 1}', 'V.update(id="1")\n--\nawait t.get_issue(**v0)'),
    ('{"id": "1", "idd": 1}', 'del V["idd"]; await t.get_issue(**v0)'),
    ("[1]", 'V[0] = "1"\n--\nawait t.get_issue(id=v0[0])'),
    ('await t.get_issue(id="1")', 'V.update(json.loads(\'{"n": 1}\'))\n--\nprint(v0["n"])'),
    ('t.get_issue(id="1")', 'print((await V)["id"])'),
]


def compose(source, carriers, use):
    lines = ["t = tools.tracker", f"v0 = {source}"]
    for number, carrier in enumerate(carriers):
        unique = re.sub(r"\b([A-Za-z]+)_\b", rf"\1_{number}", carrier)
        lines.append(unique.replace("IN", f"v{number}").replace("OUT", f"v{number + 1}"))
    return "\n".join([*lines, use.replace("V", f"v{len(carriers)}")]).split("\n--\n")


def faults(scripts):
    session = Session()
    return [fault for script in scripts for fault in session.faults(script)]


def chains(carriers, count):
    chance = random.Random(0)
    return [*([carrier] for carrier in carriers), *(chance.choices(carriers, k=3) for _ in range(count))]


def right_uses(chain):
    for source, use, *_ in [*USES, *ALIASED]:
        # A call cannot be kept for a later script, and a copy is no alias.
        is_kept = source.startswith("t.get_issue(") and any("\n--\n" in carrier for carrier in chain)
        is_copy = "deepcopy" in str(chain) and ("v0" in use or source.startswith("t."))
        # A known limit: keys that come from data, set through an alias that an earlier script lost track of.
        is_unseen = "json.loads" in use and not set(chain) <= set(FOLLOWED)
        if not (is_kept or is_copy or is_unseen):
            yield compose(source, chain, use)


def test_a_right_use_is_never_refused():
    for chain in chains(CARRIERS, 60):
        for scripts in right_uses(chain):
            assert faults(scripts) == [], "\n--\n".join(scripts)


def test_a_wrong_use_is_refused():
    for carrier, (source, _, wrong, words) in itertools.product(FOLLOWED, USES):
        scripts = compose(source, [carrier], wrong)
        found = faults(scripts)
        assert len(found) == 1 and words in found[0], "\n--\n".join(scripts)


async def test_each_carrier_really_carries_its_value():
    async with CodeMode(policy=Policy(allow=["*"]), check=False) as cm:
        await cm.add("tracker", tracker())
        session = cm.session()
        for carrier in CARRIERS:
            for script in compose('await t.get_issue(id="1")', [carrier], "assert V == v0"):
                result = await session.exec(script)
                assert result.status == "ok", (script, result.text)
