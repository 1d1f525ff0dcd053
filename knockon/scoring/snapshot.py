"""The scorer's state as bytes, so that a restart neither loses nor repeats an alert."""

from typing import TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from knockon.core.alerts import STEADY_S, Absence, Incident
from knockon.core.errors import InputError
from knockon.core.events import Event, EventKey, Series, Severity
from knockon.scoring.absences.liveness import LivenessState
from knockon.scoring.absences.schedules import ScheduledJob
from knockon.scoring.incidents.backlog import Parked
from knockon.scoring.incidents.state import SavedGroup, TrackerState
from knockon.scoring.predictions.patterns import Expectation
from knockon.scoring.predictions.records import Record

SNAPSHOT_VERSION = 2

T = TypeVar("T")


class _SnapshotHeader(Struct):
    version: int


class _Common(Struct, kw_only=True):
    version: int = SNAPSHOT_VERSION
    expectations: list[Expectation]
    absences: list[Absence]
    records: dict[str, Record]
    severities: dict[str, Severity]
    jobs: list[ScheduledJob]
    parked: list[Parked]
    fleet: LivenessState


class Snapshot(_Common, kw_only=True):
    tracker: TrackerState
    ended: list[EventKey]


class _Version1(_Common, kw_only=True):
    incidents: list[Incident]
    past: list[Event]  # recent starts whose incident had resolved
    ended: list[tuple[float, str, str]]


def read_snapshot(saved: bytes) -> Snapshot:
    if decode_snapshot(saved, _SnapshotHeader).version > 1:
        return decode_snapshot(saved, Snapshot)
    old = decode_snapshot(saved, _Version1)
    for incident in old.incidents:
        incident.began, incident.pages = incident.time, int(incident.severity == "critical")
    # They are kept only so that a copy of one opens nothing, and so must not be shown or reopen.
    past = [
        SavedGroup(
            Incident(event, [event], "info", event.time, resolved_at=event.time),
            dismissed=True,
            closes_at=event.time + 2 * STEADY_S,
        )
        for event in old.past
    ]
    return Snapshot(
        tracker=TrackerState([*map(SavedGroup, old.incidents), *past]),
        ended=[(time, Series(host, event)) for time, host, event in old.ended],
        **{name: value for name, value in asdict(old).items() if name in _Common.__struct_fields__},
    )


def decode_snapshot(saved: bytes, shape: type[T]) -> T:
    try:
        if (version := msgspec.msgpack.decode(saved, type=_SnapshotHeader).version) > SNAPSHOT_VERSION:
            raise InputError(f"live scoring's snapshot has version {version}, which needs a newer knockon")
        return msgspec.msgpack.decode(saved, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"live scoring's snapshot is damaged: {error}") from error
