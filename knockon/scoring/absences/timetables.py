"""When a scheduled event is due, and when it is overdue.

A history without a change of the clocks cannot tell which zone a job keeps. So a timetable can follow the
changes of several zones, and each run rules out those by which it was not on time.
"""

import math
from collections.abc import Collection

from knockon.core.rules import History, Schedule
from knockon.core.times import DAY_S
from knockon.core.zones import CHANGING_ZONES, utc_offset
from knockon.scoring.predictions.records import epoch_seconds

_MOST_SLACK_S = 3600
_MOST_STRAY_S = 1500  # under half of a change of the clocks
_NEVER_S = 100 * 365 * DAY_S  # for days and hours in which no tick falls
_RELIABLE = 0.9  # a job that came less often than this must miss several runs in a row
_FALSE_ALARM_CHANCE = 0.01


class Timetable:
    def __init__(self, schedule: Schedule, history: History | None) -> None:
        self.period_s = period = schedule.period_s
        self.running_from = _running_from(schedule, history)
        self._phase_s, self._days, self._hours = schedule.phase_s, schedule.days, schedule.hours
        self._slack_s = min(max(2 * (schedule.tolerance_s or 0), min(period / 6, _MOST_SLACK_S)), period / 2)
        self._misses_needed = _misses_needed(schedule)
        # For each zone, what makes its clock read as the schedule's did when that was last seen.
        self._corrections = {schedule.time_zone: 0.0}
        if schedule.lifetime and (3600 % period or schedule.days or schedule.hours):
            seen = epoch_seconds(schedule.lifetime.last)
            for zone in ("UTC", *CHANGING_ZONES) if schedule.other_zones is None else schedule.other_zones:
                self._corrections[zone] = utc_offset(schedule.time_zone, seen) - utc_offset(zone, seen)

    def is_steady(self, time: float, last: float | None) -> bool:
        """Two runs a period apart outrank the mined phase, which a change of crontab outdates."""
        return last is not None and abs(time - last - self.period_s) <= self._slack_s

    def punctual_by(self, time: float, zones: Collection[str] = ()) -> list[str]:
        """The zones by whose clock a run at this time is on time: some of `zones`, if any of them fits."""
        if (phase := self._phase_s) is None:
            return []
        lateness = {}
        for zone in self._corrections:
            local = self._local(time, zone)
            tick = phase + self.period_s * round((local - phase) / self.period_s)
            if abs(local - tick) <= self._slack_s and self._is_due(tick):
                lateness[zone] = abs(local - tick)
        fitting = [zone for zone, late in lateness.items() if late <= min(lateness.values()) + _MOST_STRAY_S]
        return [zone for zone in fitting if zone in zones] or fitting

    def deadline_after(self, time: float, zones: Collection[str] = (), steady: bool = False) -> float:
        """When the next run is overdue by the clocks of all these zones."""
        return max(self._next_due(time, zone, steady) for zone in self._known(zones)) + self._slack_s

    def _known(self, zones: Collection[str]) -> Collection[str]:
        return [zone for zone in zones if zone in self._corrections] or self._corrections

    def _next_due(self, time: float, zone: str, steady: bool) -> float:
        period, local = self.period_s, self._local(time, zone)
        phase = local if steady or self._phase_s is None else self._phase_s
        tick = phase + period * ((local + self._slack_s - phase) // period)
        due, misses, too_far = time, 0, local + 8 * DAY_S + period * self._misses_needed * 7
        while misses < self._misses_needed and tick < too_far:
            tick += period
            if not self._is_due(tick):
                tick += period * max(-tick % 3600 // period - 1, 0)  # to the end of this hour
                continue
            due = tick - (self._local(due, zone) - due)
            due += tick - self._local(due, zone)
            # The clocks may skip this time, and then some crons skip the run.
            misses += abs(self._local(due, zone) - tick) < 1
        return due if misses else time + _NEVER_S

    def _local(self, time: float, zone: str) -> float:
        return time + utc_offset(zone, time) + self._corrections[zone]

    def _is_due(self, tick: float) -> bool:
        weekday, hour = (tick // DAY_S + 3) % 7, tick // 3600 % 24
        return (not self._days or weekday in self._days) and (not self._hours or hour in self._hours)


def _misses_needed(schedule: Schedule) -> int:
    if schedule.reliability is None or schedule.reliability >= _RELIABLE:
        return 1
    return math.ceil(math.log(_FALSE_ALARM_CHANCE) / math.log1p(-max(schedule.reliability, 0.05)))


def _running_from(schedule: Schedule, history: History | None) -> float:
    """From its lifetime's start; never, if that ended well before the mined history did."""
    if schedule.lifetime is None:
        return -math.inf
    idle_s = epoch_seconds(history.last) - epoch_seconds(schedule.lifetime.last) if history else 0
    resting_s = DAY_S * (7 - len(schedule.days)) if schedule.days else 0
    if idle_s > max(DAY_S, 2 * schedule.period_s) + resting_s:
        return math.inf
    return epoch_seconds(schedule.lifetime.first) - schedule.period_s
