"""Passes on that a server's tools have changed."""

import asyncio
from collections import deque
from collections.abc import Callable

BURST, BURST_SECONDS = 20, 10


class Notices:
    """Each notice makes the host list again. A server that sends one whenever it starts or lists would spin it."""

    def __init__(self, deliver: Callable[[], None]) -> None:
        self._deliver = deliver
        self._times: deque[float] = deque(maxlen=BURST)
        self._postponed = False

    def send(self) -> None:
        loop = asyncio.get_running_loop()
        if len(self._times) < BURST or loop.time() - self._times[0] > BURST_SECONDS:
            self._times.append(loop.time())
            self._deliver()
        elif not self._postponed:
            self._postponed = True
            loop.call_later(BURST_SECONDS, self._send_postponed)

    def _send_postponed(self) -> None:
        self._postponed = False
        self._times.extend([asyncio.get_running_loop().time()] * BURST)
        self._deliver()
