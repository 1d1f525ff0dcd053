"""Every page, with the least role that may see it."""

from aiohttp import web

from knockon.server.web.dashboard import assets
from knockon.server.web.dashboard.pages import alerts, fleet, people, rules, work
from knockon.server.web.dashboard.rendering import Page, problem_pages

# plotly styles its charts inline, and draws a heat map as an image.
_PLOTLY = {"style-src": "'unsafe-inline'", "img-src": "data: blob:"}

PAGES = [
    Page("/", "now.html", "viewer", alerts.now),
    Page("/{kind:incidents|warnings|absences}", "history.html", "viewer", alerts.history),
    Page("/incidents/{id}", "incident.html", "viewer", alerts.incident),
    Page("/fleet", "fleet.html", "viewer", fleet.fleet),
    Page("/hosts/{name:[^/]+}", "host.html", "viewer", fleet.host),
    Page("/rules", "rules.html", "viewer", rules.rules),
    Page("/rules/{id}", "rule.html", "viewer", rules.rule),
    Page("/requests", "requests.html", "viewer", work.requests),
    Page("/jobs", "jobs.html", "viewer", work.jobs),
    Page("/jobs/{id}", "job.html", "viewer", work.job),
    Page("/models", "models.html", "viewer", work.models),
    Page("/receivers", "receivers.html", "viewer", work.receivers),
    Page("/explore", "explore.html", "viewer", work.explore, also_allow=_PLOTLY),
    Page("/access", "access.html", "administrator", people.access),
    Page("/account", "account.html", "viewer", people.account),
    Page("/login", "login.html", "anyone", people.login),
    Page("/welcome", "welcome.html", "anyone", people.welcome),
]


def add_dashboard(app: web.Application) -> None:
    app.middlewares.insert(0, problem_pages)
    app.router.add_get("/static/{name}", assets.serve_asset)
    for page in PAGES:
        page.add_to(app)
