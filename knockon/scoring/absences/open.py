"""The absences that are open. Each resolves when what it expected comes."""

from typing import Literal

from knockon.core.alerts import Absence
from knockon.core.events import Item
from knockon.scoring.update import Update


class Absences:
    def __init__(self) -> None:
        self.open: dict[Item, list[Absence]] = {}
        self.kinds: set[str] = set()  # of events that have ever been absent: a quick first test

    def all(self) -> list[Absence]:
        return [absence for absences in self.open.values() for absence in absences]

    def is_open(self, expected: Item) -> bool:
        return expected in self.open

    def add(self, absence: Absence, update: Update) -> None:
        self.open.setdefault(absence.expected, []).append(absence)
        self.kinds.add(absence.expected.event)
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

    def came(self, expected: Item, time: float, update: Update) -> None:
        for absence in self.open.pop(expected, ()):
            absence.resolved_at = max(time, absence.time)
            update.resolved.append(absence)

    def resolve(self, absence: Absence, now: float, update: Update) -> None:
        others = self.open[absence.expected]
        others.remove(absence)
        if not others:
            del self.open[absence.expected]
        absence.resolved_at = now
        update.resolved.append(absence)
