"""What a user can say about reading a source. Light enough for `--help`."""

import io
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from typing import Any, cast

from knockon.core.errors import InputError, did_you_mean
from knockon.core.events import SEVERITIES, Severity
from knockon.core.labels import known_severity
from knockon.core.times import parse_duration
from knockon.sources.spellings import DateOrder, find_date_order, find_zone, parse_time

ROLES = ("time", "host", "event", "severity", "end", "onset", "status")
# After a time these are offsets, but as the name of a zone they follow its clocks.
_WITH_SUMMER_TIME = {"WET": "Europe/Lisbon", "CET": "Europe/Brussels", "EET": "Europe/Athens"}

Moment = float | str | datetime


@dataclass(frozen=True)
class ReadOptions:
    """`since <= time < until`. Each is epoch seconds, a datetime, a date as text, or an age such as "7d"."""

    columns: Mapping[str, str] = field(default_factory=dict)
    timezone: str = "UTC"
    skip_bad_rows: bool = False
    date_order: DateOrder | None = None
    since: Moment | None = None
    until: Moment | None = None
    labels: Sequence[str] | None = None  # more columns to keep as labels; none at all if it is empty
    severity_map: Mapping[str, str] = field(default_factory=dict)
    pattern: str | None = None  # makes the file a log
    encoding: str | None = None
    year: int | None = None  # of the first row, where times have none

    def __post_init__(self) -> None:
        if role := min(self.columns.keys() - set(ROLES), default=None):
            raise InputError(f"--columns: unknown name {role!r}; {did_you_mean(role, ROLES)}")
        levels = {word.strip().lower(): level.strip().lower() for word, level in self.severity_map.items()}
        if (level := min(set(levels.values()) - set(SEVERITIES), default=None)) is not None:
            raise InputError(f"--severity-map: {level!r} is not one of {', '.join(SEVERITIES)}")
        object.__setattr__(self, "severity_map", levels)
        object.__setattr__(self, "labels", None if self.labels is None else tuple(self.labels))
        if self.year is not None and not 1900 <= self.year < 3000:
            raise InputError(f"--year: {self.year} is not a year such as 2026")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise InputError(f"--encoding: {self.encoding!r} is not one such as utf-16 or cp1252") from None
        zone = self.zone
        # Settled once, so that "7d" is the same moment on every worker.
        for name in ("since", "until"):
            object.__setattr__(self, name, self._seconds(name, zone))
        since, until = self.span
        if since is not None and until is not None and since >= until:
            raise InputError("--since must come before --until")

    @classmethod
    def typed(
        cls, columns: str = "", labels: str | None = None, severity_map: str = "", **others: Any
    ) -> "ReadOptions":
        """From options as a person types them: `time=When,host=Box`, `rack,row` and `P2=warning`."""
        return cls(
            {role.lower(): name for role, name in _pairs(columns, "--columns", "time=started").items()},
            labels=None if labels is None else list(filter(None, map(str.strip, labels.split(",")))),
            severity_map=_pairs(severity_map, "--severity-map", "Major=warning"),
            **others,
        )

    @property
    def zone(self) -> tzinfo:
        if zone := find_zone(_WITH_SUMMER_TIME.get(self.timezone.upper(), self.timezone)):
            return zone
        raise InputError(f"--timezone: {self.timezone!r} is not a zone such as Europe/Berlin or +02:00")

    @property
    def span(self) -> tuple[float | None, float | None]:
        """`since` and `until` in epoch seconds."""
        return self._seconds("since", UTC), self._seconds("until", UTC)

    def known_severity(self, word: str, tools_own: Mapping[str, Severity] | None = None) -> Severity | None:
        """By `severity_map`, or else by what one tool means by the word, or else by the one table."""
        word = word.strip().lower()
        return (
            cast(Severity, self.severity_map.get(word)) or (tools_own or {}).get(word) or known_severity(word)
        )

    def severity(self, word: str) -> Severity:
        return self.known_severity(word) or "warning"

    def _seconds(self, name: str, zone: tzinfo) -> float | None:
        moment: Moment | None = getattr(self, name)
        if isinstance(moment, datetime):
            return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
        if not isinstance(moment, str):
            return moment
        order = self.date_order or find_date_order([moment], f"--{name}")
        # Typed by a person, 20270102 is a day and not a second of 1970.
        day = parse_time(f"{moment} 0:00", zone) if moment.isdecimal() else None
        if (micros := day or parse_time(moment, zone, order)) is not None:
            return micros / 1e6
        try:
            return time.time() - (0 if moment == "now" else parse_duration(moment.removeprefix("-")))
        except InputError:
            raise InputError(
                f"--{name}: {moment!r} is not a time such as 2027-01-02T03:04 or an age such as 7d"
            ) from None


def _pairs(text: str, option: str, example: str) -> dict[str, str]:
    pairs = {}
    for pair in filter(str.strip, text.split(",")):
        key, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"{option}: write {pair!r} with an equals sign, such as {example}")
        pairs[key.strip()] = value.strip()
    return pairs
