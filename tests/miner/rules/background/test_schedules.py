import numpy as np
import pytest

from tests.miner.rules.stories import DAY, START, Story


@pytest.mark.parametrize("period, jitter", [(60, 1), (300, 0), (3600, 200), (2820, 20), (DAY, 60)])
def test_two_jobs_a_moment_apart_are_schedules_and_no_rule(period, jitter):
    story = Story(days=14 if period > 300 else 3)
    for item, phase in (("a job", 10), ("b job", 35)):
        due = np.arange(phase, story.length, period)
        story.happens(item, due + story.random.uniform(0, jitter, len(due)))
        story.happens(item, 5)
    found = story.mine()
    assert not found.rules
    assert [(each.host, each.period_s) for each in found.schedules] == [("a", period), ("b", period)]
    schedule = found.schedules[0]
    assert (
        abs(schedule.phase_s - (START + 10 + jitter / 2) % period) <= schedule.tolerance_s <= 3 * jitter + 3
    )
    assert schedule.reliability > 0.9


def test_a_job_that_runs_twice_an_hour_unevenly_has_two_schedules():
    story = Story()
    for minute in (5, 22):
        story.happens("a job", np.arange(minute * 60, story.length, 3600))
    assert {(each.period_s, each.phase_s) for each in story.mine().schedules} == {(3600, 300), (3600, 1320)}


def test_items_that_are_busy_in_office_hours_make_neither_schedules_nor_rules():
    story = Story()
    for host in range(10):
        times = story.times(1500)
        story.happens(f"desk{host} login", times[(times % DAY > 9 * 3600) & (times % DAY < 17 * 3600)])
    found = story.mine()
    assert (found.rules, found.schedules, found.storms) == ([], [], [])


@pytest.mark.parametrize("delay", [160, 190])
def test_jobs_whose_delays_fill_most_of_their_period_are_schedules_and_no_rules(delay):
    story = Story()
    for host in range(3):
        due = np.arange(60 * host, story.length, 300)
        story.happens(f"batch{host} job", due + story.random.uniform(0, delay, len(due)))
    found = story.mine()
    assert not found.rules
    assert [each.period_s for each in found.schedules] == [300] * 3
