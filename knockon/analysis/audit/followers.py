"""Alerts that never fire without another, and the inhibit rules that follow from them."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import yaml
from msgspec import Struct

from knockon.analysis.audit.firings import Firings, Spells
from knockon.core.labels import ESTATE_LABELS
from knockon.core.matchers import Matcher
from knockon.engine.arrays import Flags, Integers

LEAST_SPELLS = 5
"""Of the other alert, so that one long outage proves nothing."""

_NEARLY_ALWAYS = 0.98
_MOST_CHANCE = 0.2  # that the other is firing anyway
_MOST_KINDS, _MOST_LABELS, _SAMPLED = 300, 12, 24
_NOT_EQUAL = ("alertname", "severity", "job", "prometheus", "endpoint")


class Follower(Struct):
    alertname: str
    firings: int
    never_without: str
    equal: list[str]  # the labels in which the two agree
    inhibited: int  # the firings that the other, begun earlier and no less severe, would have inhibited


def followers(firings: Firings) -> list[Follower]:
    """For each alert that has one, the other alert that best accounts for it; the most frequent first."""
    search = _Search(firings)
    found: dict[str, Follower] = {}
    for (target, source), labels in search.candidates().items():
        if follower := search.confirm(target, source, labels):
            known = found.setdefault(follower.alertname, follower)
            if (follower.inhibited, len(follower.equal)) > (known.inhibited, len(known.equal)):
                found[follower.alertname] = follower
    return sorted(found.values(), key=lambda each: (-each.firings, each.alertname))


def inhibit_rules(found: list[Follower]) -> str:
    """YAML for `alertmanager.yml`. No chain of them leads back to its start, which would mute both ends."""
    source_of: dict[str, str] = {}
    rules = []
    for each in sorted(found, key=lambda each: -each.inhibited):
        source = each.never_without
        while source in source_of:
            source = source_of[source]
        if 2 * each.inhibited >= each.firings and source != each.alertname:
            source_of[each.alertname] = each.never_without
            sides = {"source_matchers": each.never_without, "target_matchers": each.alertname}
            rule = {side: [str(Matcher("alertname", "=", name))] for side, name in sides.items()}
            rules.append(rule | {"equal": each.equal} if each.equal else rule)
    return yaml.safe_dump(
        {"inhibit_rules": rules}, sort_keys=False, allow_unicode=True, default_flow_style=None
    )


class _Search:
    def __init__(self, firings: Firings) -> None:
        self._firings = firings
        frequent = sorted(firings.by_kind.items(), key=lambda pair: -len(pair[1]))[:_MOST_KINDS]
        self._rows = {kind: rows for kind, rows in frequent if len(rows) >= LEAST_SPELLS}
        origin = firings.onset.min(initial=np.inf)
        self._onset, self._time, self._end = (
            each - origin for each in (firings.onset, firings.time, firings.end)
        )
        self._length = float(self._end.max(initial=0))
        names = [name for name in firings.label_names if name.isidentifier() and name.isascii()]
        self._labels = {name: firings.label(name) for name in names if name not in _NOT_EQUAL}

    def candidates(self) -> dict[tuple[str, str], list[str]]:
        """The pairs of kinds that pass on a sample, each with the labels under which it does."""
        if not self._rows:
            return {}
        kinds = list(self._rows)
        sample = np.array([rows[np.arange(_SAMPLED) * len(rows) // _SAMPLED] for rows in self._rows.values()])
        passed: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        for name, groups in self._scopes():
            for source in kinds:
                covered = self._covered(source, sample.ravel(), groups).reshape(sample.shape).sum(axis=1)
                for target in (kinds[at] for at in np.flatnonzero(covered >= _SAMPLED - 1)):
                    if target != source:
                        passed[target, source] += [name] if name and self._has(target, name) else []
        return passed

    def confirm(self, target: str, source: str, labels: list[str]) -> Follower | None:
        """Try a pair on all its alerts, and keep each label in which the two nearly always agree."""
        rows, sources = self._rows[target], self._rows[source]
        both = np.concatenate([rows, sources])
        groups, equal = np.zeros(len(self._firings), np.int64), list[str]()
        # A label only narrows a group, so a pair that fails without any fails with them all.
        if self._covered(source, rows, groups).mean() < _NEARLY_ALWAYS:
            return None
        for name in labels:
            codes, values = self._labels[name]
            wider = groups[both]
            groups[both] = np.unique(wider * len(values) + codes[both], return_inverse=True)[1]
            if self._covered(source, rows, groups).mean() >= _NEARLY_ALWAYS:
                equal.append(name)
            else:
                groups[both] = wider
        firing = self._spells(sources, groups, self._time)
        at_random = np.random.default_rng(0).uniform(0, self._length, len(rows))
        occasions = np.searchsorted(firing.end, self._time[rows] + groups[rows] * firing.span)
        if (
            firing.cover(groups[rows], at_random).mean() > _MOST_CHANCE
            or len(np.unique(occasions)) < LEAST_SPELLS
        ):
            return None
        # An inhibited alert must be no graver than the one that stands for it, and must not be its cause.
        graver = self._firings.severity[sources].min() - self._firings.severity[rows].max()
        lead_s = 0 if graver else 0.001  # Of two equals that begin at once, either may be the cause.
        begun = self._spells(sources, groups, self._onset).cover(groups[rows], self._onset[rows] - lead_s)
        inhibited = int((begun & firing.cover(groups[rows], self._time[rows])).sum()) if graver >= 0 else 0
        return Follower(target, len(rows), source, equal, inhibited)

    def _scopes(self) -> Iterator[tuple[str, Integers]]:
        yield "", np.zeros(len(self._firings), np.int64)
        carried = {name: sum(self._has(kind, name) for kind in self._rows) for name in self._labels}
        for name in sorted(carried, key=lambda name: (name not in ESTATE_LABELS, -carried[name]))[
            :_MOST_LABELS
        ]:
            yield name, self._labels[name][0]

    def _has(self, kind: str, name: str) -> bool:
        codes, values = self._labels[name]
        return bool(values[codes[self._rows[kind][0]]])

    def _covered(self, source: str, rows: Integers, groups: Integers) -> Flags:
        """Whether the source's condition held, in the same group, when each of these alerts fired."""
        return self._spells(self._rows[source], groups, self._onset).cover(groups[rows], self._time[rows])

    def _spells(self, rows: Integers, groups: Integers, start: np.ndarray) -> Spells:
        return Spells.of(groups[rows], start[rows], self._end[rows], self._length + 1)
