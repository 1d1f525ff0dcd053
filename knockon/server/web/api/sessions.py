"""The API with which a browser logs in and out, and a user sets a password."""

from typing import Annotated

from aiohttp import web
from msgspec import Meta

from knockon.core.settings import Settings
from knockon.server.access import Access
from knockon.server.access.caller import Caller
from knockon.server.access.passwords import MAX_PASSWORD_LENGTH, hash_password
from knockon.server.access.projects import Name
from knockon.server.access.sessions import SESSION_LIFETIME_S
from knockon.server.web.api.routing import route
from knockon.server.web.clients import ClientAddresses
from knockon.server.web.guard import SESSION_COOKIE, set_session_cookie

MAX_LOGIN_BYTES = 16 << 10

Password = Annotated[str, Meta(max_length=MAX_PASSWORD_LENGTH)]


class Login(Settings, frozen=True):
    name: Name
    password: Password


class Welcome(Settings, frozen=True):
    key: Annotated[str, Meta(description="From the one-time link.")]
    password: Password
    name: Annotated[Name | None, Meta(description="Only for the first administrator.")] = None


class PasswordChange(Settings, frozen=True):
    current: Password
    new: Password


@route("GET", "session", "viewer")
async def who_am_i(caller: Caller) -> Caller:
    """Say who is calling, with which role, and which hosts they see."""
    return caller


@route("POST", "session", "anyone", status=204, max_bytes=MAX_LOGIN_BYTES)
async def log_in(access: Access, clients: ClientAddresses, request: web.Request, body: Login) -> web.Response:
    """Log in, and set the session cookie."""
    await access.sessions.check_password(body.name, body.password, clients.of(request))
    return _with_session(access, request, body.name)


@route("DELETE", "session", "viewer", status=204)
async def log_out(access: Access, request: web.Request) -> web.Response:
    """End this session."""
    access.sessions.close(request.cookies.get(SESSION_COOKIE, ""))
    response = web.Response(status=204)
    response.del_cookie(SESSION_COOKIE)
    return response


@route("POST", "session/welcome", "anyone", status=204, max_bytes=MAX_LOGIN_BYTES)
async def redeem_link(access: Access, request: web.Request, body: Welcome) -> web.Response:
    """Set a password with a one-time link, and log in."""
    access.users.link_owner(body.key)  # before hashing, which a stranger must not get for free
    user = access.users.redeem_link(body.key, body.name, await hash_password(body.password))
    return _with_session(access, request, user.name)


@route("PUT", "session/password", "viewer", status=204, max_bytes=MAX_LOGIN_BYTES)
async def change_password(
    access: Access, clients: ClientAddresses, caller: Caller, request: web.Request, body: PasswordChange
) -> web.Response:
    """Change your password, and end your other sessions."""
    await access.sessions.check_password(caller.name, body.current, clients.of(request))
    access.users.set_password(caller.name, await hash_password(body.new))
    return _with_session(access, request, caller.name)


def _with_session(access: Access, request: web.Request, name: str) -> web.Response:
    response = web.Response(status=204)
    # Behind a proxy that ends TLS, only the browser knows that the connection is secure.
    secure = request.secure or request.headers.get("Origin", "").startswith("https:")
    set_session_cookie(response, access.sessions.open(name), SESSION_LIFETIME_S, secure)
    return response
