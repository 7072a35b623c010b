"""`pycodemode log`: the audit log."""

import argparse
from datetime import datetime

import msgspec

from pycodemode.frontends.cli import options
from pycodemode.frontends.cli.terminal import printable
from pycodemode.state import LogEntry

DETAIL_CHARS = 100


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--session", metavar="NAME", help="only this session")
    parser.add_argument("--run", metavar="ID", dest="run_id", help="only this script and its calls, in full")
    parser.add_argument(
        "--limit", type=options.positive, default=50, metavar="N", help="the newest N rows (default: 50)"
    )
    parser.add_argument("--json", action="store_true", help="one JSON object on each line")
    options.add_state(parser)


async def run(args: argparse.Namespace) -> int:
    cm = options.host(args)
    try:
        entries = await cm.log(session=args.session, run=args.run_id, limit=args.limit)
    finally:
        await cm.aclose()
    for entry in sorted(entries, key=lambda entry: entry.time):
        print(msgspec.json.encode(entry).decode() if args.json else _line(entry, whole=args.run_id is not None))
    return 0


def _line(entry: LogEntry, *, whole: bool) -> str:
    when = datetime.fromtimestamp(entry.time).isoformat(" ", "seconds")
    who = f"{entry.session} ({entry.context})" if entry.context else entry.session
    what = f"  {entry.subject}" if entry.number else f"exec {entry.run}"
    outcome = f"{entry.decision}, {entry.state}" if entry.decision else entry.state
    detail = " -> ".join(filter(None, [entry.detail.strip(), entry.error]))
    head = " ".join(f"{when} {who}".split()) + f" {what} [{outcome}, {entry.seconds * 1000:,.1f} ms]"
    if whole:
        # Indented, so that a script's text cannot pass for a row.
        return printable(f"{head}\n{detail}".replace("\n", "\n    | "))
    detail = " ".join(detail.split())
    return printable(f"{head} {detail[:DETAIL_CHARS]}{'…' * (len(detail) > DETAIL_CHARS)}".replace("\n", " "))
