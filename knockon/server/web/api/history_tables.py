"""The server's own history as SQL tables, as far as a caller sees it."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count, takewhile
from typing import Any

import pyarrow as pa

from knockon.core.alerts import Alert, AlertKind, Incident
from knockon.notify import Notifier
from knockon.server.access import Caller
from knockon.server.alert_filter import AlertFilter, subjects_of
from knockon.server.history import AlertHistory, response_time
from knockon.server.web.api.alert_views import own_part
from knockon.server.web.api.views import moment
from knockon.sources.label_maps import LABELS
from knockon.sources.shapes import TIME, events_table

_DELIVERIES_AT_ONCE = 5000
_TEXT, _NUMBER, _COUNT = pa.string(), pa.float64(), pa.int64()

SHAPES = {
    "incidents": pa.schema(
        {
            **{"id": _TEXT, "time": TIME, "title": _TEXT, "state": _TEXT, "severity": _TEXT},
            **{"suspect": _TEXT, "probability": _NUMBER, "confirmed": _TEXT},
            **{"cause_host": _TEXT, "cause_event": _TEXT, "labels": LABELS},
            **{"events": _COUNT, "hosts": _COUNT, "pages": _COUNT, "flapping": pa.bool_()},
            **{"acknowledged_by": _TEXT, "acknowledged_at": TIME, "resolved_by": _TEXT, "resolved_at": TIME},
            **{"to_acknowledge_s": _NUMBER, "to_resolve_s": _NUMBER},
        }
    ),
    "incident_events": events_table([]).schema.insert(0, pa.field("incident", _TEXT)),
    "deliveries": pa.schema(
        {
            **dict.fromkeys(("id", "alert", "receiver", "title", "state"), _TEXT),
            **{"created": TIME, "finished": TIME, "attempts": _COUNT, "error": _TEXT},
        }
    ),
}


@dataclass
class HistoryTables:
    history: AlertHistory
    notifier: Notifier
    caller: Caller

    def makers(self) -> dict[str, Callable[[], pa.Table]]:
        """A function for each table. Call this on the event loop, and those from a thread."""
        self._loop = asyncio.get_running_loop()
        parts = zip(SHAPES, (self._incidents, self._events, self._deliveries), strict=True)
        return {name: partial(_joined, SHAPES[name], part) for name, part in parts}

    def _incidents(self) -> Iterator[pa.Table]:
        for incidents in self._own_parts():
            yield pa.Table.from_pylist([_incident_row(each) for each in incidents], SHAPES["incidents"])

    def _events(self) -> Iterator[pa.Table]:
        for incidents in self._own_parts():
            pairs = [(incident.id, event) for incident in incidents for event in incident.events]
            ids = pa.array([incident_id for incident_id, _ in pairs], _TEXT)
            yield events_table([event for _, event in pairs]).add_column(0, "incident", ids)

    def _deliveries(self) -> Iterator[pa.Table]:
        """A member gets those of the alerts that are wholly theirs, without a receiver's own words."""
        titles = None if self.caller.whole_fleet else dict(self._own_titles())
        pages = (
            self.notifier.outbox.deliveries(_DELIVERIES_AT_ONCE, at) for at in count(0, _DELIVERIES_AT_ONCE)
        )
        seen = set()  # New ones push the older along while the pages are read.
        for deliveries in takewhile(bool, pages):
            rows = [
                {name: getattr(each, name) for name in SHAPES["deliveries"].names}
                | {"created": moment(each.created), "finished": moment(each.finished)}
                | ({} if titles is None else {"title": titles[each.alert], "error": None})
                for each in deliveries
                if (each.id, each.receiver) not in seen and (titles is None or each.alert in titles)
            ]
            seen = {(each.id, each.receiver) for each in deliveries}
            yield pa.Table.from_pylist(rows, SHAPES["deliveries"])

    def _own_titles(self) -> Iterator[tuple[str, str]]:
        for kind in self.history.open:
            for alerts in self._batches(kind):
                for alert in alerts:
                    if not isinstance(alert, Incident):
                        yield alert.id, str(alert.expected)
                    elif all(map(self.caller.sees_event, subjects_of(alert))):
                        yield alert.id, own_part(alert, self.caller).title

    def _own_parts(self) -> Iterator[list[Incident]]:
        for alerts in self._batches("incident"):
            yield [own_part(each, self.caller) for each in alerts if isinstance(each, Incident)]

    def _batches(self, kind: AlertKind) -> Iterator[list[Alert]]:
        batches = self.history.batches(kind, AlertFilter(self.caller))

        async def step() -> list[Alert] | None:
            return await anext(batches, None)

        while (alerts := asyncio.run_coroutine_threadsafe(step(), self._loop).result()) is not None:
            yield alerts


def _joined(shape: pa.Schema, parts: Callable[[], Iterable[pa.Table]]) -> pa.Table:
    return pa.concat_tables([shape.empty_table(), *parts()])


def _incident_row(incident: Incident) -> dict[str, Any]:
    events, suspect = list(incident.events), next(iter(incident.suspects), None)
    shared = set(events[0].labels.items()).intersection(*(each.labels.items() for each in events))
    copied = ("id", "title", "severity", "confirmed", "pages", "flapping", "acknowledged_by", "resolved_by")
    return {
        **{name: getattr(incident, name) for name in copied},
        **{name: moment(getattr(incident, name)) for name in ("time", "acknowledged_at", "resolved_at")},
        **response_time(incident)._asdict(),
        "state": "open" if incident.resolved_at is None else "resolved",
        "suspect": suspect and suspect.name,
        "probability": suspect and suspect.probability,
        "cause_host": incident.cause.host,
        "cause_event": incident.cause.event,
        "labels": sorted(shared),  # those that all its events have
        "events": len(events),
        "hosts": len({each.host for each in events}),
    }
