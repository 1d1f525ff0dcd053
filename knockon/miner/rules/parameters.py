"""What a run looks for, and the units that the miner works in. Times are whole milliseconds."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from knockon.core.errors import InputError, did_you_mean
from knockon.core.rules import By
from knockon.core.times import format_duration

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

EPISODE_GAP = MINUTE  # an item that flaps more slowly gets a longer one
FILTER_SLOT = MINUTE
MIN_WINDOW = SECOND
MAX_WINDOW = 7 * DAY

Times = NDArray[np.int64]  # in order
Keys = NDArray[np.uint64]  # hashes of names, so that workers agree on them without asking


def moment(time: int) -> datetime:
    """Milliseconds since the epoch as a date and time."""
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=time)


@dataclass(frozen=True)
class Parameters:
    window: int
    by: By
    min_count: int

    def __post_init__(self) -> None:
        if not MIN_WINDOW <= self.window <= MAX_WINDOW:
            least, most = (format_duration(limit / SECOND) for limit in (MIN_WINDOW, MAX_WINDOW))
            raise InputError(f"--window must be between {least} and {most}")
        if self.by not in get_args(By):
            raise InputError(f"--by: {did_you_mean(self.by, get_args(By))}")
        if self.min_count < 2:
            raise InputError("--min-count must be 2 or more: one coincidence is no rule")
