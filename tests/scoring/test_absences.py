from datetime import UTC, datetime

from knockon.core.events import Event
from knockon.core.rules import History, Lifetime, Schedule
from knockon.scoring import LiveScorer, LiveSettings
from tests.scoring.story import START, Story, event, item, rule

HOURLY = Schedule(host="db1", event="backup", period_s=3600)
PHASED = Schedule(host="db1", event="backup", period_s=3600, phase_s=600, tolerance_s=5)


def run_hourly(story, hours, at=600):
    for hour in hours:
        story.at(3600 * hour + at, "db1 backup")
    return story


def fleet(hosts=10, *rules, **rule_set):
    story = Story(*rules, **rule_set)
    story.beating = {"db1": "east", **{f"web{number}": "east" for number in range(1, hosts)}}
    story.sites = {"east": False}
    return story.until(100)


def reasons(story):
    return [(absence.reason, absence.expected.host) for absence in story.absences]


def test_a_job_that_stops_is_missed_once_and_resolves_when_it_is_back():
    story = run_hourly(Story(schedules=[HOURLY]), range(3)).until(3600 * 6)
    [absence] = story.absences
    assert (absence.expected, absence.time) == (item("db1 backup"), START + 3 * 3600 + 1200)
    assert run_hourly(story, [6]).absences[0].resolved_at == story.now


def test_a_job_that_is_a_few_minutes_late_is_not_missed():
    story = Story(schedules=[HOURLY]).at(600, "db1 backup").at(4500, "db1 backup").at(7800, "db1 backup")
    assert not story.absences


def test_a_job_that_never_runs_at_all_is_missed():
    assert reasons(Story(schedules=[HOURLY]).until(4300)) == [("schedule", "db1")]


def test_a_stray_run_does_not_put_off_the_scheduled_one():
    story = run_hourly(Story(schedules=[PHASED]), [0]).at(3000, "db1 backup").until(4900)
    assert reasons(story) == [("schedule", "db1")]


def test_a_job_that_has_moved_is_missed_at_first_and_then_followed():
    story = run_hourly(run_hourly(Story(schedules=[PHASED]), [0, 1]), range(2, 8), at=2400)
    assert len(story.absences) == 2


def test_a_job_that_has_left_its_schedule_for_stray_runs_is_not_missed_for_ever():
    story = Story(schedules=[PHASED])
    for hour in range(0, 20, 2):
        story.at(3600 * hour + 2400, "db1 backup")
    assert len(story.absences) == 3
    assert len(run_hourly(story, [20]).until(3600 * 22).absences) == 4


def test_a_job_that_often_skips_must_skip_several_times():
    story = Story(schedules=[Schedule(host="db1", event="backup", period_s=3600, reliability=0.7)])
    assert not run_hourly(story, [0, 2, 5]).absences
    assert story.until(3600 * 10).absences


def test_a_job_that_ended_long_before_the_mined_history_did_is_not_expected():
    first, last, end = (datetime(2026, 12, day, tzinfo=UTC) for day in (1, 3, 15))
    ended = Schedule(host="db1", event="backup", period_s=3600, lifetime=Lifetime(first, last))
    assert not Story(schedules=[ended], history=History(first, end, 1, 1, 1)).until(9000).absences


def test_new_rules_and_a_restart_keep_a_deadline_and_do_not_repeat_an_absence():
    story = run_hourly(Story(schedules=[HOURLY]), [0]).until(3000)
    story.scorer.set_rules(story.rules)
    assert len(story.restart().until(4900).absences) == 1
    story.restart().until(15000)
    assert len([alert for alert in story.raised if alert.kind == "absence"]) == 1


def test_a_certain_consequent_that_does_not_follow_is_an_absence():
    story = Story(rule("db1 start -> db1 done", 1.0, count=30)).at(0, "db1 start").until(700)
    [absence] = story.absences
    assert (absence.reason, absence.because) == ("rule", (event(0, "db1 start"),))
    assert story.at(900, "db1 done").absences[0].resolved_at


def test_a_less_certain_or_less_tried_rule_raises_none():
    for unsure in (
        rule("db1 start -> db1 done", 0.98, count=300),
        rule("db1 start -> db1 done", 1.0, count=29),
    ):
        assert not Story(unsure).at(0, "db1 start").until(700).absences


