"""The steps that work host by host, run on a cluster's workers."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa
from msgspec.structs import replace

from knockon.analysis.flow.fused_query import FusedQuery
from knockon.analysis.flow.spec import FlowStep, Source
from knockon.core.progress import Progress
from knockon.engine import open_engine
from knockon.store import Store

log = logging.getLogger(__name__)


class _Share(NamedTuple):
    source: Source | pa.Table
    hosts: list[str] | None


def run_on_workers(fused: FusedQuery, cluster: str, progress: Progress) -> FusedQuery:
    """Run the leading steps that can be, and give a query of the rest over their result."""
    count = fused.steps_by_host
    log.info(f"{count} of {len(fused.steps)} steps work host by host, and run on the workers.")
    if not count:
        return fused
    tables = []
    with open_engine(cluster) as engine:
        shares = engine.partitions(_shares(fused, 2 * engine.slots))
        for table in shares.stream(_run_share, fused.name, fused.steps[:count]):
            tables.append(table)
            progress("running the flow", len(tables), len(shares))
    rest = FusedQuery(fused.name, pa.concat_tables(tables), fused.steps[count:], steps_done=count)
    rest.order = fused.order
    return rest


def _shares(fused: FusedQuery, count: int) -> list[_Share]:
    source = fused.source
    if isinstance(source, Source) and source.store:
        store, (since, until) = Store(source.store), source.options.span
        hosts = sorted(store.sites())
        size = len(hosts) // count + 1
        source = replace(source, store=store.location, since=since, until=until)
        return [_Share(source, hosts[at : at + size]) for at in range(0, len(hosts) or 1, size)]
    pieces = (f"FROM ({fused.sql(1)}) WHERE hash(host) % {count} = {index}" for index in range(count))
    return [_Share(fused.database.sql(piece).to_arrow_table(), None) for piece in pieces]


def _run_share(share: _Share, name: str, steps: Sequence[FlowStep]) -> pa.Table:
    fused = FusedQuery(name, share.source, steps, hosts=share.hosts)
    with fused.running():
        return fused.database.sql(fused.sql()).to_arrow_table()
