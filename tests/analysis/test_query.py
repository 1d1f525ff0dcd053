import json
import time
from pathlib import Path

import pytest

from knockon.analysis import functions
from knockon.analysis.derive import derive, drop_attribute, list_attributes, set_value
from knockon.analysis.query import query
from knockon.core.errors import InputError
from knockon.core.events import Sample
from testbed.support import call_knockon, run_knockon

CHANGE = "cpu - lag(cpu) OVER (PARTITION BY host ORDER BY time)"


def column(store, name, where="host = 'db1'"):
    rows = query(f"SELECT {name} FROM samples WHERE {where} ORDER BY host, time", store).fetchall()
    return [value for (value,) in rows]


def test_empty_sql_is_an_error(store):
    with pytest.raises(InputError, match="empty"):
        query(" ", store)


def test_the_commands_import_derive_and_query(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = "time,host,cpu\n2027-01-02 03:04:05,007,40\n"
    (tmp_path / "cpu.csv").write_text(rows)
    call_knockon("import", "cpu.csv", "--store", "store")
    call_knockon("derive", "idle", "100 - cpu", "--store", "store")
    found = call_knockon("query", "FROM samples", "--store", "store", "--format", "json")
    assert json.loads(found.stdout) == [
        {"time": "2027-01-02T03:04:05Z", "host": "007", "site": "", "cpu": 40, "idle": 60}
    ]
    refused = run_knockon("query", "SELECT cpuu FROM samples", "--file", "/dev/stdin", input=rows, status=2)
    assert "cpuu" in refused.stderr and "Traceback" not in refused.stderr


def test_filters_and_columns_reach_the_files_despite_a_window_that_is_not_asked_for(store):
    derive(store, "change", CHANGE)
    sql = "SELECT cpu FROM samples WHERE time > '1970-01-01 00:01:00Z'"
    (step,) = json.loads(query(f"EXPLAIN (FORMAT json) {sql}", store).fetchall()[0][1])
    while step["children"]:
        (step,) = step["children"]
    assert step["extra_info"]["Projections"] == "cpu"
    assert "1970-01-01 00:01:00" in step["extra_info"]["Filters"]


def test_an_attribute_follows_new_samples_and_touches_no_file(store):
    before = {path: path.stat().st_mtime_ns for path in Path(store.location, "samples").rglob("*")}
    derive(store, "change", CHANGE)
    assert {path: path.stat().st_mtime_ns for path in Path(store.location, "samples").rglob("*")} == before
    store.append_samples([Sample(180, "db1", {"cpu": 61})])
    assert column(store, "change") == [None, 10, 40, 1]
    assert store.samples(since=120, hosts=["db1"])["change"].to_pylist() == [40, 1]


def test_hosts_and_sites_have_values_that_other_attributes_can_use(store):
    derive(store, "usual", "avg(cpu)", per="host")
    derive(store, "excess", "cpu - usual")
    derive(store, "worst", "max(excess)", per="site")
    assert column(store, "excess") == [-20, -10, 30]
    assert column(store, "worst", "time = '1970-01-01'") == [30, 30, 10]
    set_value(store, "rack", "'r7'", "host", "db2")
    set_value(store, "rack", "'r1'", "site", "eu")
    assert column(store, "rack", "time = '1970-01-01'") == ["r1", "r7", None]


@pytest.mark.parametrize(
    ("expression", "per", "values"),
    [
        (CHANGE, "record", [None, 10, 40, None]),
        ("avg(cpu)", "host", [30] * 4),
        ("max(cpu)", "site", [60] * 4),
    ],
)
def test_materialized_values_stay_as_they_were_through_compaction(store, expression, per, values):
    derive(store, "kept", expression, per, materialize=True)
    store.append_samples([Sample(180, "db1", {"cpu": 99})], "eu")
    files = len(store.tables["samples"].snapshot().files)
    store.maintain(now=time.time() + 86400)
    assert len(store.tables["samples"].snapshot().files) < files
    assert column(store, "kept") == values


def test_attributes_are_listed_and_dropped_but_not_from_under_another(store):
    derive(store, "idle", "100 - cpu", materialize=True)
    derive(store, "half", "idle / 2")
    assert list_attributes(store)["name"].to_pylist() == ["half", "idle"]
    with pytest.raises(InputError, match="half is derived from idle"):
        drop_attribute(store, "idle")
    with pytest.raises(InputError, match="from itself"):
        derive(store, "idle", "half * 2")
    drop_attribute(store, "HALF")
    drop_attribute(store, "idle")
    assert list(Path(store.location, "attributes").iterdir()) == []


@pytest.mark.parametrize(
    ("name", "expression", "message"),
    [
        ("CPU", "1", "already has"),
        ("../x", "1", "cannot name"),
        ("x", "cpuu + 1", "cpuu"),
        ("x", "avg(cpu)", "add --per"),
        ("x", "1, 2", "not one expression"),
        ("x", "1 FROM events", "not one expression"),
        ("x", "(SELECT 1)", "no subquery"),
        ("x", "host::INTEGER", "Conversion"),
    ],
)
def test_a_broken_definition_is_refused_and_leaves_nothing(store, name, expression, message):
    with pytest.raises(InputError, match=message):
        derive(store, name, expression)
    assert store.derived.all() == []


def test_an_installed_python_function_works_in_sql(store, tmp_path, monkeypatch):
    (tmp_path / "roles.py").write_text("def role(host: str) -> str:\n    return host.rstrip('0123456789')\n")
    package = tmp_path / "roles-1.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: roles\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[knockon.functions]\nrole = roles:role\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(functions, "installed", functions.installed.__wrapped__)
    assert column(store, "role(host)") == ["db"] * 3
    with pytest.raises(InputError, match="add --materialize"):
        derive(store, "tier", "role(host)")
    derive(store, "tier", "role(host)", materialize=True)
    assert column(store, "tier") == ["db"] * 3


def test_a_table_that_the_file_does_not_hold_is_named(file):
    with pytest.raises(InputError, match="read as events, not samples"):
        query("FROM samples", files=[file("time,event\n1,a\n")])
