from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from knockon.core.alerts import rule_id
from knockon.core.events import Event
from knockon.core.rules import Flapping, History, Lifetime, Reach, Rule, RuleSet
from tests.scoring.story import START, Story, event, item, rule

IO = rule("db1 io_wait -> web3 http_5xx")


def test_an_antecedent_warns_of_its_consequent_with_a_probability_a_time_and_the_reason():
    [warning] = Story(IO).at(10, "db1 io_wait").warnings
    assert (warning.expected, warning.probability) == (item("web3 http_5xx"), 0.8)
    assert (warning.likely_at, warning.by) == (START + 55, START + 610)
    assert warning.because == (event(10, "db1 io_wait"),)


def test_each_warning_is_marked_afterwards_and_the_rule_shows_its_record():
    story = Story(IO).at(10, "db1 io_wait").at(50, "web3 http_5xx").at(1000, "db1 io_wait").until(1700)
    assert [warning.outcome for warning in story.warnings] == ["came_true", "missed"]
    record = story.scorer.record(rule_id(IO))
    assert (record.warnings, record.came_true, record.missed, record.mean_lead_s) == (2, 1, 1, 40)


def test_a_consequent_after_the_window_is_a_miss():
    story = Story(IO).at(0, "db1 io_wait").at(605, "web3 http_5xx").until(700)
    assert [warning.outcome for warning in story.warnings] == ["missed"]


def test_an_unlikely_rule_does_not_warn():
    assert not Story(rule("db1 io_wait -> web3 http_5xx", 0.29)).at(0, "db1 io_wait").warnings


def test_a_flapping_antecedent_warns_once_an_episode():
    story = Story(IO)
    for second in (0, 40, 80, 120, 300):
        story.at(second, "db1 io_wait")
    assert [warning.time - START for warning in story.warnings] == [0, 300]


def test_a_slow_flapper_has_its_own_episode_gap():
    story = Story(IO, flapping=[Flapping(host="db1", event="io_wait", episode_gap_s=200)])
    assert len(story.at(0, "db1 io_wait").at(150, "db1 io_wait").warnings) == 1


def test_what_starts_at_the_same_moment_is_not_warned_of():
    assert not Story(IO).at(0, "db1 io_wait", "web3 http_5xx").warnings


def test_a_conjunction_warns_once_it_is_complete():
    story = Story(rule("a x + b y -> c z"))
    assert not story.at(0, "a x").at(700, "b y").warnings
    [warning] = story.at(800, "a x").warnings
    assert warning.because == (event(700, "b y"), event(800, "a x"))


def test_a_conjunction_that_starts_all_at_once_warns_once():
    assert (
        len(
            [
                alert
                for alert in Story(rule("a x + b y -> c z")).at(0, "a x", "b y").raised
                if alert.kind == "warning"
            ]
        )
        == 1
    )


def test_a_late_part_completes_a_conjunction_at_the_time_of_its_last():
    [warning] = Story(rule("a x + b y -> c z")).at(100, "b y").arrives(120, event(50, "a x")).warnings
    assert warning.time == START + 100


def test_a_rule_that_has_stopped_holding_stops_warning_until_it_holds_again():
    story = Story(IO)
    for episode in range(10):
        story.at(1000 * episode, "db1 io_wait")
    assert 3 <= len(story.warnings) <= 5
    assert not story.scorer.record(rule_id(IO)).holding
    told = len(story.warnings)
    for episode in range(10, 14):
        story.at(1000 * episode, "db1 io_wait").at(1000 * episode + 40, "web3 http_5xx")
    assert len(story.warnings) >= told + 2


def test_the_stated_probability_moves_to_what_is_observed():
    story = Story(rule("db1 io_wait -> web3 http_5xx", 0.95, count=10), window_s=60)
    for episode in range(200):
        story.at(100 * episode, "db1 io_wait")
        if episode % 5 < 3:
            story.at(100 * episode + 30, "web3 http_5xx")
    stated = [warning.probability for warning in story.warnings[-50:]]
    assert sum(stated) / 50 == pytest.approx(0.6, abs=0.05)


