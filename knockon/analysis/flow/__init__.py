"""A dataflow from a TOML file: a source, a chain of steps that runs as one query, and sinks."""

from pathlib import Path

import duckdb

from knockon.analysis.flow.chain import Chain
from knockon.analysis.flow.cluster import run_on_workers
from knockon.analysis.flow.sinks import check_sinks, write_sinks
from knockon.analysis.flow.spec import Flow, load_flow
from knockon.core.progress import Progress, no_progress

__all__ = ["Flow", "checked_chain", "load_flow", "run_flow"]


def checked_chain(flow: Flow, path: str | Path) -> Chain:
    """Check every step and sink against the source's columns, without running any."""
    chain = Chain(str(path), flow.source, flow.steps)
    check_sinks(flow.sinks, chain)
    return chain


def run_flow(
    flow: Flow, path: str | Path, cluster: str | None = None, progress: Progress = no_progress
) -> list[str] | duckdb.DuckDBPyRelation:
    """Write every sink or none, and say what was written. A flow without sinks gives its rows."""
    chain = checked_chain(flow, path)
    if cluster:
        chain = run_on_workers(chain, cluster, progress)
    if not flow.sinks:
        return chain.computed()
    return write_sinks(flow.sinks, chain, cluster, progress)
