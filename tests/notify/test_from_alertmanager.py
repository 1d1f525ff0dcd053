import random
import subprocess
import tomllib

import pytest
import yaml

from knockon.core.errors import InputError
from knockon.core.settings import convert_settings
from knockon.notify import NotifySettings
from knockon.notify.from_alertmanager import Conversion
from knockon.notify.listing import event_with, who_hears
from testbed.support import call_knockon, program

CONFIG = """
global:
  smtp_smarthost: mail.example.test:587
  smtp_from: alerts@example.test
  slack_api_url: https://chat.example.test/hook
templates: [/etc/alertmanager/*.tmpl]
route:
  receiver: default
  group_by: [alertname]
  group_interval: 10m
  repeat_interval: 1d
  routes:
    - {match: {alertname: Watchdog}, receiver: "null"}
    - &pay
      matchers: [team = pay, 'env=~"prod.*"']
      receiver: pay
      continue: yes
      routes:
        - {match_re: {severity: warning|info}, receiver: default, mute_time_intervals: [nights]}
    - <<: *pay
      matchers: [country=no]
      receiver: genie
      routes:
receivers:
  - name: default
    email_configs: [{to: "ops@example.test, Night <night@example.test>", send_resolved: true}]
  - name: "null"
  - name: pay
    pagerduty_configs: [{routing_key: 0123, description: "{{ .CommonLabels.alertname }}"}]
    slack_configs: [{channel: "#pay"}]
  - {name: genie, opsgenie_configs: [{api_key: k}]}
  - {name: unused, webhook_configs: [{url: "http://127.0.0.1:9"}]}
inhibit_rules: [{source_matchers: [severity=critical], target_matchers: [severity=warning]}]
time_intervals:
  - name: nights
    time_intervals:
      - times: [{start_time: 22:00, end_time: 24:00}]
        location: Europe/Berlin
      - {days_of_month: [-1], months: [1:3]}
"""


def converted(tmp_path, text):
    (path := tmp_path / "alertmanager.yml").write_text(text)
    conversion = Conversion(path)
    assert (
        convert_settings(tomllib.loads(conversion.as_toml())["notify"], NotifySettings, "")
        == conversion.settings
    )
    return conversion


def test_routes_receivers_and_time_intervals_are_carried_over_and_the_rest_is_named(tmp_path):
    conversion = converted(tmp_path, CONFIG)
    settings = conversion.settings
    assert [(each.name, each.kind) for each in settings.receivers] == [
        ("default", "email"),
        ("null", "discard"),
        ("pay", "pagerduty"),
        ("pay-slack", "slack"),
        ("genie", "alertmanager"),
    ]
    assert (settings.receiver("pay").routing_key, len(settings.receiver("default").to)) == ("0123", 2)
    assert (settings.update_every, settings.routes[0].repeat_every) == (600, 86400)
    assert [each.times for each in settings.time_intervals] == [("22:00-24:00",), ()]
    assert who_hears(settings, event_with("team=pay,env=prod,severity=warning,country=no")) == [
        "default (email), except during nights",
        "genie (alertmanager)",
    ]
    notes = " ".join(conversion.notes)
    for word in (
        "description",
        "channel",
        "opsgenie_configs",
        "unused",
        "group_by",
        "inhibit_rules",
        "templates",
    ):
        assert word in notes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "Expected `object`"),
        ("route: [", "line 1"),
        ("route: {receiver: a}\nreceivers: []", "not defined"),
        ("route: {receiver: a, matcher: []}\nreceivers: [{name: a}]", "did you mean 'matchers'"),
        (
            "route: {receiver: a, routes: [{match_re: {a: '('}}]}\nreceivers: [{name: a}]",
            "regular expression",
        ),
        ("route: &a {routes: [*a]}", "contains itself"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"alertmanager\.yml.*{message}"):
        converted(tmp_path, text)


@pytest.mark.limit("an Alertmanager configuration")
def test_aliases_that_multiply_without_bound_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("knockon.notify.from_alertmanager.config.MAX_NODES", 10_000)
    lines = ["a0: &a0 [x]", *(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]" for n in range(1, 12))]
    with pytest.raises(InputError, match="10,000 values"):
        converted(tmp_path, "\n".join(lines))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    (tmp_path / "saved.yml").write_bytes(CONFIG.replace("\n", "\r\n").encode(encoding))
    assert Conversion(tmp_path / "saved.yml").settings == converted(tmp_path, CONFIG).settings


VALUES = {
    "team": ["pay", "db"],
    "env": ["prod", "preprod"],
    "severity": ["critical", "warning", "info", "page"],
}


def random_route(rng, depth):
    route = {"continue": rng.random() < 0.4, "routes": [random_route(rng, depth - 1) for _ in range(depth)]}
    if rng.random() < 0.8:
        route["receiver"] = f"r{rng.randrange(12)}"
    name = rng.choice(list(VALUES))
    value = rng.choice([*VALUES[name], ""])
    return route | rng.choice(
        [
            {"match": {name: value}},
            {"match_re": {name: f"{value}|d."}},
            {"matchers": [f'{name}{rng.choice(["=", "!=", "=~", "!~"])}"{value}"']},
        ]
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_converted_tree_routes_as_amtool_says_the_original_does(tmp_path, seed):
    rng = random.Random(seed)
    tree = {"receiver": "r0", "routes": [random_route(rng, 2) for _ in range(4)]}
    config = {"route": tree, "receivers": [{"name": f"r{number}"} for number in range(12)]}
    settings = converted(tmp_path, yaml.safe_dump(config)).settings
    for _ in range(12):
        labels = [
            "alertname=A",
            *(f"{name}={rng.choice(VALUES[name])}" for name in VALUES if rng.random() < 0.7),
        ]
        command = [
            program("amtool"),
            "config",
            "routes",
            "test",
            f"--config.file={tmp_path}/alertmanager.yml",
        ]
        theirs = subprocess.run([*command, *labels], capture_output=True, text=True, check=True).stdout
        ours = [line.split()[0] for line in who_hears(settings, event_with(",".join(labels)))]
        assert ours == list(dict.fromkeys(theirs.strip().split(","))), labels


def test_the_command_prints_settings_that_it_can_then_be_asked_about(tmp_path):
    (tmp_path / "am.yml").write_text(CONFIG)
    result = call_knockon("notify", "--from-alertmanager", tmp_path / "am.yml")
    assert "not carried over: inhibit_rules" in result.stderr
    (config := tmp_path / "server.toml").write_text(result.stdout)
    result = call_knockon("notify", "--config", config, "--match", "team=pay,env=prod,severity=critical")
    assert result.stdout == "pay (pagerduty)\npay-slack (slack)\n"
