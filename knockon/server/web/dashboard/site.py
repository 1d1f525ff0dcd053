"""The dashboard. A module in `pages` adds its own by listing them as `PAGES`."""

from aiohttp import web

from knockon.server.web.api.routing import listed_in
from knockon.server.web.dashboard import assets, pages
from knockon.server.web.dashboard.rendering import PageRoute, problem_pages

PAGES: list[PageRoute] = listed_in(pages, "PAGES")


def add_dashboard(app: web.Application) -> None:
    app.middlewares.insert(0, problem_pages)
    app.router.add_get("/static/{name}", assets.serve_asset)
    for page in PAGES:
        page.add_to(app)
