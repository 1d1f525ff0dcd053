import tracemalloc

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from knockon.core.alerts import rule_id
from knockon.core.errors import InputError
from knockon.core.rules import RuleSet, Schedule
from knockon.scoring import LiveScorer
from knockon.scoring.incidents import habits, locations
from knockon.scoring.predictions import patterns
from testbed.support import ROOT
from tests.scoring.story import Story, event, rule

RULES = rule("a x -> b y"), rule("b y -> c z"), rule("a x + c z -> d w"), rule("c z -> e v", 1.0)
JOB = Schedule(host="a", event="x", period_s=900)

steps = st.lists(
    st.tuples(st.integers(1, 300), st.sampled_from(["a x", "b y", "c z", "d w", "e v"]), st.booleans()),
    max_size=20,
)


def told(story):
    return {name: msgspec.json.encode(alert) for name, alert in story.alerts.items()}


@given(steps, st.integers(0, 20))
def test_a_restart_changes_nothing_that_is_told(steps, restart_at):
    steady, restarted = (Story(*RULES, schedules=[JOB]) for _ in range(2))
    for index, (wait, text, lasting) in enumerate(steps):
        if index == restart_at:
            restarted.restart()
        for story in (steady, restarted):
            story.at(story.second + wait, text, lasting=lasting)
    for story in (steady, restarted):
        story.until(story.second + 1200)
    assert told(restarted) == told(steady)
    assert len(restarted.raised) == len(steady.raised)


def test_rules_may_be_set_before_the_snapshot_is_restored():
    story = Story(*RULES).at(0, "a x").at(40, "b y")
    scorer = LiveScorer(rules=story.rules)
    scorer.restore(story.scorer.snapshot())
    scorer.score([event(80, "c z")], story.now + 40)
    assert [scorer.record(rule_id(each)).came_true for each in RULES[:2]] == [1, 1]


def test_a_newer_or_damaged_snapshot_is_refused():
    with pytest.raises(InputError, match="version 3"):
        LiveScorer().restore(msgspec.msgpack.encode({"version": 3}))
    with pytest.raises(InputError, match="damaged"):
        LiveScorer().restore(Story(*RULES).at(0, "a x").scorer.snapshot()[:-9])


def test_a_snapshot_of_version_1_opens_whole():
    scorer = LiveScorer(rules=RuleSet(rules=list(RULES), schedules=[JOB]))
    scorer.restore((ROOT / "tests/formats/live-snapshot-v1/snapshot.msgpack").read_bytes())
    kinds = sorted((alert.kind, getattr(alert, "reason", "")) for alert in scorer.open_alerts())
    assert kinds == [("absence", "host"), ("incident", ""), ("warning", "")]
    assert scorer.record(rule_id(RULES[0])).came_true == 1
    assert [parked.event.event for parked in scorer.backlog.late.values()] == ["old"]
    assert scorer.schedules.jobs.popitem()[1].deadline


def test_memory_stays_flat_while_hosts_come_and_go(monkeypatch):
    for module, limit in (
        (locations, "MOST_THINGS"),
        (habits, "_MOST_PAIRS"),
        (patterns, "_MOST_CACHED_SERIES"),
    ):
        monkeypatch.setattr(module, limit, 200)
    scorer, sizes = LiveScorer(rules=RuleSet(rules=[rule("x -> y")])), []
    tracemalloc.start()
    for block in range(12):
        seconds = range(block * 15_000, (block + 1) * 15_000, 30)
        scorer.replay(event(second, f"pod{second} x") for second in seconds)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert max(sizes[6:]) < 1.5 * max(sizes[:6])


def restored(path):
    story = Story(*RULES)
    story.scorer.restore((ROOT / "tests/formats" / path).read_bytes())
    story.second = 120
    return story, {alert.id: alert for alert in story.scorer.open_alerts() if alert.kind == "incident"}


def test_incidents_of_version_1_keep_their_ids_and_acknowledgements_and_still_end():
    story, incidents = restored("live-snapshot-v1/acknowledged.msgpack")
    assert {name: (each.title, each.acknowledged_by) for name, each in incidents.items()} == {
        "315a647d4733a989": ("a x, affecting b", "ana"),
        "fff2e221a2b8d470": ("db1 disk_full", None),
    }
    story.arrives(130, event(0, "c gone", lasting=True), event(0, "db1 disk_full", end=130)).until(700)
    assert [alert.id for alert in story.scorer.open_alerts()] == ["315a647d4733a989"]


def test_a_snapshot_of_version_2_opens_with_what_it_learned():
    story, incidents = restored("live-snapshot-v2/snapshot.msgpack")
    [incident] = incidents.values()
    assert (incident.confirmed, incident.notes[0].text, incident.changes[0].event) == (
        "dns",
        "Again.",
        "Deploy",
    )
    later = story.at(130, "cart-2 Slow service=cart env=test").scorer.open_alerts()[-1]
    assert "dns" in [suspect.name for suspect in later.suspects]
