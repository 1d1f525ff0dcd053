"""Events that come by the clock, and are missed when they don't."""

from collections import defaultdict

from msgspec import Struct

from knockon.core.events import Event, Item
from knockon.core.rules import RuleSet
from knockon.core.times import format_duration
from knockon.scoring.absences.liveness import Liveness
from knockon.scoring.absences.open import Absences
from knockon.scoring.absences.timetables import Timetable
from knockon.scoring.timers import Timers
from knockon.scoring.update import Update

_MOST_ABSENCES = 3  # with only stray runs between them; after that, the job has left its schedule


class ScheduledJob(Struct, gc=False):
    item: Item
    last: float | None = None
    deadline: float | None = None  # None while it is missing, or not known to be running
    absences: int = 0  # since it last came on time
    zones: tuple[str, ...] = ()  # by whose clock changes it has been on time; at first, any


class Schedules:
    def __init__(self, grace_s: float, liveness: Liveness, absences: Absences) -> None:
        self.jobs: dict[Item, ScheduledJob] = {}
        self.by_kind: dict[str, dict[str | None, list[ScheduledJob]]] = {}  # then by host
        self._timetables: dict[Item, list[Timetable]] = {}
        self._grace_s = float(grace_s)
        self._liveness = liveness
        self._absences = absences
        self._deadlines: Timers[ScheduledJob] = Timers()
        self._unseen: list[ScheduledJob] = []

    def replace(self, rules: RuleSet) -> None:
        timetables = defaultdict(list)
        for schedule in rules.schedules:
            if not self._absences.can_be_missed(schedule.event, schedule.severity):
                continue
            timetables[schedule.item].append(Timetable(schedule, rules.history))
        self.jobs = {item: self.jobs.get(item) or ScheduledJob(item) for item in timetables}
        self._timetables, self._unseen, self.by_kind = dict(timetables), list(self.jobs.values()), {}
        for item, job in self.jobs.items():
            self.by_kind.setdefault(item.event, {}).setdefault(item.host, []).append(job)

    def resume(self, job: ScheduledJob) -> None:
        self.jobs[job.item] = job
        self._expect(job, job.deadline)

    def forget(self, host: str) -> None:
        for job in self.jobs.values():
            if job.item.host == host:
                job.deadline, job.absences = None, _MOST_ABSENCES

    def observe(self, event: Event, update: Update) -> None:
        by_host = self.by_kind.get(event.event, {})
        for job in (*by_host.get(event.host, ()), *by_host.get(None, ())):
            is_later = job.last is None or event.began > job.last
            if is_later and job.item.labels.items() <= event.labels.items():
                if job.deadline is None or job.absences:
                    self._absences.came(job.item, event.time, update)
                self._note_run(job, event.began)

    def advance(self, now: float, update: Update) -> None:
        while self._unseen:
            job = self._unseen.pop()
            # One that had already stopped when watching began is missed as well.
            if job == ScheduledJob(job.item):
                running = (each for each in self._timetables[job.item] if now >= each.running_from)
                self._expect(job, min((each.deadline_after(now) for each in running), default=None))
        for job in self._deadlines.take_due(now):
            if job.deadline is not None and now >= job.deadline + self._grace_s:
                self._miss(job, job.deadline, now, update)

    def _miss(self, job: ScheduledJob, deadline: float, now: float, update: Update) -> None:
        if self.jobs.get(job.item) is not job or job.item not in self._timetables:
            return  # Its schedule is no longer among the rules.
        if not self._liveness.hears(job.item.host, now):
            self._deadlines.add(now, job)
            return
        period = format_duration(min(each.period_s for each in self._timetables[job.item]))
        summary = f"{job.item} did not come; it is due every {period}"
        self._absences.raise_once(job.item, "schedule", summary, deadline, update)
        job.deadline, job.absences = None, job.absences + 1

    def _note_run(self, job: ScheduledJob, time: float) -> None:
        deadlines = []
        for timetable in self._timetables[job.item]:
            punctual, running = timetable.punctual_by(time, job.zones), time >= timetable.running_from
            steady = timetable.is_steady(time, job.last)
            job.zones = tuple(punctual) or job.zones
            if steady or (running and punctual):
                job.absences = 0
            if steady or (running and job.absences < _MOST_ABSENCES):
                deadlines.append(timetable.deadline_after(time, job.zones, steady))
        job.last = time
        self._expect(job, min(deadlines, default=None))

    def _expect(self, job: ScheduledJob, deadline: float | None) -> None:
        job.deadline = deadline
        if deadline is not None:
            self._deadlines.add(deadline + self._grace_s, job)
