import json
import subprocess

import pyarrow.parquet as pq
import pytest
import yaml

from knockon.analysis.audit import audit
from knockon.core.errors import InputError
from knockon.core.events import Event
from knockon.miner.simulate.estate import Estate, simulate_estate
from knockon.reading import read_events
from knockon.sources.shapes import events_table
from testbed.support import call_knockon, program

START, HOUR = 1798761600, 3600


def alert(second, host, kind, lasts, severity="critical", hold=0, **labels):
    time = START + second
    return Event(time, host, kind, severity, time + lasts, onset=time - hold, labels=labels)


def audited(events, *group_by):
    return audit(read_events(events_table(events)), group_by or ["alertname"])


def test_pages_are_counted_alone_and_by_group_and_by_team_and_hour():
    down = [
        alert(5 * number, f"vm{number}", "Down", 600, team="infra", rack=f"r{number % 2}")
        for number in range(6)
    ]
    others = [
        alert(5 * HOUR, "db", "Blip", 10, team="pay"),
        alert(0, "db", "Mild", 600, "warning", team="pay"),
    ]
    found = audited(down + others)
    assert (found.alerts, found.pages.as_they_were, found.pages.grouped) == (8, 7, 1)
    assert audited(down + others, "alertname", "rack").pages.grouped == 2
    assert {team: pages.as_they_were for team, pages in found.pages_by_team.items()} == {"infra": 6, "pay": 1}
    assert [pages.as_they_were for pages in found.pages_by_hour[:6]] == [6, 0, 0, 0, 0, 1]


def test_a_flapping_alert_is_shown_with_the_hold_that_quietens_it():
    brief = [alert(600 * number, "db", "Load", 150, hold=60) for number in range(19)]
    [load] = audited([*brief, alert(10 * HOUR, "db", "Load", 3 * HOUR, hold=60)]).flapping
    assert (load.firings, load.flaps, load.for_s) == (20, 18, 60)
    assert (load.suggestion.for_s, load.suggestion.quietened, load.suggestion.delay_s) == (300, 19, 240)


def outages(second_kind, severity):
    events = [alert(0, "x", "Always", 100 * HOUR, node="x")]
    for number in range(8):
        node, start = f"n{number}", 10 * HOUR * number
        events.append(alert(start, node, 'Node"Down', 1800, node=node))
        events.append(alert(start + 60, f"pod{number}", second_kind, 900, severity, node=node))
    return [*events, alert(85 * HOUR, "n9", 'Node"Down', 1800, node="n9")]


def test_an_alert_that_never_fires_without_another_gives_an_inhibit_rule_that_amtool_accepts(tmp_path):
    found = audited(outages("PodDown", "warning"))
    assert [(each.alertname, each.never_without, each.equal) for each in found.followers] == [
        ("PodDown", 'Node"Down', ["node"])
    ]
    config = tmp_path / "alertmanager.yml"
    config.write_text("route: {receiver: a}\nreceivers: [{name: a}]\n" + found.inhibit_rules)
    checked = subprocess.run([program("amtool"), "check-config", config], capture_output=True, text=True)
    assert "1 inhibit rules" in checked.stdout, checked.stderr


def test_a_symptom_never_inhibits_its_cause_and_an_outage_gets_no_longer_hold():
    events = [
        each
        for hour in range(0, 80, 10)
        for each in (
            alert(HOUR * hour + 300, "sw", "SwitchDown", 1800, hold=300),
            alert(HOUR * hour + 90, "vm", "Down", 2100),
        )
    ]
    found = audited(events)
    assert yaml.safe_load(found.inhibit_rules) == {"inhibit_rules": []}
    assert [each.suggestion for each in found.noisiest] == [None, None]


def test_a_warning_never_inhibits_a_critical_alert():
    events = [
        Event(
            each.time, each.host, each.event, "critical" if each.event == "PodDown" else "warning", each.end
        )
        for each in outages("PodDown", "critical")
    ]
    found = audited(events)
    assert found.followers and yaml.safe_load(found.inhibit_rules) == {"inhibit_rules": []}


def test_the_command_shows_what_knockon_saves_on_an_estate(tmp_path):
    history = simulate_estate(Estate(days=6))
    pq.write_table(history.table(), file := tmp_path / "alerts.parquet")
    found = json.loads(call_knockon("audit", file, "--format=json", "--html", tmp_path / "audit.html").stdout)
    assert found["pages"]["as_they_were"] == sum(event.severity == "critical" for event in history.events)
    assert len(history.outages) * 0.8 < found["pages"]["with_knockon"] < found["pages"]["as_they_were"] / 2
    assert "Pages by team" in (tmp_path / "audit.html").read_text()


@pytest.mark.parametrize("events", [[alert(0, "db", "Once", 60)], [Event(START, "db", "NoEnd")]])
def test_a_single_alert_is_one_page(events):
    assert audited(events).pages.with_knockon == 1


def pairs(second_kind="Slow", after=60, **labels):
    return [
        alert(10 * HOUR * number + lag, f"n{number}", kind, 900, **labels)
        for number in range(8)
        for kind, lag in (("Down", 0), (second_kind, after))
    ]


def test_a_host_can_be_grouped_by_as_instance_and_a_mistyped_label_is_refused():
    down = [alert(0, host, "Down", 600, team="ops") for host in "abc"]
    assert audited(down, "instance").pages.grouped == 3
    with pytest.raises(InputError, match="did you mean 'team'"):
        audited(down, "taem")


def test_an_inhibit_rule_keeps_to_the_host_and_to_what_alertmanager_can_read():
    [rule] = yaml.safe_load(audited(pairs("Too\tslow", team="ops", größe="xl")).inhibit_rules)[
        "inhibit_rules"
    ]
    assert (rule["target_matchers"], rule["equal"]) == (['alertname="Too\tslow"'], ["instance", "team"])


def test_neither_of_two_equals_that_begin_at_once_inhibits_the_other():
    found = audited(pairs(after=0))
    assert found.followers and yaml.safe_load(found.inhibit_rules) == {"inhibit_rules": []}


def test_a_brief_cause_gets_no_longer_hold_since_it_could_then_inhibit_nothing():
    causes = [alert(10 * HOUR * number, "db", "Down", 600) for number in range(8)]
    effects = [alert(10 * HOUR * number + 60, "web", "Errors", 100) for number in range(8)]
    held = {each.alertname for each in audited(causes + effects).noisiest if each.suggestion}
    assert held == {"Errors"}
