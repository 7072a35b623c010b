"""What the host asks of a source of tools."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

Json = dict[str, Any]

call_context: ContextVar[Any] = ContextVar("call_context", default=None)


def current_context() -> Any:
    """Inside a tool, the `context` of the session whose script made the call."""
    return call_context.get()


def error_result(text: str) -> Json:
    """The result of a call that failed."""
    return {"content": [{"type": "text", "text": text}], "isError": True}


@runtime_checkable
class Source(Protocol):
    """Anything that lists and calls tools, in MCP's wire shapes."""

    async def list_tools(self) -> list[Json]: ...

    async def call_tool(self, name: str, arguments: Json) -> Json: ...


@dataclass(frozen=True, slots=True)
class Attachment:
    """What the host lends a source that has been added to it."""

    name: str
    account: str | None
    state_folder: str  # owner-only; for tokens and logs
    tools_changed: Callable[[], None]
    # Takes MCP's elicitation parameters and gives its result. None: decline, and say so in the call's error.
    elicit: Callable[[Json], Awaitable[Json]] | None
    # For a source that reaches the disk: what is the host's own, and how to hide its credentials in a file.
    state: str = ""
    configs: Sequence[str] = ()
    redact: Callable[[bytes], bytes] = bytes


class ManagedSource:
    """The base of our own sources: a `Source` with a lifetime, limits and credentials."""

    timeout: float = 120
    max_concurrent: int = 16
    instructions: str = ""  # the server's own, known once its tools are listed
    hint: str = ""  # a sentence for the description, for what is not a tool
    problems: Sequence[str] = ()  # what its list leaves out, for the application
    fingerprint: str | None = None  # set when the tool list may be cached; equal only for the same server and user

    async def list_tools(self) -> list[Json]:
        """Every tool. Raises `SourceError`."""
        raise NotImplementedError

    async def call_tool(self, name: str, arguments: Json) -> Json:
        """One result. Raises `SourceError` when there is none.

        The bridge applies `timeout` and `max_concurrent`, and cancels this to give up on the call.
        """
        raise NotImplementedError

    async def call_for_bridge(self, name: str, arguments: Json) -> Json:
        """As `call_tool`, but `structuredContent`, or its "result", may be a `msgspec.Raw`, with no copy as text."""
        return await self.call_tool(name, arguments)

    def attach(self, attachment: Attachment) -> None:
        """Called once, before any other use by a host."""

    def secrets(self) -> Iterable[str]:
        """The credentials held now, which must reach no script, result or log. Called after every call."""
        return ()

    async def aclose(self) -> None:
        """Release what the source holds."""
