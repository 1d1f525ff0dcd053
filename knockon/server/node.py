"""The super node's parts, joined. The API and the dashboard reach each through this."""

import asyncio
import time
from collections import Counter
from contextlib import ExitStack, closing

from knockon.aggregator.node import AdminNode
from knockon.analysis.sandbox import Sandbox
from knockon.core.daemon import Trouble
from knockon.core.requests import Orders
from knockon.database import Database, Schema, open_sqlite
from knockon.notify import Notifier
from knockon.scoring import LiveScorer
from knockon.scoring.models.live import LiveModels
from knockon.server.access import ACCESS_SCHEMA, Access
from knockon.server.changes import Changes
from knockon.server.fleet import Fleet
from knockon.server.history import History
from knockon.server.jobs.queue import Jobs
from knockon.server.models import MODELS_FOLDER, Models
from knockon.server.pipeline import Checkpoint, Pipeline
from knockon.server.recall import Recalls
from knockon.server.requests import Requests
from knockon.server.rulebook import Rulebook
from knockon.server.self_check import SelfCheck
from knockon.server.series_watch import SeriesWatch
from knockon.server.settings import ServerSettings
from knockon.server.state import STATE_SCHEMA, State
from knockon.server.stored import LazyStore
from knockon.store import Store

OUTBOX_FILE = "outbox.db"


class Node:
    def __init__(
        self, settings: ServerSettings, url: str, admin: AdminNode, admin_token: str | None, files: ExitStack
    ) -> None:
        """Bring back what the state folder holds. `files` closes what is opened here."""
        self.settings, self.url, self.admin = settings, url, admin
        self.broker_url = admin.broker_url
        self.changes = changes = Changes()
        self.closing = asyncio.Event()
        self.responses: Counter[str] = Counter()  # by status
        self.orders_trouble = Trouble("orders to further sites")

        folder = settings.state

        def database(schema: Schema) -> Database:
            return files.enter_context(closing(open_sqlite(folder / schema.file, schema)))

        self.access = Access(database(ACCESS_SCHEMA), admin_token)
        projects = self.access.projects
        self.notifier = files.enter_context(
            closing(Notifier(settings.notify, folder / OUTBOX_FILE, dashboard_url=url))
        )
        self.sandbox = files.enter_context(closing(Sandbox(settings.store)))
        self.state = state = files.enter_context(closing(State(database(STATE_SCHEMA), folder)))
        saved = state.load("checkpoint", Checkpoint).get("latest", Checkpoint())

        self.scorer, live_models = LiveScorer(settings.live), LiveModels()
        if saved.scorer and saved.models:
            self.scorer.restore(saved.scorer)
            live_models.restore(saved.models)
        self.rulebook = Rulebook(state, self.scorer, projects, changes)
        self.history = History(state, self.scorer.open_alerts())
        self.fleet = Fleet(saved.fleet, self.scorer, projects, settings.live.silent_after)
        self.requests = Requests(state, projects, changes, time.time())
        self.recalls = Recalls(state, self.fleet, changes)
        self.series = SeriesWatch(settings.prometheus, projects, saved.firing)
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
        self.models = Models(
            state, folder / MODELS_FOLDER, live_models, self.pipeline.raise_events, projects, changes
        )
        self.lazy_store = LazyStore(settings.store)
        self.self_check = SelfCheck(self.problems)

    @property
    def store(self) -> Store:
        return self.lazy_store.opened

    def orders(self) -> Orders:
        return Orders(requests=self.requests.active, wanted=self.rulebook.wanted, recall=self.recalls.token)

    def problems(self) -> list[str]:
        """What is wrong with knockon itself, in words for an operator."""
        troubles = (*self.pipeline.troubles, self.orders_trouble)
        own = [trouble.message for trouble in troubles if trouble.message]
        runs = [job for job in self.jobs.records.values() if job.scheduled and job.is_over]
        if runs and runs[-1].state == "failed":
            own.append(f"scheduled mining: {runs[-1].error}")
        return own + self.admin.problems()
