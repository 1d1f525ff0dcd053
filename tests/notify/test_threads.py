"""What is queued and when, with no network and a clock that the test moves."""

import shutil
import sqlite3

import pytest
from msgspec.structs import replace

from knockon.core.errors import InputError
from knockon.core.events import Event
from knockon.notify import Notifier, Silence
from tests.notify.servers import ROUTING_KEY, SECRET, absence, incident, settings, warning
from tests.support import ROOT

PAGER = {"type": "pagerduty", "name": "pager", "url": "http://127.0.0.1:9", "routing_key": ROUTING_KEY}
HOOK = {"type": "webhook", "name": "hook", "url": "http://127.0.0.1:9", "secret": SECRET}
CHAT = {"type": "slack", "name": "chat", "url": "http://127.0.0.1:9"}


class Desk:
    def __init__(self, folder, *receivers, **table):
        self._open = lambda: Notifier(settings(*receivers or [PAGER], **table), folder / "outbox.db")
        self.notifier, self.now = self._open(), 0

    def until(self, second):
        while self.now < second:
            self.now = min(self.now + 5, second)
            self.notifier.release(self.now)
        return self

    def at(self, second, *alerts):
        self.until(second).notifier.submit(alerts, second)
        self.notifier.release(second)
        return self

    def restart(self, down_s=0):
        self.notifier.close()
        self.notifier, self.now = self._open(), self.now + down_s
        return self

    def told(self, receiver=None):
        return [
            (each.created, each.title) for each in reversed(self.notifier.deliveries(99_999, 0, receiver))
        ]


def grown(alert, name, severity=None):
    event = Event(alert.time + len(alert.events), *name.split(), severity or alert.severity)
    return replace(alert, events=[*alert.events, event], severity=event.severity)


def resolved(alert, **fields):
    return replace(alert, resolved_at=1.0, **fields)


def test_an_incident_is_one_thread_that_opens_after_the_grouping_wait(tmp_path):
    first = incident("db1 io_wait")
    second = grown(first, "web3 http_5xx")
    third = grown(second, "web4 http_5xx")
    desk = Desk(tmp_path).at(0, first).at(10, second).at(100, third)
    desk.at(400, replace(third, acknowledged_by="ops")).at(500, resolved(third))
    assert desk.told() == [
        (30, "[Critical] db1 io_wait, then web3 http_5xx"),
        (330, "[Updated] db1 io_wait, then web3 http_5xx and 1 more"),
        (400, "[Acknowledged] db1 io_wait, then web3 http_5xx and 1 more"),
        (500, "[Resolved] db1 io_wait, then web3 http_5xx and 1 more"),
    ]
    assert {each.alert for each in desk.notifier.deliveries()} == {first.id}


def test_by_default_only_critical_incidents_and_absences_page_and_critical_warnings_go_to_chat_and_webhooks(
    tmp_path,
):
    alerts = (
        incident("a x"),
        incident("b y", severity="warning"),
        absence(),
        warning(),
        warning("c z", "warning"),
    )
    desk = Desk(tmp_path, PAGER, HOOK, CHAT).at(0, *alerts).until(60)
    pages = [(30, "[Critical] a x"), (30, "[Critical] db1 has gone silent")]
    assert desk.told("pager") == pages
    expected = [(0, "[Critical] web3 http_5xx is expected in about 45 s (82%)"), *pages]
    assert desk.told("hook") == desk.told("chat") == expected


def test_a_warnings_outcome_goes_to_programs_and_not_to_people(tmp_path):
    desk = Desk(tmp_path, HOOK, CHAT).at(0, warning()).at(45, resolved(warning(), outcome="came_true"))
    assert (len(desk.told("hook")), len(desk.told("chat"))) == (2, 1)


