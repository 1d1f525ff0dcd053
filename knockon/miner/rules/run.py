"""One run of the miner, from a source's days to its rules."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path
from typing import TypeVar

import numpy as np

from knockon.core.errors import InputError
from knockon.core.progress import Progress, no_progress
from knockon.core.rules import Flapping, History, RuleSet, Schedule
from knockon.engine import Engine, Partitions, ThreadEngine
from knockon.engine.arrays import Integers
from knockon.miner.rules.background.activity import Activity, combine, watch_day
from knockon.miner.rules.background.timeline import Timeline
from knockon.miner.rules.fit.series_rules import fit_series
from knockon.miner.rules.fit.shards import divide
from knockon.miner.rules.levels.groups import Context, GroupTimeline, host_links
from knockon.miner.rules.levels.pool import first_pooled_day, gather_pool
from knockon.miner.rules.levels.search import search_levels
from knockon.miner.rules.parameters import EPISODE_GAP, SECOND, Parameters, moment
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
from knockon.miner.rules.screen.candidates import Candidates
from knockon.miner.rules.screen.spans import screen
from knockon.miner.rules.summarise import summary_cache
from knockon.miner.rules.summarise.catalog import HOST, Catalog
from knockon.miner.rules.summarise.counts import add_up, count_day
from knockon.miner.rules.summarise.days import DayHandle, file_name, open_day
from knockon.reading import Period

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
            counts = add_up(self._counted("reading days", days.stream(count_day), len(days)))
            held = counts.may_be_held(parameters.min_count) & (parameters.by != "event")
            if held.all():
                found.notes.append(why_nothing(0, parameters, bool(self.topology)))
                return found
            catalog = Catalog.of(counts.where(~held) if held.any() else counts)
            activity = combine([day for day in days.stream(watch_day, counts.keys[held]) if day])
            del counts
            links = self._links(catalog, found)
            findings = self._between_series(days, catalog, activity)
            if parameters.by != "host-event":
                since = first_pooled_day(self.periods)
                if since > self.periods[0].start * SECOND:
                    found.notes.append(only_latest_days(since))
                findings.add(self._at_wider_levels(days, since, catalog, activity, links, findings))
        self._report(found, findings, activity, catalog)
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
            yield self.engine.partitions(self.periods).map(
                open_day, folder, hold, self.parameters.by == "all"
            )

    def _links(self, catalog: Catalog, found: RuleSet) -> Integers:
        links = host_links(catalog, self.topology)
        if self.topology and not len(links):
            problem = unused_topology(self.topology[0], catalog.text(HOST, 0))
            if self.parameters.by == "event":
                raise InputError(problem)
            found.notes.append(f"The topology was not used: {problem}.")
        return links

    def _between_series(self, days: Partitions[DayHandle], catalog: Catalog, activity: Activity) -> Findings:
        """Schedules, storms and, unless only kinds are wanted, the rules between single series."""
        parameters, slots = self.parameters, self.engine.slots
        if parameters.by == "event":
            candidates = Candidates(np.zeros(len(catalog.keys) + 1, np.int64), np.zeros(0, np.int64))
        else:
            busy = set((activity.days / SECOND).tolist())
            periods = [period for period in self.periods if period.start in busy]
            candidates = screen(days, periods, catalog, parameters, slots, self.folder, self.progress)
        frequent = int(np.count_nonzero(catalog.episodes >= parameters.min_count))
        # A series that started twice can be in a storm, but nothing more.
        least = 2 if activity.surges else parameters.min_count
        shares = divide(catalog, np.flatnonzero(catalog.starts >= least), slots)
        parts = fit_series(days, shares, candidates, catalog, Timeline(parameters, activity, frequent**2))
        return reduce(Findings.add, self._counted("fitting effects", parts, len(shares)), Findings())

    def _at_wider_levels(
        self,
        days: Partitions[DayHandle],
        since: int,
        catalog: Catalog,
        activity: Activity,
        links: Integers,
        between_series: Findings,
    ) -> Findings:
        never_effects = catalog.is_change.copy()
        never_effects[between_series.scheduled] = True
        pairs = len(catalog.kind_names) ** 2 * (len(catalog.label_names) + bool(len(links)))
        context = Context(catalog, GroupTimeline(self.parameters, activity, pairs), links, never_effects)
        pool = gather_pool(days, since, catalog, self.parameters.window)
        rules = [each.series_rule for each in between_series.rules if each.series_rule]
        return search_levels(pool, self.engine.slots, context, rules, partial(self.progress, "trying levels"))

    def _report(self, found: RuleSet, findings: Findings, activity: Activity, catalog: Catalog) -> None:
        parameters, replaced = self.parameters, set(findings.replaced)
        found.rules = significant([each for each in findings.rules if each.series_rule not in replaced])
        in_doubt = {str(finding.rule) for finding in findings.rules if finding.by_the_clock}
        found.notes += [may_be_jobs(rule) for rule in found.rules if str(rule) in in_doubt]
        found.flapping = list(
            {_by_name(each): each for each in sorted(findings.flapping, key=_by_name)}.values()
        )
        found.schedules = sorted(findings.schedules, key=_by_name)
        found.storms = group_storms(findings.storm_members, catalog)
        found.topology = sorted({(min(pair), max(pair)) for pair in self.topology if pair[0] != pair[1]})
        episodes = (
            np.bincount(catalog.kinds, catalog.episodes) if parameters.by == "event" else catalog.episodes
        )
        found.history = History(
            first=moment(activity.first),
            last=moment(activity.last),
            events=int(catalog.starts.sum()),
            hosts=len(catalog.value_names[HOST]),
            items=len(episodes),
        )
        if not found.rules:
            frequent = np.count_nonzero(episodes >= parameters.min_count)
            if parameters.by == "all":
                frequent = max(
                    frequent, np.count_nonzero(np.bincount(catalog.kinds, episodes) >= parameters.min_count)
                )
            found.notes.append(why_nothing(int(frequent), parameters, bool(self.topology)))

    def _counted(self, stage: str, steps: Iterable[T], total: int) -> Iterator[T]:
        self.progress(stage, 0, total)
        for done, step in enumerate(steps, 1):
            self.progress(stage, done, total)
            yield step


def _by_name(each: Flapping | Schedule) -> tuple[object, ...]:
    return each.host or "", each.event, *sorted(each.labels.items())
