"""The sources of a host, or of one session: adding, listing, caching lists and removing."""

import asyncio
import logging
import shutil
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from pathlib import Path

from pycodemode import wire
from pycodemode.bridge.observed import load_shapes, show_shapes
from pycodemode.bridge.outlet import Outlet
from pycodemode.bridge.owner import Owner
from pycodemode.bridge.secrets import Redactor
from pycodemode.bridge.storage import Storage
from pycodemode.catalog.catalog import Listing
from pycodemode.catalog.names import python_name
from pycodemode.errors import ConfigError, SourceError, StateError
from pycodemode.sources.base import Attachment, Json, Source

logger = logging.getLogger("pycodemode")

Elicit = Callable[[Json], Awaitable[Json]]

# A script that names a failed server has it tried again, but not in a tight loop.
RETRY_SECONDS = 5
LIST_SECONDS = 180
CACHE_SECONDS = 2
CANCEL_SECONDS = 5


async def close_all(closings: Iterable[Awaitable[None]]) -> None:
    """Side by side. One that fails is logged, and keeps no other open."""
    for problem in await asyncio.gather(*closings, return_exceptions=True):
        if isinstance(problem, Exception):
            logger.warning("Closing failed: %s", problem)


class Registry:
    def __init__(
        self, storage: Storage, redactor: Redactor, elicit: Elicit | None, owner: Owner, configs: list[str]
    ) -> None:
        self.configs = configs
        self.storage, self.redactor, self.elicit, self.owner = storage, redactor, elicit, owner
        self.outlets: dict[tuple[str, str | None], Outlet] = {}
        self.left_out: dict[str, str] = {}  # servers of the config that could not be set up
        self.version = 0
        self.listing: dict[Outlet, asyncio.Task[None]] = {}
        self.failed_at: dict[Outlet, float] = {}
        self._outdated: set[Outlet] = set()

    def listings(self) -> list[Listing]:
        return [outlet.listing for outlet in self.outlets.values() if outlet.listing is not None]

    def unavailable(self) -> dict[str, str]:
        """Each server that has no tools to offer now, and why."""
        listed = {outlet.name for outlet in self.outlets.values() if outlet.listing is not None}
        reasons = {outlet.name: outlet.problem or "it is still starting" for outlet in self.outlets.values()}
        return {name: reason for name, reason in (self.left_out | reasons).items() if name not in listed}

    def health(self) -> dict[str, str | None]:
        return {**self.left_out, **{outlet.label: outlet.problem for outlet in self.outlets.values()}}

    def problems(self) -> list[str]:
        problems = [why if label in why else f"{label}: {why}" for label, why in self.health().items() if why]
        for outlet in self.outlets.values():
            problems += (self.redactor.text(f"{outlet.label}: {problem}") for problem in outlet.source.problems)
            problems += outlet.listing.problems if outlet.listing else ()
        return problems

    def find(self, name: str, account: str | None) -> Outlet:
        if (name, account) not in self.outlets:
            wanted = name if account is None else f'{name}["{account}"]'
            there = ", ".join(outlet.label for outlet in self.outlets.values()) or "none"
            raise ConfigError(self.left_out.get(wanted) or f"There is no source {wanted}. The sources are: {there}.")
        return self.outlets[name, account]

    def check_name(self, name: str, account: str | None) -> None:
        """Refuse a name that a script could not tell from one that is here."""
        if not isinstance(name, str) or not name or not (account is None or (isinstance(account, str) and account)):
            raise ConfigError(f"A source's name and account are non-empty strings, not {name!r} and {account!r}.")
        for other in self.outlets.values():
            if other.name != name:
                if python_name(other.name) == python_name(name):
                    raise ConfigError(f"{name!r} and {other.name!r} would both be tools.{python_name(name)}.")
            elif other.account == account:
                raise ConfigError(f"There is already a source {other.label}. Remove it first, or give an account.")
            elif None in (other.account, account):
                raise ConfigError(f"Give every source named {name!r} an account.")

    def begin(self, name: str, source: Source, account: str | None) -> Outlet:
        """Take a source in, and start to list its tools."""
        self.check_name(name, account)
        outlet = self.outlets[name, account] = Outlet(name, account, source, self.owner, self.redactor)
        outlet.source.attach(
            Attachment(
                name,
                account,
                str(self._folder),
                lambda: self.refresh(outlet),
                self.elicit,
                state=str(self.storage.state.folder),
                configs=self.configs,
                redact=self.redactor.binary,
            )
        )
        self.redactor.learn(outlet.source.secrets())
        self.listing[outlet] = asyncio.create_task(self._keep_listed(outlet, use_cache=True))
        self.version += 1
        return outlet

    @property
    def _folder(self) -> Path:
        """Two sessions that each add "linear" must not share a login."""
        folder = self.storage.state.folder
        return folder / "sessions" / self.owner.prefix if self.owner.prefix else folder

    async def add(self, name: str, source: Source, account: str | None) -> None:
        """As `begin`, but wait for the tools, and raise `SourceError` in place of keeping a failed source."""
        outlet = self.begin(name, source, account)
        try:
            await self.wait([outlet])
            if outlet.listing is None:
                raise SourceError(outlet.problem or f"{outlet.label} was removed while it started.")
        except BaseException:
            await self._drop(outlet)
            raise

    async def remove(self, name: str, account: str | None) -> None:
        await self._drop(self.find(name, account))

    async def _drop(self, outlet: Outlet) -> None:
        if outlet.removed:
            return
        del self.outlets[outlet.name, outlet.account]
        outlet.removed = True
        self.version += 1
        self.failed_at.pop(outlet, None)
        if task := self.listing.pop(outlet, None):
            task.cancel()
            await asyncio.wait([task], timeout=CANCEL_SECONDS)
        await outlet.source.aclose()

    async def aclose(self) -> None:
        await close_all(map(self._drop, list(self.outlets.values())))

    async def erase(self) -> None:
        """Forget a session's own sources: their logins, tool lists, shapes and approvals."""
        assert self.owner.prefix
        if self.owner.lasting:
            await asyncio.to_thread(self._erase_stored)
        if self.owner.lasting or self.version:
            await asyncio.to_thread(shutil.rmtree, self._folder, ignore_errors=True)

    def _erase_stored(self) -> None:
        state, prefix = self.storage.state, self.owner.prefix
        for kind in "tools", "told", "shape":
            for key in state.cache.items(kind, prefix):
                state.cache.remove(kind, key)
        for key in state.grants.all():
            if key.startswith(prefix):
                state.grants.remove(key)

    def refresh(self, outlet: Outlet) -> None:
        if outlet in self.listing:
            self._outdated.add(outlet)
        elif not outlet.removed:
            self.listing[outlet] = asyncio.create_task(self._keep_listed(outlet, use_cache=False))

    async def wait(self, outlets: Iterable[Outlet], seconds: float | None = None) -> None:
        if tasks := [self.listing[outlet] for outlet in outlets if outlet in self.listing]:
            await asyncio.wait(tasks, timeout=seconds)

    async def settle(self, code: str) -> None:
        """Wait for the servers that a script names, giving those that failed another try."""
        named = self.named_in(code)
        for outlet in named:
            if time.monotonic() - self.failed_at.get(outlet, float("inf")) > RETRY_SECONDS:
                self.refresh(outlet)
        await self.wait(named)

    async def verify_cached(self, outlets: list[Outlet]) -> None:
        """List these sources again, if a cached list is all we have of them."""
        # A look in the cache may still be under way. A server that is starting was not found there.
        await self.wait(outlets, CACHE_SECONDS)
        cached = [outlet for outlet in outlets if outlet.from_cache]
        for outlet in cached:
            self.refresh(outlet)
        await self.wait(cached)

    def named_in(self, code: str) -> list[Outlet]:
        return [outlet for outlet in self.outlets.values() if python_name(outlet.name) in code or outlet.name in code]

    async def _keep_listed(self, outlet: Outlet, *, use_cache: bool) -> None:
        try:
            if use_cache:
                await load_shapes(outlet, self.storage)
                if await self._list_from_cache(outlet):
                    return
            self._outdated.add(outlet)
            while outlet in self._outdated:
                self._outdated.remove(outlet)
                await self._list(outlet)
        finally:
            self._outdated.discard(outlet)
            self.listing.pop(outlet, None)

    async def _list_from_cache(self, outlet: Outlet) -> bool:
        stored = None
        if key := outlet.list_key:
            with suppress(StateError):
                stored = await self.storage.run(self.storage.state.cache.get, "tools", key)
        if stored:
            self._adopt(outlet, *wire.load_json(stored))
            outlet.from_cache = True
        return outlet.from_cache

    async def _list(self, outlet: Outlet) -> None:
        source, outlet.from_cache = outlet.source, False
        try:
            async with asyncio.timeout(LIST_SECONDS):
                definitions = list(await source.list_tools())
            self.redactor.learn(source.secrets())
            plain = wire.dump_json([definitions, source.instructions])
        except (Exception, SystemExit) as error:
            cause = str(error) if isinstance(error, SourceError | ConfigError) else repr(error)
            outlet.problem = self.redactor.text(cause if outlet.name in cause else f"{outlet.label}: {cause}")
            self.failed_at[outlet] = time.monotonic()
            self.version += outlet.listing is None
            return
        stored = self.redactor.json(plain)
        # Decoded afresh, so that a source which changes its own list in place changes nothing here.
        self._adopt(outlet, *wire.load_json(stored))
        if key := outlet.list_key:
            with suppress(StateError):
                await self.storage.run(self.storage.state.cache.put, "tools", key, stored)

    def _adopt(self, outlet: Outlet, definitions: list[Json], instructions: str) -> None:
        outlet.problem = None
        self.failed_at.pop(outlet, None)
        old = outlet.listing
        if old is None or (old.definitions, old.instructions) != (definitions, instructions):
            outlet.set_listing(Listing(outlet.name, outlet.account, definitions, instructions))
            show_shapes(outlet)
            self.version += 1
