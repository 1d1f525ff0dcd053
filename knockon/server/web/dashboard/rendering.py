"""From a function that gathers what a page shows to an HTML response."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import cache
from http import HTTPStatus
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from jinja2 import Environment
from yarl import URL

from knockon.core.events import Item
from knockon.core.times import format_time
from knockon.render.templating import environment
from knockon.server.access import Caller, Need
from knockon.server.access.passwords import MIN_PASSWORD_LENGTH
from knockon.server.access.sessions import csrf_token
from knockon.server.web.api.overview import get_overview
from knockon.server.web.api.problems import PROBLEM_TYPE, Problem
from knockon.server.web.api.routing import PREFIX, F, read_query, services_for
from knockon.server.web.dashboard import charts
from knockon.server.web.dashboard.assets import asset_url
from knockon.server.web.dashboard.timeline import marks_of
from knockon.server.web.guard import SESSION_COOKIE, allow, caller_of, content_policy

_WEB_LINK = re.compile(r"https?://[^\s/\\]\S*", re.IGNORECASE)

Context = dict[str, Any]
T = TypeVar("T")
Q = TypeVar("Q", bound=msgspec.Struct)


@dataclass
class Visit:
    """One request for a page."""

    request: web.Request

    @property
    def path(self) -> Mapping[str, str]:
        return self.request.match_info

    @property
    def caller(self) -> Caller:
        return caller_of(self.request)

    async def ask(self, operation: Callable[..., Awaitable[T]], **arguments: Any) -> T:
        """Call an operation of the API as the visitor. The services that it names are filled in."""
        return await operation(**services_for(operation, self.request), **arguments)

    def query(self, shape: type[Q], **defaults: str | int) -> Q:
        """The part of the URL's query that `shape` knows, read as the API reads it."""
        given = {name: value for name, value in self.request.query.items() if name in shape.__struct_fields__}
        return read_query(self.request.clone(rel_url=URL().with_query(defaults | given)), shape)


@dataclass(frozen=True)
class PageRoute:
    """`gather` takes a `Visit` and any services, by type, and returns what the template shows."""

    path: str
    template: str
    need: Need
    gather: Callable[..., Awaitable[Context]]
    policy: str  # of content security

    def add_to(self, app: web.Application) -> None:
        async def handle(request: web.Request) -> web.Response:
            visit = Visit(request)
            context = await visit.ask(self.gather)
            if self.need != "anyone":
                context |= {"me": visit.caller, "overview": await visit.ask(get_overview)}
            response = await _render(request, self.template, context)
            response.headers["Content-Security-Policy"] = self.policy
            return response

        app.router.add_get(self.path, allow(self.need)(handle))


def page(path: str, template: str, need: Need, also_allow: Mapping[str, str] = {}) -> Callable[[F], F]:
    """Offer a page to visitors who have the role `need`. `also_allow` widens its content security policy."""

    def declare(gather: F) -> F:
        vars(gather)["route"] = PageRoute(path, template, need, gather, content_policy(also_allow))
        return gather

    return declare


@web.middleware
async def problem_pages(request: web.Request, handler: Handler) -> web.StreamResponse:
    """What the API would answer as problem+json, a browser gets as a page, or as the way to log in."""
    response = await handler(request)
    for_a_program = request.path.startswith((PREFIX.removesuffix("v1/"), "/metrics"))
    if for_a_program or response.content_type != PROBLEM_TYPE:
        return response
    if response.status == 401:
        destination = {"next": request.rel_url.raw_path_qs} if request.path != "/" else {}
        raise web.HTTPSeeOther(URL("/login").with_query(destination))
    assert isinstance(response, web.Response) and isinstance(response.body, bytes)
    problem = msgspec.json.decode(response.body, type=Problem)
    context = {"status": HTTPStatus(problem.status), "detail": problem.detail}
    return await _render(request, "problem.html", context, problem.status)


async def _render(request: web.Request, template: str, context: Context, status: int = 200) -> web.Response:
    """Off the event loop, on which warnings are sent."""
    session = request.cookies.get(SESSION_COOKIE)
    csrf = csrf_token(session) if session else ""
    shared = {"url": request.rel_url, "address": request.host, "now": time.time(), "csrf": csrf}
    text = await asyncio.to_thread(lambda: _views().get_template(template).render(shared | context))
    body = text.encode(errors="replace")
    return web.Response(body=body, status=status, content_type="text/html", charset="utf-8")


@cache
def _views() -> Environment:
    views = environment(Path(__file__).parent / "templates")
    views.filters.update(
        segment=_segment,
        as_fields=msgspec.to_builtins,
        time_text=_time_text,
        compact=charts.compact,
        exact=_exact,
    )
    views.tests.update(web_link=_WEB_LINK.fullmatch)
    views.globals.update(
        asset=asset_url, item_url=_item_url, marks_of=marks_of, MIN_PASSWORD_LENGTH=MIN_PASSWORD_LENGTH
    )
    return views


def _segment(name: str) -> str:
    return quote(name, safe="", errors="replace")


def _item_url(item: Item) -> str:
    return f"/rules?q={_segment(item.event)}" if item.host is None else f"/hosts/{_segment(item.host)}"


def _exact(number: float) -> str:
    return repr(number).removesuffix(".0")


def _time_text(seconds: float) -> str:
    return format_time(round(seconds))
