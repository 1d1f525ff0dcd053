"""Which items might cause which: every pair is screened, and each effect keeps a few candidates.

A long, busy history is screened week by week, so that a closed week's nominations can be kept. Items
too rare to stand out in one week are screened over the whole.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import numpy as np

from knockon.core.progress import Progress
from knockon.engine import Partitions
from knockon.engine.arrays import Flags
from knockon.miner.rules.lists import Lists
from knockon.miner.rules.parameters import DAY, SECOND, Parameters
from knockon.miner.rules.progress import with_progress
from knockon.miner.rules.screen.candidates import best_of, shortlist
from knockon.miner.rules.screen.pair_counts import Nominations, screening_windows
from knockon.miner.rules.screen.streams import build_stream, day_episodes, nominate_part
from knockon.miner.rules.summarise import summary_cache
from knockon.miner.rules.summarise.catalog import Catalog
from knockon.miner.rules.summarise.days import Day
from knockon.reading import Period

SPAN_EVENTS = 32_000_000  # in memory at once
WHOLE_HISTORY_PAIRS = 1e9  # less work than this is not worth dividing into weeks
WHOLE_HISTORY_DAYS = 21
RARE_PER_WEEK = 9  # episodes
PART_PAIRS = 1e9  # the work of one task, which is how often progress shows
MAX_PARTS = 8  # unless there are more slots: each part reads the whole stream


class _Span(NamedTuple):
    """Some days, and the series that are screened in them."""

    days: list[int]  # their places among the periods
    among: Flags
    least: int = 1  # episodes within the span
    rare: Flags | None = None  # if given, only pairs with one of these
    is_week: bool = False


def screen(
    days: Partitions[Day],
    periods: Sequence[Period],
    catalog: Catalog,
    parameters: Parameters,
    slots: int,
    folder: Path | None,
    progress: Progress,
) -> Lists:
    """Each effect's likeliest causes. Weeks are read from `folder`, and kept there."""

    def nominations(span: _Span, window: int, stage: str) -> Nominations:
        build = partial(build_stream, span.least, span.among, window)
        stream = days.only(span.days).shuffle(day_episodes, build, 1, window)
        pairs = sum(periods[day].rows for day in span.days) ** 2 * window / (len(span.days) * DAY)
        count = slots * math.ceil(min(MAX_PARTS, pairs / PART_PAIRS) / slots)
        parts = stream.in_parts(nominate_part, count, window, span.rare)
        return best_of(list(with_progress(parts, count, stage, progress)))

    found, in_use = [], set()
    windows = screening_windows(parameters.window)
    spans = [(span, window) for window in windows for span in _plan(periods, catalog, parameters, window)]
    for number, (span, window) in enumerate(spans, 1):
        stage = "screening pairs" + (f", span {number} of {len(spans)}" if len(spans) > 1 else "")
        if not (folder and span.is_week):
            found.append(nominations(span, window, stage))
            continue
        name = f"week-{periods[span.days[0]].start:.0f}-{window}"
        made_from = parameters.by, parameters.min_count, [periods[day].fingerprint for day in span.days]
        fingerprint = sha256(repr(made_from).encode()).hexdigest()
        # Codes change from run to run, so the series are kept by their keys.
        if not (kept := summary_cache.read(folder, name, fingerprint)):
            causes, effects, scores = nominations(span, window, stage)
            kept = {"causes": catalog.keys[causes], "effects": catalog.keys[effects], "scores": scores}
            summary_cache.write(folder, name, fingerprint, kept)
        causes, effects = (catalog.keys.searchsorted(kept[side]) for side in ("causes", "effects"))
        found.append(Nominations(causes, effects, kept["scores"]))
        in_use.add(name)
    if folder:
        summary_cache.sweep(folder, "week", in_use)
    return shortlist(found, catalog)


def _plan(periods: Sequence[Period], catalog: Catalog, parameters: Parameters, window: int) -> list[_Span]:
    """This rests on the filtered catalog alone, so that held items cannot change it."""
    frequent = catalog.episodes >= parameters.min_count
    episodes = int(catalog.episodes[frequent].sum())
    pieces = min(len(periods), math.ceil(catalog.starts.sum() / SPAN_EVENTS))
    runs = [run.tolist() for run in np.array_split(np.arange(len(periods)), pieces)]
    rare = frequent & (catalog.episodes < RARE_PER_WEEK * len(periods) / 7)
    if (
        len(periods) <= WHOLE_HISTORY_DAYS
        or episodes**2 * window / (len(periods) * DAY) < WHOLE_HISTORY_PAIRS
        or 3 * catalog.episodes[rare].sum() > episodes
    ):
        return [_Span(run, frequent) for run in runs]
    weeks = defaultdict(list)
    for day, period in enumerate(periods):
        weeks[period.start * SECOND // (7 * DAY)].append(day)
    every = np.ones_like(frequent)  # so that a week's result rests on that week alone
    return [
        *(_Span(week, every, parameters.min_count, is_week=True) for week in weeks.values()),
        *(_Span(run, frequent, rare=rare) for run in runs),
    ]
