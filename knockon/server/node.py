"""The active server's services, each given the others that it needs."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import ExitStack, closing, suppress
from functools import partial

from knockon.aggregator.node import AdminNode
from knockon.analysis.sandbox import Sandbox
from knockon.core.daemon import in_background, race
from knockon.core.errors import KnockonError
from knockon.core.requests import Orders
from knockon.database import Database, Schema
from knockon.notify import OUTBOX_SCHEMA, Notifier
from knockon.scoring import LiveScorer
from knockon.scoring.models.live import LiveModels
from knockon.server.access import ACCESS_SCHEMA, Access
from knockon.server.access.single_sign_on import SingleSignOn
from knockon.server.alert_intake import AlertIntake
from knockon.server.audits import Audits
from knockon.server.changes import Changes
from knockon.server.checkpoint import load_checkpoint
from knockon.server.fleet import Inventory
from knockon.server.history import AlertHistory
from knockon.server.jobs.queue import Jobs
from knockon.server.jobs.schedule import mine_on_schedule
from knockon.server.links import SiteLinks
from knockon.server.live_rules import LiveRules
from knockon.server.metric_evidence import MetricEvidence
from knockon.server.models import Models
from knockon.server.pipeline import Pipeline
from knockon.server.recall import Recalls
from knockon.server.requests import Requests
from knockon.server.self_check import SelfCheck
from knockon.server.series_watch import SeriesWatch
from knockon.server.settings import ServerSettings
from knockon.server.state import STATE_SCHEMA, State
from knockon.server.stored import LazyStore
from knockon.sources.topology import read_topology
from knockon.store import Store

_SERIES_EVERY_S = 300
_STORED_HOSTS_EVERY_S = 600
_RESTART_AFTER_S = 60

Work = Callable[[], Awaitable[None]]

log = logging.getLogger(__name__)


class Node:
    def __init__(
        self,
        settings: ServerSettings,
        url: str,
        admin: AdminNode,
        admin_token: str | None,
        databases: Mapping[Schema, Database],
        files: ExitStack,
    ) -> None:
        """Bring back what the databases hold. `files` closes what is opened here."""
        self.settings, self.url, self.admin = settings, url, admin
        self.broker_url = admin.broker_url
        self.changes = changes = Changes()
        self._failed: set[str] = set()  # work that waits to be started again
        self.access = Access(databases[ACCESS_SCHEMA], admin_token)
        self.single_sign_on = SingleSignOn(settings.oidc, self.access, url)
        self.projects = projects = self.access.projects
        self.notifier = Notifier(settings.notify, databases[OUTBOX_SCHEMA], url)
        self.sandbox = files.enter_context(closing(Sandbox(settings.store)))
        self.state = state = files.enter_context(closing(State(databases[STATE_SCHEMA], settings.state)))
        saved = load_checkpoint(state)

        topology = read_topology(settings.live.topology) if settings.live.topology else None
        self.scorer, live_models = LiveScorer(settings.live, topology=topology), LiveModels()
        self.scorer.is_silenced = self.notifier.is_silenced
        if saved.scorer and saved.models:
            self.scorer.restore(saved.scorer)
            live_models.restore(saved.models)
        self.rulebook = LiveRules(state, self.scorer, projects, changes)
        self.history = AlertHistory(state, self.scorer.open_alerts())
        self.fleet = Inventory(saved.fleet, self.scorer, projects)
        self.requests = Requests(state, projects, changes, time.time())
        self.recalls = Recalls(state, self.fleet, changes)
        self.series = SeriesWatch(settings.prometheus, projects, saved.firing)
        self.intake = AlertIntake(settings.prometheus, admin, projects, self.scorer)
        self.jobs = Jobs(state, settings, self.recalls, changes)
        self.pipeline = Pipeline(
            saved,
            state,
            self.scorer,
            live_models,
            self.series,
            self.fleet,
            self.history,
            self.notifier,
            admin,
        )
        self.models = Models(state, live_models, self.pipeline.raise_events, projects, changes)
        self.lazy_store = LazyStore(settings.store)
        self.metric_evidence = MetricEvidence(self.lazy_store, self.scorer, self.pipeline.publish)
        self.audits = Audits(settings.store, str(settings.live.topology) if settings.live.topology else None)
        self.self_check = SelfCheck(self.problems)
        self.links = SiteLinks(self.fleet, self.pipeline, changes, self._orders)

    @property
    def store(self) -> Store:
        return self.lazy_store.opened

    async def run(self) -> None:
        """Do all the services' own work. It ends only if work that paging needs fails."""
        besides: dict[str, Work] = {
            "jobs": self.jobs.run,
            "evidence from metrics": self.metric_evidence.run,
            "watching models' files": partial(self.models.watch_files, self.settings.models),
            "copying rules to the store": partial(
                self.rulebook.publish, lambda rules: self.store.write_rules(rules)
            ),
            "listing the store's hosts": self._learn_stored_hosts,
        }
        if self.settings.mining.every:
            besides["scheduled mining"] = partial(
                mine_on_schedule, self.settings, self.jobs, self.fleet, self.rulebook
            )
        await race(
            self.admin.watch(),
            self.links.follow_embedded(self.admin),
            self.pipeline.run(),
            self.intake.run(),
            self.notifier.run(),
            self._end_requests(),
            self._follow_series(),
            *(self._keep_going(name, work) for name, work in besides.items()),
        )

    def _orders(self) -> Orders:
        return Orders(requests=self.requests.active, wanted=self.rulebook.wanted, recall=self.recalls.token)

    def problems(self) -> list[str]:
        """What is wrong with knockon itself, in words for an operator."""
        troubles = (*self.pipeline.troubles, self.links.trouble)
        own = [trouble.message for trouble in troubles if trouble.message]
        own += [f"{name} stopped on a fault in knockon; the log has the cause" for name in self._failed]
        runs = [job for job in self.jobs.records.values() if job.scheduled and job.is_over]
        if runs and runs[-1].state == "failed":
            own.append(f"scheduled mining: {runs[-1].error}")
        return own + self.intake.problems() + self.notifier.problems() + self.admin.problems()

    async def _keep_going(self, name: str, work: Work) -> None:
        while True:
            try:
                await work()
            except Exception:
                log.exception("%s failed, and starts again in %s s", name, _RESTART_AFTER_S)
            self._failed.add(name)
            await asyncio.sleep(_RESTART_AFTER_S)
            self._failed.discard(name)

    async def _end_requests(self) -> None:
        while True:
            await asyncio.sleep(1)
            self.requests.refresh(time.time())

    async def _follow_series(self) -> None:
        while True:
            version = self.changes.version
            ends = self.series.follow(self.requests.active, self.models.live.attributes(), time.time())
            self.pipeline.raise_events(ends)
            with suppress(TimeoutError):
                async with asyncio.timeout(_SERIES_EVERY_S):
                    await self.changes.wait(version, ["requests", "models"])

    async def _learn_stored_hosts(self) -> None:
        while True:
            with suppress(KnockonError, OSError):  # The admin node reports a store that is away.
                self.fleet.add_stored(await in_background(lambda: self.store.sites()))
            await asyncio.sleep(_STORED_HOSTS_EVERY_S)
