"""The notifier's stored state: threads, the messages that wait or have gone, and silences."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct
from sqlalchemy import ColumnElement, bindparam, exists, func, select

from knockon.core.times import DAY_S
from knockon.database import Database
from knockon.notify.notices import Message, Step
from knockon.notify.receiver_threads import CAP_PERIOD_S, Threads
from knockon.notify.receivers.base import Receiver
from knockon.notify.settings import NotifySettings
from knockon.notify.silences import Silence
from knockon.notify.tables import MESSAGES, RECEIVERS, SILENCES, THREADS
from knockon.notify.thread import Thread

KEEP_THREADS_S = 7 * DAY_S
KEEP_DELIVERIES_S = 90 * DAY_S

DeliveryState = Literal["waiting", "delivered", "failed"]

_message, _thread, _earlier = MESSAGES.c, THREADS.c, MESSAGES.alias().c
_NEXT_MESSAGE = (
    select(
        _message.body,
        _message.attempts,
        select(_thread.handle)
        .where(_thread.receiver == _message.receiver, _thread.alert == _message.alert)
        .scalar_subquery(),
        _message.next_try,
    )
    .where(
        _message.receiver == bindparam("name"),
        _message.finished.is_(None),
        ~exists().where(
            _earlier.alert == _message.alert,
            _earlier.receiver == _message.receiver,
            _earlier.recipients == _message.recipients,
            _earlier.finished.is_(None),
            _earlier.number < _message.number,
        ),
    )
    .order_by(_message.next_try, _message.number)
    .limit(1)
)
_UPDATE_MESSAGE = MESSAGES.update().where(_message.id == bindparam("message"))
_UPDATE_RECEIVER = RECEIVERS.update().where(RECEIVERS.c.name == bindparam("receiver"))
_UPDATE_THREAD = THREADS.update().where(
    _thread.receiver == bindparam("name"),
    _thread.alert == select(_message.alert).where(_message.id == bindparam("message")).scalar_subquery(),
)


class Delivery(Struct, frozen=True):
    id: str
    receiver: str
    alert: str
    title: str
    state: DeliveryState
    created: float
    attempts: int
    finished: float | None
    error: str | None
    step: Step


class ReceiverStatus(Struct, frozen=True):
    name: str
    type: str
    waiting: int
    delivered: int
    failed: int
    last_delivery: float | None
    last_error: str | None  # None once a delivery has worked again
    stopped: bool  # it asked to be sent nothing more


class Waiting(NamedTuple):
    message: Message
    attempts: int
    handle: str | None
    next_try: float


class DeliveryAttempt(NamedTuple):
    """How a try to deliver a message ended."""

    state: DeliveryState
    time: float
    number: int  # of this try
    error: str | None = None
    next_try: float | None = None
    handle: str | None = None
    rest: Message | None = None  # for the recipients who have yet to get it


class Outbox:
    """Every method may raise DatabaseError. A write may be tried again, whether or not it was stored."""

    def __init__(self, database: Database) -> None:
        self._db = database
        self.require_active = database.require_active
        self._queue = database.insert(MESSAGES).on_conflict_do_nothing(index_elements=["id"])

    def load_threads(self, receiver: Receiver, settings: NotifySettings, now: float) -> Threads:
        rows = self._db.execute(THREADS.select().where(_thread.receiver == receiver.name)).all()
        recent = (row for row in rows if row.started is not None and row.started > now - CAP_PERIOD_S)
        return Threads(
            receiver,
            settings,
            (msgspec.json.decode(row.body, type=Thread) for row in rows if row.closed is None),
            {row.alert: (row.closed, row.reopened) for row in rows if row.closed is not None},
            sorted((row.lane, row.started) for row in recent),
        )

    def load_status(self, receiver: Receiver) -> ReceiverStatus:
        """Also forgets the handles of a receiver that has kept its name and changed its type."""
        name, table = receiver.name, RECEIVERS
        waiting = select(func.count()).where(_message.receiver == name, _message.finished.is_(None))
        with self._db.transaction():
            self._db.execute(self._db.insert(table).on_conflict_do_nothing(), {"name": name})
            row = self._db.execute(table.select().where(table.c.name == name)).one()
            if row.type not in (None, receiver.kind):
                self._db.execute(THREADS.update().where(_thread.receiver == name), {"handle": None})
            self._db.execute(_UPDATE_RECEIVER, {"receiver": name, "type": receiver.kind})
            counts = self._db.execute(waiting).scalar_one(), row.delivered, row.failed
        stopped = row.stopped == receiver.fingerprint
        return ReceiverStatus(name, receiver.kind, *counts, row.last_delivery, row.last_error, stopped)

    def save_threads(self, all_threads: Sequence[Threads]) -> None:
        """Store changed threads and their new messages together."""
        changed = [
            _thread_row(each.receiver.name, thread)
            for each in all_threads
            for thread in each.changed.values()
        ]
        queued = [
            _message_row(each.receiver.name, message) for each in all_threads for message in each.queued
        ]
        with self._db.transaction():
            self._db.upsert(THREADS, changed)
            if queued:
                self._db.execute(self._queue, queued)
            for threads in all_threads:
                for old, new in threads.moved:
                    self._move(threads.receiver.name, old, new)
                for old, new in threads.joined:
                    self._join(threads.receiver, old, new)

    def handles(self, receiver: str) -> dict[str, str]:
        """What the receiver gave back for each thread that is open, by alert."""
        query = select(_thread.alert, _thread.handle).where(
            _thread.receiver == receiver, _thread.closed.is_(None), _thread.handle.is_not(None)
        )
        return {row.alert: row.handle for row in self._db.execute(query)}

    def next_message(self, receiver: str) -> Waiting | None:
        """Of the messages that are first in their thread, the one to try soonest."""
        row = self._db.execute(_NEXT_MESSAGE, {"name": receiver}).first()
        return Waiting(msgspec.json.decode(row.body, type=Message), *row[1:]) if row else None

    def save_attempt(
        self, message: Message, attempt: DeliveryAttempt, receiver: Receiver, status: ReceiverStatus
    ) -> None:
        values = {
            "message": message.id,
            "state": attempt.state,
            "attempts": attempt.number,
            "error": attempt.error,
        }
        waits = attempt.state == "waiting"
        outcome = {"next_try": attempt.next_try} if waits else {"finished": attempt.time, "body": None}
        with self._db.transaction():
            if message.notice.kind == "test":  # It did not wait in the queue.
                self._db.execute(self._queue, _message_row(receiver.name, message))
            self._db.execute(_UPDATE_MESSAGE, values | outcome)
            if attempt.handle is not None and not message.recipients:
                thread = {"name": receiver.name, "message": message.id, "handle": attempt.handle}
                self._db.execute(_UPDATE_THREAD, thread)
            if attempt.rest:
                later = {"next_try": attempt.next_try, "attempts": attempt.number, "error": attempt.error}
                self._db.execute(self._queue, _message_row(receiver.name, attempt.rest) | later)
            self.save_status(receiver, status)

    def save_status(self, receiver: Receiver, status: ReceiverStatus) -> None:
        kept = {
            name: getattr(status, name) for name in ("delivered", "failed", "last_delivery", "last_error")
        }
        stopped = receiver.fingerprint if status.stopped else None
        self._db.execute(_UPDATE_RECEIVER, {"receiver": receiver.name, "stopped": stopped, **kept})

    def deliveries(
        self, limit: int = 100, offset: int = 0, receiver: str | None = None, alert: str | None = None
    ) -> list[Delivery]:
        """Newest first."""
        query = select(*(_message[name] for name in Delivery.__struct_fields__)).where(*_of(receiver, alert))
        rows = self._db.execute(query.order_by(_message.number.desc()).limit(limit).offset(offset))
        return [Delivery(*row) for row in rows]

    def delivery_count(self, receiver: str | None = None, alert: str | None = None) -> int:
        query = select(func.count()).select_from(MESSAGES).where(*_of(receiver, alert))
        return int(self._db.execute(query).scalar_one())

    def load_silences(self) -> list[Silence]:
        bodies = self._db.execute(select(SILENCES.c.body)).scalars()
        return [msgspec.json.decode(body, type=Silence) for body in bodies]

    def save_silence(self, silence: Silence) -> None:
        row = {"id": silence.id, "until": silence.until, "body": msgspec.json.encode(silence)}
        self._db.upsert(SILENCES, row)

    def delete_silences(self, silence_ids: Sequence[str]) -> None:
        self._db.execute(SILENCES.delete().where(self._db.among(SILENCES.c.id, silence_ids)))

    def trim(self, now: float, open_alerts: Sequence[str]) -> None:
        """Delete old deliveries and threads. An open alert's closed thread stays, or it would page again."""
        old = _thread.closed < now - KEEP_THREADS_S, ~self._db.among(_thread.alert, open_alerts)
        self._db.execute(THREADS.delete().where(*old))
        self._db.execute(MESSAGES.delete().where(_message.finished < now - KEEP_DELIVERIES_S))

    def _move(self, receiver: str, old: str, new: str) -> None:
        """Give a thread's handle and waiting messages to another alert."""
        self._set_handle(receiver, new, self._handle(receiver, old))
        waiting = MESSAGES.update().filter_by(receiver=receiver, alert=old, finished=None)
        self._db.execute(waiting.values(alert=new))

    def _join(self, receiver: Receiver, old: str, new: str) -> None:
        merged, survivor = self._handle(receiver.name, old), self._handle(receiver.name, new)
        if merged and survivor:
            for alert, handle in zip((old, new), receiver.hand_over(merged, survivor), strict=True):
                self._set_handle(receiver.name, alert, handle)

    def _handle(self, receiver: str, alert: str) -> str | None:
        return self._db.execute(select(_thread.handle).filter_by(receiver=receiver, alert=alert)).scalar()

    def _set_handle(self, receiver: str, alert: str, handle: str | None) -> None:
        self._db.execute(THREADS.update().filter_by(receiver=receiver, alert=alert).values(handle=handle))


def _of(receiver: str | None, alert: str | None) -> list[ColumnElement[bool]]:
    # PostgreSQL refuses a NUL in text, and no name holds one.
    given = {"receiver": receiver, "alert": alert}
    return [_message[name] == value.replace("\0", " ") for name, value in given.items() if value is not None]


def _thread_row(receiver: str, thread: Thread) -> dict[str, Any]:
    return {
        "receiver": receiver,
        "alert": thread.notice.id,
        "body": msgspec.json.encode(thread) if thread.closed is None else None,
        "started": thread.started,
        "lane": thread.quota,
        "closed": thread.closed,
        "reopened": thread.notice.reopened,
    }


def _message_row(receiver: str, message: Message) -> dict[str, Any]:
    return {
        "id": message.id,
        "receiver": receiver,
        "alert": message.notice.id,
        "body": msgspec.json.encode(message),
        "next_try": message.created,
        "step": message.step,
        "title": message.headline,
        "created": message.created,
        "recipients": ", ".join(message.recipients),
    }
