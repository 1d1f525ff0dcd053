"""Choosing, from a fleet's many event kinds and attributes, the terms that are worth fitting."""

from collections import Counter
from collections.abc import Collection

import numpy as np

from knockon.engine import Partitions
from knockon.engine.arrays import Array
from knockon.learn.forecast.moments import Moments, Question
from knockon.learn.forecast.terms import Term, event_terms, sample_features, sample_terms
from knockon.learn.rows import add
from knockon.learn.schema import Spread
from knockon.scoring.models.features import ANY_EVENT, Feature

MOST_KINDS = 40
MOST_SAMPLE_FEATURES = 30
_LEAD_WINDOWS = 6


def choose_terms(parts: Partitions[Moments], question: Question, attributes: Collection[str]) -> list[Term]:
    leads = parts.reduce(_count_leads, add, question._replace(within=_LEAD_WINDOWS * question.within))
    promise = Counter({kind: hits**2 / count for kind, (count, hits) in sorted(leads.items()) if hits})
    del promise[question.event], promise[ANY_EVENT]  # these are always kept
    kinds = dict.fromkeys([question.event, ANY_EVENT, *dict(promise.most_common(MOST_KINDS))])
    terms = [term for kind in kinds for term in event_terms(kind, question.event, question.within)]

    features = [feature for name in sorted(attributes) for feature in sample_features(name, question.within)]
    spreads = parts.reduce(_spreads, add, list(dict.fromkeys(features)))
    shifts = Counter({feature: _shift(*pair) for feature, pair in spreads.items()})
    for feature, shift in shifts.most_common(MOST_SAMPLE_FEATURES):
        terms += sample_terms(feature, spreads[feature][0]) if shift else []
    return terms


def _count_leads(moments: Moments, question: Question) -> dict[str, Array]:
    """For each kind: how often it started, and how often the event followed."""
    hosts, times = moments.hosts, moments.hosts.events.times
    bounds, times, kinds = hosts.events.where((times >= question.start) & (times < question.stop))
    last_own = Feature("latest", question.event, np.inf)
    followed = last_own.at_hosts(bounds, times + question.within, *hosts.starts(question.event)) > times
    counts = np.array([np.bincount(some, minlength=len(hosts.kinds)) for some in (kinds, kinds[followed])])
    return dict(zip(hosts.kinds, counts.T, strict=True))


def _spreads(moments: Moments, features: list[Feature]) -> dict[Feature, tuple[Spread, Spread]]:
    """At the moments that the event did not follow, and at those that it did."""
    return {
        feature: (Spread.of(values[~moments.followed]), Spread.of(values[moments.followed]))
        for feature, values in zip(features, map(moments.feature, features), strict=True)
    }


def _shift(usual: Spread, before: Spread) -> float:
    """How unusual the feature is before the event, in its mean or its spread."""
    if not before.seen or usual.deviation <= 1e-9 * abs(usual.mean):
        return 0
    return float(np.hypot(before.mean - usual.mean, before.deviation - usual.deviation) / usual.deviation)
