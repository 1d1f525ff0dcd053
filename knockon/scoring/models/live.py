"""The models at work on the stream. Nothing here loads the PMML compiler until there is a model."""

from collections import OrderedDict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import msgspec

from knockon.core.events import Event, EventKey, Sample
from knockon.scoring.models.bindings import Window, ended
from knockon.scoring.snapshot import SNAPSHOT_VERSION, decode_snapshot

if TYPE_CHECKING:
    from knockon.scoring.models.bound import BoundModel

_STARTS_REMEMBERED = 100_000


class _SavedModels(msgspec.Struct):
    version: int
    active: dict[str, list[Event]]  # by model
    windows: dict[str, list[Window]] = {}  # of the hosts of those events, which would end without them


class LiveModels:
    def __init__(self) -> None:
        self.bound: dict[str, BoundModel] = {}
        self._restored: dict[str, list[Event]] = {}
        self._windows: dict[str, list[Window]] = {}
        self._seen: OrderedDict[EventKey, None] = OrderedDict()

    def put(self, model: "BoundModel", now: float) -> list[Event]:
        """Add a model, or replace its namesake with no gap. Returns the ends of what it cannot keep."""
        name = model.binding.name
        if earlier := self.bound.get(name):
            model.features.inherit(earlier.features)
        model.features.restore(self._windows.pop(name, ()))
        ends = model.carry_on(self._take_active(name), now)
        self.bound[name] = model
        return ends

    def remove(self, name: str, now: float) -> list[Event]:
        return [ended(event, now) for event in self._take_active(name)]

    def score(self, events: Iterable[Event], samples: Sequence[Sample]) -> list[Event]:
        """The starts and ends that these records cause."""
        if not self.bound:
            return []
        records: list[Event | Sample] = [*filter(self._is_new, events), *samples]
        records.sort(key=lambda record: record.time)
        return [
            event
            for model in self.bound.values()
            for record in records
            if model.covers(record.host)
            for event in model.observe(record)
        ]

    def tick(self, now: float) -> list[Event]:
        return [event for model in self.bound.values() for event in model.tick(now)]

    def attributes(self) -> set[str]:
        """Those that some model reads from samples."""
        features = (feature for model in self.bound.values() for feature in model.features.features.values())
        return {feature.source for feature in features if not feature.of_events}

    def forget(self, host: str) -> None:
        for model in self.bound.values():
            model.forget(host)

    def snapshot(self) -> bytes:
        active = {name: list(model.active.values()) for name, model in self.bound.items()}
        windows = {name: model.features.windows(model.active) for name, model in self.bound.items()}
        return msgspec.msgpack.encode(
            _SavedModels(SNAPSHOT_VERSION, self._restored | active, self._windows | windows)
        )

    def restore(self, saved: bytes) -> None:
        """Call before `put`: each model then goes on with the events that were active."""
        snapshot = decode_snapshot(saved, _SavedModels)
        self._restored, self._windows = snapshot.active, snapshot.windows

    def names(self) -> set[str]:
        """The models at work, and those whose restored events still wait for `put` or `remove`."""
        return {*self.bound, *self._restored}

    def _take_active(self, name: str) -> list[Event]:
        earlier = self.bound.pop(name, None)
        self._windows.pop(name, None)
        return list(earlier.active.values()) if earlier else self._restored.pop(name, [])

    def _is_new(self, event: Event) -> bool:
        """An event counts once, whether it comes as a start, an end, or both."""
        if (key := event.key) in self._seen:
            return False
        self._seen[key] = None
        if len(self._seen) > _STARTS_REMEMBERED:
            self._seen.popitem(last=False)
        return True
