"""A request's body: which of its media types is used, its schema, and its bytes."""

from dataclasses import dataclass, field
from typing import Any

from pycodemode import wire
from pycodemode.sources.base import Json
from pycodemode.sources.openapi import media_types
from pycodemode.sources.openapi.document import Document, as_dict, as_list, as_text
from pycodemode.sources.openapi.errors import BadArgument
from pycodemode.sources.openapi.files import FILE_SCHEMA, is_file, read_file
from pycodemode.sources.openapi.media_types import FORM, MULTIPART
from pycodemode.sources.openapi.schemas import Schemas
from pycodemode.sources.openapi.styles import Style, in_pairs, to_json, to_text

Part = tuple[str, tuple[str | None, bytes, str | None]]  # a name, then the filename, content and media type

_PREFERENCE = ("json", "form", "multipart", "text", "file")


@dataclass(frozen=True, slots=True)
class Body:
    kind: str  # one of _PREFERENCE
    media_type: str
    schema: Json
    encodings: Json = field(default_factory=dict)
    files: frozenset[str] = frozenset()  # the fields of a multipart form that hold files

    def encode(self, value: Any) -> tuple[str, bytes] | list[Part]:
        """The media type and the content, or the parts of a multipart form."""
        if self.kind == "json":
            return self.media_type, wire.dump_json(value)
        if self.kind == "text":
            return self.media_type, to_text(value).encode()
        if self.kind == "file":
            file = read_file("body", value, self.media_type)
            return file.content_type, file.content
        if not isinstance(value, dict):
            raise BadArgument("body must be a dict of the form's fields.")
        fields = [(name, item) for name, item in value.items() if item is not None]
        if self.kind == "multipart":
            return [part for name, item in fields for part in self._parts(name, item)]
        pairs = [pair for name, item in fields for pair in in_pairs(name, item, self._style(name, item))]
        return self.media_type, "&".join(map("=".join, pairs)).encode()

    def _style(self, name: str, value: object) -> Style:
        encoding = as_dict(self.encodings.get(name))
        if "style" in encoding or "explode" in encoding:
            return read_style(encoding, "form")
        as_json = isinstance(value, dict) or media_types.is_json(as_text(encoding.get("contentType")))
        return Style("json") if as_json else Style("form", explode=True)

    def _parts(self, name: str, value: Any) -> list[Part]:
        declared = as_text(as_dict(self.encodings.get(name)).get("contentType"))
        items = value if isinstance(value, list) else [value]
        if name in self.files:
            return [(name, read_file(name, item, declared)) for item in items]
        sendable = declared if media_types.is_sendable(declared) else None
        if media_types.is_json(declared):
            return [(name, (None, to_json(value).encode(), sendable))]
        return [
            (name, (None, to_text(item).encode(), "application/json" if isinstance(item, dict | list) else sendable))
            for item in items
        ]


def read_style(described: Json, default: str) -> Style:
    """From a parameter, or from the encoding of a form's field."""
    name = as_text(described.get("style")) or default
    return Style(name, described.get("explode", name == "form") is True, described.get("allowReserved") is True)


def read_body(content: Json, document: Document, schemas: Schemas) -> Body | None:
    """The offered media type that suits a script best."""
    bodies = [_read(media_type, as_dict(media), document, schemas) for media_type, media in content.items()]
    return min(bodies, key=lambda body: (not body.files, _PREFERENCE.index(body.kind)), default=None)


def _read(media_type: str, media: Json, document: Document, schemas: Schemas) -> Body:
    schema, encodings = as_dict(media.get("schema")), as_dict(media.get("encoding"))
    essence = media_types.essence(media_type)
    sendable = media_type if media_types.is_sendable(media_type) else None
    if essence == FORM:
        return Body("form", FORM, schema or {"type": "object"}, encodings)
    if essence == MULTIPART:
        properties, required = schemas.fields(schema)
        files = {name: found for name, part in properties.items() if (found := _file_schema(part, document))}
        if files:
            schema = {"type": "object", "properties": properties | files, "required": sorted(required)} | (
                {} if schemas.is_record(schema) else {"additionalProperties": True}
            )
        return Body("multipart", MULTIPART, schema or {"type": "object"}, encodings, frozenset(files))
    resolved = document.resolve(schema)
    if media_types.is_json(media_type) or (essence == "*/*" and schema and not is_file(resolved)):
        return Body("json", sendable or "application/json", schema)
    if media_types.is_text(media_type) and not is_file(resolved):
        text = schema if resolved.get("type") == "string" else {"type": "string", "description": f"As {essence}."}
        return Body("text", sendable or "text/plain", text)
    return Body("file", media_type, FILE_SCHEMA)


def _file_schema(schema: object, document: Document) -> Json | None:
    """The schema of the argument for a field that holds a file, or several."""
    resolved = document.resolve(schema)
    options = [
        resolved,
        *(document.resolve(part) for key in ("anyOf", "oneOf", "allOf") for part in as_list(resolved.get(key))),
    ]
    description = f"{as_text(resolved.get('description'))} {FILE_SCHEMA['description']}".strip()
    if any(map(is_file, options)):
        return FILE_SCHEMA | {"description": description}
    if any(is_file(document.resolve(option.get("items"))) for option in options):
        return {"type": "array", "items": FILE_SCHEMA, "description": description}
    return None
