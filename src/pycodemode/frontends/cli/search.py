"""`pycodemode search`: what a script's `search()` gives."""

import argparse
import sys

from pycodemode.catalog.pages import search_page
from pycodemode.frontends.cli import options
from pycodemode.frontends.cli.terminal import printable


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("query", nargs="+", metavar="WORD", help='keywords or a name; "*" lists every tool')
    options.add_config(parser, required=True)
    options.add_state(parser)
    parser.add_argument("--limit", type=options.positive, default=5, metavar="N", help="tools on a page (default: 5)")
    parser.add_argument("--page", type=options.positive, default=1, metavar="N", help="which page (default: 1)")
    parser.add_argument("--no-descriptions", dest="descriptions", action="store_false", help="print signatures alone")


async def run(args: argparse.Namespace) -> int:
    async with options.quiet_host(args, check=False) as cm:
        await cm.ready()
        for problem in cm.problems:
            print(printable(problem), file=sys.stderr)
        print(printable(search_page(cm.catalog, " ".join(args.query), args.limit, args.page, args.descriptions)))
    return 0
