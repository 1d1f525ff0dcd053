import sqlite3
import time
from contextlib import closing

import pytest

from knockon.aggregator.intake import accept_submitted
from knockon.aggregator.journal import JournalError
from knockon.core.errors import InputError
from knockon.core.events import Event
from tests.aggregator.support import journal_in
from tests.daemons import leave_free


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
    assert (submit(journal, flood[0]), journal.size > 2**22) == (0, True)
    tidy_at(week + 602)
    assert (submit(journal, flood[1]), journal.size < 2**20) == (1, True)


@pytest.mark.limit("an admin node's journal")
def test_a_journal_leaves_its_disk_the_room_that_it_needs_to_shrink(tmp_path, monkeypatch):
    with journal_in(tmp_path, 2**32) as journal:
        leave_free(monkeypatch, mib=64)
        for n in range(60):
            submit(journal, Event(n, "db1", "a", detail="." * 2**20))
        leave_free(monkeypatch, mib=63)
        with pytest.raises(JournalError, match="disk is full"):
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
