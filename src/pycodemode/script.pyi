"""What a script sees besides `tools`. The tools' stubs import `Text` from here."""

from typing import Any

class Media:
    """An image, a sound, a video or a PDF."""

    data: bytes
    mime_type: str

class Text(str):
    """The result of a tool that declares no shape: its text, byte for byte."""

    parts: list[Text]
    media: list[Media]
    def json(self) -> Any:
        """The structured content if there was any, else the text parsed."""

class ToolError(Exception):
    """A call failed. `uncertain` says whether it may have taken effect."""

    uncertain: bool

class Call:
    """A call that an earlier script made."""

    path: str
    arguments: dict[str, Any]
    state: str
    result: Any

ALL_TOOLS: dict[str, dict[str, str]]

def text(*values: object, sep: str = " ", end: str = "\n") -> None: ...
def image(source: object, mime_type: str | None = None) -> None: ...
def audio(source: object, mime_type: str | None = None) -> None: ...
def media(source: object, mime_type: str | None = None) -> None: ...
def search(query: str, limit: int = 5, page: int = 1, descriptions: bool = True) -> str: ...
def help(thing: object = ...) -> str: ...
def last_calls() -> list[Call]: ...
def last_output() -> str: ...
def store(key: str, value: object) -> None: ...
def load(key: str, default: Any = None) -> Any: ...
