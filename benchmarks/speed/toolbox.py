"""The tools that every contender is given: ten of a tracker and a shop, padded to any number."""

import os
from functools import cache
from importlib import import_module
from typing import Any, Literal

# The environment of a process that describes the tools with Pydantic, which refuses typing's TypedDict on Python 3.11.
FOR_PYDANTIC = {"TOOLBOX_TYPING": "typing_extensions"}
TypedDict = import_module(os.environ.get("TOOLBOX_TYPING", "typing")).TypedDict


class Issue(TypedDict):
    id: int
    title: str
    state: str
    priority: int
    assignee: str | None
    labels: list[str]
    age_days: int


class IssuePage(TypedDict):
    issues: list[Issue]
    next_page: int | None


class Comment(TypedDict):
    author: str
    body: str


class Thread(TypedDict):
    issue: Issue
    comments: list[Comment]


class User(TypedDict):
    login: str
    team: str
    active: bool


class Users(TypedDict):
    users: list[User]


class Hit(TypedDict):
    path: str
    score: float
    excerpt: str


class Hits(TypedDict):
    hits: list[Hit]
    total: int


class Line(TypedDict):
    sku: str
    quantity: int
    cents: int


class Order(TypedDict):
    id: int
    customer: str
    status: str
    lines: list[Line]


class Orders(TypedDict):
    orders: list[Order]


class Series(TypedDict):
    name: str
    values: list[float]


class Receipt(TypedDict):
    id: int


async def echo(*, value: int) -> int:
    """Give a number back."""
    return value


async def save(*, value: int) -> int:
    """Keep a number."""
    return value


async def get_rows() -> list[dict[str, Any]]:
    """Ten megabytes of rows."""
    return _rows()


async def list_issues(*, project: str, state: Literal["open", "closed"] = "open", page: int = 1) -> IssuePage:
    """A page of a project's issues."""
    issues = [_issue(page * 100 + number + len(project), state) for number in range(12)]
    return {"issues": issues, "next_page": page + 1 if page < 2 else None}


async def get_issue(*, issue_id: int) -> Thread:
    """An issue, with its comments."""
    comments = [{"author": f"user{number}", "body": f"See #{issue_id + number}"} for number in range(issue_id % 4)]
    return {"issue": _issue(issue_id, "open"), "comments": comments}


async def list_users(*, team: str | None = None) -> Users:
    """The members of a team, or of all."""
    users = [{"login": f"user{number}", "team": f"team{number % 3}", "active": number != 4} for number in range(7)]
    return {"users": [user for user in users if team in (None, user["team"])]}


async def search_documents(*, query: str, limit: int = 10) -> Hits:
    """The best matches in the handbook."""
    hits = [
        {"path": f"docs/{at % 3}/{at}.md", "score": 1 / (at + 1), "excerpt": f"{query} {at}"} for at in range(limit)
    ]
    return {"hits": hits, "total": 40}


async def list_orders(*, since: int, status: Literal["paid", "refunded", "any"] = "any") -> Orders:
    """Orders from a number on."""
    orders = [_order(number) for number in range(since, since + 10)]
    return {"orders": [order for order in orders if status in ("any", order["status"])]}


async def get_series(*, name: str, days: int = 14) -> Series:
    """A metric, by day."""
    return {"name": name, "values": [(day * 37 + len(name) * 11) % 50 + 0.5 for day in range(days)]}


async def add_comment(*, issue_id: int, body: str) -> Receipt:
    """Comment on an issue."""
    return {"id": issue_id + len(body)}


READS = echo, get_rows, list_issues, get_issue, list_users, search_documents, list_orders, get_series
WRITES = save, add_comment


def tools(count):
    return [*READS, *WRITES, *map(_padding, range(count - len(READS) - len(WRITES)))]


def stubs(count):
    """The same tools, declared for a type checker."""
    import ast

    with open(__file__, encoding="utf-8") as file:
        nodes = ast.parse(file.read()).body
    declared = [node for node in nodes if isinstance(node, ast.ClassDef | ast.AsyncFunctionDef)]
    for node in declared:
        if isinstance(node, ast.AsyncFunctionDef):
            node.body = ast.parse("...").body
    padding = [
        f"class Record{number}(TypedDict):\n    id: int\n    field{number}: str\n"
        f"async def get_record{number}(*, record_id: int, fields: list[str] | None = None) -> Record{number}: ..."
        for number in range(count - len(READS) - len(WRITES))
    ]
    return "\n".join(["from typing import Any, Literal, TypedDict", *map(ast.unparse, declared), *padding])


def _padding(number):
    record = TypedDict(f"Record{number}", {"id": int, f"field{number}": str})

    async def tool(*, record_id: int, fields: list[str] | None = None) -> record:
        return {"id": record_id, f"field{number}": "value"}

    tool.__name__ = tool.__qualname__ = f"get_record{number}"
    tool.__doc__ = f"A record of table {number}."
    return tool


def _issue(number, state):
    return {
        "id": number,
        "title": f"{('Crash', 'Slow page', 'Typo')[number % 3]} in module {number % 7}",
        "state": state,
        "priority": number % 4,
        "assignee": f"user{number % 7}" if number % 5 else None,
        "labels": ["bug", "ui", "backend", "stale"][number % 3 : number % 3 + 2],
        "age_days": number * 13 % 120,
    }


def _order(number):
    lines = [{"sku": f"S{(number + at) % 6}", "quantity": at + 1, "cents": number * 7 % 900 + 99} for at in range(3)]
    return {"id": number, "customer": f"c{number % 4}", "status": "paid" if number % 3 else "refunded", "lines": lines}


@cache
def _rows():
    return [
        {
            "id": at,
            "region": f"r{at % 12}",
            "cents": at * 31 % 5000,
            "paid": at % 3 > 0,
            "note": f"{at:x}".rjust(135, "."),
        }
        for at in range(50_000)
    ]
