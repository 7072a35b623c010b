"""Where each client keeps its servers in a file, and how it switches them off."""

import os
from collections.abc import Iterator
from pathlib import Path

from pycodemode.sources.config.document import Table, read_document
from pycodemode.sources.config.variables import Syntax, Variables

ROOTS = ("mcpServers", "servers", "mcp_servers", "mcp.servers")
_CLIENT_FOLDERS = (".vscode", ".cursor", ".codex", ".gemini", ".claude")
_USER_FILES = (".claude.json", "claude_desktop_config.json")
_GEMINI_KEYS = {"httpUrl", "includeTools", "excludeTools", "trust"}


class ClientFile:
    def __init__(self, document: Table) -> None:
        self._document = document
        self._file = file = Path(os.path.abspath(document.file))
        in_client_folder = file.parent.name in _CLIENT_FOLDERS
        folder = file.parent.parent if in_client_folder else file.parent
        of_user = folder == Path.home() or folder.name == "User" or file.name in _USER_FILES
        self.workspace = Path.cwd() if of_user else folder
        # A client starts a project's servers in the project.
        self.default_cwd = folder if not of_user and (in_client_folder or file.name == ".mcp.json") else None
        self._mcp = document.table("mcp") if isinstance(document.data.get("mcp"), dict) else Table({}, file)
        self._project = _project_in(document, self.workspace)
        self._roots = [
            table.table(key) for table in (document, self._mcp, self._project) for key in ROOTS if key in table
        ]
        if not self._roots and list(document) and all(_is_server(document.data[name]) for name in document):
            self._roots = [document]  # a plugin's file, with no key round its servers
        self.has_servers = bool(self._roots) or "projects" in document
        self.servers = {name: root.table(name) for root in self._roots for name in root}
        self.is_gemini = "mcpServers" in document and (
            file.parent.name == ".gemini"
            or file.name == "settings.json"
            or any(_GEMINI_KEYS.intersection(server) for server in self.servers.values())
        )
        inputs = (*document.items("inputs"), *self._mcp.items("inputs"))
        self._inputs = {str(each.get("id")): each for each in inputs if isinstance(each, dict)}

    def variables(self, ours: bool) -> Variables:
        """`ours`: for a value under our own key, where variables work in every kind of file."""
        syntax: Syntax = "bare" if self.is_gemini else "braces"
        if not ours and ("mcp_servers" in self._document or self._file.name == "claude_desktop_config.json"):
            syntax = "none"
        return Variables(syntax, self.workspace, self._inputs)

    def disabled(self) -> set[str]:
        """The servers that are switched off from outside their own entries."""
        document, mcp = self._document, self._mcp
        off = {*mcp.words("excluded"), *document.words("excludeMCPServers")}
        for table, key in ((mcp, "allowed"), (document, "allowMCPServers")):
            if key in table:
                off |= self.servers.keys() - table.words(key)
        for table in (document, self._project, *self._claude_settings()):
            off.update(table.words("disabledMcpServers"))
            if table is not self._project:
                off.update(table.words("disabledMcpjsonServers"))
        if self.is_gemini:
            for table in _existing("mcp-server-enablement.json", self._file.parent, Path.home() / ".gemini"):
                names = {name.lower() for name in table if table.table(name).flag("enabled") is False}
                off.update(name for name in self.servers if name.lower() in names)
        return off

    def _claude_settings(self) -> Iterator[Table]:
        if self._file.name == ".mcp.json":
            yield from _existing("settings.json", self.workspace / ".claude", Path.home() / ".claude")
            yield from _existing("settings.local.json", self.workspace / ".claude")
            yield from (_project_in(table, self.workspace) for table in _existing(".claude.json", Path.home()))


def _is_server(value: object) -> bool:
    return isinstance(value, dict) and ("command" in value or "url" in value)


def _existing(name: str, *folders: Path) -> Iterator[Table]:
    return (read_document(folder / name) for folder in folders if (folder / name).is_file())


def _project_in(document: Table, folder: Path) -> Table:
    """Claude Code's settings for the project that holds `folder`."""
    projects = document.table("projects")
    return projects.table(projects.first(*map(str, (folder, *folder.parents))))
