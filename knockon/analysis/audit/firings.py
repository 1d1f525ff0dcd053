"""A history of alerts as arrays, and the spells for which groups of them were firing."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knockon.core.errors import InputError, did_you_mean
from knockon.core.events import SEVERITIES
from knockon.engine.arrays import Flags, Floats, Integers
from knockon.sources.label_maps import to_columns
from knockon.sources.merge import series_codes
from knockon.sources.shapes import to_seconds

UNENDED_S = 300
"""How long an alert with no end is taken to fire: Alertmanager's `resolve_timeout`."""

WARNING = SEVERITIES.index("warning")


class Firings:
    """The `warning` and `critical` rows of a table of events, in its order."""

    def __init__(self, events: pa.Table) -> None:
        events = events.filter(pc.is_in(events["severity"], pa.array(SEVERITIES[WARNING:])))
        self.time = to_seconds(events["time"])
        self.onset = to_seconds(pc.coalesce(events["onset"], events["time"]))
        self.has_end: Flags = events["end"].is_valid().to_numpy()
        self.severity: Integers = pc.index_in(events["severity"], pa.array(SEVERITIES)).to_numpy()
        self.series, distinct = series_codes(events)
        still = events["lasting"].fill_null(False).to_numpy()
        open_end = np.where(still, self.time.max(initial=0), self.time) + UNENDED_S
        self.end: Floats = np.where(self.has_end, to_seconds(events["end"]), open_end)
        self._columns: dict[str, pa.Array] = to_columns(distinct["labels"].combine_chunks())
        hosts = distinct["host"].combine_chunks()
        if not any(pc.any(pc.equal(values, hosts)).as_py() for values in self._columns.values()):
            self._columns.setdefault("instance", hosts)  # as Alertmanager calls a host
        self.label_names = sorted(self._columns)
        self._columns.setdefault("host", hosts)
        self._columns["alertname"] = distinct["event"].combine_chunks()

    def __len__(self) -> int:
        return len(self.time)

    @cached_property
    def pages(self) -> Flags:
        """Which would page: the critical ones or, in a history that has none, all."""
        paging: Flags = self.severity == self.severity.max(initial=0)
        return paging

    @cached_property
    def by_kind(self) -> dict[str, Integers]:
        """The rows of each alertname."""
        kinds, names = self.label("alertname")
        rows = np.split(np.argsort(kinds, kind="stable"), np.cumsum(np.bincount(kinds))[:-1])
        return dict(zip(names, rows, strict=True))

    def label(self, name: str) -> tuple[Integers, list[str]]:
        """Each alert's value of a label, as a code, and the values. A missing label is the empty text."""
        if name == "severity" and name not in self._columns:
            return self.severity, list(SEVERITIES)
        if name not in self._columns:
            return np.zeros_like(self.series), [""]
        encoded = self._columns[name].fill_null("").dictionary_encode()
        return encoded.indices.to_numpy().astype(np.int64)[self.series], encoded.dictionary.to_pylist()

    def groups(self, names: Sequence[str]) -> Integers:
        """A code that alerts share when they agree in all these labels."""
        known = {*self._columns, "severity"}
        for name in set(names) - known:
            raise InputError(f"--group-by: no alert has the label {name!r}; {did_you_mean(name, known)}")
        groups = np.zeros(len(self), np.int64)
        for at, (codes, values) in enumerate(map(self.label, names)):
            groups = np.unique(groups * len(values) + codes, return_inverse=True)[1] if at else codes
        return groups


@dataclass(frozen=True)
class Spells:
    """For each group, the stretches in which at least one of its alerts was firing."""

    first: Integers  # the place of the alert that began each
    start: Floats  # on one line of time, on which the groups lie end to end
    end: Floats
    span: float

    @classmethod
    def of(cls, groups: Integers, start: Floats, end: Floats, span: float) -> "Spells":
        """Times are from 0 to `span`."""
        start, end = start + groups * span, end + groups * span
        order = np.argsort(start, kind="stable")
        start, reach = start[order], np.maximum.accumulate(end[order])
        begins = np.flatnonzero(start > np.append(-np.inf, reach[:-1]))
        return cls(
            order[begins], start[begins], reach[np.append(begins[1:], len(start))[: len(begins)] - 1], span
        )

    def cover(self, groups: Integers, times: Floats) -> Flags:
        """Whether each group was firing at each time."""
        at = times + groups * self.span
        latest = np.searchsorted(self.start, at, "right") - 1
        covered: Flags = (latest >= 0) & (self.end[latest] >= at)
        return covered
