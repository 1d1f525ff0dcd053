"""Hands events to the local agent, whether or not it is running."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

from knockon.agent import wakeup
from knockon.agent.spool_file import (
    DEFAULT_SPOOL_MIB,
    SPOOL_FILE,
    SpoolFull,
    open_spool,
    read_note,
    shrink_to,
    transaction,
)
from knockon.core.errors import KnockonError
from knockon.core.events import Labels
from knockon.core.wire import Occurrence, encode

_EVENTS_A_ROW = 2000


def emit(state: Path, events: Iterable[Occurrence]) -> None:
    """Put all of these in the spool's inbox or, with an error, none."""
    state.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = state / SPOOL_FILE
    try:
        with closing(open_spool(path)) as db:
            cap_bytes = read_note(db, "cap", int, DEFAULT_SPOOL_MIB * 2**20)
            if read_note(db, "labels", Labels, None) is None and wakeup.wake_agent(state):
                events = map(_readable_by_version_1, events)
            rows = _encode_rows(iter(events), cap_bytes)  # before taking the lock, since input can be slow
            with transaction(db):
                db.executemany("INSERT INTO inbox (body) VALUES (?)", rows)
                shrink_to(db, cap_bytes)
    except (sqlite3.Error, SpoolFull) as error:
        raise KnockonError(f"{path}: nothing was accepted: {error}") from error
    wakeup.wake_agent(state)


def _readable_by_version_1(event: Occurrence) -> Occurrence:
    """An agent that still runs from before an upgrade would drop labels, and take a change for corruption."""
    if event.severity == "change" or event.onset or event.labels or event.annotations:
        raise KnockonError("the running agent is older than this command: restart it; nothing was accepted")
    return event


def _encode_rows(events: Iterator[Occurrence], cap_bytes: int) -> list[tuple[bytes]]:
    rows = []
    size = 0
    while chunk := list(islice(events, _EVENTS_A_ROW)):
        rows.append((encode(chunk),))
        size += len(rows[-1][0])
        if size > cap_bytes:
            raise SpoolFull
    return rows
