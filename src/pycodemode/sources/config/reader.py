"""Reads a whole config file."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pycodemode.catalog.names import nearest
from pycodemode.errors import ConfigError
from pycodemode.sources.base import ManagedSource
from pycodemode.sources.config.clients import ROOTS, ClientFile
from pycodemode.sources.config.document import Table, read_document
from pycodemode.sources.config.entries import LeftOut, configs_above, is_wanted, set_limits, source_of
from pycodemode.sources.config.settings import KEY, Settings, read_settings


@dataclass(frozen=True, slots=True)
class Entry:
    name: str
    account: str | None
    source: ManagedSource


@dataclass(frozen=True, slots=True)
class Config:
    entries: list[Entry]
    problems: dict[str, str]  # why a server, or server["account"], is left out
    settings: Settings
    files: list[str]  # the envFiles, which decide what a server runs with as much as the config does
    secrets: set[str] = field(repr=False)  # credentials that variables gave, wherever the file put them


def read_config(path: str | os.PathLike[str]) -> Config:
    """Starts nothing. Raises `ConfigError`, naming the file and the place."""
    file = Path(os.path.expanduser(path))
    if os.path.realpath(file) in configs_above():
        raise ConfigError(f"{file}: one of its own servers runs pycodemode on it again. Remove that server.")
    document = read_document(file, ours=(*ROOTS, "mcp", "projects", KEY))
    settings, client, ours = read_settings(document), ClientFile(document), document.table(KEY)
    if not client.has_servers and KEY not in document and list(document):
        near = next((key for key in document if nearest(key, ROOTS)), None)
        raise document.error('lists no servers. They go under "mcpServers"' + (f', not "{near}".' if near else "."))
    entries, problems, names = [], {}, set()
    secrets: set[str] = set()
    files: list[str] = []
    tuning, disabled = ours.table("servers"), client.disabled()
    for name, account, table, listed_as in _tables(client, ours):
        names.add(name)
        if listed_as in disabled or not is_wanted(table):
            continue
        variables = client.variables(ours=listed_as is None)
        try:
            source = source_of(table, client, variables, ours=listed_as is None)
        except LeftOut as reason:
            problems[name if account is None else f'{name}["{account}"]'] = str(reason)
            continue
        finally:
            files += variables.files
        limits = tuning.table(name)
        limits.only(("timeout", "max_concurrent"))
        set_limits(source, limits, limits.number("timeout"))
        secrets |= variables.secrets
        entries.append(Entry(name, account, source))
    tuning.only(sorted(names))
    return Config(entries, problems, settings, files, secrets)


def _tables(client: ClientFile, ours: Table) -> Iterator[tuple[str, str | None, Table, str | None]]:
    """Each entry with its name, its account, and its name in the client's own list if it is there."""
    servers, sources, accounts = dict(client.servers), ours.table("sources"), ours.table("accounts")
    grouped: list[tuple[str, str | None, Table, str | None]] = []
    for name in accounts:
        group = accounts.table(name)
        for account in group:
            listed_as = group.data[account]
            if not isinstance(listed_as, str):
                grouped.append((name, account, group.table(account), None))
            elif listed_as in servers:
                grouped.append((name, account, servers.pop(listed_as), listed_as))
            elif listed_as in client.servers:
                raise group.error(f'"{listed_as}" is already another account, and accounts never share one.', account)
            else:
                near = nearest(listed_as, list(servers))
                raise group.error("names no server." + (f' Did you mean "{near}"?' if near else ""), account)
    for table, taken in ((sources, servers.keys()), (accounts, servers.keys() | set(sources))):
        for name in taken & set(table):
            raise table.error("another server in this file has the same name.", name)
    yield from ((name, None, table, name) for name, table in servers.items())
    yield from ((name, None, sources.table(name), None) for name in sources)
    yield from grouped
