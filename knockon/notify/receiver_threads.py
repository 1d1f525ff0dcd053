"""A receiver's threads: which alert each belongs to, the rate cap, and the summaries that stand for many.

These decisions are given the time, and do no I/O.
"""

import math
from collections import defaultdict, deque
from collections.abc import Container, Iterable
from itertools import groupby

from msgspec.structs import replace

from knockon.core.alerts import Alert, Incident
from knockon.core.events import SEVERITIES, Item
from knockon.notify.notices import Message, Notice
from knockon.notify.receivers.base import Receiver
from knockon.notify.settings import NotifySettings
from knockon.notify.shares import OVER_AFTER_S, ReceiverShare, ThreadHistory
from knockon.notify.thread import Thread
from knockon.notify.wording.alerts import summary_of

CAP_PERIOD_S = 600
SUMMARY_EVERY_S = 60
MAX_IN_SUMMARY = 1000
"""More than this make several summaries."""

_REFUSED_REPEAT_S = 300
_NO_HISTORY = ThreadHistory()


class Threads:
    """A receiver's threads. The outbox has yet to store `changed`, `queued`, `moved` and `joined`."""

    def __init__(
        self,
        receiver: Receiver,
        settings: NotifySettings,
        open_threads: Iterable[Thread],
        closed: dict[str, tuple[float, int]],
        starts: Iterable[tuple[str, float]],
    ) -> None:
        self.receiver, self.settings = receiver, settings
        self.open = {thread.notice.id: thread for thread in open_threads}
        self.changed: dict[str, Thread] = {}
        self.queued: list[Message] = []
        self.moved: list[tuple[str, str]] = []  # from one incident's id to another's
        self.joined: list[tuple[str, str]] = []  # likewise, where both had been told
        self._closed = closed  # by alert: when, and how often it had been reopened
        self._starts: dict[str, deque[float]] = defaultdict(deque)  # of recent threads, by quota
        for quota, time in starts:
            self._starts[quota].append(time)
        self._members: dict[str, set[str]] = defaultdict(set)  # the open threads in each summary
        for alert_id, thread in self.open.items():
            if thread.folded_into:
                self._members[thread.folded_into].add(alert_id)

    def hear(self, notice: Notice, share: ReceiverShare, now: float, may_be_stale: bool) -> None:
        """Take in how an alert stands now. A scorer that is catching up may know less than was told."""
        known = self.open.get(notice.id)
        notice = replace(notice, reopened=self._reopenings(notice, known, may_be_stale))
        if notice.reopened < self._first_unresolved(notice.id):
            return
        after = self.history(notice.id).after
        thread = known or Thread(notice, acknowledged_by=notice.acknowledged_by, after=after)
        if may_be_stale and notice.size < thread.notice.size:
            if notice.state == "resolved" and not share.recovered:
                self._resolve(thread, now)
            return
        before = replace(thread) if known else None
        self._schedule(thread, thread.hear(notice, share, self.receiver), share.wait_s, now)
        if thread != before:
            self._keep(thread)

    def carry_over(self, merged_id: str, survivor: Incident, is_behind: bool, now: float) -> None:
        """Go on with a merged incident's thread as the survivor's, if that has none: one page is enough."""
        old, other = self.open.get(merged_id), self.open.get(survivor.id)
        reopened = max(survivor.reopened, self._first_unresolved(survivor.id))
        # While the receiver `is_behind`, the end of the survivor's last thread may need that thread's handle.
        is_taken = (other and (other.told or other.folded_into)) or (
            is_behind and survivor.id in self._closed
        )
        carries = old and old.told and not (is_taken or self.receiver.keeps_threads_apart)
        dealt_with = self.history(merged_id).after
        if old and old.paged_at is not None and not carries:
            dealt_with = max(dealt_with, old.notice.ended or 0)
        # The survivor may have yet to tell of what has only just ended.
        after = max(self.history(survivor.id).after, min(dealt_with, now - OVER_AFTER_S))
        if other:
            self._keep(other := replace(other, after=after))
        if old and carries:
            notice = replace(old.notice, id=survivor.id, reopened=reopened)
            carried = replace(old, notice=notice, opened_for=old.opened_for or merged_id, started=None)
            # Whoever acknowledged the survivor had not seen this one.
            carried.acknowledged_by, carried.after = survivor.acknowledged_by, after
            if other and other.due is not None:  # Nor had anybody seen what the survivor was about to tell.
                carried.acknowledged, carried.due = None, other.due
            self._keep(carried)
            self._keep(replace(old, closed=now))
            self.moved.append((merged_id, survivor.id))
        elif old and old.told and other and other.told:
            self._keep(old)
            other.told = replace(other.told, parts=[])  # They are told again, with what is handed over.
            self.joined.append((merged_id, survivor.id))
        elif not other and after > self.history(survivor.id).after:
            self._keep(Thread(_placeholder(survivor, reopened), closed=after))

    def history(self, alert_id: str) -> ThreadHistory:
        if thread := self.open.get(alert_id):
            return thread.history
        return ThreadHistory(self._closed[alert_id][0]) if alert_id in self._closed else _NO_HISTORY

    def unanswered_since(self, alert: Alert, now: float) -> float:
        """When it was paged for the alert: `now` if it has yet to be, and infinity once it has answered."""
        if not (thread := self.open.get(alert.id)):
            return now if self.receiver.takes_alerts else math.inf
        # Threads hear of a new acknowledgement only after the alert has been shared out.
        by = getattr(alert, "acknowledged_by", None)
        if by is not None and (by != thread.acknowledged_by or thread.acknowledged == "critical"):
            return math.inf
        has_lapsed = thread.told and thread.told.state == "acknowledged"  # It is about to be paged again.
        return now if thread.paged_at is None or has_lapsed else thread.paged_at

    def forget_acknowledger(self, alert_id: str) -> None:
        """So that the same person's acknowledgement counts as a new one."""
        if thread := self.open.get(alert_id):
            thread.acknowledged_by = None

    def repeat_soon(self, alert_id: str, now: float) -> None:
        """The receiver refused a message. Once that is mended, a page must not wait hours for its repeat."""
        if (thread := self.open.get(alert_id)) and now + _REFUSED_REPEAT_S < thread.repeat_at < math.inf:
            thread.repeated_at = now + _REFUSED_REPEAT_S - thread.repeat_s
            self._keep(thread)

    def close_all_but(self, open_ids: Iterable[str], now: float) -> None:
        for alert_id in self.open.keys() - set(open_ids):
            if (thread := self.open.get(alert_id)) and thread.quota != "summary":
                self._resolve(thread, now)

    def due(self, now: float) -> list[str]:
        return [alert_id for alert_id, thread in self.open.items() if thread.is_due(now)]

    def release(self, now: float, alert_ids: Iterable[str]) -> None:
        """Queue the messages that are due in these threads."""
        due = [thread for each in alert_ids if (thread := self.open.get(each)) and thread.is_due(now)]
        if not due:
            return
        quotas: dict[str, list[Thread]] = {"alert": [], "warning": []}
        for thread in due:
            thread.due = None
            if thread.told:
                self.queued += thread.follow_up(self.receiver, now)
            else:
                self._leave_summary(thread, now)
                quotas[thread.quota].append(thread)
        may_summarise = not self._started_since("summary", now - SUMMARY_EVERY_S)
        for quota, fresh in quotas.items():
            if fresh:
                self._start(quota, fresh, may_summarise, now)
        for thread in due:
            self._keep(thread)

    def mark_saved(self) -> None:
        self.changed, self.queued, self.moved, self.joined = {}, [], [], []

    def forget(self, closed_before: float, keep: Container[str]) -> None:
        self._closed = {
            key: each for key, each in self._closed.items() if each[0] >= closed_before or key in keep
        }

    def _first_unresolved(self, alert_id: str) -> int:
        """The least `reopened` that a notice of the alert must have to be news."""
        if thread := self.open.get(alert_id):
            return thread.notice.reopened + (thread.notice.state == "resolved")
        return self._closed[alert_id][1] + 1 if alert_id in self._closed else 0

    def _reopenings(self, notice: Notice, known: Thread | None, may_be_stale: bool) -> int:
        """How often the alert's thread has started again, which may be more often than its incident has.

        The receiver's own part may have recovered and returned. And a crash can take the scorer back to
        before an end that was told, so that what it then holds open is news.
        """
        is_current = not may_be_stale and notice.kind != "warning"
        closed, _ = self._closed.get(notice.id, (math.inf, 0))
        if (is_current and notice.state != "resolved") or (not known and (notice.ended or 0) > closed):
            return max(notice.reopened, self._first_unresolved(notice.id))
        return max(notice.reopened, known.notice.reopened) if known and is_current else notice.reopened

    def _schedule(self, thread: Thread, notice: Notice, wait_s: float, now: float) -> None:
        thread.schedule(notice, wait_s, self.settings.update_every, self.receiver, now)
        if thread.closed is not None:
            self._leave_summary(thread, now)

    def _resolve(self, thread: Thread, now: float) -> None:
        if thread.notice.state != "resolved":
            thread.repeat_s = 0
            self._schedule(thread, replace(thread.notice, state="resolved"), 0, now)
            self._keep(thread)

    def _keep(self, thread: Thread) -> None:
        alert_id = thread.notice.id
        self.changed[alert_id] = self.open[alert_id] = thread
        if thread.closed is not None:
            self._closed[alert_id] = thread.closed, thread.notice.reopened
            del self.open[alert_id]

    def _started_since(self, quota: str, since: float) -> int:
        starts = self._starts[quota]
        while starts and starts[0] <= since:
            starts.popleft()
        return len(starts)

    def _start(self, quota: str, fresh: list[Thread], may_summarise: bool, now: float) -> None:
        """Open as many threads as the rate cap allows, and summarise the rest."""
        room = max(self.receiver.rate_cap - self._started_since(quota, now - CAP_PERIOD_S), 0)
        fresh.sort(key=lambda thread: -SEVERITIES.index(thread.notice.severity))
        for thread in fresh[:room]:
            self._open(thread, now)
        if not may_summarise:
            # All at one time, so that the next summary takes them all.
            due = self._starts["summary"][0] + SUMMARY_EVERY_S
            for thread in fresh[room:]:
                thread.due = min(due, self._starts[quota][0] + CAP_PERIOD_S)
                thread.capped, thread.repeated_at = True, now
            return
        # Each severity apart, or a warning would keep a page open.
        for alike in (list(each) for _, each in groupby(fresh[room:], lambda each: each.notice.severity)):
            for first in range(0, len(alike), MAX_IN_SUMMARY):
                self._summarise(quota, alike[first : first + MAX_IN_SUMMARY], now)

    def _summarise(self, quota: str, members: list[Thread], now: float) -> None:
        notice = summary_of([thread.notice for thread in members], quota, now, self.settings.dashboard_url)
        for thread in members:
            thread.folded_into = notice.id
            thread.note_page(now)
            if thread.notice.state == "resolved":
                thread.close(now)
            else:
                self._members[notice.id].add(thread.notice.id)
        summary = Thread(notice if notice.id in self._members else replace(notice, state="resolved"))
        self._open(summary, now)
        self._keep(summary)

    def _leave_summary(self, thread: Thread, now: float) -> None:
        """A summary resolves when its last member has resolved, or has to be told again."""
        if summary_id := thread.folded_into:
            thread.folded_into = None
            self._members[summary_id].discard(thread.notice.id)
            if not self._members[summary_id]:
                del self._members[summary_id]
                if summary := self.open.get(summary_id):
                    self._resolve(summary, now)

    def _open(self, thread: Thread, now: float) -> None:
        self._starts[thread.quota].append(now)
        self.queued += thread.open(self.receiver, now)


def _placeholder(incident: Incident, reopened: int) -> Notice:
    """Of a closed thread, only the id and `reopened` are kept."""
    return Notice(
        id=incident.id,
        kind="incident",
        severity=incident.severity,
        time=incident.time,
        subject=Item(event=""),
        title="",
        lines=[],
        reopened=reopened,
    )
