"""When a scheduled event is due, and when it is overdue."""

import math

from knockon.core.rules import History, Schedule
from knockon.scoring.predictions.records import epoch_seconds

_MOST_SLACK_S = 3600
_RELIABLE = 0.9  # a job that came less often than this must miss several runs in a row
_FALSE_ALARM_CHANCE = 0.01


class Timetable:
    __slots__ = ("_patience_s", "_phase_s", "_slack_s", "period_s", "running_from")

    def __init__(self, schedule: Schedule, history: History | None) -> None:
        self.period_s = period = schedule.period_s
        self.running_from = _running_from(schedule, history)
        self._phase_s = schedule.phase_s
        self._slack_s = min(max(2 * (schedule.tolerance_s or 0), min(period / 6, _MOST_SLACK_S)), period / 2)
        self._patience_s = self._slack_s + period * (_misses_needed(schedule) - 1)

    def is_steady(self, time: float, last: float | None) -> bool:
        """Two runs a period apart outrank the mined phase, which a change of clocks or crontab outdates."""
        return last is not None and abs(time - last - self.period_s) <= self._slack_s

    def is_punctual(self, time: float) -> bool:
        phase, slack = self._phase_s, self._slack_s
        return phase is not None and (time - phase + slack) % self.period_s <= 2 * slack

    def deadline_after(self, time: float, steady: bool = False) -> float:
        period, phase = self.period_s, self._phase_s
        if steady or phase is None:
            return time + period + self._patience_s
        return phase + period * ((time + self._slack_s - phase) // period + 1) + self._patience_s


def _misses_needed(schedule: Schedule) -> int:
    if schedule.reliability is None or schedule.reliability >= _RELIABLE:
        return 1
    return math.ceil(math.log(_FALSE_ALARM_CHANCE) / math.log1p(-max(schedule.reliability, 0.05)))


def _running_from(schedule: Schedule, history: History | None) -> float:
    """From its lifetime's start; never, if that ended well before the mined history did."""
    if schedule.lifetime is None:
        return -math.inf
    idle_s = epoch_seconds(history.last) - epoch_seconds(schedule.lifetime.last) if history else 0
    if idle_s > max(86400, 2 * schedule.period_s):
        return math.inf
    return epoch_seconds(schedule.lifetime.first) - schedule.period_s
