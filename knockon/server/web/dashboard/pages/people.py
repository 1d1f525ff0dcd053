"""Logging in, one's own account, and the administrators' page."""

import re

from knockon.server.access import Access
from knockon.server.web.api import access as admin_api
from knockon.server.web.api.paging import MAX_PAGE_ITEMS, Paging
from knockon.server.web.dashboard.rendering import Context, PageRoute, Visit

# Browsers read a second slash or a backslash as the start of another site's address, and skip tabs.
_PATH_ON_THIS_SITE = re.compile(r"/(?!/)[\w/%?=&+.~:,;@!$'()*-]*", re.ASCII)


async def login(visit: Visit, access: Access) -> Context:
    destination = visit.request.query.get("next", "")
    return {
        "destination": destination if _PATH_ON_THIS_SITE.fullmatch(destination) else "/",
        "first_start": not access.users.all(),
    }


async def welcome(visit: Visit, access: Access) -> Context:
    key = visit.request.query.get("key", "")
    return {"key": key, "owner": access.users.link_owner(key)}


async def account(visit: Visit) -> Context:
    return {}


async def administration(visit: Visit) -> Context:
    every = Paging(limit=MAX_PAGE_ITEMS)
    return {
        "users": await visit.ask(admin_api.list_users, query=every),
        "projects": await visit.ask(admin_api.list_projects, query=every),
        "tokens": await visit.ask(admin_api.list_tokens, query=every),
    }


PAGES = [
    PageRoute("/access", "access.html", "administrator", administration),
    PageRoute("/account", "account.html", "viewer", account),
    PageRoute("/login", "login.html", "anyone", login),
    PageRoute("/welcome", "welcome.html", "anyone", welcome),
]
