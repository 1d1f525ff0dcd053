"""Rules between the events of particular hosts."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from knockon.core.rules import Flapping
from knockon.engine import Partitions
from knockon.miner.causes.bursts import within
from knockon.miner.causes.census import Census
from knockon.miner.causes.crowds import storms_around
from knockon.miner.causes.curves import Effect, Suspect
from knockon.miner.causes.days import DayHandle
from knockon.miner.causes.effects import Cause, direct_causes
from knockon.miner.causes.episodes import episode_gap, episodes_of
from knockon.miner.causes.findings import Finding, Findings, Outcomes, chance_of_following, describe
from knockon.miner.causes.lags import first_lags
from knockon.miner.causes.schedules import clock_tick
from knockon.miner.causes.screen import Candidates
from knockon.miner.causes.search import EPISODE_GAP, SECOND, Numbers, Times
from knockon.miner.causes.shards import Shard, clockwork, gather_shards, storm_member
from knockon.miner.causes.timeline import Timeline

WAVE_EVENTS = 24_000_000  # in memory at once


def fit_items(
    days: Partitions[DayHandle],
    shares: list[Numbers],
    candidates: Candidates,
    census: Census,
    timeline: Timeline,
) -> Iterator[Findings]:
    """What is found about each share of the items."""
    needs = [np.union1d(share, candidates.of_all(share)) for share in shares]
    wave_of = np.cumsum([census.starts[codes].sum() for codes in needs]) // WAVE_EVENTS
    for wave in np.unique(wave_of):
        numbers = np.flatnonzero(wave_of == wave)
        shards = gather_shards(
            days, [shares[at] for at in numbers], [census.keys[needs[at]] for at in numbers]
        )
        yield from shards.stream(_fit_shard, candidates, census, timeline)
        del shards


class _Episodes(NamedTuple):
    times: Times
    gap: int


def _fit_shard(shard: Shard, candidates: Candidates, census: Census, timeline: Timeline) -> Findings:
    @cache
    def episodes(code: int) -> _Episodes:
        starts = shard.starts.at(int(np.searchsorted(shard.starts.keys, census.keys[code])))
        gap = episode_gap(starts, timeline.search.window)
        return _Episodes(episodes_of(starts, gap), gap)

    own, scheduled, schedules = clockwork(shard, census, timeline)
    findings = Findings(schedules=schedules)
    unscheduled = own.where(~scheduled)
    for place, code in enumerate(shard.own.tolist()):
        starts = unscheduled.at(place)
        storms = timeline.activity.surges_of(int(census.kinds[code]))
        if len(starts) >= timeline.search.min_count and len(codes := candidates.of(code)):
            suspects = [Suspect((cause,), episodes(cause).times) for cause in codes.tolist()]
            all_episodes = episodes(code).times
            open_episodes = episodes_of(starts, episodes(code).gap)
            storms = storms_around(open_episodes, [suspect.times for suspect in suspects], storms, timeline)
            unexplained = open_episodes[~within(open_episodes, storms)]
            effect = Effect(code, all_episodes, unexplained, clock_tick(starts))
            for cause in direct_causes(effect, suspects, timeline):
                if finding := _finding(cause, effect, census, timeline):
                    findings.rules.append(finding)
                    for member in (*cause.curve.suspect.codes, code):
                        if (gap := episodes(member).gap) > EPISODE_GAP:
                            item = census.item(member)
                            findings.flapping.add(
                                Flapping(host=item.host, event=item.event, episode_gap_s=gap / SECOND)
                            )
        if len(storms) and (joined := storm_member(code, starts, storms, timeline)):
            findings.storm_members.append(joined)
    return findings


def _finding(cause: Cause, effect: Effect, census: Census, timeline: Timeline) -> Finding | None:
    codes = cause.curve.suspect.codes
    antecedent, times = tuple(map(census.item, codes)), cause.curve.suspect.times
    lags = first_lags(times, effect.episodes, 0, timeline.search.window)
    chance = chance_of_following(len(effect.episodes), timeline)
    outcomes = Outcomes(times, lags, chance, lambda _: antecedent[-1].host or "")
    return describe(
        antecedent, census.item(effect.code), census.severity(effect.code), [cause], outcomes, timeline
    )
