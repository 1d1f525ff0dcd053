"""The workers' side of the screen: merge a span's days into one stream, and screen a part of it."""

import math

import numpy as np

from knockon.engine.arrays import Flags
from knockon.miner.rules.background.activity import time_observed
from knockon.miner.rules.screen.candidates import concatenated
from knockon.miner.rules.screen.pair_counts import EpisodeStream, Nominations, nominate, thinned
from knockon.miner.rules.summarise.days import Day
from knockon.miner.rules.summarise.onsets import Onsets, merged


def day_episodes(day: Day, window: int) -> list[Onsets]:
    """The day's thinned starts, as the one piece of a shuffle."""
    onsets = day()
    return [onsets.where(thinned(onsets.times, onsets.series, window))]


def build_stream(least: int, among: Flags, window: int, days: list[Onsets]) -> EpisodeStream:
    """The episodes of the flagged series that have at least so many."""
    totals = np.bincount(np.concatenate([day.series for day in days]), minlength=len(among))
    codes = np.flatnonzero(among & (totals >= least))
    codes = codes[np.argsort(totals[codes], kind="stable")]
    number = np.full(len(among), -1)
    number[codes] = np.arange(len(codes))
    days = [day.renumbered(number) for day in days]
    times, items = merged(days)
    busy = np.array([day.start for day in days if len(day.series)])
    duration = min(time_observed(busy, window), int(times[-1] - times[0])) + 1 if len(busy) else 1
    about = np.zeros((len(codes), 2), np.int64)
    return EpisodeStream(codes, totals[codes], times, items, duration, about)


def nominate_part(stream: EpisodeStream, part: slice, window: int, rare: Flags | None) -> Nominations:
    """The pairs that a part of the series lead or, of the `rare` ones alone, that they are in."""
    chosen = np.arange(len(stream.codes)) if rare is None else np.flatnonzero(rare[stream.codes])
    threshold = max(1.0, math.log(len(stream.codes) + 1) - 2)
    directions = [False] if rare is None else [False, True]
    return concatenated([nominate(stream, chosen[part], window, threshold, way) for way in directions])
