import numpy as np
import pytest

from tests.miner.rules.stories import Story, said


@pytest.mark.parametrize("by", ["host-event", "event"])
@pytest.mark.parametrize("period", [120, 300, 1000, 3600, 86400])
def test_a_file_of_two_items_periodic_cause_gives_their_rule_and_a_caution(period, by):
    story = Story(hosts=0)
    story.happens("db slow", story.happens("db full", np.arange(20) * period) + 30)
    found = story.mine(by=by)
    [rule] = found.rules
    assert ([item.event for item in rule.antecedent], rule.consequent.event) == (["full"], "slow")
    assert (rule.count, rule.confidence, rule.lag_s.p50) == (20, 1, 30)
    assert "two jobs" in found.notes[0]


@pytest.mark.parametrize("apart, jitter", [(0, 0), (60, 20)])
def test_two_jobs_alone_make_no_rule_if_they_start_together_or_each_runs_late_by_itself(apart, jitter):
    story = Story(hosts=0)
    for item, phase in (("a job", 0), ("b job", apart)):
        story.happens(item, np.arange(60) * 3600 + phase + story.random.uniform(0, jitter, 60))
    found = story.mine()
    assert (len(found.rules), len(found.schedules)) == (0, 2)


@pytest.mark.parametrize("regular", [False, True])
def test_a_chain_of_fixed_lags_is_told_link_by_link(regular):
    story = Story(hosts=0)
    times = np.arange(40) * 3600 if regular else story.times(40)
    for link in range(7):
        story.happens(f"h{link} down", times + 30 * link)
    assert said(story.mine()) == {f"h{link} down → h{link + 1} down" for link in range(6)}


def test_a_chain_of_four_is_no_storm_though_its_last_item_sometimes_strays_in_first():
    story = Story()
    times = story.happens("h0 down", 30)
    story.happens("h3 down", times[::5] - 40)
    for link in (1, 2, 3):
        times = story.follows(f"h{link} down", times, 40, chance=1, spread=0.5)
    assert said(story.mine()) == {f"h{link} down → h{link + 1} down" for link in range(3)}
