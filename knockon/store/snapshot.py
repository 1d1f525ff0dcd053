"""A Delta table's files at one version. It pickles, so that a worker can read them by itself."""

from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from knockon.sources.shapes import to_seconds, to_times, within
from knockon.store.location import StoreLocation

OPTIONAL_COLUMNS = ("onset", "labels", "annotations", "lasting", "expired")
"""Of events. Many fleets leave these empty, and a query is quicker if it knows that."""

_STATISTICS_STEP_S = 0.001  # Delta rounds the times in its statistics down to this


class DataFile(NamedTuple):
    path: str
    size: int
    rows: int
    imported: bool
    period: int
    times: tuple[float, float]  # the first and the last
    arrived: tuple[float, float]

    @classmethod
    def listed(cls, actions: pa.Table, folder: str) -> list["DataFile"]:
        """The files that Delta's add actions name, in order of time."""
        if not len(actions):
            return []
        paths = [f"{folder}/{unquote(path)}" for path in actions["path"].to_pylist()]
        plain = ("size_bytes", "num_records", "partition._imported", "partition._period")
        spans = (
            zip(*(to_seconds(actions[f"{bound}.{name}"]).tolist() for bound in ("min", "max")), strict=True)
            for name in ("time", "_arrived")
        )
        files = map(cls, paths, *(actions[name].to_pylist() for name in plain), *spans)
        return sorted(files, key=lambda file: (file.times, file.path))


@dataclass(frozen=True)
class TableSnapshot:
    location: StoreLocation
    version: int
    schema: pa.Schema
    files: list[DataFile]
    empty_columns: frozenset[str]  # those of `OPTIONAL_COLUMNS` that are known to be null in every file

    def only(self, files: list[DataFile]) -> "TableSnapshot":
        return replace(self, files=files)

    def between(self, since: float | None, until: float | None) -> "TableSnapshot":
        """Only the files that may hold such times."""
        files = [
            file
            for file in self.files
            if (since is None or file.times[1] + _STATISTICS_STEP_S >= since)
            and (until is None or file.times[0] < until + _STATISTICS_STEP_S)
        ]
        return self.only(files)

    def dataset(self) -> Any:
        """An Arrow dataset that skips a file, unopened, when a filter on `time` rules it out."""
        import pyarrow.dataset as ds

        firsts = to_times([file.times[0] - _STATISTICS_STEP_S for file in self.files])
        lasts = to_times([file.times[1] + _STATISTICS_STEP_S for file in self.files])
        time = pc.field("time")
        return ds.FileSystemDataset.from_paths(
            [file.path for file in self.files],
            self.schema,
            ds.ParquetFileFormat(),
            self.location.filesystem,  # deltalake's own runs Python in Arrow's threads, which can crash
            [(time >= first) & (time <= last) for first, last in zip(firsts, lasts, strict=True)],
        )

    def read(
        self,
        columns: Sequence[str],
        since: float | None = None,
        until: float | None = None,
        hosts: Collection[str] | None = None,
    ) -> pa.Table:
        with self.location.failures("read"):
            dataset, period = self.between(since, until).dataset(), within(since, until)
            if hosts is None:
                return dataset.to_table(list(columns), filter=period)
            return _of_hosts(dataset, columns, period, hosts)


def among(hosts: Collection[str] | None) -> pc.Expression:
    """The filter for the records of these hosts, or of all."""
    if hosts is None:
        return pc.scalar(True)
    host = pc.field("host")
    # Row groups are skipped by the range; the set then picks the rows.
    listed = host.isin(pa.array(list(hosts), pa.string()))
    return listed & (host >= min(hosts)) & (host <= max(hosts)) if hosts else pc.scalar(False)


def _of_hosts(
    dataset: Any, columns: Sequence[str], period: pc.Expression, hosts: Collection[str]
) -> pa.Table:
    """Arrow's own filter would first spell out every row's text, which takes three times as long."""
    import pyarrow.dataset as ds

    text = [field.name for field in dataset.schema if field.type == pa.string()]
    as_codes = ds.ParquetFileFormat(dictionary_columns=text)
    coded = pa.schema(
        field.with_type(pa.dictionary(pa.int32(), field.type)) if field.name in text else field
        for field in dataset.schema
    )
    condition = period & among(hosts)

    def narrowed(file: Any) -> Any:
        groups = [group.id for group in file.subset(condition, dataset.schema).row_groups]
        return as_codes.make_fragment(file.path, dataset.filesystem, row_groups=groups)

    with ThreadPoolExecutor(pa.io_thread_count()) as pool:  # each waits for a file's footer
        files = ds.FileSystemDataset(list(pool.map(narrowed, dataset.get_fragments())), coded, as_codes)
    shape, wanted = pa.schema(map(dataset.schema.field, columns)), pa.array(list(hosts), pa.string())
    batches = (
        batch.filter(pc.is_in(batch["host"].dictionary, wanted).take(batch["host"].indices))
        for batch in files.to_batches(list(dict.fromkeys([*columns, "host"])), filter=period)
    )
    return pa.Table.from_batches([batch.select(columns).cast(shape) for batch in batches], shape)
