"""Which items might cause which: every pair is screened, and each effect keeps a few candidates.

A long, busy history is screened week by week, so that a closed week's nominations can be kept. Items
too rare to stand out in one week are screened over the whole.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import numpy as np

from knockon.core.progress import Progress
from knockon.engine import Partitions
from knockon.miner.causes import shelf
from knockon.miner.causes.census import Census
from knockon.miner.causes.days import DayHandle
from knockon.miner.causes.pairs import PARTNERS, Nominations, Stream, nominate
from knockon.miner.causes.search import DAY, EPISODE_GAP, SECOND, Floats, Keys, Numbers, Search
from knockon.miner.causes.series import bounds_of, expand, find, sorted_together, spaced_out
from knockon.store.parts import Period

MAX_CANDIDATES = 32  # of one effect
COMPANIONS = 2
SPAN_EVENTS = 32_000_000  # in memory at once
WHOLE_HISTORY_PAIRS = 1e9  # less work than this is not worth dividing into weeks
WHOLE_HISTORY_DAYS = 21
RARE_PER_WEEK = 12  # episodes
PART_PAIRS = 1e9  # the work of one task, which is how often progress shows


class Candidates(NamedTuple):
    """The codes of effect i's possible causes are `causes[bounds[i] : bounds[i + 1]]`, the likeliest first."""

    bounds: Numbers
    causes: Numbers

    def of(self, effect: int) -> Numbers:
        return self.causes[self.bounds[effect] : self.bounds[effect + 1]]

    def of_all(self, effects: Numbers) -> Numbers:
        effect, nth = expand(np.diff(self.bounds)[effects])
        return self.causes[self.bounds[effects][effect] + nth]

    def with_companions(self) -> "Candidates":
        """Add what comes before each effect's likeliest cause: the fainter half of a conjunction may be there."""
        counts = np.diff(self.bounds)
        effects = np.flatnonzero(counts)
        likeliest = self.causes[self.bounds[effects]]
        row, nth = expand(np.minimum(counts[likeliest], COMPANIONS))
        effect = np.concatenate([np.repeat(effects, counts[effects]), effects[row]])
        cause = np.concatenate([self.causes, self.causes[self.bounds[likeliest][row] + nth]])
        new = np.sort(np.unique(effect * len(counts) + cause, return_index=True)[1])
        new = new[cause[new] != effect[new]]
        order = new[np.argsort(effect[new], kind="stable")]
        return Candidates(bounds_of(np.bincount(effect[order], minlength=len(counts))), cause[order])


@dataclass(frozen=True)
class Span:
    periods: Sequence[Period]
    among: Keys | None = None  # None for a week, which takes whatever is frequent in it
    rare: Keys | None = None  # if given, only pairs with one of these

    @property
    def rows(self) -> int:
        return sum(period.rows for period in self.periods)

    @property
    def name(self) -> str:
        return f"week-{self.periods[0].start:.0f}"

    def pairs(self, search: Search) -> float:
        return self.rows**2 * search.window / (len(self.periods) * DAY)

    def fingerprint(self, search: Search) -> str:
        return sha256(repr((search, [period.fingerprint for period in self.periods])).encode()).hexdigest()


def screen(
    days: Partitions[DayHandle],
    periods: Sequence[Period],
    census: Census,
    search: Search,
    slots: int,
    folder: Path | None,
    progress: Progress,
) -> Candidates:
    spans = _plan(periods, census, search)
    found: dict[int, Nominations] = {}
    weeks = {number: span for number, span in enumerate(spans) if span.among is None and folder}
    for number, week in weeks.items():
        if folder and (kept := shelf.read(folder, week.name, week.fingerprint(search))):
            found[number] = Nominations(**kept)
    for wave in _waves([number for number in range(len(spans)) if number not in found], spans):
        stage = "screening pairs" + (
            f", span {wave[0] + 1} of {len(spans)}" if len(wave) < len(spans) else ""
        )
        screened = _screen_spans(
            days, [spans[number] for number in wave], search, slots, partial(progress, stage)
        )
        for number, nominations in zip(wave, screened, strict=True):
            found[number] = nominations
            if folder and number in weeks:
                shelf.write(
                    folder, spans[number].name, spans[number].fingerprint(search), nominations._asdict()
                )
    if folder:
        shelf.sweep(folder, "week", {week.name for week in weeks.values()})
    return _shortlist([found[number] for number in range(len(spans))], census).with_companions()


