"""Where a flow's rows go. Files are drafted first and the store commits last, so a failure leaves nothing."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import duckdb
import pyarrow as pa

from knockon.analysis.charts import chart_figure, chart_page, choose_axes
from knockon.analysis.flow.fused_query import FusedQuery
from knockon.analysis.flow.spec import Mine, Sink
from knockon.core.errors import InputError
from knockon.core.progress import Progress
from knockon.core.settings import convert_settings
from knockon.reading import read_events, read_samples, source_kind
from knockon.reading.importing import import_source
from knockon.render.tables import ENCODINGS, terminal_safe
from knockon.sources.files.rows import BATCH_ROWS
from knockon.sources.topology import read_topology

_ROW_FILES = (".csv", ".jsonl", ".json", ".parquet")


def check_sinks(sinks: Sequence[Sink], fused: FusedQuery) -> None:
    """Refuse a sink that cannot take the result's columns or write its file."""
    empty = fused.schema.empty_table()
    files = [sink.file.resolve() for sink in sinks if sink.file]
    for number, sink in enumerate(sinks, 1):
        with fused.at(f"sink {number}"):
            if sink.file:
                _check_file(sink.file, files)
            if sink.chart is not None:
                choose_axes(fused.schema, sink.chart.kind, sink.chart.x, sink.chart.y, sink.chart.by)
            elif sink.mine is not None:
                read_events(empty)
                if sink.mine.topology:
                    read_topology(sink.mine.topology)
            elif sink.train is not None:
                from knockon.learn import Training, check_training

                check_training(convert_settings(sink.train, Training, "train"))
            elif sink.store:
                (read_events if source_kind(empty) == "events" else read_samples)(empty)
            elif sink.file and sink.file.suffix.lower() not in _ROW_FILES:
                raise InputError(f"{sink.file}: rows go to a file that ends in {', '.join(_ROW_FILES)}")


def write_sinks(
    sinks: Sequence[Sink], fused: FusedQuery, cluster: str | None, progress: Progress
) -> list[str]:
    """Write every sink or none. Gives a line about each."""
    # A lone file of rows takes them as they come; anything else may read them more than once.
    streams = len(sinks) == 1 and sinks[0] == Sink(file=sinks[0].file or Path())
    rows = fused.rows() if streams else fused.computed()
    drafts: dict[Path, Path] = {}
    reports = []
    try:
        for number, sink in sorted(enumerate(sinks, 1), key=lambda pair: pair[1].file is None):
            with fused.running() if streams else fused.at(f"sink {number}"):
                if sink.file:
                    drafts[sink.file] = sink.file.with_name(f".{os.getpid()}-{sink.file.name}")
                    reports.append(f"{sink.file}: {_write(sink, rows, drafts[sink.file], cluster, progress)}")
                else:
                    imported = import_source(
                        rows.to_arrow_table(), sink.store, site=sink.site, progress=progress
                    )
                    reports.append(f"{sink.store}: {imported}")
        for file, draft in drafts.items():
            draft.replace(file)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
    return reports


def _check_file(file: Path, all_files: list[Path]) -> None:
    if all_files.count(file.resolve()) > 1:
        raise InputError(f"{file} is the file of another sink too")
    if not file.parent.is_dir() or not os.access(file.parent, os.W_OK):
        raise InputError(f"{file}: there is no folder {file.parent} to write in")
    if file.exists() and not file.is_file():
        raise InputError(f"{file} is there already, and is not a plain file")


def _write(
    sink: Sink, rows: duckdb.DuckDBPyRelation, path: Path, cluster: str | None, progress: Progress
) -> str:
    if (chart := sink.chart) is not None:
        path.write_text(chart_page(chart_figure(rows, chart.kind, chart.x, chart.y, chart.by)), "utf-8")
        return f"a {chart.kind} chart"
    if sink.mine is not None:
        return _write_rules(sink.mine, rows.to_arrow_table(), path, cluster, progress)
    if sink.train is not None:
        from knockon.learn import Training, train

        training = convert_settings(sink.train, Training, "train")
        path.write_bytes(train(rows.to_arrow_table(), training, cluster=cluster, progress=progress).pmml)
        return f"a model ({training.learner})"
    return f"rows written: {_write_rows(rows, path):,}"


def _write_rules(
    settings: Mine, events: pa.Table, path: Path, cluster: str | None, progress: Progress
) -> str:
    from knockon.miner.rules import mine

    found = mine(
        events,
        settings.window,
        by=settings.by,
        topology=settings.topology,
        top=settings.top,
        cluster=cluster,
        progress=progress,
    )
    if path.suffix.lower() == ".html":
        from knockon.render.report import write_report

        write_report(found, path)
    else:
        path.write_text(found.to_json(), "utf-8")
    lines = [
        f"{len(found.rules):,} rule{'s' * (len(found.rules) != 1)} from {len(events):,} events",
        *found.rules[:10],
        *found.notes,
    ]
    return "\n  ".join(terminal_safe(str(line)) for line in lines)


def _write_rows(rows: duckdb.DuckDBPyRelation, path: Path) -> int:
    suffix, count = path.suffix.lower(), 0
    if suffix == ".parquet":
        import pyarrow.parquet as pq

        rows.to_parquet(str(path), use_tmp_file=False)
        return int(pq.read_metadata(path).num_rows)

    def counted(batches: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
        nonlocal count
        for batch in batches:
            count += len(batch)
            yield batch

    batches = rows.to_arrow_reader(BATCH_ROWS)
    with path.open("wb") as file:
        file.writelines(ENCODINGS[suffix[1:]](batches.schema, counted(batches)))
    return count
