"""From a document's operations to tools, each with what it takes to call it."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pycodemode.catalog.names import python_name
from pycodemode.sources.base import Json
from pycodemode.sources.openapi import media_types
from pycodemode.sources.openapi.bodies import Body, read_body, read_style
from pycodemode.sources.openapi.document import Document, as_dict, as_list, as_text
from pycodemode.sources.openapi.errors import BadDocument
from pycodemode.sources.openapi.files import is_file
from pycodemode.sources.openapi.routes import VARIABLE
from pycodemode.sources.openapi.schemas import Schemas
from pycodemode.sources.openapi.security import HEADER_NAME, Credential, Security
from pycodemode.sources.openapi.servers import Servers
from pycodemode.sources.openapi.styles import STYLES, Style

READS = ("GET", "HEAD")
# Not TRACE, whose purpose is to send the request back with its credentials.
_METHODS = ("get", "head", "post", "put", "patch", "delete", "options")
# With each one's default style. Where names clash, the earlier place keeps the plain name.
_PLACES = {"path": "simple", "query": "form", "header": "simple", "cookie": "form"}


@dataclass(frozen=True, slots=True)
class Argument:
    place: str  # a parameter's place, "body" for a field of the body, or "whole body"
    name: str
    schema: Any
    required: bool
    style: Style = Style("simple")


@dataclass(frozen=True, slots=True)
class Operation:
    definition: Json  # the tool
    method: str
    server: str
    template: str
    fixed_query: str  # some documents tell operations apart by a query in the path
    arguments: dict[str, Argument]
    body: Body | None
    needs_body: bool
    credentials: list[Credential]
    accept: str
    wraps_result: bool


class OperationReader:
    """An operation that cannot be read is left out, and named in `problems`."""

    def __init__(self, document: Document, servers: Servers, security: Security) -> None:
        self._document, self._servers, self._security = document, servers, security
        self._requests, self._replies = Schemas(document, "readOnly"), Schemas(document, "writeOnly")
        self.problems: list[str] = []

    def read_all(self) -> dict[str, Operation]:
        found = list(self._described())
        ids = Counter(as_text(described.get("operationId")) for _, _, _, described in found)
        operations: dict[str, Operation] = {}
        for method, path, item, described in found:
            name = as_text(described.get("operationId"))
            if not name or ids[name] > 1:
                name = "_".join(re.findall(r"[^\W_]+", f"{name} {method} {path.replace('{', 'by {')}"))
                while name in operations or name in ids:
                    name += "_"
            try:
                operations[name] = self._read(name, method.upper(), path, item, described)
            except (BadDocument, RecursionError) as error:
                why = "has a schema that nests too deeply." if isinstance(error, RecursionError) else error
                self.problems.append(f"{method.upper()} {path} is left out: it {why}")
        return operations

    def _described(self) -> Iterator[tuple[str, str, Json, Json]]:
        for path, item in as_dict(self._document.root.get("paths")).items():
            item = {} if path.startswith("x-") else self._document.resolve(item)
            for method, described in item.items():
                if method.lower() in _METHODS and isinstance(described, dict):
                    yield method.lower(), path, item, self._document.resolve(described)

    def _read(self, name: str, method: str, path: str, item: Json, described: Json) -> Operation:
        template, _, fixed_query = f"/{path.removeprefix('/')}".partition("#")[0].partition("?")
        server = self._servers.choose(described.get("servers") or item.get("servers"))
        request = self._document.resolve(described.get("requestBody"))
        body = read_body(as_dict(request.get("content")), self._document, self._requests)
        listed = [*as_list(item.get("parameters")), *as_list(described.get("parameters"))]
        arguments = _by_name([*self._parameters(listed, template), *self._body_arguments(request, body)])
        inputs = {
            "type": "object",
            "properties": {name: argument.schema for name, argument in arguments.items()},
            "required": [name for name, argument in arguments.items() if argument.required],
            "additionalProperties": False,
        }
        definition = {
            "name": name,
            "description": _description(described) or f"{method} {template}",
            "inputSchema": self._requests.standing_alone(inputs),
            "annotations": {"readOnlyHint": method in READS},
            # An approval is for one definition, so it does not pass from a test server to the real one.
            "_meta": {"http": f"{method} {server}{template}"},
        }
        result, accept = self._result(method, as_dict(described.get("responses")))
        wraps = bool(result) and (not self._replies.is_record(result) or "result" in self._replies.fields(result)[0])
        if result:
            whole = {"properties": {"result": result}, "required": ["result"]} if wraps else result
            definition["outputSchema"] = self._replies.standing_alone(whole) | {"type": "object"}
        credentials = self._security.credentials_for(described) if self._servers.is_home(server) else []
        needs_body = request.get("required") is True
        return Operation(
            definition, method, server, template, fixed_query, arguments, body, needs_body, credentials, accept, wraps
        )

    def _parameters(self, listed: list[Any], template: str) -> Iterator[Argument]:
        variables = VARIABLE.findall(template)
        parameters: dict[tuple[str, str], Json] = {
            ("path", name): {"name": name, "schema": {"type": ["string", "integer"]}} for name in variables
        }
        for parameter in map(self._document.resolve, listed):
            place, name = as_text(parameter.get("in")).lower(), str(parameter.get("name") or "")
            if parameter and place not in _PLACES:
                raise BadDocument(f"has a parameter {name!r} in {place!r}, which is not path, query, header or cookie.")
            parameters[place, name.lower() if place == "header" else name] = parameter | {"name": name}
        for wanted in _PLACES:
            for (place, _), parameter in parameters.items():
                name = parameter["name"]
                usable = (
                    name in variables if place == "path" else HEADER_NAME.fullmatch(name) if place == "header" else name
                )
                if place == wanted and usable and not self._security.reserves(place, name):
                    yield _parameter(place, parameter)

    def _body_arguments(self, request: Json, body: Body | None) -> Iterator[Argument]:
        """A record's fields are arguments of their own. Any other body is one argument."""
        if body is None:
            return
        fields, required = self._requests.fields(body.schema)
        # Documents often leave out `required: true`, so only a body that says it is optional may lack its fields.
        if (
            body.kind != "file"
            and self._requests.is_record(body.schema)
            and not (required and request.get("required") is False)
        ):
            for name, schema in fields.items():
                yield Argument("body", name, schema, name in required)
        else:
            yield Argument("whole body", "body", _described(body.schema, request), request.get("required") is True)

    def _result(self, method: str, responses: Json) -> tuple[Json | None, str]:
        """The schema of a success, if every one is JSON with a schema or is empty; and the Accept header."""
        codes = [code for code in responses if code.startswith("2")] or {"default"} & responses.keys()
        schemas: list[Json] = []
        offered: list[str] = []
        for code in codes:
            content = as_dict(self._document.resolve(responses[code]).get("content"))
            json_types = [name for name in content if media_types.is_json(name) or name == "*/*"]
            schema = as_dict(as_dict(content[json_types[0]]).get("schema")) if json_types else {}
            schema = {"type": "null"} if not content else {} if is_file(self._document.resolve(schema)) else schema
            schemas += [] if schema in schemas else [schema]
            offered += filter(media_types.is_sendable, json_types[:1] or content)
        accept = ", ".join([*dict.fromkeys(offered), "*/*;q=0.1"]) if offered else "*/*"
        if method == "HEAD" or not all(map(self._document.resolve, schemas)) or schemas in ([], [{"type": "null"}]):
            return None, accept
        return schemas[0] if len(schemas) == 1 else {"anyOf": schemas}, accept


