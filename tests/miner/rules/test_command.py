import csv
import json
import os
import re

import pyarrow.csv
import pytest

import knockon
from knockon.core.rules import read_rules
from testbed.support import call_knockon, run_knockon
from tests.miner.rules.stories import Story


@pytest.fixture(scope="module")
def alerts(tmp_path_factory):
    story = Story()
    causes = story.happens("db1 io_wait", 50)
    story.follows("web3 http_5xx", causes, lag=45, chance=1, spread=0.001)
    story.follows("=cmd \x1b[2J", causes, lag=200, chance=0.5)
    story.happens("db1 backup", range(0, story.length, 86400))
    pyarrow.csv.write_csv(story.table(), path := tmp_path_factory.mktemp("alerts") / "alerts.csv")
    return path


def mine(*arguments, status=0):
    return call_knockon("mine", *arguments, status=status)


def test_the_command_prints_what_the_function_returns_and_writes_a_report(alerts, tmp_path):
    printed = mine(alerts, "--format", "json", "--html", tmp_path / "report.html").stdout
    (tmp_path / "rules.json").write_text(printed)
    assert printed == (found := knockon.mine(alerts)).to_json() + "\n"
    assert read_rules(tmp_path / "rules.json") == found
    assert "http_5xx" in (tmp_path / "report.html").read_text()


def test_another_process_finds_the_same_and_loads_its_kernels_without_scipys_linear_algebra(alerts):
    printed = mine(alerts).stdout
    other = run_knockon("mine", alerts, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert other.stdout == printed
    assert "numba" in other.stderr
    assert "scipy.linalg" not in other.stderr


def test_a_row_reads_as_a_sentence_and_names_cannot_drive_the_terminal(alerts):
    printed = mine(alerts).stdout
    assert re.search(r"^  db1 io_wait → web3 http_5xx, 100% of \d+, after about 45 s$", printed, re.MULTILINE)
    assert "backup every 24 h on db1" in printed
    assert "[2J" in printed
    assert "\x1b" not in printed


def test_csv_has_a_row_for_each_rule_and_no_formulas(alerts):
    first, second = csv.DictReader(mine(alerts, "--format", "csv").stdout.splitlines())
    assert (first["antecedent"], first["consequent"], first["confidence"]) == (
        "db1 io_wait",
        "web3 http_5xx",
        "1",
    )
    assert not second["consequent"].startswith("=")


@pytest.mark.parametrize(
    "choice", [("--top", 1), ("--effect", "HTTP_*"), ("--effect", "web?"), ("--effect", "web3 *")]
)
def test_rules_can_be_narrowed(alerts, choice):
    [rule] = json.loads(mine(alerts, "--format", "json", *choice).stdout)["rules"]
    assert rule["consequent"] == {"host": "web3", "event": "http_5xx", "labels": {}}


@pytest.mark.parametrize(
    "arguments, reason",
    [
        (("--since", "2030-01-01"), "no events"),
        (("--min-count", 100), "lower --min-count"),
        (("--window", "5s"), "longer --window"),
        (("--effect", "nothing"), "None of the 2 rules"),
    ],
)
def test_finding_nothing_says_why(alerts, arguments, reason):
    result = mine(alerts, "--format", "json", *arguments)
    assert json.loads(result.stdout)["rules"] == []
    assert reason in result.stderr


@pytest.mark.parametrize(
    "arguments, message",
    [
        (("--window", "0"), "between 1 s and 7 days"),
        (("--min-count", 1), "2 or more"),
        (("--top", 0), "1 or more"),
        (("--topology", "links.csv", "--by", "host-event"), "of no use"),
        (("--html", "no/such/report.html"), "no folder"),
    ],
)
def test_a_bad_option_is_named(alerts, arguments, message):
    assert message in mine(alerts, *arguments, status=2).stderr


def test_the_report_never_overwrites_the_source(alerts):
    assert "overwrite" in mine(alerts, "--html", alerts, status=2).stderr
