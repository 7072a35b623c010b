"""The `Computer` source: its tools, and the looks at the folder that need no call."""

import asyncio
import binascii
import errno
import hashlib
import io
import os
import shutil
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from pycodemode import wire
from pycodemode.errors import ConfigError, SourceError
from pycodemode.sources.base import Attachment, Json, ManagedSource, error_result
from pycodemode.sources.computer.definitions import HINT, TOOLS
from pycodemode.sources.computer.folder import Folder, error
from pycodemode.sources.computer.job import MAX_OUTPUT_BYTES
from pycodemode.sources.computer.protection import Protection
from pycodemode.sources.computer.shell import Shell
from pycodemode.sources.credentials import find_secrets
from pycodemode.sources.options import checked_limits

DEFAULT_COMMAND_SECONDS = 120
_SHELL = shutil.which("bash", path="/bin:/usr/bin") or "/bin/sh"


class Computer(ManagedSource):
    """A folder that scripts use through Python's own `open`, `pathlib`, `shutil` and `subprocess`.

    Commands have no network unless `network` is set, and no environment variables of the host's but those in `env`.
    `timeout` is the longest that a script may let a command run.
    """

    hint = HINT

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        network: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float = 600,
        max_concurrent: int = 16,
    ) -> None:
        self.timeout, self.max_concurrent = checked_limits(timeout, max_concurrent)
        given = os.path.abspath(os.path.expanduser(folder))
        if not os.fspath(folder) or not os.path.isdir(given):
            raise ConfigError(f"A Computer needs a folder that exists, and {os.fspath(folder)!r} is none.")
        if not isinstance(network, bool):
            raise ConfigError(f"network is True or False, not {network!r}.")
        env = {} if env is None else env
        if not isinstance(env, Mapping) or not all(isinstance(text, str) for pair in env.items() for text in pair):
            raise ConfigError('env maps names to strings, as in env={"CI": "1"}.')
        self.folder = Folder(os.path.realpath(given))
        self.spellings = [self.folder.root, given]
        self.protection = Protection(self.folder, (), (), lambda data: data)
        self._shell = Shell(self.folder, network, env)
        self._secrets = find_secrets(env)
        # An approval for good holds for this folder and these grants only.
        self.fingerprint = hashlib.sha256(wire.dump_json([self.folder.root, network, sorted(env), TOOLS])).hexdigest()

    def __repr__(self) -> str:
        return f"Computer({self.folder.root!r})"

    def attach(self, attachment: Attachment) -> None:
        self.protection = Protection(
            self.folder, attachment.configs, [attachment.state or attachment.state_folder], attachment.redact
        )

    def secrets(self) -> Iterable[str]:
        return self._secrets

    async def aclose(self) -> None:
        await self._shell.aclose()

    async def list_tools(self) -> list[Json]:
        return TOOLS

    async def call_tool(self, name: str, arguments: Json) -> Json:
        try:
            if name == "run":
                return await self._run(**arguments)
            act: Callable[..., Json | None] = getattr(self, f"_{name}")
            return await asyncio.to_thread(act, **arguments) or {"content": []}
        except (OSError, ValueError, OverflowError) as failure:
            return error_result(str(failure))

    def open(self, name: str) -> io.FileIO:
        self.protection.check_read(name)
        return self.folder.open(name)

    def entries(self, name: str) -> list[tuple[str, str]]:
        """The state looks empty, so that a walk over the folder goes on."""
        return [] if name in self.protection.state else self.folder.entries(self.visible(name))

    def visible(self, name: str) -> str:
        if name not in self.protection.state:
            self.protection.check_read(name)
        return name

    def which(self, program: str) -> str | None:
        return None if "/" in program else shutil.which(program, path=self._shell.env["PATH"])

    def _read_file(self, path: str) -> Json:
        with self.open(path) as file:
            if os.fstat(file.fileno()).st_size > wire.MAX_RESULT_BYTES:
                raise error(errno.EFBIG, path, f"One call reads at most {wire.MAX_RESULT_BYTES >> 20} MB")
            data = file.readall()
        try:
            return {"content": [{"type": "text", "text": data.decode()}]}
        except UnicodeDecodeError:
            return {"content": [{"type": "resource", "resource": {"blob": binascii.b2a_base64(data).decode()}}]}

    def _list_files(self, path: str) -> Json:
        return {"structuredContent": {"result": [{"name": name, "kind": kind} for name, kind in self.entries(path)]}}

    def _write_file(self, path: str, content: str, base64: bool = False, **options: Any) -> None:
        self.protection.check_change(path)
        if options.get("mode") != "append":
            self.protection.check_no_credential(path)
        self.folder.write(path, _bytes(content, base64), **options)

    def _make_folder(self, path: str, **options: Any) -> None:
        self.protection.check_change(path)
        self.folder.make_folder(path, **options)

    def _delete(self, path: str, kind: str = "file") -> None:
        if path == ".":
            raise error(errno.EBUSY, path, "The folder itself cannot be deleted")
        self.protection.check_change(path, with_contents=kind == "tree")
        self.folder.delete(path, kind)

    def _move(self, source: str, destination: str) -> None:
        self.protection.check_change(source, with_contents=True)
        self.protection.check_new(destination)
        for path in (source, destination):
            self.protection.check_no_credential(path)
        self.folder.move(source, destination)

    def _copy(self, source: str, destination: str, keep: str = "") -> None:
        self.protection.check_read(source)
        self.protection.check_change(destination)
        for path in (source, destination):
            self.protection.check_no_credential(path)
        self.folder.copy(source, destination, keep)

    def _link(self, path: str, target: str) -> None:
        self.protection.check_new(path)
        self.folder.resolve(os.path.join(os.path.dirname(path), target))
        self.folder.link(path, target)

    def _set_attributes(self, path: str, **attributes: Any) -> None:
        self.protection.check_change(path)
        self.folder.set_attributes(path, **attributes)

    async def _run(
        self,
        command: str | list[str],
        cwd: str = ".",
        env: Mapping[str, str] | None = None,
        input: str = "",
        base64: bool = False,
        merge_output: bool = False,
        timeout: float = DEFAULT_COMMAND_SECONDS,
    ) -> Json:
        seconds = min(timeout, max(self.timeout - 2, self.timeout * 0.8))  # it must end before the bridge gives up
        outcome = await self._shell.run(
            self.protection,
            [_SHELL, "-c", command] if isinstance(command, str) else command,
            cwd=self.folder.resolve(cwd),
            env=env or {},
            input=_bytes(input, base64),
            merge_output=merge_output,
            seconds=seconds,
        )
        if outcome.undone:
            raise SourceError(
                f"[Errno {errno.EACCES}] The command ran, but it changed {', '.join(outcome.undone[:10])}, which only "
                "the user may do. That change was undone, and the rest stands"
            )
        if outcome.stopped == "output":
            limit = MAX_OUTPUT_BYTES >> 20
            raise SourceError(f"the command was stopped after {limit} MB of output. Send it to a file", uncertain=True)
        if outcome.problem:
            raise SourceError(outcome.problem)
        stdout, stderr = (data.decode(errors="surrogateescape") for data in (outcome.stdout, outcome.stderr))
        result = {"returncode": outcome.returncode, "stdout": stdout, "stderr": stderr}
        return {"structuredContent": result | {"timed_out_after": seconds} if outcome.stopped else result}


def _bytes(content: str, base64: bool) -> bytes:
    return binascii.a2b_base64(content, strict_mode=True) if base64 else content.encode()