def test_a_rule_whose_lifetime_ended_long_ago_starts_silent():
    first, last, end = (datetime(2026, 12, day, tzinfo=UTC) for day in (1, 3, 15))
    old = rule("db1 io_wait -> web3 http_5xx", lifetime=Lifetime(first, last))
    assert not Story(old, history=History(first, end, 1, 1, 1)).at(0, "db1 io_wait").warnings


def test_a_rule_between_kinds_expects_its_consequent_on_the_same_host():
    story = Story(rule("io_wait -> slow")).at(0, "db1 io_wait", "db2 io_wait").at(30, "db2 slow").until(700)
    assert {str(warning.expected): warning.outcome for warning in story.warnings} == {
        "db1 slow": "missed",
        "db2 slow": "came_true",
    }
    [link] = (each for incident in story.incidents for each in incident.evidence or () if each.rule)
    assert (link.after[0].host, link.event.host) == ("db2", "db2")


def test_a_rule_between_kinds_reaches_neighbours_with_their_own_chance():
    spreading = rule("link_down -> loss", reach=Reach(same_host=0.7, neighbour=0.4))
    story = (
        Story(spreading, topology=[("a", "b"), ("b", "c")]).at(0, "a link_down").at(30, "b loss", "c loss")
    )
    assert {str(each.expected): each.probability for each in story.warnings} == {"a loss": 0.7, "b loss": 0.4}
    assert [each.event.host for each in story.incidents[0].evidence if each.rule] == ["b"]


def test_neighbours_are_warned_of_when_it_is_likely_to_reach_one_of_them():
    spreading = rule("link_down -> loss", reach=Reach(same_host=0.0, neighbour=0.2))
    story = Story(spreading, topology=[("a", "b"), ("a", "c")]).at(0, "b link_down")
    assert not story.warnings
    warnings = story.at(1000, "a link_down").warnings
    assert [(each.expected.host, round(each.probability, 1)) for each in warnings] == [("b", 0.2), ("c", 0.2)]


def test_a_rule_between_kinds_stops_warning_on_a_host_where_it_never_comes_true():
    story = Story(rule("io_wait -> slow", 0.5), window_s=60)
    for episode in range(40):
        story.at(100 * episode, "db1 io_wait", "db2 io_wait").at(100 * episode + 30, "db1 slow")
    assert {warning.expected.host for warning in story.warnings[-20:]} == {"db1"}
    assert story.warnings[-1].probability > 0.85


@pytest.mark.limit("hosts in the live record of a rule between kinds")
def test_a_rule_remembers_only_so_many_hosts():
    story = Story(rule("io_wait -> slow"))
    story.at(0, "old io_wait").at(10, *(f"pod{number} io_wait" for number in range(2000))).until(700)
    [record] = story.scorer.rulebook.records.values()
    assert len(record.hosts) == 2000 and "old" not in record.hosts


def test_a_warning_is_as_severe_as_what_it_expects_has_been():
    story = Story(IO).at(0, "web3 http_5xx", severity="critical").at(1000, "db1 io_wait", severity="info")
    assert [warning.severity for warning in story.warnings] == ["critical"]


def test_a_muted_rule_neither_warns_nor_groups():
    story = Story(IO)
    story.scorer.set_rules(story.rules, muted={rule_id(IO)})
    story.at(0, "db1 io_wait").at(40, "web3 http_5xx")
    assert (story.warnings, len(story.incidents)) == ([], 2)
    assert story.scorer.record(rule_id(IO)).muted


def test_a_written_rule_needs_only_its_items_and_overrides_a_mined_one():
    story = Story(IO)
    story.scorer.set_rules(
        story.rules, [Rule(antecedent=IO.antecedent, consequent=IO.consequent, confidence=0.5)]
    )
    story.at(0, "db1 io_wait").at(590, "web3 http_5xx")
    assert [warning.probability for warning in story.warnings] == [0.5]
    assert story.groups == [["db1 io_wait", "web3 http_5xx"]]


