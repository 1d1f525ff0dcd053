from collections import Counter
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from knockon.agent.filter import Filter
from knockon.agent.settings import FilterSettings
from knockon.agent.spool_file import open_spool as open_file
from knockon.core.requests import MonitoringRequest
from knockon.core.thresholds import Threshold
from knockon.core.wire import Assignment, Held, Occurrence
from tests.agent.support import drain, open_spool


def info(*minutes, name="rare"):
    return [Occurrence(60.0 * minute, name, "info") for minute in minutes]


def sent(*steps, **settings):
    with closing(open_file(":memory:")) as db:
        local_filter = Filter(db, FilterSettings(**settings))
        return [local_filter.admit(step) for step in steps]


def test_an_item_is_sent_with_its_history_in_its_fifth_slot():
    assert sent(info(1, 1.5, 2, 3, 4), info(5), info(9)) == [[], info(1, 1.5, 2, 3, 4, 5), info(9)]


def test_a_warning_is_never_held_and_takes_its_items_history_along():
    warning = Occurrence(500.0, "rare", "warning")
    assert sent(info(1), [warning], info(20)) == [[], [*info(1), warning], info(20)]


def test_a_change_is_never_held():
    deploy = Occurrence(1.0, "deploy", "change")
    assert sent([deploy]) == [[deploy]]


def test_a_long_event_counts_for_each_slot_that_it_spans():
    start, end = Occurrence(0.0, "rare", "info", lasting=True), Occurrence(0.0, "rare", "info", 250.0)
    assert sent([start], [end]) == [[], [start, end]]


def test_slots_beyond_the_horizon_do_not_count_and_are_not_lost():
    assert sent(info(1, 2, 3, 4), info(100, 101, 102, 103), info(104), horizon=3600) == [
        [],
        [],
        info(1, 2, 3, 4, 100, 101, 102, 103, 104),
    ]


@pytest.mark.limit("held records of one kind")
def test_a_flood_within_one_slot_is_not_held_for_ever():
    assert sent(info(1) * 200, info(1)) == [[], info(1) * 201]


@pytest.mark.limit("kinds of event that a host's filter tracks")
def test_past_the_limit_of_items_new_ones_pass():
    many = [each for n in range(2000) for each in info(1, name=f"job {n}")]
    assert sent(many, info(1)) == [[], info(1)]


@given(st.lists(st.lists(st.tuples(st.integers(0, 9), st.sampled_from("abc")), max_size=6), max_size=8))
def test_a_frequent_item_arrives_whole_and_a_rare_one_not_at_all(steps):
    steps = [[info(minute, name=name)[0] for minute, name in step] for step in steps]
    events = [each for step in steps for each in step]
    slots = Counter(name for name, _ in {(each.event, each.time) for each in events})
    arrived = Counter(each for step in sent(*steps) for each in step)
    assert arrived == Counter(each for each in events if slots[each.event] >= 5)


def test_held_events_survive_a_restart_and_are_sent_when_a_rule_names_them(tmp_path):
    with open_spool(tmp_path) as spool:
        spool.add_events(info(1, 2) + info(3, name="other"))
    with open_spool(tmp_path) as spool:
        assert Held("rare", count=2, slots=2, first=60, last=120) in spool.holdings().items
        spool.assign(Assignment(wanted=("RARE", "un*")))
        spool.add_events(info(4, name="unseen"))
        assert drain(spool)[0] == info(1, 2) + info(4, name="unseen")


def test_what_a_requests_threshold_raises_is_not_held(tmp_path):
    request = MonitoringRequest(id="r", thresholds=(Threshold(attribute="queue_*", above=5),))
    with open_spool(tmp_path) as spool:
        spool.assign(Assignment(requests=(request,)))
        spool.add_events(info(1, name="queue_mail_high") + info(1))
        assert drain(spool)[0] == info(1, name="queue_mail_high")


def test_a_recall_is_done_only_once_its_events_are_acknowledged(tmp_path):
    with open_spool(tmp_path) as spool:
        spool.add_events(info(1))
        spool.assign(Assignment(recall="first"))
        assert spool.recalled() == ""
        assert drain(spool)[0] == info(1)
        assert (spool.recalled(), spool.holdings().items) == ("first", ())


def test_turning_the_filter_off_sends_what_it_held(tmp_path):
    with open_spool(tmp_path) as spool:
        spool.add_events(info(1))
    with open_spool(tmp_path, filter=FilterSettings(min_count=1)) as spool:
        assert drain(spool)[0] == info(1)
