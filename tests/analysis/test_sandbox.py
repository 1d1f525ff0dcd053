from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import msgspec
import pyarrow as pa
import pytest

from knockon.analysis import sandbox, sandbox_process
from knockon.analysis.derive import derive, drop_attribute, set_value
from knockon.analysis.sandbox import Sandbox
from knockon.core.errors import InputError
from knockon.core.events import Event, Sample
from knockon.core.selectors import Selector


@pytest.fixture
def real_box(store):
    with closing(Sandbox(store.location)) as box:
        yield box


@pytest.fixture
def box(store, monkeypatch):
    """A sandbox that answers in this process, for tests of what a query may see."""

    def ask(_, request):
        received = msgspec.msgpack.decode(msgspec.msgpack.encode(request), type=sandbox.SqlRequest)
        return sandbox.SqlReply(sandbox_process.answer(store, received))

    monkeypatch.setattr(sandbox._Worker, "ask", ask)
    return Sandbox(store.location)


def test_a_project_sees_only_its_own_hosts_in_every_table(store, box):
    derive(store, "fleet_max", "max(cpu) OVER ()")
    derive(store, "idle", "100 - cpu", materialize=True)

    def seen(sql, hosts=("db1", "nobody")):
        return box.run(sql, hosts).table[0].to_pylist()

    assert seen("SELECT DISTINCT host FROM samples UNION SELECT host FROM events") == ["db1"]
    assert seen("SELECT effect_host FROM rules") == ["db1"]
    assert seen("SELECT fleet_max + idle FROM samples ORDER BY time") == [150, 140, 100]
    assert seen("SELECT count(*) FROM samples WHERE host = 'web1' OR cpu = 100") == [0]
    assert seen("SELECT count(*) FROM events", hosts=[]) == [0]
    store.append_events([Event(99, "db1", "new")])
    assert seen("SELECT count(*) FROM events", hosts=None) == [4]
    assert box.tables(None)["samples"] == ["time", "host", "site", "cpu", "mem", "fleet_max", "idle"]


def test_a_project_with_matchers_sees_its_alerts_on_any_host_and_no_other_label(store, box):
    store.append_events(
        [
            Event(1, "web1", "slow", labels={"team": "pay"}, annotations={"summary": "ours"}),
            Event(1, "web1", "slow", labels={"team": "hr"}, annotations={"summary": "theirs"}),
            Event(2, "db2", "slow", labels={"team": "pay", "env": "prod"}),
        ]
    )

    def seen(hosts, *selectors):
        sql = "SELECT concat_ws(' ', host, labels['team'], annotations['summary']) FROM events ORDER BY 1"
        return box.run(sql, hosts, selectors=selectors).table[0].to_pylist()

    assert seen(["db1"]) == ["db1"]
    assert seen(["db1"], Selector(("team=pay",))) == ["db1", "db2 pay", "web1 pay ours"]
    assert seen([], Selector(("team=pay",), ("web*",))) == ["web1 pay ours"]
    assert seen([], Selector(("alertname=restart", "host=db2"))) == ["db2"]
    store.append_events([Event(3, "db3", "slow", labels={"team": "pay"})])
    assert seen([], Selector(("team=pay",))) == ["db2 pay", "db3 pay", "web1 pay ours"]
    assert not len(box.run("FROM samples", [], selectors=[Selector(("team=pay",))]).table)


def test_a_caller_adds_tables_which_are_made_only_when_named(box):
    more = {"incidents": lambda: pa.table({"host": ["db1"]}), "rules": lambda: pa.table({"rule": ["own"]})}
    sql = "SELECT event, rule FROM events JOIN incidents USING (host), rules"
    assert box.run(sql, None, more=more).table.to_pylist() == [{"event": "restart", "rule": "own"}]
    assert box.tables(None, more)["incidents"] == ["host"]
    with pytest.raises(InputError, match="did you mean 'costly'"):
        box.run("FROM costy", None, more={"costly": pytest.fail})


def test_a_project_learns_no_name_of_an_attribute_that_only_others_have(store, box):
    store.append_samples([Sample(5, "web1", {"payroll_rss": 1}), Sample(5, "db1", {"cpu": 1})], "us")
    derive(store, "payroll_mib", "payroll_rss / 1024")
    derive(store, "payroll_usual", "avg(payroll_mib)", "host", materialize=True)
    set_value(store, "payroll_tier", "1", "host", "web1")
    assert box.tables(["db1"])["samples"] == ["time", "host", "site", "cpu", "mem"]
    assert sum("payroll" in name for name in box.tables(["web1"])["samples"]) == 4
    for sql in (
        "SELECT payrol_rs FROM samples",
        "SELECT COLUMNS('payrol.*') FROM samples",
        "SELECT payrol_rs FROM _samples, (WITH _samples AS (SELECT 1) SELECT 1)",
        "FROM duckdb_views, (WITH duckdb_views AS (SELECT 1) SELECT 1)",
        "FROM information_schema.views, (WITH views AS (SELECT 1) SELECT 1)",
        "SELECT pg_get_viewdef(1) FROM samples",
    ):
        with pytest.raises(InputError) as refusal:
            box.run(sql, ["db1"])
        assert "payroll" not in str(refusal.value)
    store.append_samples([Sample(9, "db1", {"payroll_rss": 2048})])
    assert box.run("SELECT max(payroll_mib) FROM samples", ["db1"]).table[0].to_pylist() == [2]


