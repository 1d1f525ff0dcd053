"""Events that come by the clock, and are missed when they don't."""

import math
from collections import defaultdict
from dataclasses import dataclass

from knockon.core.events import Item
from knockon.core.rules import History, RuleSet, Schedule
from knockon.core.times import format_duration
from knockon.scoring.live.absences import Absences
from knockon.scoring.live.agenda import Agenda
from knockon.scoring.live.fleet import Fleet
from knockon.scoring.live.update import Update

_MOST_SLACK_S = 3600
_RELIABLE = 0.9  # a job that came less often than this must miss several runs in a row
_FALSE_ALARM_CHANCE = 0.01
_RETRY_S = 5


@dataclass(slots=True)
class Job:
    item: Item
    schedules: list[Schedule]
    last: float | None = None
    deadline: float | None = None  # None while it is missing, or not known to be running


class Schedules:
    def __init__(self, grace_s: float, fleet: Fleet, absences: Absences) -> None:
        self.jobs: dict[Item, Job] = {}
        self.kinds: set[str] = set()
        self._grace_s = grace_s
        self._fleet = fleet
        self._absences = absences
        self._agenda: Agenda[Item] = Agenda()
        self._new: list[Job] = []
        self._history: History | None = None

    def replace(self, rules: RuleSet) -> None:
        schedules = defaultdict(list)
        for schedule in rules.schedules:
            schedules[Item(host=schedule.host, event=schedule.event)].append(schedule)
        old, self.jobs = self.jobs, {item: Job(item, schedules[item]) for item in schedules}
        self.kinds = {item.event for item in schedules}
        self._history = rules.history
        for item in old.keys() & self.jobs.keys():
            self.jobs[item].last, self.jobs[item].deadline = old[item].last, old[item].deadline
        self._new = [job for job in self.jobs.values() if job.last is None and job.deadline is None]

    def resume(self, item: Item, last: float | None, deadline: float | None) -> None:
        job = self.jobs.setdefault(item, Job(item, []))
        job.last = last
        self._expect(job, deadline)

    def forget(self, host: str) -> None:
        for job in self.jobs.values():
            if job.item.host == host:
                job.last, job.deadline = job.last or 0, None

    def came(self, host: str, event: str, time: float, update: Update) -> None:
        for item in (Item(host=host, event=event), Item(event=event)):
            if (job := self.jobs.get(item)) and job.schedules and (job.last is None or time > job.last):
                self._expect(job, min(_deadline(each, time, job.last) for each in job.schedules))
                job.last = time
                self._absences.came(item, time, update)

    def advance(self, now: float, update: Update) -> None:
        while self._new:
            job = self._new.pop()
            # A job that had already stopped when watching began is missed as well.
            running = [each for each in job.schedules if _is_running(each, self._history, now)]
            if running and job.deadline is None:
                self._expect(job, min(_deadline(each, now, None) for each in running))
        for item in self._agenda.take_due(now):
            due = self.jobs.get(item)
            if due is None or not due.schedules or due.deadline is None or now < due.deadline + self._grace_s:
                continue
            if self._fleet.hears(item.host, now):
                self._absences.raise_once(item, "schedule", _summary(due), due.deadline, update)
                due.last, due.deadline = due.last or 0, None
            else:
                self._agenda.add(now + _RETRY_S, item)

    def _expect(self, job: Job, deadline: float | None) -> None:
        job.deadline = deadline
        if deadline is not None:
            self._agenda.add(deadline + self._grace_s, job.item)


def _deadline(schedule: Schedule, came: float, before: float | None) -> float:
    """When the run after the one at `came` is overdue."""
    period = schedule.period_s
    slack = min(max(2 * (schedule.tolerance_s or 0), min(period / 6, _MOST_SLACK_S)), period / 2)
    # Two runs a period apart outrank the mined phase, which a change of clocks or of the crontab outdates.
    if schedule.phase_s is None or (before is not None and abs(came - before - period) <= slack):
        due = came + period
    else:
        due = schedule.phase_s + period * (math.floor((came + slack - schedule.phase_s) / period) + 1)
    return due + slack + period * (_misses_needed(schedule) - 1)


def _misses_needed(schedule: Schedule) -> int:
    if schedule.reliability is None or schedule.reliability >= _RELIABLE:
        return 1
    return math.ceil(math.log(_FALSE_ALARM_CHANCE) / math.log1p(-max(schedule.reliability, 0.05)))


def _is_running(schedule: Schedule, history: History | None, now: float) -> bool:
    """Whether its lifetime had begun by now, and had not ended well before the mined history did."""
    if schedule.lifetime is None:
        return True
    idle_s = history.last.timestamp() - schedule.lifetime.last.timestamp() if history else 0
    begun = schedule.lifetime.first.timestamp() <= now + schedule.period_s
    return begun and idle_s <= max(86400, 2 * schedule.period_s)


def _summary(job: Job) -> str:
    period = format_duration(min(schedule.period_s for schedule in job.schedules))
    return f"{job.item} did not come; it is due every {period}"
