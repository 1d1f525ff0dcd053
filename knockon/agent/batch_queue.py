"""Numbered batches that wait for the admin node's acknowledgement."""

import secrets
import sqlite3
from collections.abc import Sequence

from knockon.core.wire import Batch, Gap, Occurrence, Reading, Table, encode

TABLES: tuple[Table, ...] = ("events", "samples")
BATCH_BYTES = 128 * 1024
_PARCEL_BATCHES = 2000


class BatchQueue:
    """A queue for each table. The caller holds the transactions."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        # Fresh at each start, so that a spool restored from a backup never reuses a number.
        self.epoch = secrets.randbits(63)
        self.last_seq = max(
            db.execute(f"SELECT max(seq) FROM {table}").fetchone()[0] or 0 for table in TABLES
        )
        self.acknowledged = dict.fromkeys(TABLES, 0)

    def number_after(self, other: "BatchQueue") -> None:
        """Skip past the other queue's numbers, so that numbers tell which batch came first."""
        self.last_seq = max(self.last_seq, other.last_seq)

    def add(self, table: Table, rows: Sequence[Occurrence] | Sequence[Reading]) -> None:
        body = encode(rows)
        if len(body) > BATCH_BYTES and len(rows) > 1:
            self.add(table, rows[: len(rows) // 2])
            self.add(table, rows[len(rows) // 2 :])
        elif rows:
            self.last_seq += 1
            self._db.execute(
                f"INSERT INTO {table} VALUES (?, ?, ?, ?, ?, ?)",
                (self.last_seq, self.epoch, len(rows), rows[0].time, rows[-1].time, body),
            )

    def oldest(self) -> list[Batch]:
        """A parcel's worth. Events go first, so a backlog of samples never delays one."""
        batches: list[Batch] = []
        size = 0
        for table in TABLES:
            query = f"SELECT epoch, seq, body FROM {table} WHERE seq > ? ORDER BY seq"
            for epoch, seq, body in self._db.execute(query, (self.acknowledged[table],)):
                batches.append(Batch(table, epoch, seq, body))
                size += len(body)
                if size >= BATCH_BYTES or len(batches) == _PARCEL_BATCHES:
                    return batches
        return batches

    def acknowledge(self, batches: list[Batch]) -> None:
        """Mark batches as delivered, in memory: the disk may be too full even to delete them."""
        for batch in batches:
            self.acknowledged[batch.table] = max(self.acknowledged[batch.table], batch.seq)

    def delete_acknowledged(self) -> None:
        for table, seq in self.acknowledged.items():
            self._db.execute(f"DELETE FROM {table} WHERE seq <= ?", (seq,))

    def has_events_up_to(self, seq: int) -> bool:
        query = "SELECT 1 FROM events WHERE seq > ? AND seq <= ?"
        return self._db.execute(query, (self.acknowledged["events"], seq)).fetchone() is not None

    def waiting(self) -> Gap | None:
        """The gap that losing this queue would leave."""
        first, last, events, samples = self._db.execute(
            "SELECT min(first), max(last), sum(events), sum(samples) FROM ("
            "SELECT first, last, count AS events, 0 AS samples FROM events UNION ALL "
            "SELECT first, last, 0, count FROM samples)"
        ).fetchone()
        return None if first is None else Gap(first, last, samples, events)

    def waiting_bytes(self) -> int:
        query = "SELECT total(length(body)) FROM {} WHERE seq > ?"
        return int(
            sum(
                self._db.execute(query.format(table), (seq,)).fetchone()[0]
                for table, seq in self.acknowledged.items()
            )
        )
