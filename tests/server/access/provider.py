"""An OpenID Connect provider on loopback. It checks what the specification has a provider check."""

import hashlib
import secrets
import time
from base64 import b64encode, urlsafe_b64encode
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.test_utils import TestServer
from joserfc import jwt
from joserfc.jwk import ECKey
from yarl import URL

CLIENT_ID, CLIENT_SECRET = "knockon", "the-clients-secret"


class Provider:
    """It logs in whoever `claims` describes. `more_claims` are told only at the userinfo endpoint."""

    def __init__(self):
        self.url, self.claims, self.more_claims = None, {}, {}
        self.signing_key = self._published_key = ECKey.generate_key("P-256", {"kid": "1"})
        self._codes = {}

    async def metadata(self, request):
        endpoints = {
            f"{name}_endpoint": f"{self.url}/{name}" for name in ("authorization", "token", "userinfo")
        }
        signing = {"jwks_uri": f"{self.url}/keys", "id_token_signing_alg_values_supported": ["ES256"]}
        return web.json_response({"issuer": self.url, **endpoints, **signing})

    async def keys(self, request):
        return web.json_response({"keys": [self._published_key.as_dict(private=False)]})

    async def authorization(self, request):
        asked = request.query
        assert (asked["client_id"], asked["response_type"]) == (CLIENT_ID, "code")
        assert "openid" in asked["scope"].split() and asked["code_challenge_method"] == "S256"
        self._codes[code := secrets.token_hex()] = asked
        raise web.HTTPFound(URL(asked["redirect_uri"]).with_query(code=code, state=asked["state"]))

    async def token(self, request):
        form = await request.post()
        asked = self._codes.pop(form["code"], None)
        challenge = urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
        if (
            request.headers["Authorization"]
            != "Basic " + b64encode(f"{CLIENT_ID}:{CLIENT_SECRET}".encode()).decode()
        ):
            return web.json_response({"error": "invalid_client"}, status=401)
        if not asked or (challenge.decode(), form["redirect_uri"]) != (
            asked["code_challenge"],
            asked["redirect_uri"],
        ):
            return web.json_response({"error": "invalid_grant"}, status=400)
        now = int(time.time())
        claims = {"iss": self.url, "aud": CLIENT_ID, "iat": now, "exp": now + 300, "nonce": asked["nonce"]}
        id_token = jwt.encode({"alg": "ES256", "kid": "1"}, claims | self.claims, self.signing_key)
        return web.json_response({"access_token": "granted", "token_type": "Bearer", "id_token": id_token})

    async def userinfo(self, request):
        assert request.headers["Authorization"] == "Bearer granted"
        return web.json_response({"sub": self.claims["sub"], **self.more_claims})


@asynccontextmanager
async def local_provider():
    provider, app = Provider(), web.Application()
    app.router.add_get("/.well-known/openid-configuration", provider.metadata)
    for name in ("keys", "authorization", "token", "userinfo"):
        app.router.add_route("*", f"/{name}", getattr(provider, name))
    async with TestServer(app) as server:
        provider.url = f"http://127.0.0.1:{server.port}"
        yield provider
