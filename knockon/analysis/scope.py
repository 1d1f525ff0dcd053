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
from knockon.store.snapshot import TableSnapshot, among
from knockon.store.store import Store

TABLES = ("events", "samples", "rules")

_GROUPS_REMEMBERED = 256
_BATCH_ROWS = 8192


class Visible(NamedTuple):
    """What a project's member may see: hosts, and their sampled and derived attributes."""

    hosts: list[str]
    sampled: list[str]
    derived: list[Attribute]
    selectors: tuple[Selector, ...] = ()  # events that they may see on other hosts too


class Visibility:
    """Finds what a group of hosts may see. It searches each of the store's files only once for a group."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._searches = lru_cache(_GROUPS_REMEMBERED)(_SampledAttributes)

    def of(self, hosts: Collection[str]) -> Visible:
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
        )


def visible_events(snapshot: TableSnapshot, visible: Visible) -> pc.Expression:
    """A filter for the records on a member's hosts, and those that one of their selectors matches."""
    if not visible.selectors:
        return among(visible.hosts)
    fields = [pc.field(name) for name in ("host", "event", "severity")]
    key = pc.binary_join_element_wise(*fields, pc.coalesce(pc.field("labels"), "{}"), "\0")
    columns = {name: pc.field(name) for name in ("host", "event", "severity", "labels")} | {"key": key}
    matched: set[str] = set()
    with snapshot.location.failures("read"):
        for batch in snapshot.dataset().to_batches(columns):
            series = pa.table(batch).group_by(list(columns)).aggregate([])
            rows = zip(series.drop_columns("labels").to_pylist(), to_dicts(series["labels"]), strict=True)
            for row, labels in rows:
                event = Event(0, row["host"], row["event"], row["severity"], labels=labels)
                if any(selector.matches(event) for selector in visible.selectors):
                    matched.add(row["key"])
    return among(visible.hosts) | key.isin(pa.array(matched, pa.string()))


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
