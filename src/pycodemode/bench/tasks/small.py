"""Small jobs of one to three calls, where a script has little to save."""

import json
import re

from pycodemode.bench.grading import amount, containing, created, named, updated
from pycodemode.bench.tasks.task import EMAIL, BuiltInTask, Step

TASKS = [
    BuiltInTask(
        "issue-priority",
        "small",
        Step(
            "What is the priority of issue API-17?",
            'print(await tools.tracker.get_issue(id="API-17"))',
            answer=lambda w: named("urgent|high|medium|low", [w.get("issues", "API-17")["priority"]]),
            reply=lambda seen: json.loads(seen.first_line)["priority"],
        ),
    ),
    BuiltInTask(
        "file-an-issue",
        "small",
        Step(
            'File an urgent issue in the OPS project with the title "Renew TLS certificate".',
            'print(await tools.tracker.create_issue(project="OPS", title="Renew TLS certificate", priority="urgent"))',
            changes=lambda w: [
                created("issues", project="OPS", title=containing("TLS certificate"), priority="urgent")
            ],
        ),
    ),
    BuiltInTask(
        "assign-and-comment",
        "small",
        Step(
            'Assign issue WEB-8 to user-11, and add the comment "Taking this over".',
            """
            print(await asyncio.gather(tools.tracker.update_issue(id="WEB-8", assignee="user-11"),
                tools.tracker.add_comment(issue="WEB-8", body="Taking this over")))
            """,
            changes=lambda w: [
                *updated("issues", [w.get("issues", "WEB-8")], assignee="user-11"),
                created("comments", issue="WEB-8", body=containing("Taking this over")),
            ],
        ),
    ),
    BuiltInTask(
        "account-owner",
        "small",
        Step(
            "Find who owns company co-12 in the CRM, then look them up in the tracker. Which team are they on?",
            'company = await tools.crm.get_company(id="co-12")\nprint(company)',
            'print(await tools.tracker.get_user(id=company.json()["owner"]))',
            answer=lambda w: named(
                "platform|product|sales", [w.get("users", w.get("companies", "co-12")["owner"])["team"]]
            ),
            reply=lambda seen: json.loads(seen.first_line)["team"],
        ),
    ),
    BuiltInTask(
        "config-value",
        "small",
        Step(
            "According to the file /config/limits.toml, how many API requests are allowed a minute?",
            'print(await tools.files.read_file(path="/config/limits.toml"))',
            answer=lambda w: amount(1200),
            reply=lambda seen: re.findall(r"minute = (\d+)", seen.text)[0],
        ),
    ),
    BuiltInTask(
        "edit-config",
        "small",
        Step(
            "In the file /config/limits.toml, change burst to 100 and leave the rest as it is.",
            'old = await tools.files.read_file(path="/config/limits.toml")\nprint(old)',
            """
            new = old.replace("burst = 80", "burst = 100")
            print(await tools.files.write_file(path="/config/limits.toml", content=new))
            """,
            changes=lambda w: updated(
                "files",
                [old := w.get("files", "/config/limits.toml")],
                text=lambda new: new.split() == old["text"].replace("= 80", "= 100").split(),
            ),
        ),
    ),
    BuiltInTask(
        "newest-sender",
        "small",
        Step(
            "Who sent the newest message in the support mailbox? Give the address.",
            'print(await tools.mail["support"].search_messages(max_results=1))',
            answer=lambda w: named(EMAIL, [max(w.rows("mail.support"), key=lambda message: message["date"])["from"]]),
            reply=lambda seen: json.loads(seen.first_line)["messages"][0]["from"],
        ),
    ),
]
