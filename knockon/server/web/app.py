"""The HTTP application: the API, the dashboard, `/metrics` and `/healthz`, behind one gate."""

from aiohttp import web

from knockon.core.metrics import CONTENT_TYPE, render_metrics
from knockon.server.metrics import metrics_of
from knockon.server.node import Node
from knockon.server.web.api.problems import problems
from knockon.server.web.api.routing import SERVICES
from knockon.server.web.api.table import ROUTES
from knockon.server.web.dashboard.site import add_dashboard
from knockon.server.web.guard import allow, caller_of, protect


def build_app(node: Node) -> web.Application:
    async def count(request: web.Request, response: web.StreamResponse) -> None:
        node.responses[str(response.status)] += 1

    app = web.Application(middlewares=[problems])
    # Operations name by type the parts that they need.
    app[SERVICES] = {type(each): each for each in (node, *vars(node).values()) if _is_service(each)}
    protect(app, node.access)
    app.on_response_prepare.append(count)
    for route in ROUTES:
        route.add_to(app)
    app.add_routes([web.get("/healthz", _health), web.get("/metrics", _metrics)])
    add_dashboard(app)
    return app


def _is_service(part: object) -> bool:
    return type(part).__module__.startswith("knockon.")


@allow("anyone")
async def _health(request: web.Request) -> web.Response:
    """Anyone may ask, so it names no cause. A store that is away loses nothing, and is no failure."""
    node: Node = request.app[SERVICES][Node]
    failing = any(trouble.message for trouble in node.pipeline.troubles)
    status = "failing" if failing else "degraded" if node.problems() else "ok"
    return web.json_response({"status": status}, status=503 if failing else 200)


@allow("viewer")
async def _metrics(request: web.Request) -> web.Response:
    caller_of(request).require_whole_fleet()
    text = render_metrics(await metrics_of(request.app[SERVICES][Node]))
    return web.Response(body=text.encode(), headers={"Content-Type": CONTENT_TYPE})
