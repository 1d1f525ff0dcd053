"""The `[live]` table of the super node's settings."""

from knockon.core.rules import Share
from knockon.core.settings import Settings
from knockon.core.times import Duration


class LiveSettings(Settings, frozen=True):
    warn_from: Share = 0.3  # the least probability at which a warning is recorded
    grace: Duration = Duration(30)  # how long an event may be on its way before it counts as missing
    silent_after: Duration = Duration(90)  # without a heartbeat, and at least three of its intervals
