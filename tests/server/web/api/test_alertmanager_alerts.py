import asyncio
import shutil
import time

import pytest

from knockon.aggregator.journal import Journal
from knockon.core.times import format_time
from knockon.database import DatabaseError
from knockon.server import alert_intake
from knockon.sources.shapes import iter_events
from knockon.store import Store
from testbed.prometheus import answering
from testbed.server import eventually, serving
from testbed.support import ROOT

ALERTS = "/api/v2/alerts"
START = round(time.time())


def alert(ends_in=3600, **labels):
    labels = {"alertname": "DiskFull", "instance": "db1:9100", "severity": "critical"} | labels
    return {"labels": labels, "startsAt": format_time(START), "endsAt": format_time(time.time() + ends_in)}


def stored(folder):
    return list(iter_events(Store(folder / "store").events()))


async def test_resolving_staging_leaves_prod_firing_across_a_restart(tmp_path):
    async with serving(tmp_path) as api:
        await api.post(ALERTS, [alert(env="staging"), alert(env="prod")])
    async with serving(tmp_path) as api:
        await api.post(ALERTS, [alert(env="prod"), alert(0, env="staging")])
        (firing,) = await api.wait_until(ALERTS, lambda alerts: len(alerts) == 1)
        assert firing["labels"] == alert(env="prod")["labels"]
        (group,) = await api.get(f"{ALERTS}/groups")
        incident = await api.get(f"incidents/{group['labels']['incident']}")
        assert [each["labels"]["env"] for each in incident["events"] if each["active"]] == ["prod"]
    assert {(each.labels["env"], each.end is None) for each in stored(tmp_path)} == {
        ("prod", True),
        ("staging", False),
    }


async def test_grafanas_webhook_is_taken_and_other_labels_can_name_the_host_and_the_event(tmp_path):
    firing = {
        "status": "firing",
        "labels": {"alertname": "Ping fails", "check": "ping", "machine": "db1", "grafana_folder": "Ops"},
        "annotations": {"summary": "No answer"},
        "startsAt": "2027-01-02T05:04:05.123456789+02:00",
        "endsAt": "0001-01-01T00:00:00Z",
        "generatorURL": "https://grafana.example/alerting/1/view",
        "values": {"B": 1},
    }
    async with serving(tmp_path, prometheus={"host_label": "machine", "event_label": "check"}) as api:
        message = {"version": "1", "orgId": 1, "state": "alerting", "alerts": [firing]}
        assert [(await api.post("alertmanager", message))["new"] for _ in range(2)] == [1, 0]
    (event,) = stored(tmp_path)
    assert (event.host, event.event, event.labels) == ("db1", "ping", firing["labels"])
    assert event.annotations == {"summary": "No answer", "source_url": firing["generatorURL"]}


async def test_a_bad_alert_is_refused_and_shown_and_costs_no_other(tmp_path):
    async with serving(tmp_path) as api:
        detail = await api.refused(400, "POST", ALERTS, [{"labels": {}}, alert()])
        assert detail == "an alert has no labels; 1 of 2 alerts were taken"
        assert len(await api.get(ALERTS)) == 1
        assert "no labels" in api.node.problems()[0]


async def test_a_member_neither_sends_resolves_nor_sees_the_alerts_of_others(tmp_path):
    async with serving(tmp_path) as api:
        await api.post(ALERTS, [alert(team="data")])
        member = api.member(matchers=["team=pay"])
        await member.refused(403, "POST", ALERTS, [alert(0, team="data"), alert(team="pay")])
        assert [each["labels"]["team"] for each in await member.get(ALERTS)] == ["pay"]
        assert "data" not in str(await member.get(f"{ALERTS}/groups"))
        assert len(await api.get(ALERTS)) == 2


async def test_an_alert_is_not_acknowledged_until_the_journal_has_it(tmp_path, monkeypatch):
    def fail(*arguments):
        raise DatabaseError("the disk is full")

    async with serving(tmp_path) as api:
        with monkeypatch.context() as broken:
            broken.setattr(Journal, "log_firing", fail)
            for _ in range(2):
                await api.refused(503, "POST", ALERTS, [alert()])
        await api.post(ALERTS, [alert()])
        await api.wait_for_items("incidents")


