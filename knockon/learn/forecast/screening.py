"""Choosing, from a fleet's many event kinds and attributes, the terms that are worth fitting."""

from collections import Counter
from collections.abc import Collection

import numpy as np

from knockon.engine import Partitions
from knockon.engine.arrays import Array
from knockon.learn.forecast.examples import Examples, ForecastGoal
from knockon.learn.forecast.terms import Term, event_terms, sample_features, sample_terms
from knockon.learn.rows import add
from knockon.learn.schema import Spread
from knockon.scoring.models.features import ANY_EVENT, Feature

MOST_KINDS = 40
MOST_SAMPLE_FEATURES = 30
_LEAD_WINDOWS = 6


def choose_terms(parts: Partitions[Examples], goal: ForecastGoal, attributes: Collection[str]) -> list[Term]:
    leads = parts.reduce(_count_leads, add, goal._replace(within=_LEAD_WINDOWS * goal.within))
    relevance = Counter({kind: hits**2 / count for kind, (count, hits) in sorted(leads.items()) if hits})
    del relevance[goal.event], relevance[ANY_EVENT]  # these are always kept
    kinds = dict.fromkeys([goal.event, ANY_EVENT, *dict(relevance.most_common(MOST_KINDS))])
    terms = [term for kind in kinds for term in event_terms(kind, goal.event, goal.within)]

    features = [feature for name in sorted(attributes) for feature in sample_features(name, goal.within)]
    spreads = parts.reduce(_spreads, add, list(dict.fromkeys(features)))
    shifts = Counter({feature: _shift(*pair) for feature, pair in spreads.items()})
    for feature, shift in shifts.most_common(MOST_SAMPLE_FEATURES):
        terms += sample_terms(feature, spreads[feature][0]) if shift else []
    return terms


def _count_leads(examples: Examples, goal: ForecastGoal) -> dict[str, Array]:
    """For each kind: how often it started, and how often the event followed."""
    hosts, times = examples.hosts, examples.hosts.events.times
    bounds, times, kinds = hosts.events.where((times >= goal.start) & (times < goal.stop))
    last_own = Feature("latest", goal.event, np.inf)
    followed = last_own.at_hosts(bounds, times + goal.within, *hosts.starts(goal.event)) > times
    counts = np.array([np.bincount(some, minlength=len(hosts.kinds)) for some in (kinds, kinds[followed])])
    return dict(zip(hosts.kinds, counts.T, strict=True))


def _spreads(examples: Examples, features: list[Feature]) -> dict[Feature, tuple[Spread, Spread]]:
    """At the moments that the event did not follow, and at those that it did."""
    return {
        feature: (Spread.of(values[~examples.followed]), Spread.of(values[examples.followed]))
        for feature, values in zip(features, map(examples.feature, features), strict=True)
    }


def _shift(usual: Spread, before: Spread) -> float:
    """How unusual the feature is before the event, in its mean or its spread."""
    if not before.seen or usual.deviation <= 1e-9 * abs(usual.mean):
        return 0
    return float(np.hypot(before.mean - usual.mean, before.deviation - usual.deviation) / usual.deviation)
