import numpy as np
import pytest

import knockon
from knockon.miner.simulate import Fleet, score_rules, simulate
from tests.miner.rules.stories import DAY, START, Story, said


def test_a_rule_states_how_often_and_how_soon_its_effect_follows():
    story = Story()
    causes = story.happens("db1 io_wait", np.arange(50) * 24000 + story.random.uniform(0, 20000, 50))
    effects = story.happens("web3 http_5xx", causes[:-9] + np.linspace(25, 65, 41), "critical")
    story.happens("web3 http_5xx", causes[-1:] + 45, "critical")
    [rule] = story.mine().rules
    assert str(rule) == "db1 io_wait → web3 http_5xx"
    assert (rule.count, rule.episodes, rule.confidence, rule.severity) == (42, 50, 0.84, "critical")
    assert (rule.lag_s.p10, rule.lag_s.p50, rule.lag_s.p90) == pytest.approx((29, 45, 61), abs=1.5)
    assert rule.lift == pytest.approx(0.84 / (42 * 600 / story.length), rel=0.05)
    assert rule.q_value < 1e-50
    assert rule.lifetime.first.timestamp() == pytest.approx(START + causes[0], abs=0.01)
    assert sum(rule.lag_histogram.counts) == 42
    example = rule.examples[-2]
    assert example.time.timestamp() + example.lag_s == pytest.approx(START + effects[-1], abs=0.01)


def test_two_items_alone_make_a_rule():
    story = Story(days=1, hosts=0)
    story.follows("b effect", story.happens("a cause", 8), lag=60, chance=1)
    assert said(story.mine()) == {"a cause → b effect"}


def test_a_chain_has_no_rule_that_skips_a_link():
    story = Story()
    story.follows("c x", story.follows("b x", story.happens("a x", 80), lag=30), lag=60)
    assert said(story.mine()) == {"a x → b x", "b x → c x"}


@pytest.mark.parametrize("lags, spread", [((20, 90), 0.3), ((300, 320), 0.01)])
def test_a_fork_has_no_rule_between_its_branches(lags, spread):
    story = Story()
    root = story.happens("a x", 80)
    for item, lag in zip(("b x", "c x"), lags, strict=True):
        story.follows(item, root, lag, spread=spread)
    assert said(story.mine()) == {"a x → b x", "a x → c x"}


def test_a_switch_that_takes_down_thirty_hosts_is_their_cause_and_no_storm():
    story = Story()
    failures = story.happens("switch down", 20)
    for host in range(30):
        story.follows(f"web{host} unreachable", failures, lag=40, chance=0.9)
    found = story.mine()
    assert said(found) == {f"switch down → web{host} unreachable" for host in range(30)}
    assert not found.storms


def test_two_items_that_act_only_together_make_one_conjunction():
    story = Story()
    together = story.times(30)
    both = [story.happens(item, together + story.random.uniform(0, 200, 30)) for item in ("a x", "b x")]
    story.happens("a x", 70)
    story.happens("b x", 70)
    story.follows("c x", np.maximum(*both), lag=40, chance=0.9)
    [rule] = story.mine(effect="c x").rules
    assert set(map(str, rule.antecedent)) == {"a x", "b x"}


def test_two_causes_that_each_act_alone_make_two_rules():
    story = Story()
    for cause in ("a x", "b x"):
        story.follows("c x", story.happens(cause, 150), lag=40)
    assert said(story.mine()) == {"a x → c x", "b x → c x"}


def test_a_rule_that_held_for_two_days_has_that_lifetime_and_promises_little_now():
    story = Story()
    causes = story.happens("a x", 200)
    story.happens("b x", 60)
    story.follows("b x", causes[(causes > 5 * DAY) & (causes < 7 * DAY)], lag=40, chance=0.9)
    [rule] = story.mine().rules
    days = [(time.timestamp() - START) / DAY for time in (rule.lifetime.first, rule.lifetime.last)]
    assert days == pytest.approx([5, 7], abs=0.3)
    assert rule.confidence > 0.75
    assert rule.probability < 0.1


