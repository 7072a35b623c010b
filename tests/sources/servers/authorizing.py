"""An MCP server behind the SDK's own OAuth authorization server, on a loopback port that it prints.

Its user agrees to everything. A refresh token works once.
"""

import asyncio
import secrets
import socket
import time

import uvicorn
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken


class AnyLoopbackPort(OAuthClientInformationFull):
    def validate_redirect_uri(self, redirect_uri):
        return redirect_uri


class Provider:
    def __init__(self):
        known = AnyLoopbackPort(
            client_id="known",
            client_secret="known-secret-4417",
            redirect_uris=["http://127.0.0.1/callback"],
            token_endpoint_auth_method="client_secret_post",
        )
        self.clients, self.codes, self.access, self.refresh = {"known": known}, {}, {}, {}

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        code = secrets.token_hex(16)
        details = params.model_dump(exclude={"state", "scopes"})
        self.codes[code] = AuthorizationCode(
            code=code, scopes=[], expires_at=time.time() + 300, client_id=client.client_id, **details
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.pop(refresh_token, None)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def exchange_authorization_code(self, client, authorization_code):
        return self.issue(client)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        return self.issue(client)

    def issue(self, client):
        access, refresh = secrets.token_hex(16), secrets.token_hex(16)
        self.access[access] = AccessToken(token=access, client_id=client.client_id, scopes=[])
        self.refresh[refresh] = RefreshToken(token=refresh, client_id=client.client_id, scopes=[])
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)


listener = socket.create_server(("127.0.0.1", 0))
port = listener.getsockname()[1]
provider = Provider()
settings = AuthSettings(
    issuer_url=f"http://127.0.0.1:{port}",
    resource_server_url=f"http://127.0.0.1:{port}/mcp",
    client_registration_options=ClientRegistrationOptions(enabled=True),
    validate_token_resource=False,
)
server = MCPServer("guarded", auth_server_provider=provider, auth=settings, log_level="CRITICAL")


@server.tool(structured_output=False)
async def get_token() -> str:
    return get_access_token().token


@server.tool(structured_output=False)
async def expire(refresh_too: bool = False) -> str:
    provider.access.clear()
    if refresh_too:
        provider.refresh.clear()
    return "expired"


print(port, flush=True)
asyncio.run(uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="critical")).serve([listener]))
