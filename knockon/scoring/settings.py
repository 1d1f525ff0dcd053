"""The `[live]` table of the super node's settings."""

from pathlib import Path

from knockon.core.rules import Share
from knockon.core.settings import Settings
from knockon.core.times import Duration


class LiveSettings(Settings, frozen=True):
    warn_from: Share = 0.3  # the least probability at which a warning is recorded
    grace: Duration = Duration(30)  # how long an event may be on its way before it counts as missing
    silent_after: Duration = Duration(90)  # without a heartbeat, and at least three of its intervals
    expect: tuple[
        str, ...
    ] = ()  # globs of the kinds of event that can be missed although they are not `info`
    topology: Path | None = None  # a CSV file of what depends on what
