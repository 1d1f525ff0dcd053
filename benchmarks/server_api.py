"""Every route of the API on a busy super node of two sizes, and how fast its ways in take data."""

import asyncio
import os
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import aiohttp
import msgspec

from benchmarks._busy_server import LARGE, SMALL, Scene, busy_server
from benchmarks._harness import run_parts
from knockon.core.link import Hello
from knockon.core.times import format_time
from knockon.core.wire import encode
from knockon.miner.simulate import Fleet
from knockon.server.access.sessions import csrf_token
from knockon.server.web.guard import CSRF_HEADER, SESSION_COOKIE
from testbed.prometheus import snappy, written
from testbed.server import DB_THEN_WEB, TOKEN, Api, event, linear_model, serving_apart, webhook
from testbed.support import run_knockon

ROUNDS = 3
QUICK_MS = 30
PASSWORD = "correct horse battery"
SQL = {"sql": "SELECT event, count(*) FROM events WHERE time > now() - INTERVAL 1 DAY GROUP BY event"}
LISTS = """overview incidents incidents?state=resolved&offset=500 warnings absences silences hosts sites
    events events?host=db7&since=14d requests rules rules?q=db1 rule-set schedules storms jobs models
    query/tables queries session response-times incidents?q=db7 /api/v2/alerts /api/v2/alerts/groups
    /api/v2/silences /api/v2/status"""
FLEET_LISTS = "receivers deliveries users tokens projects openapi.json /metrics"


class Stopwatch:
    """Each call's milliseconds, and the longest that `/healthz` waited meanwhile: the event loop's stall."""

    def __init__(self, api: Api) -> None:
        self.api = api
        self.times: defaultdict[str, list[float]] = defaultdict(list)
        self.worst_wait: defaultdict[str, float] = defaultdict(float)

    async def time(self, name: str, call: Awaitable[Any]) -> Any:
        work = asyncio.create_task(timed(call))
        while not work.done():
            await asyncio.wait([work], timeout=0.005)
            self.worst_wait[name] = max(self.worst_wait[name], (await timed(self.api.get("/healthz")))[0])
        took, answer = work.result()
        self.times[name].append(took)
        return answer

    async def __call__(self, route: str, body: object = None, **names: str) -> Any:
        """Time a route as the manual writes it, with `names` for its placeholders."""
        method, path = route.format(**names).split()
        return await self.time(route, self.api.call(method, path, body))

    def median(self, name: str) -> float:
        return statistics.median(self.times[name]) if name in self.times else 0