def test_routes_choose_by_host_kind_and_severity_and_info_never_notifies(tmp_path):
    route = {"receivers": ["pager"], "hosts": ["db*", "[::1]"], "events": ["disk_*"], "min_severity": "info"}
    desk = Desk(tmp_path, routes=[route]).at(0, incident("web1 disk_full"), incident("db1 cpu"))
    desk.at(0, incident("db2 disk_slow", severity="info"), incident("[::1] disk_full", severity="warning"))
    desk.at(0, incident("web2 x", "db3 disk_full")).until(60)
    assert [title for _, title in desk.told()] == [
        "[Critical] web2 x, then db3 disk_full",
        "[Warning] [::1] disk_full",
    ]


def test_an_incident_that_turns_critical_is_told_at_once(tmp_path):
    mild = incident("a x", severity="warning")
    desk = Desk(tmp_path, routes=[{"receivers": ["pager"], "min_severity": "warning"}]).at(0, mild)
    assert desk.at(60, grown(mild, "b y", "critical")).told() == [
        (30, "[Warning] a x"),
        (60, "[Updated] a x, then b y"),
    ]


def test_what_is_merged_acknowledged_or_no_longer_absent_within_the_wait_pages_nobody(tmp_path):
    merged, taken = incident("a x"), incident("b y")
    desk = Desk(tmp_path).at(0, merged, taken, absence())
    desk.at(
        10, resolved(merged, merged_into="other"), replace(taken, acknowledged_by="ops"), resolved(absence())
    )
    assert desk.at(100, resolved(taken)).until(200).told() == []


def test_a_brief_incident_is_still_told(tmp_path):
    desk = Desk(tmp_path).at(0, incident("a x")).at(10, resolved(incident("a x"))).until(60)
    assert desk.told() == [(30, "[Critical] a x"), (30, "[Resolved] a x")]


@pytest.mark.limit("new threads to one receiver")
def test_past_the_rate_cap_alerts_are_summarised_and_none_is_dropped(tmp_path):
    storm = [incident(f"web{number} down") for number in range(10 + 1000 + 5)]
    later = [absence("db1"), absence("db2")]
    desk = Desk(tmp_path).at(0, *storm).at(20, *later).at(70, resolved(later[0])).until(200)
    assert [(second, title.split(" more ")[0]) for second, title in desk.told()[10:]] == [
        (30, "[Critical] 1,000"),
        (30, "[Critical] 5"),
        (90, "[Critical] 2"),
    ]
    desk.at(300, *map(resolved, storm[10:-1]))
    assert [title[:16] for _, title in desk.told()[13:]] == ["[Resolved] 1,000"]
    assert desk.at(700, incident("db9 down")).until(730).told()[-1] == (730, "[Critical] db9 down")


@pytest.mark.limit("new threads to one receiver")
@pytest.mark.heavy
def test_a_webhook_gets_10_000_threads_in_ten_minutes_even_beside_a_thousand_silences(tmp_path):
    desk = Desk(tmp_path, HOOK)
    for number in range(1000):
        desk.notifier.add_silence(Silence(until=9000, hosts=(f"db{number}-*",)), 0)
    desk.at(0, *(incident(f"web{number} down") for number in range(10_002)))
    told = desk.at(595, incident("last down")).at(600, incident("next down")).until(630).told()
    assert len(told) == 10_003
    assert told[-3:] == [
        (30, "[Critical] 2 more alerts than the rate cap allows"),
        (625, "[Critical] last down"),
        (630, "[Critical] next down"),
    ]


def test_warnings_do_not_use_up_the_cap_of_incidents(tmp_path):
    desk = Desk(tmp_path, CHAT).at(
        0, *(warning(f"web{number} slow") for number in range(50)), incident("a x")
    )
    assert desk.until(30).told()[-1] == (30, "[Critical] a x")


def test_a_silence_holds_an_incident_back_until_it_ends(tmp_path):
    desk = Desk(tmp_path)
    desk.notifier.add_silence(Silence(until=300, hosts=("db*",)), 0)
    desk.at(0, incident("db1 x"), incident("db2 x"), incident("db3 x", "web1 y"))
    desk.at(100, resolved(incident("db2 x"))).restart().until(400)
    assert desk.told() == [(30, "[Critical] db3 x, then web1 y"), (300, "[Critical] db1 x")]