def test_a_host_whose_heartbeats_stop_is_one_absence_and_its_jobs_are_none():
    story = fleet(10, rule("web1 start -> db1 done", 1.0), schedules=[HOURLY])
    del story.beating["db1"]
    story.at(110, "web1 start").until(9000)
    assert reasons(story) == [("host", "db1")]
    assert [warning.outcome for warning in story.warnings] == ["unknown"]
    story.beating["db1"] = "east"
    assert story.until(9010).absences[0].resolved_at


def test_a_clean_shutdown_and_a_retired_host_are_no_absence():
    story = fleet(schedules=[HOURLY]).at(100, "db1 disk_full", lasting=True)
    del story.beating["db1"], story.beating["web1"]
    story.scorer.liveness.goodbye("web1")
    story.note(story.scorer.retire("db1", story.now))
    assert not story.until(9000).absences
    assert not story.scorer.open_alerts()


def test_a_host_absence_that_was_resolved_by_hand_stays_resolved():
    story = fleet()
    del story.beating["db1"]
    story.scorer.resolve(story.until(300).absences[0], story.now)
    assert not story.until(900).scorer.open_alerts()


def test_an_admin_node_that_is_down_is_one_alert_and_not_one_for_each_host():
    story = fleet(schedules=[HOURLY])
    hosts, story.beating, story.sites = story.beating, {}, {}
    assert reasons(story.until(5000)) == [("site", "east")]
    story.sites = {"east": False}
    story.until(5020).beating = hosts
    story.arrives(5025, event(4200, "db1 backup")).until(5300)
    assert reasons(story) == [("site", "east")]
    assert story.absences[0].resolved_at


def test_an_admin_node_that_is_behind_is_one_alert():
    story = fleet()
    story.beating, story.sites = {}, {"east": True}
    assert reasons(story.until(1000)) == [("site", "east")]


def test_a_whole_site_going_silent_is_one_alert_until_only_a_few_are_left():
    story = fleet(20)
    hosts = dict(story.beating)
    for host in hosts:
        del story.beating[host]
        story.until(story.second + 1)
    assert reasons(story.until(1000)) == [("site", "east")]
    del hosts["db1"]
    story.beating = hosts
    assert [str(alert.expected) for alert in story.until(1200).scorer.open_alerts()] == ["db1 heartbeat"]


def test_when_the_super_node_was_down_nobody_is_blamed_but_a_host_that_died_meanwhile():
    story = fleet(schedules=[HOURLY])
    hosts, story.beating, story.sites = story.beating, {}, {}
    story.restart(down_s=5000).until(5110)
    del hosts["web1"]
    story.beating, story.sites = hosts, {"east": False}
    story.arrives(5115, event(4200, "db1 backup"))
    assert not story.until(5180).absences
    assert reasons(story.until(5300)) == [("host", "web1")]


def test_a_problem_that_merely_used_to_recur_is_not_missed_unless_a_person_asks():
    recurring = Schedule(host="db1", event="backup", period_s=3600, severity="warning")
    follows = rule("db1 start -> db1 failed", 1.0, count=30, severity="critical")
    story = run_hourly(Story(follows, schedules=[recurring]), range(3)).at(9000, "db1 start")
    assert not story.until(3600 * 6).absences
    story.scorer = LiveScorer(LiveSettings(expect=("back*", "failed")), story.rules)
    story.until(3600 * 6 + 60).at(3600 * 6 + 100, "db1 start").until(3600 * 8)
    assert sorted(reasons(story)) == [("rule", "db1"), ("schedule", "db1")]


def test_a_job_is_kept_only_by_runs_with_its_labels():
    story = Story(schedules=[Schedule(event="backup", labels={"env": "prod"}, period_s=3600)])
    for hour, env in enumerate(["prod", "prod", "test", "test"]):
        assert not story.absences or hour == 3
        story.arrives(3600 * hour, Event(START + 3600 * hour, "db1", "backup", "info", labels={"env": env}))
    assert [str(absence.expected) for absence in story.absences] == ['backup{env="prod"}']


def test_a_silent_host_is_missed_under_its_agents_labels():
    story = Story()
    story.scorer.liveness.heartbeat("db1", "east", story.now, 10, {"team": "pay"})
    assert story.scorer.liveness.health("db1", story.now) == "up"
    assert [str(absence.expected) for absence in story.until(600).absences] == ['db1 heartbeat{team="pay"}']
    assert story.scorer.liveness.health("db1", story.now) == "silent"
