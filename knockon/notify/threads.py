"""What one receiver is told, and when. Plain decisions that are given the time.

An alert is one thread: opened, perhaps updated and acknowledged, then resolved. A thread holds the latest
notice and the last one told, so hearing of the same alert again, as after a restart, tells nothing twice.
"""

from msgspec.structs import replace

from knockon.core.alerts import Alert, stable_id
from knockon.core.events import SEVERITIES, Item
from knockon.notify.notices import Message, Notice, Step, summary_of
from knockon.notify.outbox import Outbox, Thread
from knockon.notify.receivers import Receiver
from knockon.notify.routing import Silences
from knockon.notify.settings import NotifySettings

CAP_PERIOD_S = 600
SUMMARY_EVERY_S = 60
MAX_IN_SUMMARY = 1000
"""More than this make several summaries."""

_RECHECK_S = 5


class Threads:
    def __init__(self, receiver: Receiver, settings: NotifySettings, outbox: Outbox) -> None:
        self.receiver = receiver
        self._name = receiver.name
        self._routes = settings.routes_to(receiver)
        self._settings = settings
        self._outbox = outbox

    def routed(self, alert: Alert) -> set[Item]:
        return {item for route in self._routes for item in route.items_of(alert)}

    def hear(self, notice: Notice, items: list[Item], now: float) -> None:
        """Take in how an alert stands now."""
        thread = self._outbox.thread(self._name, notice.id) or Thread(notice, items)
        if thread.notice.state == "resolved" and (thread.due or thread.closed):
            return
        in_hand = thread.notice.state == "acknowledged"
        if notice.size >= thread.notice.size:
            thread.notice, thread.items = notice, items
        elif notice.state == "resolved":  # A scorer that restarted may know less than was told.
            thread.notice = replace(thread.notice, state="resolved")
        if thread.folded_into:
            self._hear_folded(thread, thread.folded_into, now)
            return
        if thread.told is None and notice.state == "resolved" and (in_hand or not _is_owed(thread, now)):
            thread.due, thread.closed = None, now
        elif (due := self._next_word(thread, now)) is not None:
            thread.due = min(due, thread.due or due)
        self._outbox.save(self._name, thread)

    def close_all_but(self, open_ids: set[str], now: float) -> None:
        for thread in self._outbox.open_threads(self._name):
            if thread.notice.id not in open_ids and thread.lane != "summary":
                self.hear(replace(thread.notice, state="resolved"), thread.items, now)

    def release(self, now: float) -> None:
        """Queue the messages that are due."""
        if not (due := self._outbox.due_threads(self._name, now)):
            return
        silences = Silences(self._outbox.silences(now))
        lanes: dict[str, list[Thread]] = {"alert": [], "warning": []}
        with self._outbox.transaction():
            for thread in due:
                state, thread.due = thread.notice.state, None
                of_a_site = thread.notice.details.get("reason") == "site"
                hushed = silences.until(thread.notice.id, thread.items, of_a_site)
                if thread.told and (state != "open" or not hushed):
                    self._follow_up(thread, thread.told, now)
                elif hushed and state == "resolved":
                    thread.closed = now
                elif hushed:
                    thread.due = hushed
                elif state != "acknowledged":
                    lanes[thread.lane].append(thread)
            may_summarise = not self._outbox.started_since(self._name, "summary", now - SUMMARY_EVERY_S)
            for lane, fresh in lanes.items():
                if fresh:
                    self._start(lane, fresh, may_summarise, now)
            for thread in due:
                self._outbox.save(self._name, thread)

    def look_again(self, now: float) -> None:
        """A silence was lifted, so what it held back may be due."""
        for thread in self._outbox.open_threads(self._name):
            if thread.due and (due := self._next_word(thread, now)) is not None:
                thread.due = min(due, thread.due)
                self._outbox.save(self._name, thread)

    def _next_word(self, thread: Thread, now: float) -> float | None:
        notice, told = thread.notice, thread.told
        if told is None or thread.told_at is None:
            return now if notice.kind == "warning" else now + self._settings.group_wait
        worse = SEVERITIES.index(notice.severity) > SEVERITIES.index(told.severity)
        if worse or notice.state not in ("open", told.state):
            return now
        if notice.title != told.title:
            return max(now + self._settings.group_wait, thread.told_at + self._settings.update_every)
        return None

    def _start(self, lane: str, fresh: list[Thread], may_summarise: bool, now: float) -> None:
        """Open as many threads as the rate cap allows, and summarise the rest."""
        room = max(
            self.receiver.rate_cap - self._outbox.started_since(self._name, lane, now - CAP_PERIOD_S), 0
        )
        fresh.sort(key=lambda thread: -SEVERITIES.index(thread.notice.severity))
        for thread in fresh[:room]:
            self._open(thread, now)
        if not may_summarise:
            for thread in fresh[room:]:
                thread.due, thread.capped = now + _RECHECK_S, True
            return
        for first in range(room, len(fresh), MAX_IN_SUMMARY):
            self._summarise(fresh[first : first + MAX_IN_SUMMARY], now)

    def _summarise(self, members: list[Thread], now: float) -> None:
        notice = summary_of([thread.notice for thread in members], now, self._settings.dashboard_url)
        for thread in members:
            thread.folded_into = notice.id
            thread.closed = now if thread.notice.state == "resolved" else None
        if all(thread.closed for thread in members):
            notice = replace(notice, state="resolved")
        summary = Thread(notice, [])
        self._open(summary, now)
        self._outbox.save(self._name, summary)

    def _hear_folded(self, thread: Thread, summary_id: str, now: float) -> None:
        thread.closed = now if thread.notice.state == "resolved" else None
        self._outbox.save(self._name, thread)
        over = thread.closed and not self._outbox.has_open_members(self._name, summary_id)
        if over and (summary := self._outbox.thread(self._name, summary_id)):
            self.hear(replace(summary.notice, state="resolved"), [], now)

    def _open(self, thread: Thread, now: float) -> None:
        thread.started = now
        opening = replace(thread.notice, state="open")
        self._tell(thread, "opened", opening, now)
        self._follow_up(thread, opening, now)

    def _follow_up(self, thread: Thread, told: Notice, now: float) -> None:
        notice = thread.notice
        if notice.state == "resolved":
            thread.closed = now
            if notice.kind != "warning" or self.receiver.needs_outcomes:
                self._tell(thread, "resolved", notice, now)
        elif notice.state == "acknowledged" and told.state == "open":
            self._tell(thread, "acknowledged", notice, now)
        elif (notice.title, notice.severity) != (told.title, told.severity):
            self._tell(thread, "updated", notice, now)

    def _tell(self, thread: Thread, step: Step, notice: Notice, now: float) -> None:
        thread.told, thread.told_at = replace(notice, lines=[], details={}), now
        thread.steps += 1
        message_id = f"msg_{stable_id(self._name, notice.id, thread.steps)}"
        self._outbox.queue(self._name, Message(message_id, step, now, notice))


def _is_owed(thread: Thread, now: float) -> bool:
    """Whether an alert that was over before its first notice must still be told.

    An incident happened, however briefly. A warning or an absence that was settled in time is no news,
    but one that was already due, and waited only for the rate cap or a restart, is not dropped.
    """
    overdue = thread.capped or (thread.due is not None and thread.due <= now)
    return (thread.notice.kind == "incident" or overdue) and not thread.notice.superseded