def _plan(periods: Sequence[Period], census: Census, search: Search) -> list[Span]:
    """This rests on the filtered census alone, so that held items cannot change it."""
    frequent = census.where(census.episodes >= search.min_count)
    episodes = int(frequent.episodes.sum())
    pieces = math.ceil(census.starts.sum() / SPAN_EVENTS)
    runs = [
        periods[len(periods) * nth // pieces : len(periods) * (nth + 1) // pieces] for nth in range(pieces)
    ]
    rare = frequent.where(frequent.episodes < RARE_PER_WEEK * len(periods) / 7)
    if (
        len(periods) <= WHOLE_HISTORY_DAYS
        or episodes**2 * search.window / (len(periods) * DAY) < WHOLE_HISTORY_PAIRS
        or 3 * rare.episodes.sum() > episodes
    ):
        return [Span(run, frequent.keys) for run in runs if run]
    weeks = defaultdict(list)
    for period in periods:
        weeks[period.start * SECOND // (7 * DAY)].append(period)
    return [*map(Span, weeks.values()), *(Span(run, frequent.keys, rare.keys) for run in runs if run)]


def _waves(numbers: list[int], spans: list[Span]) -> Iterator[list[int]]:
    wave: list[int] = []
    for number in numbers:
        if wave and sum(spans[each].rows for each in [*wave, number]) > SPAN_EVENTS:
            yield wave
            wave = []
        wave.append(number)
    if wave:
        yield wave


def _screen_spans(
    days: Partitions[DayHandle], spans: list[Span], search: Search, slots: int, progress: "partial[None]"
) -> list[Nominations]:
    dates = [{round(period.start * SECOND) for period in span.periods} for span in spans]
    scopes = [_Scope(span.among, span.rare) for span in spans]
    streams = days.shuffle(_deal_day, partial(_build_stream, search), len(spans), dates, scopes, search)
    parts = slots * math.ceil(min(8, sum(span.pairs(search) for span in spans) / PART_PAIRS / slots))
    tasks = streams.shuffle(_to_each_part, list, parts, parts)
    results = []
    for result in tasks.stream(_nominate_part, search):
        results.append(result)
        progress(len(results), parts)
    return [_best_of(of_span) for of_span in zip(*results, strict=True)]


class _Scope(NamedTuple):
    among: Keys | None
    rare: Keys | None


class _DayStream(NamedTuple):
    scope: _Scope
    start: int
    keys: Keys
    totals: Numbers
    offsets: np.ndarray
    items: np.ndarray


class _Job(NamedTuple):
    stream: Stream
    rare: Numbers | None


def _deal_day(
    handle: DayHandle, dates: list[set[int]], scopes: list[_Scope], search: Search
) -> list[_DayStream | None]:
    if not any(handle.start in wanted for wanted in dates):
        return [None] * len(dates)
    starts = handle.load().starts
    # Thinned so that two flapping items that overlap once don't look like many coincidences.
    episodes = starts.where(spaced_out(starts.times, starts.bounds, max(EPISODE_GAP, search.window // 2)))
    offsets, items = (column.astype(np.int32) for column in sorted_together(episodes.times, episodes.owners))
    return [
        _DayStream(scope, handle.start, episodes.keys, episodes.counts, offsets, items)
        if handle.start in wanted
        else None
        for wanted, scope in zip(dates, scopes, strict=True)
    ]


def _build_stream(search: Search, pieces: list[_DayStream | None]) -> _Job:
    days = [piece for piece in pieces if piece]
    among, rare = days[0].scope
    keys = np.unique(np.concatenate([day.keys for day in days]))
    places = [np.searchsorted(keys, day.keys) for day in days]
    totals = np.bincount(np.concatenate(places), np.concatenate([day.totals for day in days])).astype(
        np.int64
    )
    taking_part = np.flatnonzero(totals >= search.min_count if among is None else find(among, keys)[1])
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
    duration = min(busy_days * DAY, int(times[-1] - times[0])) + 1 if filled else 1
    stream = Stream(keys[order], totals[order], times, items, duration)
    return _Job(stream, None if rare is None else np.flatnonzero(find(rare, stream.keys)[1]))


def _to_each_part(job: _Job, parts: int) -> list[tuple[_Job, slice]]:
    return [(job, slice(part, None, parts)) for part in range(parts)]


def _nominate_part(jobs: list[tuple[_Job, slice]], search: Search) -> list[Nominations]:
    found = []
    for (stream, rare), part in jobs:
        chosen = np.ascontiguousarray((np.arange(len(stream.keys)) if rare is None else rare)[part])
        threshold = max(1.0, math.log(len(stream.keys) + 1) - 2)
        directions = [False] if rare is None else [False, True]
        found.append(
            _together([nominate(stream, chosen, search.window, threshold, way) for way in directions])
        )
    return found


def _together(many: Sequence[Nominations]) -> Nominations:
    return Nominations(*map(np.concatenate, zip(*many, strict=True)))


def _best_of(parts: Sequence[Nominations]) -> Nominations:
    """The same pairs however the span was divided: each cause's best, and each effect's."""
    causes, effects, scores = _together(parts)
    order = np.lexsort((-scores, causes, effects))
    order = order[_opens(effects[order]) | _opens(causes[order])]
    causes, effects, scores = causes[order], effects[order], scores[order]
    kept = (_rank(effects, scores) < PARTNERS) | (_rank(causes, scores) < PARTNERS)
    return Nominations(causes[kept], effects[kept], scores[kept])


def _shortlist(spans: list[Nominations], census: Census) -> Candidates:
    causes, effects, scores = _together(spans)
    (cause, known), (effect, also_known) = find(census.keys, causes), find(census.keys, effects)
    kept = known & also_known
    pairs, pair = np.unique((effect * len(census.keys) + cause)[kept], return_inverse=True)
    totals = np.bincount(pair, scores[kept]).astype(np.float64)
    # Each further span is a further chance for a coincidence.
    strong = totals > 3 + math.log(len(spans))
    effect, cause = np.divmod(pairs[strong], len(census.keys))
    rank = _rank(effect, totals[strong])
    order = np.lexsort((rank, effect))
    order = order[rank[order] < MAX_CANDIDATES]
    return Candidates(bounds_of(np.bincount(effect[order], minlength=len(census.keys))), cause[order])


def _opens(values: np.ndarray) -> np.ndarray:
    return np.append(True, values[1:] != values[:-1])[: len(values)]


def _rank(groups: np.ndarray, scores: Floats) -> Numbers:
    """Each row's place in its group, from the highest score down; equals keep their order."""
    order = np.lexsort((-scores, groups))
    rank = np.empty(len(order), np.int64)
    rank[order] = expand(np.diff(np.flatnonzero(_opens(groups[order])), append=len(order)))[1]
    return rank
