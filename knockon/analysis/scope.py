"""What a project's member may see in SQL. Even an attribute's name can reveal another host."""

from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from msgspec import structs

from knockon.core.events import Event
from knockon.core.selectors import Selector
from knockon.sources.label_maps import to_dicts
from knockon.store.attributes import Attribute, case_condition, case_expression, with_dependents
from knockon.store.records import attribute_names
from knockon.store.snapshot import among
from knockon.store.store import Store

TABLES = ("events", "samples", "rules")

_GROUPS_REMEMBERED = 256
_BATCH_ROWS = 8192

_MATCHED_ON = {name: pc.field(name) for name in ("host", "event", "severity")}
_MATCHED_ON["labels"] = pc.coalesce(pc.field("labels"), "{}")
_SERIES_KEY = pc.binary_join_element_wise(*_MATCHED_ON.values(), "\0")


class Visible(NamedTuple):
    """What a project's member may see: hosts, and their sampled and derived attributes."""

    hosts: list[str]
    sampled: list[str]
    derived: list[Attribute]
    series: list[str]  # the `_SERIES_KEY` of events that they may see on other hosts too

    def events(self) -> pc.Expression:
        """The filter for the records of events that they may see."""
        if not self.series:
            return among(self.hosts)
        return among(self.hosts) | _SERIES_KEY.isin(pa.array(self.series, pa.string()))


class Visibility:
    """Finds what a project may see. It searches each of the store's files only once for a project."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._searches = lru_cache(_GROUPS_REMEMBERED)(_SampledAttributes)
        self._matches = lru_cache(_GROUPS_REMEMBERED)(_MatchedSeries)

    def of(self, hosts: Collection[str], selectors: tuple[Selector, ...] = ()) -> Visible:
        sampled = self._searches(frozenset(hosts)).attributes(self._store)
        derived = self._store.derived.all()
        if any(attribute.cases for attribute in derived):
            sites = {site for host, site in self._store.sites().items() if host in hosts}
            own = {case_condition("host", host) for host in hosts}
            own |= {case_condition("site", site) for site in sites}
            derived = [_with_cases(attribute, own) for attribute in derived]
        hidden = {name.lower() for name, seen in sampled.items() if not seen}
        hidden -= {attribute.name.lower() for attribute in derived}
        # An expression is evaluated over these hosts alone, but stored values were taken over all.
        hidden |= {
            attribute.name.lower()
            for attribute in derived
            if not attribute.expression or (attribute.values and attribute.across_hosts)
        }
        hidden = with_dependents(hidden, derived)
        return Visible(
            list(hosts),
            [name for name, seen in sampled.items() if seen and name.lower() not in hidden],
            [attribute for attribute in derived if attribute.name.lower() not in hidden],
            self._matches(selectors).keys(self._store) if selectors else [],
        )


class _MatchedSeries:
    def __init__(self, selectors: tuple[Selector, ...]) -> None:
        self._selectors = selectors
        self._found: set[str] = set()
        self._searched: set[str] = set()

    def keys(self, store: Store) -> list[str]:
        """Of the stored series that one of the selectors matches."""
        snapshot, judged = store.tables["events"].snapshot(), set[str]()
        for file in (each for each in snapshot.files if each.path not in self._searched):
            with store.files.failures("read"):
                scan = (
                    snapshot.only([file])
                    .dataset()
                    .scanner(_MATCHED_ON | {"key": _SERIES_KEY}, batch_readahead=1)
                )
                for batch in scan.to_batches():
                    self._judge(batch, judged)
        self._searched = {file.path for file in snapshot.files}
        return list(self._found)

    def _judge(self, batch: pa.RecordBatch, judged: set[str]) -> None:
        if fresh := set(pc.unique(batch["key"]).to_pylist()) - judged:
            judged |= fresh
            series = batch.take(pc.index_in(pa.array(fresh, pa.string()), batch["key"]))
            for row, labels in zip(series.to_pylist(), to_dicts(series["labels"]), strict=True):
                event = Event(0, row["host"], row["event"], row["severity"], labels=labels)
                if any(selector.matches(event) for selector in self._selectors):
                    self._found.add(row["key"])


class _SampledAttributes:
    def __init__(self, hosts: frozenset[str]) -> None:
        self._hosts = hosts
        self._found: set[str] = set()
        self._searched: set[str] = set()

    def attributes(self, store: Store) -> dict[str, bool]:
        """Each sampled attribute, and whether one of the hosts has a value for it."""
        snapshot = store.tables["samples"].snapshot()
        names = attribute_names(snapshot.schema)
        for file in reversed(snapshot.files):
            wanted = [name for name in names if name not in self._found]
            if wanted and file.path not in self._searched:
                with store.files.failures("read"):
                    dataset = snapshot.only([file]).dataset()
                    scan = dataset.scanner(wanted, among(self._hosts), _BATCH_ROWS, batch_readahead=1)
                    for batch in scan.to_batches():
                        self._found.update(name for name in wanted if batch[name].null_count < len(batch))
        self._searched = {file.path for file in snapshot.files}
        return {name: name in self._found for name in names}


def _with_cases(attribute: Attribute, conditions: set[str]) -> Attribute:
    """With only these of its cases; if none is left, it has no expression."""
    if not attribute.cases:
        return attribute
    cases = {condition: value for condition, value in attribute.cases.items() if condition in conditions}
    return structs.replace(attribute, cases=cases, expression=case_expression(cases) if cases else "")
