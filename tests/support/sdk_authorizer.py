"""An authorization server on the SDK's own routes, whose user agrees at once. Refresh tokens work once.

It knows `browser.CLIENTS`, registers other clients, and fetches the document of one whose id is a URL.
`GET /control` lists the grants so far, or with `?show=asked` what each sign-in asked for. `?forget=access` or
`refresh` revokes those tokens, `?deny=1` makes the user decline, and `?reset=TOKEN_SECONDS` starts afresh.
"""

import secrets
import ssl
import time
from urllib.parse import urlsplit
from urllib.request import HTTPSHandler, ProxyHandler, build_opener

from browser import CLIENTS
from mcp.server.auth import provider, routes
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from starlette.responses import JSONResponse

_sdk_metadata = routes.build_metadata


def _metadata(*arguments, **keywords):
    more = {
        "client_id_metadata_document_supported": True,
        "authorization_response_iss_parameter_supported": True,
    }
    return _sdk_metadata(*arguments, **keywords).model_copy(update=more)


class KnownClient(OAuthClientInformationFull):
    def validate_redirect_uri(self, redirect_uri):
        """One that was registered without a port may have any, as RFC 8252 says."""
        without_port = f"http://{redirect_uri.host}{redirect_uri.path}"
        if without_port in map(str, self.redirect_uris):
            return redirect_uri
        return super().validate_redirect_uri(redirect_uri)


class Authorizer(provider.OAuthAuthorizationServerProvider):
    def __init__(self, token_seconds):
        self._reset(token_seconds)

    def _reset(self, token_seconds):
        self._token_seconds = token_seconds
        self._clients = {name: KnownClient(client_id=name, **fields) for name, fields in CLIENTS.items()}
        self._codes, self._tokens = {}, {"access": {}, "refresh": {}}
        self._grants, self._asked = [], []
        self._deny = False

    def settings(self, origin, url):
        routes.build_metadata = _metadata  # the SDK has no setting for these
        self._issuer, self._resource = origin, url
        auth = AuthSettings(
            issuer_url=origin,
            resource_server_url=url,
            client_registration_options=ClientRegistrationOptions(enabled=True),
            validate_token_resource=True,
        )
        return {"auth": auth, "auth_server_provider": self}

    async def control(self, request):
        orders = request.query_params
        if "reset" in orders:
            self._reset(int(orders["reset"]))
        for kind in orders.getlist("forget"):
            self._tokens[kind].clear()
        self._deny = self._deny or "deny" in orders
        return JSONResponse(self._asked if "show" in orders else self._grants)

    async def get_client(self, client_id):
        if urlsplit(client_id).hostname == "127.0.0.1":
            opener = build_opener(ProxyHandler({}), HTTPSHandler(context=ssl._create_unverified_context()))
            with opener.open(client_id, timeout=30) as document:
                return KnownClient.model_validate_json(document.read())
        return self._clients.get(client_id)

    async def register_client(self, client_info):
        self._clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        uri = str(params.redirect_uri)
        self._asked.append({"client_id": client.client_id, "redirect_uri": uri, "scopes": params.scopes})
        reply = {"state": params.state, "iss": self._issuer}
        if self._deny:
            self._grants.append("denied")
            return provider.construct_redirect_uri(uri, error="access_denied", **reply)
        code = secrets.token_hex(16)
        fields = params.model_dump(exclude={"state"}) | {"scopes": params.scopes or []}
        self._codes[code] = provider.AuthorizationCode(
            code=code, expires_at=time.time() + 300, client_id=client.client_id, **fields
        )
        return provider.construct_redirect_uri(uri, code=code, **reply)

    async def load_authorization_code(self, client, authorization_code):
        return self._codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, authorization_code):
        return self._issue(client, "code", authorization_code.scopes)

    async def load_refresh_token(self, client, refresh_token):
        return self._tokens["refresh"].pop(refresh_token, None)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        return self._issue(client, "refresh", scopes)

    async def load_access_token(self, token):
        return self._tokens["access"].get(token)

    def _issue(self, client, grant, scopes):
        self._grants.append(grant)
        access, refresh = (f"secret-{secrets.token_hex(16)}" for _ in range(2))
        shared = {"client_id": client.client_id, "scopes": scopes}
        self._tokens["access"][access] = provider.AccessToken(token=access, resource=self._resource, **shared)
        self._tokens["refresh"][refresh] = provider.RefreshToken(token=refresh, **shared)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=self._token_seconds)
