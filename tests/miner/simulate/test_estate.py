import csv
from collections import defaultdict

import pytest
from msgspec.structs import replace

from knockon.core.events import Item
from knockon.core.rules import RuleSet, read_rules
from knockon.miner.simulate import score_levels
from knockon.miner.simulate.estate import HELD_OUT_FAULTS, USUAL_FAULTS, Estate, simulate_estate
from testbed.support import call_knockon

ESTATE = Estate(days=15, outages_per_day=12)


@pytest.fixture(scope="module")
def history():
    return simulate_estate(ESTATE)


def test_a_seed_gives_one_history():
    assert simulate_estate(Estate(days=1)) == simulate_estate(Estate(days=1))
    assert simulate_estate(Estate(days=1)).events != simulate_estate(Estate(days=1, seed=1)).events


def test_held_out_faults_happen_only_in_the_last_third(history):
    assert {outage.kind for outage in history.outages} == {*USUAL_FAULTS, *HELD_OUT_FAULTS}
    first = min(outage.start for outage in history.outages if outage.kind in HELD_OUT_FAULTS)
    assert first > ESTATE.start + 10 * 86400


def test_a_cause_begins_before_its_effects_but_often_fires_after_them(history):
    pairs = [
        (history.events[parent], event)
        for event, parent in zip(history.events, history.parent_of, strict=True)
        if parent >= 0
    ]
    assert all(cause.began <= effect.began for cause, effect in pairs)
    assert sum(cause.time > effect.time for cause, effect in pairs) > len(pairs) / 4


def test_a_series_never_fires_twice_at_once(history):
    ended = defaultdict(float)
    for event in history.events:
        assert event.began > ended[event.series]
        ended[event.series] = event.end or 0


def test_a_rule_counts_at_its_true_level_however_it_is_spelt(history):
    def f1_with(old, *new):
        rules = [rule for rule in history.truth.rules if rule is not old]
        return score_levels(RuleSet(rules=[*rules, *new]), history.truth, history.events).f1

    slow = next(rule for rule in history.truth.rules if rule.consequent.event == "HighLatency")
    by_host = replace(slow, consequent=Item(host=slow.consequent.labels["service"], event="HighLatency"))
    assert f1_with(slow, by_host) == 1
    assert f1_with(slow, slow, by_host) < 1
    assert f1_with(slow, replace(slow, consequent=Item(event="HighLatency"))) < f1_with(slow)


def test_the_command_writes_alerts_causes_topology_and_rules(tmp_path):
    files = {name: tmp_path / f"{name}.csv" for name in ("out", "causes", "topology", "truth")}
    call_knockon("simulate", "--estate", "--days", 2, *(f"--{name}={path}" for name, path in files.items()))
    rows = {name: list(csv.DictReader(path.read_text().splitlines())) for name, path in files.items()}
    assert len(rows["out"]) == len(simulate_estate(Estate(days=2)).events)
    assert len(rows["causes"]) == 12
    assert {"name": "vm-101", "depends_on": "sw-1"} in rows["topology"]
    assert len(read_rules(files["truth"]).rules) == 15
    assert "--hosts" in call_knockon("simulate", "--estate", "--hosts", 5, status=2).stderr
