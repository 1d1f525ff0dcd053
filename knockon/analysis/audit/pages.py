"""The pages that a history would have sent: through Alertmanager's grouping, and through knockon."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knockon.analysis.audit.firings import Firings, Spells
from knockon.core.alerts import Incident
from knockon.core.events import Event, Severity
from knockon.core.things import Topology
from knockon.engine.arrays import Integers
from knockon.scoring import LiveScorer, Update
from knockon.scoring.incidents.groups import GROUP_WAIT_S
from knockon.sources.shapes import iter_events, to_days

_MINED_AFTER = (0.2, 0.5)  # shares of the days
_BATCH_EVENTS = 1 << 16


def grouped_pages(firings: Firings, group_by: Sequence[str]) -> Integers:
    """The alerts that opened a group which was still firing after `group_wait`."""
    rows, origin = np.flatnonzero(firings.pages), firings.time.min()
    groups = firings.series if "..." in group_by else firings.groups(group_by)
    start, end = firings.time[rows] - origin, firings.end[rows] - origin
    spells = Spells.of(groups[rows], start, end, end.max() + 1)
    return rows[spells.first[spells.end - spells.start >= GROUP_WAIT_S]]


def knockon_pages(events: pa.Table, severity: Severity, topology: Topology | None) -> Iterator[Event]:
    """An alert for each page. Only events of `severity` page, and rules come from earlier days alone."""
    from knockon.miner.rules import mine  # The server shows audits, and must not load the miner for that.

    if severity != "critical":
        raised = pc.if_else(pc.equal(events["severity"], severity), "critical", events["severity"])
        events = events.set_column(events.schema.get_field_index("severity"), "severity", raised)
    days = to_days(events["time"])
    cuts = np.searchsorted(days, [days[0] + int(share * (days[-1] - days[0] + 1)) for share in _MINED_AFTER])
    scorer, bounds = LiveScorer(topology=topology), sorted({0, *cuts.tolist(), len(events)})
    scorer.incidents.names_causes = False
    with ThreadPoolExecutor(1) as beside:  # The replay can use only one core.
        rules = {cut: beside.submit(mine, events.slice(0, cut)) for cut in bounds[1:-1]}
        for done, cut in pairwise(bounds):
            if done:
                scorer.set_rules(rules[done].result())
            for at in range(done, cut, _BATCH_EVENTS):
                yield from _paged(scorer.replay(iter_events(events.slice(at, min(_BATCH_EVENTS, cut - at)))))
    scorer.incidents.finish(last := Update())
    yield from _paged(last)


def _paged(update: Update) -> Iterator[Event]:
    for alert in update.resolved:
        if isinstance(alert, Incident) and alert.pages:
            critical = (event for event in alert.events if event.severity == "critical")
            yield from [min(critical, key=lambda event: event.time, default=alert.cause)] * alert.pages