def test_new_rules_take_over_with_no_gap():
    story = Story(IO).at(0, "db1 io_wait", "a x")
    newer = rule("db1 io_wait -> web3 http_5xx", 0.7)
    story.scorer.set_rules(RuleSet(rules=[newer, rule("a x -> b y")]))
    story.at(40, "web3 http_5xx", "b y")
    assert story.scorer.record(rule_id(IO)).came_true == 1
    assert story.groups == [["a x", "b y"], ["db1 io_wait", "web3 http_5xx"]]


def test_a_warning_is_still_settled_after_its_rule_has_gone():
    story = Story(IO).at(0, "db1 io_wait")
    story.scorer.set_rules(None)
    assert [warning.outcome for warning in story.until(700).warnings] == ["missed"]


def test_the_old_rules_work_on_while_new_ones_are_prepared():
    story = Story(kept := rule("a x -> b y"))
    prepared = story.scorer.prepare(story.rules, [rule("c x -> d y")], ())
    story.at(0, "a x", "c x").at(40, "b y")
    story.scorer.put_to_work(prepared)
    story.at(1000, "c x")
    assert [warning.time - START for warning in story.warnings] == [0, 1000]
    assert story.scorer.record(rule_id(kept)).came_true == 1


FILLS = rule("filling -> full", same=("host", "mountpoint"))


def labelled(second, text, hold=0, lasting=False, **labels):
    return Event(START + second, *text.split(), lasting=lasting, onset=START + second - hold, labels=labels)


def test_a_rule_warns_on_the_labels_that_its_sides_share():
    story = Story(FILLS).arrives(0, *(labelled(0, "new filling", mountpoint=each) for each in ("/", "/var")))
    story.arrives(40, labelled(40, "new full", mountpoint="/var"), labelled(40, "other full", mountpoint="/"))
    assert {str(each.expected): each.outcome for each in story.until(700).warnings} == {
        'new full{mountpoint="/"}': "missed",
        'new full{mountpoint="/var"}': "came_true",
    }


def test_an_alert_that_is_already_firing_is_not_warned_of_until_it_has_ended():
    full = labelled(0, "db1 full", lasting=True, mountpoint="/")
    story = Story(FILLS).arrives(0, full).arrives(5000, labelled(5000, "db1 filling", mountpoint="/"))
    assert not story.restart().arrives(5500, labelled(5500, "db1 filling", mountpoint="/")).warnings
    story.arrives(6000, replace(full, end=START + 6000))
    assert story.arrives(7000, labelled(7000, "db1 filling", mountpoint="/")).warnings


def test_a_consequent_with_a_long_hold_is_waited_for():
    story = Story(rule("a x -> b y", hold_s=900)).at(0, "a x").arrives(950, labelled(950, "b y", hold=900))
    assert [(each.likely_at - START, each.outcome) for each in story.warnings] == [(945, "came_true")]


def test_a_cause_that_fires_after_its_effect_would_have_does_not_warn():
    assert not Story(IO).arrives(300, labelled(300, "db1 io_wait", hold=300)).warnings


@pytest.mark.parametrize(
    "written",
    [rule("db* io_* -> web3 http_5xx"), rule("DB1 IO_Wait -> Web3 HTTP_5xx"), replace(IO, confidence=0.05)],
)
def test_a_written_rule_warns_with_a_glob_another_letter_case_or_a_low_confidence(written):
    story = Story()
    story.scorer.set_rules(None, [written])
    assert [each.outcome for each in story.at(0, "db1 io_wait").at(40, "web3 http_5xx").warnings] == [
        "came_true"
    ]


def test_a_retired_host_is_not_warned_of_until_it_is_heard_again():
    story = Story(IO)
    story.scorer.retire("web3", story.now)
    assert not story.at(0, "db1 io_wait").warnings
    assert story.at(1000, "web3 booted").at(2000, "db1 io_wait").warnings


def test_pods_that_come_and_go_leave_nothing_behind():
    story = Story(rule("crash -> slow"), window_s=60)
    for number in range(300):
        story.at(10 * number, f"pod{number} crash")
    assert sum(len(pattern.starts) for pattern in story.scorer.rulebook.patterns) < 60
