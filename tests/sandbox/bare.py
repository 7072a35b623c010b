"""Drives workers that run `bare_runtime`."""

import ast
import asyncio
import contextlib
import sys
from pathlib import Path

import psutil

from pycodemode import wire
from pycodemode.sandbox import Pool

FOLDER = str(Path(__file__).parent)
NO_LANDLOCK = "no:landlock_create_ruleset"


@contextlib.asynccontextmanager
async def bare_pool(*imports, memory_mb=256, confined=True):
    pool = Pool(imports=imports, memory_mb=memory_mb, confined=confined, runtime="bare_runtime")
    sys.path.append(FOLDER)
    try:
        yield pool
    finally:
        sys.path.remove(FOLDER)
        await pool.aclose()


class Peer:
    """One worker. Its messages, and then the cause of its end, arrive in `events`."""

    def __init__(self, worker):
        self.worker, self.events = worker, asyncio.Queue()
        worker.on_message = worker.on_exit = self.events.put_nowait

    @classmethod
    async def of(cls, pool):
        return cls(await pool.take())

    def start(self, code, **options):
        self.worker.send(wire.Run(code, 1000, False, 0), **options)

    async def next(self):
        return await asyncio.wait_for(self.events.get(), 60)

    async def run(self, code, **options):
        self.start(code, **options)
        return await self.next()

    async def value(self, code, **options):
        done = await self.run(code, **options)
        assert isinstance(done, wire.Done) and done.outcome == "ok", (code, done)
        return ast.literal_eval(done.output[0])


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
