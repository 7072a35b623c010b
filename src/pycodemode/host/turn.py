"""One caller's turn on a session, which that caller can cancel."""

import asyncio
import time
from typing import Any

from pycodemode.bridge.events import Listener
from pycodemode.host.run import Run

# Whoever has the session or the workers now is bound by the same wall time.
EXTRA_PATIENCE_SECONDS = 30


class Turn:
    def __init__(self, listener: Listener | None, wall_seconds: float) -> None:
        self.listener = listener
        self.run: Run | None = None
        self.waiting_on: asyncio.Task[Any] | None = None
        self.cancelled = self.failed = self.may_run_script = False
        self._patience = wall_seconds + EXTRA_PATIENCE_SECONDS
        self._began = time.monotonic()

    def cancel(self) -> None:
        self.cancelled = True
        if self.waiting_on is not None:
            self.waiting_on.cancel()
        if self.run is not None:
            self.run.stop("it was cancelled", cancel_calls=True)

    def check_cancelled(self) -> None:
        if self.cancelled:
            raise TimeoutError("it was cancelled.")

    def check_patience(self) -> None:
        """Raises `TimeoutError` once waiting for a lease or a worker has no more point."""
        self.check_cancelled()
        if time.monotonic() - self._began > self._patience:
            raise TimeoutError("the session, or every worker, stayed busy. Try again later.")
