"""Reads the events that a user gives `knockon emit`, as options or as JSON lines."""

import logging
import re
import time
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any, BinaryIO

import msgspec

from knockon.core.errors import InputError, did_you_mean
from knockon.core.events import SEVERITIES, Event, Labels, Severity
from knockon.core.labels import check_labels
from knockon.core.names import check_event_name
from knockon.core.wire import LAST_TIME

MAX_LINE_BYTES = 64 * 1024

log = logging.getLogger(__name__)


class Line(msgspec.Struct, gc=False):
    """An event as a user writes it. Other keys are ignored."""

    event: str
    time: float | str | None = None
    onset: float | str | None = None
    end: float | str | None = None
    severity: str | None = None
    labels: dict[str, str | int] | None = None
    annotations: dict[str, str | int] | None = None
    host: Any = None  # An agent ignores it, so it may be anything.

    def fill_in(self, defaults: "Line") -> None:
        for name in ("time", "onset", "end", "severity", "host"):
            if getattr(self, name) in (None, ""):
                setattr(self, name, getattr(defaults, name))
        self.labels = (defaults.labels or {}) | (self.labels or {})
        self.annotations = (defaults.annotations or {}) | (self.annotations or {})


def read_lines(stream: BinaryIO, defaults: Line) -> Iterator[Event]:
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
            line.fill_in(defaults)
            if line.time is None:
                if not microseconds:
                    _warn_of_a_misnamed_time(text, number)
                # The store keeps one row for each series and time.
                microseconds = max(microseconds + 1, time.time_ns() // 1000)
                line.time = microseconds / 1e6
            yield to_event(line)
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise InputError(f"standard input, line {number}: {error}; nothing was accepted") from error


def to_event(line: Line) -> Event:
    """The checked event. Its host is empty unless the line names one."""
    check_event_name(line.event)
    start = _epoch_seconds(time.time() if line.time is None else line.time)
    onset = None if line.onset in (None, "") else _epoch_seconds(line.onset)
    end = None if line.end in (None, "") else _epoch_seconds(line.end)
    if onset is not None and onset > start:
        raise InputError("its onset is after its time")
    if end is not None and end < start:
        raise InputError("its end is before its time")
    labels, annotations = _checked(line.labels, "labels"), _checked(line.annotations, "annotations")
    severity = _severity(line.severity or "warning")
    return Event(
        start, line.host or "", line.event, severity, end, onset=onset, labels=labels, annotations=annotations
    )


def _checked(values: Mapping[str, str | int] | None, what: str) -> Labels:
    texts = {name: str(value) for name, value in (values or {}).items()}
    check_labels(texts, what)
    return texts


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