async def timed(call: Awaitable[Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    answer = await call
    return 1000 * (time.perf_counter() - start), answer


async def read(call: Stopwatch) -> None:
    """What a project's member may do too."""
    for path in LISTS.split():
        await call(f"GET {path}")
    for things in ("incidents", "rules", "requests"):
        await call(f"GET {things}/{{id}}", id=(await call.api.items(things))[0]["id"])
    for part in ("events", "metrics", "postmortem"):
        await call(f"GET incidents/{{id}}/{part}", id=(await call.api.items("incidents"))[0]["id"])
    await call("GET hosts/{name}", name="db7")
    await call("GET hosts/{name}/samples", name="db7")
    await call("POST query", SQL)
    await call("POST query/csv", SQL)


async def watch(call: Stopwatch, name: str) -> None:
    for path in FLEET_LISTS.split():
        await call(f"GET {path}")
    await call("POST events", [event(name, "down")])
    await call("POST alertmanager", alerts(1))
    await call("POST write", series(1))
    await call("POST /api/v2/alerts", [{"labels": {"alertname": "Slow", "instance": name}}])
    await correct(call, name)
    for things in ("incidents", "absences"):
        alert = (await call.api.wait_for_items(things, state="open"))[0]
        await call(f"POST {things}/{{id}}/acknowledge", id=alert["id"])
        await call(f"POST {things}/{{id}}/resolve", id=alert["id"])
    await call("DELETE silences/{id}", id=(await call("POST silences", {"duration": "1m"}))["id"])
    await call("POST silences/preview", {"duration": "1m"})
    period = {"startsAt": format_time(time.time()), "endsAt": format_time(time.time() + 600)}
    silence = {
        "matchers": [{"name": "a", "value": "b", "isRegex": False}],
        "createdBy": name,
        "comment": name,
    }
    made = await call("POST /api/v2/silences", silence | period)
    for method in ("GET", "DELETE"):
        await call(f"{method} /api/v2/silence/{{id}}", id=made["silenceID"])
    await call("POST receivers/{name}/test", name="ops")
    await call("DELETE hosts/{name}", name=name)
    await call.time("GET link", greet(call.api, name))
    await call.api.wait_until("sites", lambda page: not all(site["connected"] for site in page["items"]))
    await call("DELETE sites/{name}", name=name)


async def correct(call: Stopwatch, name: str) -> None:
    await call.api.post(
        "events", [event(f"{name}-host", kind, labels={"env": name}) for kind in ("full", "slow")]
    )
    (incident,) = await call.api.wait_for_items("incidents", matchers=f"env={name}")
    own = {"id": incident["id"]}
    parted = await call("POST incidents/{id}/split", {"events": [incident["events"][-1]["id"]]}, **own)
    await call("POST incidents/{id}/merge", {"incident": parted["id"]}, **own)
    await call("PUT incidents/{id}/cause", {"name": name}, **own)
    await call("POST incidents/{id}/notes", {"text": "A note."}, **own)


async def greet(api: Api, site: str) -> None:
    """Until the admin node has its position and its orders."""
    headers = {"Authorization": f"Bearer {TOKEN}"}
    async with api.session.ws_connect(f"{api.url}/api/v1/link", headers=headers) as socket:
        await socket.send_bytes(encode(Hello(site, journal=site)))
        await socket.receive_bytes()
        await socket.receive_bytes()


async def change(call: Stopwatch, name: str, rules: bytes) -> None:
    await call("DELETE requests/{id}", id=(await call("POST requests", {"attributes": ["mem"]}))["id"])
    await call("POST requests/preview", {"attributes": ["mem"]})
    await call("POST rules/preview", DB_THEN_WEB)
    rule = await call("POST rules", DB_THEN_WEB)
    for route in ("PUT rules/{id}/mute", "DELETE rules/{id}/mute", "DELETE rules/{id}"):
        await call(route, id=rule["id"])
    await call("PUT rule-set", rules)
    await call("PUT models/{name}", linear_model(), name=name)
    await call("PUT models/{name}/binding", {"above": 90}, name=name)
    for route in ("GET models/{name}", "DELETE models/{name}/binding", "DELETE models/{name}"):
        await call(route, name=name)
    await call("PUT queries/{name}", SQL, name=name)
    await call("DELETE queries/{name}", name=name)
    await call("POST jobs/{id}/cancel", id=(await call("POST jobs", {"kind": "mine"}))["id"])


async def admit(call: Stopwatch, name: str) -> None:
    await call("POST projects", {"name": name, "hosts": ["db*"]})
    await call("PUT projects/{name}", {"hosts": ["web*"]}, name=name)
    await call("DELETE projects/{name}", name=name)
    await call("DELETE tokens/{id}", id=(await call("POST tokens", {"name": name}))["id"])
    await call("POST users", {"name": name})
    await call("PUT users/{name}", {"role": "operator", "projects": None}, name=name)
    key = (await call("POST users/{name}/link", name=name))["link"].partition("=")[2]
    await call("POST session/welcome", {"key": key, "password": PASSWORD})
    await call("POST session", {"name": name, "password": PASSWORD})
    await as_a_browser(call, name, "DELETE session")
    await as_a_browser(call, name, "PUT session/password", {"current": PASSWORD, "new": PASSWORD})
    await call("DELETE users/{name}", name=name)


async def as_a_browser(call: Stopwatch, user: str, route: str, body: object = None) -> None:
    api = call.api
    async with api.session.post(
        f"{api.url}/api/v1/session", json={"name": user, "password": PASSWORD}
    ) as got:
        secret = got.cookies[SESSION_COOKIE].value
    headers = {"Authorization": "", "Cookie": f"{SESSION_COOKIE}={secret}", CSRF_HEADER: csrf_token(secret)}
    await call.time(route, api.call(*route.split(), body, headers=headers))


async def wait_on_others(call: Stopwatch, scene: Scene) -> None:
    await call("POST recall")
    await call("GET backup")
    await call("POST audit", {"days": 1})

    async def command(name: str, *more: object) -> str:
        env = os.environ | {"KNOCKON_TOKEN": TOKEN, "KNOCKON_SERVER": scene.url}
        running = asyncio.to_thread(run_knockon, *name.split(), *more, env=env)
        return (await call.time(f"knockon {name}", running)).stdout

    (request,) = msgspec.json.decode(await command("request create", "mem", "--format", "json"))
    await command("request list")
    await command("request cancel", request["id"])
    await command("request recall")
    await command("user link", "ana", "--administrator", "--state", scene.folder / "state")


async def mine(call: Stopwatch, scene: Scene, rules: bytes) -> None:
    """A small file is mined, and the scene's rules stand in for its result, so that this has their size."""
    job = await call("POST jobs/upload?name=a.csv", b"time,host,event\n1798761600,db1,slow\n")
    await call.api.wait_until(f"jobs/{job['id']}", lambda job: job["finished"])
    (scene.folder / "state" / "jobs" / job["id"] / "rules.json").write_bytes(rules)
    for _ in range(ROUNDS):
        for part in ("", "/result", "/comparison"):
            await call(f"GET jobs/{{id}}{part}", id=job["id"])
        await call("POST jobs/{id}/apply", id=job["id"])


async def time_routes(fleet: Fleet) -> tuple[Stopwatch, Stopwatch]:
    """The times of an administrator and of a project's member."""
    async with webhook() as (receiver, _), aiohttp.ClientSession() as session:
        with busy_server(fleet, notify={"receivers": [receiver]}) as scene:
            api, rules = Api(session, scene.url), msgspec.json.encode(scene.rules)
            await api.call("PUT", "projects/databases", {"hosts": ["db*"]})
            token = await api.post("tokens", {"name": "dba", "role": "operator", "projects": ["databases"]})
            whole, member = Stopwatch(api), Stopwatch(replace(api, token=token["secret"]))
            for _ in range(10):
                await member.api.post("requests", {"attributes": ["cpu"]})
            for number in range(ROUNDS):
                await read(whole)
                await read(member)
                await watch(whole, f"round{number}")
                await change(whole, f"round{number}", rules)
                await admit(whole, f"round{number}")
            await wait_on_others(whole, scene)
            await mine(whole, scene, rules)
            needs_a_provider = {"GET /login/oidc", "GET /login/oidc/callback"}
            if (
                left_out := await routes_of(api)
                - needs_a_provider
                - {name.partition("?")[0] for name in whole.times}
            ):
                sys.exit(f"These routes are not timed: {', '.join(sorted(left_out))}")
            return whole, member


async def routes_of(api: Api) -> set[str]:
    paths = (await api.get("openapi.json"))["paths"]
    return {f"{method.upper()} {path.removeprefix('/api/v1/')}" for path in paths for method in paths[path]}


def events(count: int) -> bytes:
    now = time.time()
    rows = ((format_time(now - number / 1e4), f"host{number % 1000}") for number in range(count))
    return msgspec.json.encode([{"time": at, "host": host, "event": "slow"} for at, host in rows])


def alerts(count: int) -> bytes:
    firing = {"status": "firing", "startsAt": datetime.now(UTC)}
    labels = ({"alertname": "Slow", "instance": f"host{number}:9100"} for number in range(count))
    return msgspec.json.encode({"alerts": [firing | {"labels": each} for each in labels]})


def series(count: int) -> bytes:
    """One in ten is of a metric that a request names."""
    names = ((f"node_metric{number % 10}", f"host{number // 10}:9100") for number in range(count))
    return snappy(b"".join(written(metric, 1.0, instance=host, device="sda") for metric, host in names))


async def time_way_in(path: str, make: Callable[[int], bytes], count: int) -> tuple[object, ...]:
    """On a server of its own, which is not still scoring what another row sent."""
    with tempfile.TemporaryDirectory() as folder:
        async with serving_apart(Path(folder)) as (api, _):
            await api.post("requests", {"thresholds": [{"attribute": "node_metric0", "above": 5}]})
            await api.post("events", [event("first", "upload")])
            await api.wait_for_items("events")  # by when the server has finished starting
            call, route = Stopwatch(api), f"POST {path}"
            for body in [make(count) for _ in range(ROUNDS)]:
                await call(route, body)
    took = statistics.median(call.times[route])
    return route, count, took, 1000 * count / took, call.worst_wait[route]


def rows_of(whole: Stopwatch, member: Stopwatch) -> Iterator[tuple[object, ...]]:
    """The slowest first. The quick ones share the last row, which has the worst of each column."""

    def row(names: list[str], label: str) -> tuple[object, ...]:
        medians = (max(filter(None, map(each.median, names)), default="") for each in (whole, member))
        return label, *medians, max(each.worst_wait[name] for each in (whole, member) for name in names)

    slowest = {name: max(whole.median(name), member.median(name)) for name in whole.times}
    quick = [name for name, took in slowest.items() if took < QUICK_MS]
    for name in sorted(slowest.keys() - quick, key=slowest.__getitem__, reverse=True):
        yield row([name], name)
    if quick:
        yield row(quick, f"each of the other {len(quick)}, at most")


def ways_in(folder: str) -> Iterator[tuple[object, ...]]:
    ways = [("events", events, count) for count in (1, 1000, 100_000)]
    ways += [("alertmanager", alerts, count) for count in (1, 1000)]
    ways += [("write", series, count) for count in (2000, 20_000)]
    return (asyncio.run(time_way_in(*way)) for way in ways)


def small(folder: str) -> Iterator[tuple[object, ...]]:
    return rows_of(*asyncio.run(time_routes(SMALL)))


def large(folder: str) -> Iterator[tuple[object, ...]]:
    return rows_of(*asyncio.run(time_routes(LARGE)))


def main() -> None:
    wait = "worst wait of others, ms"
    routes = ("route", "ms", "for a project, ms", wait)
    run_parts(
        {
            ways_in: ("One request at a time", ("route", "records", "ms", "records a second", wait)),
            small: ("Routes, with 100 hosts, a million events and 500 rules", routes),
            large: ("Routes, with 1,000 hosts, 10 million events and 5,000 rules", routes),
        }
    )


if __name__ == "__main__":
    main()
