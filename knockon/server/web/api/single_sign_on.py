"""The two stops of a browser that logs in through an OpenID Connect provider."""

import hmac
from base64 import urlsafe_b64decode, urlsafe_b64encode

import msgspec
from aiohttp import web
from msgspec import Struct

from knockon.core.errors import Forbidden, Gone
from knockon.server.access.single_sign_on import CALLBACK_PATH, PendingLogin, SingleSignOn
from knockon.server.access.tables import digest
from knockon.server.web.api.routing import route
from knockon.server.web.guard import local_path, set_session_cookie

START_PATH = "/login/oidc"
_ATTEMPT_COOKIE = "knockon_login"  # In the browser, so that a log-in outlasts a take-over.
_ATTEMPT_LASTS_S = 600


class Destination(Struct):
    next: str = "/"


class ProviderAnswer(Struct):
    state: str = ""
    code: str = ""
    error: str = ""


@route("GET", START_PATH, "anyone", status=303)
async def begin_single_sign_on(provider: SingleSignOn, query: Destination) -> web.Response:
    """Send a browser to the OpenID Connect provider."""
    url, attempt = await provider.begin()
    response = web.Response(status=303, headers={"Location": url})
    kept = urlsafe_b64encode(msgspec.json.encode((attempt, local_path(query.next)))).decode()
    response.set_cookie(
        _ATTEMPT_COOKIE,
        kept,
        max_age=_ATTEMPT_LASTS_S,
        path=START_PATH,
        httponly=True,
        samesite="Lax",
        secure=provider.is_secure,
    )
    return response


@route("GET", CALLBACK_PATH, "anyone", status=303)
async def finish_single_sign_on(
    provider: SingleSignOn, request: web.Request, query: ProviderAnswer
) -> web.Response:
    """Take a browser back from the provider, and set the session cookie."""
    try:
        kept = urlsafe_b64decode(request.cookies.get(_ATTEMPT_COOKIE, ""))
        attempt, destination = msgspec.json.decode(kept, type=tuple[PendingLogin, str])
    except (ValueError, msgspec.DecodeError):
        attempt = None
    if attempt is None or not hmac.compare_digest(digest(attempt.state), digest(query.state)):
        raise Gone(f"this log-in has expired, or began at another address; start again at {provider.url}")
    if not query.code:
        raise Forbidden(f"the provider did not let you in: {query.error[:100] or 'it gave no code'}")
    response = web.Response(status=303, headers={"Location": local_path(destination)})
    session = await provider.finish(attempt, query.code)
    set_session_cookie(response, session, provider.settings.session_lasts, provider.is_secure)
    response.del_cookie(_ATTEMPT_COOKIE, path=START_PATH)
    return response
