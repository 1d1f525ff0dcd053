import random
from itertools import permutations

import pytest
from msgspec.structs import replace

from knockon.core.alerts import rule_id
from knockon.core.events import Item
from knockon.core.rules import Lag, Storm
from tests.scoring.story import START, Story, event, item, names, rule

CHAIN = rule("a x -> b y"), rule("b y -> c z")
DROPS = Storm(items=tuple(item(f"web{number} drop") for number in range(10)))
RACK = [f"vm{number} InstanceDown" for number in range(24)]
CRITICAL = {"severity": "critical", "lasting": True}


def _days(story, days, *alerts):
    """Each alert is a second of the day and its text. Returns how many incidents each day had."""
    counts = []
    for day in days:
        before = len(story.skip(day * 86400).incidents)
        for second, text in alerts:
            story.at(day * 86400 + second, text, severity="critical", end=day * 86400 + 900)
        counts.append(len(story.incidents) - before)
    return counts


def test_critical_alerts_that_keep_beginning_together_become_one_incident_across_clusters():
    alerts = (0, "redis Evicting"), (150, "cart Errors cluster=eu"), (170, "cart Errors cluster=us")
    assert _days(Story(), range(1, 5), *alerts) == [3, 3, 1, 1]


def test_a_storm_does_not_take_a_critical_alert_that_is_known_to_come_without_it():
    story, storm = Story(), [(0, text) for text in RACK]
    _days(story, range(1, 7), *storm)
    _days(story, range(7, 13), (0, "redis Evicting"))
    assert _days(story, [13], *storm, (10, "redis Evicting")) == [2]


def test_two_critical_alerts_of_one_namespace_are_one_incident_on_a_fresh_server():
    story = Story().at(0, "db DbDown namespace=shop", onset=-60, **CRITICAL)
    assert len(story.at(6, "web Errors namespace=shop", onset=-114, **CRITICAL).incidents) == 1


@pytest.mark.parametrize(("changed", "incidents"), [("cart", 2), ("mail", 1)])
def test_a_deploy_during_an_outage_pages_for_what_it_breaks(changed, incidents):
    story = (
        Story().at(0, "web Errors", "api Errors", **CRITICAL).at(20, f"{changed} Deploy", severity="change")
    )
    assert len(story.at(60, "cart Errors", **CRITICAL).incidents) == incidents


@pytest.mark.parametrize(("end", "incidents"), [(3000, 1), (300, 2)])
def test_a_critical_alert_joins_its_hosts_warning_for_as_long_as_that_fires(end, incidents):
    story = Story().at(0, "vm1 DiskFilling", end=end).at(1500, "vm1 DiskFull", **CRITICAL)
    assert len(story.incidents) == incidents


@pytest.mark.parametrize(
    ("labels", "onset", "incidents"), [("", None, 1), ("", 880, 2), ("env=test", None, 2)]
)
def test_a_warning_that_may_have_been_held_joins_its_services_outage(labels, onset, incidents):
    story = Story().at(0, "cart Errors service=cart env=prod", **CRITICAL)
    story.at(900, f"cart-1 CrashLooping service=cart {labels}", onset=onset, lasting=True)
    assert len(story.incidents) == incidents


def test_a_cause_that_always_fires_ten_minutes_after_its_symptom_comes_to_join_it():
    assert _days(Story(), range(1, 5), (0, "web Errors"), (600, "db Connections")) == [2, 2, 1, 1]


def test_a_usual_cause_that_begins_after_its_usual_symptom_pages_by_itself():
    story = Story()
    assert _days(story, range(1, 5), (0, "redis Evicting"), (150, "cart Errors"))[-1] == 1
    assert _days(story, [5], (0, "cart Errors"), (60, "redis Evicting")) == [2]


def test_a_chain_is_one_incident_with_its_first_cause_and_evidence():
    [incident] = Story(*CHAIN).at(0, "a x").at(40, "b y").at(90, "c z", severity="critical").incidents
    assert (incident.cause, incident.severity) == (event(0, "a x"), "critical")
    assert [(each.after[0].host, each.event.host, each.rule) for each in incident.evidence] == [
        ("a", "b", rule_id(CHAIN[0])),
        ("b", "c", rule_id(CHAIN[1])),
    ]


def test_an_info_event_is_an_incident_only_as_part_of_something():
    story = Story(*CHAIN).at(0, "a x", "d w", severity="info")
    assert not story.incidents
    assert story.at(40, "b y").until(1000).groups == [["a x", "b y"]]


def test_of_two_possible_causes_the_one_whose_lag_fits_takes_the_effect():
    story = Story(rule("a x -> c z"), rule("b y -> c z", lag_s=Lag(280, 300, 320)))
    assert story.at(0, "b y").at(297, "a x").at(300, "c z").groups == [["a x"], ["b y", "c z"]]


def test_a_common_event_at_an_odd_lag_is_left_to_chance():
    assert len(Story(rule("a x -> b y", lift=3)).at(0, "a x").at(550, "b y").incidents) == 2


