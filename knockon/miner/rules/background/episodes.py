"""What the gaps between an item's starts tell: which are repeats, and how coarse its clock is."""

import numpy as np

from knockon.engine.kernels import kernel
from knockon.miner.rules.parameters import EPISODE_GAP, SECOND, Times

# The gaps that an episode may have. Up to the last is the quiet spell, with which the others are compared.
GAPS = (EPISODE_GAP, 2 * EPISODE_GAP, 200 * SECOND, 330 * SECOND, 630 * SECOND, 2520 * SECOND)
FLAPPING_RATIO = 6.0
FLAPPING_REPEATS = 4
CLOCK_TICKS = tuple(seconds * SECOND for seconds in (300, 120, 60, 30, 20, 15, 10, 5))


@kernel(nogil=False)
def clock_tick(times: Times) -> int:
    """The tick of the clock or poll that stamped the times: what nearly all their gaps are multiples of."""
    for tick in CLOCK_TICKS:
        slack, fitting, others = min(SECOND, tick // 20), 0, 0
        for at in range(1, len(times)):
            gap = times[at] - times[at - 1]
            if (gap + slack) % tick > 2 * slack:
                others += 1
            elif gap > slack:
                fitting += 1
            if others > 10 + fitting:
                break
        if fitting >= 3 and fitting >= 4 * others:
            return tick
    return SECOND


@kernel(nogil=False)
def episode_gap(starts: Times, window: int) -> int:
    """The longest gap at which the item is still far likelier to start than after a quiet spell."""
    usual = 0.0
    for step in range(len(GAPS) - 1, 0, -1):
        least, most = GAPS[step - 1], GAPS[step]
        count = wait = 0  # the gaps that ended between these lengths, and the time spent between them
        for at in range(1, len(starts)):
            gap = starts[at] - starts[at - 1]
            if gap > least:
                count, wait = count + (gap <= most), wait + min(gap, most) - least
        if not usual:
            usual = (count + 1) / (wait + 1)
        elif most <= 1.05 * window and count >= FLAPPING_REPEATS and count > FLAPPING_RATIO * usual * wait:
            return most
    return EPISODE_GAP


@kernel(nogil=False)
def episodes_of(starts: Times, gap: int) -> Times:
    """The starts that come more than `gap` after the one before."""
    episodes = np.empty(len(starts), np.int64)
    count = 0
    for at in range(len(starts)):
        episodes[count] = starts[at]
        count += at == 0 or starts[at] - starts[at - 1] > gap
    return episodes[:count]
