"""Threads no longer list their items, and deliveries can be listed without their bodies."""

import json
from collections.abc import Iterable
from typing import Any

from alembic import op
from sqlalchemy import Column, Double, Integer, Text, text

from knockon.core.globs import matches_any

revision, down_revision = "2", None


def upgrade() -> None:
    for index in ("threads_due", "threads_started", "threads_open", "messages_of_thread", "messages_next"):
        op.drop_index(index)
    op.create_index("messages_of_alert", "messages", ["alert"])
    waiting = text("finished IS NULL")
    op.create_index("messages_next", "messages", ["receiver", "next_try", "number"], sqlite_where=waiting)
    op.drop_column("threads", "due")
    op.drop_column("threads", "folded_into")
    op.add_column("threads", Column("reopened", Integer, server_default="0"))
    op.add_column("receivers", Column("type", Text))
    op.add_column("messages", Column("step", Text))
    op.add_column("messages", Column("title", Text))
    op.add_column("messages", Column("created", Double))
    op.add_column("messages", Column("recipients", Text, server_default=""))

    _update("messages", "step = ?, title = ?, created = ? WHERE id = ?", map(_message, _rows("messages")))
    _upgrade_threads_and_silences()


def _message(row: Any) -> tuple[object, ...]:
    message = json.loads(row.body)
    step, notice = message["step"], message["notice"]
    title = f"[{(notice['severity'] if step == 'opened' else step).capitalize()}] {notice['title']}"
    return step, title, message["created"], row.id


def _upgrade_threads_and_silences() -> None:
    silences = [json.loads(row.body) for row in _rows("silences")]
    critical, threads = set(), []
    for row in _rows("threads"):
        thread, handle = _thread(json.loads(row.body), silences), row.handle
        if thread["notice"]["severity"] == "critical":
            critical.add(row.alert)
        if handle and handle.startswith("{"):  # Alertmanager's, which was the labels of one alert
            labels = json.loads(handle)
            handle = json.dumps({"": {"severity": labels["severity"], "labels": labels}})
        threads.append((json.dumps(thread).encode(), thread["closed"], handle, row.receiver, row.alert))
    _update("threads", "body = ?, closed = ?, handle = ? WHERE receiver = ? AND alert = ?", threads)
    # Had its alert been critical, some receiver would have had a thread for it.
    mild = (each | {"severity": "warning"} for each in silences if each["alert"] not in critical)
    changed = ((json.dumps(each).encode(), each["id"]) for each in mild if each["alert"])
    _update("silences", "body = ? WHERE id = ?", changed)


def _rows(name: str) -> Iterable[Any]:
    return op.get_bind().execute(text(f"SELECT * FROM {name}"))


def _update(name: str, change: str, rows: Iterable[tuple[object, ...]]) -> None:
    if values := list(rows):
        op.get_bind().exec_driver_sql(f"UPDATE {name} SET {change}", values)


def _thread(thread: dict[str, Any], silences: list[dict[str, Any]]) -> dict[str, Any]:
    items, notice, told = thread.pop("items"), thread["notice"], thread["told"]
    for each in filter(None, (notice, told)):
        if each["kind"] == "incident":
            each |= {"suspect": each["subject"]["host"], "series": each["size"]}
    if told and told["severity"] == "critical":
        thread["paged_at"] = thread["told_at"]
    elif thread["folded_into"] and notice["severity"] == "critical":
        thread["paged_at"] = notice["time"]
    elif not told and thread["due"] is not None and notice["state"] == "resolved":
        # The scorer will not speak of it again, so what a silence would have held back is settled here.
        in_force = [each for each in silences if each["until"] >= thread["due"]]
        if all(any(_covers(silence, notice["id"], item) for silence in in_force) for item in items):
            thread["closed"] = thread["due"]
    return thread


def _covers(silence: dict[str, Any], alert: str, item: dict[str, Any]) -> bool:
    return (
        silence["alert"] in (None, alert)
        and matches_any(item["host"] or "", silence["hosts"])
        and matches_any(item["event"], silence["events"])
    )
