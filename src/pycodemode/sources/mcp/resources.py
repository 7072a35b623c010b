"""A server's resources, offered as two read-only tools."""

from pycodemode.sources.base import Json

LIST, READ = "list_resources", "read_resource"

_TEXT = {"type": "string"}
_ABOUT = {"name": _TEXT, "description": _TEXT, "mimeType": _TEXT}


def _list_of(title: str, address: str) -> Json:
    record = {"type": "object", "title": title, "properties": {address: _TEXT, **_ABOUT}, "required": [address, "name"]}
    return {"type": "array", "items": record}


DEFINITIONS: dict[str, Json] = {
    LIST: {
        "description": "List the documents and data that this server offers, and templates for further URIs.",
        "inputSchema": {"type": "object", "properties": {}},
        "outputSchema": {
            "type": "object",
            "properties": {"resources": _list_of("Resource", "uri"), "templates": _list_of("Template", "uriTemplate")},
            "required": ["resources", "templates"],
        },
        "annotations": {"readOnlyHint": True},
    },
    READ: {
        "description": "Read one of this server's resources.",
        "inputSchema": {"type": "object", "properties": {"uri": _TEXT}, "required": ["uri"]},
        "annotations": {"readOnlyHint": True},
    },
}


def as_blocks(result: Json) -> Json:
    """What `resources/read` gave, as a tool's result."""
    contents = result.get("contents")
    return {"content": [{"type": "resource", "resource": each} for each in contents or () if isinstance(each, dict)]}
