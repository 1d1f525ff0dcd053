import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from knockon.core.errors import Conflict
from knockon.core.rules import Storm
from knockon.scoring.incidents import lifecycle
from knockon.scoring.replay import Summary, replay
from tests.scoring.story import START, Story, event, item, rule

CHAIN = rule("a x -> b y"), rule("b y -> c z")
DROPS = Storm(items=tuple(item(f"web{number} drop") for number in range(10)))
DOWN = {"severity": "critical", "lasting": True}


def test_with_no_rules_a_threshold_still_alerts():
    assert Story().at(0, "db1 disk_full", severity="critical").groups == [["db1 disk_full"]]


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


def test_two_mount_points_are_two_events_and_the_incident_waits_for_both():
    root, data = "db1 DiskFull mountpoint=/", "db1 DiskFull mountpoint=/data"
    story = Story().at(0, root, data, lasting=True).arrives(50, event(0, root, end=50)).until(500)
    [incident] = story.incidents
    assert (incident.active, incident.resolved_at) == (1, None)
    story.arrives(600, replace(event(0, data, end=600), expired=True)).until(700)
    assert (incident.resolved_at, [each.expired for each in incident.events]) == (START + 660, [False, True])


def test_a_merge_cannot_take_back_a_page():
    def pages(wait_s):
        story = Story(*CHAIN).at(0, "a x", "c z", **DOWN).arrives(wait_s, event(0, "b y"))
        return [incident.pages for incident in story.incidents]

    assert (pages(20), pages(45)) == ([1], [2])


@pytest.mark.parametrize("period_s", [180, 420])
def test_an_alert_that_flaps_is_one_incident_until_it_has_been_steady(period_s):
    story, starts = Story(), range(0, 6 * 3600, period_s)
    for second in starts:
        story.at(second, "a x", **DOWN).arrives(
            second + 60, event(second, "a x", "critical", end=second + 60)
        )
        if second in starts[:2]:
            story.until(second + 150).restart()
    [incident] = story.until(starts[-1] + 700).incidents
    assert (incident.flapping, incident.pages, incident.resolved_at) == (True, 2, START + starts[-1] + 660)
    assert sizes_in_replay([event(second, "a x", end=second + 60) for second in starts]) == [len(starts)]


@pytest.mark.parametrize(("days", "pages"), [(1, 1), (31, 2)])
def test_an_alert_that_flapped_lately_pages_once_when_it_flaps_again(days, pages):
    spells = [day * 86400 + second for day in (0, days) for second in (0, 300, 600)]
    events = [event(second, "a x", "critical", end=second + 60) for second in spells]
    assert [alert.pages for batch in replay(events, None, Summary()) for alert in batch] == [2, pages]


def test_that_an_alert_flaps_is_known_after_a_restart():
    story = Story()
    for second in (0, 300, 3000, 3300):
        story.at(second, "a x", **DOWN).arrives(second + 60, event(second, "a x", end=second + 60)).restart()
    assert [each.pages for each in story.until(5000).incidents] == [2, 1]


def test_an_event_with_no_end_that_keeps_its_pace_is_one_incident():
    assert sizes_in_replay([event(second, "a x") for second in range(0, 18000, 180)]) == [100]


def sizes_in_replay(events):
    return [len(alert.events) for batch in replay(events, None, Summary()) for alert in batch]


def test_an_alert_that_still_fires_after_a_resolve_by_hand_comes_back_once():
    story = Story().at(0, "a x", "a y", **DOWN)
    story.note(story.scorer.resolve(story.incidents[0], story.now, "ops"))
    assert (story.incidents[0].resolved_by, story.scorer.open_alerts()) == ("ops", [])
    with pytest.raises(Conflict):
        story.scorer.resolve(story.incidents[0], story.now)
    first, again = story.arrives(100, event(0, "a y", end=100)).restart().until(310).incidents
    assert ([each.event for each in again.events], again.pages, first.resolved_at) == (["x"], 1, START)
    story.note(story.scorer.resolve(again, story.now))
    assert not story.restart().until(3000).scorer.open_alerts()


def test_a_start_that_is_sent_again_after_a_resolve_by_hand_opens_a_new_incident_that_its_end_resolves():
    story = Story().at(0, "a x", **DOWN)
    for second in (20, 40):
        story.note(story.scorer.resolve(story.scorer.open_alerts()[0], story.now))
        story.arrives(second, event(0, "a x", **DOWN))
    assert (len(story.incidents), len(story.scorer.open_alerts())) == (3, 1)
    assert (
        not story.restart().until(900).arrives(900, event(0, "a x", end=900)).until(970).scorer.open_alerts()
    )


@pytest.mark.parametrize("how", ["a resend", "a heartbeat"])
def test_a_retired_hosts_alerts_end_and_come_back_if_it_still_runs(how):
    story = Story().at(0, "a x", **DOWN)
    story.note(story.scorer.retire("a", story.now))
    story.arrives(1, replace(event(0, "a x", end=0.1), expired=True))
    assert not story.until(100).scorer.open_alerts()
    if how == "a resend":
        story.arrives(100, event(0, "a x", **DOWN))
    else:
        story.beating = {"a": "site"}
    [back] = story.until(140).scorer.open_alerts()
    assert back.id != story.incidents[0].id
    assert (back.active, back.pages) == (1, 1)


def test_a_resend_in_one_batch_with_the_end_that_retiring_wrote_still_fires():
    story = Story().at(0, "a x", **DOWN)
    story.note(story.scorer.retire("a", story.now))
    story.arrives(1, replace(event(0, "a x", end=0.1), expired=True), event(0, "a x", **DOWN))
    assert [each.active for each in story.until(200).scorer.open_alerts()] == [1]


@pytest.mark.parametrize(("again_s", "pages"), [(500, 1), (900, 2)])
def test_a_critical_alert_pages_again_once_the_earlier_ones_have_recovered(again_s, pages):
    lingering = [event(second, f"a slow{second}", end=2000) for second in range(5, 1000, 60)]
    critical = [event(0, "a x", "critical", end=60), event(again_s, "a y", "critical", end=1000)]
    events = sorted([*lingering, *critical], key=lambda each: each.time)
    assert [alert.pages for batch in replay(events, None, Summary()) for alert in batch] == [pages]


@pytest.mark.limit("events in one incident")
def test_a_full_incident_is_followed_by_another(monkeypatch):
    monkeypatch.setattr(lifecycle, "MAX_INCIDENT_EVENTS", 1000)
    assert sizes_in_replay([event(second, "a x") for second in range(1005)]) == [1000, 5]


@pytest.mark.parametrize(("first_s", "then_s"), [(0, 10), (0, 2000), (2000, 2005)])
def test_a_graver_copy_of_a_start_pages(first_s, then_s):
    story = Story().arrives(first_s, event(0, "a x", lasting=True)).arrives(then_s, event(0, "a x", **DOWN))
    [incident] = story.until(then_s + 40).incidents
    assert (incident.severity, incident.cause.severity, incident.pages, len(incident.events)) == (
        "critical",
        "critical",
        1,
        1,
    )


@pytest.mark.parametrize(("back", "pages"), [("db1 slow", 1), ("db1 down", 2)])
def test_an_incident_that_reopens_counts_a_page_only_for_a_critical_alert(back, pages):
    story = Story().arrives(0, event(0, "db1 down", "critical", end=60), event(0, "db1 slow", end=60))
    story.arrives(200, event(200, back, "critical" if pages > 1 else "warning", lasting=True)).until(300)
    [incident] = story.incidents
    assert (incident.reopened, incident.pages) == (1, pages)