def test_a_conjunction_merges_the_incidents_of_its_parts():
    story = Story(rule("a x + b y -> c z")).at(0, "a x").at(20, "b y", severity="critical").at(60, "c z")
    [incident], [gone] = (
        story.incidents,
        [each for each in story.raised if getattr(each, "merged_into", None)],
    )
    assert (incident.cause.host, len(incident.events)) == ("a", 3)
    assert (gone.merged_into, gone.severity) == (incident.id, "warning")


def test_a_small_storm_need_not_wait_for_its_last_member():
    story = Story(storms=[Storm(items=DROPS.items[:4])]).at(0, "web0 drop").at(9, "web1 drop")
    assert list(map(len, story.at(18, "web2 drop").groups)) == [3]


def test_a_rule_from_any_host_to_one_host_groups_what_it_warned_of():
    story = Story(rule("down -> lb errors")).at(0, "lb errors")
    story.at(1000, "web1 down").at(1040, "lb errors").at(2000, "web2 down").at(2040, "lb errors")
    assert [warning.outcome for warning in story.warnings] == ["came_true"] * 2
    assert story.groups == [["lb errors"], ["lb errors", "web1 down"], ["lb errors", "web2 down"]]


def test_a_storm_goes_on_through_a_restart():
    story = Story(storms=[DROPS]).at(0, "web1 drop", "web2 drop", "web3 drop", "web4 drop").restart()
    assert list(map(len, story.at(10, "web5 drop").groups)) == [5]


def test_a_late_cause_takes_its_place_in_the_same_incident():
    story = Story(*CHAIN).at(100, "b y")
    before = story.incidents[0].id
    [incident] = story.arrives(500, event(60, "a x")).incidents
    assert (incident.id, incident.cause) == (before, event(60, "a x"))
    assert [str(warning.expected) for warning in story.warnings] == ["c z"]


def test_a_late_link_joins_the_two_ends_of_a_chain():
    story = Story(*CHAIN).at(0, "a x").at(90, "c z").arrives(200, event(45, "b y"))
    assert (story.groups, story.incidents[0].cause.host) == ([["a x", "b y", "c z"]], "a")


def test_in_one_second_the_rule_says_which_is_the_cause():
    for order in (("a x", "b y", "c z"), ("c z", "b y", "a x"), ("b y", "c z", "a x"), ("c z", "a x", "b y")):
        at_once = [rule(text, lag_s=Lag(0, 0, 5)) for text in ("a x -> b y", "b y -> c z")]
        assert [incident.cause.host for incident in Story(*at_once).at(0, *order).incidents] == ["a"]


def sizes(story):
    return sorted(map(len, story.groups))


def test_alerts_that_share_nothing_stay_apart_however_close():
    texts = [f"host{number} kind{number} cluster=eu job=node" for number in range(6)]
    assert sizes(Story().at(0, *texts)) == sizes(Story().at(0, *texts, **CRITICAL)) == [1] * 6


