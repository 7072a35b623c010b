"""Finds the credentials among a source's settings."""

import base64
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from urllib.parse import unquote

_SECRET_NAME = re.compile(
    r"key(?!word|board|space|chain|ring)|token(?!iz)|secret|passw|passphrase|credential|cookie|bearer|authorization"
    r"|webhook|(?<![a-z])(pass|pwd|pat|auth|sig|signature|jwt)(?![a-z])"
)
# TOKEN_FILE and AUTH_TYPE say where a credential is, or of what kind.
_ABOUT_A_SECRET = re.compile(r"(file|path|dir|(?<!webhook.)url|uri|endpoint|name|type|mode|method|sock|domain)$")
_USER_INFO = re.compile(r"://([^/?#\s]*)@")
_QUERY_FIELD = re.compile(r"[?&;]\s*([\w.-]+)=([^&#;\s]+)")
_NAMED_VALUE = re.compile(r"([\w.-]+)\s*[=:]\s*(.+)", re.DOTALL)
_JSON_FIELD = re.compile(r'"([\w.-]+)"\s*:\s*"([^"]+)"')
_SCHEME = re.compile(r"(bearer|basic|token|bot|apikey|api-key)\s+(\S+)", re.IGNORECASE)


def find_secrets(values: Mapping[str, str] | None = None, arguments: Sequence[str] = ()) -> set[str]:
    """The credentials in variables or headers, and in a command line or URLs."""
    found: set[str] = set()
    for name, value in (values or {}).items():
        found.update(_in_named(name, value))
    for before, argument in zip(("", *arguments), arguments, strict=False):
        is_value = re.fullmatch(r"-(?!-no-)[\w-]+", before) and not argument.startswith("-")
        found.update(_in_named(before if is_value else "", argument))
        if re.fullmatch(r"-l?c", before):  # a shell's command line
            with suppress(ValueError):
                found |= find_secrets(arguments=shlex.split(argument))
    return found


def hide(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "[hidden]")
    return text


def is_long(value: str) -> bool:
    """Hiding a short value or a plain word, such as a project's key, would damage every result that has it."""
    return len(value) >= 12 or (len(value) >= 8 and not value.isalpha())


def _in_named(name: str, value: str, depth: int = 0) -> Iterator[str]:
    name, value = name.lower(), value.strip()
    if _SECRET_NAME.search(name) and not _ABOUT_A_SECRET.search(name):
        if is_long(value) and not (os.path.isabs(value) and os.path.exists(value)):
            yield value
        if "cookie" in name:
            yield from filter(is_long, (pair.partition("=")[2] for pair in value.split(";")))
    if scheme := _SCHEME.fullmatch(value):
        yield from filter(is_long, [scheme[2]])
    for user_info in _USER_INFO.findall(value):
        user, _, password = user_info.partition(":")
        yield from filter(is_long, {password or user, unquote(password or user)})
        if password:
            yield f"{user_info}@"
        if password or is_long(user):
            yield from filter(is_long, [base64.b64encode(f"{unquote(user)}:{unquote(password)}".encode()).decode()])
    if depth < 2:  # as in --env=API_KEY=..., "Authorization: ..." or ?token=...
        named = _NAMED_VALUE.fullmatch(value)
        fields = [*_QUERY_FIELD.findall(value), *_JSON_FIELD.findall(value), *([named.groups()] if named else [])]
        for field, inner in fields:
            for spelling in {inner, unquote(inner)}:
                yield from _in_named(field, spelling, depth + 1)
