"""The workers' side of the screen: merge a span's days into one stream, and screen a part of it."""

import math
from typing import NamedTuple

import numpy as np

from knockon.engine.arrays import Integers
from knockon.miner.rules.parameters import DAY, EPISODE_GAP, Keys, Parameters
from knockon.miner.rules.screen.candidates import together
from knockon.miner.rules.screen.pair_counts import EpisodeStream, Nominations, nominate
from knockon.miner.rules.summarise.days import DayHandle
from knockon.miner.rules.time_lists import find, sorted_together, spaced_out, union


class SpanItems(NamedTuple):
    """The series that a span screens; see `spans.Span`."""

    among: Keys | None
    rare: Keys | None


class _DayStream(NamedTuple):
    scope: SpanItems
    start: int
    keys: Keys
    totals: Integers
    offsets: np.ndarray
    items: np.ndarray


class _Job(NamedTuple):
    stream: EpisodeStream
    rare: Integers | None


def deal_day(
    handle: DayHandle, dates: list[set[int]], scopes: list[SpanItems], parameters: Parameters
) -> list[_DayStream | None]:
    if not any(handle.start in wanted for wanted in dates):
        return [None] * len(dates)
    starts = handle.load().starts
    # Thinned so that two flapping items that overlap once don't look like many coincidences.
    episodes = starts.where(spaced_out(starts.times, starts.bounds, max(EPISODE_GAP, parameters.window // 2)))
    offsets, items = (column.astype(np.int32) for column in sorted_together(episodes.times, episodes.owners))
    return [
        _DayStream(scope, handle.start, episodes.keys, episodes.counts, offsets, items)
        if handle.start in wanted
        else None
        for wanted, scope in zip(dates, scopes, strict=True)
    ]


def build_stream(parameters: Parameters, pieces: list[_DayStream | None]) -> _Job:
    days = [piece for piece in pieces if piece]
    among, rare = days[0].scope
    keys = union([day.keys for day in days])
    places = [np.searchsorted(keys, day.keys) for day in days]
    totals = np.bincount(np.concatenate(places), np.concatenate([day.totals for day in days])).astype(
        np.int64
    )
    taking_part = np.flatnonzero(totals >= parameters.min_count if among is None else find(among, keys)[1])
    order = taking_part[np.argsort(totals[taking_part], kind="stable")]
    number = np.full(len(keys), -1, np.int32)
    number[order] = np.arange(len(order))
    times, items = np.empty(totals[order].sum(), np.int64), np.empty(totals[order].sum(), np.int32)
    filled = busy_days = 0
    for day, place in zip(days, places, strict=True):
        numbered = number[place][day.items]
        kept = np.flatnonzero(numbered >= 0)
        times[filled : filled + len(kept)] = day.offsets[kept].astype(np.int64) + day.start
        items[filled : filled + len(kept)] = numbered[kept]
        filled, busy_days = filled + len(kept), busy_days + bool(len(kept))
    if (times[1:] < times[:-1]).any():  # an alert can begin on the day before it fires
        in_order = np.argsort(times, kind="stable")
        times, items = times[in_order], items[in_order]
    duration = min(busy_days * DAY, int(times[-1] - times[0])) + 1 if filled else 1
    stream = EpisodeStream(
        keys[order], totals[order], times, items, duration, np.zeros((len(order), 2), np.int64)
    )
    return _Job(stream, None if rare is None else np.flatnonzero(find(rare, stream.keys)[1]))


def to_each_part(job: _Job, parts: int) -> list[tuple[_Job, slice]]:
    return [(job, slice(part, None, parts)) for part in range(parts)]


def nominate_part(jobs: list[tuple[_Job, slice]], parameters: Parameters) -> list[Nominations]:
    found = []
    for (stream, rare), part in jobs:
        chosen = np.ascontiguousarray((np.arange(len(stream.keys)) if rare is None else rare)[part])
        threshold = max(1.0, math.log(len(stream.keys) + 1) - 2)
        directions = [False] if rare is None else [False, True]
        found.append(
            together([nominate(stream, chosen, parameters.window, threshold, way) for way in directions])
        )
    return found