def test_no_derived_value_tells_a_project_of_other_hosts(store, box):
    derive(store, "site_mean", "avg(cpu)", "site")
    derive(store, "stored_site_mean", "avg(cpu)", "site", materialize=True)
    derive(store, "stored_peak", "max(cpu) OVER ()", materialize=True)
    derive(store, "headroom", "stored_peak - cpu")
    derive(store, "peak", "max(cpu) OVER ()")
    derive(store, "stored_gap", "peak - cpu", materialize=True)
    drop_attribute(store, "peak")
    derive(store, "own_peak", "max(cpu) OVER (PARTITION BY host)", materialize=True)
    set_value(store, "rack", "7", "site", "eu")
    set_value(store, "rack", "8", "host", "web1")
    (row,) = box.run(
        "SELECT DISTINCT * EXCLUDE (time, host, site, cpu) FROM samples", ["db1"]
    ).table.to_pylist()
    assert row == {"mem": 100, "site_mean": 30, "own_peak": 60, "rack": 7}


def test_only_a_select_over_the_tables_runs(box, tmp_path):
    private = tmp_path / "private.csv"
    private.write_text("word\nhidden\n")
    for sql in (
        f"FROM '{private}'",
        f"FROM read_text('{private}')",
        f"COPY (SELECT 1) TO '{tmp_path}/written.csv'",
        f"ATTACH '{tmp_path}/written.db'",
        "DROP VIEW events",
        "SET enable_external_access = true",
        "SELECT 1; SELECT 2",
        "FROM _samples",
        "FROM duckdb_settings()",
        "SELEC 1",
        "",
    ):
        with pytest.raises(InputError):
            box.run(sql, ["db1"])
    assert not list(tmp_path.glob("written*"))
    answer = box.run("WITH few AS (FROM range(5)) FROM few;", None, max_rows=3)
    assert (len(answer.table), answer.truncated) == (3, True)


def test_the_database_itself_is_sealed_behind_the_check_on_the_sql(store, tmp_path, monkeypatch):
    monkeypatch.setattr(
        sandbox_process, "_checked", lambda database, sql, _: sandbox_process.Syntax(database, sql)
    )
    (tmp_path / "private.csv").write_text("word\nhidden\n")
    with pytest.raises(InputError, match="disabled by configuration"):
        sandbox_process.answer(
            store, sandbox.SqlRequest(f"FROM read_csv('{tmp_path}/private.csv')", None, 9, 9)
        )


@pytest.mark.limit("SQL from the dashboard or API")
def test_a_query_and_its_result_have_a_largest_size(real_box):
    assert len(real_box.run("FROM events".ljust(20_000), None).table) == 3
    with pytest.raises(InputError, match="at most 20,000 characters"):
        real_box.run("FROM events".ljust(20_001), None)
    assert len(real_box.run("SELECT repeat('x', 1048000) FROM range(32)", None).table) == 32
    with pytest.raises(InputError, match="larger than 32 MiB"):
        real_box.run("SELECT repeat('x', 1048577) FROM range(32)", None)


def test_a_query_past_its_time_is_stopped_and_the_next_one_runs(store):
    with closing(Sandbox(store.location, seconds=0.2)) as box:
        with pytest.raises(InputError, match=r"took more than 0\.2 s"):
            box.run("SELECT sum(hash(range)) FROM range(1000000000000)", None)
        box._seconds = 60
        assert len(box.run("FROM events", None).table) == 3


@pytest.mark.heavy
@pytest.mark.limit("SQL from the dashboard or API")
def test_a_query_has_fifteen_seconds_and_a_gibibyte(real_box):
    assert len(real_box.run("SELECT sleep_ms(13000)", None).table) == 1
    with pytest.raises(InputError, match="took more than 15 s"):
        real_box.run("SELECT sleep_ms(17000)", None)
    text = "SELECT strlen(repeat('x', {} + range::INTEGER)) FROM range({})"
    assert real_box.run(text.format(500_000_000, 1), None).table[0].to_pylist() == [500_000_000]
    with pytest.raises(InputError, match="more than 1,024 MiB of memory"):
        real_box.run(text.format(900_000_000, 2), None)
    with pytest.raises(InputError, match="Out of Memory"):
        real_box.run("SELECT count(DISTINCT repeat('x', 4000) || range) FROM range(1000000)", None)
    assert len(real_box.run("FROM events", None).table) == 3


@pytest.mark.heavy
@pytest.mark.limit("such queries at once")
def test_queries_run_two_at_a_time_and_wait_half_a_minute_for_their_turn(real_box):
    with ThreadPoolExecutor(7) as pool:
        # Turns begin after 0, 11 and 22 s, and a fourth would after 33 s.
        asked = [pool.submit(real_box.run, "SELECT sleep_ms(11000)", None) for _ in range(7)]
    (refusal,) = filter(None, (each.exception() for each in asked))
    assert "other queries are still running" in str(refusal)
