"""An OpenAPI document, and the references within it. Nothing that it refers to is ever fetched."""

import json
from typing import Any
from urllib.parse import unquote

from pycodemode.sources.base import Json
from pycodemode.sources.openapi.errors import BadDocument

MAX_DOCUMENT_BYTES = 128 * 2**20
_MAX_HOPS = 32


def as_dict(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def as_text(value: object) -> str:
    return value.strip() if isinstance(value, str) else ""


def parse(data: bytes) -> Any:
    """JSON or YAML, told apart by the first character."""
    if len(data) > MAX_DOCUMENT_BYTES:
        raise BadDocument(f"is larger than {MAX_DOCUMENT_BYTES >> 20} MB.")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadDocument(f"is not UTF-8 (line {line}). Save it as UTF-8.") from None
    start = text.lstrip()[:1]
    if start == "<":
        raise BadDocument("is HTML or XML. Give the JSON or YAML document itself, often at /openapi.json.")
    try:
        if start == "{":
            return json.loads(text)
        from pycodemode.sources.openapi.yaml_reader import read_yaml

        return read_yaml(text)
    except (ValueError, RecursionError) as error:
        raise BadDocument(
            f"is {'not valid JSON' if start == '{' else 'not JSON, and not valid YAML'}: {error}."
        ) from None


class Document:
    def __init__(self, root: object) -> None:
        self.root = as_dict(root)
        version = str(self.root.get("openapi", "")).strip()
        if "swagger" in self.root and not version:
            raise BadDocument("is Swagger 2. Convert it to OpenAPI 3, for example with swagger2openapi.")
        if not version:
            raise BadDocument('has no "openapi" version at its top, so it is not an OpenAPI document.')
        if version.partition(".")[0] != "3":
            raise BadDocument(f"is OpenAPI {version[:20]}, and only 3.0 and 3.1 are read.")
        self.is_3_0 = version == "3" or version.startswith("3.0")
        self.missing: dict[str, None] = {}  # references that lead outside the document, or nowhere

    def target(self, reference: str) -> Any:
        """What a reference points to, or None."""
        node: Any = self.root if reference.startswith("#/") else None
        for step in unquote(reference).split("/")[1:]:
            step = step.replace("~1", "/").replace("~0", "~")
            if isinstance(node, list):
                node = {str(index): item for index, item in enumerate(node)}
            node = as_dict(node).get(step)
        if node is None:
            self.missing[reference] = None
        return node

    def resolve(self, node: object) -> Json:
        """An object with its references followed. What stands beside a reference wins over what it points to."""
        found = as_dict(node)
        for _ in range(_MAX_HOPS):
            if not isinstance(reference := found.get("$ref"), str):
                return found
            found = as_dict(self.target(reference)) | {key: value for key, value in found.items() if key != "$ref"}
        return {}
