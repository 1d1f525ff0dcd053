import re
import subprocess
import time
import urllib.request
from contextlib import suppress

import pytest

import knockon
from knockon.core.errors import InputError, KnockonError
from knockon.core.events import Event
from knockon.reading import read_events
from knockon.sources.options import ReadOptions
from knockon.sources.prometheus.samples import read_samples
from knockon.sources.shapes import iter_events
from testbed.prometheus import answering
from testbed.support import call_knockon, free_port, program, wait_for

START = time.time() // 3600 * 3600 - 3 * 86400


def fired(after, host, name, severity, lasted):
    labels = {"instance": f"{host}:9100", "severity": severity, "team": "ops"}
    start = START + after
    return Event(start, host, name, severity, start + lasted, onset=start - 60, labels=labels)


# Evaluated each minute. The long one alone has more samples than this server loads for a query.
HISTORY = [
    fired(0, "db1", "DiskFull", "critical", 600 * 60),
    fired(120, "web1", "Http5xx", "warning", 60),
    fired(300, "web1", "Http5xx", "warning", 300),
    fired(40 * 3600, "web2", "Http5xx", "warning", 120),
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


def test_other_labels_can_name_the_host(prometheus):
    assert {event.host for event in alerts(prometheus, until="1h", columns={"host": "team"})} == {"ops"}


def test_an_alert_that_still_fires_has_no_end(prometheus):
    found = wait_for(lambda: [event for event in alerts(prometheus, since="1h") if event.end is None])
    assert (found[0].host, found[0].event) == ("fleet", "Watchdog")


def test_importing_the_history_twice_adds_nothing(prometheus, tmp_path):
    command = ("import", prometheus, "--store", tmp_path, "--until", "1h")
    assert "Imported 4 events" in call_knockon(*command).stdout
    assert "Imported 0 events" in call_knockon(*command).stdout


def test_the_miner_takes_the_url(prometheus):
    assert knockon.mine(prometheus, until="1h").history.events == len(HISTORY)


def test_a_query_gives_samples_named_as_remote_write_names_them(prometheus):
    queries = ['ALERTS{alertstate="firing",instance="web1:9100"}', 'count by (instance) (ALERTS{team="ops"})']
    table = read_samples(prometheus, queries, START + 120, START + 180, 60)
    assert table.drop_columns("time").to_pydict() == {
        "host": ["db1", "web1"] * 2,
        "alerts_http5xx_firing_warning_ops": [None, 1] * 2,
        "count_by_instance_alerts_team_ops": [2, 2] * 2,
    }


def test_a_wrong_address_is_named_without_its_password(prometheus):
    with pytest.raises(InputError, match="answered 404") as refusal:
        read_events(prometheus.replace("//", "//ops:secret@") + "/elsewhere")
    assert "secret" not in str(refusal.value)
    with pytest.raises(KnockonError, match="cannot reach Prometheus"):
        read_events(f"http://127.0.0.1:{free_port()}")


def made_up(*series, rules=None, external=None, **more):
    """A server whose history is these pairs of labels and samples."""

    def query(question):
        end = float(question["time"])
        start = end - int(re.search(r"\[(\d+)ms", question["query"])[1]) / 1000
        found = [
            {
                "metric": labels,
                "values": [[START + at, str(value)] for at, value in points if start <= START + at <= end],
            }
            for labels, points in series
        ]
        return {"data": {"result": [each for each in found if each["values"]]}, **more}

    answers = {"query": query}
    if rules:
        groups = [{"interval": interval, "rules": [{"name": name}]} for name, interval in rules.items()]
        answers["rules"] = lambda _: {"data": {"groups": groups}}
    if external:
        answers["status/config"] = lambda _: {"data": {"yaml": f"global:\n  external_labels: {external}"}}
    return answering(answers)


def state(name, moments, alertstate="firing", **labels):
    return {"__name__": "ALERTS", "alertname": name, "alertstate": alertstate, **labels}, [
        (at, 1) for at in moments
    ]


def spans(server):
    with server as (url, _):
        found = alerts(url, since=START, until=START + 86400)
    return [(each.event, each.began - START, each.time - START, each.end - START) for each in found]


def test_an_alert_evaluated_every_ten_minutes_is_one_event_beside_one_evaluated_every_minute():
    slow, quick = state("Slow", range(600, 3600, 600)), state("Quick", [60, 120, 720, 1320, 1920])
    assert spans(made_up(slow, state("Slow", [0], "pending"), quick)) == [
        ("Quick", 60, 60, 180),
        ("Slow", 0, 600, 3600),
        *(("Quick", at, at, at + 60) for at in (720, 1320, 1920)),
    ]


def test_a_rules_stated_interval_tells_brief_alerts_from_a_slow_one():
    series = [state(name, [0, 7200, 14400]) for name in ("Brief", "Slow")]
    found = spans(made_up(*series, rules={"Brief": 30, "Slow": 7200}))
    assert [(name, end - start) for name, _, start, end in found] == [
        ("Brief", 30),
        ("Slow", 21600),
        *[("Brief", 30)] * 2,
    ]


def test_the_onset_outlasts_a_restart_of_prometheus_which_does_not_cut_the_alert():
    moments = [*range(0, 300, 60), *range(600, 900, 60)]
    since = {"__name__": "ALERTS_FOR_STATE", "alertname": "Full"}, [(at, START - 86400) for at in moments]
    assert spans(made_up(state("Full", moments), since)) == [("Full", -86400, 0, 900)]


def test_replicas_are_one_alert_and_external_labels_are_added_as_they_are_when_it_is_sent():
    pair = [state("Full", range(at, 300, 60), replica=name) for name, at in (("a", 0), ("b", 20))]
    with made_up(*pair, external="{env: prod}") as (url, _):
        (event,) = alerts(url, since=START, until=START + 3600)
    assert (event.time, event.end, event.labels) == (START, START + 320, {"env": "prod"})


@pytest.mark.parametrize("sign", [{"warnings": ["store gateway is down"]}, {"isPartial": True}])
def test_a_partial_answer_is_an_error_and_not_a_quiet_period(sign):
    with pytest.raises(KnockonError, match="partial answer"):
        spans(made_up(**sign))


def test_the_tenant_is_sent_with_every_question(monkeypatch):
    monkeypatch.setenv("KNOCKON_PROMETHEUS_TENANT", "pay")
    with made_up() as (url, headers):
        alerts(url, since=START, until=START + 60)
    assert {each["X-Scope-OrgID"] for each in headers} == {"pay"}


def test_a_query_that_gives_no_series_is_an_error(prometheus):
    with pytest.raises(InputError, match="'node_lod1' gives no series"):
        read_samples(prometheus, ["node_lod1"], START, START + 600, 60)
