"""The time zones that a scheduled job may keep."""

from datetime import datetime
from functools import cache, lru_cache
from zoneinfo import ZoneInfo

CHANGING_ZONES = (
    *("Europe/Berlin", "Europe/London", "Europe/Helsinki", "Asia/Jerusalem", "Africa/Cairo"),
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles", "America/Halifax"),
    *("America/Anchorage", "America/Santiago", "Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland"),
)
"""One for each large population that changes its clocks."""

FIXED_ZONES = (
    *(f"Etc/GMT{hours:+}" for hours in range(-13, 12) if hours),
    *("Asia/Kolkata", "Asia/Tehran", "Asia/Kathmandu", "Australia/Darwin"),
)

STEP_S = 1800
"""Clocks change on the hour or the half hour, in UTC."""

_zone = cache(ZoneInfo)  # Its own cache holds only eight.


def utc_offset(zone: str, time: float) -> float:
    """
    >>> utc_offset("Europe/Berlin", 1798761600), utc_offset("Europe/Berlin", 1814400000)
    (3600.0, 7200.0)
    """
    return _offset(zone, time // STEP_S)


@lru_cache(maxsize=4096)
def _offset(zone: str, step: float) -> float:
    offset = datetime.fromtimestamp(step * STEP_S, _zone(zone)).utcoffset()
    return offset.total_seconds() if offset else 0.0
