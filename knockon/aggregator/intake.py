"""Checks events and samples, drops repeats, and appends the rest to the journal."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import structs

from knockon.aggregator.journal import Journal
from knockon.core import wire
from knockon.core.errors import InputError
from knockon.core.events import Event, Sample
from knockon.core.labels import check_labels
from knockon.core.names import MAX_NAME_LENGTH, attribute_name, check_event_name


class Journaled(NamedTuple):
    events: int
    samples: int
    repeats: int
    refusals: dict[str, list[str]]  # by host


def accept_parcels(journal: Journal, parcels: dict[str, wire.Parcel]) -> Journaled:
    """Journal agents' parcels, given by the host in their topic. A bad batch is refused alone."""
    events: list[Event] = []
    samples: list[Sample] = []
    refusals: dict[str, list[str]] = {}
    attributes = _Attributes()
    fresh = journal.first_time_batches(parcels)
    repeats = sum(len(parcel.batches) for parcel in parcels.values()) - len(fresh)
    for host, batch in fresh:
        try:
            if batch.table == "events":
                events += _checked([each.on(host) for each in wire.decode_occurrences(batch.body)])
            else:
                readings = wire.decode_readings(batch.body)
                samples += [Sample(each.time, host, attributes(each.values)) for each in readings]
        except InputError as error:
            refusals.setdefault(host, []).append(str(error))
    journal.append("events", events)
    journal.append("samples", samples)
    return Journaled(len(events), len(samples), repeats, refusals)


def accept_submitted(journal: Journal, events: Sequence[Event], samples: Sequence[Sample]) -> Journaled:
    """Journal what came by the API. One bad record refuses them all, since the sender can be told."""
    for event in events:
        check_event_name(event.event)
        _check(event.host, event.time, event.time if event.end is None else event.end)
    for sample in samples:
        _check(sample.host, sample.time, sample.time)
    fresh = journal.first_time_events(events)
    journal.append("events", fresh)
    attributes = _Attributes()
    journal.append("samples", [Sample(each.time, each.host, attributes(each.values)) for each in samples])
    return Journaled(len(fresh), len(samples), len(events) - len(fresh), {})


def _checked(events: list[Event]) -> list[Event]:
    """An agent's events, whose names and times their decoder has checked already."""
    for index, event in enumerate(events):
        if event.end is not None and event.end < event.time:
            raise InputError("an event ends before it starts")
        if event.labels:
            check_labels(event.labels)
        if event.annotations:
            check_labels(event.annotations, "annotations")
        if event.onset is not None and event.onset > event.time:  # The clock was put back during a hold.
            events[index] = structs.replace(event, onset=None)
    return events


class _Attributes:
    """Keeps finite values, under plain names. Nearly every sample is like that already."""

    def __init__(self) -> None:
        self._plain: set[str] = set()

    def __call__(self, values: dict[str, float]) -> dict[str, float]:
        if not (self._plain.issuperset(values) and math.isfinite(sum(values.values()))):
            values = {
                attribute_name(name[:MAX_NAME_LENGTH]): value
                for name, value in values.items()
                if math.isfinite(value)
            }
            self._plain.update(values)
        return values


def _check(host: str, start: float, end: float) -> None:
    if not 0 < len(host) <= MAX_NAME_LENGTH:
        raise InputError(f"a host's name has 1 to {MAX_NAME_LENGTH} characters, and {host[:40]!r} does not")
    if not 0 <= start <= end <= wire.LAST_TIME:
        raise InputError(
            f"on {host[:40]!r}: times lie between 1970 and 2100, and an end is not before its start"
        )
