"""The scorer's state as bytes, so that a restart neither loses nor repeats an alert."""

from typing import TYPE_CHECKING, TypeVar

import msgspec
from msgspec import Struct

from knockon.core.alerts import Absence, Incident
from knockon.core.errors import InputError
from knockon.core.events import Event, Severity
from knockon.scoring.absences.liveness import FleetState
from knockon.scoring.absences.schedules import Job
from knockon.scoring.incidents.backlog import Parked
from knockon.scoring.incidents.lifecycle import Occurrence, occurrence
from knockon.scoring.incidents.seen import Seen
from knockon.scoring.predictions.recent_starts import Expectation
from knockon.scoring.predictions.records import Record
from knockon.scoring.update import Update

if TYPE_CHECKING:
    from knockon.scoring.scorer import LiveScorer

SNAPSHOT_VERSION = 1

T = TypeVar("T")


class _Versioned(Struct):
    version: int


class _Snapshot(_Versioned):
    incidents: list[Incident]
    past: list[Event]  # recent starts whose incident has resolved; a copy of one must not open another
    expectations: list[Expectation]
    absences: list[Absence]
    records: dict[str, Record]
    severities: dict[str, Severity]
    jobs: list[Job]
    parked: list[Parked]
    ended: list[Occurrence]
    fleet: FleetState


def decode_snapshot(saved: bytes, shape: type[T]) -> T:
    try:
        if (version := msgspec.msgpack.decode(saved, type=_Versioned).version) > SNAPSHOT_VERSION:
            raise InputError(f"live scoring's snapshot has version {version}, which needs a newer knockon")
        return msgspec.msgpack.decode(saved, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"live scoring's snapshot is damaged: {error}") from error


def take(scorer: "LiveScorer") -> bytes:
    tracks, since = scorer.tracks, scorer.grouping.latest - scorer.rulebook.window_s
    recent = (seen for track in tracks if track.last >= since for seen in track.recent)
    state = _Snapshot(
        version=SNAPSHOT_VERSION,
        incidents=list(scorer.incidents),
        past=[seen.event for seen in recent if seen.time >= since and seen.incident.resolved_at is not None],
        expectations=[each for track in tracks for each in track.expected or ()],
        absences=scorer.absences.all(),
        records=scorer.rulebook.records,
        severities=scorer.warnings.severities,
        jobs=list(scorer.schedules.jobs.values()),
        parked=list(scorer.backlog.parked.values()),
        ended=list(scorer.backlog.ended),
        fleet=scorer.fleet.state,
    )
    return msgspec.msgpack.encode(state)


def restore(scorer: "LiveScorer", saved: bytes) -> dict[str, Record]:
    """Fill a new scorer, and return the records, which wait for their rules."""
    state = decode_snapshot(saved, _Snapshot)
    starts = [Seen(event.time, event, incident) for incident in state.incidents for event in incident.events]
    for seen in starts:
        if seen.event.lasting and seen.event.end is None:
            scorer.incidents.active[occurrence(seen.event)] = seen
    for event in state.past:
        starts.append(
            Seen(event.time, event, Incident(event, [], "info", event.time, resolved_at=event.time))
        )
    for seen in sorted(starts, key=lambda seen: seen.time):
        scorer.tracks.remember(scorer.tracks.of(seen.event.host, seen.event.event), seen)
        scorer.grouping.latest = seen.time
    for incident in state.incidents:
        scorer.incidents.watch(incident)
    for expectation in state.expectations:
        expected = expectation.warning.expected
        scorer.warnings.follow_up(scorer.tracks.of(expected.host or "", expected.event), expectation)
    for absence in state.absences:
        scorer.absences.add(absence, Update())
    for job in state.jobs:
        scorer.schedules.resume(job)
    scorer.warnings.severities = state.severities
    scorer.backlog.parked = {occurrence(parked.event): parked for parked in state.parked}
    scorer.backlog.ended = dict.fromkeys(state.ended)
    scorer.fleet.state = state.fleet
    return state.records
