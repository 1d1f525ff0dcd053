"""What one receiver is told, and when. These decisions are given the time, and do no I/O.

An alert is one thread: opened, perhaps updated, repeated and acknowledged, then resolved. A thread holds
the latest notice and the last one told, so hearing of an alert again, as after a restart,
tells nothing twice.
"""

import math
from collections import defaultdict, deque
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from knockon.core.alerts import Incident, stable_id
from knockon.core.events import SEVERITIES, Severity
from knockon.notify.dispatch import Mode, ReceiverShare
from knockon.notify.notices import Message, Notice, Step
from knockon.notify.receivers import Receiver
from knockon.notify.settings import NotifySettings
from knockon.notify.wording import summary_of

CAP_PERIOD_S = 600
SUMMARY_EVERY_S = 60
MAX_IN_SUMMARY = 1000
"""More than this make several summaries."""

_RECHECK_S = 5
_REFUSED_REPEAT_S = 300
_OVER_AFTER_S = 60  # An incident with nothing else in it would have resolved by then.


class Thread(Struct):
    """What one receiver has been told of one alert, and what is still to tell."""

    notice: Notice  # the latest
    mode: Mode = Mode.TOLD
    due: float | None = None
    told: Notice | None = None
    told_at: float | None = None
    steps: int = 0
    opened_for: str | None = None  # the incident that it began with, if that has merged into this one
    started: float | None = None
    paged_at: float | None = None  # when it was first told as critical
    repeated_at: float | None = None
    repeat_s: float = 0
    acknowledged_by: str | None = None  # as it last heard
    acknowledged: Severity | None = None  # the worst that their acknowledgement covers for this receiver
    only_warned: bool = False  # an incident that concerns the receiver only through its warnings
    capped: bool = False  # it had to wait for the rate cap
    folded_into: str | None = None  # the summary that stands for it
    closed: float | None = None

    @property
    def lane(self) -> str:
        """Each has a rate cap of its own, so that warnings never crowd out an incident."""
        if self.notice.kind in ("warning", "summary"):
            return self.notice.kind
        return "warning" if self.only_warned else "alert"

    @property
    def repeat_at(self) -> float:
        since = self.paged_at if self.repeated_at is None else self.repeated_at
        return since + self.repeat_s if self.repeat_s and since is not None else math.inf

    def is_due(self, now: float) -> bool:
        return (self.due is not None and self.due <= now) or self.repeat_at <= now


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
        self._starts: dict[str, deque[float]] = defaultdict(deque)  # of recent threads, by lane
        for lane, time in starts:
            self._starts[lane].append(time)
        self._members: dict[str, set[str]] = defaultdict(set)  # the open threads in each summary
        for alert_id, thread in self.open.items():
            if thread.folded_into:
                self._members[thread.folded_into].add(alert_id)

    def hear(self, notice: Notice, share: ReceiverShare, now: float, *, may_be_stale: bool = False) -> None:
        """Take in how an alert stands now. A scorer that is catching up may know less than was told."""
        known = self.open.get(notice.id)
        if not may_be_stale and notice.kind != "warning":
            notice = self._caught_up(notice, known)
        if notice.reopened < self._first_unresolved(notice.id):
            return
        thread = known or Thread(notice, acknowledged_by=notice.acknowledged_by)
        if may_be_stale and notice.size < thread.notice.size:
            if notice.state == "resolved":
                self._resolve(thread, now)
            return
        before = replace(thread) if known else None
        notice = _honouring_acknowledgement(thread, notice)
        if not _ended_while_held(thread, share, now):
            thread.mode = share.mode
        thread.only_warned = not share.events and bool(share.warnings)
        repeats = notice.state == "open" and notice.kind != "warning" and self.receiver.takes_repeats
        thread.repeat_s = share.repeat_s if repeats else 0
        self._take(thread, notice, share.wait_s, now)
        if thread != before:
            self._keep(thread)

    def carry_over(self, merged_id: str, survivor: Incident, now: float) -> None:
        """Go on with a merged incident's thread as the survivor's, if that has none: one page is enough."""
        old, other = self.open.get(merged_id), self.open.get(survivor.id)
        has_thread = other and (other.told or other.folded_into)
        if old and old.told and not has_thread and survivor.reopened >= self._first_unresolved(survivor.id):
            notice = replace(old.notice, id=survivor.id, reopened=survivor.reopened)
            carried = replace(old, notice=notice, opened_for=old.opened_for or merged_id, started=None)
            carried.acknowledged_by = (
                survivor.acknowledged_by
            )  # Whoever that was, they had not seen this one.
            self._keep(carried)
            self._keep(replace(old, closed=now))
            self.moved.append((merged_id, survivor.id))
        elif old and old.told and other and other.told:
            self._keep(old)
            self.joined.append((merged_id, survivor.id))

    def repeat_soon(self, alert_id: str, now: float) -> None:
        """The receiver refused a message. Once that is mended, a page must not wait hours for its repeat."""
        if (thread := self.open.get(alert_id)) and now + _REFUSED_REPEAT_S < thread.repeat_at < math.inf:
            thread.repeated_at = now + _REFUSED_REPEAT_S - thread.repeat_s
            self._keep(thread)

    def close_all_but(self, open_ids: Iterable[str], now: float) -> None:
        for alert_id in self.open.keys() - set(open_ids):
            if (thread := self.open.get(alert_id)) and thread.lane != "summary":
                self._resolve(thread, now)

    def due(self, now: float) -> list[str]:
        return [alert_id for alert_id, thread in self.open.items() if thread.is_due(now)]

    def release(self, now: float, alert_ids: Iterable[str]) -> None:
        """Queue the messages that are due in these threads."""
        due = [thread for each in alert_ids if (thread := self.open.get(each)) and thread.is_due(now)]
        lanes: dict[str, list[Thread]] = {"alert": [], "warning": []}
        for thread in due:
            thread.due = None
            if thread.told:
                self._follow_up(thread, thread.told, now)
            else:
                self._leave_summary(thread, now)
                lanes[thread.lane].append(thread)
        may_summarise = not self._started_since("summary", now - SUMMARY_EVERY_S)
        for lane, fresh in lanes.items():
            if fresh:
                self._start(lane, fresh, may_summarise, now)
        for thread in due:
            self._keep(thread)

    def mark_saved(self) -> None:
        self.changed, self.queued, self.moved, self.joined = {}, [], [], []

    def forget(self, closed_before: float) -> None:
        self._closed = {alert_id: each for alert_id, each in self._closed.items() if each[0] >= closed_before}

    def _first_unresolved(self, alert_id: str) -> int:
        """The least `reopened` that a notice of the alert must have to be news."""
        if thread := self.open.get(alert_id):
            return thread.notice.reopened + (thread.notice.state == "resolved")
        return self._closed[alert_id][1] + 1 if alert_id in self._closed else 0

    def _caught_up(self, notice: Notice, known: Thread | None) -> Notice:
        """A crash can take the scorer back to before an end that was told. What it holds open is news."""
        if notice.state != "resolved":
            return replace(notice, reopened=max(notice.reopened, self._first_unresolved(notice.id)))
        return replace(notice, reopened=max(notice.reopened, known.notice.reopened)) if known else notice

    def _take(self, thread: Thread, notice: Notice, wait_s: float, now: float) -> None:
        earlier, thread.notice = thread.notice, notice
        if thread.told:
            due = self._next_step(thread, thread.told, wait_s, now)
        elif notice.state == "resolved" and (earlier.state == "acknowledged" or not _is_owed(thread, now)):
            self._leave_summary(thread, now)
            thread.closed, due = now, None
        elif thread.mode is not Mode.TOLD or notice.state == "acknowledged":
            due = None
        elif thread.folded_into:  # It has been told, in a summary, unless it is critical only now.
            due = now if notice.severity == "critical" and thread.paged_at is None else None
        else:
            due = now + wait_s
        if earlier.state == "resolved" and thread.told:  # It came back before its end was told.
            thread.due = None
        thread.due = due if due is None or thread.due is None else min(due, thread.due)

    def _next_step(self, thread: Thread, told: Notice, wait_s: float, now: float) -> float | None:
        notice = thread.notice
        if notice.state not in ("open", told.state):
            return now
        if thread.mode is Mode.HELD:
            return None
        if _is_worse(notice, told) or (notice.warnings and not told.warnings):
            return now
        if _has_new_part(notice, told) or notice.suspect != told.suspect:
            return now + wait_s
        if _has_grown(notice, told):
            return max(now + wait_s, (thread.told_at or now) + self.settings.update_every)
        return None

    def _resolve(self, thread: Thread, now: float) -> None:
        if thread.notice.state != "resolved":
            thread.repeat_s = 0
            self._take(thread, replace(thread.notice, state="resolved"), 0, now)
            self._keep(thread)

    def _keep(self, thread: Thread) -> None:
        alert_id = thread.notice.id
        self.changed[alert_id] = self.open[alert_id] = thread
        if thread.closed is not None:
            self._closed[alert_id] = thread.closed, thread.notice.reopened
            del self.open[alert_id]

    def _started_since(self, lane: str, since: float) -> int:
        starts = self._starts[lane]
        while starts and starts[0] <= since:
            starts.popleft()
        return len(starts)

    def _start(self, lane: str, fresh: list[Thread], may_summarise: bool, now: float) -> None:
        """Open as many threads as the rate cap allows, and summarise the rest."""
        room = max(self.receiver.rate_cap - self._started_since(lane, now - CAP_PERIOD_S), 0)
        fresh.sort(key=lambda thread: -SEVERITIES.index(thread.notice.severity))
        for thread in fresh[:room]:
            self._open(thread, now)
        if not may_summarise:
            for thread in fresh[room:]:
                thread.due, thread.capped, thread.repeated_at = now + _RECHECK_S, True, now
            return
        for first in range(room, len(fresh), MAX_IN_SUMMARY):
            self._summarise(lane, fresh[first : first + MAX_IN_SUMMARY], now)

    def _summarise(self, lane: str, members: list[Thread], now: float) -> None:
        notice = summary_of([thread.notice for thread in members], lane, now, self.settings.dashboard_url)
        for thread in members:
            thread.folded_into = notice.id
            _note_page(thread, now)
            if thread.notice.state == "resolved":
                thread.closed = now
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
        thread.started = now
        self._starts[thread.lane].append(now)
        self._tell(thread, "opened", replace(thread.notice, state="open"), now)
        _note_page(thread, now)
        if thread.notice.state == "resolved":
            self._close(thread, now)

    def _follow_up(self, thread: Thread, told: Notice, now: float) -> None:
        notice = thread.notice
        if notice.state == "resolved":
            self._close(thread, now)
        elif notice.state == "acknowledged" and told.state == "open":
            self._tell(thread, "acknowledged", notice, now)
        elif thread.repeat_at <= now and not _is_worse(notice, told):
            self._tell(thread, "repeated", notice, now)
            _note_page(thread, now)
        else:
            self._tell(thread, "updated", notice, now)
            if _is_worse(notice, told):
                _note_page(thread, now)

    def _close(self, thread: Thread, now: float) -> None:
        """People hear no more of a warning, or of a summary of warnings, unless it came true."""
        thread.closed, notice = now, thread.notice
        of_warnings = notice.kind == "warning" or (notice.kind == "summary" and notice.warnings)
        must_end = not self.receiver.for_people or self.receiver.pages_until_resolved
        if not of_warnings or notice.came_true or must_end:
            self._tell(thread, "resolved", notice, now)

    def _tell(self, thread: Thread, step: Step, notice: Notice, now: float) -> None:
        told = thread.told if thread.told and step in ("updated", "repeated") else notice
        thread.told, thread.told_at = replace(notice, lines=[], details={}), now
        thread.steps += 1
        message_id = f"msg_{stable_id(self.receiver.name, notice.id, thread.steps, notice.reopened)}"
        worse, new_suspect = _is_worse(notice, told), notice.suspect != told.suspect
        self.queued.append(Message(message_id, step, now, notice, worse, new_suspect, thread.opened_for))


