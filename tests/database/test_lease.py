import signal
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from sqlalchemy import Column, Double, MetaData, Table, Text, select, text
from sqlalchemy.exc import IntegrityError

from knockon.database import DatabaseError, Schema, Serial, open_sqlite
from knockon.database.copying import copy_tables
from knockon.database.lease import Lease
from testbed.postgres import shared_postgres
from testbed.support import wait_for

NOTES = Table("notes", MetaData(), Column("number", Serial, primary_key=True), Column("text", Text))
SCHEMA = Schema("notes", NOTES.metadata, Path())


@pytest.fixture
def new_lease():
    url = shared_postgres().new_database()
    with ExitStack() as stack:
        yield lambda: stack.enter_context(closing(Lease(url)))


@pytest.fixture
def database(new_lease):
    lease = new_lease()
    assert lease.acquire(b"")
    with closing(lease.open(SCHEMA)) as database:
        yield database


def texts(database):
    return database.execute(select(NOTES.c.text).order_by("number")).scalars().all()


def test_one_server_holds_the_lease_until_it_lets_go(new_lease):
    first = new_lease()
    assert first.announcement() is None and first.acquire(b"first")
    first.hand_over()  # to nobody
    second = new_lease()
    assert not second.acquire(b"second")
    assert second.announcement() == b"first"
    first.hand_over()
    wait_for(lambda: second.acquire(b"second"))


def test_a_server_that_does_not_know_that_it_was_replaced_cannot_commit(new_lease, monkeypatch):
    monkeypatch.setattr(Lease, "_renew", lambda lease: None)
    old, new = new_lease(), new_lease()
    assert old.acquire(b"old")
    stale = old.open(SCHEMA)
    stale.execute(NOTES.insert().values(text="in time"))
    with pytest.raises(DatabaseError), stale.transaction():
        stale.execute(NOTES.update().values(text="too late"))
        # As PostgreSQL does when a lease's session has been idle.
        stale.execute(
            text(
                "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory'"
                " AND mode = 'ExclusiveLock' AND objid = current_schema()::regnamespace"
            )
        )
        wait_for(lambda: new.acquire(b"new"))
        assert not old.has_ended
    for attempt in (lambda: stale.execute(NOTES.delete()), lambda: old.open(SCHEMA)):
        with pytest.raises(DatabaseError):
            attempt()
    with closing(stale), closing(new.open(SCHEMA)) as fresh:
        assert texts(fresh) == ["in time"]


def test_a_database_that_hangs_fails_what_waits_for_it(new_lease, monkeypatch):
    monkeypatch.setattr("knockon.database.lease.LEASE_S", 3)
    lease = new_lease()
    assert lease.acquire(b"")
    database = lease.open(SCHEMA)
    shared_postgres().signal_all(signal.SIGSTOP)
    try:
        with pytest.raises(DatabaseError):
            texts(database)
    finally:
        shared_postgres().signal_all(signal.SIGCONT)
    assert lease.has_ended
    database.close()


def test_a_transaction_in_which_a_statement_failed_does_not_seem_to_commit(database):
    with pytest.raises(DatabaseError), database.transaction():
        database.execute(NOTES.insert().values(number=1))
        with pytest.raises(IntegrityError):
            database.execute(NOTES.insert().values(number=1))


def test_copied_rows_keep_their_numbers_and_new_ones_come_after(database):
    with closing(open_sqlite(None, SCHEMA)) as source:
        source.execute(NOTES.insert(), [{"text": "nul\0"}, {"text": "é"}])
        assert copy_tables(SCHEMA, source, database) == 2
    database.execute(NOTES.insert().values(text="new"))
    assert texts(database) == ["nul\N{REPLACEMENT CHARACTER}", "é", "new"]
    with closing(open_sqlite(None, SCHEMA)) as back:
        copy_tables(SCHEMA, database, back)
        assert texts(back) == texts(database)
        for each in (back, database):
            assert each.execute(select(NOTES.c.number).where(each.among(NOTES.c.text, ["é", "x"]))).all() == [
                (2,)
            ]


@pytest.mark.parametrize("on_postgres", [True, False])
def test_adding_keys_gives_those_that_were_new_and_leaves_the_others_alone(new_lease, on_postgres):
    table = Table("keys", MetaData(), Column("key", Text, primary_key=True), Column("seen", Double))
    schema, lease = Schema("keys", table.metadata, Path()), new_lease()
    assert lease.acquire(b"")
    with closing(lease.open(schema) if on_postgres else open_sqlite(None, schema)) as database:
        assert sorted(database.add_keys(table, ["a", 'é"'], seen=1.5)) == ["a", 'é"']
        assert database.add_keys(table, ["a", "b"], seen=2.5) == ["b"]
        assert dict(database.execute(select(table)).all()) == {"a": 1.5, 'é"': 1.5, "b": 2.5}
