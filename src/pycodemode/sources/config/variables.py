"""The variables that clients expand in their config files."""

import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Literal

from pycodemode.sources.base import Json
from pycodemode.sources.credentials import find_secrets, is_long

# "none": Claude Desktop and Codex. "braces": ${NAME}. "bare": also $NAME, as in Gemini CLI.
Syntax = Literal["none", "braces", "bare"]

_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_REFERENCE = re.compile(
    rf"\$(?:\{{(?:(?P<scope>env|input|config|command|workspaceFolder):(?!-))?(?P<name>[^{{}}:]+)"
    rf"(?::-(?P<default>(?:[^{{}}]|\{{[^{{}}]*\}})*))?\}}|(?P<bare>{_NAME}))"
)
_WHOLE_VALUE = re.compile(r"(Bearer )?\$([A-Z][A-Z0-9_]+)")


class Variables:
    """Expands the values of one server, and collects what is missing and what is secret."""

    def __init__(self, syntax: Syntax, workspace: Path, inputs: Mapping[str, Json]) -> None:
        self._syntax, self.workspace, self._inputs = syntax, workspace, inputs
        self.missing: dict[str, None] = {}  # each as a sentence, in order
        self.secrets: set[str] = set()
        self.files: list[str] = []  # the envFiles that it names

    def expand(self, text: str, own: Collection[str] = ()) -> str:
        """`own` are the server's variables: a reference to one is left for the program or its shell."""
        if self._syntax == "none" or "$" not in text:
            return text
        return _REFERENCE.sub(lambda found: self._replace(found, own), text)

    def expand_all(self, values: Mapping[str, str | None]) -> dict[str, str | None]:
        """Variables or headers. A value that is just $NAME is a reference, whatever the file is called."""
        return {name: value and self.expand(self._braced(value)) for name, value in values.items()}

    def path(self, text: str) -> Path:
        return self.workspace / os.path.expanduser(self.expand(text))

    def variable(self, name: str, *, secret: bool = False) -> str:
        value = os.environ.get(name)
        if value is None:
            self.missing[f"The variable {name} is not set."] = None
            return ""
        self.secrets |= {value} if secret and is_long(value) else find_secrets({name: value})
        return value

    def _braced(self, value: str) -> str:
        whole = _WHOLE_VALUE.fullmatch(value) if self._syntax == "braces" else None
        return f"{whole[1] or ''}${{{whole[2]}}}" if whole else value

    def _replace(self, found: re.Match[str], own: Collection[str]) -> str:
        scope, name, default = found["scope"], found["name"] or found["bare"], found["default"]
        if found["bare"] and self._syntax != "bare":
            return found[0]
        if scope == "input":
            return self._input(name)
        if scope in ("config", "command", "workspaceFolder"):
            self.missing[f"Only an editor can give {found[0]}. Write its value in its place."] = None
            return ""
        if scope is None and (known := self._known(name)) is not None:
            return known
        if default is not None and not os.environ.get(name):
            return self.expand(default, own)
        if not re.fullmatch(_NAME, name) or (scope is None and name in own and name not in os.environ):
            return found[0]
        return self.variable(name)

    def _known(self, name: str) -> str | None:
        match name:
            case "workspaceFolder" | "workspaceRoot" | "CLAUDE_PROJECT_DIR":
                return str(self.workspace)
            case "workspaceFolderBasename":
                return self.workspace.name
            case "userHome":
                return str(Path.home())
            case "cwd":
                return os.getcwd()
            case "pathSeparator" | "/":
                return os.sep
        return None

    def _input(self, name: str) -> str:
        """VS Code would prompt for this."""
        declared = self._inputs.get(name, {})
        variable = "PYCODEMODE_INPUT_" + re.sub(r"[^A-Z0-9]+", "_", name.upper())
        if variable in os.environ:
            return self.variable(variable, secret=declared.get("password") is True)
        if isinstance(declared.get("default"), str):
            return str(declared["default"])
        self.missing[f"The input {name} has no value. Set the variable {variable}."] = None
        return ""
