import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from knockon.core.events import Event
from knockon.learn.forecast.examples import ForecastGoal, count_examples, draw_examples
from knockon.scoring.models.history import Histories
from knockon.sources.shapes import events_table
from tests.learn.fleets import START_S, times

happenings = st.sets(st.tuples(st.integers(0, 300), st.sampled_from("ab"), st.sampled_from(["fail", "ping"])))


def naive(events, host, within, start, stop):
    """(time, is a tick, sort) for each moment."""
    own = [(time, kind) for time, on, kind in events if on == host]
    step = within / 2
    examples = {(time, False) for time, _ in own} | {(tick * step, True) for tick in range(700)}
    for moment, is_tick in sorted(examples):
        if start <= moment < stop:
            followed = any(moment < time <= moment + within for time, kind in own if kind == "fail")
            near = any(-within <= moment - time // step * step <= 2 * within for time, _ in own)
            yield moment, is_tick, 0 if followed else 1 if near else 2


@given(events=happenings, within=st.integers(1, 30), start=st.integers(0, 99), stop=st.integers(0, 320))
def test_the_moments_are_each_hosts_events_and_ticks(events, within, start, stop):
    hosts = Histories.of(events_table(Event(*event) for event in sorted(events)))
    goal = ForecastGoal("fail", float(within), float(start), float(stop))
    expected = [list(naive(events, host, *goal[1:])) for host in hosts.hosts.to_pylist()]
    every = [moment for own in expected for moment in own]
    counts = count_examples(hosts, goal)
    assert list(counts) == [sum(sort == wanted for *_, sort in every) for wanted in range(3)]
    drawn = draw_examples(hosts, goal, counts, seed=0)
    assert list(np.diff(drawn.bounds)) == [len(own) for own in expected]
    found = list(zip(drawn.times, drawn.is_tick, drawn.followed, drawn.weight, strict=True))
    assert found == [(time, is_tick, sort == 0, 1) for time, is_tick, sort in every]


def many_events(events, hosts):
    random = np.random.default_rng(0)
    return pa.table(
        {
            "time": times(np.sort(random.uniform(0, 30 * 86400, events))),
            "host": pa.array([f"db{number}" for number in range(hosts)]).take(np.arange(events) % hosts),
            "event": pa.array(["fail", "ping", "ping"]).take(random.integers(3, size=events)),
        }
    )


@pytest.mark.limit("moments that a forecast learns from")
def test_430_000_weighted_moments_stand_for_millions_and_a_host_draws_alike_in_any_partition():
    events, goal = (
        many_events(300_000, 500),
        ForecastGoal("fail", 600.0, START_S + 0.0, START_S + 30.0 * 86400),
    )
    hosts = Histories.of(events)
    counts = count_examples(hosts, goal)
    drawn = draw_examples(hosts, goal, counts, seed=0)
    assert counts.sum() == pytest.approx(300_000 + 500 * 30 * 288)
    assert len(drawn.times) == pytest.approx(430_000, rel=0.01)
    assert drawn.weight.sum() == pytest.approx(counts.sum(), rel=0.01)
    assert drawn.weight @ drawn.followed == pytest.approx(counts[0], rel=0.02)
    assert np.average(drawn.times - START_S, weights=drawn.weight) == pytest.approx(15 * 86400, rel=0.01)
    alone = draw_examples(Histories.of(events.take(np.arange(7, 300_000, 500))), goal, counts, seed=0)
    assert list(alone.times) == list(drawn.times[drawn.bounds[7] : drawn.bounds[8]])
