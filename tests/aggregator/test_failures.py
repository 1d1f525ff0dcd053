"""Whatever is killed or fills up, each accepted event is stored exactly once."""

import random
import resource
import subprocess
import threading
import time
from collections import Counter
from contextlib import contextmanager
from itertools import count

import pytest

from knockon.agent.emit import emit
from knockon.core.wire import Occurrence
from knockon.store import Store
from testbed.daemons import eventually, stored_records
from testbed.fleet import Fleet, fetch
from testbed.support import program, run_knockon, wait_for
from tests.aggregator.support import open_site

QUICK_AGENT = """
interval = "200ms"
send_every = "200ms"
heartbeat = "1s"
collectors = ["memory"]
default_thresholds = false
"""


@pytest.fixture
def fleet(tmp_path):
    with Fleet(tmp_path) as fleet:
        yield fleet


@contextmanager
def steady_events(state):
    """Yields the names of those accepted so far."""
    accepted, stop = [], threading.Event()

    def emit_until_stopped():
        for number in count():
            emit(state, [Occurrence(time.time(), f"event {number}", "info", time.time() + 600)])
            accepted.append(f"event {number}")
            if stop.wait(0.1):
                return

    thread = threading.Thread(target=emit_until_stopped)
    thread.start()
    try:
        yield accepted
    finally:
        stop.set()
        thread.join()


def fill_disk(pid, full=True):
    """With a file size limit of 0, every write to a file fails, and it takes no privilege to set."""
    unlimited = resource.RLIM_INFINITY
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (0 if full else unlimited, unlimited))


@contextmanager
def full_disk(daemon):
    fill_disk(daemon.process.pid)
    yield
    fill_disk(daemon.process.pid, full=False)


def assert_stored_once(store, names_by_host):
    expected = Counter((host, name) for host, names in names_by_host.items() for name in names)
    wait_for(lambda: time.sleep(0.3) or stored_records(store).keys() >= expected.keys(), seconds=120)
    assert stored_records(store) == expected
    assert set(stored_records(store, "samples", ["host", "time"]).values()) == {1}


def wait_until_events_flow(site):
    so_far = site.metric("events_total") or 0
    wait_for(lambda: (site.metric("events_total") or 0) > so_far, seconds=120)


def test_two_sites_lose_and_repeat_nothing_through_kills_a_full_disk_and_an_unreachable_store(fleet):
    chance, server, quick = random.Random(1), fleet.super_node(), 'upload_every = "1s"'
    east, west = fleet.site("east", "embedded", quick), fleet.site("west", "mosquitto", quick)
    agents = [
        fleet.knockon("agent", host, "--host", host, "--broker", site.broker_url, config=QUICK_AGENT)
        for host, site in (("east1", east), ("west1", west))
    ]
    threshold = {"attribute": "mem", "above": 0, "event": "asked for", "severity": "warning"}
    wait_for(lambda: fleet.api("requests", {"thresholds": [threshold], "interval": "1s"}), 120)

    with steady_events(fleet.folder / "east1") as east1, steady_events(fleet.folder / "west1") as west1:
        victims = [(east, agents[0]), (east, east.admin), (east, server)]
        victims += [(west, agents[1]), (west, west.admin), (west, west.mosquitto)]
        for site, victim in chance.sample(victims, len(victims)):
            wait_until_events_flow(site)
            time.sleep(chance.uniform(0, 0.4))
            victim.kill()
            victim.start()

        wait_for(lambda: east.metric("linked") and west.metric("linked") and fleet.api("sites"), seconds=120)
        with full_disk(east.admin):
            wait_for(lambda: east.metric("accepting") == 0)
            assert fetch(f"{east.url}/healthz") is None
        wait_until_events_flow(east)

        wait_for(lambda: west.metric("upload_lag_seconds") < 3)
        failures = west.metric("upload_failures_total")
        marker = fleet.store / "knockon.json"  # Without it, the folder is a mount point with nothing on it.
        marker.rename(fleet.folder / "away")
        wait_for(lambda: west.metric("upload_failures_total") > failures)
        wait_until_events_flow(west)
        (fleet.folder / "away").rename(marker)

    assert_stored_once(fleet.store, {"east1": [*east1, "asked for"], "west1": [*west1, "asked for"]})
    assert Store(fleet.store).sites() == {"east1": "east", "west1": "west"}
    metrics = fetch(f"{east.url}/metrics")
    subprocess.run([program("promtool"), "check", "metrics"], input=metrics, text=True, check=True)
    for daemon in (*agents, east.admin, west.admin):
        assert (daemon.stop(), "Traceback" in daemon.log.read_text()) == (0, False)
    assert server.stop() == 0


async def test_a_host_whose_disk_is_full_still_reports_and_emit_refuses(fleet):
    (gauge := fleet.folder / "gauge").write_text("0")
    config = f"""{QUICK_AGENT}
        file = [{{name = "disk", path = "{gauge}"}}]
        threshold = [{{attribute = "disk", above = 99, event = "disk full"}}]"""
    async with open_site(fleet.folder) as site:
        agent = fleet.knockon(
            "agent", "db1", "--host", "db1", "--broker", site.node.broker_url, config=config
        )
        await eventually(lambda: site.samples)
        with full_disk(agent):
            emit(fleet.folder / "db1", [Occurrence(1, "accepted")])
            gauge.write_text("100")
            await eventually(lambda: site.events)
            refusal = run_knockon(
                "emit", "refused", "--state", fleet.folder / "db1", status=1, preexec_fn=lambda: fill_disk(0)
            )
            assert "nothing was accepted" in refusal.stderr
        await eventually(lambda: len(site.events) == 2)
    assert_stored_once(fleet.store, {"db1": ["accepted", "disk full"]})
