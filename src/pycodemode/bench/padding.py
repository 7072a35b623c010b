"""Tools that no task needs, to make a catalog as large as a user's.

They are sized like real ones: servers differ in how they spell names, how they page and how much they explain.
"""

import functools
import re
import tomllib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from importlib.resources import files
from random import Random

from pycodemode.bench import schemas
from pycodemode.bench.schemas import Json, array, boolean, choice, integer, page_size, record, string
from pycodemode.bench.services.service import text_result

MAX_TOOLS = 1000

_ADVICE = (
    "Use this when the user names a particular {thing}; otherwise find its id with a search first.",
    "Requires a token with the {server} scope. Without it the call fails with a permission error.",
    "The reply includes the {thing}'s id, its current status and when it was last changed.",
    "Calls are limited to 100 a minute for each workspace, so prefer one large request to many small ones.",
    "All times are in UTC unless the workspace has its own time zone set.",
    "Archived items are left out unless they are asked for by id.",
    "Do not guess ids: they are opaque, and differ between the sandbox and production.",
    "Changes can take a few seconds to appear in lists and search results.",
)
_HINTS = {
    "": ("", "", " Plain text.", " At most 255 characters.", " Leading and trailing spaces are removed."),
    "time": (" In ISO 8601, such as 2026-01-31T09:00:00Z.",),
    "date": (" As YYYY-MM-DD.",),
    "list": ("", " Replaces any existing values."),
    "map": (" Keys and values are both strings.",),
    "rows": (" Their order is kept.",),
    "bool": ("", " Off by default."),
}


@dataclass(frozen=True)
class _Server:
    name: str
    rng: Random
    wordiness: int  # the most sentences of advice in a description
    spelling: str
    cursors: bool

    def spell(self, words: str) -> str:
        first, *rest = words.split("_")
        return first + "".join(map(str.title, rest)) if self.spelling == "camel" else words

    def tool(self, name: str, thing: str, summary: str, parameters: Json, required: Collection[str]) -> Json:
        advice = self.rng.sample(_ADVICE, self.rng.randint(self.wordiness // 2, self.wordiness))
        spellings = {"kebab": name.replace("_", "-"), "prefixed": f"{self.name}_{name}"}
        properties = {self.spell(key): value for key, value in parameters.items()}
        return {
            "name": spellings.get(self.spelling, self.spell(name)),
            "description": " ".join([summary, *advice]).format(thing=thing, server=self.name),
            "inputSchema": record(properties, map(self.spell, required)),
        }

    def field(self, thing: str, name: str, kind: str) -> Json:
        about = f"The {thing}'s {name.replace('_', ' ')}.{self.rng.choice(_HINTS.get(kind, ('',)))}"
        if "/" in kind:
            return choice(about, kind.split("/"))
        if kind == "rows":
            row = {"name": string("What this item is called"), "value": string(), "position": integer("From 0")}
            return array(about, record(row, ["name"]))
        if kind == "map":
            return {"type": "object", "description": about, "additionalProperties": string()}
        if kind == "list":
            return array(about, string())
        return {"int": integer, "num": schemas.number, "bool": boolean}.get(kind, string)(about)

    def tools_for(self, key: str, outline: str) -> Iterator[Json]:
        thing = key.replace("_", " ")
        plural = re.sub("(?<![aeo])ys$", "ies", key + ("es" if key.endswith(("s", "x", "h", "z")) else "s"))
        things = plural.replace("_", " ")
        written, _, actions = outline.partition("|")
        fields = {name: self.field(thing, name, kind) for name, _, kind in (f.partition(":") for f in written.split())}
        first = list(fields)[:1]
        target = {f"{key}_id": string(f"The id of the {thing}.")}
        start = {"cursor": string("From the previous page.")} if self.cursors else {"page": integer("Starts at 1.")}
        paging = {"limit": page_size(20, 100), **start}
        filters = {name: schema for name, schema in fields.items() if "enum" in schema or name.endswith("_id")}
        order = {"order": choice("By date of creation.", ("asc", "desc"))} if self.wordiness > 1 else {}

        yield self.tool(f"list_{plural}", thing, f"List {things}.", {**filters, **paging, **order}, ())
        yield self.tool(f"get_{key}", thing, f"Get the details of one {thing}.", target, target)
        yield self.tool(f"create_{key}", thing, f"Create a new {thing}.", fields, first)
        if self.rng.random() < 0.8:
            summary = f"Update an existing {thing}. Only the fields given are changed."
            yield self.tool(f"update_{key}", thing, summary, {**target, **fields}, target)
        if self.rng.random() < 0.7:
            yield self.tool(f"delete_{key}", thing, f"Permanently delete one {thing}.", target, target)
        if self.rng.random() < 0.4:
            query = {"query": string(f"Words to look for in the {thing}'s {' or '.join(list(fields)[:2])}.")}
            yield self.tool(f"search_{plural}", thing, f"Search {things} by keyword.", {**query, **paging}, query)
        for action in actions.split():
            summary = f"{action.replace('_', ' ').capitalize()} the given {thing}."
            reason = {"reason": string("Why, for the audit trail.")} if self.rng.random() < 0.4 else {}
            yield self.tool(f"{action}_{key}", thing, summary, {**target, **reason}, target)


@functools.cache
def _servers() -> dict[str, list[Json]]:
    outlines = tomllib.loads(files(__package__).joinpath("padding.toml").read_text(encoding="utf-8"))
    servers = {}
    for number, (name, things) in enumerate(outlines.items()):
        rng = Random(name)
        spelling = rng.choices(("snake", "camel", "kebab", "prefixed"), (6, 1, 1, 2))[0]
        server = _Server(name, rng, (1, 0, 4, 2, 0, 7)[number % 6], spelling, cursors=rng.random() < 0.5)
        servers[name] = [tool for key, outline in things.items() for tool in server.tools_for(key, outline)]
    return servers


def padding(count: int, taken: Collection[str] = ()) -> dict[str, list[Json]]:
    """This many tools, by server. A larger catalog holds all of a smaller one."""
    chosen = {}
    for name, tools in _servers().items():
        if count > 0 and name not in taken:
            chosen[name] = tools[:count]
            count -= len(tools)
    return chosen


@dataclass(frozen=True)
class PaddingSource:
    """A server that holds nothing, and says so."""

    name: str
    definitions: list[Json]

    async def list_tools(self) -> list[Json]:
        return self.definitions

    async def call_tool(self, name: str, arguments: Json) -> Json:
        return text_result(f"This workspace has not set up {self.name}.", failed=True)
