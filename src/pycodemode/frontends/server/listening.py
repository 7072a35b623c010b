"""Running the app on a socket, with uvicorn."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import uvicorn

from pycodemode import ConfigError
from pycodemode.frontends.server.app import HttpApp

# Longer than load balancers keep an idle connection, so that they never send a request into one that is closing.
KEEP_ALIVE_SECONDS = 620
BACKLOG = 2048


class _Server(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        """Signals are the application's: uvicorn would raise them again before the sessions are put away."""
        return nullcontext()


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (")[0].removesuffix(".")
        raise ConfigError(f"Cannot listen on {host} port {port}: {cause}. Give another --port or --host.") from None
    # Connections inherit this. Without it a reply's body waits for the acknowledgement of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


async def serve_http(app: HttpApp, listener: socket.socket, started: Callable[[], object] = lambda: None) -> None:
    """Serve until cancelled, then stop listening and drain."""
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        backlog=BACKLOG,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
    )
    server = _Server(config)
    async with app.running():
        serving = asyncio.create_task(server.serve([listener]))
        started()
        try:
            await asyncio.shield(serving)
        finally:
            server.should_exit = True
            await app.drain()
            # Whoever is still connected waits for a person, or for a script on another replica.
            server.force_exit = True
            for connection in list(server.server_state.connections):
                connection.transport.abort()
            await asyncio.wait([serving])
