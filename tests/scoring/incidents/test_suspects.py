from knockon.core.things import Topology
from knockon.scoring.incidents.suspects.case import Case
from knockon.scoring.incidents.suspects.ranking import rank
from tests.scoring.story import Story, event, rule

PODS = [f"cart-{number} CrashLooping service=cart pod=cart-{number} node=n{number}" for number in range(3)]
SLOW = [f"web{number} Slow" for number in range(6)]


def ranked(*texts, **known):
    return rank(Case([event(0, text) for text in texts], **known))


def test_a_service_is_the_suspect_when_all_its_pods_alert_and_a_pod_when_only_it_does():
    whole, part = ranked(*PODS, *SLOW)[0], ranked(PODS[0], *SLOW)[0]
    assert (whole.name, whole.labels, whole.hosts) == (
        "cart",
        {"service": "cart"},
        ("cart-0", "cart-1", "cart-2"),
    )
    assert (part.name, part.level) == ("cart-0", "pod")


def test_a_name_has_no_port_and_its_label_is_as_it_came():
    first = ranked("pg-1 Saturated instance=pg-1:9100", *SLOW)[0]
    assert (first.name, first.labels) == ("pg-1", {"instance": "pg-1:9100"})


def test_an_exporter_is_not_the_service_of_all_that_it_reports():
    texts = [
        f"{name}-5d8f7c9b4d-x2x7z NotReady pod={name}-5d8f7c9b4d-x2x7z service=kube-state-metrics"
        for name in "abc"
    ]
    assert "kube-state-metrics" not in [suspect.name for suspect in ranked(*texts)]


def test_what_holds_all_the_alerting_hosts_is_named_even_by_an_unknown_label():
    for label in ("switch", "pdu"):
        first = ranked(*(f"vm{number} Down {label}=x9" for number in range(1000)))[0]
        assert (first.name, first.probability > 0.5) == ("x9", True)


def test_of_a_chain_that_all_alerts_the_bottom_is_the_suspect():
    chain = Topology([("web", "api"), ("api", "db")], directed=True)
    first = ranked("web Errors", "api Timeouts", "db Locks", topology=chain)[0]
    assert first.name == "db"
    assert (
        "2 of the other alerting things depend on it, and nothing that it depends on is alerting."
        in first.why
    )


def test_a_dependency_that_raised_no_alert_can_be_a_suspect():
    users = Topology([(f"web{number}", "dns") for number in range(6)], directed=True)
    assert ranked(*SLOW, topology=users)[0].name == "dns"


def test_what_a_great_many_alerting_hosts_depend_on_comes_before_the_rack_that_they_are_in():
    hosts = [f"vm{number}" for number in range(5000)]
    uplinks = Topology([(host, "sw1") for host in hosts], directed=True)
    for own in ([], ["sw1 Down"]):
        first = ranked(*(f"{host} Down rack=r1" for host in hosts), *own, topology=uplinks)[0]
        assert (first.name, first.probability > 0.5) == ("sw1", True)


def test_a_rule_between_two_alerts_of_one_victim_does_not_make_it_the_cause():
    story = Story(rule("web0 Slow -> web0 Errors")).at(0, "db Locks", "db Disk", *SLOW).at(45, "web0 Errors")
    assert story.until(60).incidents[0].suspects[0].name == "db"


def test_when_nothing_sets_one_host_apart_the_title_says_so():
    [incident] = Story().at(0, *SLOW).incidents
    assert incident.unsure and incident.title.startswith("Cause unclear")
    assert sum(suspect.probability for suspect in incident.suspects) < 1


def test_a_change_alone_is_no_incident_and_just_before_one_is_its_cause():
    deploy = "cart Deploy service=cart env=prod"
    story = Story().at(0, deploy, "mail Deploy", "cart Rollback env=test", severity="change")
    assert not story.restart().until(60).alerts
    [incident] = story.at(120, *(f"{pod} env=prod" for pod in PODS)).incidents
    assert (incident.cause, incident.changes) == (event(0, deploy, "change"), (event(0, deploy, "change"),))
    assert (incident.title, incident.suspects[0].level) == ("cart Deploy", "change")
    assert "Deploy came 2 min before the first alert." in incident.suspects[0].why


def test_a_change_that_is_reported_late_still_becomes_the_cause():
    story = Story().at(100, "web1 Errors").arrives(200, event(40, "web1 Deploy", "change"))
    assert story.incidents[0].cause.event == "Deploy"
    story = Story().at(1000, "web1 Errors").arrives(1100, event(40, "web1 Deploy", "change", end=1100))
    assert story.incidents[0].cause.event == "Deploy"


def test_an_alert_that_every_storm_has_gives_way_to_a_rare_one():
    story, usual = Story(), ["lb Errors", "lb Queue", *SLOW]
    for number in range(6):
        story.at(9000 * number, *usual, f"db{number} Locks").skip(9000 * (number + 1))
    assert [story.incidents[at].suspects[0].name for at in (0, -1)] == ["lb", "db5"]


class Busy:
    def log_odds(self, case):
        return {"db1": 9.0}

    def sentence(self, case, candidate):
        return "Its CPU is at 100%."


def test_further_evidence_can_name_a_thing_with_no_alert():
    assert [(each.name, each.why) for each in rank(Case([]), [Busy()])] == [("db1", ("Its CPU is at 100%.",))]
    story = Story().at(0, "web1 Slow")
    [incident] = story.scorer.weigh(story.incidents[0], [Busy()], story.now).changed
    assert story.at(10, "web2 Slow").incidents[0].suspects[0].name == incident.suspects[0].name == "db1"


def test_an_alert_that_repeats_suffers_no_more_than_one_that_fires_once():
    story = (
        Story(depends_on=[("app", "db"), ("web", "db")])
        .at(0, "db disk")
        .at(20, "app slow", "app errors", "web slow")
    )
    for second in range(25, 50, 5):
        story.at(second, "web slow")
    [incident] = story.until(60).scorer.open_alerts()
    assert (len(incident.events), incident.affected) == (9, ("app", "web"))


def test_a_dead_node_outranks_a_stray_warning_that_came_before_it():
    pods = [event(330, f"pod{number} NotReady pod=pod{number} node=n1") for number in range(40)]
    first = rank(Case([event(0, "vm7 DiskFilling"), event(300, "n1 NodeNotReady node=n1"), *pods]))[0]
    assert (first.name, first.probability > 0.7) == ("n1", True)
    assert "It holds 40 of the alerting hosts." in first.why
