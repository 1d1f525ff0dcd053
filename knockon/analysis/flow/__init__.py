"""A dataflow from a TOML file: a source, a chain of steps that runs as one query, and sinks."""

from pathlib import Path

import duckdb

from knockon.analysis.flow.cluster import run_on_workers
from knockon.analysis.flow.fused_query import FusedQuery
from knockon.analysis.flow.sinks import check_sinks, write_sinks
from knockon.analysis.flow.spec import Flow, load_flow
from knockon.core.progress import Progress, no_progress

__all__ = ["Flow", "checked_query", "load_flow", "run_flow"]


def checked_query(flow: Flow, path: str | Path) -> FusedQuery:
    """Check every step and sink against the source's columns, without running any."""
    fused = FusedQuery(str(path), flow.source, flow.steps)
    check_sinks(flow.sinks, fused)
    return fused


def run_flow(
    flow: Flow, path: str | Path, cluster: str | None = None, progress: Progress = no_progress
) -> list[str] | duckdb.DuckDBPyRelation:
    """Write every sink or none, and say what was written. A flow without sinks gives its rows."""
    fused = checked_query(flow, path)
    if cluster:
        fused = run_on_workers(fused, cluster, progress)
    if not flow.sinks:
        return fused.computed()
    return write_sinks(flow.sinks, fused, cluster, progress)
