"""Timelines of what senders say, and the starts and ends that come of it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from knockon.core.events import Event
from knockon.sources.prometheus import firing
from tests.sources.prometheus.timeline import Timeline


@pytest.fixture
def timeline():
    return Timeline()


def test_an_alert_that_is_resent_for_hours_is_one_event_and_one_write(timeline):
    for now in range(1000, 20_000, 60):
        timeline.fires(now, 1000)
    assert (timeline.at(20_000), timeline.writes) == ([1000], 1)
    for now in range(20_000, 21_000, 60):
        timeline.post(now, 1000, 20_000)
    assert (timeline.at(30_000), timeline.writes) == ([1000, (1000, 20_000)], 2)


@pytest.mark.parametrize("label", ["env", "mountpoint", "severity"])
def test_alerts_that_differ_in_any_label_start_and_end_apart(timeline, label):
    timeline.fires(1000, 1000, **{label: "a"})
    timeline.fires(1000, 1000, **{label: "b"})
    timeline.post(1010, 1000, 1010, **{label: "a"})
    assert [(each.labels[label], each.end) for each in timeline.events] == [
        ("a", None),
        ("b", None),
        ("a", 1010),
    ]


def test_an_alert_expires_at_its_last_ends_at_and_fires_again_when_its_sender_is_back(timeline):
    timeline.fires(1000, 1000)
    timeline.fires(1060, 1000)
    assert timeline.at(1299) == [1000]
    assert timeline.at(1301) == [1000, (1000, 1300, "expired")]
    timeline.fires(5000, 1000)
    timeline.post(5060, 1000, 5060)
    assert timeline.at(9000)[2:] == [5000, (5000, 5060)]


def test_with_no_times_an_alert_starts_now_and_lasts_for_the_resolve_timeout(timeline):
    timeline.post(1000, None, None)
    timeline.post(1200, None, None)
    assert timeline.at(1499) == [1000]
    assert timeline.at(1500) == [1000, (1000, 1500, "expired")]


def test_a_stated_end_is_not_brought_forward_except_by_a_resolve(timeline):
    timeline.post(1000, 1000, 9000)
    timeline.post(1010, 1000, 1020)
    assert timeline.at(2000) == [1000]
    timeline.post(2000, None, 2000)
    assert timeline.at(2000) == [1000, (1000, 2000)]


@pytest.mark.parametrize(
    ("first", "again", "last"), [(None, None, None), (None, None, 900), (900, 1000, 900)]
)
def test_a_script_resolves_its_alert_however_it_fills_in_the_start(timeline, first, again, last):
    timeline.post(1000, first, None)
    timeline.post(1000, again, None)
    timeline.post(1000, last, 999)
    assert [each.end is None for each in timeline.events] == [True, False]


def test_a_restarted_prometheus_goes_on_with_the_same_event(timeline):
    timeline.fires(1000, 1000)
    timeline.fires(1200, 1200)
    timeline.post(1300, 1200, 1300)
    assert timeline.at(2000) == [1000, (1000, 1300)]


def test_a_late_resolve_of_the_last_occurrence_does_not_end_this_one(timeline):
    timeline.fires(1000, 1000)
    timeline.post(1100, 1000, 1100)
    timeline.fires(1130, 1130)
    timeline.post(1160, 1000, 1100)
    assert timeline.at(1200) == [1000, (1000, 1100), 1130]


@given(st.integers(0, 59), st.integers(0, 59), st.integers(61, 900), st.booleans())
def test_a_pair_of_replicas_gives_one_event(start_lag, end_lag, duration, labelled):
    timeline, messages = Timeline(), []
    for name, start, end in (
        ("a", 1000, 1000 + duration),
        ("b", 1000 + start_lag, 1000 + duration + end_lag),
    ):
        labels = {"prometheus_replica": name} if labelled else {}
        messages += [(now, start, now + 240, labels) for now in range(start, end, 60)]
        messages += [(now, start, end, labels) for now in range(end, end + 900, 60)]
    for now, start, end, labels in sorted(messages, key=lambda message: message[0]):
        timeline.post(now, start, end, **labels)
    assert timeline.at(9000) == [1000, (1000, 1000 + duration + (end_lag if labelled else 0))]
    assert "prometheus_replica" not in timeline.events[0].labels


def test_a_restarted_replicas_resolve_is_no_new_event(timeline):
    timeline.fires(1000, 1000, replica="a")
    timeline.fires(1200, 1200, replica="b")
    for now in (1220, 1280):
        timeline.post(now, 1200, 1215, replica="b")
        timeline.post(now, 1000, 1210, replica="a")
    assert timeline.at(2000) == [1000, (1000, 1210)]


def test_a_replica_that_goes_on_firing_after_the_other_resolved_is_heard(timeline):
    timeline.fires(1000, 1000)
    timeline.fires(1005, 1005)
    for now in range(1100, 1400, 30):
        timeline.post(now, 1000, 1100)
        timeline.fires(now + 5, 1005)
    assert timeline.at(1400) == [1000, (1000, 1100), 1165]


def test_after_our_own_downtime_alerts_wait_for_a_resend_and_are_not_new(timeline):
    for env in ("resent", "gone"):
        timeline.fires(1000, 1000, env=env)
    timeline.restart(5000)
    timeline.fires(5050, 1000, env="resent")
    assert timeline.at(5239) == [1000, 1000]
    assert timeline.at(5241) == [1000, 1000, (1000, 5240, "expired")]
    assert timeline.events[-1].labels["env"] == "gone"


def test_a_restart_keeps_a_far_end_and_what_had_ended(timeline):
    timeline.fires(1000, 1000)
    timeline.post(1010, 1000, 90_000)
    timeline.post(1010, 900, 1000, env="over")
    timeline.restart(2000)
    timeline.post(2000, 905, 1005, env="over")
    assert timeline.at(89_999) == [1000, (900, 1000)]
    assert timeline.at(90_000)[2:] == [(1000, 90_000, "expired")]


def test_a_webhooks_alert_with_a_new_start_ends_the_one_whose_resolve_was_lost(timeline):
    timeline.webhook(1000, 1000)
    timeline.webhook(1050, 1030)
    timeline.webhook(9000, 8990)
    timeline.webhook(9500, 8990, 9400)
    assert timeline.at(9500) == [1000, (1000, 8990, "expired"), 8990, (8990, 9400)]


def test_a_webhooks_alert_expires_a_day_after_it_was_last_repeated(timeline):
    timeline.webhook(1000, 1000)
    timeline.webhook(15_400, 1000)
    timeline.restart(20_000)
    assert timeline.at(105_399) == [1000]
    assert timeline.at(105_400) == [1000, (1000, 105_400, "expired")]


def test_a_webhook_delivered_twice_is_stored_once(timeline):
    for now in (1100, 1110):
        timeline.webhook(now, 1000)
        timeline.webhook(now + 1, 1000, 1090)
    assert timeline.at(9000) == [1000, (1000, 1090)]


def test_an_alert_that_comes_both_ways_is_one_event_that_expires_by_its_ends_at(timeline):
    timeline.fires(1000, 1000)
    timeline.webhook(1030, 1000)
    assert timeline.at(2000) == [1000, (1000, 1240, "expired")]


def test_only_alerts_that_prometheus_has_listed_end_when_it_lists_them_no_more(timeline):
    for env in ("its own", "another's"):
        timeline.webhook(1000, 1000, env=env)
    timeline.alerts.compare(
        lambda event: 900 if event.labels["env"] == "its own" else None, lambda event: False, 1000
    )
    timeline.save()
    timeline.restart(1000)
    for now in range(1015, 1200, 15):
        timeline.alerts.compare(lambda event: None, lambda event: False, now)
    assert timeline.at(1200) == [1000, 1000, (1000, 1015, "expired")]
    assert timeline.events[-1].labels["env"] == "its own"


def test_an_event_that_was_open_before_labels_were_kept_is_not_started_again_and_ends_with_its_last_alert():
    old = Event(1000, "db1", "DiskFull", "critical", lasting=True)
    timeline = Timeline([old])
    timeline.webhook(2000, 1000, pod="pg-0")
    timeline.webhook(2000, 1000, pod="pg-1")
    timeline.restart(2100)
    timeline.webhook(2200, 1000, pod="pg-2")
    for pod, end in (("pg-2", 2700), ("pg-0", 2800), ("pg-1", 2900)):
        timeline.webhook(end, 1000, end, pod=pod)
    assert [(each.key, each.end) for each in timeline.events] == [(old.key, 2900)]


@pytest.mark.parametrize(
    ("labels", "severity"),
    [({"alertname": "Watchdog"}, "info"), ({"severity": "P1"}, "critical"), ({"severity": "5"}, "warning")],
)
def test_severity(timeline, labels, severity):
    timeline.fires(1000, 1000, **labels)
    assert timeline.events[0].severity == severity


def test_knockons_own_alerts_and_empty_labels_count_for_nothing(timeline):
    timeline.fires(1000, 1000, origin="knockon")
    timeline.fires(1001, 1001, team="")
    timeline.fires(1002, 1002)
    assert timeline.at(1002) == [1001]


@pytest.mark.limit
def test_bad_alerts_and_those_past_a_limit_are_refused_with_the_reason(timeline):
    assert "before its `startsAt`" in timeline.post(1000, 2000, 1500)[0]
    assert "1970 to 2100" in timeline.post(1000, -5, None)[0]
    assert "the longest is 'trace'" in timeline.fires(1000, 1000, trace="x" * 70_000)[0]
    assert "250,000 alerts are firing" in Timeline(room=False).fires(1000, 1000)[0]
    assert (timeline.at(9000), len(timeline.alerts)) == ([], 0)


def test_pods_that_come_and_go_leave_only_so_much_behind(timeline, monkeypatch):
    monkeypatch.setattr(firing, "MAX_ENDED", 50)
    for number in range(500):
        timeline.fires(1000 + 60 * number, 1000 + 60 * number, pod=f"cart-{number}")
    assert len(timeline.alerts) == 50 + 4


@pytest.mark.parametrize("way", ["fires", "webhook"])
def test_a_firing_notice_that_its_own_resolve_overtook_starts_nothing(timeline, way):
    fires = getattr(timeline, way)
    fires(1000, 1000)
    timeline.post(1100, 1000, 1100) if way == "fires" else timeline.webhook(1100, 1000, 1100)
    fires(1101, 1000)
    fires(1102, 1000)
    timeline.restart(1110)
    assert timeline.at(1200) == [1000, (1000, 1100)]
    fires(1210, 1210)
    assert timeline.at(1210)[2:] == [1210]


@pytest.mark.parametrize("every", [1, 60])
def test_an_alert_that_is_still_sent_a_minute_after_its_resolve_fires_again(timeline, every):
    timeline.fires(1000, 1000)
    timeline.post(1100, 1000, 1100)
    for now in range(1101, 1200, every):
        timeline.post(now, 1000, now + 4 * every)
    assert timeline.at(1200) == [1000, (1000, 1100), 1161]


def test_alertmanager_need_say_only_once_that_the_other_replica_still_fires(timeline):
    timeline.webhook(1000, 1000)
    timeline.webhook(1100, 1000, 1100)
    timeline.webhook(1110, 1000)
    assert timeline.at(1170) == [1000, (1000, 1100), 1170]
