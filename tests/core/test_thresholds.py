import math
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from knockon.core.errors import InputError
from knockon.core.requests import MonitoringRequest
from knockon.core.thresholds import Detector, Threshold


def changes(threshold, values):
    detector = Detector("db1", [threshold])
    return [
        (time, "start" if event.end is None else "end")
        for time, value in enumerate(values)
        for event in detector.observe(time, {} if value is None else {"cpu": value})
    ]


def test_a_value_hovering_at_the_threshold_fires_once():
    cpu = Threshold(above=90, recover_below=80)
    assert changes(cpu, [85, 91, 89, 92, 88, 79]) == [(1, "start"), (5, "end")]


def test_a_threshold_below_has_its_recovery_level_above():
    assert changes(Threshold(below=10, recover_above=20), [15, 9, 11, 9, 21]) == [(1, "start"), (4, "end")]


def test_missing_data_is_not_recovery():
    assert changes(Threshold(above=90), [95, None, math.nan, None, 95, 10]) == [(0, "start"), (5, "end")]


def test_a_spike_shorter_than_the_hold_time_is_no_event():
    assert changes(Threshold(above=90, hold=2), [95, 95, 10, 95, 95, 95, 95]) == [(5, "start")]


def test_an_event_begins_where_its_hold_began():
    detector = Detector("db1", [Threshold(above=90, hold=2), Threshold(above=90, event="at once")])
    events = [
        each
        for time, cpu in enumerate([95, 5, 95, 95, 95, 5])
        for each in detector.observe(time, {"cpu": cpu})
    ]
    held = [(each.onset, each.time, each.end) for each in events if each.event == "cpu_high"]
    assert held == [(2, 4, None), (2, 4, 5)]
    assert {each.onset for each in events if each.event == "at once"} == {None}


def test_a_clock_that_jumps_neither_cuts_a_hold_short_nor_ends_an_event_before_its_start():
    detector = Detector("db1", [Threshold(above=90, hold=60)])
    assert detector.observe(1000, {"cpu": 95}, steady=0) == []
    assert detector.observe(9000, {"cpu": 95}, steady=5) == []
    assert [(each.onset, each.time) for each in detector.observe(9055, {"cpu": 95}, 60)] == [(8995, 9055)]
    assert [event.end for event in detector.observe(1065, {"cpu": 5}, steady=65)] == [9055]


def test_a_glob_watches_each_attribute_on_its_own():
    detector = Detector("db1", [Threshold(attribute="Disk_*", event="{attribute}_full", above=90)])
    events = detector.observe(0, {"disk_a": 95, "disk_b": 10, "disk_c": 99, "cpu": 99})
    assert [(event.event, event.lasting) for event in events] == [
        ("disk_a_full", True),
        ("disk_c_full", True),
    ]


def test_removing_a_threshold_ends_its_event_and_leaves_the_others_firing():
    cpu, mem = Threshold(attribute="cpu", above=1), Threshold(attribute="mem", above=1)
    detector = Detector("db1", [cpu, mem])
    detector.observe(0, {"cpu": 5, "mem": 5})
    assert [(event.event, event.end) for event in detector.replace([cpu], 7)] == [("mem_high", 7)]
    assert detector.observe(8, {"cpu": 5, "mem": 5}) == []


@given(st.lists(st.integers(0, 100), max_size=40), st.integers(0, 40))
def test_a_restart_at_any_point_changes_no_event(values, restart_at):
    thresholds = [Threshold(above=60, recover_below=40)]
    steady, restarted = Detector("db1", thresholds), Detector("db1", thresholds)
    for time, value in enumerate(values):
        if time == restart_at:
            restarted = Detector("db1", thresholds, restarted.firing)
        assert restarted.observe(time, {"cpu": value}) == steady.observe(time, {"cpu": value})


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"above": 1, "below": 2},
        {"above": 80, "recover_below": 90},
        {"above": 80, "recover_above": 90},
        {"above": math.nan},
        {"above": 1, "event": "x" * 300},
    ],
)
def test_a_threshold_that_cannot_work_is_refused(fields):
    with pytest.raises(InputError):
        Threshold(**fields)


def test_a_requested_threshold_is_only_for_learning_unless_it_says_otherwise():
    request = MonitoringRequest(
        id="r", thresholds=(Threshold(above=1), Threshold(above=2, severity="critical"))
    )
    assert [threshold.severity for threshold in request.thresholds_in_force()] == ["info", "critical"]


def test_a_request_cannot_make_agents_sample_flat_out():
    with pytest.raises(InputError, match="must be at least"):
        MonitoringRequest(id="r", attributes=("cpu",), interval=0.01)


def test_attributes_that_come_and_go_are_forgotten_but_not_an_event_or_a_hold_under_way():
    detector = Detector("db1", [Threshold(above=90, hold=5)])
    detector.observe(0, {"open": 99})
    detector.observe(5, {"open": 99, "holding": 99})
    tracemalloc.start()
    for n in range(40_000):
        detector.observe(6, {f"requests_of_session_{n}": 1})
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 3 * 2**20
    events = detector.observe(10, {"open": 1, "holding": 99})
    assert [(each.event, each.time, each.end) for each in events] == [
        ("open_high", 5, 10),
        ("holding_high", 10, None),
    ]
