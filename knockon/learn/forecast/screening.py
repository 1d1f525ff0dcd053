"""Choosing, from a fleet's many event kinds and attributes, the terms that are worth fitting."""

from collections import Counter
from collections.abc import Collection

import numpy as np

from knockon.engine import Partitions
from knockon.learn.forecast.moments import Moments, Question
from knockon.learn.forecast.terms import Term, event_terms, sample_features, sample_terms
from knockon.learn.rows import Array, add
from knockon.learn.schema import Spread
from knockon.scoring.features import ANY_EVENT, Feature

MOST_KINDS = 40
MOST_SAMPLE_FEATURES = 30
_LEAD_WINDOWS = 6


def choose_terms(
    parts: Partitions[list[Moments]], question: Question, attributes: Collection[str]
) -> list[Term]:
    leads = parts.reduce(_count_leads, add, question._replace(within=_LEAD_WINDOWS * question.within))
    promise = Counter({kind: hits**2 / count for kind, (count, hits) in sorted(leads.items()) if hits})
    kinds = dict.fromkeys([question.event, ANY_EVENT, *dict(promise.most_common(MOST_KINDS))])
    terms = [term for kind in kinds for term in event_terms(kind, question.event, question.within)]

    features = [feature for name in sorted(attributes) for feature in sample_features(name, question.within)]
    spreads = parts.reduce(_spreads, _merge_spreads, list(dict.fromkeys(features)))
    shifts = Counter({feature: _shift(*pair) for feature, pair in spreads.items()})
    for feature, shift in shifts.most_common(MOST_SAMPLE_FEATURES):
        terms += sample_terms(feature, spreads[feature][0]) if shift else []
    return terms


def _count_leads(hosts: list[Moments], question: Question) -> dict[str, Array]:
    """For each kind: how often it started, and how often the event followed."""
    counts: dict[str, Array] = {}
    for moments in hosts:
        for kind, times in moments.history.events.items():
            followed = question.answers(moments.history, question.asked(times))
            counts[kind] = counts.get(kind, 0) + np.array([len(followed), followed.sum()])
    return counts


_Spreads = dict[Feature, tuple[Spread, Spread]]
"""At the moments that the event did not follow, and at those that it did."""


def _spreads(hosts: list[Moments], features: list[Feature]) -> _Spreads:
    spreads = dict.fromkeys(features, (Spread(), Spread()))
    for moments in hosts:
        found = {}
        for feature in features:
            if feature.source in moments.history.samples:
                values = moments.feature(feature)
                found[feature] = Spread.of(values[~moments.followed]), Spread.of(values[moments.followed])
        spreads |= _merge_spreads(found, spreads)
    return spreads


def _merge_spreads(first: _Spreads, second: _Spreads) -> _Spreads:
    return {key: (usual + second[key][0], before + second[key][1]) for key, (usual, before) in first.items()}


def _shift(usual: Spread, before: Spread) -> float:
    """How unusual the feature is before the event, in its mean or its spread."""
    if not before.seen or usual.deviation <= 1e-9 * abs(usual.mean):
        return 0
    return float(np.hypot(before.mean - usual.mean, before.deviation - usual.deviation) / usual.deviation)
