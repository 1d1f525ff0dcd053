import subprocess
import time
import urllib.request
from contextlib import suppress

import pytest

import knockon
from knockon.core.errors import InputError, KnockonError
from knockon.core.events import Event
from knockon.sources.options import ReadOptions
from knockon.sources.shapes import iter_events
from knockon.store import read_events
from tests.support import free_port, program, run_knockon, wait_for

START = time.time() // 3600 * 3600 - 3 * 86400
# Evaluated each minute. The long one alone has more samples than this server loads for a query.
HISTORY = [
    Event(START, "db1", "DiskFull", "critical", START + 600 * 60),
    Event(START + 120, "web1", "Http5xx", "warning", START + 180),
    Event(START + 300, "web1", "Http5xx", "warning", START + 600),
    Event(START + 40 * 3600, "web2", "Http5xx", "warning", START + 40 * 3600 + 120),
]
LIVE_RULE = "groups: [{name: live, interval: 1s, rules: [{alert: Watchdog, expr: vector(1)}]}]"


def exposition():
    for state, lead in (("firing", 0), ("pending", 60)):
        for event in HISTORY:
            labels = f'alertname="{event.event}",alertstate="{state}",instance="{event.host}:9100"'
            for moment in range(int(event.time - lead), int(event.time if lead else event.end), 60):
                yield f'ALERTS{{{labels},severity="{event.severity}",team="ops"}} 1 {moment}\n'
    yield "# EOF\n"


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    folder, address = tmp_path_factory.mktemp("prometheus"), f"127.0.0.1:{free_port()}"
    (folder / "history").write_text("".join(exposition()))
    (folder / "rules.yml").write_text(LIVE_RULE)
    (folder / "prometheus.yml").write_text("rule_files: [rules.yml]")
    backfill = [program("promtool"), "tsdb", "create-blocks-from", "openmetrics", "-q", "history", "data"]
    subprocess.run(backfill, cwd=folder, check=True)
    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--query.max-samples=100"]
    command = [program("prometheus"), *options, f"--web.listen-address={address}"]

    def ready():
        with suppress(OSError):
            return urllib.request.urlopen(f"http://{address}/-/ready").status == 200

    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as server:
        try:
            wait_for(ready)
            yield f"http://{address}"
        finally:
            server.kill()


def alerts(url, **options):
    return list(iter_events(read_events(url, ReadOptions(**options))))


def test_the_whole_history_is_read_exactly_though_no_query_can_hold_it(prometheus):
    assert alerts(prometheus, until="1h") == HISTORY


def test_an_alert_that_was_firing_already_does_not_start_at_since(prometheus):
    assert alerts(f"{prometheus}/graph", since=START + 200, until="1h") == HISTORY[2:]


def test_where_a_range_ends_does_not_join_two_alerts(prometheus):
    # Reading starts ten minutes early, so the first hour ends just after web1's second alert begins.
    assert alerts(prometheus, since=START + 330 - 3000, until="1h") == HISTORY


def test_other_labels_can_name_the_host(prometheus):
    assert {event.host for event in alerts(prometheus, until="1h", columns={"host": "team"})} == {"ops"}


def test_an_alert_that_still_fires_has_no_end(prometheus):
    found = wait_for(lambda: [event for event in alerts(prometheus, since="1h") if event.end is None])
    assert (found[0].host, found[0].event) == ("fleet", "Watchdog")


def test_importing_the_history_twice_adds_nothing(prometheus, tmp_path):
    command = ("import", prometheus, "--store", tmp_path, "--until", "1h")
    assert "Imported 4 events" in run_knockon(*command).stdout
    assert "Imported 0 events" in run_knockon(*command).stdout


def test_the_miner_takes_the_url(prometheus):
    assert knockon.mine(prometheus, until="1h").history.events == len(HISTORY)


def test_a_wrong_address_is_named_without_its_password(prometheus):
    with pytest.raises(InputError, match="answered 404") as refusal:
        read_events(prometheus.replace("//", "//ops:secret@") + "/elsewhere")
    assert "secret" not in str(refusal.value)
    with pytest.raises(KnockonError, match="cannot reach Prometheus"):
        read_events(f"http://127.0.0.1:{free_port()}")