def test_with_no_rules_a_switch_and_its_hosts_are_one_incident_and_one_page():
    story = Story()
    for number, text in enumerate(RACK):
        story.arrives(200 + number // 2, event(200 + number // 2, text, onset=20 + number // 2, **CRITICAL))
    [incident] = story.at(300, "sw1 SwitchDown", onset=0, **CRITICAL).until(305).incidents
    assert (len(incident.events), incident.pages, incident.time) == (25, 1, START)
    assert incident.title == "sw1 SwitchDown, affecting vm0, vm1 and 22 more"
    assert incident.evidence[-1].why[0] == "The fault had already reached several hosts."


def test_alerts_on_one_node_join_whatever_their_kinds():
    story = (
        Story()
        .at(0, "n1 NodeNotReady node=n1")
        .at(100, "cart-1 PodNotReady node=n1", "pay-1 Evicted node=n2")
    )
    assert story.groups == [["cart-1 PodNotReady", "n1 NodeNotReady"], ["pay-1 Evicted"]]


def test_onsets_count_and_not_the_times_of_firing():
    story = Story().at(0, "db1 Slow", lasting=True).at(900, "db1 Saturated", onset=0, lasting=True)
    assert story.at(900, "web1 Slow", lasting=True).groups == [["db1 Saturated", "db1 Slow"], ["web1 Slow"]]


def test_the_topology_joins_a_dependency_to_what_depends_on_it():
    def groups(**topology):
        return (
            Story(**topology)
            .at(0, "db1 Down", **CRITICAL)
            .at(60, "api-1 Errors service=api", **CRITICAL)
            .groups
        )

    assert (len(groups()), len(groups(depends_on=[("api", "db1")]))) == (2, 1)


def test_staging_and_prod_are_two_incidents_and_each_ends_by_itself():
    staging, prod = "api Errors env=staging", "api Errors env=prod"
    story = Story().at(0, staging, prod, **CRITICAL).arrives(100, event(0, staging, "critical", end=100))
    [still_open] = story.until(200).scorer.open_alerts()
    assert (still_open.cause.labels, [each.pages for each in story.incidents]) == ({"env": "prod"}, [1, 1])


def test_a_rule_joins_alerts_of_two_estates():
    assert sizes(Story(*CHAIN).at(0, "a x cluster=eu").at(40, "b y cluster=us")) == [2]


def test_a_database_outside_two_clusters_takes_what_it_brings_down_in_both():
    slow = [
        f"{name} Slow service={name} cluster={where}" for name in ("cart", "pay", "mail") for where in "ab"
    ]
    story = Story().at(0, "pg-1 Saturated", "pg-1 SlowQueries", **CRITICAL).at(15, *slow, **CRITICAL)
    assert [each.suspects[0].name for each in story.incidents] == ["pg-1"]


def test_an_alert_that_fires_alone_all_day_stays_out_of_a_storm():
    def with_the_storm(days_alone):
        story = Story()
        for hour in range(0, 24 * days_alone, 3):
            story.at(3600 * hour, "vm1 ClockSkew").skip(3600 * (hour + 3))
        return sizes(story.at(story.second, *RACK[:3]).at(story.second + 200, "vm1 ClockSkew"))

    assert (with_the_storm(0), with_the_storm(3)[-1]) == ([4], 3)


def test_a_kind_that_usually_comes_alone_is_still_one_incident_when_it_surges():
    story = Story()
    for number in range(40):
        story.at(2000 * number, RACK[number % 24], **CRITICAL)
        story.arrives(2000 * number + 5, event(2000 * number, RACK[number % 24], end=2000 * number + 5))
        story.skip(2000 * (number + 1))
    [storm] = story.at(story.second, *RACK, **CRITICAL).scorer.open_alerts()
    assert (len(storm.events), storm.pages) == (24, 1)


def test_a_storm_that_has_gone_quiet_does_not_take_the_next():
    assert sizes(Story().at(0, *RACK).at(300, *RACK)) == [24, 24]


def test_a_mined_storm_joins_kinds_that_share_nothing_else():
    texts = [f"host{number} kind{number}" for number in range(5)]
    assert sizes(
        Story(storms=[Storm(items=tuple(map(item, texts)))]).at(0, *texts[:4]).at(300, texts[4])
    ) == [1, 4]


@pytest.mark.parametrize("attend", ["acknowledge", "silence"])
@pytest.mark.parametrize("severity", ["warning", "critical"])
def test_an_incident_that_nobody_listens_to_takes_no_unexplained_critical_alert(attend, severity):
    story = Story(rule("vm1 InstanceDown -> lb Errors")).at(0, *RACK, severity=severity, lasting=True)
    [storm] = story.incidents
    if attend == "silence":
        story.scorer.is_silenced = {storm.id}.__contains__
    else:
        story.scorer.acknowledge(storm, "ops")
    story.at(20, "vm2 DiskFull", "pay Down", **CRITICAL)
    assert (len(storm.events), [each.pages for each in story.incidents[1:]]) == (24, [1, 1])
    story.at(30, "vm3 HighLoad").at(45, "lb Errors", **CRITICAL)
    assert {"vm3 HighLoad", "lb Errors"} < set(names(storm))


def test_simultaneous_alerts_give_the_same_incidents_in_any_order():
    texts = [*RACK[:5], "sw1 SwitchDown", "a Errors env=prod", "a Errors env=test", "a Slow env=prod"]
    told = set()
    for seed in range(10):
        story = Story().at(0, *random.Random(seed).sample(texts, len(texts)), **CRITICAL)
        told.add(
            frozenset((each.id, each.title, str(each.suspects), *names(each)) for each in story.incidents)
        )
    assert len(told) == 1


def test_simultaneous_alerts_that_arrive_one_by_one_are_grouped_alike_in_any_order():
    told = set()
    for texts in permutations([*RACK[:3], "vm1 Unreachable", "sw1 SwitchDown"]):
        story = Story()
        for text in texts:
            story.at(0, text, **CRITICAL)
        told.add(frozenset((each.title, each.pages, *names(each)) for each in story.until(5).incidents))
    assert len(told) == 1


def test_the_same_alert_all_over_systems_that_share_no_label_is_one_incident():
    texts = [f"pod{at} Timeouts service=s{at % 200} node=n{at % 40}" for at in range(400)]
    story = Story().at(0, *texts).skip(9000).at(9000, *texts, **CRITICAL)
    assert [each.pages for each in story.incidents] == [0, 1]


def test_a_cause_and_one_symptom_in_one_namespace_of_a_quiet_fleet_page_once():
    story = Story().at(0, "pg PgDown namespace=shop team=db", **CRITICAL)
    [incident] = story.at(6, "web1 Errors namespace=shop team=pay", **CRITICAL).incidents
    assert (incident.pages, incident.suspects[0].name) == (1, "pg")


def test_the_effects_of_one_mined_cause_join_before_it_fires_even_across_clusters():
    slow = [Item(event="Slow", labels={"service": name}) for name in ("cart", "pay")]
    rules = [replace(rule("pg Saturated -> Slow"), consequent=each) for each in slow]
    assert sizes(
        Story(*rules).at(0, "cart Slow service=cart cluster=eu").at(20, "pay Slow service=pay cluster=us")
    ) == [2]
