"""The shared store, which several nodes write and read at once."""

import time
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import msgspec
import pyarrow as pa

from knockon.core.errors import InputError, did_you_mean
from knockon.core.events import Event, Sample
from knockon.core.rules import RULES_VERSION, RuleSet
from knockon.sources.merge import merge_events
from knockon.sources.shapes import EVENTS, SAMPLE_KEYS, samples_table
from knockon.store.attributes import Attributes
from knockon.store.location import StoreError, StoreLocation
from knockon.store.records import (
    HEARTBEATS,
    SAMPLES,
    STORED_EVENTS,
    Arrival,
    FilterReport,
    attribute_names,
    fit_attributes,
    stored_events,
)
from knockon.store.retention import Retention
from knockon.store.snapshot import TableSnapshot
from knockon.store.table import Table, Transaction

STORE_VERSION = 2

_MARKER = "knockon.json"
_RULES = "rules.json"


class _StoreMarker(msgspec.Struct):
    version: int


_NEWEST = msgspec.json.encode(_StoreMarker(STORE_VERSION))


class Store:
    """Delta tables on a folder or S3. Calls block, and may come from any thread. Times are epoch seconds."""

    def __init__(self, location: str | Path, create: bool = False) -> None:
        self.files = StoreLocation(location)
        self.location = self.files.address
        shapes = {"events": STORED_EVENTS, "samples": SAMPLES, "heartbeats": HEARTBEATS}
        self.tables = {name: Table(self.files, name, shape) for name, shape in shapes.items()}
        self.derived = Attributes(self.files)
        self._sites_in_file: dict[str, dict[str, str]] = {}
        if self._read_versioned(_MARKER, STORE_VERSION) is None:
            if not create:
                raise InputError(f"{location} is not a store; `knockon import` or `knockon serve` makes one")
            for table in self.tables.values():
                table.create()
            self.files.write(_MARKER, _NEWEST)

    def __reduce__(self) -> tuple[type["Store"], tuple[str]]:
        return Store, (self.location,)

    def append_events(
        self, events: Iterable[Event] | pa.Table, site: str = "", transaction: Transaction | None = None
    ) -> bool:
        """Like the other appends, it gives False and stores nothing if the transaction is stale."""
        if not len(table := stored_events(events)):
            return True
        records = Arrival(site, time.time()).events(table)
        return self.writable("events").append(lambda _: [records], transaction)

    def append_samples(
        self, samples: Sequence[Sample] | pa.Table, site: str = "", transaction: Transaction | None = None
    ) -> bool:
        if not len(samples):
            return True
        table = samples if isinstance(samples, pa.Table) else samples_table(samples)
        arrival = Arrival(site, time.time())
        return self.writable("samples").append(
            lambda schema: [arrival.samples(fit_attributes(table, schema))], transaction
        )

    def append_heartbeats(
        self, heartbeats: Sequence[FilterReport], site: str = "", transaction: Transaction | None = None
    ) -> bool:
        if not heartbeats:
            return True
        records = Arrival(site, time.time()).heartbeats(heartbeats)
        return self.writable("heartbeats").append(lambda _: [records], transaction)

    def committed(self, table: str, writer: str) -> int | None:
        """The version of a writer's last transaction in a table."""
        return self.tables[table].committed(writer)

    def writable(self, table: str) -> Table:
        """A table to append to. This upgrades a store of version 1, which reading alone never changes."""
        # Where a mount has gone, deltalake would start a log in the bare folder and report success.
        if (marker := self._read_versioned(_MARKER, STORE_VERSION)) is None:
            raise StoreError(f"the store at {self.location} is no longer there")
        if marker != _NEWEST:
            # The marker keeps older programs out. The next append's own commit adds the new columns,
            # which read as null until then, so the store is whole wherever the upgrade stops.
            self.files.write(_MARKER, _NEWEST)
        return self.tables[table]

    def events(
        self, since: float | None = None, until: float | None = None, hosts: Collection[str] | None = None
    ) -> pa.Table:
        """One row for each time and series, in that order."""
        snapshot = self.tables["events"].snapshot()
        return merge_events(snapshot.read(EVENTS.names, since, until, hosts))

    def samples(
        self,
        since: float | None = None,
        until: float | None = None,
        hosts: Collection[str] | None = None,
        attributes: Sequence[str] | None = None,
    ) -> pa.Table:
        """The named attributes or else those that have a value here, derived ones included."""
        snapshot = self.tables["samples"].snapshot()
        known, derived = self._attributes(snapshot)
        names = known + derived if attributes is None else list(attributes)
        if name := min(set(names) - {*known, *derived}, default=None):
            raise InputError(f"there is no attribute {name!r}; {did_you_mean(name, known + derived)}")
        if set(names) <= set(known):
            table = snapshot.read(SAMPLE_KEYS.names + names, since, until, hosts)
        else:
            from knockon.store.views import sample_batches

            table = sample_batches(snapshot, self.derived.all(), names, since, until, hosts).read_all()
        if attributes is None:
            table = table.drop_columns([name for name in names if table[name].null_count == len(table)])
        return table.sort_by([("time", "ascending"), ("host", "ascending")])

    def attribute_names(self) -> list[str]:
        sampled, derived = self._attributes(self.tables["samples"].snapshot())
        return sampled + derived

    def sites(self) -> dict[str, str]:
        """Every host, with the site from which it last reported."""
        files = [
            (file, table)
            for table in (each.snapshot() for each in self.tables.values())
            for file in table.files
        ]
        sites: dict[str, str] = {}
        known = {}
        for file, snapshot in sorted(files, key=lambda pair: pair[0].arrived[1]):
            # A file never changes, so each is read once.
            if (found := self._sites_in_file.get(file.path)) is None:
                found = _latest(snapshot.only([file]).read(["host", "site", "_arrived"]), "site")
            known[file.path] = found
            sites |= {host: site or sites.get(host, "") for host, site in found.items()}
        self._sites_in_file = known
        return sites

    def latest_heartbeats(self) -> list[FilterReport]:
        reports = _latest(
            self.tables["heartbeats"].snapshot().read([*HEARTBEATS.names, "_arrived"]), "report"
        )
        return [msgspec.json.decode(reports[host], type=FilterReport) for host in sorted(reports)]

    def write_rules(self, rules: RuleSet) -> None:
        self.files.write(_RULES, msgspec.json.encode(rules))

    def rules(self) -> RuleSet | None:
        document = self._read_versioned(_RULES, RULES_VERSION)
        return None if document is None else msgspec.json.decode(document, type=RuleSet)

    def maintain(self, retention: Retention | None = None, now: float | None = None) -> None:
        """Drop what has expired, merge small files and delete unused ones. Several nodes may at once."""
        retention, now = retention or Retention(), now or time.time()
        for name in self.tables:
            limits = {
                False: retention.events if name == "events" else retention.samples,
                True: retention.imports,
            }
            # Whole hours expire together, so that no file of samples is rewritten.
            cutoffs = {imported: (now - age) // 3600 * 3600 for imported, age in limits.items() if age}
            self.writable(name).maintain(cutoffs, by_host=name == "samples", now=now)

    def _attributes(self, snapshot: TableSnapshot) -> tuple[list[str], list[str]]:
        """The sampled and the derived ones. A derived one hides a sampled one of its name that came later."""
        derived = self.derived.all()
        taken = {attribute.name.lower() for attribute in derived}
        sampled = [name for name in attribute_names(snapshot.schema) if name.lower() not in taken]
        return sampled, [attribute.name for attribute in derived if attribute.numeric]

    def _read_versioned(self, name: str, newest: int) -> bytes | None:
        if (document := self.files.read(name)) is None:
            return None
        try:
            version = msgspec.json.decode(document, type=_StoreMarker).version
        except msgspec.DecodeError as error:
            raise InputError(f"{self.location}/{name} is damaged: {error}") from error
        if version > newest:
            raise InputError(
                f"{self.location}/{name} has version {version}, and this knockon reads up to {newest}"
            )
        return document


def _latest(records: pa.Table, column: str) -> dict[str, str]:
    """Each host's value in the record that arrived last."""
    latest = records.sort_by("_arrived").group_by("host", use_threads=False).aggregate([(column, "last")])
    return dict(zip(latest["host"].to_pylist(), latest[f"{column}_last"].to_pylist(), strict=True))
