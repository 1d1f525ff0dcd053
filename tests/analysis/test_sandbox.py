import pytest

from knockon.analysis import Sandbox, sandbox, sealed
from knockon.analysis.derive import derive
from knockon.core.errors import InputError
from knockon.core.events import Event


@pytest.fixture
def box(store):
    box = Sandbox(store.location)
    yield box
    box.close()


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
        "SELECT " + "1" * sandbox.MAX_SQL_LENGTH,
    ):
        with pytest.raises(InputError):
            box.run(sql, ["db1"])
    assert not list(tmp_path.glob("written*"))
    answer = box.run("WITH few AS (FROM range(5)) FROM few;", None, max_rows=3)
    assert (len(answer.table), answer.truncated) == (3, True)


def test_the_database_itself_is_sealed_behind_the_check_on_the_sql(store, tmp_path, monkeypatch):
    monkeypatch.setattr(sealed, "_checked", sealed.Syntax)
    (tmp_path / "private.csv").write_text("word\nhidden\n")
    with pytest.raises(InputError, match="disabled by configuration"):
        sealed.answer(store, sandbox.Question(f"FROM read_csv('{tmp_path}/private.csv')", None, 9, 9))


def test_a_query_past_a_limit_is_stopped_and_the_next_one_runs(store, monkeypatch):
    box = Sandbox(store.location, seconds=0.2)
    try:
        with pytest.raises(InputError, match="took more than"):
            box.run("SELECT sum(hash(range)) FROM range(1000000000000)", None)
        box._seconds = 60
        with pytest.raises(InputError, match="larger than"):
            box.run(f"SELECT repeat('x', {sandbox.MAX_ANSWER_BYTES})", None)
        with monkeypatch.context() as patch, pytest.raises(InputError, match="MiB of memory"):
            patch.setattr(sandbox, "MAX_MEMORY_BYTES", 400 << 20)
            box.run("SELECT length(repeat('x', 900000000 + range::INTEGER)) FROM range(2)", None)
        assert len(box.run("FROM events", None).table) == 3
    finally:
        box.close()
