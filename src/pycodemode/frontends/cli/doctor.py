"""`pycodemode doctor`: what works on this machine."""

import argparse
from collections import Counter

from pycodemode import CodeMode, Functions
from pycodemode.frontends.cli import options
from pycodemode.frontends.cli.terminal import printable
from pycodemode.sandbox import diagnose


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    options.add_state(parser)


async def run(args: argparse.Namespace) -> int:
    diagnosis = await diagnose()
    _section("Sandbox", diagnosis.lines)
    healthy = diagnosis.problem is None
    async with options.quiet_host(args, start_seconds=0) as cm:
        await cm.ready(refresh=True)
        if healthy:
            trouble = await _try_scripts(cm)
            _section("Scripts", [trouble or "a right one runs, and a wrong one is rejected"])
            healthy = not trouble
        counts = Counter(
            tool.server if tool.account is None else f'{tool.server}["{tool.account}"]' for tool in cm.tools
        )
        connected = [f"{label}: connects; {counts[label]} tools" for label, why in cm.sources.items() if why is None]
        _section("Servers", connected + cm.problems or ["none; name a config file with --config"])
        return int(not healthy or any(cm.sources.values()))


async def _try_scripts(cm: CodeMode) -> str | None:
    def get_double(number: int) -> int:
        return 2 * number

    async with cm.session() as session:
        await session.add("pycodemode_doctor", Functions(get_double))
        right = await session.exec("await tools.pycodemode_doctor.get_double(number=21)")
        wrong = await session.exec("await tools.pycodemode_doctor.get_double(numbr=21)")
    if right.status == "error":
        return right.text
    return wrong.text if wrong.status == "error" else None


def _section(title: str, lines: list[str]) -> None:
    print(title)
    for line in lines:
        print("  " + printable(line).replace("\n", "\n    "), flush=True)
