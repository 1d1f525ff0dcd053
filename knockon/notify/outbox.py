"""The notifier's file: threads, the messages that wait or have gone, and silences."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from knockon.core.database import open_database, transaction
from knockon.core.events import Item
from knockon.notify.notices import Message, Notice
from knockon.notify.routing import Silence

OUTBOX_VERSION = 1
KEEP_S = 7 * 86400

_SCHEMA = [
    """CREATE TABLE threads (receiver TEXT, alert TEXT, body BLOB, due REAL, started REAL, lane TEXT,
       folded_into TEXT, closed REAL, handle TEXT, PRIMARY KEY (receiver, alert))""",
    "CREATE INDEX threads_due ON threads (receiver, due) WHERE due IS NOT NULL",
    "CREATE INDEX threads_started ON threads (receiver, lane, started) WHERE started IS NOT NULL",
    "CREATE INDEX threads_open ON threads (receiver, folded_into) WHERE closed IS NULL",
    "CREATE INDEX threads_closed ON threads (closed) WHERE closed IS NOT NULL",
    """CREATE TABLE messages (number INTEGER PRIMARY KEY, id TEXT UNIQUE, receiver TEXT, alert TEXT,
       body BLOB, state TEXT DEFAULT 'waiting', attempts INTEGER DEFAULT 0, next_try REAL, finished REAL,
       error TEXT)""",
    "CREATE INDEX messages_next ON messages (receiver, next_try) WHERE finished IS NULL",
    "CREATE INDEX messages_of_thread ON messages (receiver, alert) WHERE finished IS NULL",
    "CREATE INDEX messages_finished ON messages (finished) WHERE finished IS NOT NULL",
    """CREATE TABLE receivers (name TEXT PRIMARY KEY, delivered INTEGER DEFAULT 0, failed INTEGER DEFAULT 0,
       last_delivery REAL, last_error TEXT, stopped TEXT)""",
    "CREATE TABLE silences (id TEXT PRIMARY KEY, until REAL, body BLOB)",
]


class Thread(Struct):
    """What one receiver has been told of one alert, and what is still to tell."""

    notice: Notice  # the latest
    items: list[Item]  # those that took a route to this receiver
    due: float | None = None
    told: Notice | None = None
    told_at: float | None = None
    steps: int = 0
    started: float | None = None
    capped: bool = False  # it had to wait for the rate cap
    folded_into: str | None = None  # the summary that stands for it
    closed: float | None = None

    @property
    def lane(self) -> str:
        """Each has a rate cap of its own, so that warnings never crowd out an incident."""
        return self.notice.kind if self.notice.kind in ("warning", "summary") else "alert"


class Delivery(Struct, frozen=True):
    id: str
    receiver: str
    alert: str
    title: str
    state: Literal["waiting", "delivered", "failed"]
    created: float
    attempts: int
    finished: float | None
    error: str | None


class ReceiverStatus(Struct, frozen=True):
    name: str
    type: str
    waiting: int
    delivered: int
    failed: int
    last_delivery: float | None
    last_error: str | None  # None once a delivery has worked again
    stopped: bool  # it asked to be sent nothing more


class Outbox:
    def __init__(self, path: Path | str, receivers: list[str]) -> None:
        self._db = open_database(path, _SCHEMA, OUTBOX_VERSION)
        # A commit then outlives the process at once and a power cut shortly after, and delays no warning.
        self._db.execute("PRAGMA synchronous = NORMAL")
        self._db.executemany("INSERT OR IGNORE INTO receivers (name) VALUES (?)", zip(receivers))

    def close(self) -> None:
        self._db.close()

    def transaction(self) -> AbstractContextManager[None]:
        return transaction(self._db)

    def thread(self, receiver: str, alert: str) -> Thread | None:
        return next(iter(self._threads("receiver = ? AND alert = ?", receiver, alert)), None)

    def due_threads(self, receiver: str, now: float) -> list[Thread]:
        return self._threads("receiver = ? AND due <= ? ORDER BY due, rowid", receiver, now)

    def open_threads(self, receiver: str) -> list[Thread]:
        return self._threads("receiver = ? AND closed IS NULL", receiver)

    def save(self, receiver: str, thread: Thread) -> None:
        columns = (thread.due, thread.started, thread.lane, thread.folded_into, thread.closed)
        self._db.execute(
            """INSERT INTO threads VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, NULL) ON CONFLICT (receiver, alert)
               DO UPDATE SET body = ?3, due = ?4, started = ?5, folded_into = ?7, closed = ?8""",
            (receiver, thread.notice.id, msgspec.json.encode(thread), *columns),
        )

    def started_since(self, receiver: str, lane: str, since: float) -> int:
        query = "SELECT count(*) FROM threads WHERE receiver = ? AND lane = ? AND started > ?"
        return int(self._db.execute(query, (receiver, lane, since)).fetchone()[0])

    def has_open_members(self, receiver: str, summary: str) -> bool:
        query = "SELECT 1 FROM threads WHERE receiver = ? AND folded_into = ? AND closed IS NULL"
        return self._db.execute(query, (receiver, summary)).fetchone() is not None

    def firing(self, receiver: str) -> list[tuple[Notice, str]]:
        """What the receiver has been given and still holds, with the handles that it gave back."""
        query = "SELECT body, handle FROM threads WHERE receiver = ? AND closed IS NULL AND handle NOT NULL"
        rows = self._db.execute(query, (receiver,))
        return [(msgspec.json.decode(body, type=Thread).notice, handle) for body, handle in rows]

    def queue(self, receiver: str, message: Message) -> None:
        self._db.execute(
            "INSERT OR IGNORE INTO messages (id, receiver, alert, body, next_try) VALUES (?, ?, ?, ?, ?)",
            (message.id, receiver, message.notice.id, msgspec.json.encode(message), message.created),
        )

    def next_message(self, receiver: str, now: float) -> tuple[Message, int, str | None] | None:
        """A message that is due and first in its thread, with its attempts so far and the thread's handle."""
        row = self._db.execute(
            """SELECT body, attempts, (SELECT handle FROM threads WHERE receiver = ?1 AND alert = this.alert)
               FROM messages AS this WHERE receiver = ?1 AND finished IS NULL AND next_try <= ?2
               AND NOT EXISTS (SELECT 1 FROM messages WHERE receiver = ?1 AND alert = this.alert
                               AND finished IS NULL AND number < this.number)
               ORDER BY next_try, number LIMIT 1""",
            (receiver, now),
        ).fetchone()
        return (msgspec.json.decode(row[0], type=Message), row[1], row[2]) if row else None

    def note_delivery(self, receiver: str, message: Message, handle: str | None, now: float) -> None:
        with self.transaction():
            self._attempted(message, "delivered", now, now, None)
            self._db.execute("UPDATE receivers SET delivered = delivered + 1 WHERE name = ?", (receiver,))
            self.note_contact(receiver, now, None)
            self._db.execute(
                "UPDATE threads SET handle = ? WHERE receiver = ? AND alert = ?",
                (handle, receiver, message.notice.id),
            )

    def note_failure(
        self, receiver: str, message: Message, error: str, now: float, retry: float | None
    ) -> None:
        with self.transaction():
            self.note_contact(receiver, now, error)
            if retry is None:
                self._attempted(message, "failed", now, now, error)
                self._db.execute("UPDATE receivers SET failed = failed + 1 WHERE name = ?", (receiver,))
            else:
                self._attempted(message, "waiting", retry, None, error)

    def note_contact(self, receiver: str, now: float, error: str | None) -> None:
        self._db.execute(
            """UPDATE receivers SET last_error = ?1, last_delivery = iif(?1 IS NULL, ?2, last_delivery)
               WHERE name = ?3""",
            (error, now, receiver),
        )

    def set_stopped(self, receiver: str, fingerprint: str | None) -> None:
        """A receiver stays stopped only while its settings have this fingerprint."""
        self._db.execute("UPDATE receivers SET stopped = ? WHERE name = ?", (fingerprint, receiver))

    def is_stopped(self, receiver: str, fingerprint: str) -> bool:
        query = "SELECT 1 FROM receivers WHERE name = ? AND stopped = ?"
        return self._db.execute(query, (receiver, fingerprint)).fetchone() is not None

    def status(self, receiver: str, kind: str, fingerprint: str) -> ReceiverStatus:
        waiting, delivered, failed, last_delivery, last_error = self._db.execute(
            """SELECT (SELECT count(*) FROM messages WHERE receiver = name AND finished IS NULL),
               delivered, failed, last_delivery, last_error FROM receivers WHERE name = ?""",
            (receiver,),
        ).fetchone()
        stopped = self.is_stopped(receiver, fingerprint)
        return ReceiverStatus(receiver, kind, waiting, delivered, failed, last_delivery, last_error, stopped)

    def deliveries(self, limit: int, offset: int, receiver: str | None) -> list[Delivery]:
        rows = self._db.execute(
            """SELECT body, receiver, state, attempts, finished, error FROM messages
               WHERE ?1 IS NULL OR receiver = ?1 ORDER BY number DESC LIMIT ?2 OFFSET ?3""",
            (receiver, limit, offset),
        )
        found = []
        for body, name, state, *outcome in rows:
            sent = msgspec.json.decode(body, type=Message)
            found.append(
                Delivery(sent.id, name, sent.notice.id, sent.headline, state, sent.created, *outcome)
            )
        return found

    def delivery_count(self, receiver: str | None) -> int:
        query = "SELECT count(*) FROM messages WHERE ?1 IS NULL OR receiver = ?1"
        return int(self._db.execute(query, (receiver,)).fetchone()[0])

    def silences(self, now: float) -> list[Silence]:
        rows = self._db.execute("SELECT body FROM silences WHERE until > ? ORDER BY until", (now,))
        return [msgspec.json.decode(body, type=Silence) for (body,) in rows]

    def add_silence(self, silence: Silence) -> None:
        row = (silence.id, silence.until, msgspec.json.encode(silence))
        self._db.execute("INSERT INTO silences VALUES (?, ?, ?)", row)

    def remove_silence(self, silence_id: str) -> bool:
        return self._db.execute("DELETE FROM silences WHERE id = ?", (silence_id,)).rowcount > 0

    def trim(self, now: float) -> None:
        with self.transaction():
            self._db.execute("DELETE FROM threads WHERE closed < ?", (now - KEEP_S,))
            self._db.execute("DELETE FROM messages WHERE finished < ?", (now - KEEP_S,))
            self._db.execute("DELETE FROM silences WHERE until < ?", (now,))

    def _threads(self, condition: str, *values: object) -> list[Thread]:
        rows = self._db.execute(f"SELECT body FROM threads WHERE {condition}", values)
        return [msgspec.json.decode(body, type=Thread) for (body,) in rows]

    def _attempted(
        self, message: Message, state: str, retry: float, end: float | None, error: str | None
    ) -> None:
        self._db.execute(
            """UPDATE messages SET state = ?, attempts = attempts + 1, next_try = ?, finished = ?, error = ?
               WHERE id = ?""",
            (state, retry, end, error, message.id),
        )