async def test_the_log_of_firing_alerts_is_rewritten_before_it_grows_long(tmp_path, monkeypatch):
    monkeypatch.setattr(alert_intake, "_SMALL_LOG", 0)
    async with serving(tmp_path) as api:
        for hours in range(1, 20):
            await api.post(ALERTS, [alert(hours * 3600)])
        assert len(await api.node.admin.firing_log()) <= 3
    async with serving(tmp_path) as api:
        (firing,) = await api.get(ALERTS)
        assert firing["endsAt"] > format_time(time.time() + 18 * 3600)


@pytest.mark.parametrize(("env", "onset"), [("prod", START - 900), ("staging", None)], ids=["own", "other"])
async def test_the_onset_is_asked_of_the_configured_prometheus_for_its_own_alerts(tmp_path, env, onset):
    listed = {"labels": alert()["labels"], "state": "firing", "activeAt": format_time(START - 900)}
    answers = {
        "alerts": lambda _: {"data": {"alerts": [listed]}},
        "status/config": lambda _: {"data": {"yaml": "global: {external_labels: {env: prod}}"}},
    }
    with answering(answers) as (url, headers):
        async with serving(tmp_path, prometheus={"url": url, "tenant": "pay"}) as api:
            await api.post(ALERTS, [alert(env=env)])
    assert [each.onset for each in stored(tmp_path)] == [onset]
    assert {each["X-Scope-OrgID"] for each in headers} == {"pay"}


async def test_a_prometheus_that_hangs_is_a_problem_but_holds_up_no_page(tmp_path, monkeypatch):
    monkeypatch.setattr(alert_intake, "ONSET_WAIT_S", 0.05)
    connections = []
    async with await asyncio.start_server(
        lambda _, writer: connections.append(writer), "127.0.0.1", 0
    ) as mute:
        url = f"http://127.0.0.1:{mute.sockets[0].getsockname()[1]}"
        async with serving(tmp_path, prometheus={"url": url}) as api:
            await api.post(ALERTS, [alert()])
            await api.wait_for_items("incidents")
            assert "lack their onsets" in api.node.problems()[0]
            (await eventually(lambda: connections))[0].close()


async def test_an_alert_that_is_resent_after_its_incident_was_resolved_by_hand_opens_another(tmp_path):
    async with serving(tmp_path) as api:
        await api.post(ALERTS, [alert()])
        (first,) = await api.wait_for_items("incidents")
        await api.post(f"incidents/{first['id']}/resolve")
        await api.post(ALERTS, [alert()])
        await api.wait_for_items("incidents", 2)
    assert len(stored(tmp_path)) == 1


async def test_a_journal_of_version_2_opens_with_the_alerts_that_were_firing(tmp_path):
    shutil.copytree(ROOT / "tests/formats/journal-v2", tmp_path / "state/admin")
    async with serving(tmp_path, database=None) as api:
        (firing,) = await api.get(ALERTS)
        assert (firing["labels"]["env"], firing["endsAt"]) == ("prod", "2100-01-01T00:00:00Z")
        assert (await api.post("events", [{"time": 2, "host": "web1", "event": "submitted"}]))["new"] == 0
    assert {each.labels.get("env") for each in stored(tmp_path)} == {"prod", "staging", None}


async def test_an_alert_shows_its_latest_annotations_and_they_cost_no_write(tmp_path):
    def summaries(page):
        return [each["cause"]["annotations"]["summary"] for each in page["items"]]

    async with serving(tmp_path) as api:
        await api.post(ALERTS, [alert() | {"annotations": {"summary": full}} for full in ("91%", "95%")])
        await api.wait_until("incidents", lambda page: summaries(page) == ["95%"])
        log = await api.node.admin.firing_log()
        await api.post(ALERTS, [alert(3601) | {"annotations": {"summary": "99%"}}])
        assert summaries(await api.get("incidents")) == ["99%"]
        assert (await api.get(ALERTS))[0]["annotations"] == {"summary": "99%"}
        assert await api.node.admin.firing_log() == log
    async with serving(tmp_path) as api:
        await api.post(ALERTS, [alert() | {"annotations": {"summary": "95%"}}])
        assert summaries(await api.get("incidents")) == ["95%"]
