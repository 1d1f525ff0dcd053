"""Logging in, one's own account, and the administrators' page."""

import re

from knockon.server.web.api import access as admin_api
from knockon.server.web.api.paging import MAX_PAGE_ITEMS, Paging
from knockon.server.web.dashboard.rendering import Context, Visit

# Browsers read a second slash or a backslash as the start of another site's address, and skip tabs.
_PATH_ON_THIS_SITE = re.compile(r"/(?!/)[\w/%?=&+.~:,;@!$'()*-]*", re.ASCII)


async def login(visit: Visit) -> Context:
    destination = visit.request.query.get("next", "")
    return {
        "destination": destination if _PATH_ON_THIS_SITE.fullmatch(destination) else "/",
        "first_start": not visit.node.access.users.all(),
    }


async def welcome(visit: Visit) -> Context:
    key = visit.request.query.get("key", "")
    return {"key": key, "owner": visit.node.access.users.link_owner(key)}


async def account(visit: Visit) -> Context:
    return {}


async def access(visit: Visit) -> Context:
    every = Paging(limit=MAX_PAGE_ITEMS)
    return {
        "users": await admin_api.list_users(visit.node, every),
        "projects": await admin_api.list_projects(visit.node, every),
        "tokens": await admin_api.list_tokens(visit.node, every),
    }
