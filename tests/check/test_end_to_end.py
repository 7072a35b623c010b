"""The check as a model meets it, through a real session."""

import json
from pathlib import Path

from pycodemode import CodeMode, Policy
from pycodemode.catalog.tokens import estimate_tokens
from tests.check.support import OPENING
from tests.support import DATA, cases, needs_data, tracker


async def test_the_shared_cases_run_or_are_refused_before_any_call():
    source = tracker()
    async with CodeMode(policy=Policy(allow=["*"])) as cm:
        await cm.add("tracker", source)
        for case in cases("check.jsonl"):
            source.received.clear()
            result = await cm.session().exec(case["code"])
            assert result.status == case["status"], (case["kind"], result.text)
            if result.status == "ok":
                assert result.output.rstrip("\n") == case["stdout"].rstrip("\n"), case["kind"]
            else:
                assert case["mentions"] in result.text and source.received == [], case["kind"]


async def test_a_session_knows_its_variables_and_two_faults_cost_few_tokens():
    async with CodeMode() as cm:
        await cm.add("tracker", tracker())
        session = cm.session()
        assert (await session.exec("import asyncio\nn = 1")).status == "ok"
        assert (await session.exec('page = await tools.tracker.list_issues(project_id="P-1")\n1 / 0')).status == "error"
        result = await session.exec(
            'print(page["isues"])\nprint((await asyncio.gather(tools.tracker.get_issue(id="I-1")))[0]["titel"])'
        )
    assert [fault.line for fault in result.faults] == [1, 2]
    assert estimate_tokens(result.text.partition("# tools.")[0]) < 150


@needs_data
async def test_humaneval_passes_with_the_check_forced_on():
    problems = [json.loads(line) for line in (DATA / "humaneval.jsonl").read_text(encoding="utf-8").splitlines()]
    assert len(problems) == 164
    async with CodeMode() as cm:
        await cm.add("tracker", tracker())
        for problem in problems:
            program = f"{problem['prompt']}{problem['canonical_solution']}{problem['test']}\n"
            program += f"check({problem['entry_point']})\nawait tools.tracker.get_settings()"
            session = cm.session()
            result = await session.exec(program)
            assert result.status == "ok" and "not checked" not in result.text, (problem["task_id"], result.text)
            await session.close()


async def test_unusual_scripts_run_and_slips_are_refused_before_any_call():
    source = tracker()
    async with CodeMode(policy=Policy(allow=["*"])) as cm:
        await cm.add("tracker", source)
        for name, last_status in [("unusual.txt", "ok"), ("slips.txt", "rejected")]:
            for case in Path(__file__).with_name(name).read_text(encoding="utf-8").split("\n\n")[1:]:
                session = cm.session()
                scripts = (OPENING + case).split("\n--\n")
                for number, script in enumerate(scripts, 1):
                    source.received.clear()
                    result = await session.exec(script)
                    status = "error" if "# fails" in script else last_status if number == len(scripts) else "ok"
                    assert result.status == status and "not checked" not in result.text, (case, result.text)
                    assert status != "rejected" or source.received == []
                await session.close()


async def test_a_restored_session_knows_its_objects_and_what_they_share(tmp_path):
    first = """
class Box:
    def __init__(self, held):
        self.held = held
arguments = {}
boxes = [Box(arguments), Box(await tools.tracker.get_issue(id="1"))]
"""
    for script, status in [
        (first, "ok"),
        ('boxes[0].held["id"] = "1"', "ok"),
        ("await tools.tracker.get_issue(**arguments)", "ok"),
        ('boxes[1].held["titel"]', "rejected"),
    ]:
        async with CodeMode(state=tmp_path) as cm:
            await cm.add("tracker", tracker())
            result = await cm.session("kept").exec(script)
            assert result.status == status, result.text
