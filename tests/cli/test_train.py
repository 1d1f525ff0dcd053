import json
import os
import re
import tomllib

import pyarrow.csv
import pytest
from click.testing import CliRunner

from knockon import load_model
from knockon.cli import main
from knockon.learn import learner_names
from testbed.support import ROOT, call_knockon, run_knockon
from tests.learn.fleets import modes


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pyarrow.csv.write_csv(modes(400, missing=0.02), "rows.csv")
    return tmp_path


def train(*args):
    return CliRunner().invoke(main, ["train", "--out", "model.pmml", *args])


def test_a_file_trains_a_model_that_scores_another(folder):
    pyarrow.csv.write_csv(modes(50, seed=1), "other.csv")
    assert "threshold" in call_knockon("train", "anomaly", "rows.csv", "--out", "model.pmml").stdout
    rows = json.loads(call_knockon("score", "model.pmml", "other.csv", "--format", "json").stdout)
    assert len(rows) == 50
    assert all(row["anomaly_score"] > 0 for row in rows)


def test_time_host_the_target_and_excluded_columns_are_never_inputs(folder):
    assert train("K-Means", "rows.csv", "--target", "NET", "--exclude", "load*, disk").exit_code == 0
    assert [field.name for field in load_model("model.pmml").inputs] == ["cpu"]


@pytest.mark.parametrize("name", ["kmaens", "forest"])
def test_a_mistyped_learner_lists_the_right_ones(folder, name):
    result = train(name, "rows.csv")
    assert result.exit_code == 2
    assert all(known in result.stderr for known in learner_names())


def test_the_help_names_every_learner():
    assert all(name in train("--help").stdout for name in learner_names())


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("logistic rows.csv", "--target"),
        ("forecast rows.csv", "--event"),
        ("logistic rows.csv --target mood", "did you mean 'mode'"),
        ("logistic rows.csv --target cores", "at least two different labels"),
        ("logistic rows.csv --target cpu", "must hold class labels"),
        ("logistic rows.csv --target host", "cannot be the target"),
        ("kmeans rows.csv --exclude dsik", "did you mean 'disk'"),
        ("kmeans rows.csv --exclude *", "rows.csv: there is no column of numbers"),
        ("kmeans rows.csv --since 2099-01-01", "no rows"),
        ("kmeans rows.csv -k 0", "from 1 to 256"),
        ("anomaly rows.csv --false-alarms 5", "between 0 and 1"),
        ("kmeans missing.csv", "missing.csv"),
        ("kmeans", "either a SOURCE"),
        ("kmeans rows.csv --out nowhere/model.pmml", "no folder"),
        ("kmeans rows.csv --out rows.csv", "its own source"),
    ],
)
def test_bad_input_is_explained_and_leaves_the_old_model(folder, args, message):
    (folder / "model.pmml").write_text("old")
    result = train(*args.split())
    assert result.exit_code == 2, result.exception
    assert message in result.stderr
    assert (folder / "model.pmml").read_text() == "old"


def test_the_learner_in_the_docs_is_30_lines_and_works_by_entry_point(folder):
    page = (ROOT / "docs" / "learning.md").read_text().split("## Your own learner")[1]
    code, project = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)
    assert len(code.splitlines()) <= 30
    ((group, points),) = tomllib.loads(project)["project"]["entry-points"].items()
    (folder / "nearest_mean.py").write_text(code)
    (installed := folder / "nearest_mean-1.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: nearest-mean\nVersion: 1\n")
    (installed / "entry_points.txt").write_text(f"[{group}]\nnearest = {points['nearest']}\n")

    args = ["train", "nearest", "rows.csv", "--target", "mode", "--out", "model.pmml", "--format", "json"]
    [report] = json.loads(run_knockon(*args, env=os.environ | {"PYTHONPATH": str(folder)}).stdout)
    assert report["held_out_accuracy"] > 0.95
    assert (
        load_model("model.pmml").predict({"cpu": 0, "load <1m>": 50, "net": 0, "disk": 1e9})["mode"] == "idle"
    )
