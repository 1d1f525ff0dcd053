"""One mixture for each kind of effect, in which the rules of every level compete for its episodes."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, compress
from typing import NamedTuple

import numpy as np

from knockon.engine.arrays import Integers
from knockon.miner.rules.fit.direct_causes import Cause
from knockon.miner.rules.fit.lags import has_near
from knockon.miner.rules.fit.mixture import Component, combined, select
from knockon.miner.rules.levels.candidates import CandidateRule, weigh_levels, weigh_series_rule
from knockon.miner.rules.levels.components import (
    MAX_SERIES_RIVALS,
    LevelInputs,
    MixturePart,
    backgrounds_of,
    mixture_parts,
)
from knockon.miner.rules.levels.groups import GroupedPool
from knockon.miner.rules.lists import find
from knockon.miner.rules.results.findings import SeriesRule
from knockon.miner.rules.summarise.catalog import ItemSelector

RESTATED = 0.8  # of a rule's hits that are a wider rule's too
EXCEPTION_RATIO = 5.0  # times the wider rule's confidence, from which a special case says something new
CONTESTED = 0.3  # of the hits of a rule between series, from which the levels are its rivals
LEAST_OWN = 0.05  # of a rule's hits, that the mixture must put down to it


class DirectLevel(NamedTuple):
    """A level that no other explains, and its parts of the mixture."""

    candidate: CandidateRule
    causes: list[Cause]


def compete(
    kind: int, known: LevelInputs, grouped: GroupedPool
) -> tuple[list[DirectLevel], list[SeriesRule]]:
    """The direct rules among a kind's levels, and the rules between series that they restate or explain."""
    candidates = list(weigh_levels(known.levels[kind], known.crowding[:, kind], grouped))
    if not candidates:
        return [], []
    rows = grouped.effects(ItemSelector(kind), ()).rows
    beaten, rivals, explained = _sort_series_rules(known.series_rules.get(kind, ()), candidates, grouped)
    rows = rows[~find(explained, rows)[1]]
    entries = mixture_parts([*candidates, *rivals], rows, known, grouped)
    if not entries:
        return [], []
    direct = _winners(entries, backgrounds_of(kind, rows, grouped), len(rows), grouped.catalog.has_labels)
    kept = _most_general([each for each in direct if each.candidate.causes != (each.candidate.effect,)])
    standing = {each.candidate.series_rule for each in kept}
    beaten += [rule for *_, rule in rivals if rule and rule not in standing]
    return [each for each in kept if not each.candidate.series_rule], beaten


def _winners(
    entries: list[MixturePart], backgrounds: list[Component], rows: int, labelled: bool
) -> list[DirectLevel]:
    """A cause that reaches several items is first judged on them all, which tells it from its rivals."""
    by_cause = defaultdict(list)
    for entry in entries:
        candidate = entry.candidate
        by_cause[
            candidate.series_rule or (candidate.causes, candidate.same, len(entry.curve.steps.causes))
        ].append(entry)
    whole = [combined([entry.component for entry in own]) for own in by_cause.values()]
    entries = list(chain(*compress(by_cause.values(), select([*whole, *backgrounds], rows))))
    shares = select([*(entry.component for entry in entries), *backgrounds], rows)
    direct: dict[object, DirectLevel] = {}
    for (candidate, curve, component), share in zip(entries, shares, strict=False):
        if share and share.weights.sum() >= LEAST_OWN * len(candidate.hits):
            # Effects that come together are not separate evidence.
            earned = (share.surplus + component.price) / candidate.fan_out
            if labelled:  # the backgrounds know less of how pods come and go than the candidate's chance did
                earned = min(earned, candidate.evidence)
            cause = Cause(curve, share._replace(surplus=earned - candidate.timeline.price))
            direct.setdefault(candidate[:3], DirectLevel(candidate, [])).causes.append(cause)
    return list(direct.values())


def _sort_series_rules(
    rules: Sequence[SeriesRule], candidates: Sequence[CandidateRule], grouped: GroupedPool
) -> tuple[list[SeriesRule], list[CandidateRule], Integers]:
    """Those that a level restates, those that are a level's rivals, and the rows that the rest explain."""
    rivals: list[CandidateRule] = []
    pool, restated, explained = grouped.pool, [], [np.zeros(0, np.int64)]
    contested = np.sort(np.concatenate([candidate.hits for candidate in candidates]))
    for rule in rules:
        *causes, hits = (pool.rows_of(np.array([code])) for code in rule.codes)
        for rows in causes:
            hits = hits[has_near(pool.times[hits], pool.times[rows], rule.reach, 0)]
        kinds = sorted(grouped.catalog.kinds[list(rule.codes[:-1])].tolist())
        share = _share_among(hits, contested)
        if any(_restates(kinds, hits, rule.confidence, each) for each in candidates):
            restated.append(rule)
        elif (
            len(rivals) < MAX_SERIES_RIVALS
            and share >= CONTESTED
            and (rival := weigh_series_rule(rule, grouped))
        ):
            rivals.append(rival)
        elif share >= RESTATED:
            restated.append(rule)
        else:
            explained.append(hits)
    return restated, rivals, np.sort(np.concatenate(explained))


def _share_among(rows: Integers, others: Integers) -> float:
    return np.count_nonzero(find(others, rows)[1]) / max(1, len(rows))


def _restates(kinds: list[int], hits: Integers, confidence: float, wider: CandidateRule) -> bool:
    return (
        kinds == wider.kinds
        and confidence < EXCEPTION_RATIO * wider.confidence
        and _share_among(hits, wider.hits) >= RESTATED
    )


def _most_general(rules: list[DirectLevel]) -> list[DirectLevel]:
    """Without the special cases of other rules."""
    kept: list[DirectLevel] = []
    for rule in sorted(rules, key=lambda rule: (-len(rule.candidate.hits), rule.candidate.timeline.pairs)):
        own = rule.candidate
        if not any(_restates(own.kinds, own.hits, own.confidence, wider) for wider, _ in kept):
            kept.append(rule)
    return kept
