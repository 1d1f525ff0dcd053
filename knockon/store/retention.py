"""The setting for how long the store keeps records."""

from knockon.core.settings import Settings
from knockon.core.times import DAY_S, Duration


class Retention(Settings, frozen=True):
    """How long records are kept after they arrive. None keeps them for ever."""

    samples: Duration | None = Duration(30 * DAY_S)
    events: Duration | None = None
    imports: Duration | None = None
