"""The `pycodemode` command.

Each subcommand is a module here with `configure(parser)` and `async run(args) -> int`. Only the chosen one is imported.
"""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from pycodemode.errors import CodeModeError

COMMANDS = {
    "demo": "show two scripts on a bundled issue tracker; needs no key, network or config",
    "run": "run one script, from a file, -c CODE or standard input",
    "search": "find tools, and print their declarations",
    "stubs": "write a package of stubs and Pydantic models for each server",
    "serve": "offer every configured server as one MCP tool, exec",
    "chat": "talk to a litellm model that has exec",
    "bench": "measure whether code mode pays for a model",
    "log": "read the audit log",
    "approve": "answer the questions of paused runs, on this terminal",
    "login": "sign in to a server that uses OAuth",
    "doctor": "say which layers of the sandbox hold here, and which servers connect",
}


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(prog="pycodemode", description="One exec tool over any number of MCP servers.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if argv and argv[0] == name:
            module = importlib.import_module(f"{__name__}.{name}")
            module.configure(command)
            command.set_defaults(run=module.run)
    args = parser.parse_args(argv)

    import asyncio

    try:
        status: int = asyncio.run(args.run(args))
        sys.stdout.flush()
    except CodeModeError as error:
        print(f"pycodemode: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader, such as `head`, has gone. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return status