@pytest.mark.parametrize("gap", [15, 150])
def test_a_flapping_cause_counts_once_for_each_episode(gap):
    story = Story()
    causes = np.arange(40) * 30000 + story.random.uniform(0, 20000, 40)
    for repeat in range(5):
        story.happens("a x", causes + repeat * gap)
    story.follows("b x", causes, lag=10, chance=1)
    found = story.mine()
    assert [(str(rule), rule.count, rule.episodes) for rule in found.rules] == [("a x → b x", 40, 40)]
    assert [each.host for each in found.flapping] == ["a"] * (gap > found.episode_gap_s)


def test_the_few_lags_that_cross_a_minute_give_the_direction_on_a_coarse_clock():
    story = Story()
    story.follows("b x", story.happens("a x", 100), lag=15, chance=0.6)
    assert said(story.mine(clock=60)) == {"a x → b x"}


def test_an_effect_that_keeps_its_jobs_time_rather_than_the_clocks_is_a_rule():
    story = Story()
    runs = story.happens("db1 backup", np.arange(0, story.length, 3600) + story.random.uniform(0, 120, 336))
    story.follows("db1 io_wait", runs, lag=30, chance=0.9, spread=0.1)
    found = story.mine()
    assert said(found) == {"db1 backup → db1 io_wait"}
    assert [schedule.event for schedule in found.schedules] == ["backup"]


def test_a_lag_past_the_window_is_found_with_the_longer_window_that_the_note_suggests():
    story = Story()
    story.follows("b x", story.happens("a x", 60), lag=1500, spread=0.1)
    nothing = story.mine()
    assert not nothing.rules
    assert "longer --window" in nothing.notes[0]
    assert said(story.mine(window="1h")) == {"a x → b x"}


def test_a_long_window_still_finds_a_short_lag():
    story = Story(days=60)
    story.follows("b x", story.happens("a x", 40), lag=30, chance=0.3)
    story.happens("b x", 40)
    assert said(story.mine(window="24h")) == {"a x → b x"}


def test_a_stray_time_stamp_decades_off_changes_no_rule():
    story = Story()
    story.follows("b x", story.happens("a x", 60), lag=30)
    story.happens("a x", [-START, 40 * 365 * DAY])
    assert said(story.mine()) == {"a x → b x"}


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"lag_shape": "exponential"},
        {"lag_shape": "fixed", "lag_s": (5, 500)},
        {"lag_s": (0.5, 5), "clock_s": 1},
        {"flap_gap_s": (60, 400), "flapping_share": 0.3},
        {"cron_per_host": 1, "cron_jitter_s": 120, "cron_periods_s": (300, 2820, 3600, 86400)},
        {"storms": 5, "storm_host_share": 1, "storm_turnout": 0.25, "storm_span_s": 200},
        {"clock_s": 15},
    ],
    ids=str,
)
def test_a_simulated_fleets_rules_are_found_and_none_where_none_were_planted(settings):
    events, truth = simulate(Fleet(hosts=50, seed=11, **settings))
    assert score_rules(knockon.mine(events), truth).f1 >= (0.9 if settings else 0.95)
    assert len(knockon.mine(simulate(Fleet(hosts=50, seed=12, rules=0, **settings)).events).rules) <= 1


@pytest.mark.parametrize("window", ["2h", "24h"])
@pytest.mark.parametrize("by", ["all", "event"])
def test_a_window_of_hours_keeps_a_short_lag_between_busy_items(window, by):
    story = Story()
    story.follows("a y", story.happens("a x", 700), lag=20, chance=0.3)
    story.happens("a y", 700)
    [rule] = story.mine(window=window, by=by).rules
    assert (rule.antecedent[0].event, rule.consequent.event) == ("x", "y")
    assert rule.lag_s.p50 == pytest.approx(20, abs=5)


def test_a_rules_usual_lag_is_in_the_middle_of_its_histogram_though_most_of_its_cases_are_chance():
    story = Story()
    story.follows("b y", story.happens("a x", 500), lag=10, chance=0.15)
    story.happens("b y", 1500)
    [rule] = story.mine().rules
    edges, counts = rule.lag_histogram.edges_s, rule.lag_histogram.counts
    middle = np.searchsorted(np.cumsum(counts), sum(counts) / 2)
    assert edges[middle] <= rule.lag_s.p50 <= edges[middle + 1]
    assert sum(counts) == rule.count
