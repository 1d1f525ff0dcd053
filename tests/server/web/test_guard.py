"""Every route with every role, so that a new one cannot be left open."""

import re
import time
from dataclasses import replace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from knockon.core.events import Event, Sample
from knockon.database import open_sqlite
from knockon.server.access import ACCESS_SCHEMA, Access
from knockon.server.access.sessions import csrf_token
from knockon.server.web.api.problems import problems
from knockon.server.web.app import build_app
from knockon.server.web.clients import ClientAddresses
from knockon.server.web.guard import CSRF_HEADER, SESSION_COOKIE, need_of, protect
from testbed.server import DB_THEN_WEB, event, linear_model, serving

# The policy, written apart from the routes: reading is a viewer's, changing is an operator's, except these.
OPEN = {"GET /healthz", "GET /login", "GET /welcome", "GET /static/x", "POST session", "POST session/welcome"}
OPEN |= {"GET /login/oidc", "GET /login/oidc/callback"}
SENDING = {"POST events", "POST alertmanager", "POST write", "POST /api/v2/alerts"}
ADMINISTERING = r"\w+ (users|tokens|projects|backup|/access)\b.*"
OWN_AFFAIRS = r"\w+ (session|query|queries)\b.*"

LOGIN = {"name": "ana", "password": "correct horse battery"}


def who_may(call):
    if call in OPEN:
        return {"nobody", "sender", "site", "viewer", "operator", "administrator"}
    if call == "GET link":
        return {"site", "administrator"}
    if call in SENDING:
        return {"sender", "operator", "administrator"}
    if re.fullmatch(ADMINISTERING, call):
        return {"administrator"}
    if (call.startswith("GET") and not call.endswith("/new")) or re.fullmatch(OWN_AFFAIRS, call):
        return {"viewer", "operator", "administrator"}
    return {"operator", "administrator"}


def every_route(node):
    for route in build_app(node, ClientAddresses(())).router.routes():
        assert need_of(route.handler), f"{route} does not say who may call it"
        if route.method != "HEAD":
            yield route.method, route.resource.canonical.replace("{kind}", "incidents")


async def test_every_route_admits_exactly_the_roles_that_it_should(tmp_path):
    async with serving(tmp_path) as api:
        roles = ("sender", "site", "viewer", "operator", "administrator")
        tokens = {role: api.node.access.tokens.create(role, role)[1] for role in roles} | {"nobody": "wrong"}
        routes = list(every_route(api.node))
        assert len(routes) > 80
        for method, pattern in routes:
            path, admitted = re.sub(r"{\w+}", "x", pattern), set()
            for role, token in tokens.items():
                # A limit of 0 and this body are refused after the gate, so that an admitted call does little.
                options = {"headers": {"Authorization": f"Bearer {token}"}, "params": {"limit": "0"}}
                async with api.session.request(
                    method,
                    api.url + path,
                    data=b"[" if method == "POST" else None,
                    allow_redirects=False,
                    **options,
                ) as answer:
                    assert answer.status < 500, (method, path, role)
                    assert "default-src 'none'" in answer.headers["Content-Security-Policy"]
                    admitted |= set() if answer.status in (303, 401, 403) else {role}
            assert admitted == who_may(f"{method} {path.removeprefix('/api/v1/')}"), (method, path)


