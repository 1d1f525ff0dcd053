"""Events that come by the clock, and are missed when they don't."""

import math
from collections import defaultdict

from msgspec import Struct

from knockon.core.events import Item
from knockon.core.rules import History, RuleSet, Schedule
from knockon.core.times import format_duration
from knockon.scoring.live.absences import Absences
from knockon.scoring.live.agenda import Agenda
from knockon.scoring.live.fleet import Fleet
from knockon.scoring.live.records import epoch_seconds
from knockon.scoring.live.update import Update

_MOST_SLACK_S = 3600
_RELIABLE = 0.9  # a job that came less often than this must miss several runs in a row
_FALSE_ALARM_CHANCE = 0.01
_MOST_ABSENCES = 3  # with only stray runs between them; after that, the job has left its schedule


class Job(Struct, gc=False):
    item: Item
    last: float | None = None
    deadline: float | None = None  # None while it is missing, or not known to be running
    absences: int = 0  # since it last came on time


class Schedules:
    def __init__(self, grace_s: float, fleet: Fleet, absences: Absences) -> None:
        self.jobs: dict[Item, Job] = {}
        self.kinds: set[str] = set()
        self._grace_s = grace_s
        self._fleet = fleet
        self._absences = absences
        self._agenda: Agenda[Job] = Agenda()
        self._schedules: dict[Item, list[Schedule]] = {}
        self._unseen: list[Job] = []
        self._history: History | None = None

    def replace(self, rules: RuleSet) -> None:
        self._history, self._schedules = rules.history, defaultdict(list)
        for schedule in rules.schedules:
            self._schedules[Item(host=schedule.host, event=schedule.event)].append(schedule)
        self.jobs = {item: self.jobs.get(item) or Job(item) for item in self._schedules}
        self.kinds = {item.event for item in self.jobs}
        self._unseen = [job for job in self.jobs.values() if job == Job(job.item)]

    def resume(self, job: Job) -> None:
        self.jobs[job.item] = job
        self._expect(job, job.deadline)

    def forget(self, host: str) -> None:
        for job in self.jobs.values():
            if job.item.host == host:
                job.deadline, job.absences = None, _MOST_ABSENCES

    def came(self, host: str, event: str, time: float, update: Update) -> None:
        for item in (Item(host=host, event=event), Item(event=event)):
            if item in self._schedules and (job := self.jobs[item]) and time > (job.last or -math.inf):
                self._note_run(job, time)
                self._absences.came(item, time, update)

    def advance(self, now: float, update: Update) -> None:
        while self._unseen:
            # A job that had already stopped when watching began is missed as well.
            if (job := self._unseen.pop()) == Job(job.item):
                self._expect(
                    job, min((_deadline(each, now, False) for each in self._running(job, now)), default=None)
                )
        for job in self._agenda.take_due(now):
            schedules = self._schedules.get(job.item) if self.jobs.get(job.item) is job else None
            if not schedules or job.deadline is None or now < job.deadline + self._grace_s:
                continue
            if self._fleet.hears(job.item.host, now):
                period = format_duration(min(schedule.period_s for schedule in schedules))
                summary = f"{job.item} did not come; it is due every {period}"
                self._absences.raise_once(job.item, "schedule", summary, job.deadline, update)
                job.deadline, job.absences = None, job.absences + 1
            else:
                self._agenda.add(now, job)

    def _note_run(self, job: Job, time: float) -> None:
        running, deadlines = self._running(job, time), []
        for schedule in self._schedules[job.item]:
            period, slack = schedule.period_s, _slack(schedule)
            steady = job.last is not None and abs(time - job.last - period) <= slack
            punctual = (
                schedule.phase_s is not None and (time - schedule.phase_s + slack) % period <= 2 * slack
            )
            if steady or (punctual and schedule in running):
                job.absences = 0
            if steady or (schedule in running and job.absences < _MOST_ABSENCES):
                deadlines.append(_deadline(schedule, time, steady))
        job.last = time
        self._expect(job, min(deadlines, default=None))

    def _running(self, job: Job, now: float) -> list[Schedule]:
        return [each for each in self._schedules[job.item] if _is_running(each, self._history, now)]

    def _expect(self, job: Job, deadline: float | None) -> None:
        job.deadline = deadline
        if deadline is not None:
            self._agenda.add(deadline + self._grace_s, job)


def _slack(schedule: Schedule) -> float:
    period = schedule.period_s
    return min(max(2 * (schedule.tolerance_s or 0), min(period / 6, _MOST_SLACK_S)), period / 2)


def _deadline(schedule: Schedule, came: float, steady: bool) -> float:
    """When the run after the one at `came` is overdue."""
    period, slack = schedule.period_s, _slack(schedule)
    # Two runs a period apart outrank the mined phase, which a change of clocks or of the crontab outdates.
    if steady or schedule.phase_s is None:
        due = came + period
    else:
        due = schedule.phase_s + period * ((came + slack - schedule.phase_s) // period + 1)
    return due + slack + period * (_misses_needed(schedule) - 1)


def _misses_needed(schedule: Schedule) -> int:
    if schedule.reliability is None or schedule.reliability >= _RELIABLE:
        return 1
    return math.ceil(math.log(_FALSE_ALARM_CHANCE) / math.log1p(-max(schedule.reliability, 0.05)))


def _is_running(schedule: Schedule, history: History | None, now: float) -> bool:
    """Whether its lifetime had begun by now, and had not ended well before the mined history did."""
    if schedule.lifetime is None:
        return True
    idle_s = epoch_seconds(history.last) - epoch_seconds(schedule.lifetime.last) if history else 0
    begun = epoch_seconds(schedule.lifetime.first) <= now + schedule.period_s
    return begun and idle_s <= max(86400, 2 * schedule.period_s)
