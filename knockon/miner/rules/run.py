"""One run of the miner, from a source's days to its rules."""

import tempfile
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path

import numpy as np

from knockon.core.errors import InputError
from knockon.core.progress import Progress, no_progress
from knockon.core.rules import Flapping, History, RuleSet, Schedule
from knockon.engine import Engine, Partitions, ThreadEngine
from knockon.engine.arrays import Integers
from knockon.miner.rules.background.activity import Activity, combine, day_activity
from knockon.miner.rules.background.timeline import Timeline
from knockon.miner.rules.fit.series_rules import fit_series
from knockon.miner.rules.fit.shards import divide
from knockon.miner.rules.levels.groups import GroupTimeline, SearchContext, host_links
from knockon.miner.rules.levels.pool import first_pooled_day, gather_pool
from knockon.miner.rules.levels.search import search_levels
from knockon.miner.rules.lists import Lists
from knockon.miner.rules.parameters import EPISODE_GAP, SECOND, Parameters, moment
from knockon.miner.rules.progress import with_progress
from knockon.miner.rules.results.findings import Findings
from knockon.miner.rules.results.notes import (
    NO_EVENTS,
    may_be_jobs,
    only_latest_days,
    unused_topology,
    why_nothing,
)
from knockon.miner.rules.results.ranking import significant
from knockon.miner.rules.results.storms import group_storms
from knockon.miner.rules.screen.spans import screen
from knockon.miner.rules.summarise import summary_cache
from knockon.miner.rules.summarise.catalog import HOST, Catalog
from knockon.miner.rules.summarise.counts import add_up
from knockon.miner.rules.summarise.days import Day, counts_of, file_name, open_day, open_summary
from knockon.reading import Period

HELD_EVENTS = 40_000_000  # past this, one process keeps its days on disk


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
        with self._folder() as folder:
            days, catalog = self._read(folder)
            if not catalog:
                found.notes.append(why_nothing(0, parameters, bool(self.topology)))
                return found
            daily = list(days.stream(day_activity, catalog.values[HOST], catalog.kinds))
            activity = combine([day for day in daily if day], parameters.window)
            links = self._links(catalog, found)
            busy = [number for number, day in enumerate(daily) if day]
            findings = self._between_series(days, busy, catalog, activity)
            if parameters.by != "host-event":
                if first := first_pooled_day(self.periods):
                    found.notes.append(only_latest_days(self.periods[first].start))
                latest = days.only(range(first, len(days)))
                findings.add(self._at_wider_levels(latest, catalog, activity, links, findings))
        self._report(found, findings, activity, catalog)
        return found

    @property
    def _holds_days(self) -> bool:
        """Whether the days stay in memory. A cluster's workers spill by themselves."""
        return (
            not isinstance(self.engine, ThreadEngine) or sum(day.rows for day in self.periods) <= HELD_EVENTS
        )

    def _folder(self) -> AbstractContextManager[str | Path | None]:
        if self.folder:
            summary_cache.sweep(self.folder, "day", set(map(file_name, self.periods)))
        if self.folder or self._holds_days:
            return nullcontext(self.folder)
        return tempfile.TemporaryDirectory(prefix="knockon-")

    def _read(self, folder: str | Path | None) -> tuple[Partitions[Day], Catalog | None]:
        """The days and their series, without those that agents may hold. No catalog if none is left."""
        parameters, hold = self.parameters, self._holds_days
        self.progress("reading days", 0, len(self.periods))
        periods = self.engine.partitions(self.periods)
        summaries = periods.map(open_summary, folder and Path(folder), parameters.by == "all", hold)
        counts = add_up(
            with_progress(summaries.stream(counts_of), len(periods), "reading days", self.progress)
        )
        if parameters.by != "event" and (held := counts.may_be_held(parameters.min_count)).any():
            counts = counts.where(~held)
        return summaries.map(open_day, counts.keys, hold), Catalog.of(counts) if len(counts.keys) else None

    def _links(self, catalog: Catalog, found: RuleSet) -> Integers:
        links = host_links(catalog, self.topology)
        if self.topology and not len(links):
            problem = unused_topology(self.topology[0], catalog.text(HOST, 0))
            if self.parameters.by == "event":
                raise InputError(problem)
            found.notes.append(f"The topology was not used: {problem}.")
        return links

    def _between_series(
        self, days: Partitions[Day], busy: list[int], catalog: Catalog, activity: Activity
    ) -> Findings:
        """Schedules, storms and, unless only kinds are wanted, the rules between single series."""
        parameters, slots = self.parameters, self.engine.slots
        if parameters.by == "event":
            candidates = Lists(np.zeros(len(catalog.keys) + 1, np.int64), np.zeros(0, np.int64))
        else:
            periods = [self.periods[day] for day in busy]
            candidates = screen(
                days.only(busy), periods, catalog, parameters, slots, self.folder, self.progress
            )
        frequent = int(np.count_nonzero(catalog.episodes >= parameters.min_count))
        # A series that started twice can be in a storm, but nothing more.
        least = 2 if activity.surges else parameters.min_count
        shares = divide(catalog, np.flatnonzero(catalog.starts >= least), slots)
        parts = fit_series(days, shares, candidates, catalog, Timeline(parameters, activity, frequent**2))
        return reduce(
            Findings.add, with_progress(parts, len(shares), "fitting effects", self.progress), Findings()
        )

    def _at_wider_levels(
        self,
        days: Partitions[Day],
        catalog: Catalog,
        activity: Activity,
        links: Integers,
        between_series: Findings,
    ) -> Findings:
        never_effects = catalog.is_change.copy()
        never_effects[between_series.scheduled] = True
        pairs = len(catalog.kind_names) ** 2 * (len(catalog.label_names) + bool(len(links)))
        context = SearchContext(
            catalog, GroupTimeline(self.parameters, activity, pairs), links, never_effects
        )
        pool = gather_pool(days, catalog, self.parameters.window)
        rules = [each.series_rule for each in between_series.rules if each.series_rule]
        return search_levels(pool, self.engine.slots, context, rules, partial(self.progress, "trying levels"))

    def _report(self, found: RuleSet, findings: Findings, activity: Activity, catalog: Catalog) -> None:
        parameters, replaced = self.parameters, set(findings.replaced)
        found.rules = significant([each for each in findings.rules if each.series_rule not in replaced])
        in_doubt = {str(finding.rule) for finding in findings.rules if finding.by_the_clock}
        found.notes += [may_be_jobs(rule) for rule in found.rules if str(rule) in in_doubt]
        flapping = {_by_name(each): each for each in findings.flapping}
        found.flapping = sorted(flapping.values(), key=_by_name)
        found.schedules = sorted(findings.schedules, key=_by_name)
        found.storms = group_storms(findings.storm_members, catalog)
        found.topology = sorted({(min(pair), max(pair)) for pair in self.topology if pair[0] != pair[1]})
        of_kinds = np.bincount(catalog.kinds, catalog.episodes)
        episodes = of_kinds if parameters.by == "event" else catalog.episodes
        found.history = History(
            first=moment(activity.first),
            last=moment(activity.last),
            events=int(catalog.starts.sum()),
            hosts=len(catalog.value_names[HOST]),
            items=len(episodes),
        )
        if not found.rules:
            levels = [episodes, of_kinds] if parameters.by == "all" else [episodes]
            frequent = max(np.count_nonzero(each >= parameters.min_count) for each in levels)
            found.notes.append(why_nothing(int(frequent), parameters, bool(self.topology)))


def _by_name(each: Flapping | Schedule) -> tuple[object, ...]:
    return each.host or "", each.event, *sorted(each.labels.items())
