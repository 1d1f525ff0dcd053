from hypothesis import given
from hypothesis import strategies as st

from knockon.core.alerts import rule_id
from knockon.core.rules import Lag, Storm
from tests.scoring.story import START, Story, event, item, rule

CHAIN = rule("a x -> b y"), rule("b y -> c z")
DROPS = Storm(items=tuple(item(f"web{number} drop") for number in range(10)))


def test_a_chain_is_one_incident_with_its_first_cause_and_evidence():
    [incident] = Story(*CHAIN).at(0, "a x").at(40, "b y").at(90, "c z", severity="critical").incidents
    assert (incident.cause, incident.severity) == (event(0, "a x"), "critical")
    assert [(each.after[0].host, each.event.host, each.rule) for each in incident.evidence] == [
        ("a", "b", rule_id(CHAIN[0])),
        ("b", "c", rule_id(CHAIN[1])),
    ]


def test_with_no_rules_a_threshold_still_alerts():
    assert Story().at(0, "db1 disk_full", severity="critical").groups == [["db1 disk_full"]]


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


def test_an_incident_resolves_after_a_quiet_window_and_then_takes_no_new_alerts():
    story = Story(*CHAIN).at(0, "a x").until(605)
    assert story.incidents[0].resolved_at == START + 600
    assert story.arrives(610, event(45, "b y")).groups == [["a x"], ["b y"]]


def test_an_incident_stays_open_until_its_events_end_but_swallows_nothing_meanwhile():
    story = Story(*CHAIN).at(0, "a x", lasting=True).at(5000, "b y")
    lingering = story.incidents[0]
    assert (lingering.resolved_at, story.groups) == (None, [["a x"], ["b y"]])
    story.arrives(6000, event(0, "a x", end=6000)).until(6065)
    assert (lingering.resolved_at, lingering.cause.end) == (START + 6060, START + 6000)


def test_a_silent_host_has_not_recovered():
    story = Story()
    story.beating = {"db1": "site"}
    story.at(10, "db1 disk_full", lasting=True).beating.clear()
    assert story.until(5000).incidents[0].resolved_at is None


def test_an_acknowledgement_lasts_until_the_incident_gets_worse():
    story = Story(*CHAIN).at(0, "a x")
    [incident] = story.scorer.acknowledge(story.incidents[0], "ops").alerts()
    story.at(40, "b y")
    assert incident.acknowledged_by == "ops"
    story.at(80, "c z", severity="critical")
    assert incident.acknowledged_by is None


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


def test_a_copy_of_an_event_changes_nothing():
    story = Story(*CHAIN).at(0, "a x").arrives(5, event(0, "a x")).restart().arrives(9, event(0, "a x"))
    assert (story.groups, len(story.raised)) == ([["a x"]], 2)


def test_an_end_that_overtakes_its_start_still_ends_it():
    for delay in (30, 5000):
        story = Story().arrives(delay, event(0, "a x", end=20), event(0, "a x", lasting=True))
        assert not story.until(delay + 700).scorer.open_alerts()


def test_a_backlog_alerts_only_for_what_is_still_active():
    story = Story(*CHAIN).arrives(
        5000, event(0, "a x"), event(40, "b y", lasting=True), event(50, "db1 disk_full", lasting=True)
    )
    story.arrives(5010, event(40, "b y", end=90)).until(5100)
    assert (story.groups, story.warnings) == ([["db1 disk_full"]], [])
    assert story.arrives(5200, event(50, "db1 disk_full", end=5200)).until(5270).incidents[0].resolved_at


def test_a_backlog_waits_for_its_admin_node_to_catch_up():
    story = Story()
    story.beating, story.sites = {"a": "east"}, {"east": True}
    story.arrives(5000, event(0, "a x", lasting=True)).arrives(5300, event(0, "a x", end=4000))
    story.sites["east"] = False
    assert not story.until(5500).incidents


def test_a_host_whose_clock_is_fast_still_alerts():
    story = Story().arrives(0, event(9000, "a x"), event(9000, "b y", lasting=True)).until(60)
    assert story.groups == [["a x"], ["b y"]]
    story.arrives(100, event(9000, "b y", end=9100)).until(800)
    assert not story.scorer.open_alerts()


arrivals = st.lists(
    st.tuples(
        st.integers(0, 100),
        st.integers(0, 400),
        st.sampled_from(["a x", "b y", "c z", "web1 drop", "web2 drop", "web3 drop"]),
        st.booleans(),
    ),
    max_size=30,
)


@given(arrivals)
def test_in_any_order_and_through_restarts_each_event_ends_up_in_exactly_one_incident(arrivals):
    story, sent = Story(*CHAIN, rule("a x + c z -> web1 drop"), rule("c z -> a x"), storms=[DROPS]), set()
    for wait, delay, text, restart in arrivals:
        late = event(story.second + wait - delay, text)
        sent.add(late)
        story.arrives(story.second + wait, late)
        if restart:
            story.restart()
    story.until(story.second + 700)
    filed = [each for incident in story.incidents for each in incident.events]
    assert (len(filed), set(filed)) == (len(sent), sent)
    assert all(incident.time == min(each.time for each in incident.events) for incident in story.incidents)
    assert not story.scorer.open_alerts()