async def test_no_page_or_listing_shows_a_member_another_projects_host(tmp_path):
    async with serving(tmp_path) as api:
        hidden, now = {"host": "hidden1", "event": "hidden_event"}, time.time()
        rules = [
            DB_THEN_WEB | {"antecedent": [hidden]},
            DB_THEN_WEB | {"antecedent": [hidden], "consequent": hidden | {"event": "x"}},
        ]
        storms = [{"items": [hidden, {"host": "web1", "event": "drop"}]}]
        await api.call(
            "PUT", "rule-set", {"rules": rules, "schedules": [hidden | {"period_s": 60}], "storms": storms}
        )
        events = [Event(now - 9, **hidden, detail="hidden"), Event(now - 5, "web1", "http_5xx")]
        await api.node.admin.submit(
            events, [Sample(now - 5, host, {"cpu": 1}) for host in ("hidden1", "web1")]
        )
        await api.post("silences", {"duration": "1h", "hosts": ["hidden1"]})
        request = await api.post("requests", {"hosts": ["hidden1"], "attributes": ["cpu"]})
        await api.call("PUT", "models/hidden", linear_model())
        await api.call("PUT", "queries/hidden", {"sql": "SELECT 'hidden1'"})
        await api.wait_for_items("events", 2)
        known = await api.wait_for_items("incidents") + await api.items("rules") + [request]
        names = ["web1", *(each["id"] for each in known)]

        member, seen = api.member("web*"), ""
        headers = {"Authorization": f"Bearer {member.token}"}
        patterns = [path for method, path in every_route(api.node) if method == "GET"]
        paths = {re.sub(r"{\w+}", name, pattern) for pattern in patterns for name in names}
        for path in (*paths, "/warnings", "/absences", "/rules?view=schedules", "/rules?view=storms"):
            async with api.session.get(api.url + path, headers=headers) as answer:
                assert answer.status < 500, path
                seen += (text := await answer.text())
                assert not re.search('hidden[1_]|>hidden<|"hidden"[,}]', text), path
        assert "http_5xx" in seen
        for table in ("events", "samples", "rules"):
            assert "hidden" not in str(await member.post("query", {"sql": f"FROM {table}"}))
        assert (await member.post("query", {"sql": "SELECT host FROM events"}))["rows"] == [["web1"]]
        await member.refused(404, "GET", "hosts/hidden1")


async def test_a_member_by_label_sees_no_label_of_another_team_even_on_her_host_and_in_her_incident(tmp_path):
    async with serving(tmp_path) as api:
        theirs = {
            "labels": {"team": "hidden_team", "mount": "/hidden_mount"},
            "annotations": {"summary": "hidden_text"},
        }
        hers = {"labels": {"team": "pay"}, "lasting": True}
        await api.post("rules", DB_THEN_WEB | {"antecedent": [{"host": "web1", "event": "hidden_event"}]})
        await api.post(
            "events",
            [
                event("web1", "hidden_event", ago=9, lasting=True, **theirs),
                event("hidden_host", "hidden_event", ago=8, lasting=True, **theirs),
                event("web1", "http_5xx", ago=5, **hers),
            ],
        )
        await api.post("silences", {"duration": "1h", "matchers": ["team=hidden_team"]})
        await api.wait_for_items("events", 3)
        (incident,) = await api.wait_for_items("incidents")
        member = api.member(matchers=["team=pay"])
        headers = {"Authorization": f"Bearer {member.token}"}
        patterns = [path for method, path in every_route(api.node) if method == "GET"]
        paths = {re.sub(r"{\w+}", name, pattern) for pattern in patterns for name in ("web1", incident["id"])}
        for state in ("open", "resolved"):
            seen = str(await member.post("query", {"sql": "FROM events"}))
            for path in (
                *paths,
                f"/incidents?state={state}",
                f"/api/v1/incidents?state={state}",
                "/warnings",
            ):
                async with api.session.get(api.url + path, headers=headers) as answer:
                    assert answer.status < 500, path
                    seen += await answer.text()
                    assert "hidden_" not in seen, (state, path)
            assert (await member.get(f"incidents/{incident['id']}"))["partial"] and "http_5xx" in seen
            if state == "open":
                await api.post(f"incidents/{incident['id']}/resolve")


async def test_a_route_that_names_no_role_is_closed_even_to_administrators(tmp_path):
    async def forgotten(request):
        return web.Response(text="open")

    app, access = (
        web.Application(middlewares=[problems]),
        Access(database := open_sqlite(None, ACCESS_SCHEMA), "token"),
    )
    protect(app, access)
    app.router.add_get("/new", forgotten)
    async with TestClient(TestServer(app)) as client:
        assert (await client.get("/new", headers={"Authorization": "Bearer token"})).status == 403
    database.close()


async def test_a_cookie_changes_nothing_without_its_csrf_token(tmp_path):
    async with serving(tmp_path) as api:
        await api.post("users", LOGIN | {"role": "operator"})
        async with api.session.post(f"{api.url}/api/v1/session", json=LOGIN) as answer:
            cookie = answer.cookies[SESSION_COOKIE]
        assert (cookie["httponly"], cookie["samesite"], cookie["secure"]) == (True, "Lax", "")

        async def status(method, path, **headers):
            options = {"cookies": {SESSION_COOKIE: cookie.value}, "headers": headers}
            async with api.session.request(method, f"{api.url}/api/v1/{path}", **options) as answer:
                return answer.status

        assert await status("GET", "hosts") == 200
        assert await status("GET", "link", Upgrade="websocket") == 403
        assert await status("DELETE", "session") == 403
        assert await status("DELETE", "session", **{CSRF_HEADER: csrf_token("another session")}) == 403
        assert await status("DELETE", "session", **{CSRF_HEADER: csrf_token(cookie.value)}) == 204
        assert await status("GET", "hosts") == 401


