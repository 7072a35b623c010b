"""The options for litellm that `chat` and `bench` share."""

import argparse
import json
from typing import Any

from pycodemode.frontends.cli.options import positive

_OURS = ("model", "messages", "tools", "stream", "name")


def add_model_options(parser: argparse.ArgumentParser, *, max_turns: int) -> None:
    parser.add_argument("--api-base", metavar="URL", help="the provider's address, for a local model or a proxy")
    parser.add_argument(
        "--option",
        metavar="KEY=VALUE",
        type=_option,
        action="append",
        default=[],
        help="passed to litellm, as in temperature=0; may be repeated",
    )
    parser.add_argument(
        "--max-turns",
        metavar="N",
        type=positive,
        default=max_turns,
        help="requests for one prompt (default: %(default)s)",
    )


def model_options(args: argparse.Namespace) -> dict[str, Any]:
    return dict([*args.option, *([("api_base", args.api_base)] if args.api_base else [])])


def _option(text: str) -> tuple[str, Any]:
    """A value is JSON if it can be, and otherwise text."""
    key, equals, value = text.partition("=")
    if not (equals and key.isidentifier()):
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE, as in temperature=0")
    if key in _OURS:
        raise argparse.ArgumentTypeError(f"{key} is set by the command itself")
    try:
        return key, value if key == "api_key" else json.loads(value)
    except ValueError:
        return key, value
