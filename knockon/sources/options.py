"""What a user can say about reading a source and keeping a store. Light enough for `--help`."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo

from knockon.core.errors import InputError, did_you_mean
from knockon.core.settings import Settings
from knockon.core.times import DAY_S, Duration, parse_duration
from knockon.sources.spellings import DateOrder, find_date_order, find_zone, parse_time

ROLES = ("time", "host", "event", "end", "severity", "onset")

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
    labels: tuple[str, ...] | None = None  # columns that are labels, besides those with well-known names

    def __post_init__(self) -> None:
        if role := min(self.columns.keys() - set(ROLES), default=None):
            raise InputError(f"--columns: unknown name {role!r}; {did_you_mean(role, ROLES)}")
        zone = self.zone
        # Settled once, so that "7d" is the same moment on every worker.
        for name in ("since", "until"):
            object.__setattr__(self, name, self._seconds(name, zone))
        since, until = self.span
        if since is not None and until is not None and since >= until:
            raise InputError("--since must come before --until")

    @property
    def zone(self) -> tzinfo:
        if zone := find_zone(self.timezone):
            return zone
        raise InputError(f"--timezone: {self.timezone!r} is not a zone such as Europe/Berlin or +02:00")

    @property
    def span(self) -> tuple[float | None, float | None]:
        """`since` and `until` in epoch seconds."""
        return self._seconds("since", UTC), self._seconds("until", UTC)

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


class Retention(Settings, frozen=True):
    """How long records are kept after they arrive. None keeps them for ever."""

    samples: Duration | None = Duration(30 * DAY_S)
    events: Duration | None = None
    imports: Duration | None = None
