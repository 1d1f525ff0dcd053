"""Each kernel against its naive twin."""

import math
from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from knockon.miner.rules.background import bursts
from knockon.miner.rules.background.episodes import episodes_of
from knockon.miner.rules.evidence import excess
from knockon.miner.rules.fit import lags
from knockon.miner.rules.fit.mixture import Component, select
from knockon.miner.rules.lists import Lists, order_by
from knockon.miner.rules.screen import pair_counts as pairs
from knockon.miner.rules.summarise.onsets import waits

times = st.lists(st.integers(0, 300), max_size=40).map(lambda values: np.array(sorted(values), np.int64))


@given(times, times, st.integers(-50, 50), st.integers(0, 60), st.sampled_from([1, 3, 10, 2000]))
def test_lags_are_those_of_a_double_loop(causes, effects, least, width, limit):
    most = least + width
    after = [[at - cause for at in effects if least <= at - cause <= most] for cause in causes]
    everything = [lag for own in after for lag in own]
    sample, total = lags.sample_lags(causes, effects, least, most, limit)
    assert sample.tolist() == everything[:: math.ceil(len(everything) / limit) or 1]
    assert total == lags.count_lags(causes, effects, least, most) == len(everything)
    assert lags.first_lags(causes, effects, least, most).tolist() == [own[0] if own else -1 for own in after]


@given(times, times, st.lists(st.integers(0, 100), min_size=2, max_size=5).map(sorted))
def test_a_steps_column_counts_each_effects_causes_within_it(causes, effects, edges):
    lag = effects[:, None] - causes
    naive = np.array([((low <= lag) & (lag < high)).sum(axis=1) for low, high in pairwise(edges)])
    sizes, written = np.zeros(len(naive), np.int64), np.empty((2, naive.size), np.int64)
    places, counts = written[:, : lags.step_columns(causes, effects, np.array(edges), sizes, *written)]
    assert sizes.tolist() == np.count_nonzero(naive, axis=1).tolist()
    assert (places.tolist(), counts.tolist()) == (naive.nonzero()[1].tolist(), naive[naive > 0].tolist())


@given(times, st.integers(0, 30))
def test_an_episode_opens_after_a_quiet_gap(starts, gap):
    naive = [*starts[:1], *(start for before, start in pairwise(starts) if start - before > gap)]
    assert episodes_of(starts, gap).tolist() == naive


@given(st.lists(st.sampled_from([0, 1, 2, 5, 900]), max_size=70))
def test_counting_sorts_as_a_stable_sort_does(values):
    codes = np.array(values, np.int64)
    assert (
        order_by(codes).tolist()
        == Lists.by_code(codes).values.tolist()
        == sorted(range(len(codes)), key=values.__getitem__)
    )


@given(times, st.randoms(), st.sampled_from([-1, 0, 20]))
def test_a_wait_is_since_the_last_start_of_the_series_that_counted(starts, random, rest):
    series, latest = np.array([random.randrange(3) for _ in starts], np.int32), {}
    for start, code, wait in zip(starts, series, waits(starts, series, rest), strict=True):
        assert wait == start - latest[code] if code in latest else wait > 10**15
        if wait > rest:
            latest[code] = start


@given(times, st.lists(st.tuples(st.integers(0, 300), st.integers(0, 30)), max_size=6))
def test_united_intervals_hold_the_same_times(starts, spans):
    intervals = np.array([(first, first + length) for first, length in spans], np.int64).reshape(-1, 2)
    naive = [any(first <= start <= last for first, last in intervals) for start in starts]
    assert bursts.within(starts, bursts.united(intervals)).tolist() == naive


@given(st.lists(st.sampled_from([0, 1, 2, 3, 4, 5, 6, 6, 6, 6]), min_size=1, max_size=20))
def test_the_steps_are_the_best_of_all_possible(values):
    def fit(edges):
        counts = np.histogram(np.array(values) + 0.5, edges)[0]
        return sum(
            (count * math.log(count / (high - low)) if count else 0) - lags.step_price(low, high)
            for count, (low, high) in zip(counts, pairwise(edges), strict=True)
        )

    best = max(fit([0, *inner, 8]) for size in range(8) for inner in combinations(range(1, 8), size))
    assert fit(lags.fit_steps(np.sort(values), 7, 1)[0].tolist()) == pytest.approx(best)


@pytest.mark.parametrize("backwards, tile", [(False, 8), (True, 8), (False, 3), (True, 3)])
def test_the_screen_scores_pairs_as_a_double_loop_would(backwards, tile, monkeypatch):
    monkeypatch.setattr(pairs, "TILE", tile)
    random, window, duration = np.random.default_rng(0), 1600, 200_000
    items = random.permutation(np.repeat(np.arange(8), totals := np.arange(8) * 5 + 10)).astype(np.int32)
    when = np.sort(random.integers(duration // 50, size=len(items))) * 50
    stream = pairs.EpisodeStream(np.arange(8), totals, when, items, duration, np.zeros((8, 2), np.int64))
    naive = {}
    for item in range(8):
        lag = (when - when[items == item, None]) * (-1 if backwards else 1)
        for span in pairs.ring_spans(window):
            counts = np.bincount(items[np.nonzero((lag >= 0) & (lag <= span))[1]], minlength=8)
            even = pairs.EVEN_EPISODES * totals[item] * span / duration
            share = (counts.sum() - totals[item] + even) / (len(items) + pairs.EVEN_EPISODES)
            for other in np.flatnonzero(counts >= 2):
                if other != item and (score := excess(counts[other], totals[other] * share) - 0.5) > 0:
                    pair = (other, item) if backwards else (item, other)
                    naive[pair] = max(score, naive.get(pair, 0))
    causes, effects, scores = pairs.nominate(stream, np.arange(8), window, 0.5, backwards)
    assert dict(zip(zip(causes, effects, strict=True), scores, strict=True)) == pytest.approx(naive, abs=1e-4)
    assert len(naive) > 5


def test_of_two_sources_that_explain_the_same_starts_the_sharper_stays():
    def source(rows, density, price):
        return Component(np.array([rows]), np.arange(rows), np.full(rows, density), price, np.zeros(1))

    background, sharp, blunt = select([source(100, 1e-3, 0), source(30, 1.0, 10), source(30, 0.5, 10)], 100)
    assert blunt is None
    assert (background.weights[0], sharp.weights[0]) == pytest.approx((70, 30), abs=0.2)
