"""Every action of the API in a seeded order, as each role, with the pages rendered after each change."""

import html
import random
import re
import time
from dataclasses import replace
from urllib.parse import quote, urljoin, urlsplit

import pytest

from knockon.server.jobs import queue
from knockon.server.web.api.table import ROUTES
from knockon.server.web.app import PAGES
from testbed.browser import ODD_EVENT, ODD_HOST
from testbed.server import DB_THEN_WEB, event, linear_model, serving, webhook
from tests.server.jobs.support import finish_at_once

SECRET = "hush"  # in every name, label and annotation that the members may not see
PLACES = {
    "web1": {"team": "shop", "service": "web"},
    "web2": {"team": "shop", "service": "web"},
    ODD_HOST: {"team": "shop", ODD_EVENT: ODD_HOST},
    f"{SECRET}-db": {"team": SECRET, "service": f"{SECRET}-sql"},
    f"{SECRET}-cache": {},
}
RULE = DB_THEN_WEB | {"antecedent": [{"host": f"{SECRET}-db", "event": "io_wait"}]}
# These check or hash a password, which is slow, and have tests of their own.
ACTIONS = [route for route in ROUTES if route.method != "GET" and not route.path.startswith("session")]
SHOWN_NOWHERE = re.compile(r"preview|^query|^recall|/link$|/test$")  # No page changes with these.


class Walk:
    def __init__(self, admin, seed):
        self.admin, self.chance = admin, random.Random(seed)
        tokens = admin.node.access.tokens
        self.members = [admin.member("web*"), admin.member(matchers=["team=shop"])]
        others = [replace(admin, token=tokens.create(role, role)[1]) for role in ("viewer", "operator")]
        self.users = [admin, *others, *self.members]
        self.done = set()

    def events(self):
        chance, found = self.chance, []
        for host in chance.sample(sorted(PLACES), chance.randint(1, 4)):
            links = {
                "summary": f"<b>{host}</b>",
                "runbook_url": chance.choice(["javascript:x", "https://a.test"]),
            }
            name = chance.choice(["io_wait", "http_5xx", ODD_EVENT])
            severity = chance.choice(["change", "info", "warning", "critical", "critical"])
            course = chance.choice([{"lasting": True}, {"lasting": True}, {"end": time.time()}, {}])
            more = {"labels": PLACES[host], "annotations": links, "onset": time.time() - 200} | course
            found.append(event(host, name, chance.uniform(1, 60), severity, **more))
        return found

    async def any_of(self, listing, key, **query):
        items = (await self.admin.call("GET", listing, params=query))["items"]
        return self.chance.choice([each[key] for each in items if key in each] or ["none"])

    async def path(self, route):
        """With its placeholder filled from the list that it belongs to."""
        if not (placeholder := re.search(r"{(\w+)}", route.url)):
            return route.url + ("?name=a.csv" if route.path == "jobs/upload" else "")
        listing = route.path.partition("/")[0] or "silences"
        if listing in ("users", "projects", "queries", "models"):
            name = ODD_EVENT
        elif listing == "tokens":
            name = (await self.admin.post("tokens", {"name": "spare"}))["id"]
        else:
            state = {"state": "open"} if listing == "incidents" and self.chance.random() < 0.8 else {}
            name = await self.any_of(listing, placeholder[1], **state)
        return route.url.replace(placeholder[0], quote(name, safe=""))

    async def body(self, route):
        choice = self.chance.choice
        incident, host = await self.any_of("incidents", "id", state="open"), choice(sorted(PLACES))
        silences = [{"alert": incident}, {"hosts": ["web*"]}, {"matchers": ["team=shop"]}]
        request = {"hosts": ["web*"], "attributes": ["cpu"], "thresholds": [{"attribute": "cpu", "above": 9}]}
        bodies = {
            "events": self.events(),
            "incidents/{id}/split": {"things": [host]},
            "incidents/{id}/merge": {"incident": incident},
            "incidents/{id}/cause": {"name": host},
            "incidents/{id}/notes": {"text": ODD_EVENT},
            "silences": choice(silences) | {"duration": "1h"},
            "requests": request,
            "rules": RULE,
            "rule-set": {
                "rules": choice([[], [RULE]]),
                "schedules": [{"host": host, "event": "x", "period_s": 9}],
            },
            "jobs": choice([{"kind": "mine"}, {"kind": "anomaly"}, {"kind": "forecast", "event": ODD_EVENT}]),
            "jobs/upload": b"",
            "models/{name}": linear_model(),
            "models/{name}/binding": {"above": 0.123456789, "hold": "90s"},
            "query": {"sql": "FROM incidents JOIN incident_events ON id = incident, deliveries"},
            "queries/{name}": {"sql": "SELECT 1"},
            "users": {"name": ODD_EVENT},
            "users/{name}": {"role": "operator", "projects": None},
            "tokens": {"name": ODD_EVENT},
            "projects": {"name": ODD_EVENT, "hosts": ["x*"]},
            "projects/{name}": {"hosts": [], "matchers": ["team=x"]},
        }
        return None if route.method == "DELETE" else bodies.get(route.path.removesuffix("/preview"), {})

    async def fetch(self, user, method, path, body=None):
        options = {"json" if isinstance(body, dict | list) else "data": body}
        headers = {"Authorization": f"Bearer {user.token}"}
        async with user.session.request(method, user.url + path, headers=headers, **options) as response:
            text = await response.text()
        assert response.status < 500, (method, path, body, text)
        if response.ok and user in self.members:
            assert SECRET not in text, (method, path, re.findall(f".{{0,200}}{SECRET}.{{0,60}}", text)[0])
        return response.status, text

    async def act(self, route):
        """As anybody, and then as the administrator if that was refused. Says whether it was done."""
        path, body = await self.path(route), await self.body(route)
        for user in (self.chance.choice(self.users), self.admin):
            if (await self.fetch(user, route.method, path, body))[0] < 300:
                self.done.add(route.operation.__name__)
                return True
        return False

    async def look_around(self, user, shape_of):
        """Follow links from the first page, one of each shape. Returns the paths."""
        waiting, seen = [("", "/")], {}
        while waiting:
            source, path = waiting.pop(self.chance.randrange(len(waiting)))
            if (shape := shape_of(urlsplit(path))) in seen:
                continue
            seen[shape] = path
            status, text = await self.fetch(user, "GET", path)
            assert status == 200, f"{source} links to {path}"
            assert "<img src=x" not in text or path.startswith("/api/"), path
            for link in map(html.unescape, re.findall(r'<a [^>]*href="([^"]*)"', text)):
                assert link.startswith(("/", "?", "#", "https://a.test")), (path, link)
                if not link.startswith(("#", "https:")):
                    waiting.append((path, urljoin(path, link).partition("#")[0]))
        return set(seen.values())