@pytest.mark.limit("failed log-ins in 5 minutes")
async def test_logging_in_is_refused_from_another_site_and_after_too_many_guesses(tmp_path):
    async with serving(tmp_path) as api:
        await api.post("users", LOGIN)
        for headers in ({"Sec-Fetch-Site": "same-site"}, {"Origin": "null"}):
            assert "another site" in await api.refused(403, "POST", "session", LOGIN, headers=headers)
        behind_tls = {"Origin": api.url.replace("http:", "https:")}
        async with api.session.post(f"{api.url}/api/v1/session", json=LOGIN, headers=behind_tls) as answer:
            assert answer.cookies[SESSION_COOKIE]["secure"]
        for _ in range(5):
            await api.refused(401, "POST", "session", LOGIN | {"password": "a guess"})
        assert "try again in" in await api.refused(429, "POST", "session", LOGIN)


@pytest.mark.limit("a password")
async def test_a_password_has_10_to_1024_characters(tmp_path):
    async with serving(tmp_path) as api:
        for length in (9, 1025):
            login = {"name": "ana", "password": "x" * length}
            assert "10 to 1024 characters" in await api.refused(400, "POST", "users", login)
        for length in (10, 1024):  # of the character that is longest in JSON
            await api.post("users", login := {"name": f"ana{length}", "password": "🔑" * length})
            await api.post("session", login)


@pytest.mark.limit("the name of a user, token, project or saved query")
async def test_a_name_is_plain_and_has_up_to_100_characters(tmp_path):
    def calls(name):
        yield "POST", "users", {"name": name}
        yield "POST", "tokens", {"name": name}
        yield "PUT", f"projects/{name}", {"hosts": []}
        yield "PUT", f"queries/{name}", {"sql": "SELECT 1"}

    async with serving(tmp_path) as api:
        for longest, too_long in zip(calls("é" * 100), calls("é" * 101), strict=True):
            assert "é" * 100 in str(await api.call(*longest))
            assert "length <= 100" in await api.refused(400, *too_long)
        for name in ("..", " ana", "ana\n", "token:ci"):
            await api.refused(400, "POST", "users", {"name": name})
        await api.refused(400, "POST", "tokens", {"name": "ci", "lasts": "99999w"})


@pytest.mark.limit("host patterns in a project")
async def test_a_project_has_up_to_10000_patterns(tmp_path):
    patterns = [f"web{number}.example.org" if number % 2 else f"web{number}.*" for number in range(10_001)]
    async with serving(tmp_path) as api:
        assert "length <= 10000" in await api.refused(400, "PUT", "projects/shop", {"hosts": patterns})
        await api.call("PUT", "projects/shop", {"hosts": patterns[:-1]})
        token = await api.post("tokens", {"name": "ci", "role": "operator", "projects": ["shop"]})
        member = replace(api, token=token["secret"])
        api.node.fleet.add_stored(f"web{number}.example.org" for number in range(11_000))
        assert (await member.get("hosts"))["total"] == 10_000
        assert [await member.post("silences", {"duration": "1h"})] == await member.items("silences")


async def test_a_members_request_silence_and_model_reach_just_the_hosts_that_the_member_sees(tmp_path):
    async with serving(tmp_path) as api:
        member = api.member("web*", "db[12]")
        await member.post("requests", {"attributes": ["cpu"]})
        await member.post("silences", {"duration": "1h"})
        await member.call("PUT", "models/load", linear_model())
        await member.call("PUT", "models/load/binding", {"above": 1})
        node, caller = api.node, api.node.access.token_caller(member.token)
        for host in ("web1", "WEB1", "db1", "db[12]"):
            silenced = node.notifier.silencer.silenced_by(Event(0, host, "x"), time.time())
            assert bool(silenced) == node.requests.active[0].covers(host) == caller.sees(host), host
            assert node.models.live.bound["load"].covers(host) == caller.sees(host), host
