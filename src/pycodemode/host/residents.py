"""The cap on live workers: the session that has been idle longest gives its worker up."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from pycodemode.bridge.access import Access


class Resident(Protocol):
    """A session, as its host sees it."""

    last_used: float
    access: Access

    @property
    def busy(self) -> bool: ...

    @property
    def needs_its_worker(self) -> bool:
        """Whether putting it away would cancel a paused run."""

    async def put_away(self) -> None: ...

    async def close(self) -> None: ...


class Residents:
    def __init__(self, cap: int) -> None:
        self.live: set[Resident] = set()
        self._cap = cap
        self._changed = asyncio.Event()

    async def admit(self, resident: Resident, check_patience: Callable[[], None]) -> None:
        """Wait for room. `check_patience` raises to give up."""
        while len(self.live) >= self._cap and resident not in self.live:
            check_patience()
            if idle := [other for other in self.live if not other.busy]:
                await min(idle, key=lambda other: (other.needs_its_worker, other.last_used)).put_away()
            else:
                self._changed.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._changed.wait(), 0.5)
        self.live.add(resident)

    def leave(self, resident: Resident) -> None:
        self.live.discard(resident)
        self._changed.set()

    def became_idle(self) -> None:
        self._changed.set()
