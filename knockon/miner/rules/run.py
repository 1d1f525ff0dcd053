"""One run of the miner, from a source's days to its rules."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import TypeVar

import numpy as np

from knockon.core.progress import Progress, no_progress
from knockon.core.rules import History, RuleSet
from knockon.engine import Engine, Partitions, ThreadEngine
from knockon.miner.rules import shelf
from knockon.miner.rules.activity import Activity, combine, watch_day
from knockon.miner.rules.advice import NO_EVENTS, may_be_jobs, why_nothing
from knockon.miner.rules.between_items import fit_items
from knockon.miner.rules.between_kinds import fit_kinds
from knockon.miner.rules.census import Census, count_day, merge
from knockon.miner.rules.days import DayHandle, file_name, open_day
from knockon.miner.rules.findings import Findings, moment
from knockon.miner.rules.lanes import lay_lanes
from knockon.miner.rules.ranking import significant
from knockon.miner.rules.screen import screen
from knockon.miner.rules.search import EPISODE_GAP, SECOND, Search
from knockon.miner.rules.shards import divide
from knockon.miner.rules.storms import group_storms
from knockon.miner.rules.timeline import Timeline
from knockon.store.parts import Period

HELD_EVENTS = 40_000_000  # past this, one process keeps its days on disk

T = TypeVar("T")


@dataclass(frozen=True)
class Run:
    periods: Sequence[Period]
    search: Search
    engine: Engine
    topology: Sequence[tuple[str, str]] = ()
    folder: Path | None = None  # of summaries
    progress: Progress = no_progress

    def rules(self) -> RuleSet:
        search = self.search
        found = RuleSet(
            window_s=search.window / SECOND, by=search.by, rules=[], episode_gap_s=EPISODE_GAP / SECOND
        )
        if not self.periods:
            found.notes.append(NO_EVENTS)
            return found
        with self._days() as days:
            everything = reduce(merge, self._counted("reading days", days.stream(count_day), len(days)))
            # Kinds pool the hosts, so no item is too rare for them.
            census = everything if search.by == "event" else everything.filtered(search.min_count)
            if len(census.keys):
                filtered_out = np.setdiff1d(everything.keys, census.keys, assume_unique=True)
                activity = combine([day for day in days.stream(watch_day, filtered_out) if day])
                fit = self._between_kinds if search.by == "event" else self._between_items
                self._report(found, *fit(days, census, activity), census)
        if not found.rules:
            found.notes.append(why_nothing(census, search, bool(self.topology)))
        return found

    @contextmanager
    def _days(self) -> Iterator[Partitions[DayHandle]]:
        # A cluster's workers spill by themselves.
        hold = (
            not isinstance(self.engine, ThreadEngine) or sum(day.rows for day in self.periods) <= HELD_EVENTS
        )
        with ExitStack() as stack:
            folder = self.folder
            if folder:
                shelf.sweep(folder, "day", set(map(file_name, self.periods)))
            elif not hold:
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="knockon-")))
            self.progress("reading days", 0, len(self.periods))
            yield self.engine.partitions(self.periods).map(open_day, folder, hold)

    def _between_items(
        self, days: Partitions[DayHandle], census: Census, activity: Activity
    ) -> tuple[Findings, Timeline]:
        busy = set((activity.days / SECOND).tolist())
        periods = [period for period in self.periods if period.start in busy]
        candidates = screen(days, periods, census, self.search, self.engine.slots, self.folder, self.progress)
        frequent = int(np.count_nonzero(census.episodes >= self.search.min_count))
        timeline = Timeline(self.search, activity, frequent**2)
        shares = divide(census, np.flatnonzero(census.starts >= 2), self.engine.slots)
        return self._collected(fit_items(days, shares, candidates, census, timeline), len(shares)), timeline

    def _between_kinds(
        self, days: Partitions[DayHandle], census: Census, activity: Activity
    ) -> tuple[Findings, Timeline]:
        lanes, slots = lay_lanes(census, self.topology, self.search, activity), self.engine.slots
        shares = divide(census, np.arange(len(census.keys)), slots)
        return self._collected(fit_kinds(days, shares, census, lanes, slots), len(shares) + slots), lanes

    def _report(self, found: RuleSet, findings: Findings, timeline: Timeline, census: Census) -> None:
        found.rules = significant(findings.rules, timeline.pairs)
        in_doubt = {str(finding.rule) for finding in findings.rules if finding.by_the_clock}
        found.notes += [may_be_jobs(rule) for rule in found.rules if str(rule) in in_doubt]
        found.flapping = sorted(findings.flapping, key=lambda each: (each.host, each.event))
        found.schedules = sorted(findings.schedules, key=lambda each: (each.host, each.event))
        found.storms = group_storms(findings.storm_members, census)
        found.topology = sorted({(min(pair), max(pair)) for pair in self.topology if pair[0] != pair[1]})
        found.history = History(
            first=moment(timeline.activity.first),
            last=moment(timeline.activity.last),
            events=int(census.starts.sum()),
            hosts=len(np.unique(census.hosts)),
            items=len(np.unique(census.kinds) if self.search.by == "event" else census.keys),
        )

    def _collected(self, parts: Iterable[Findings], total: int) -> Findings:
        return reduce(Findings.add, self._counted("fitting effects", parts, total), Findings())

    def _counted(self, stage: str, steps: Iterable[T], total: int) -> Iterator[T]:
        self.progress(stage, 0, total)
        for done, step in enumerate(steps, 1):
            self.progress(stage, done, total)
            yield step
