"""What a project's member may see in SQL. Even an attribute's name can reveal another host."""

from collections.abc import Callable, Collection, Iterator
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
from knockon.store.snapshot import TableSnapshot, among
from knockon.store.store import Store

TABLES = ("events", "samples", "rules")

_SEARCHES_REMEMBERED = 512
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
        self._search_for = lru_cache(_SEARCHES_REMEMBERED)(lambda _hosts_or_selectors: _Search())

    def of(self, hosts: Collection[str], selectors: tuple[Selector, ...] = ()) -> Visible:
        sampled = self._sampled(frozenset(hosts))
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
            self._series(selectors) if selectors else [],
        )

    def _sampled(self, hosts: frozenset[str]) -> dict[str, bool]:
        """Each sampled attribute, and whether one of the hosts has a value for it."""
        snapshot, search = self._store.tables["samples"].snapshot(), self._search_for(hosts)
        names = attribute_names(snapshot.schema)
        for batch in search.batches(snapshot, lambda: sorted(set(names) - search.found), among(hosts)):
            search.found.update(name for name in batch.column_names if batch[name].null_count < len(batch))
        return {name: name in search.found for name in names}

    def _series(self, selectors: tuple[Selector, ...]) -> list[str]:
        """The keys of the stored series that one of the selectors matches."""
        snapshot, search = self._store.tables["events"].snapshot(), self._search_for(selectors)
        judged: set[str] = set()
        for batch in search.batches(snapshot, lambda: _MATCHED_ON | {"key": _SERIES_KEY}):
            judged |= (fresh := set(pc.unique(batch["key"]).to_pylist()) - judged)
            series = batch.take(pc.index_in(pa.array(fresh, pa.string()), batch["key"]))
            for row, labels in zip(series.to_pylist(), to_dicts(series["labels"]), strict=True):
                event = Event(0, row["host"], row["event"], row["severity"], labels=labels)
                if any(selector.matches(event) for selector in selectors):
                    search.found.add(row["key"])
        return list(search.found)


class _Search:
    def __init__(self) -> None:
        self.found: set[str] = set()
        self._searched: set[str] = set()

    def batches(
        self, snapshot: TableSnapshot, columns: Callable[[], Collection[str]], only: pc.Expression = None
    ) -> Iterator[pa.RecordBatch]:
        """From the files that it has yet to search, for as long as some `columns` are wanted."""
        for file in reversed(snapshot.files):
            if file.path not in self._searched and (wanted := columns()):
                with snapshot.location.failures("read"):
                    dataset = snapshot.only([file]).dataset()
                    yield from dataset.scanner(wanted, only, _BATCH_ROWS, batch_readahead=1).to_batches()
        self._searched = {file.path for file in snapshot.files}


def _with_cases(attribute: Attribute, conditions: set[str]) -> Attribute:
    """With only these of its cases; if none is left, it has no expression."""
    if not attribute.cases:
        return attribute
    cases = {condition: value for condition, value in attribute.cases.items() if condition in conditions}
    return structs.replace(attribute, cases=cases, expression=case_expression(cases) if cases else "")
