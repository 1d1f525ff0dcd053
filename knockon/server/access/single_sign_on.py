"""Logging in through an OpenID Connect provider, whose groups decide a user's role and projects."""

import asyncio
import logging
from pathlib import Path
from typing import Any, get_args
from urllib.parse import urlsplit

from msgspec import Struct

from knockon.core.errors import Forbidden, InputError, NotFound, UpstreamFailed
from knockon.core.settings import Settings, convert_settings, read_secret
from knockon.core.times import Duration
from knockon.server.access.caller import UserRole
from knockon.server.access.projects import Name
from knockon.server.access.registry import Access

CALLBACK_PATH = "/login/oidc/callback"
_PROVIDER_WAIT_S = 10
_ON_LOOPBACK = {("http", host) for host in ("127.0.0.1", "::1", "localhost")}

log = logging.getLogger(__name__)


class GroupGrant(Settings, frozen=True, kw_only=True):
    name: str
    role: UserRole
    projects: tuple[str, ...] | None = None  # by default the whole fleet

    def __post_init__(self) -> None:
        if self.role == "administrator" and self.projects is not None:
            raise InputError("administrators see the whole fleet, and cannot be confined to projects")


class OidcSettings(Settings, frozen=True, kw_only=True):
    issuer: str
    client_id: str
    client_secret_file: Path | None = None  # without one, knockon is a public client
    ca_file: Path | None = None
    scopes: tuple[str, ...] = ("openid", "profile", "email")
    name_claim: str = "preferred_username"
    groups_claim: str = "groups"  # dots lead into objects, as in realm_access.roles
    session_lasts: Duration = Duration(12 * 3600)  # groups are read only at a log-in
    groups: tuple[GroupGrant, ...] = ()

    def __post_init__(self) -> None:
        issuer = urlsplit(self.issuer)
        if issuer.scheme != "https" and (issuer.scheme, issuer.hostname) not in _ON_LOOPBACK:
            raise InputError(f"`issuer` is {self.issuer!r}: write it like https://login.example.org")
        if not self.groups:
            raise InputError("nobody could log in: give a role to a group in [[oidc.groups]]")


class PendingLogin(Struct, frozen=True):
    """What the browser keeps while it is at the provider."""

    state: str
    nonce: str
    code_verifier: str


class SingleSignOn:
    def __init__(self, settings: OidcSettings | None, access: Access, url: str) -> None:
        self._settings, self._access = settings, access
        self.url, self.is_secure = url, url.startswith("https:")
        self._callback_url = url + CALLBACK_PATH
        self._provider: Any = settings and _client_of(settings)

    @property
    def settings(self) -> OidcSettings:
        if self._settings is None:
            raise NotFound("this server has no OpenID Connect provider")
        return self._settings

    async def begin(self) -> tuple[str, PendingLogin]:
        """Where to send the browser, and what it must bring back."""
        scope = " ".join(dict.fromkeys(("openid", *self.settings.scopes)))
        made = await self._ask(self._provider.create_authorization_url, self._callback_url, scope=scope)
        return made["url"], PendingLogin(made["state"], made["nonce"], made["code_verifier"])

    async def finish(self, attempt: PendingLogin, code: str) -> str:
        """Exchange the provider's code for the secret of a session."""
        settings, users = self.settings, self._access.users
        claims = await self._ask(self._claims, attempt, code)
        subject, groups = f"{claims['iss']} {claims['sub']}", _claim(claims, settings.groups_claim) or []
        groups = groups if isinstance(groups, list) else [groups]
        grants = [grant for grant in settings.groups if grant.name in groups]
        if not grants:
            users.remove_from_provider(subject)
            raise Forbidden("none of your groups has a role in knockon; ask an administrator")
        name = _claim(claims, settings.name_claim) or claims.get("email") or claims["sub"]
        user = users.put_from_provider(
            subject, convert_settings(name, Name, "your name"), *self._merged(grants)
        )
        return self._access.sessions.open(user.name, settings.session_lasts)

    def _merged(self, grants: list[GroupGrant]) -> tuple[UserRole, list[str] | None]:
        """The highest role, where it is given: a viewer of the fleet must not become its operator."""
        role = max((grant.role for grant in grants), key=get_args(UserRole).index)
        given = [grant.projects for grant in grants if grant.role == role]
        if None in given:
            return role, None
        named, known = {name for names in given for name in names or ()}, self._access.projects.scopes.keys()
        for name in named - known:
            log.warning("[[oidc.groups]] names the project %r, which does not exist", name)
        return role, sorted(named & known)

    def _claims(self, attempt: PendingLogin, code: str) -> dict[str, Any]:
        provider = self._provider
        token = provider.fetch_access_token(
            self._callback_url, code=code, code_verifier=attempt.code_verifier
        )
        if not (claims := provider.parse_id_token(token, attempt.nonce)):
            raise ValueError("it gave no ID token")
        # Some providers tell names and groups only when asked.
        wanted = (self.settings.name_claim, self.settings.groups_claim)
        if (
            any(_claim(claims, each) is None for each in wanted)
            and "userinfo_endpoint" in provider.server_metadata
        ):
            return {**provider.userinfo(token=token | {"userinfo": claims}), **claims}
        return dict(claims)

    async def _ask(self, question: Any, *args: Any, **options: Any) -> Any:
        from authlib.common.errors import AuthlibBaseError

        try:
            return await asyncio.to_thread(question, *args, **options)
        except (AuthlibBaseError, OSError, ValueError, RuntimeError) as error:
            log.warning("OpenID Connect provider %s: %s", self.settings.issuer, error)
            raise UpstreamFailed(
                "the provider could not log you in; the server's log has the cause"
            ) from error


def _client_of(settings: OidcSettings) -> Any:
    from authlib.integrations.base_client import BaseApp, FrameworkIntegration, OAuth2Mixin, OpenIDMixin
    from authlib.integrations.requests_client import OAuth2Session

    class Client(OAuth2Mixin, OpenIDMixin, BaseApp):  # type: ignore[misc]
        client_cls = OAuth2Session

    options = {"code_challenge_method": "S256", "default_timeout": _PROVIDER_WAIT_S}
    return Client(
        FrameworkIntegration("knockon"),
        client_id=settings.client_id,
        client_secret=settings.client_secret_file and read_secret(settings.client_secret_file),
        server_metadata_url=f"{settings.issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs=options | ({"verify": str(settings.ca_file)} if settings.ca_file else {}),
    )


def _claim(claims: dict[str, Any], path: str) -> Any:
    """
    >>> _claim({"realm": {"roles": ["sre"]}}, "realm.roles"), _claim({"https://a.org/g": "x"}, "https://a.org/g")
    (['sre'], 'x')
    """
    first, _, rest = path.partition(".")
    if path not in claims and isinstance(inner := claims.get(first), dict):
        return _claim(inner, rest)
    return claims.get(path)
