import subprocess

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import knockon
from knockon.core.rules import read_rules
from knockon.miner.simulate import Fleet, history, paper, paper_table, score_rules, simulate
from testbed.support import KNOCKON, call_knockon


def test_the_same_seed_gives_the_same_fleet():
    first, again, other = (simulate(Fleet(hosts=10, seed=seed)) for seed in (1, 1, 2))
    assert first == again
    assert first.truth != other.truth


@pytest.mark.parametrize("at_once", [5000, 1000])
def test_each_effect_names_an_earlier_parent_that_a_true_rule_links_it_to(monkeypatch, at_once):
    monkeypatch.setattr(history, "STRETCH_EVENTS", at_once)
    events, truth = simulate(Fleet(hosts=30))
    assert np.all(np.diff(events["time"].cast("int64")) >= 0)
    effects = events.filter(pc.field("origin") == "rule")
    links = {
        (
            f"{cause['host']} {cause['event']}",
            f"{effect['host']} {effect['event']}",
            cause["time"] <= effect["time"],
        )
        for cause, effect in zip(events.take(effects["parent"]).to_pylist(), effects.to_pylist(), strict=True)
    }
    assert links == {
        (str(cause), str(rule.consequent), True) for rule in truth.rules for cause in rule.antecedent
    }


def test_with_no_rules_there_is_still_everything_else():
    events, truth = simulate(Fleet(hosts=30, rules=0))
    assert set(events["origin"].to_pylist()) == {"background", "repeat", "schedule", "storm"}
    assert (len(truth.rules), len(truth.schedules), len(truth.storms)) == (0, 9, 2)


def test_the_papers_attributes_pass_thresholds_of_between_70_and_100_percent():
    counts = paper_table(50, 10, 2000).group_by(["host", "event"]).aggregate([([], "count_all")])["count_all"]
    assert np.quantile(counts.to_numpy() / 2000, [0.1, 0.5, 0.9]) == pytest.approx(
        [0.03, 0.15, 0.27], abs=0.02
    )


@pytest.mark.parametrize("cells", [7, 100])
def test_the_papers_table_is_the_same_in_pieces_of_any_size(monkeypatch, cells):
    whole = paper_table(5, 4, 33)
    monkeypatch.setattr(paper, "PIECE_CELLS", cells)
    assert paper_table(5, 4, 33) == whole


def run(*arguments, status=0):
    return call_knockon("simulate", *arguments, status=status)


@pytest.mark.parametrize("name", ["events.csv", "events.parquet"])
def test_the_commands_files_are_what_mine_reads(tmp_path, name):
    out, truth, links = tmp_path / name, tmp_path / "truth.json", tmp_path / "links.csv"
    run("--hosts", 20, "--days", 5, "--by", "event", "--out", out, "--truth", truth, "--topology", links)
    assert score_rules(knockon.mine(out, by="event", topology=links), read_rules(truth)).f1 >= 0.9


@pytest.mark.parametrize(
    "arguments, message",
    [
        (("--table", "50x10"), "like 50x10x10000"),
        (("--hosts", 1, "--rules", 50), "room for 3 rules"),
        (("--out", "events.xlsx"), ".csv or .parquet"),
    ],
)
def test_a_bad_option_is_named(arguments, message):
    assert message in run(*arguments, status=2).stderr


@pytest.mark.limit("`simulate`")
@pytest.mark.parametrize(
    "arguments, limit",
    [
        (("--hosts", 1_000_001), "1000000"),
        (("--days", 3651), "3650"),
        (("--table", "1x1x1000000001"), "1,000,"),
    ],
)
def test_too_large_a_simulation_is_refused(arguments, limit):
    assert limit in run(*arguments, status=2).stderr


@pytest.mark.limit("`simulate`")
def test_ten_years_are_simulated(tmp_path):
    run("--hosts", 1, "--days", 3650, "--out", tmp_path / "events.parquet")
    times = pq.read_table(tmp_path / "events.parquet")["time"]
    assert (times[-1].as_py() - times[0].as_py()).days == 3649


@pytest.mark.heavy
@pytest.mark.limit("`simulate`")
def test_ten_years_of_a_million_hosts_come_as_they_are_made():
    command = [*KNOCKON, "simulate", "--hosts=1000000", "--days=3650"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        hosts = {line.split(b",")[1] for line in process.stdout.readlines(60_000_000)}
        process.kill()
    assert len(hosts) > 500_000


@pytest.mark.heavy
@pytest.mark.limit("`simulate`")
def test_a_table_of_a_thousand_million_cells_is_written(tmp_path):
    run("--table", "1000x100x10000", "--out", tmp_path / "table.parquet")
    assert pq.read_metadata(tmp_path / "table.parquet").num_rows == pytest.approx(0.15e9, rel=0.01)
