"""`pycodemode approve`: records a person's decision. It has no flag for yes, and runs nothing."""

import argparse

from pycodemode import ConfigError
from pycodemode.frontends.cli import options
from pycodemode.frontends.cli.terminal import ask_on_terminal, has_terminal


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--session", metavar="NAME", help="only this session's question")
    parser.add_argument("--forget", action="store_true", help='take back every "always" instead')
    options.add_state(parser)


async def run(args: argparse.Namespace) -> int:
    cm = options.host(args)
    try:
        if args.forget:
            print(f"Tools that ask again: {await cm.forget_approvals()}.")
            return 0
        questions = [question for question in await cm.questions() if args.session in (None, question.session)]
        if not questions:
            print("Nothing is waiting for approval.")
        elif not has_terminal():
            raise ConfigError("approve asks on a terminal, and there is none here. The user must run it themselves.")
        for question in questions:
            if (answer := await ask_on_terminal(question)) is not None:
                recorded = await cm.decide(question.id, answer)
                print("Recorded. An empty exec collects the run." if recorded else "That run is no longer waiting.")
    finally:
        await cm.aclose()
    return 0
