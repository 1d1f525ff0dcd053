"""What the gaps between an item's starts tell: which are repeats, and how coarse its clock is."""

import numpy as np

from knockon.engine.arrays import Integers
from knockon.engine.kernels import kernel
from knockon.miner.rules.parameters import EPISODE_GAP, SECOND, Times

LONGER_GAPS = (2 * EPISODE_GAP, 200 * SECOND, 330 * SECOND, 630 * SECOND)
FLAPPING_RATIO = 6.0
FLAPPING_REPEATS = 4
CLOCK_TICKS = tuple(seconds * SECOND for seconds in (300, 120, 60, 30, 20, 15, 10, 5))


def clock_tick(times: Times) -> int:
    """`clock_ticks`, of one list."""
    return int(clock_ticks(times, np.array([0, len(times)]))[0])


@kernel
def clock_ticks(times: Times, bounds: Integers) -> Integers:
    """The tick of the clock or poll that stamped each list: what nearly all its gaps are multiples of."""
    ticks = np.empty(len(bounds) - 1, np.int64)
    for place in range(len(ticks)):
        ticks[place] = SECOND
        for tick in CLOCK_TICKS:
            slack, fitting, others = min(SECOND, tick // 20), 0, 0
            for at in range(bounds[place] + 1, bounds[place + 1]):
                gap = times[at] - times[at - 1]
                if (gap + slack) % tick > 2 * slack:
                    others += 1
                elif gap > slack:
                    fitting += 1
                if others > 10 + fitting:
                    break
            if fitting >= 3 and fitting >= 4 * others:
                ticks[place] = tick
                break
    return ticks


@kernel
def episode_gap(starts: Times, window: int) -> int:
    """The longest gap at which the item is still far likelier to start than after a quiet spell."""
    late_count, late_wait = _hazard(starts, LONGER_GAPS[-1], 4 * LONGER_GAPS[-1])
    gap = shorter = EPISODE_GAP
    for longer in LONGER_GAPS:
        count, wait = _hazard(starts, shorter, longer)
        usual = (late_count + 1) / (late_wait + 1)
        if longer <= 1.05 * window and count >= FLAPPING_REPEATS and count > FLAPPING_RATIO * usual * wait:
            gap = longer
        shorter = longer
    return gap


@kernel
def episodes_of(starts: Times, gap: int) -> Times:
    """The starts that come more than `gap` after the one before."""
    episodes = np.empty(len(starts), np.int64)
    count = 0
    for at, start in enumerate(starts):
        episodes[count] = start
        count += at == 0 or start - starts[at - 1] > gap
    return episodes[:count]


@kernel(inline="always")
def _hazard(starts: Times, least: int, most: int) -> tuple[int, int]:
    """How many gaps ended between these lengths, and how long was spent waiting between them."""
    count = wait = 0
    for at in range(1, len(starts)):
        gap = starts[at] - starts[at - 1]
        if gap > least:
            count, wait = count + (gap <= most), wait + min(gap, most) - least
    return count, wait
