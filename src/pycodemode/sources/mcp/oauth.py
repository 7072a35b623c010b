"""OAuth for a remote server, through the SDK. Only `authorize` ever opens a browser."""

import json
import re
import shlex
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path

from mcp.client.oauth import (
    FileOAuthStore,
    OAuthApp,
    OAuthError,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    StoreKey,
    UserAuth,
    authorize_in_browser,
)

from pycodemode.errors import SourceError
from pycodemode.sources.base import Attachment, Json

_TOKEN = re.compile(r'"(?:access_token|refresh_token|id_token|client_secret)":\s*("(?:[^"\\]|\\.)+")')

OnTokens = Callable[[Iterable[str]], None]


class Login:
    """The tokens of one name, account and URL. `on_tokens` hears of each token before it is used."""

    def __init__(self, url: str, attachment: Attachment, options: Json, on_tokens: OnTokens) -> None:
        self._url, self._options = url, options
        self._name, self._account = attachment.name, attachment.account
        self._store = _ReportingStore(Path(attachment.state_folder, "oauth"), on_tokens)
        account = [] if self._account is None else ["--account", self._account]
        self.command = shlex.join(["pycodemode", "login", self._name, *account])

    async def auth(self) -> UserAuth | None:
        """What signs requests and refreshes the tokens. None without a login, which spares each call a look-up."""
        tokens = await self._auth().get_tokens()
        return self._auth(tokens.authorization_server.issuer) if tokens else None

    async def authorize(self, open_url: Callable[[str], Awaitable[object]] | None, timeout: float) -> None:
        try:
            auth = self._auth()
            if "client_id" in self._options:
                auth = self._auth((await auth.discover()).authorization_server.issuer)
            await authorize_in_browser(auth, open_url=open_url, timeout=timeout)
        except PreRegistrationRequiredError as error:
            raise SourceError(
                f"does not register clients itself. Register one with {error.issuer}, and give its client_id "
                "and redirect_uri under the server's oauth key."
            ) from None
        except (OAuthError, ValueError) as error:
            raise SourceError(f"did not complete the login: {error}.") from None

    def _auth(self, issuer: str | None = None) -> UserAuth:
        given, client = self._options.get, None
        if issuer and given("client_id"):
            client = RegisteredClient(
                issuer=issuer, client_id=self._options["client_id"], client_secret=given("client_secret")
            )
        settings = ServerSettings(
            client=client,
            scopes=given("scopes"),
            redirect_uri=given("redirect_uri"),
            allow_fixed_redirect_uri=bool(given("redirect_uri")),
        )
        app = OAuthApp("pycodemode", store=self._store, server_settings={self._url: settings})
        return app.auth(self._url, user_id=self._name, account=self._account)


class _ReportingStore(FileOAuthStore):
    def __init__(self, folder: Path, on_tokens: OnTokens) -> None:
        super().__init__(folder, encryption_key=None)
        self._on_tokens = on_tokens

    async def get(self, key: StoreKey) -> str | None:
        return self._report(await super().get(key))

    async def compare_and_set(self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None) -> bool:
        return await super().compare_and_set(key, expected, self._report(value), ttl)

    def _report(self, value: str | None) -> str | None:
        self._on_tokens(map(json.loads, _TOKEN.findall(value or "")))
        return value
