"""Evidence from stored samples for open incidents. It is gathered apart from the path of a page."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection
from functools import partial

from knockon.analysis.explain.departures import BASELINE_S, Departure, departures
from knockon.analysis.explain.evidence import metric_evidence, telling_departures
from knockon.core.alerts import Incident
from knockon.core.daemon import in_background
from knockon.core.errors import KnockonError
from knockon.core.events import SEVERITIES
from knockon.core.things import Topology
from knockon.scoring import LiveScorer, Update
from knockon.server.stored import LazyStore, own_samples

EVERY_S = 10
BEFORE_S, AFTER_S = 300, 900  # an incident's start: the period in which its cause should show

_MOST_INCIDENTS, _MOST_HOSTS = 10, 200
_SHARE_OF_TIME = 0.05

log = logging.getLogger(__name__)


class MetricEvidence:
    def __init__(self, store: LazyStore, scorer: LiveScorer, publish: Callable[[Update], None]) -> None:
        self.found: dict[str, list[Departure]] = {}  # by open incident
        self._store, self._scorer, self._publish = store, scorer, publish

    async def run(self) -> None:
        rest_s = float(EVERY_S)
        while True:
            await asyncio.sleep(rest_s)
            started = time.monotonic()
            try:
                await self.refresh(time.time())
            except (KnockonError, OSError) as error:  # The admin node reports a store that is away.
                log.debug("no metrics for the open incidents: %s", error)
            except Exception:  # Paging must go on without it.
                log.exception("could not weigh the metrics of the open incidents")
            rest_s = max(EVERY_S, (time.monotonic() - started) / _SHARE_OF_TIME)

    async def refresh(self, now: float) -> None:
        """Look again at the gravest incidents whose period is still going on, or was never looked at."""
        shown = {each.id: each for each in self._scorer.incidents.shown()}
        self.found = {key: found for key, found in self.found.items() if key in shown}
        due = [each for key, each in shown.items() if key not in self.found or now < each.time + 2 * AFTER_S]
        due.sort(key=lambda each: (SEVERITIES.index(each.severity), each.time), reverse=True)
        for incident in due[:_MOST_INCIDENTS]:
            self.found[incident.id] = found = await self.measure(incident)
            if found and incident.resolved_at is None:
                evidence = metric_evidence({each.host: each for each in found}, None)
                self._publish(self._scorer.weigh(incident, evidence, time.time()))

    async def measure(self, incident: Incident) -> list[Departure]:
        """The metrics that stand out on the incident's hosts, and on what those depend on."""
        hosts = _near(dict.fromkeys(each.host for each in incident.events), self._scorer.topology)
        return await in_background(
            partial(self._measure, hosts, incident.time - BEFORE_S, incident.time + AFTER_S)
        )

    def _measure(self, hosts: Collection[str], start: float, end: float) -> list[Departure]:
        samples = own_samples(self._store.opened, start - BASELINE_S, end, hosts)
        moved = list(departures(samples, start, min(end, time.time()))) if len(samples) else []
        return list(telling_departures(moved, None).values())


def _near(hosts: Collection[str], topology: Topology) -> list[str]:
    near = list(hosts)[: _MOST_HOSTS // 2]
    for host in near if topology.directed else list(near):
        needed = [each for each in topology.depends_on.get(host, ()) if each not in near]
        near += needed[: _MOST_HOSTS - len(near)]
    return near
