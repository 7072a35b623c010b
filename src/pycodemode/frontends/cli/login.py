"""`pycodemode login`: OAuth in the user's browser."""

import argparse

from pycodemode.frontends.cli import options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("server", metavar="NAME", help="a server of the config")
    parser.add_argument("--account", metavar="NAME", help="which of its accounts")
    options.add_config(parser, required=True)
    options.add_state(parser)


async def run(args: argparse.Namespace) -> int:
    async with options.host(args, check=False, start_seconds=0) as cm:
        await cm.login(args.server, args.account)
    print(f"Logged in to {args.server}.")
    return 0
