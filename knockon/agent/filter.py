"""The local filter holds rare `info` events, which no miner would use, and sends them once that changes."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Sequence

from knockon.agent.settings import FilterSettings
from knockon.core.globs import glob_matcher
from knockon.core.wire import (
    LAST_TIME,
    MAX_FILTERED_ITEMS,
    Held,
    Holdings,
    Occurrence,
    decode_occurrences,
    encode,
)

MAX_HELD_RECORDS = 200  # of one item


def active_slots(history: Iterable[Occurrence], settings: FilterSettings) -> list[int]:
    """The slots in which the events were active, in order. One event counts for `min_count` at most."""
    slots: set[int] = set()
    for each in history:
        first, last = int(each.time // settings.slot), int((each.end or each.time) // settings.slot)
        slots.update(range(first, min(last + 1, first + settings.min_count)))
    return sorted(slots)


def is_worth_sending(history: Sequence[Occurrence], settings: FilterSettings) -> bool:
    """Whether a kind with this history is frequent or severe enough to pass."""
    if len(history) > MAX_HELD_RECORDS or any(each.severity != "info" for each in history):
        return True
    if not all(0 <= each.time <= (each.end or each.time) <= LAST_TIME for each in history):
        return True  # From a broken clock. The admin node refuses it; held, it could not be read back.
    slots = active_slots(history, settings)
    runs = zip(slots, slots[settings.min_count - 1 :], strict=False)
    return any((last - first) * settings.slot <= settings.horizon for first, last in runs)


class Filter:
    """The held events live in the spool's database. The caller holds the transactions.

    An item passes for good, and is never forgotten: once too many are tracked, new ones pass untracked.
    So nothing is ever held of an item that the store has seen.
    """

    def __init__(self, db: sqlite3.Connection, settings: FilterSettings) -> None:
        self._db = db
        self._settings = settings
        self._holdings: Holdings | None = None

    def admit(self, events: Sequence[Occurrence], wanted: tuple[str, ...] = ()) -> list[Occurrence]:
        """What to send now: the history of items that have just passed, then the events not held.

        `wanted` has the globs of the kinds that always pass.
        """
        is_wanted = glob_matcher(wanted)
        by_name = defaultdict(list)
        for each in events:
            by_name[each.event].append(each)
        released: list[Occurrence] = []
        holding = set()
        for name, group in by_name.items():
            if (history := self._history(name)) is None:
                continue
            if is_wanted(name) or is_worth_sending(history + group, self._settings):
                released += history
                self._write(name, None)
            else:
                holding.add(name)
                self._write(name, history + group)
        return released + [each for each in events if each.event not in holding]

    def release(self, names: Iterable[str]) -> list[Occurrence]:
        """Let these items pass from now on, and return what was held of them."""
        released = []
        for name in names:
            if (history := self._history(name)) is not None:
                released += history
                self._write(name, None)
        return released

    def reconsider(self) -> list[Occurrence]:
        """Release what the present settings would not have held."""
        held = self._held().items()
        return self.release([name for name, history in held if is_worth_sending(history, self._settings)])

    def holdings(self) -> Holdings:
        """A summary of what is held, for heartbeats."""
        if self._holdings is None:
            items = tuple(self._summary(name, history) for name, history in self._held().items())
            settings = self._settings
            self._holdings = Holdings(
                settings.min_count, float(settings.slot), float(settings.horizon), items
            )
        return self._holdings

    def _summary(self, name: str, history: list[Occurrence]) -> Held:
        count, starts = len({each.on("").key for each in history}), [each.time for each in history]
        return Held(name, count, len(active_slots(history, self._settings)), min(starts), max(starts))

    def _held(self) -> dict[str, list[Occurrence]]:
        rows = self._db.execute("SELECT event, held FROM items WHERE held IS NOT NULL")
        return {name: decode_occurrences(held) for name, held in rows}

    def _history(self, name: str) -> list[Occurrence] | None:
        """None for an item that passes."""
        if row := self._db.execute("SELECT held FROM items WHERE event = ?", (name,)).fetchone():
            return None if row[0] is None else decode_occurrences(row[0])
        tracked = self._db.execute("SELECT max(rowid) FROM items").fetchone()[0] or 0
        return [] if tracked < MAX_FILTERED_ITEMS else None

    def _write(self, name: str, held: list[Occurrence] | None) -> None:
        self._holdings = None
        self._db.execute(
            "INSERT INTO items VALUES (?, ?) ON CONFLICT DO UPDATE SET held = excluded.held",
            (name, None if held is None else encode(held)),
        )
