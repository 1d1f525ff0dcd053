"""Handing events to the local agent, whether or not it is running."""

import logging
import os
import re
import sqlite3
import time
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import msgspec

from knockon.agent.spool_file import (
    DEFAULT_SPOOL_MIB,
    DOORBELL_FILE,
    SPOOL_FILE,
    SpoolFull,
    open_spool,
    read_note,
    shrink_to,
)
from knockon.core.database import transaction
from knockon.core.errors import InputError, KnockonError, did_you_mean
from knockon.core.events import SEVERITIES, Severity
from knockon.core.names import check_event_name
from knockon.core.wire import LAST_TIME, Occurrence, encode

MAX_LINE_BYTES = 64 * 1024
_EVENTS_A_ROW = 2000

log = logging.getLogger(__name__)


class Line(msgspec.Struct, gc=False):
    """An event as a user writes it. Other keys, such as `host`, are ignored."""

    event: str
    time: float | str | None = None
    severity: str | None = None
    end: float | str | None = None


def emit(state: Path, events: Iterable[Occurrence]) -> None:
    """Put all of these on disk or, with an error, none."""
    state.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = state / SPOOL_FILE
    try:
        with closing(open_spool(path)) as db:
            cap_bytes = read_note(db, "cap", int, DEFAULT_SPOOL_MIB * 2**20)
            rows = _encode_rows(iter(events), cap_bytes)  # before taking the lock, since input can be slow
            with transaction(db):
                db.executemany("INSERT INTO inbox (body) VALUES (?)", rows)
                shrink_to(db, cap_bytes)
    except (sqlite3.Error, SpoolFull) as error:
        raise KnockonError(f"{path}: nothing was accepted: {error}") from error
    _ring(state / DOORBELL_FILE)


def read_lines(stream: BinaryIO, severity: Severity) -> Iterator[Occurrence]:
    """The events in JSON lines. Those without a time get the present, at least a microsecond apart."""
    decode = msgspec.json.Decoder(Line).decode
    microseconds = 0
    for number, text in enumerate(iter(lambda: stream.readline(MAX_LINE_BYTES + 1), b""), start=1):
        try:
            if len(text) > MAX_LINE_BYTES and not text.endswith(b"\n"):
                raise InputError(f"longer than {MAX_LINE_BYTES:,} bytes")
            if not (text := text.removeprefix(BOM_UTF8).strip()):
                continue
            line = decode(text)
            if line.time is None:
                if not microseconds:
                    _warn_of_a_misnamed_time(text, number)
                # The store keeps one row for each time, host and name.
                microseconds = max(microseconds + 1, time.time_ns() // 1000)
                line.time = microseconds / 1e6
            yield to_occurrence(line, severity)
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise InputError(f"standard input, line {number}: {error}; nothing was accepted") from error


def to_occurrence(line: Line, default_severity: Severity) -> Occurrence:
    check_event_name(line.event)
    start = _epoch_seconds(time.time() if line.time is None else line.time)
    end = None if line.end in (None, "") else _epoch_seconds(line.end)
    if end is not None and end < start:
        raise InputError("its end is before its time")
    return Occurrence(start, line.event, _severity(line.severity) if line.severity else default_severity, end)


def _warn_of_a_misnamed_time(text: bytes, number: int) -> None:
    for key in msgspec.json.decode(text, type=dict[str, msgspec.Raw]):
        if key != "time" and re.fullmatch(r"\W*(?:ts|date|(?:date_?)?time(?:stamp)?)", key, re.IGNORECASE):
            log.warning(f'standard input, line {number}: {key!r} is ignored; without "time", it happened now')


def _severity(text: str) -> Severity:
    for severity in SEVERITIES:
        if severity == text.strip().lower():
            return severity
    raise InputError(f"{text[:40]!r} is not a severity; {did_you_mean(text[:40], SEVERITIES)}")


def _epoch_seconds(value: float | str) -> float:
    try:
        seconds = float(value)
        while 1e11 < seconds < 1e19:  # milli-, micro- or nanoseconds
            seconds /= 1000
    except ValueError:
        try:
            moment = datetime.fromisoformat(str(value).strip().upper().removesuffix(" UTC"))
        except ValueError:
            raise InputError(f"{value!r:.60} is not a time: write it like 2027-01-02T03:04:05Z") from None
        seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    if not 0 <= seconds <= LAST_TIME:
        raise InputError(f"{value!r:.60} is not a time between 1970 and 2100")
    return seconds


def _encode_rows(events: Iterator[Occurrence], cap_bytes: int) -> list[tuple[bytes]]:
    rows = []
    size = 0
    while chunk := list(islice(events, _EVENTS_A_ROW)):
        rows.append((encode(chunk),))
        size += len(rows[-1][0])
        if size > cap_bytes:
            raise SpoolFull
    return rows


def _ring(doorbell: Path) -> None:
    with suppress(OSError):  # No agent is listening; it looks in its inbox when it starts.
        pipe = os.open(doorbell, os.O_WRONLY | os.O_NONBLOCK)
        try:
            os.write(pipe, b"!")
        finally:
            os.close(pipe)
