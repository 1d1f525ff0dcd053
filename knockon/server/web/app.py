"""The HTTP application: the API, the dashboard, `/metrics` and `/healthz`, behind one gate."""

from aiohttp import web
from aiohttp.typedefs import Handler

from knockon.core.errors import Unavailable
from knockon.core.metrics import CONTENT_TYPE, render_metrics
from knockon.database import DatabaseError
from knockon.server.metrics import ResponseCounts, ServerMetrics
from knockon.server.node import Node
from knockon.server.pipeline import Pipeline
from knockon.server.self_check import SelfCheck
from knockon.server.web.api.problems import problems
from knockon.server.web.api.routing import SERVICES, declared_in, services_for
from knockon.server.web.api.table import ROUTES
from knockon.server.web.clients import ClientAddresses
from knockon.server.web.dashboard import assets, pages
from knockon.server.web.dashboard.rendering import PageRoute, problem_pages
from knockon.server.web.guard import allow, caller_of, protect

PAGES: list[PageRoute] = declared_in(pages)


def build_app(node: Node, clients: ClientAddresses) -> web.Application:
    responses = ResponseCounts()

    async def count(request: web.Request, response: web.StreamResponse) -> None:
        responses[str(response.status)] += 1

    @web.middleware
    async def only_while_active(request: web.Request, handler: Handler) -> web.StreamResponse:
        """A server that wakes from a pause must not answer from what it remembers."""
        try:
            node.state.require_active()
        except DatabaseError:
            raise Unavailable("this server is no longer the active one; try again", retry_after_s=1) from None
        return await handler(request)

    app = web.Application(middlewares=[problem_pages, problems, only_while_active])
    parts = (clients, responses, *vars(node).values())
    app[SERVICES] = {type(each): each for each in parts if type(each).__module__.startswith("knockon.")}
    protect(app, node.access)
    app.on_response_prepare.append(count)
    for route in ROUTES:
        route.add_to(app)
    for page in PAGES:
        page.add_to(app)
    app.router.add_get("/healthz", _health)
    app.router.add_get("/metrics", _metrics)
    app.router.add_get("/static/{name}", assets.serve_asset)
    return app


@allow("anyone")
async def _health(request: web.Request) -> web.Response:
    """Anyone may ask, so it names no cause. A store that is away loses nothing, and is no failure."""
    services = request.app[SERVICES]
    failing = any(trouble.message for trouble in services[Pipeline].troubles)
    status = "failing" if failing else "degraded" if services[SelfCheck].problems() else "ok"
    return web.json_response({"status": status}, status=503 if failing else 200)


@allow("viewer")
async def _metrics(request: web.Request) -> web.Response:
    caller_of(request).require_whole_fleet()
    text = render_metrics(await ServerMetrics(**services_for(ServerMetrics, request)).collect())
    return web.Response(body=text.encode(), headers={"Content-Type": CONTENT_TYPE})