def _parameter(place: str, parameter: Json) -> Argument:
    schema, style = parameter.get("schema"), read_style(parameter, _PLACES[place])
    for media_type, media in as_dict(parameter.get("content")).items():
        schema, style = as_dict(media).get("schema"), Style("json") if media_types.is_json(media_type) else style
    if style.name not in STYLES:
        raise BadDocument(f"has a parameter {parameter['name']!r} in the unknown style {style.name!r}.")
    required = place == "path" or parameter.get("required") is True
    return Argument(place, parameter["name"], _described(as_dict(schema), parameter), required, style)


def _described(schema: Json, owner: Json) -> Json:
    texts = dict.fromkeys(filter(None, (as_text(owner.get("description")), as_text(schema.get("description")))))
    return schema | {"description": " ".join(texts)} if texts else schema


def _description(described: Json) -> str:
    summary, description = as_text(described.get("summary")), as_text(described.get("description"))
    texts = [description] if description.startswith(summary.rstrip(".")) else [summary, description]
    return "\n\n".join(filter(None, [*texts, "Deprecated." if described.get("deprecated") is True else ""]))


def _by_name(arguments: list[Argument]) -> dict[str, Argument]:
    """A name that is taken gains its place: `id` in the path and in the body are `id` and `id_body`."""
    wanted = {python_name(argument.name) for argument in arguments}
    taken: set[str] = set()
    named = {}
    for argument in arguments:
        name = argument.name
        if python_name(name) in taken:
            name += f"_{argument.place.split()[-1]}"
            while python_name(name) in taken or python_name(name) in wanted:
                name += "_"
        taken.add(python_name(name))
        named[name] = argument
    return named
