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
from knockon.miner.rules.background.activity import Activity, combine, watch_day
from knockon.miner.rules.background.timeline import Timeline
from knockon.miner.rules.fit.series_rules import fit_items
from knockon.miner.rules.fit.shards import divide
from knockon.miner.rules.levels.between_kinds import fit_kinds
from knockon.miner.rules.levels.lanes import lay_lanes
from knockon.miner.rules.parameters import EPISODE_GAP, SECOND, Parameters, moment
from knockon.miner.rules.results.findings import Findings
from knockon.miner.rules.results.notes import NO_EVENTS, may_be_jobs, why_nothing
from knockon.miner.rules.results.ranking import significant
from knockon.miner.rules.results.storms import group_storms
from knockon.miner.rules.screen.spans import screen
from knockon.miner.rules.summarise import summary_cache
from knockon.miner.rules.summarise.catalog import Catalog, count_day, merge
from knockon.miner.rules.summarise.days import DayHandle, file_name, open_day
from knockon.store import Period

HELD_EVENTS = 40_000_000  # past this, one process keeps its days on disk

T = TypeVar("T")


@dataclass(frozen=True)
class Run:
    periods: Sequence[Period]
    parameters: Parameters
    engine: Engine
    topology: Sequence[tuple[str, str]] = ()
    folder: Path | None = None  # of summaries
    progress: Progress = no_progress

    def rules(self) -> RuleSet:
        parameters = self.parameters
        found = RuleSet(
            window_s=parameters.window / SECOND,
            by=parameters.by,
            rules=[],
            episode_gap_s=EPISODE_GAP / SECOND,
        )
        if not self.periods:
            found.notes.append(NO_EVENTS)
            return found
        with self._days() as days:
            everything = reduce(merge, self._counted("reading days", days.stream(count_day), len(days)))
            # Kinds pool the hosts, so no item is too rare for them.
            catalog = everything if parameters.by == "event" else everything.filtered(parameters.min_count)
            if len(catalog.keys):
                filtered_out = np.setdiff1d(everything.keys, catalog.keys, assume_unique=True)
                activity = combine([day for day in days.stream(watch_day, filtered_out) if day])
                fit = self._between_kinds if parameters.by == "event" else self._between_items
                self._report(found, *fit(days, catalog, activity), catalog)
        if not found.rules:
            found.notes.append(why_nothing(catalog, parameters, bool(self.topology)))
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
                summary_cache.sweep(folder, "day", set(map(file_name, self.periods)))
            elif not hold:
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="knockon-")))
            self.progress("reading days", 0, len(self.periods))
            yield self.engine.partitions(self.periods).map(open_day, folder, hold)

    def _between_items(
        self, days: Partitions[DayHandle], catalog: Catalog, activity: Activity
    ) -> tuple[Findings, Timeline]:
        busy = set((activity.days / SECOND).tolist())
        periods = [period for period in self.periods if period.start in busy]
        candidates = screen(
            days, periods, catalog, self.parameters, self.engine.slots, self.folder, self.progress
        )
        frequent = int(np.count_nonzero(catalog.episodes >= self.parameters.min_count))
        timeline = Timeline(self.parameters, activity, frequent**2)
        shares = divide(catalog, np.flatnonzero(catalog.starts >= 2), self.engine.slots)
        return self._collected(fit_items(days, shares, candidates, catalog, timeline), len(shares)), timeline

    def _between_kinds(
        self, days: Partitions[DayHandle], catalog: Catalog, activity: Activity
    ) -> tuple[Findings, Timeline]:
        lanes, slots = lay_lanes(catalog, self.topology, self.parameters, activity), self.engine.slots
        shares = divide(catalog, np.arange(len(catalog.keys)), slots)
        return self._collected(fit_kinds(days, shares, catalog, lanes, slots), len(shares) + slots), lanes

    def _report(self, found: RuleSet, findings: Findings, timeline: Timeline, catalog: Catalog) -> None:
        found.rules = significant(findings.rules, timeline.pairs)
        in_doubt = {str(finding.rule) for finding in findings.rules if finding.by_the_clock}
        found.notes += [may_be_jobs(rule) for rule in found.rules if str(rule) in in_doubt]
        found.flapping = sorted(findings.flapping, key=lambda each: (each.host, each.event))
        found.schedules = sorted(findings.schedules, key=lambda each: (each.host, each.event))
        found.storms = group_storms(findings.storm_members, catalog)
        found.topology = sorted({(min(pair), max(pair)) for pair in self.topology if pair[0] != pair[1]})
        found.history = History(
            first=moment(timeline.activity.first),
            last=moment(timeline.activity.last),
            events=int(catalog.starts.sum()),
            hosts=len(np.unique(catalog.hosts)),
            items=len(np.unique(catalog.kinds) if self.parameters.by == "event" else catalog.keys),
        )

    def _collected(self, parts: Iterable[Findings], total: int) -> Findings:
        return reduce(Findings.add, self._counted("fitting effects", parts, total), Findings())

    def _counted(self, stage: str, steps: Iterable[T], total: int) -> Iterator[T]:
        self.progress(stage, 0, total)
        for done, step in enumerate(steps, 1):
            self.progress(stage, done, total)
            yield step
