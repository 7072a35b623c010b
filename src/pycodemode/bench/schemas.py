"""Short ways to write the JSON Schemas of simulated tools."""

from collections.abc import Iterable
from typing import Any

Json = dict[str, Any]


def _schema(kind: str, description: str, **more: Any) -> Json:
    return {"type": kind, **({"description": description} if description else {}), **more}


def string(description: str = "") -> Json:
    return _schema("string", description)


def choice(description: str, values: Iterable[str]) -> Json:
    return _schema("string", description, enum=list(values))


def integer(description: str = "", **bounds: int) -> Json:
    return _schema("integer", description, **bounds)


def number(description: str = "") -> Json:
    return _schema("number", description)


def boolean(description: str = "") -> Json:
    return _schema("boolean", description)


def array(description: str, items: Json) -> Json:
    return _schema("array", description, items=items)


def page_size(default: int, maximum: int) -> Json:
    return integer(f"Results per page (default {default}, at most {maximum})", minimum=1, maximum=maximum)


def record(properties: Json, required: Iterable[str] | None = None, description: str = "") -> Json:
    """An object. Every property is required unless `required` says which."""
    return _schema(
        "object", description, properties=properties, required=list(properties if required is None else required)
    )
