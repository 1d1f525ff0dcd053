"""Rules between single series, with their schedules and their parts in storms."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from knockon.core.events import Item
from knockon.core.rules import Schedule
from knockon.engine import Partitions
from knockon.engine.arrays import Integers
from knockon.miner.rules.background.bursts import Intervals, within
from knockon.miner.rules.background.calendars import off_tick
from knockon.miner.rules.background.episodes import clock_tick, episode_gap, episodes_of
from knockon.miner.rules.background.local_storms import storms_around
from knockon.miner.rules.background.timeline import Timeline
from knockon.miner.rules.fit.curves import Antecedent, Effect
from knockon.miner.rules.fit.direct_causes import Cause, direct_causes
from knockon.miner.rules.fit.lags import first_lags
from knockon.miner.rules.fit.periodic_pairs import few_series, latest_lags, periodic_cause
from knockon.miner.rules.fit.shards import Shard, gather_shards, scheduled_starts, storm_member
from knockon.miner.rules.lists import Lists
from knockon.miner.rules.parameters import EPISODE_GAP, SECOND, Times
from knockon.miner.rules.results.findings import Findings, Outcomes, SeriesRule, describe
from knockon.miner.rules.summarise.catalog import HOST, Catalog
from knockon.miner.rules.summarise.days import Day

WAVE_EVENTS = 40_000_000  # in memory at once


def fit_series(
    days: Partitions[Day],
    shares: list[Integers],
    candidates: Lists,
    catalog: Catalog,
    timeline: Timeline,
) -> Iterator[Findings]:
    """What is found about each share of the items."""
    few = few_series(catalog, timeline.parameters)
    needs = [np.union1d(share, np.append(candidates.take(share).values, few)) for share in shares]
    wave_of = np.cumsum([catalog.starts[codes].sum() for codes in needs]) // WAVE_EVENTS
    for wave in np.unique(wave_of):
        numbers = np.flatnonzero(wave_of == wave)
        owned, needed = [shares[at] for at in numbers], [needs[at] for at in numbers]
        shards = gather_shards(days, owned, needed, len(catalog.keys))
        yield from shards.stream(_fit_shard, candidates, catalog, timeline)


def _fit_shard(shard: Shard, candidates: Lists, catalog: Catalog, timeline: Timeline) -> Findings:
    fitter, few = _Fitter(shard, catalog, timeline), few_series(catalog, timeline.parameters).tolist()
    own, scheduled, schedules = scheduled_starts(shard, catalog, timeline)
    unscheduled, by_kind = own.where(~scheduled), timeline.parameters.by == "event"
    for place, code in enumerate(shard.own.tolist()):
        if catalog.is_change[code]:
            continue
        starts, storms = unscheduled.of(place), timeline.activity.surges_of(int(catalog.kinds[code]))
        antecedents = list(map(fitter.antecedent, candidates.of(code).tolist()))
        rules_before = len(fitter.findings.rules)
        if code in schedules:
            on_time = own.of(place)[scheduled[own.bounds[place] : own.bounds[place + 1]]]
            if fitter.follows_a_job(on_time, schedules[code][0], antecedents):
                starts = own.of(place)
            else:
                fitter.findings.schedules += schedules[code]
                fitter.findings.scheduled.append(code)
        elif not by_kind and (gap := episode_gap(starts, timeline.parameters.window)) > EPISODE_GAP:
            fitter.findings.add_flapping(catalog.item(code), gap)
        if antecedents and len(starts) >= timeline.parameters.min_count:
            storms = fitter.fit(code, starts, antecedents, storms)
        if code in few and len(fitter.findings.rules) == rules_before:
            hosts = catalog.values[HOST]
            others = [
                other for other in few if other != code and (not by_kind or hosts[other] == hosts[code])
            ]
            fitter.fit_periodic(code, list(map(fitter.antecedent, others)))
        if len(storms) and (member := storm_member(code, starts, storms, timeline)):
            fitter.findings.storm_members.append(member)
    return fitter.findings


def _spread(values: np.ndarray) -> float:
    ordered, tenth = np.sort(values), len(values) // 10
    return float(ordered[-1 - tenth] - ordered[tenth])


@dataclass
class _Fitter:
    shard: Shard
    catalog: Catalog
    timeline: Timeline
    findings: Findings = field(default_factory=Findings)
    _antecedents: dict[int, Antecedent] = field(default_factory=dict)

    def gap(self, code: int) -> int:
        return episode_gap(self.shard.starts.of(code), self.timeline.parameters.window)

    def antecedent(self, code: int) -> Antecedent:
        if code not in self._antecedents:
            episodes = episodes_of(self.shard.starts.of(code), self.gap(code))
            self._antecedents[code] = Antecedent((code,), episodes, kind=int(self.catalog.kinds[code]))
        return self._antecedents[code]

    def follows_a_job(self, on_time: Times, schedule: Schedule, antecedents: list[Antecedent]) -> bool:
        """Whether an antecedent foretells these scheduled starts far more sharply than the clock does."""
        period, phase = schedule.period_s * SECOND, (schedule.phase_s or 0) * SECOND
        by_the_clock = _spread(off_tick(on_time, period, phase))
        if by_the_clock < 4 * SECOND or schedule.time_zone != "UTC":
            return False
        for antecedent in antecedents:
            lags = latest_lags(antecedent.times, on_time, self.timeline.parameters.window)
            if len(lags) >= 0.9 * len(on_time):
                sharper = by_the_clock / (_spread(lags) + max(SECOND, self.timeline.activity.tick))
                if sharper > 1.5 and len(lags) * math.log(sharper) > self.timeline.price:
                    return True
        return False

    def fit(self, code: int, starts: Times, antecedents: list[Antecedent], surges: Intervals) -> Intervals:
        """Add the rules that lead to this item, and return the storms that were set aside."""
        episodes = episodes_of(starts, self.gap(code))
        storms = storms_around(episodes, [each.times for each in antecedents], surges, self.timeline)
        own, unexplained = self.antecedent(code), episodes[~within(episodes, storms)]
        effect = Effect(code, own.times, unexplained, clock_tick(starts), kind=own.kind)
        for cause in direct_causes(effect, antecedents, self.timeline):
            self._add(cause, code, effect.episodes)
        return storms

    def fit_periodic(self, code: int, antecedents: list[Antecedent]) -> None:
        episodes = self.antecedent(code).times
        for cause in periodic_cause(code, episodes, antecedents, self.timeline):
            self._add(cause, code, episodes)

    def _add(self, cause: Cause, code: int, episodes: Times) -> None:
        codes, times = (*cause.curve.antecedent.codes, code), cause.curve.antecedent.times
        items = list(map(self.catalog.item, codes))
        host, window = items[0].host or "", self.timeline.parameters.window
        if self.timeline.parameters.by == "event":
            items = [Item(event=item.event) for item in items]
        rate = len(episodes) / self.timeline.duration
        outcomes = Outcomes(times, first_lags(times, episodes, 0, window), rate, lambda _: (host, None))
        if finding := describe(items, np.array([code]), [cause], outcomes, self.catalog, self.timeline):
            rule = SeriesRule(
                codes, cause.curve.most if len(codes) == 2 else 2 * window, finding.rule.confidence
            )
            self.findings.rules.append(finding._replace(series_rule=rule))
