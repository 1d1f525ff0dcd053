"""What people do to alerts: acknowledge, resolve, split, merge, name the cause and add notes.

Each change is in the database when its method returns.
"""

import asyncio
import time
from collections.abc import Collection

from knockon.core.alerts import Absence, Incident
from knockon.core.errors import Conflict
from knockon.core.events import EventKey
from knockon.scoring import LiveScorer, Update
from knockon.server.history import AlertHistory
from knockon.server.pipeline import Pipeline


class AlertActions:
    def __init__(self, history: AlertHistory, scorer: LiveScorer, pipeline: Pipeline) -> None:
        self._history, self._scorer, self._pipeline = history, scorer, pipeline
        self.editing = asyncio.Lock()  # held from reading a resolved incident until its change is stored

    async def acknowledge(self, alert: Incident | Absence, by: str) -> None:
        self._require_open(alert)
        alert.acknowledged_at = alert.acknowledged_at or time.time()
        await self._apply(self._scorer.acknowledge(alert, by))

    async def resolve(self, alert: Incident | Absence, by: str) -> None:
        self._require_open(alert)
        await self._apply(self._scorer.resolve(alert, time.time(), by))

    async def split(self, incident: Incident, events: Collection[EventKey]) -> Incident:
        """Move these events to a new incident, and return that."""
        update = self._scorer.split(incident, events, time.time())
        await self._apply(update)
        return next(each for each in update.raised if isinstance(each, Incident))

    async def merge(self, incident: Incident, other: Incident) -> None:
        """`incident` takes the other's events."""
        await self._apply(self._scorer.merge(incident, other, time.time()))

    async def confirm(self, incident: Incident, cause: str, by: str) -> None:
        await self._apply(self._scorer.confirm(incident, cause, by))

    async def add_note(self, incident: Incident, text: str, by: str) -> None:
        await self._apply(self._scorer.add_note(incident, text, by, time.time()))

    def _require_open(self, alert: Incident | Absence) -> None:
        if self._history.open[alert.kind].get(alert.id) is not alert:
            raise Conflict(f"this {alert.kind} is resolved already")

    async def _apply(self, update: Update) -> None:
        self._pipeline.publish(update)
        await self._pipeline.checkpoint()
