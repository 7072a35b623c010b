"""An issue tracker as an MCP server over stdio, with made-up data in memory."""

import random
from typing import Literal

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel

PROJECTS = [
    *("Accounts", "Analytics", "Billing", "Checkout", "Docs", "Gateway"),
    *("Mobile", "Notifications", "Onboarding", "Platform", "Search", "Storage"),
]
ISSUES_PER_PROJECT = 15
UNASSIGNED = 42
TROUBLES = ["Crash in", "Slow response from", "Wrong total in", "Missing label on", "Flaky test for", "Time-out in"]
PLACES = ["the export", "the settings page", "the nightly job", "the login form", "the report", "the importer"]
LABELS = ["bug", "performance", "docs", "security", "ui"]

State = Literal["open", "closed", "archived"]


class Project(BaseModel):
    id: str
    name: str


class Issue(BaseModel):
    id: str
    project_id: str
    title: str
    state: State
    assignee: str | None
    labels: list[str]
    priority: int
    created_at: str


def make_issues() -> dict[str, Issue]:
    draw = random.Random(7)
    total = len(PROJECTS) * ISSUES_PER_PROJECT
    unassigned = set(draw.sample(range(total), UNASSIGNED))
    made = (
        Issue(
            id=f"I-{number + 1}",
            project_id=f"P-{number // ISSUES_PER_PROJECT + 1}",
            title=f"{draw.choice(TROUBLES)} {draw.choice(PLACES)}",
            state="open",
            assignee=None if number in unassigned else f"user-{draw.randint(1, 9):02}",
            labels=draw.sample(LABELS, draw.randint(1, 2)),
            priority=draw.randint(1, 4),
            created_at=f"2026-{draw.randint(1, 12):02}-{draw.randint(1, 28):02}T09:00:00Z",
        )
        for number in range(total)
    )
    return {issue.id: issue for issue in made}


issues = make_issues()
server = MCPServer("tracker", log_level="WARNING")
READS = ToolAnnotations(read_only_hint=True)
WRITES = ToolAnnotations(read_only_hint=False)


def find(issue_id: str) -> Issue:
    if issue_id not in issues:
        raise ToolError(f"There is no issue {issue_id}.")
    return issues[issue_id]


@server.tool(annotations=READS)
async def list_projects() -> list[Project]:
    """List every project."""
    return [Project(id=f"P-{number}", name=name) for number, name in enumerate(PROJECTS, 1)]


@server.tool(annotations=READS)
async def list_issues(project_id: str, state: State = "open") -> list[Issue]:
    """List a project's issues."""
    in_project = [issue for issue in issues.values() if issue.project_id == project_id]
    if not in_project:
        raise ToolError(f"There is no project {project_id}.")
    return [issue for issue in in_project if issue.state == state]


@server.tool(annotations=READS)
async def get_issue(issue_id: str) -> Issue:
    """Read one issue."""
    return find(issue_id)


@server.tool(annotations=WRITES)
async def assign_issue(issue_id: str, assignee: str | None) -> Issue:
    """Give an issue to someone, or to nobody."""
    find(issue_id).assignee = assignee
    return issues[issue_id]


@server.tool(annotations=WRITES)
async def archive_issue(issue_id: str) -> bool:
    """Archive an issue."""
    find(issue_id).state = "archived"
    return True


if __name__ == "__main__":
    server.run("stdio")
