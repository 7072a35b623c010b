"""One contender in a process of its own: `python player.py CONTENDER TOOLS`.

Each line of input names a method of `Player` and its arguments. Each line of output has the times and the answers.
The event loop keeps running in between, as an application's would.
"""

import asyncio
import json
import os
import sys
from contextlib import AsyncExitStack
from time import perf_counter

from contenders import CONTENDERS


class Player:
    def __init__(self, session):
        self.session, self.kept, self.live = session, AsyncExitStack(), None

    async def reset(self, scripts, pause):
        await self.kept.aclose()
        self.live = None
        return []

    async def same_session(self, scripts, pause):
        self.live = self.live or await self.kept.enter_async_context(self.session())
        return [await timed(self.live, code, pause) for code in scripts]

    async def second_script(self, scripts, pause):
        """Each in a new session, which is already open and has run one line."""
        samples = []
        for code in scripts:
            async with self.session() as run:
                await run("0")
                samples.append(await timed(run, code, pause))
        return samples

    async def new_session(self, scripts, pause):
        """Opening the session counts, and closing it does not."""
        samples = []
        for code in scripts:
            async with AsyncExitStack() as stack:
                samples.append(await timed(lambda code: self.open_and_run(code, stack), code, pause))
        return samples

    async def kept_sessions(self, scripts, pause):
        return [await timed(lambda code: self.open_and_run(code, self.kept), code, pause) for code in scripts]

    async def all_at_once(self, scripts, pause):
        """Until the last has answered. All stay open until then."""
        await asyncio.sleep(pause)
        async with AsyncExitStack() as stack:
            began = perf_counter()
            answers = await asyncio.gather(*(self.open_and_run(code, stack) for code in scripts))
            milliseconds = (perf_counter() - began) * 1000
        return [(milliseconds, answer) for answer in answers]

    async def open_and_run(self, code, stack):
        run = await stack.enter_async_context(self.session())
        return await run(code)


async def timed(run, code, pause):
    if pause:
        await asyncio.sleep(pause)
    began = perf_counter()
    answer = await run(code)
    return (perf_counter() - began) * 1000, answer


async def main(name, count):
    contender, spell = CONTENDERS[name]
    orders = asyncio.StreamReader(limit=2**26)
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(orders), sys.stdin)
    async with contender(int(count)) as session:
        player = Player(session)
        async with player.kept:
            async for line in orders:
                method, scripts, pause = json.loads(line)
                samples = await getattr(player, method)(list(map(spell, scripts)), pause)
                print(json.dumps(samples, default=repr), flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
    os._exit(0)  # Monty's threads can crash the interpreter's own shutdown
