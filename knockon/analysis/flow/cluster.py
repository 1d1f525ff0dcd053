"""The steps that work host by host, run on a cluster's workers."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa
from msgspec.structs import replace

from knockon.analysis.flow.chain import Chain
from knockon.analysis.flow.spec import Source, Step
from knockon.core.progress import Progress
from knockon.engine import open_engine
from knockon.store import Store

log = logging.getLogger(__name__)


class _Share(NamedTuple):
    source: Source | pa.Table
    hosts: list[str] | None


def run_on_workers(chain: Chain, cluster: str, progress: Progress) -> Chain:
    """Run the leading steps that can be, and give a chain of the rest over their result."""
    count = chain.steps_by_host
    log.info(f"{count} of {len(chain.steps)} steps work host by host, and run on the workers.")
    if not count:
        return chain
    tables = []
    with open_engine(cluster) as engine:
        shares = engine.partitions(_shares(chain, 2 * engine.slots))
        for table in shares.stream(_run_share, chain.name, chain.steps[:count]):
            tables.append(table)
            progress("running the flow", len(tables), len(shares))
    rest = Chain(chain.name, pa.concat_tables(tables), chain.steps[count:], steps_done=count)
    rest.order = chain.order
    return rest


def _shares(chain: Chain, count: int) -> list[_Share]:
    source = chain.source
    if isinstance(source, Source) and source.store:
        store, (since, until) = Store(source.store), source.options.span
        hosts = sorted(store.sites())
        size = len(hosts) // count + 1
        source = replace(source, store=store.location, since=since, until=until)
        return [_Share(source, hosts[at : at + size]) for at in range(0, len(hosts) or 1, size)]
    pieces = (f"FROM ({chain.sql(1)}) WHERE hash(host) % {count} = {index}" for index in range(count))
    return [_Share(chain.database.sql(piece).to_arrow_table(), None) for piece in pieces]


def _run_share(share: _Share, name: str, steps: Sequence[Step]) -> pa.Table:
    chain = Chain(name, share.source, steps, hosts=share.hosts)
    with chain.running():
        return chain.database.sql(chain.sql()).to_arrow_table()
