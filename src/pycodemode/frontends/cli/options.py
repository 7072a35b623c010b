"""The options that mean the same on every command."""

import argparse
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from pycodemode import CodeMode, Policy


def add_config(parser: argparse.ArgumentParser, *, required: bool = False) -> None:
    parser.add_argument("--config", metavar="FILE", required=required, help="an MCP client's config file")


def add_state(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--state", metavar="PLACE", help="a folder or a PostgreSQL URL (default: your state folder)")


def add_host_options(parser: argparse.ArgumentParser) -> None:
    """For a command that runs scripts."""
    add_config(parser)
    add_state(parser)
    parser.add_argument(
        "--allow",
        metavar="GLOB",
        action="append",
        default=[],
        help='let these tools run without a question, as in "git.*"; may be repeated',
    )
    parser.add_argument(
        "--unconfined", action="store_true", help="do without the kernel's confinement, inside your own container"
    )


def host(args: argparse.Namespace, **options: Any) -> CodeMode:
    given = vars(args)
    return CodeMode(
        given.get("config"),
        state=given.get("state"),
        policy=Policy(allow=given.get("allow", ())),
        sandbox="unconfined" if given.get("unconfined") else "confined",
        **options,
    )


@asynccontextmanager
async def quiet_host(args: argparse.Namespace, **options: Any) -> AsyncIterator[CodeMode]:
    """For a command that prints `cm.problems` itself, which the logger would repeat."""
    cm, logger = host(args, **options), logging.getLogger("pycodemode")

    def is_no_problem(record: logging.LogRecord) -> bool:
        return record.getMessage() not in cm.problems

    logger.addFilter(is_no_problem)
    try:
        async with cm:
            yield cm
    finally:
        logger.removeFilter(is_no_problem)


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)
