"""What the host tells a command's supervisor, and what it hears back. Both travel as tuples, marshalled."""

from typing import NamedTuple

from pycodemode.sources.computer.watched import Record

MAX_OUTPUT_BYTES = 32 * 2**20


class Job(NamedTuple):
    argv: list[str]
    cwd: str
    env: dict[str, str]
    input: bytes
    merge_output: bool
    seconds: float
    root: str
    network: bool
    readable: list[str]
    temporary: str  # where to make the command's own home
    # These are names in the folder.
    kept: list[str]  # files that are put back if they change
    before: Record
    read_only: list[str]
    hidden: dict[str, bytes | None]  # what the command sees in a file's place; None for a folder


class Outcome(NamedTuple):
    returncode: int = 0
    stdout: bytes = b""
    stderr: bytes = b""
    stopped: str = ""  # "time", "output" or "host"
    undone: list[str] = []
    problem: str = ""  # why it could not start
