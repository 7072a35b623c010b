"""`pycodemode run`: standard output is the script's alone."""

import argparse
import asyncio
import sys
from contextlib import suppress
from pathlib import Path

from pycodemode import ConfigError
from pycodemode.frontends.cli import options
from pycodemode.frontends.cli.terminal import ask_on_terminal, printable
from pycodemode.limits import MAX_SCRIPT_BYTES

# Servers that the script did not need get this long to fail, and be reported, or to have their tools cached.
OTHER_SERVERS_SECONDS = 3


def configure(parser: argparse.ArgumentParser) -> None:
    script = parser.add_mutually_exclusive_group()
    script.add_argument("file", nargs="?", metavar="FILE", help="the script (default: standard input)")
    script.add_argument("-c", dest="code", metavar="CODE", help="the script itself; empty, it collects a paused run")
    options.add_host_options(parser)
    parser.add_argument("--session", metavar="NAME", help="keep variables and a paused run under this name")


async def run(args: argparse.Namespace) -> int:
    code = _read(args.file) if args.code is None else args.code
    approve = ask_on_terminal if sys.stderr.isatty() else None
    async with options.quiet_host(args, approve=approve, start_seconds=0) as cm:
        session = cm.session(args.session)
        deadline = asyncio.get_running_loop().time() + OTHER_SERVERS_SECONDS
        result = await session.exec(code)
        sys.stdout.buffer.write(result.output.encode())
        sys.stdout.flush()
        with suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                await cm.ready()
        problems = [problem for problem in cm.problems if problem not in result.report]
    notes = [result.report, *(f"Not shown here: {media!r}" for media in result.media)]
    if result.question is not None:
        notes[0] = _paused(result.report, args.session)
    for note in filter(None, problems + notes):
        print(printable(note), file=sys.stderr)
    return 0 if result.status == "ok" else 1


def _paused(report: str, session: str | None) -> str:
    if session is not None:
        return f"{report}\nHere that is: pycodemode run --session {session} -c '' with the same options."
    facts = [line for line in report.splitlines() if "pycodemode approve" not in line]
    advice = "Run it on a terminal to be asked, pass --allow SERVER.TOOL, or pass --session NAME to approve it later."
    return "\n".join([*facts, f"The waiting calls were not sent. {advice}"])


def _read(file: str | None) -> str:
    name = "standard input" if file in (None, "-") else file
    try:
        with sys.stdin.buffer if file is None or file == "-" else Path(file).open("rb") as stream:
            data = stream.read(MAX_SCRIPT_BYTES + 1)
        if len(data) > MAX_SCRIPT_BYTES:
            raise ConfigError(f"{name}: the script is over the size limit of 1 MB.")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise ConfigError(f"{name}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise ConfigError(f"{name}: byte {error.start} is not UTF-8. Save the script as UTF-8.") from None
