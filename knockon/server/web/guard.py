"""The gate in front of every route: authenticate, refuse forged requests, check the role."""

import hmac
import re
from base64 import b64decode
from collections.abc import Callable, Mapping
from typing import TypeVar

from aiohttp import web
from aiohttp.typedefs import Handler

from knockon.core.errors import Forbidden, Unauthenticated
from knockon.server.access.caller import Caller, Need
from knockon.server.access.registry import Access
from knockon.server.access.sessions import csrf_token
from knockon.server.access.tables import digest

H = TypeVar("H", bound=Handler)

ACCESS = web.AppKey("access", Access)
SESSION_COOKIE = "knockon_session"
CSRF_HEADER = "X-CSRF-Token"
_POLICY = {
    **dict.fromkeys(("default-src", "base-uri", "frame-ancestors"), "'none'"),
    **dict.fromkeys(("script-src", "style-src", "img-src", "connect-src", "form-action"), "'self'"),
}


def content_policy(also_allow: Mapping[str, str]) -> str:
    return "; ".join(
        f"{kind} {sources} {also_allow.get(kind, '')}".strip() for kind, sources in _POLICY.items()
    )


SECURITY_HEADERS = {
    "Content-Security-Policy": content_policy({}),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}

_CALLER = web.RequestKey("caller", Caller)
# Browsers read a second slash or a backslash as the start of another site's address, and skip tabs.
_PATH_ON_THIS_SITE = re.compile(r"/(?!/)[\w/%?=&+.~:,;@!$'()*-]*", re.ASCII)
_READING = ("GET", "HEAD", "OPTIONS")


def allow(need: Need) -> Callable[[H], H]:
    """Say who may call a handler. One that does not say is closed to everyone."""

    def mark(handler: H) -> H:
        handler.__dict__["need"] = need
        return handler

    return mark


def need_of(handler: Handler) -> Need | None:
    need: Need | None = getattr(handler, "need", None)
    return need


def caller_of(request: web.Request) -> Caller:
    return request[_CALLER]


def local_path(destination: str) -> str:
    """Where to go after a log-in: the destination if it is on this site, or else the first page."""
    return destination if _PATH_ON_THIS_SITE.fullmatch(destination) else "/"


def set_session_cookie(response: web.StreamResponse, secret: str, lasts_s: float, secure: bool) -> None:
    # SameSite=Strict would ask for the password again after a link in a notification.
    response.set_cookie(
        SESSION_COOKIE, secret, max_age=int(lasts_s), httponly=True, samesite="Lax", secure=secure
    )


def protect(app: web.Application, access: Access) -> None:
    """Put the gate inside the application's other middleware, which turns a refusal into a response."""
    app[ACCESS] = access
    app.middlewares.append(_guard)
    app.on_response_prepare.append(_add_security_headers)


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    if request.match_info.http_exception:
        raise request.match_info.http_exception
    if (need := need_of(request.match_info.handler)) is None:
        raise Forbidden("this route does not say who may call it")
    if need != "anyone":
        request[_CALLER] = caller = _authenticate(request)
        caller.require(need)
    elif request.method not in _READING and _from_another_site(request):
        raise Forbidden("this request came from another site")
    return await handler(request)


def _authenticate(request: web.Request) -> Caller:
    access = request.config_dict[ACCESS]
    scheme, _, credentials = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        if caller := access.token_caller(credentials.strip()):
            return caller
        raise Unauthenticated("this token is wrong, revoked or expired")
    # amtool sends a token as a password. Any other password is a proxy's, and may come with a session.
    if scheme.lower() == "basic" and (caller := access.token_caller(_password_in(credentials))):
        return caller
    secret = request.cookies.get(SESSION_COOKIE, "")
    if not (caller := access.sessions.caller(secret)):
        raise Unauthenticated("log in, or send an API token as `Authorization: Bearer TOKEN`")
    # A WebSocket opens with a GET, and browsers let any site open one.
    if request.method not in _READING or "Upgrade" in request.headers:
        sent = request.headers.get(CSRF_HEADER, "")
        if not hmac.compare_digest(digest(sent), digest(csrf_token(secret))):
            raise Forbidden(f"the {CSRF_HEADER} header is missing or stale: reload the page")
    return caller


def _password_in(credentials: str) -> str:
    try:
        return b64decode(credentials).decode().partition(":")[2]
    except ValueError:
        return ""


def _from_another_site(request: web.Request) -> bool:
    """Logging in has no session to tie a token to, so it goes by what the browser says of the sender."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site not in ("same-origin", "none")
    return "Origin" in request.headers and request.headers["Origin"].partition("://")[2] != request.host


async def _add_security_headers(request: web.Request, response: web.StreamResponse) -> None:
    for name, value in SECURITY_HEADERS.items():
        response.headers.setdefault(name, value)
