"""The miner's limits, at their real sizes."""

import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

import knockon
from knockon.engine import ThreadEngine
from knockon.miner.rules.parameters import MINUTE, Parameters
from knockon.miner.rules.run import Run
from knockon.reading import Period
from tests.miner.rules.stories import DAY, START, Story, said


def events(seconds, hosts, kinds):
    """Hosts and kinds are numbers."""
    names = pa.array(map(str, range(1 + max(hosts.max(), kinds.max()))))
    time = pa.array(((START + seconds) * 1e6).astype(np.int64), pa.timestamp("us", "UTC"))
    severity = pa.repeat("warning", len(time))
    return pa.table(
        {"time": time, "host": names.take(hosts), "event": names.take(kinds), "severity": severity}
    )


@pytest.mark.limit("`mine --window`")
def test_a_window_of_a_second_finds_a_lag_within_it_and_a_shorter_one_is_refused():
    story = Story()
    story.follows("b x", story.happens("a x", 50), lag=0.4)
    assert said(story.mine(window="1s")) == {"a x → b x"}
    with pytest.raises(knockon.InputError, match="between 1 s and 7 days"):
        story.mine(window=0.999)


@pytest.mark.limit("`mine --window`")
def test_a_window_of_a_week_finds_a_lag_of_days_and_a_longer_one_is_refused():
    story = Story(days=2000, hosts=0)  # so nearly all the days that a lag spans have no events
    story.follows("b x", story.happens("a x", 60), lag=6 * DAY, chance=1, spread=0.01)
    assert said(story.mine(window="7d")) == {"a x → b x"}
    with pytest.raises(knockon.InputError, match="between 1 s and 7 days"):
        story.mine(window=7 * DAY + 1)


@pytest.mark.heavy
@pytest.mark.limit("`mine --window`")
def test_a_week_of_a_busy_kinds_pairs_is_not_held_in_memory():
    story = Story(days=60, hosts=0)
    story.follows("a y", story.happens("a x", 20_000), lag=30, chance=0.5)
    tracemalloc.start()
    try:
        found = story.mine(window="7d", by="event")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert said(found) == {"x → y"}
    assert peak < 200 << 20


@pytest.mark.limit("suspects fitted for one effect")
@pytest.mark.parametrize("by, most", [("host-event", 32), ("event", 64)])
def test_of_too_many_causes_of_one_effect_the_strongest_are_found(by, most):
    story = Story(days=150, hosts=0)
    for cause in range(most + 6):
        story.follows("a effect", story.happens(f"a {cause}", 40 if cause < most else 12), lag=20, chance=1)
    found = story.mine(by=by, effect="effect")
    assert {cause.event for rule in found.rules for cause in rule.antecedent} == set(map(str, range(most)))


@pytest.mark.limit("items in a mined rule's antecedent")
@pytest.mark.parametrize("causes", ["ab", "abc"])
def test_items_that_act_only_together_make_a_rule_if_they_are_two(causes):
    story = Story(days=60)
    together = story.times(40)
    starts = [story.happens(f"{host} x", together + story.random.uniform(0, 200, 40)) for host in causes]
    for host in causes:
        story.happens(f"{host} x", 200)
    story.follows("z x", np.max(starts, axis=0), lag=40, chance=0.9)
    rules = story.mine(effect="z x").rules
    antecedents = ["".join(sorted(item.host for item in rule.antecedent)) for rule in rules]
    assert (causes in antecedents) == (len(causes) == 2)


@pytest.mark.limit("schedules of one item")
@pytest.mark.parametrize("jobs", [4, 5])
def test_an_item_has_at_most_four_schedules(jobs):
    story, phases = Story(days=60), [4000, 17_000, 39_000, 50_500, 77_000][:jobs]
    for phase in phases:
        story.happens("a job", np.arange(phase, story.length, DAY))
    found = {(each.period_s, each.phase_s) for each in story.mine().schedules}
    assert len(found) == 4
    assert found <= {(DAY, phase) for phase in phases}


@pytest.mark.heavy
@pytest.mark.limit("`mine --by event`: episodes times their hosts' neighbours")
def test_a_million_episodes_on_hosts_of_200_neighbours_are_mined_and_one_more_is_refused():
    random, hosts, kinds, each = np.random.default_rng(0), 1000, 10, 100
    host, kind, nth = np.indices((hosts, kinds, each))
    # Each start is an episode of its own, and the fleet is evenly busy.
    seconds = np.sort(random.uniform(0, 20 * DAY - 120 * each, nth.shape)) + 120 * nth
    seconds = (seconds + random.uniform(0, 20 * DAY, (hosts, kinds, 1))) % (20 * DAY)
    seconds[:, 1] = np.roll(seconds[:, 0], 1, axis=0) + random.uniform(10, 30, (hosts, each))
    ring = [(str(one), str((one + step) % hosts)) for one in range(hosts) for step in range(1, 101)]
    table = events(seconds.ravel(), host.ravel(), kind.ravel())
    [rule] = knockon.mine(table, by="event", topology=ring).rules
    assert (str(rule), rule.confidence) == ("0 → 1", 1)
    one_more = events(np.array([-1000]), np.array([0]), np.array([0]))
    with pytest.raises(knockon.InputError, match=r"200,000,000.*fewer neighbours"):
        knockon.mine(pa.concat_tables([table, one_more]), by="event", topology=ring)


@pytest.mark.heavy
@pytest.mark.limit("events whose summaries `mine` keeps in memory")
@pytest.mark.parametrize("more", [0, 1])
def test_past_40_million_events_the_days_go_by_way_of_the_disk_and_leave_nothing(more, tmp_path, monkeypatch):
    def period(day):
        """On each of 100 hosts, 10 kinds are each repeated in 10 spells; kind 1 follows kind 0 on host 0."""
        host, kind, spell, repeat = np.ogrid[:100, :10, :10, :100]
        opens = 8000 * spell + np.random.default_rng(day).uniform(0, 7000, (100, 10, 10, 1))
        opens[0, 1] = opens[0, 0] + 30
        columns = np.broadcast_arrays(day * DAY + opens + repeat / 10, host, kind)
        rows = columns[0].size + more * (day == 0)
        start = START + day * DAY
        return Period(
            start, start + DAY, rows, str(day), lambda: events(*(np.resize(c, rows) for c in columns))
        )

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    files = set()
    found = Run(
        list(map(period, range(40))),
        Parameters(10 * MINUTE, "host-event", 5),
        ThreadEngine(),
        progress=lambda *_: files.update(tmp_path.rglob("*.npz")),
    ).rules()
    assert (found.history.events, said(found)) == (40_000_000 + more, {"0 0 → 0 1"})
    assert len(files) == 40 * more
    assert not list(tmp_path.iterdir())
