"""Which items might cause which: every pair is screened, and each effect keeps a few candidates.

A long, busy history is screened week by week, so that a closed week's nominations can be kept. Items
too rare to stand out in one week are screened over the whole.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from pathlib import Path

from knockon.core.progress import Progress
from knockon.engine import Partitions
from knockon.miner.rules.parameters import DAY, SECOND, Keys, Parameters
from knockon.miner.rules.screen.candidates import Candidates, best_of, shortlist
from knockon.miner.rules.screen.pair_counts import Nominations, ring_spans, screening_windows
from knockon.miner.rules.screen.streams import SpanItems, build_stream, deal_day, nominate_part, to_each_part
from knockon.miner.rules.summarise import summary_cache
from knockon.miner.rules.summarise.catalog import Catalog
from knockon.miner.rules.summarise.days import DayHandle
from knockon.reading import Period

SPAN_EVENTS = 32_000_000  # in memory at once
WHOLE_HISTORY_PAIRS = 1e9  # less work than this is not worth dividing into weeks
WHOLE_HISTORY_DAYS = 21
RARE_PER_WEEK = 9  # episodes
PART_PAIRS = 1e9  # the work of one task, which is how often progress shows


@dataclass(frozen=True)
class Span:
    periods: Sequence[Period]
    among: Keys | None = None  # None for a week, which takes whatever is frequent in it
    rare: Keys | None = None  # if given, only pairs with one of these

    @property
    def rows(self) -> int:
        return sum(period.rows for period in self.periods)

    def name(self, parameters: Parameters) -> str:
        return f"week-{self.periods[0].start:.0f}-{parameters.window}"

    def pairs(self, parameters: Parameters) -> float:
        return self.rows**2 * parameters.window / (len(self.periods) * DAY)

    def fingerprint(self, parameters: Parameters) -> str:
        made_from = parameters, ring_spans(parameters.window), [period.fingerprint for period in self.periods]
        return sha256(repr(made_from).encode()).hexdigest()


def screen(
    days: Partitions[DayHandle],
    periods: Sequence[Period],
    catalog: Catalog,
    parameters: Parameters,
    slots: int,
    folder: Path | None,
    progress: Progress,
) -> Candidates:
    """Each effect's likeliest causes. Closed weeks are read from `folder`, and kept there."""
    found, in_use = [], set()
    for window in screening_windows(parameters.window):
        at_scale = replace(parameters, window=window)
        spans = _plan(periods, catalog, at_scale)
        found += _nominations(days, spans, at_scale, slots, folder, progress)
        in_use |= {span.name(at_scale) for span in spans if span.among is None}
    if folder:
        summary_cache.sweep(folder, "week", in_use)
    return shortlist(found, catalog).with_companions()


def _nominations(
    days: Partitions[DayHandle],
    spans: list[Span],
    parameters: Parameters,
    slots: int,
    folder: Path | None,
    progress: Progress,
) -> list[Nominations]:
    found: dict[int, Nominations] = {}
    weeks = {
        number: (folder, span.name(parameters), span.fingerprint(parameters))
        for number, span in enumerate(spans)
        if span.among is None and folder
    }
    for number, week in weeks.items():
        if kept := summary_cache.read(*week):
            found[number] = Nominations(**kept)
    for wave in _waves([number for number in range(len(spans)) if number not in found], spans):
        stage = "screening pairs" + (
            f", span {wave[0] + 1} of {len(spans)}" if len(wave) < len(spans) else ""
        )
        screened = _screen_spans(
            days, [spans[number] for number in wave], parameters, slots, partial(progress, stage)
        )
        for number, nominations in zip(wave, screened, strict=True):
            found[number] = nominations
            if number in weeks:
                summary_cache.write(*weeks[number], nominations._asdict())
    return [found[number] for number in range(len(spans))]


def _plan(periods: Sequence[Period], catalog: Catalog, parameters: Parameters) -> list[Span]:
    """This rests on the filtered catalog alone, so that held items cannot change it."""
    frequent = catalog.episodes >= parameters.min_count
    episodes = int(catalog.episodes[frequent].sum())
    pieces = math.ceil(catalog.starts.sum() / SPAN_EVENTS)
    runs = [
        periods[len(periods) * nth // pieces : len(periods) * (nth + 1) // pieces] for nth in range(pieces)
    ]
    rare = frequent & (catalog.episodes < RARE_PER_WEEK * len(periods) / 7)
    if (
        len(periods) <= WHOLE_HISTORY_DAYS
        or episodes**2 * parameters.window / (len(periods) * DAY) < WHOLE_HISTORY_PAIRS
        or 3 * catalog.episodes[rare].sum() > episodes
    ):
        return [Span(run, catalog.keys[frequent]) for run in runs if run]
    weeks = defaultdict(list)
    for period in periods:
        weeks[period.start * SECOND // (7 * DAY)].append(period)
    return [
        *map(Span, weeks.values()),
        *(Span(run, catalog.keys[frequent], catalog.keys[rare]) for run in runs if run),
    ]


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
    days: Partitions[DayHandle],
    spans: list[Span],
    parameters: Parameters,
    slots: int,
    progress: Callable[[int, int], None],
) -> list[Nominations]:
    dates = [{round(period.start * SECOND) for period in span.periods} for span in spans]
    scopes = [SpanItems(span.among, span.rare) for span in spans]
    streams = days.shuffle(deal_day, partial(build_stream, parameters), len(spans), dates, scopes, parameters)
    parts = slots * math.ceil(min(8, sum(span.pairs(parameters) for span in spans) / PART_PAIRS / slots))
    tasks = streams.shuffle(to_each_part, list, parts, parts)
    results = []
    for result in tasks.stream(nominate_part, parameters):
        results.append(result)
        progress(len(results), parts)
    return [best_of(of_span) for of_span in zip(*results, strict=True)]
