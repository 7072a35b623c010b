"""One entry of a config file as a source. Nothing starts here."""

import io
import os
import re
from typing import Any

from pycodemode.errors import ConfigError
from pycodemode.sources.base import Json, ManagedSource
from pycodemode.sources.config.clients import ClientFile
from pycodemode.sources.config.document import Table, read_text
from pycodemode.sources.config.variables import Variables
from pycodemode.sources.mcp import McpServer
from pycodemode.sources.mcp.process import CONFIGS_ABOVE
from pycodemode.sources.options import checked_limits

_COMMON_KEYS = ("disabled", "timeout", "max_concurrent")
_KEYS = {
    "command": ("command", "type", "args", "env", "envFile", "cwd", "include_tools", "exclude_tools", *_COMMON_KEYS),
    "url": ("url", "type", "headers", "oauth", "include_tools", "exclude_tools", *_COMMON_KEYS),
    "openapi": ("openapi", "base_url", "headers", "credentials", *_COMMON_KEYS),
    "computer": ("computer", "network", "env", *_COMMON_KEYS),
}
_OAUTH_KEYS = {
    "client_id": ("client_id", "clientId", "CLIENT_ID"),
    "client_secret": ("client_secret", "clientSecret", "CLIENT_SECRET"),
    "redirect_uri": ("redirect_uri", "redirectUri"),
}
_TRANSPORTS = ("stdio", "local", "http", "streamablehttp", "sse")
_SERVE = re.compile(
    r"""(^|[\s/\\'"])pycodemode(\.exe|[./\\]__main__(\.py)?|\.frontends\.cli|\[[\w,]*\])?([@=<>~]\S*)?['"]?"""
    r"""(?>(\s+-\S*+(?>(\s+(?!serve\b)[^-\s]\S*+)?))*)\s+serve(?![\w./-])"""
)


class LeftOut(Exception):
    """The entry is well formed, but cannot be used here."""


def is_wanted(entry: Table) -> bool:
    """False for an entry that is switched off, or that would start pycodemode itself."""
    if entry.flag("disabled") or entry.flag("enabled") is False:
        return False
    return not _SERVE.search(" ".join([entry.text("command") or "", *entry.words("args", numbers=True)]))


def source_of(entry: Table, client: ClientFile, variables: Variables, *, ours: bool) -> ManagedSource:
    """`ours`: the entry is under our own key, where an unknown key is an error and `timeout` is in seconds."""
    kind = next((key for key in _KEYS if key in entry), None) if ours else None
    if ours:
        entry.only(_KEYS[kind] if kind else dict.fromkeys(key for keys in _KEYS.values() for key in keys))
    make: Any = McpServer
    if kind == "openapi":
        from pycodemode.sources.openapi import OpenApi

        make, options = OpenApi, _openapi(entry, variables)
    elif kind == "computer":
        from pycodemode.sources.computer import Computer

        make, options = Computer, _computer(entry, variables)
    else:
        options = _server(entry, client, variables)
    if variables.missing:
        raise LeftOut(" ".join(variables.missing))
    with entry.blamed():
        source: ManagedSource = make(**options)
    timeout = entry.number("timeout")
    if timeout and not ours and (client.is_gemini or timeout >= 1000):  # most clients count in milliseconds
        timeout /= 1000
    set_limits(source, entry, timeout or entry.number("tool_timeout_sec"))
    return source


def set_limits(source: ManagedSource, table: Table, timeout: float | None) -> None:
    with table.blamed():
        source.timeout, source.max_concurrent = checked_limits(
            source.timeout if timeout is None else timeout, table.data.get("max_concurrent", source.max_concurrent)
        )


