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
from testbed.daemons import stored_records
from testbed.fleet import Fleet, fetch
from testbed.support import KNOCKON, wait_for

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
            if stop.wait(0.05):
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


def assert_stored_once(fleet, names):
    expected = Counter(("db1", name) for name in names)
    wait_for(lambda: time.sleep(0.3) or stored_records(fleet.store).keys() >= expected.keys(), seconds=120)
    assert stored_records(fleet.store) == expected
    assert set(stored_records(fleet.store, "samples", ["time"]).values()) == {1}


@pytest.mark.parametrize("broker", ["embedded", "mosquitto"])
def test_kills_at_random_moments_an_unreachable_store_and_full_disks_lose_and_repeat_nothing(fleet, broker):
    chance = random.Random(broker)
    server, site = fleet.super_node(), fleet.site("site", broker, config='upload_every = "500ms"')
    agent = fleet.knockon("agent", "db1", "--host", "db1", "--broker", site.broker_url, config=QUICK_AGENT)

    def wait_until_events_flow():
        so_far = site.metric("events_total") or 0
        wait_for(lambda: (site.metric("events_total") or 0) > so_far, seconds=120)

    with steady_events(fleet.folder / "db1") as accepted:
        victims = [agent, site.admin, server, *filter(None, [site.mosquitto])]
        for victim in chance.sample(victims, len(victims)):
            wait_until_events_flow()
            time.sleep(chance.uniform(0, 0.6))
            victim.kill()
            victim.start()

        wait_for(lambda: site.metric("linked") and fleet.api("sites"), seconds=120)
        with full_disk(site.admin):
            wait_for(lambda: site.metric("accepting") == 0)
            assert fetch(f"{site.url}/healthz") is None
        wait_until_events_flow()

        wait_for(lambda: site.metric("upload_lag_seconds") < 2)
        failures = site.metric("upload_failures_total")
        marker = fleet.store / "knockon.json"  # Without it, the folder is a mount point with nothing on it.
        marker.rename(fleet.folder / "away")
        wait_for(lambda: site.metric("upload_failures_total") > failures)
        wait_until_events_flow()
        (fleet.folder / "away").rename(marker)

    assert_stored_once(fleet, accepted)
    assert [agent.stop(), site.admin.stop(), server.stop()] == [0, 0, 0]
    assert "Traceback" not in agent.log.read_text() + site.admin.log.read_text()


def test_a_host_whose_disk_is_full_still_reports_and_emit_refuses(fleet):
    (gauge := fleet.folder / "gauge").write_text("0")
    config = f"""{QUICK_AGENT}
        file = [{{name = "disk", path = "{gauge}"}}]
        threshold = [{{attribute = "disk", above = 99, event = "disk full"}}]"""
    site = fleet.site("site", "embedded", config='upload_every = "500ms"')
    agent = fleet.knockon("agent", "db1", "--host", "db1", "--broker", site.broker_url, config=config)
    wait_for(lambda: site.metric("samples_total"), seconds=120)
    with full_disk(agent):
        emit(fleet.folder / "db1", [Occurrence(1, "accepted")])
        gauge.write_text("100")
        wait_for(lambda: site.metric("events_total"))
        command = [*KNOCKON, "emit", "refused", "--state", fleet.folder / "db1"]
        refusal = subprocess.run(command, capture_output=True, text=True, preexec_fn=lambda: fill_disk(0))
        assert (refusal.returncode, "nothing was accepted" in refusal.stderr) == (1, True)
    assert_stored_once(fleet, ["accepted", "disk full"])
