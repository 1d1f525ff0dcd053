"""How soon each page is usable in Chromium, with 1,000 hosts, 10 million events and 5,000 rules."""

import asyncio
import multiprocessing
import shutil
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from multiprocessing.connection import Connection
from pathlib import Path

import pyarrow.compute as pc
from msgspec import structs
from playwright.sync_api import Page, sync_playwright

from benchmarks._busy_server import between, catch_up, fill_store, keep_busy
from benchmarks._harness import print_table
from knockon.core.rules import Lag, LagHistogram, Lifetime, RuleSet
from knockon.miner.report import write_report
from knockon.miner.simulate import Fleet, simulate
from knockon.server.run import run_server
from knockon.server.settings import ServerSettings
from knockon.store import Store

DAYS, ATTRIBUTES, LOADS = 14, 24, 5
FLEET = Fleet(hosts=1000, kinds=16, days=DAYS + 0.02, rules=5000, rate_per_day=20, seed=11)
TOKEN = "benchmark"


def main() -> None:
    with busy_server() as (url, title, folder):
        header = ("page", "first load, s", "median of the next, s", "of which the server, s", "target, s")
        print_table(title, header, time_pages(url, folder / "report.html"))


@contextmanager
def busy_server() -> Iterator[tuple[str, str, Path]]:
    """The server in a process of its own: its URL, a title that says what it holds, and its folder."""
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = multiprocessing.Pipe()
        server = multiprocessing.get_context("spawn").Process(target=serve, args=(Path(folder), theirs))
        server.start()
        theirs.close()
        try:
            url, title = ours.recv()
            yield url, title, Path(folder)
        finally:
            server.kill()
            server.join()


def time_pages(url: str, report: Path) -> Iterator[tuple[str, float, float, float, int]]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        page = browser.new_page(base_url=url, extra_http_headers={"Authorization": f"Bearer {TOKEN}"})
        page.goto("/login")  # as a user does; it also gets the browser's own start out of the way

        def first(resource: str) -> str:
            return str(page.request.get(f"/api/v1/{resource}").json()["items"][0]["id"])

        pages = {
            "Now": "/",
            "an incident": f"/incidents/{first('incidents')}",
            "History": "/incidents",
            "Fleet": "/fleet",
            "a host, last hour": "/hosts/db7",
            "a host, last week": "/hosts/db8?since=7d",
            "Rules": "/rules",
            "Rules, searched": "/rules?q=db1",
            "Rules, graph": "/rules?view=graph",
            "a rule": f"/rules/{first('rules')}",
            **{name: f"/{name.lower()}" for name in ("Requests", "Jobs", "Models", "Receivers", "Explore")},
            "the HTML report": report.as_uri(),
        }
        for name, path in pages.items():
            cold, *warm = (load(page, path) for _ in range(LOADS))
            yield name, cold[0], *map(statistics.median, zip(*warm, strict=True)), 1
        browser.close()


def load(page: Page, path: str) -> tuple[float, float]:
    """Seconds until scripts have run and a frame is drawn, and how many of them the server took."""
    response = page.goto(path)
    assert response and response.ok, path
    drawn = """async () => {
        await new Promise(done => requestAnimationFrame(() => setTimeout(done)));
        const [{ requestStart, responseStart }] = performance.getEntriesByType("navigation");
        return [performance.now() / 1000, (responseStart - requestStart) / 1000];
    }"""
    usable, server = page.evaluate(drawn)
    return float(usable), float(server)


def serve(folder: Path, parent: Connection) -> None:
    start = time.time() - DAYS * 86400
    simulation = simulate(structs.replace(FLEET, start=start))
    hosts, rules = pc.unique(simulation.events["host"]).to_pylist(), as_if_mined(simulation.truth, start)
    fill_store(Store(str(folder / "store"), create=True), simulation.events, hosts, ATTRIBUTES)
    write_report(rules, folder / "report.html")
    title = f"{len(hosts):,} hosts, {len(simulation.events):,} events, {len(rules.rules):,} rules"
    events = between(simulation.events, time.time() - 86400, time.time() + 86400)
    settings = ServerSettings(
        store=str(folder / "store"), state=folder / "state", listen="127.0.0.1:0", mqtt_port=0
    )

    async def run() -> None:
        async with run_server(settings, TOKEN) as node:
            await catch_up(node, events, rules)
            await node.pipeline.checkpoint()
            parent.send((node.url, f"Pages: {title}, {len(node.scorer.open_alerts()):,} open alerts"))
            await keep_busy(node, events, hosts)

    asyncio.run(run())


def as_if_mined(truth: RuleSet, start: float) -> RuleSet:
    """The planted rules, with all that a page draws for a mined one."""
    measured = {
        "count": 410,
        "episodes": 500,
        "lag_s": Lag(20, 45, 110),
        "lag_histogram": LagHistogram(
            [0, *(2.0**power for power in range(10))], [1, 1, 2, 5, 30, 90, 170, 90, 20, 1]
        ),
        "lifetime": Lifetime(datetime.fromtimestamp(start, UTC), datetime.now(UTC)),
    }
    return structs.replace(truth, rules=[structs.replace(rule, **measured) for rule in truth.rules])


if __name__ == "__main__":
    main()
