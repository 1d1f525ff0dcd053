import sqlite3
import time
from contextlib import ExitStack, closing

import pytest

from knockon.aggregator.intake import accept_parcels, accept_submitted
from knockon.aggregator.journal import Journal
from knockon.aggregator.journal_tables import JOURNAL_SCHEMA
from knockon.core import wire
from knockon.core.errors import InputError
from knockon.core.events import Event
from knockon.database import DatabaseError
from knockon.database.lease import Lease
from testbed.daemons import leave_free
from testbed.postgres import shared_postgres
from tests.aggregator.support import batch, journal_in


@pytest.fixture
def journal(tmp_path):
    with journal_in(tmp_path, 2**22) as journal:
        yield journal


def submit(journal, *events):
    with journal.writing():
        return accept_submitted(journal, events, []).events


def tidy(journal):
    journal.trim(uploaded=journal.last_position, confirmed=0, keep_s=0)
    after = ""
    while (after := journal.forget_submitted(after)) is not None:
        pass


def test_what_arrived_while_the_clock_was_ahead_does_not_stay_until_then(journal, monkeypatch):
    with monkeypatch.context() as clock:
        clock.setattr(time, "time", lambda: 4e9)
        submit(journal, Event(1, "db1", "a"))
    tidy(journal)
    assert journal.oldest_arrival() is None


@pytest.mark.limit("repeats that an admin node knows among submitted events")
def test_a_submitted_event_is_remembered_for_a_week_but_a_flood_of_them_cannot_fill_the_journal(
    journal, monkeypatch
):
    def tidy_at(second):
        monkeypatch.setattr(time, "time", lambda: second)
        tidy(journal)

    week, early, late = 7 * 86400, Event(0, "db1", "early"), Event(0, "db1", "late")
    tidy_at(0)
    submit(journal, early, late)
    tidy_at(week - 1)
    assert submit(journal, early) == 0
    tidy_at(week + 1)
    assert (submit(journal, early), submit(journal, late)) == (0, 1)

    flood = [Event(n, "db1", "a" * 200) for n in range(20_000)]
    submit(journal, *flood)
    tidy_at(week + 600)
    assert (submit(journal, flood[0]), journal.size > 2**20) == (0, True)
    tidy_at(week + 602)
    assert (submit(journal, flood[1]), journal.size < 2**20) == (1, True)


@pytest.mark.limit("an admin node's journal")
def test_a_journal_leaves_its_disk_the_room_that_it_needs_to_shrink(tmp_path, monkeypatch):
    with journal_in(tmp_path, 2**32) as journal:
        leave_free(monkeypatch, mib=64)
        for n in range(60):
            submit(journal, Event(n, "db1", "a", detail="." * 2**20))
        leave_free(monkeypatch, mib=63)
        with pytest.raises(DatabaseError, match="disk is full"):
            submit(journal, Event(60, "db1", "a"))
        while journal.trim(uploaded=journal.last_position, confirmed=0, keep_s=0):
            assert (tmp_path / "journal.db-wal").stat().st_size < 10 * 2**20
        assert journal.size < 2**20


def test_a_journal_from_a_newer_knockon_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "journal.db")) as db:
        db.execute("PRAGMA user_version = 3")
    with pytest.raises(InputError, match="its version is 3"), journal_in(tmp_path, 2**20):
        pass


def test_events_that_differ_only_in_a_label_are_not_repeats(journal):
    prod, staging = (Event(1, "db1", "a", labels={"env": env, "job": "pg"}) for env in ("prod", "staging"))
    assert submit(journal, prod, staging, prod) == 2
    assert submit(journal, Event(1, "db1", "a", labels={"job": "pg", "env": "prod"})) == 0


def test_on_postgresql_the_next_server_finds_all_that_was_acknowledged():
    url, parcels = shared_postgres().new_database(), {"db1": wire.Parcel(1, 0, [batch(1, "from an agent")])}
    seen = []
    for turn in (b"first", b"second"):
        with closing(Lease(url)) as lease, ExitStack() as stack:
            assert lease.acquire(b"")
            journal = Journal(stack.enter_context(closing(lease.open(JOURNAL_SCHEMA))), 2**22)
            with journal.writing():
                new = accept_parcels(journal, parcels).events
                journal.log_firing([turn], replace=False)
            new += submit(journal, Event(2, "web1", "sent"))
            entries, _ = journal.read(0, ["events"], 2**20)
            seen.append((journal.id, new, [row.event for entry in entries for row in entry.rows()]))
            if turn == b"second":
                assert journal.firing_log() == [b"first", b"second"]
                tidy(journal)
                assert journal.oldest_arrival() is None
    both = ["from an agent", "sent"]
    assert seen == [(journal.id, 2, both), (journal.id, 0, both)]