def test_lifting_a_silence_lets_its_alerts_go(tmp_path):
    desk = Desk(tmp_path)
    silence = desk.notifier.add_silence(Silence(until=9000, alert=incident("a x").id), 0)
    assert desk.at(0, incident("a x")).until(100).notifier.remove_silence(silence.id, 100)
    assert (desk.until(200).told(), desk.notifier.silences(200)) == ([(130, "[Critical] a x")], [])


def test_a_silence_does_not_keep_a_page_open(tmp_path):
    desk = Desk(tmp_path).at(0, incident("a x")).until(60)
    desk.notifier.add_silence(Silence(until=9000), 60)
    desk.at(70, grown(incident("a x"), "b y")).at(1000, resolved(grown(incident("a x"), "b y")))
    assert [title[:5] for _, title in desk.told()] == ["[Crit", "[Reso"]


def test_a_silence_must_end_in_the_future(tmp_path):
    with pytest.raises(InputError, match="future"):
        Desk(tmp_path).notifier.add_silence(Silence(until=5), 10)


def test_an_incident_under_several_silences_is_held_until_one_of_its_events_is_uncovered(tmp_path):
    desk = Desk(tmp_path)
    for until, host in ((100, "db1"), (200, "db*"), (300, "web1"), (400, "other")):
        desk.notifier.add_silence(Silence(until=until, hosts=(host,)), 0)
    assert desk.at(0, incident("db1 x", "web1 y")).until(500).told() == [
        (200, "[Critical] db1 x, then web1 y")
    ]


def test_a_restart_starts_nothing_again_though_the_scorer_repeats_itself(tmp_path):
    first, over = incident("a x"), incident("c z")
    second = grown(first, "b y")
    desk = Desk(tmp_path).at(0, second, over).at(60, resolved(over))
    before = desk.told()
    assert desk.restart().at(70, first, over).at(500, second, resolved(over)).until(1000).told() == before


def test_a_restart_resolves_nothing_before_the_scorer_has_its_state_back(tmp_path):
    desk = Desk(tmp_path).at(0, incident("a x")).until(60).restart(down_s=3000).until(3100)
    desk.notifier.reconcile([incident("a x")], 3100)
    assert desk.until(3200).told() == [(30, "[Critical] a x")]


def test_a_restart_during_the_grouping_wait_loses_nothing(tmp_path):
    desk = Desk(tmp_path).at(0, incident("a x"), absence()).restart(down_s=3000)
    desk.notifier.reconcile([incident("a x")], 3000)
    assert sorted(title for _, title in desk.until(3100).told()) == [
        "[Critical] a x",
        "[Critical] db1 has gone silent",
        "[Resolved] db1 has gone silent",
    ]


def test_alerts_that_meet_a_full_disk_are_queued_once_there_is_room(tmp_path):
    desk = Desk(tmp_path)
    database = desk.notifier._outbox._db
    database.execute("PRAGMA max_page_count = 1")
    desk.at(0, *(incident(f"web{number} down") for number in range(9)))
    assert "full" in desk.notifier.trouble.message
    database.execute("PRAGMA max_page_count = 100000")
    assert len(desk.at(10).until(60).told()) == 9


def test_an_outbox_of_version_1_opens_whole_and_a_newer_one_is_refused(tmp_path):
    shutil.copy(ROOT / "tests/formats/outbox-v1/outbox.db", tmp_path)
    desk = Desk(tmp_path).at(100, resolved(incident("a x")))
    assert desk.told() == [(30, "[Critical] a x"), (100, "[Resolved] a x")]
    assert [silence.comment for silence in desk.notifier.silences(100)] == ["upgrade"]
    sqlite3.connect(tmp_path / "outbox.db").execute("PRAGMA user_version = 2").connection.close()
    with pytest.raises(InputError, match="version is 2"):
        desk.restart()
