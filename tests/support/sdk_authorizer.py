"""An authorization server on the SDK's own routes, whose user agrees at once. Refresh tokens work once.

`GET /control` lists the grants so far. `?forget=access` or `refresh` revokes those tokens,
and `?deny=1` makes the user decline.
"""

import secrets
import time

from mcp.server.auth import provider
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.shared.auth import OAuthToken
from starlette.responses import JSONResponse


class Authorizer(provider.OAuthAuthorizationServerProvider):
    def __init__(self, token_seconds):
        self._token_seconds = token_seconds
        self._clients, self._codes = {}, {}
        self._tokens = {"access": {}, "refresh": {}}
        self._grants = []
        self._deny = False

    def settings(self, origin, url):
        self._resource = url
        registration = ClientRegistrationOptions(enabled=True)
        auth = AuthSettings(
            issuer_url=origin,
            resource_server_url=url,
            client_registration_options=registration,
            validate_token_resource=True,
        )
        return {"auth": auth, "auth_server_provider": self}

    async def control(self, request):
        for kind in request.query_params.getlist("forget"):
            self._tokens[kind].clear()
        self._deny = self._deny or "deny" in request.query_params
        return JSONResponse(self._grants)

    async def get_client(self, client_id):
        return self._clients.get(client_id)

    async def register_client(self, client_info):
        self._clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        if self._deny:
            self._grants.append("denied")
            raise provider.AuthorizeError("access_denied")
        code = secrets.token_hex(16)
        fields = params.model_dump(exclude={"state", "scopes"})
        self._codes[code] = provider.AuthorizationCode(
            code=code, scopes=[], expires_at=time.time() + 300, client_id=client.client_id, **fields
        )
        return provider.construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self._codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, authorization_code):
        return self._issue(client, "code")

    async def load_refresh_token(self, client, refresh_token):
        return self._tokens["refresh"].pop(refresh_token, None)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        return self._issue(client, "refresh")

    async def load_access_token(self, token):
        return self._tokens["access"].get(token)

    def _issue(self, client, grant):
        self._grants.append(grant)
        access, refresh = (f"secret-{secrets.token_hex(16)}" for _ in range(2))
        shared = {"client_id": client.client_id, "scopes": []}
        self._tokens["access"][access] = provider.AccessToken(token=access, resource=self._resource, **shared)
        self._tokens["refresh"][refresh] = provider.RefreshToken(token=refresh, **shared)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=self._token_seconds)
