"""Every series of a history as integer codes, and the items that select among them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from knockon.core.events import SEVERITIES, Item, Severity
from knockon.engine.arrays import Array, Flags, Integers
from knockon.miner.rules.lists import Lists
from knockon.miner.rules.parameters import DAY, SECOND, Keys, Times
from knockon.miner.rules.summarise.counts import BY_SEVERITY, EPISODES, HOLDS, SeriesCounts
from knockon.sources.label_maps import label_counts
from knockon.sources.ordering import ranks

HOST = 0  # the host is handled as the first label
MISSING = -1  # the value of a label that a series lacks
MAX_LABELS = 64  # names; those that most series carry
SHORT_LIFE_SHARE = 0.25  # of the history
LONG_LIFE = 3 * DAY


class ItemSelector(NamedTuple):
    """An item in codes: the series of one kind that have certain values."""

    kind: int
    where: tuple[tuple[int, int], ...] = ()  # labels and their values, in order

    def narrowed(self, label: int, value: int) -> "ItemSelector":
        return ItemSelector(self.kind, tuple(sorted({*self.where, (label, value)})))


@dataclass(frozen=True)
class Catalog:
    """A column for each series, in the order of the keys. A series' place is its code."""

    keys: Keys
    totals: Integers  # see SeriesCounts
    kinds: Array
    kind_names: list[str]
    values: Array  # a row for each label
    label_names: list[str]
    value_names: list[pa.Array]  # for each label
    born: Times  # each host's first event
    died: Times

    @classmethod
    def of(cls, counts: SeriesCounts) -> "Catalog":
        kinds, kind_names = ranks(counts.names["event"])
        columns = {
            "host": _coded(counts.names["host"].combine_chunks()),
            **_label_columns(counts.names["labels"]),
        }
        values, value_names = zip(*columns.values(), strict=True)
        born = np.full(len(value_names[HOST]), counts.last.max())
        died = np.full(len(value_names[HOST]), counts.first.min())
        np.minimum.at(born, values[HOST], counts.first)
        np.maximum.at(died, values[HOST], counts.last)
        return cls(
            keys=counts.keys,
            totals=counts.totals,
            kinds=kinds.astype(np.int64),
            kind_names=kind_names.to_pylist(),
            values=np.array(values, np.int32),
            label_names=list(columns),
            value_names=list(value_names),
            born=born,
            died=died,
        )

    @cached_property
    def starts(self) -> Integers:
        starts: Integers = self.totals[:, BY_SEVERITY].sum(axis=1)
        return starts

    @cached_property
    def series_of_kind(self) -> list[int]:
        counts: list[int] = np.bincount(self.kinds).tolist()
        return counts

    @property
    def has_labels(self) -> bool:
        return len(self.label_names) > 1

    @cached_property
    def coverage(self) -> list[float]:
        """For each label, the share of the series that have it."""
        return [float((values != MISSING).mean()) for values in self.values]

    @cached_property
    def shareable(self) -> list[int]:
        """The labels that `same` may hold. A severity says nothing of where an alert is."""
        return [label for label, name in enumerate(self.label_names) if name != "severity"]

    @property
    def episodes(self) -> Integers:
        return self.totals[:, EPISODES]

    @cached_property
    def is_change(self) -> Flags:
        """Whether a series is mostly deliberate acts, which are never effects."""
        changes: Flags = 2 * self.totals[:, SEVERITIES.index("change")] > self.starts
        return changes

    @cached_property
    def least_life(self) -> float:
        """A labelled thing that lived for less, such as a pod, has no rules of its own: its service has."""
        return min(SHORT_LIFE_SHARE * float(self.died.max() - self.born.min()), LONG_LIFE)

    @cached_property
    def is_short_lived(self) -> Flags:
        labelled = (self.values[HOST + 1 :] != MISSING).any(axis=0)
        short: Flags = labelled & (self.died - self.born < self.least_life)[self.values[HOST]]
        return short

    def select(self, selector: ItemSelector) -> Integers:
        """The codes of the selector's series."""
        (bounds, by_kind), values = self._by_kind
        own = slice(bounds[selector.kind], bounds[selector.kind + 1])
        kept = np.ones(own.stop - own.start, np.bool_)
        for label, value in selector.where:
            kept &= values[label, own] == value
        codes: Integers = by_kind[own][kept]
        return codes

    def selector(self, code: int) -> ItemSelector:
        """The selector of one series alone."""
        return ItemSelector(int(self.kinds[code]), tuple(enumerate(self.values[:, code].tolist())))

    def item(self, code: int) -> Item:
        """A series by its host, and those of its labels that tell it from the host's others of its kind."""
        kind, where = self.selector(code)
        needed = self._needed(
            ItemSelector(kind, where[:1]), (pair for pair in where[1:] if pair[1] != MISSING)
        )
        return self._named(needed)

    def item_of(self, selector: ItemSelector) -> Item:
        """A selector by the fewest of its labels. A host that is a label's value goes by that label."""
        where = dict(selector.where)
        if HOST in where:
            codes, host = self.select(selector), self.text(HOST, where[HOST])
            for label, value in enumerate(self.values[:, codes[0]].tolist()):
                if label != HOST and value != MISSING and self.text(label, value) == host:
                    by_label = ItemSelector(selector.kind, selector.where[1:]).narrowed(label, value)
                    if np.array_equal(self.select(by_label), codes):
                        return self.item_of(by_label)
        hosts = int(HOST in where)
        return self._named(
            self._needed(ItemSelector(selector.kind, selector.where[:hosts]), selector.where[hosts:])
        )

    def text(self, label: int, value: int) -> str:
        """A label's value as it was written."""
        return str(self.value_names[label][value].as_py())

    def severity(self, codes: int | Integers) -> Severity:
        """The commonest severity of these series."""
        starts = np.atleast_2d(self.totals[codes, BY_SEVERITY]).sum(axis=0)
        return SEVERITIES[max(range(len(SEVERITIES)), key=lambda level: (starts[level], level))]

    def hold_s(self, codes: int | Integers) -> float:
        """The mean time from onset to firing of these series."""
        return float(round(self.totals[codes, HOLDS].sum() / self.starts[codes].sum() / SECOND))

    def _needed(self, base: ItemSelector, where: Iterable[tuple[int, int]]) -> ItemSelector:
        """`base`, narrowed by only those of the values that the others do not imply."""
        kept = sorted(where, key=lambda pair: (len(self.value_names[pair[0]]), -pair[0]))
        if not kept:
            return base
        values = self.values[:, self.select(base)]
        matches = {pair: values[pair[0]] == pair[1] for pair in kept}
        selected = np.count_nonzero(np.all(list(matches.values()), axis=0))
        for pair in kept:
            others = [flags for other, flags in matches.items() if other != pair]
            if np.count_nonzero(np.all([np.ones(values.shape[1], np.bool_), *others], axis=0)) == selected:
                del matches[pair]
        return ItemSelector(base.kind, tuple(sorted([*base.where, *matches])))

    def _named(self, selector: ItemSelector) -> Item:
        labels = {self.label_names[label]: self.text(label, value) for label, value in selector.where}
        return Item(host=labels.pop("host", None), event=self.kind_names[selector.kind], labels=labels)

    @cached_property
    def _by_kind(self) -> tuple[Lists, Array]:
        codes = Lists.by_code(self.kinds)
        return codes, self.values.take(codes.values, axis=1)


def _coded(texts: pa.Array) -> tuple[Array, pa.Array]:
    coded = texts.dictionary_encode()
    return coded.indices.to_numpy(), coded.dictionary


def _label_columns(labels: pa.ChunkedArray) -> dict[str, tuple[Array, pa.Array]]:
    """For each label, every series' value as a code, and the values' texts."""
    maps = labels.combine_chunks()
    if not len(maps.keys):
        return {}
    series = np.arange(len(maps)).repeat(label_counts(maps))
    label, names = ranks(pa.chunked_array([maps.keys]))
    columns, by_label = {}, Lists.by_code(label)
    for code in np.sort(np.argsort(-by_label.counts, kind="stable")[:MAX_LABELS]).tolist():
        pairs, values = by_label.of(code), np.full(len(maps), MISSING, np.int32)
        values[series[pairs]], texts = _coded(maps.items.take(pairs))
        columns[names[code].as_py()] = values, texts
    columns.pop("host", None)  # in a rule, that name stands for the event's host
    return columns