def _server(entry: Table, client: ClientFile, variables: Variables) -> Json:
    written = entry.text("type") or ""
    transport = re.sub(r"[-_]", "", written.lower())
    if transport and transport not in _TRANSPORTS:
        raise LeftOut(f'Its type is "{written}", and pycodemode speaks stdio, http and sse.')
    command, url = entry.text("command"), entry.text(entry.first("httpUrl", "url", "serverUrl"))
    if command and (transport in ("stdio", "local") or not (transport or url)):
        options = _program(entry, command, client, variables)
    elif url and (transport or not command):
        options = _remote(entry, url, variables) | {"transport": "sse" if transport == "sse" else None}
    elif url:
        raise entry.error('has both "command" and "url". Keep one.')
    else:
        raise entry.error(
            f'needs a "url", since its type is "{written}".' if command else 'needs a "command" or a "url".'
        )
    include = entry.first("include_tools", "includeTools", "enabled_tools")
    if include in entry:
        options["include_tools"] = [name.partition("(")[0] for name in entry.words(include)]
    excluding = ("exclude_tools", "excludeTools", "disabled_tools", "disabledTools")
    options["exclude_tools"] = [name for key in excluding for name in entry.words(key)]
    if start := entry.number("startup_timeout_sec") or (entry.number("startup_timeout_ms") or 0) / 1000:
        options["start_timeout"] = start
    return options | {"secrets": variables.secrets}


def _program(entry: Table, command: str, client: ClientFile, variables: Variables) -> Json:
    env: dict[str, str | None] = {}
    if env_file := entry.text("envFile"):
        env |= _read_env_file(env_file, variables)
    for item in entry.items("env_vars"):  # passed on where they are set, as Codex does
        name = item.get("name") if isinstance(item, dict) else item
        if isinstance(name, str) and name in os.environ:
            env[name] = os.environ[name]
    env |= variables.expand_all(entry.strings("env"))
    env[CONFIGS_ABOVE] = "\n".join([*configs_above(), os.path.realpath(entry.file)])
    cwd = entry.text("cwd")
    return {
        "command": os.path.expanduser(variables.expand(command)),
        "args": [variables.expand(word, own=env) for word in entry.words("args", numbers=True)],
        "env": env,
        "cwd": variables.path(cwd) if cwd else client.default_cwd,
    }


def configs_above() -> list[str]:
    return os.environ.get(CONFIGS_ABOVE, "").splitlines()


def _read_env_file(written: str, variables: Variables) -> dict[str, str | None]:
    from dotenv import dotenv_values

    file = variables.path(written)
    variables.files.append(str(file))
    try:
        text = read_text(file)
    except ConfigError as error:
        variables.missing[f"Its envFile {error}"] = None
        return {}
    return {name: value for name, value in dotenv_values(stream=io.StringIO(text)).items() if value is not None}


def _remote(entry: Table, url: str, variables: Variables) -> Json:
    headers = _values(entry, entry.first("headers", "http_headers"), variables)
    for header, name in entry.strings("env_http_headers").items():
        if name and os.environ.get(name):
            headers[header] = variables.variable(name)
    if name := entry.text("bearer_token_env_var"):
        headers["Authorization"] = f"Bearer {variables.variable(name, secret=True)}"
    return {"url": variables.expand(url), "headers": headers, "oauth": _oauth(entry, variables)}


def _oauth(entry: Table, variables: Variables) -> Json:
    key = entry.first("oauth", "auth")
    table = entry.table(key) if isinstance(entry.data.get(key), dict) else entry
    options: Json = {}
    for option, spellings in _OAUTH_KEYS.items():
        if value := table.text(table.first(*spellings)):
            options[option] = variables.expand(value)
    if port := table.number("callbackPort"):
        options.setdefault("redirect_uri", f"http://localhost:{port}/callback")
    scopes = table.data.get("scopes")
    if scopes:
        options["scopes"] = scopes.split() if isinstance(scopes, str) else table.words("scopes")
    return options


def _openapi(entry: Table, variables: Variables) -> Json:
    written, base_url = entry.text("openapi") or "", entry.text("base_url")
    document = variables.expand(written)
    return {
        "document": document if re.match(r"https?://", document) else variables.path(written),
        "base_url": base_url and variables.expand(base_url),
        "headers": _values(entry, "headers", variables),
        "credentials": _values(entry, "credentials", variables),
    }


def _computer(entry: Table, variables: Variables) -> Json:
    folder = variables.path(entry.text("computer") or "")
    return {"folder": folder, "network": bool(entry.flag("network")), "env": _values(entry, "env", variables)}


def _values(entry: Table, key: str, variables: Variables) -> dict[str, str]:
    return {name: value for name, value in variables.expand_all(entry.strings(key)).items() if value is not None}