def page_of(url):
    """Which page it is. Downloads are all one, so that a step stays quick."""
    return url.path.split("/")[1], url.path.count("/") > 1


def view_of(url):
    return page_of(url), *url.path.split("/")[5:], *sorted(re.findall(r"(?:^|&)(\w+)=", url.query)[:1])


async def nothing():
    pass


@pytest.mark.parametrize(
    "seed", [3, *(pytest.param(seed, marks=pytest.mark.heavy) for seed in (1, 2, 4, 5, 6))]
)
async def test_no_page_fails_no_link_is_dead_and_no_member_sees_too_much(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(queue, "carry_out", finish_at_once)
    async with (
        webhook() as (hook, _),
        serving(tmp_path, notify={"receivers": [hook], "group_wait": 0}) as admin,
    ):
        admin.node.recalls.wait_for_uploads = nothing
        walk = Walk(admin, seed)
        setting_up = [route for route in ACTIONS if route.method != "DELETE" and route.path.count("/") == 0]
        for route in setting_up:
            await walk.act(route)
        for route in walk.chance.sample(ACTIONS, len(ACTIONS)):
            if walk.chance.random() < 0.3:
                await admin.post("events", walk.events())
            if await walk.act(route) and not SHOWN_NOWHERE.search(route.path):
                await walk.look_around(walk.chance.choice(walk.users), page_of)
        paths = {path for user in walk.users for path in await walk.look_around(user, view_of)}
        reached = {urlsplit(path).path.split("/")[1] for path in paths}
        linked = {
            page.path.split("/")[1] for page in PAGES if page.need != "anyone" and "{kind" not in page.path
        }
        assert reached >= linked and len(walk.done) > len(ACTIONS) / 2, walk.done
