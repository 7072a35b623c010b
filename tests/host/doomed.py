"""A host for a test to kill: runs scripts in a named session, prints each status, and waits."""

import asyncio
import sys

from pycodemode import CodeMode, Policy
from tests.host.support import Bank


async def main(state, ledger, *scripts):
    async with CodeMode(state=state, policy=Policy(allow=["bank.add_credit", "bank.slow_write"])) as cm:
        await cm.add("bank", Bank(ledger))
        for script in scripts:
            result = await cm.session("thread").exec(script)
            print(result.status, flush=True)
        await asyncio.Event().wait()


asyncio.run(main(*sys.argv[1:]))
