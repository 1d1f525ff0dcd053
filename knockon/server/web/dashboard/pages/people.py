"""Logging in, one's own account, and the administrators' page."""

from knockon.server.access import Access
from knockon.server.settings import ServerSettings
from knockon.server.web.api import access as admin_api
from knockon.server.web.api.paging import MAX_PAGE_ITEMS, Paging
from knockon.server.web.dashboard.rendering import Context, Visit, page
from knockon.server.web.guard import local_path


@page("/login", "login.html", "anyone")
async def login(visit: Visit, access: Access, settings: ServerSettings) -> Context:
    return {
        "destination": local_path(visit.request.query.get("next", "")),
        "single_sign_on": settings.oidc is not None,
        "first_start": not access.users.all(),
    }


@page("/welcome", "welcome.html", "anyone")
async def welcome(visit: Visit, access: Access) -> Context:
    key = visit.request.query.get("key", "")
    return {"key": key, "owner": access.users.link_owner(key)}


@page("/account", "account.html", "viewer")
async def account(visit: Visit, access: Access) -> Context:
    return {"has_password": access.users.hashed_password(visit.caller.name) is not None}


@page("/access", "access.html", "administrator")
async def administration(visit: Visit) -> Context:
    every = Paging(limit=MAX_PAGE_ITEMS)
    return {
        "users": await visit.ask(admin_api.list_users, query=every),
        "projects": await visit.ask(admin_api.list_projects, query=every),
        "tokens": await visit.ask(admin_api.list_tokens, query=every),
    }
