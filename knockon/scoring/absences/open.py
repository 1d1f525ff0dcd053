"""The absences that are open. Each resolves when what it expected comes."""

from typing import Literal

from knockon.core.alerts import Absence
from knockon.core.events import Event, Item, Severity
from knockon.core.globs import glob_matcher
from knockon.scoring.update import Update


class Absences:
    def __init__(self, expected: tuple[str, ...] = ()) -> None:
        """`expected` are globs of the kinds that can be missed although they are not `info`."""
        self._is_expected = glob_matcher(expected)
        self.open: dict[Item, list[Absence]] = {}
        self._by_name: dict[tuple[str | None, str], set[Item]] = {}  # the keys of `open`, by host and kind

    def all(self) -> list[Absence]:
        return [absence for absences in self.open.values() for absence in absences]

    def can_be_missed(self, kind: str, severity: Severity | None) -> bool:
        """Only what is meant to happen can be missed. The miner states a severity; a person may not."""
        return severity in ("info", None) or self._is_expected(kind)

    def is_open(self, host: str, kind: str) -> bool:
        return (host, kind) in self._by_name

    def add(self, absence: Absence, update: Update) -> None:
        self.open.setdefault(absence.expected, []).append(absence)
        self._by_name.setdefault((absence.expected.host, absence.expected.event), set()).add(absence.expected)
        update.raised.append(absence)

    def raise_once(
        self,
        expected: Item,
        reason: Literal["schedule", "host", "site"],
        summary: str,
        time: float,
        update: Update,
    ) -> None:
        if not any(absence.reason == reason for absence in self.open.get(expected, ())):
            self.add(Absence(time, expected, reason, summary), update)

    def observe(self, event: Event, update: Update) -> None:
        """Resolve the absences of this event."""
        for host in (event.host, None):
            for expected in list(self._by_name.get((host, event.event), ())):
                if expected.labels.items() <= event.labels.items():
                    self.came(expected, event.time, update)

    def came(self, expected: Item, time: float, update: Update) -> None:
        for absence in list(self.open.get(expected, ())):
            self.resolve(absence, max(time, absence.time), update)

    def resolve(self, absence: Absence, now: float, update: Update) -> None:
        expected, name = absence.expected, (absence.expected.host, absence.expected.event)
        self.open[expected].remove(absence)
        if not self.open[expected]:
            del self.open[expected]
            self._by_name[name].remove(expected)
            if not self._by_name[name]:
                del self._by_name[name]
        absence.resolved_at = now
        update.resolved.append(absence)
