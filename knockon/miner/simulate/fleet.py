"""What can be chosen about a simulated fleet."""

from typing import Literal

from msgspec import Struct

from knockon.core.rules import By
from knockon.core.times import DAY_S

Range = tuple[float, float]


class Fleet(Struct, frozen=True, kw_only=True):
    """The defaults make about 1,000 events a host. A range is drawn from once for each rule or item."""

    hosts: int = 100
    days: float = 14
    seed: int = 0
    start: float = 1798761600  # 2027-01-01
    by: By = "host-event"
    kinds: int = 10
    clock_s: float = 0.001  # time stamps are rounded down to this

    rate_per_day: float = 4  # of an ordinary item's own starts
    rate_spread: float = 0.7  # of the logarithm of that rate, between items
    load_swing: float = 0.7  # the daily cycle's amplitude, as a share of the mean
    time_zones: int = 1
    bad_spells_per_host: float = 0  # half-hours in which all of a host's items are far busier

    rules: int | None = None  # by default 0.4 a host or, between kinds, 1 a kind
    confidence: Range = (0.5, 0.95)
    lag_s: Range = (10, 200)  # the median
    lag_shape: Literal["lognormal", "exponential", "uniform", "fixed"] = "lognormal"
    conjunction_share: float = 0.1
    short_lived_share: float = 0.1  # these hold for a seventh of the time

    flapping_share: float = 0.1
    flap_repeats: float = 4
    flap_gap_s: Range = (5, 40)

    cron_per_host: float = 0.3
    cron_periods_s: tuple[float, ...] = (900, 3600, 3600, 6 * 3600, DAY_S)
    cron_jitter_s: float = 5

    storms: int = 2
    storm_host_share: float = 0.3
    storm_outbreaks_per_day: float = 1
    storm_turnout: float = 0.8  # the chance that a member takes part in an outbreak
    storm_span_s: float = 60
