"""One Delta table: appends that happen once, a list of files to read, and upkeep."""

import json
import random
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import pyarrow as pa

from knockon.core.times import DAY_S
from knockon.sources.shapes import TIME, time_span
from knockon.store.location import StoreLocation
from knockon.store.snapshot import OPTIONAL_COLUMNS, DataFile, TableSnapshot

if TYPE_CHECKING:
    from deltalake import DeltaTable

Transaction = tuple[str, int] | tuple[str, int, int]
"""A writer's id, a version that grows with each of its appends, and perhaps the version before."""

COMMIT_ATTEMPTS = 12
ROW_GROUP_ROWS = 1 << 17
SMALL_FILE_BYTES = 16 << 20
LARGE_FILE_BYTES = 64 << 20
SMALL_FILES_TOLERATED = 8
SETTLED_AFTER_S = 3600
# Every commit lists the log, so it is kept short. A write fails if it outlasts both of these.
LOG_KEPT_COMMITS = 300
LOG_KEPT_S = 1800

PARTITIONS = pa.schema([("_imported", pa.bool_()), ("_period", pa.int32())])
BOOKKEEPING = pa.schema([("site", pa.string()), ("_arrived", TIME), *PARTITIONS])

_PROPERTIES = {
    "delta.checkpointInterval": "25",
    "delta.deletedFileRetentionDuration": "interval 6 hours",  # how long a reader may keep a snapshot
}


