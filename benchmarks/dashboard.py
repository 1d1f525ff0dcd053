"""How soon each page is usable in Chromium, with 1,000 hosts, 10 million events and 5,000 rules."""

import statistics
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import Page

from benchmarks._busy_server import LARGE, busy_server
from benchmarks._harness import print_table
from knockon.render.report import write_report
from testbed.browser import chromium
from testbed.server import TOKEN

LOADS = 3


def main() -> None:
    with busy_server(LARGE) as scene:
        write_report(scene.rules, report := scene.folder / "report.html")
        header = ("page", "first load, s", "median of the next, s", "of which the server, s", "target, s")
        print_table(f"Pages: {scene.holds}", header, time_pages(scene.url, report))


def time_pages(url: str, report: Path) -> Iterator[tuple[str, float, float, float, int]]:
    with chromium() as browser:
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
            **{
                name: f"/{name.lower()}"
                for name in ("Silences", "Requests", "Jobs", "Models", "Receivers", "Explore")
            },
            "the HTML report": report.as_uri(),
        }
        for name, path in pages.items():
            cold, *warm = (load(page, path) for _ in range(LOADS))
            yield name, cold[0], *map(statistics.median, zip(*warm, strict=True)), 1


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


if __name__ == "__main__":
    main()
