"""Schemas and conversions through Pydantic, for annotations such as models, dataclasses, dates and enums."""

import sys
import threading
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal

from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic._internal import _generate_schema
from pydantic_core import to_jsonable_python

from pycodemode.sources.base import Json
from pycodemode.wire import dump_json

_Mode = Literal["validation", "serialization"]
_CONFIG = ConfigDict(val_json_bytes="base64", ser_json_bytes="base64", ser_json_inf_nan="null")
_building = threading.Lock()


def schemas(annotations: Sequence[Any], mode: _Mode) -> tuple[list[Json], Json]:
    """A schema for each annotation, and the `$defs` that they share. None of it may be changed."""
    return _by_hash(_schemas, tuple(annotations), mode)  # type: ignore[no-any-return]


def convert(annotation: Any, name: str, value: Any) -> Any:
    """A JSON value as the annotation's type. Raises `ValueError`, naming the argument."""
    try:
        return _by_hash(_adapter, annotation).validate_json(dump_json([value]))[0]
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, (name, *each['loc'][1:])))}: {each['msg']}" for each in error.errors()[:5])
        raise ValueError("; ".join(faults)) from None


def dump(annotation: Any, value: Any) -> memoryview:
    """A value as the JSON that the annotation's schema describes."""
    adapter = _by_hash(_adapter, annotation)
    return memoryview(adapter.dump_json((value,), by_alias=True, warnings=False, fallback=str))[1:-1]


def jsonable(value: Any) -> Any:
    return to_jsonable_python(value, by_alias=True, bytes_mode="base64", inf_nan_mode="null", fallback=str)


def _by_hash(cached: Any, *arguments: Any) -> Any:
    try:
        hash(arguments)
    except TypeError:
        return cached.__wrapped__(*arguments)
    return cached(*arguments)


@lru_cache(maxsize=4096)
def _schemas(annotations: tuple[Any, ...], mode: _Mode) -> tuple[list[Json], Json]:
    inputs = [(number, mode, _by_hash(_adapter, annotation)) for number, annotation in enumerate(annotations)]
    found, shared = TypeAdapter.json_schemas(inputs)
    return [found[number, mode]["prefixItems"][0] for number in range(len(inputs))], shared.get("$defs", {})


@lru_cache(maxsize=4096)
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    # Before 3.12 Pydantic refuses typing.TypedDict, wherever it is nested, only because such a class cannot
    # inherit Pydantic settings there.
    with _building:
        _generate_schema._SUPPORTS_TYPEDDICT = True
        try:
            # Inside a tuple, since a model or a dataclass at the top takes no config.
            return TypeAdapter(tuple[annotation], config=_CONFIG)
        finally:
            _generate_schema._SUPPORTS_TYPEDDICT = sys.version_info >= (3, 12)