class Table:
    """Reading, writing and upkeep each have their own handle on the log, so that none waits for another."""

    def __init__(self, location: StoreLocation, name: str, columns: pa.Schema) -> None:
        self._location = location
        self._name = name
        self._columns = pa.schema([*columns, *BOOKKEEPING])
        self._locks = {"read": threading.Lock(), "write": threading.Lock()}
        self._handles: dict[str, DeltaTable] = {}
        self._latest: TableSnapshot | None = None
        self._transactions: dict[tuple[int, str], int | None] = {}  # by the table's version and the writer

    def create(self) -> None:
        from deltalake import DeltaTable

        uri, options = self._uri, self._location.delta_options
        counted = [name for name in ("time", "_arrived", *OPTIONAL_COLUMNS) if name in self._columns.names]
        properties = _PROPERTIES | {"delta.dataSkippingStatsColumns": ",".join(counted)}
        with self._location.failures("create"):
            self._location.make_folder(self._name)
            try:
                DeltaTable.create(
                    uri, self._columns, "ignore", PARTITIONS.names, None, None, properties, options
                )
            except Exception:
                if not DeltaTable.is_deltatable(uri, options):  # else another node was quicker
                    raise

    def snapshot(self) -> TableSnapshot:
        """The files of the latest version."""
        with self._locks["read"], self._location.failures("read"):
            delta = self._current("read")
            if self._latest is None or self._latest.version != delta.version():
                self._latest = self._snapshot(delta)
            return self._latest

    def committed(self, writer: str) -> int | None:
        """The version of a writer's last transaction."""
        with self._locks["write"], self._location.failures("read"):
            return self._committed(self._current("write"), writer)

    def _committed(self, delta: "DeltaTable", writer: str) -> int | None:
        """The last answer is kept, since deltalake reads every commit since the checkpoint to find it."""
        if (key := (delta.version(), writer)) not in self._transactions:
            self._transactions = {key: delta.transaction_version(writer)}
        return self._transactions[key]

    def append(
        self, records: Callable[[pa.Schema], Iterable[pa.Table]], transaction: Transaction | None
    ) -> bool:
        """Commit `records(schema)`, which is asked again if another writer changes the schema meanwhile.

        False if the transaction had been committed already, or does not follow the writer's last.
        """

        def commit(delta: "DeltaTable") -> bool:
            if transaction:
                # Delta records a transaction's version, but would not refuse a repeat.
                done = self._committed(delta, transaction[0])
                is_repeat = done is not None and done >= transaction[1]
                if is_repeat or transaction[2:] not in ((), (done or 0,)):
                    return False
            version = delta.version()
            _write(delta, iter(records(_schema(delta))), transaction)
            if transaction and delta.version() == version + 1:  # no other writer came between
                self._transactions = {(version + 1, transaction[0]): transaction[1]}
            return True

        return self._change(commit)

    def append_in_turn(self, records: Callable[[pa.Schema], Iterable[pa.Table]], writer: str) -> None:
        """Commit `records(schema)`, which is asked again if the same writer commits elsewhere meanwhile."""
        while not self.append(records, (writer, (self.committed(writer) or 0) + 1)):
            pass

    def delete_unlabelled(self, keys: pa.Table) -> None:
        """Delete the events without labels that have one of these times, hosts and kinds."""
        same = [f"stored.{name} = keys.{name}" for name in keys.column_names]
        # Named, so that other nodes' appends to later days are no conflict.
        first, last = (int(moment // DAY_S) for moment in time_span(keys))
        condition = " AND ".join([*same, f"stored._period >= {first}", f"stored._period <= {last}"])
        keys = keys.cast(pa.schema(map(self._columns.field, keys.column_names)))

        def commit(delta: "DeltaTable") -> bool:
            merge = delta.merge(keys, condition, "keys", "stored", **_commit_options())
            return bool(merge.when_matched_delete("stored.labels IS NULL").execute())

        self._change(commit)

    def _change(self, commit: Callable[["DeltaTable"], bool]) -> bool:
        """Call `commit` on the latest version, and again if another writer's commit conflicts with it."""
        from deltalake.exceptions import CommitFailedError

        with self._locks["write"], self._location.failures("write to"):
            for attempt in count(1):
                delta = self._current("write")
                version = delta.version()
                try:
                    changed = commit(delta)
                    break
                except CommitFailedError:
                    if attempt == COMMIT_ATTEMPTS:
                        raise
                    time.sleep(random.uniform(0, 0.05 * attempt))
            self._sync(range(version + 1, delta.version() + 1))
        return changed

    def maintain(self, expired_before: dict[bool, float], by_host: bool, now: float) -> None:
        """Drop live (False) and imported (True) records that arrived before a time, then compact."""
        from deltalake.exceptions import CommitFailedError

        with self._location.failures("maintain"):
            delta = self._open()
            version = delta.version()
            try:
                for imported, cutoff in expired_before.items():
                    self._expire(delta, imported, cutoff)
                self._compact(delta, by_host, now)
                self._sync(range(version + 1, delta.version() + 1))
                delta.vacuum(dry_run=False, full=True)
            except CommitFailedError:
                pass  # Another node got there first, or added a column; the next round takes what is left.
            self._trim_log(now)

    def _trim_log(self, now: float) -> None:
        """Delete old commits up to a checkpoint. deltalake can do so only by age, however many they are."""
        files = self._location.listing(f"{self._name}/_delta_log")
        versions = {file: int(file.base_name[:20]) for file in files if file.base_name[:20].isdecimal()}
        newest = max(versions.values()) - LOG_KEPT_COMMITS
        checkpoints = (
            version
            for file, version in versions.items()
            if file.base_name.endswith(".checkpoint.parquet")
            and version <= newest
            and file.mtime.timestamp() < now - LOG_KEPT_S
        )
        first_kept = max(checkpoints, default=0)
        for file in sorted(versions, key=versions.__getitem__):
            if versions[file] < first_kept:
                with suppress(FileNotFoundError):  # another node was quicker
                    self._location.filesystem.delete_file(file.path)

    def _expire(self, delta: "DeltaTable", imported: bool, cutoff: float) -> None:
        if any(
            file.imported == imported and file.arrived[0] < cutoff for file in self._snapshot(delta).files
        ):
            moment = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(cutoff))
            delta.delete(f"_imported = {imported} AND _arrived < '{moment}'", **_commit_options())

    def _compact(self, delta: "DeltaTable", by_host: bool, now: float) -> None:
        partitions: dict[tuple[bool, int], list[DataFile]] = defaultdict(list)
        for file in self._snapshot(delta).files:
            partitions[file.imported, file.period].append(file)
        for (imported, period), files in partitions.items():
            settled = max(file.arrived[1] for file in files) < now - SETTLED_AFTER_S
            small = sum(file.size < SMALL_FILE_BYTES for file in files)
            if small <= (1 if settled else SMALL_FILES_TOLERATED):
                continue
            only = [("_imported", "=", str(imported).lower()), ("_period", "=", str(period))]
            # Sorting rewrites the whole partition, so a large one waits until it has stopped growing.
            if by_host and not imported and (settled or sum(file.size for file in files) < LARGE_FILE_BYTES):
                delta.optimize.z_order(["host"], only, **_commit_options())
            else:
                delta.optimize.compact(only, LARGE_FILE_BYTES, **_commit_options())

    def _sync(self, versions: range) -> None:
        """deltalake leaves local files in the page cache, and a writer is about to forget what they hold."""
        log, latest = f"{self._name}/_delta_log", f"{self._name}/_delta_log/_last_checkpoint"
        for version in versions if self._location.is_local else ():
            commit, checkpoint = f"{log}/{version:020}.json", f"{log}/{version:020}.checkpoint.parquet"
            actions = map(json.loads, (self._location.read(commit) or b"").splitlines())
            names = [f"{self._name}/{unquote(each['add']['path'])}" for each in actions if "add" in each]
            names += [name for name in (checkpoint, latest) if Path(self._location.path(name)).exists()]
            self._location.sync(*names, commit)

    @property
    def _uri(self) -> str:
        return f"{self._location.address}/{self._name}"

    def _open(self) -> "DeltaTable":
        from deltalake import DeltaTable

        return DeltaTable(self._uri, storage_options=self._location.delta_options)

    def _current(self, use: str) -> "DeltaTable":
        delta = self._handles.pop(use, None)  # a handle that fails is not used again
        if delta is None:
            delta = self._open()
        else:
            delta.update_incremental()
        self._handles[use] = delta
        return delta

    def _snapshot(self, delta: "DeltaTable") -> TableSnapshot:
        actions, written = pa.table(delta.get_add_actions(flatten=True)), _schema(delta)
        files = DataFile.listed(actions, self._location.path(self._name))
        # Columns that a later version added read as null.
        fields = {field.name: field for field in (*written, *self._columns)}
        stored = pa.schema([field for name, field in fields.items() if name not in PARTITIONS.names])
        empty = set(OPTIONAL_COLUMNS) - set(written.names)
        for name in OPTIONAL_COLUMNS:
            if (nulls := f"null_count.{name}") in actions.column_names and actions[nulls] == actions[
                "num_records"
            ]:
                empty.add(name)
        return TableSnapshot(self._location, delta.version(), stored, files, frozenset(empty))


def _write(delta: "DeltaTable", tables: Iterator[pa.Table], transaction: Transaction | None) -> None:
    import deltalake

    if (first := next(tables, None)) is None:
        return
    failures: list[BaseException] = []

    def batches() -> Iterator[pa.RecordBatch]:
        try:
            for table in chain([first], tables):
                yield from table.to_batches(ROW_GROUP_ROWS)
        except Exception as error:
            failures.append(error)
            raise

    marks = [deltalake.Transaction(*transaction[:2])] if transaction else None
    try:
        deltalake.write_deltalake(
            delta,
            pa.RecordBatchReader.from_batches(first.schema, batches()),
            mode="append",
            schema_mode=None if set(first.column_names) == set(_schema(delta).names) else "merge",
            commit_properties=deltalake.CommitProperties(app_transactions=marks),
            **_commit_options(),
        )
    finally:
        if failures:  # deltalake would hand on only the text of the source's error
            raise failures[0]


def _schema(delta: "DeltaTable") -> pa.Schema:
    return pa.schema(delta.schema().to_arrow())


def _commit_options() -> dict[str, Any]:
    from deltalake import ColumnProperties, PostCommitHookProperties, WriterProperties

    counting = ColumnProperties(dictionary_enabled=False, encoding="DELTA_BINARY_PACKED")
    layout = WriterProperties(
        max_row_group_size=ROW_GROUP_ROWS,
        compression="SNAPPY",
        dictionary_page_size_limit=1 << 17,
        column_properties={"time": counting, "_row": counting},
    )
    # Left on, this would go through the whole log again after every commit.
    hooks = PostCommitHookProperties(cleanup_expired_logs=False)
    return {"writer_properties": layout, "post_commithook_properties": hooks}
