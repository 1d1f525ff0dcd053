"""tests/formats/server-state-v1 is a state folder as kill -9 left it, with what its API had just answered."""

import asyncio
import json
import shutil
import time
from contextlib import closing
from dataclasses import replace

import pytest
from sqlalchemy import Engine, event, inspect, select

from knockon.core.errors import InputError, KnockonError
from knockon.database import DatabaseError, open_sqlite
from knockon.server.databases import SCHEMAS, copy_to_postgres, file_of, open_in_folder
from knockon.server.state import RECORDS, STATE_SCHEMA, put_record
from testbed.postgres import shared_postgres
from testbed.server import eventually, serving, webhook
from testbed.support import ROOT, call_knockon

OLD = ROOT / "tests" / "formats" / "server-state-v1"
EXPECTED = json.loads((OLD / "expected.json").read_text())


@pytest.fixture
def state(tmp_path):
    return shutil.copytree(OLD / "state", tmp_path / "state")


def holds(new, old):
    """Whether an answer still has all that the old one had."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.mark.parametrize(
    ("saved", "moved_to_postgres"),
    [(OLD / "state", False), (OLD / "state", True), (OLD.with_name("server-state-v2"), False)],
    ids=["version 1", "version 1 on PostgreSQL", "the same in version 2"],
)
async def test_a_saved_state_opens_whole(tmp_path, monkeypatch, saved, moved_to_postgres):
    state = shutil.copytree(saved, tmp_path / "state")
    database = shared_postgres().new_database() if moved_to_postgres else None
    if database:
        await asyncio.to_thread(call_knockon, "database", "copy", "--state", state, "--database", database)
        shutil.rmtree(state)
    clock, since = time.time, time.time() - EXPECTED["made"] - 20
    monkeypatch.setattr(time, "time", lambda: clock() - since)
    old = EXPECTED["answers"]
    async with (
        webhook() as (receiver, received),
        serving(tmp_path, database=database, notify={"group_wait": 0, "receivers": [receiver]}) as api,
    ):
        await api.wait_for_items("incidents", len(old["incidents"]))
        for path in old.keys() - {"deliveries", "hosts"}:
            new = await api.items(path)
            assert len(new) == len(old[path]), path
            for was in old[path]:
                assert any(holds(each, was) for each in new), (was, new)
        assert (await api.get(f"jobs/{old['jobs'][0]['id']}/result"))["rules"]
        stored = await api.wait_for_items("events", 6)
        assert sorted(each["host"] for each in stored) == sorted(each["name"] for each in old["hosts"])

        assert (await replace(api, token=EXPECTED["token"]).get("session"))["hosts"] == ["web*", "db1"]
        cookie = {"Cookie": EXPECTED["cookie"], "Authorization": ""}
        assert (await api.call("GET", "session", headers=cookie))["name"] == "ben"
        await api.post("session", {"name": "ana", "password": EXPECTED["password"]})
        await api.get(EXPECTED["link"])

        # The page that was queued, and the one for the event that came just before the kill.
        paged = {each["id"] for each in old["incidents"] if each["hosts"] in (["san1"], ["mail2"])}
        await eventually(lambda: {each["data"]["id"] for each in received} >= paged, 60)
        assert {each["data"]["id"] for each in received} == paged
        assert {each["id"] for each in await api.items("deliveries")} >= {
            each["id"] for each in old["deliveries"]
        }


@pytest.mark.parametrize("schema", SCHEMAS, ids=lambda schema: schema.name)
def test_a_migration_that_dies_after_any_statement_loses_nothing(tmp_path, state, schema):
    def contents(folder):
        with closing(open_in_folder(folder, schema)) as database:
            return [database.execute(select(table)).all() for table in schema.tables.sorted_tables]

    def keep_what_is_on_disk(connection, cursor, statement, *_):
        if not statement.lstrip().startswith(("SELECT", "PRAGMA")):
            crashes.append(shutil.copytree(state, tmp_path / str(len(crashes))))

    def spill_to_disk(connection):
        connection.exec_driver_sql("PRAGMA cache_size = 1")

    crashes, hooks = [], {"after_cursor_execute": keep_what_is_on_disk, "engine_connect": spill_to_disk}
    for name, hook in hooks.items():
        event.listen(Engine, name, hook)
    try:
        whole = contents(state)
    finally:
        for name, hook in hooks.items():
            event.remove(Engine, name, hook)
    assert any(whole) and len(crashes) > 2
    assert all(contents(folder) == whole for folder in crashes)


@pytest.mark.parametrize("schema", SCHEMAS, ids=lambda schema: schema.name)
def test_a_migrated_file_has_the_columns_of_a_new_one(state, schema):
    def columns(database):
        with closing(database):
            found = inspect(database.connection).get_multi_columns()
            return {(table, column["name"]) for (_, table), each in found.items() for column in each}

    assert columns(open_in_folder(state, schema)) == columns(open_sqlite(None, schema))


@pytest.mark.parametrize("schema", SCHEMAS, ids=lambda schema: schema.name)
@pytest.mark.parametrize("content", [b"", b"not a database, " * 300], ids=["emptied", "overwritten"])
async def test_a_damaged_file_stops_the_start_and_is_left_alone(tmp_path, state, schema, content):
    (path := file_of(state, schema)).write_bytes(content)
    path.with_name(f"{path.name}-wal").unlink(missing_ok=True)
    with pytest.raises(DatabaseError, match=rf"{path} is damaged.*restore it from a backup"):
        await serving(tmp_path, database=None).__aenter__()
    assert path.read_bytes() == content


@pytest.mark.parametrize("kind", ["checkpoint", "scorer"])
async def test_a_damaged_record_in_a_sound_file_is_explained_too(tmp_path, kind):
    async with serving(tmp_path, database=None):
        pass
    with closing(open_in_folder(tmp_path / "state", STATE_SCHEMA)) as database:
        body = database.execute(select(RECORDS.c.body).filter_by(kind=kind)).scalar()
        put_record(database, kind, "latest", body[:30] + b"\xc1" * (len(body) - 30))
    with pytest.raises(DatabaseError, match=r"server\.db is damaged.*restore it from a backup"):
        await serving(tmp_path, database=None).__aenter__()


async def test_a_copy_overwrites_nothing_and_needs_both_sides_stopped(tmp_path, state):
    database = shared_postgres().new_database()
    with pytest.raises(InputError, match="give --state"):
        copy_to_postgres(tmp_path / "mistyped", database)
    async with serving(tmp_path, database=None):
        with pytest.raises(KnockonError, match="in use by another knockon"):
            copy_to_postgres(state, database)
    async with serving(tmp_path / "other", database=database):
        with pytest.raises(KnockonError, match="a server is running on PostgreSQL"):
            copy_to_postgres(state, database)
    with pytest.raises(KnockonError, match="holds a server's state already"):
        copy_to_postgres(state, database)
