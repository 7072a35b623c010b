"""A file as an argument. Its content comes from the script: no path on the host is ever read."""

import base64
import mimetypes
from typing import NamedTuple

from pycodemode.sources.base import Json
from pycodemode.sources.openapi import media_types
from pycodemode.sources.openapi.errors import BadArgument

FILE_SCHEMA: Json = {
    "description": "A file's content: its text, or a dict with either text or base64.",
    "anyOf": [
        {"type": "string"},
        {
            "type": "object",
            "properties": {name: {"type": "string"} for name in ("text", "base64", "filename", "content_type")},
            "additionalProperties": False,
        },
    ],
}

# How PNG, JPEG, GIF, PDF, ZIP and RIFF files start in base64. Sent as text, they would arrive damaged without a word.
_ENCODED_STARTS = ("iVBORw0KGgo", "/9j/4", "R0lGOD", "JVBERi0", "UEsDB", "UklGR")


class File(NamedTuple):
    filename: str
    content: bytes
    content_type: str


def is_file(schema: Json) -> bool:
    """`schema` has had its references followed."""
    raw = "contentMediaType" in schema and "contentEncoding" not in schema
    return (
        schema.get("format") == "binary"
        or schema.get("type") == "file"
        or (raw and not media_types.is_json(str(schema["contentMediaType"])))
    )


def read_file(name: str, value: object, declared_type: str) -> File:
    if isinstance(value, str):
        if value.startswith(_ENCODED_STARTS):
            raise BadArgument(f'{name} looks like base64. Pass {{"base64": ...}}, or {{"text": ...}} if it is text.')
        value = {"text": value}
    if (
        not isinstance(value, dict)
        or ("text" in value) == ("base64" in value)
        or not all(isinstance(part, str) for part in value.values())
    ):
        raise BadArgument(f'{name} must be the file\'s text, or a dict with either "text" or "base64".')
    if "text" in value:
        content = value["text"].encode()
    else:
        try:
            content = base64.b64decode("".join(value["base64"].split()), validate=True)
        except ValueError:
            raise BadArgument(f"{name} is not valid base64. Use base64.b64encode(data).decode().") from None
    filename = value.get("filename") or name
    if not filename.isprintable():
        raise BadArgument(f"The filename of {name} may not hold a line break or another control character.")
    content_type = value.get("content_type") or (declared_type if media_types.is_sendable(declared_type) else None)
    content_type = content_type or mimetypes.guess_type(filename)[0] or media_types.BYTES
    if not media_types.is_sendable(content_type):
        raise BadArgument(f'The content_type of {name} must be a media type, such as "image/png".')
    return File(filename, content, content_type)
