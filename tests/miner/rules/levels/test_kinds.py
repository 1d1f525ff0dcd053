import csv

import pytest

import knockon
from knockon.miner.rules.levels import groups
from knockon.miner.simulate import Fleet, score_rules, simulate
from testbed.support import outside_data
from tests.miner.rules.stories import Story, said

PAIRS = [(f"db{number}", f"web{number}") for number in range(30)]


@pytest.fixture
def story():
    """No host sees anything more than three times."""
    story = Story(hosts=0)
    for db, web in PAIRS:
        causes = story.happens(f"{db} disk_full", 3)
        story.follows(f"{db} io_wait", causes, lag=20)
        story.follows(f"{web} http_5xx", causes, lag=60)
    return story


def test_kinds_pool_hosts_that_each_see_too_little(story):
    assert "no --by" in story.mine(by="host-event").notes[0]
    [rule] = story.mine().rules
    assert story.mine(by="event").rules == [rule]
    assert (str(rule), rule.consequent.host, rule.reach.neighbour) == ("disk_full → io_wait", None, 0)


def test_a_topology_shows_what_lands_on_neighbours(story):
    found = story.mine(by="event", topology=PAIRS)
    assert said(found) == {"disk_full → io_wait", "disk_full → http_5xx"}
    [rule] = [rule for rule in found.rules if rule.consequent.event == "http_5xx"]
    assert (rule.reach.same_host, rule.reach.neighbour) == pytest.approx((0, 0.8), abs=0.1)
    assert {(example.host, example.neighbour) for example in rule.examples} <= set(PAIRS)
    assert found.topology == sorted(PAIRS)


def test_a_labelled_rule_that_lands_on_its_host_and_on_neighbours_is_one_rule(story):
    for db, web in PAIRS:
        causes = story.happens(f"{db} fan_stopped", 3)
        for host in (db, web):
            story.follows(f"{host} too_hot", causes, lag=30)
    table = story.table()
    found = knockon.mine(table.append_column("instance", table["host"]), topology=PAIRS, effect="too_hot")
    [rule] = found.rules
    assert rule.same == ("host",)
    assert (rule.reach.same_host, rule.reach.neighbour) == pytest.approx((0.8, 0.8), abs=0.15)


def test_a_topology_of_other_hosts_is_an_error(story):
    with pytest.raises(knockon.InputError, match=r"db0\.example\.org"):
        story.mine(by="event", topology=[("db0.example.org", "web0.example.org")])


def test_neighbours_taken_a_few_at_a_time_give_the_same_rules(story, monkeypatch):
    whole = story.mine(by="event", topology=PAIRS)
    monkeypatch.setattr(groups, "COPIES_AT_ONCE", 7)
    assert story.mine(by="event", topology=PAIRS) == whole


@pytest.mark.parametrize("rules", [None, 0])
def test_a_simulated_fleet_by_kind_gives_its_planted_rules(rules):
    events, truth = simulate(Fleet(hosts=40, seed=3, by="event", rules=rules))
    assert score_rules(knockon.mine(events, by="event", topology=truth.topology), truth).f1 >= 0.95


@pytest.mark.parametrize("name, least", [("wireless-18", 0.62), ("simulated-30", 0.98)])
def test_published_alarms_give_their_published_graph(name, least):
    folder = outside_data(f"alarms/{name}")
    topology = folder / "topology.csv" if name == "simulated-30" else None
    found = knockon.mine(folder / "alarms.csv", by="event", topology=topology)
    edges = {(cause.event, rule.consequent.event) for rule in found.rules for cause in rule.antecedent}
    truth = set(map(tuple, csv.reader((folder / "truth.csv").read_text().splitlines()[1:])))
    assert 2 * len(edges & truth) / (len(edges) + len(truth)) >= least


@pytest.mark.parametrize("hosts_with_it", [2, 30])
def test_a_relation_is_one_rule_if_it_holds_on_every_host_and_names_its_hosts_if_it_does_not(hosts_with_it):
    story = Story()
    for host in range(30):
        causes = story.happens(f"db{host} disk_full", 25)
        story.happens(f"db{host} io_wait", 10)
        story.follows(f"db{host} io_wait", causes, lag=20, chance=0.8 * (host < hosts_with_it))
    named = {f"db{host} disk_full → db{host} io_wait" for host in range(2)}
    assert said(story.mine()) == (named if hosts_with_it == 2 else {"disk_full → io_wait"})
