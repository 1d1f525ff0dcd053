"""The API with which administrators manage users, tokens and projects."""

from typing import Annotated

from msgspec import Meta, Struct, field
from msgspec.structs import asdict

from knockon.core.errors import InputError
from knockon.core.settings import Settings, convert_settings
from knockon.core.times import Duration
from knockon.server.access import Access
from knockon.server.access.caller import Role, UserRole
from knockon.server.access.passwords import hash_password
from knockon.server.access.projects import HostPatterns, MatcherTexts, Membership, Name, Project
from knockon.server.access.tokens import Token
from knockon.server.access.users import User
from knockon.server.web.api.paging import Page, Paging, page
from knockon.server.web.api.routing import route

MAX_TOKEN_LIFETIME_S = 100 * 365 * 86400


class NewUser(Settings, frozen=True):
    name: Name
    role: UserRole = "viewer"
    projects: Membership = None
    password: Annotated[str | None, Meta(description="Leave it out to get a one-time link instead.")] = None


class Grant(Settings, frozen=True):
    role: UserRole
    projects: Membership  # required, so that leaving it out cannot widen what a user sees


class Invitation(Struct):
    user: User
    link: Annotated[str | None, Meta(description="The path at which the user sets a password, once.")]


class NewToken(Settings, frozen=True):
    name: Name
    role: Role = "viewer"
    projects: Membership = None
    lasts: Duration | None = None


class IssuedToken(Token, frozen=True):
    secret: Annotated[str, Meta(description="Shown only here. Send it as `Authorization: Bearer SECRET`.")]


class ProjectScope(Settings, frozen=True, kw_only=True):
    hosts: HostPatterns = field(default_factory=list)
    matchers: MatcherTexts = field(default_factory=list)


class NewProject(ProjectScope, frozen=True, kw_only=True):
    name: Name


@route("GET", "users", "administrator")
async def list_users(access: Access, query: Paging) -> Page[User]:
    """List the users."""
    return page(access.users.all(), query)


@route("POST", "users", "administrator", status=201)
async def add_user(access: Access, body: NewUser) -> Invitation:
    """Add a user."""
    hashed = None if body.password is None else await hash_password(body.password)
    user = access.users.add(body.name, body.role, body.projects, hashed)
    return Invitation(user, None if hashed else access.users.new_link(user.name))


@route("PUT", "users/{name}", "administrator")
async def change_user(access: Access, name: str, body: Grant) -> User:
    """Set a user's role and projects."""
    return access.users.change(name, body.role, body.projects)


@route("DELETE", "users/{name}", "administrator")
async def remove_user(access: Access, name: str) -> None:
    """Remove a user, and end their sessions."""
    access.users.remove(name)


@route("POST", "users/{name}/link", "administrator", status=201)
async def new_password_link(access: Access, name: str) -> Invitation:
    """Make a one-time link with which a user sets a new password."""
    return Invitation(access.users.get(name), access.users.new_link(name))


@route("GET", "tokens", "administrator")
async def list_tokens(access: Access, query: Paging) -> Page[Token]:
    """List the API tokens, without their secrets."""
    return page(access.tokens.all(), query)


@route("POST", "tokens", "administrator", status=201)
async def create_token(access: Access, body: NewToken) -> IssuedToken:
    """Create an API token."""
    if body.lasts is not None and not 0 < body.lasts <= MAX_TOKEN_LIFETIME_S:
        raise InputError("`lasts` must be above 0 and at most 100 years; leave it out for no expiry")
    token, secret = access.tokens.create(body.name, body.role, body.projects, body.lasts)
    return IssuedToken(**asdict(token), secret=secret)


@route("DELETE", "tokens/{id}", "administrator")
async def revoke_token(access: Access, id: str) -> None:
    """Revoke an API token."""
    access.tokens.revoke(id)


@route("GET", "projects", "administrator")
async def list_projects(access: Access, query: Paging) -> Page[Project]:
    """List the projects, with their hosts, matchers and members."""
    return page(access.projects.all(), query)


@route("POST", "projects", "administrator", status=201)
async def add_project(access: Access, body: NewProject) -> Project:
    """Add a project. A name that is in use is refused."""
    return access.projects.add(body.name, body.hosts, body.matchers)


@route("PUT", "projects/{name}", "administrator")
async def put_project(access: Access, name: str, body: ProjectScope) -> Project:
    """Create a project, or replace its hosts and matchers."""
    return access.projects.put(convert_settings(name, Name, "the project's name"), body.hosts, body.matchers)


@route("DELETE", "projects/{name}", "administrator")
async def remove_project(access: Access, name: str) -> None:
    """Remove a project that has no members."""
    access.projects.remove(name)