def _honouring_acknowledgement(thread: Thread, notice: Notice) -> Notice:
    """An acknowledgement covers the receivers that an alert concerned then, and its severity then.

    For the others the alert stays open, until another person acknowledges it.
    """
    if notice.acknowledged_by != thread.acknowledged_by:
        thread.acknowledged_by = notice.acknowledged_by
        left_to_owner = thread.mode is Mode.STANDING_BY and not thread.told
        thread.acknowledged = None if left_to_owner or not notice.acknowledged_by else thread.notice.severity
    covered = thread.acknowledged or "info"
    if notice.state == "acknowledged" and SEVERITIES.index(notice.severity) > SEVERITIES.index(covered):
        return replace(notice, state="open", lines=[*notice.lines[1:], f"Earlier: {notice.lines[0]}"])
    return notice


def _ended_while_held(thread: Thread, share: ReceiverShare, now: float) -> bool:
    """Then the end of the hold is no reason to page, though other alerts keep the incident open."""
    if thread.mode is Mode.TOLD or thread.told or thread.folded_into or share.warnings or not share.events:
        return False
    return all(event.end is not None and event.end < now - _OVER_AFTER_S for event in share.events)


def _note_page(thread: Thread, now: float) -> None:
    if thread.notice.severity == "critical":
        thread.paged_at, thread.repeated_at = now if thread.paged_at is None else thread.paged_at, now


def _is_worse(notice: Notice, told: Notice) -> bool:
    return SEVERITIES.index(notice.severity) > SEVERITIES.index(told.severity)


def _has_new_part(notice: Notice, told: Notice) -> bool:
    known = {(part.key, part.severity) for part in told.parts}
    return any((part.key, part.severity) not in known for part in notice.parts)


def _has_grown(notice: Notice, told: Notice) -> bool:
    return notice.series > told.series or notice.warnings > told.warnings or notice.came_true > told.came_true


def _is_owed(thread: Thread, now: float) -> bool:
    """Whether an alert that was over before its first notice must still be told.

    An incident happened, however briefly. A warning or an absence that was settled in time is no news,
    but one that was already due, and waited only for the rate cap or a restart, is not dropped.
    """
    if thread.mode is not Mode.TOLD or thread.folded_into or thread.notice.superseded:
        return False
    overdue = thread.capped or (thread.due is not None and thread.due <= now)
    return overdue or (thread.notice.kind == "incident" and not thread.only_warned)
