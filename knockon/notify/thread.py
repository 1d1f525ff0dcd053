"""One alert's messages to one receiver: opened, perhaps updated, repeated and acknowledged, then resolved.

A thread holds the latest notice and the last one told, so hearing of an alert again, as after a restart,
tells nothing twice. Its decisions are given the time, and do no I/O.
"""

import math

from msgspec import Struct
from msgspec.structs import replace

from knockon.core.alerts import stable_id
from knockon.core.events import SEVERITIES, Severity
from knockon.notify.notices import Message, Notice, Step
from knockon.notify.receivers.base import Receiver
from knockon.notify.shares import Mode, ReceiverShare, ThreadHistory


class Thread(Struct):
    """What one receiver has been told of one alert, and what is still to tell."""

    notice: Notice  # the latest
    mode: Mode = Mode.TOLD
    due: float | None = None
    first_due: float | None = None  # A suspect that keeps changing owners must not put it off for ever.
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
    after: float = 0  # what had ended by then was in an earlier thread, or was held back
    closed: float | None = None

    @property
    def quota(self) -> str:
        """Which rate cap it counts against. Warnings have their own, and never crowd out an incident."""
        if self.notice.kind in ("warning", "summary"):
            return self.notice.kind
        return "warning" if self.only_warned else "alert"

    @property
    def repeat_at(self) -> float:
        since = self.paged_at if self.repeated_at is None else self.repeated_at
        return since + self.repeat_s if self.repeat_s and since is not None else math.inf

    @property
    def history(self) -> ThreadHistory:
        if self.paged_at is not None:
            return ThreadHistory(self.after, "critical")
        return ThreadHistory(self.after, "warning" if self.told else None)

    def is_due(self, now: float) -> bool:
        return (self.due is not None and self.due <= now) or self.repeat_at <= now

    def hear(self, notice: Notice, share: ReceiverShare, receiver: Receiver) -> Notice:
        """Take in the receiver's share, and return the notice as it applies to this thread."""
        if self.told and (_is_worse(self.told, notice) or not (share.events or share.warnings)):
            notice = replace(notice, severity=self.told.severity)  # or its return would page again
        notice = self._with_own_acknowledgement(notice, share)
        self.mode, self.after = share.mode, max(self.after, share.spared)
        if notice.state == "acknowledged" and self.paged_at is None:
            self.after = max(self.after, share.ended or 0)
        self.only_warned = not share.events and bool(share.warnings)
        repeats = notice.state == "open" and notice.kind != "warning" and receiver.takes_repeats
        self.repeat_s = share.repeat_s if repeats else 0
        return notice

    def schedule(
        self, notice: Notice, wait_s: float, update_every: float, receiver: Receiver, now: float
    ) -> None:
        """Make this the latest notice, and decide when it is told. One that never opened may close."""
        earlier, self.notice = self.notice, notice
        due: float | None = None
        if self.told:
            due = self._next_step_at(self.told, wait_s, update_every, now)
            # Somebody may have closed the page there by hand. If it is still open, this pages nobody.
            is_back = earlier.ended is not None and notice.ended is None and self.mode is Mode.TOLD
            if is_back and receiver.pages_until_resolved:
                due = now
            if earlier.state == "resolved":  # It came back before its end was told.
                self.due = None
        elif notice.state == "resolved" and (earlier.state == "acknowledged" or not self._is_owed(now)):
            self.close(now)
        elif self.mode is Mode.TOLD and notice.state != "acknowledged":
            if not self.folded_into:
                due = self.first_due = min(now + wait_s, self.first_due or math.inf)
            elif notice.severity == "critical" and self.paged_at is None:  # Its summary did not page.
                due = now
        elif self.mode is not Mode.STANDING_BY:
            self.first_due = None
        self.due = due if due is None or self.due is None else min(due, self.due)

    def open(self, receiver: Receiver, now: float) -> list[Message]:
        """Its first message and, if the alert is over already, its last."""
        self.started = now
        opened = self._tell("opened", replace(self.notice, state="open"), receiver, now)
        self.note_page(now)
        return [opened, *(self.follow_up(receiver, now) if self.notice.state == "resolved" else ())]

    def follow_up(self, receiver: Receiver, now: float) -> list[Message]:
        """The message that is due in a thread that has opened, if it needs one."""
        notice, told = self.notice, self.told or self.notice
        step: Step = "updated"
        if notice.state == "resolved":
            self.close(now)
            has_news = _is_worse(notice, told) or _parts(notice) - _parts(told)  # heard of late, or brief
            if self.mode is Mode.TOLD and has_news and not notice.superseded:
                worse = self._tell("updated", replace(notice, state="open"), receiver, now)
                return [worse, self._tell("resolved", notice, receiver, now)]
            # People hear no more of a warning, or of a summary of warnings, unless it came true.
            of_warnings = notice.kind == "warning" or (notice.kind == "summary" and notice.warnings)
            if (
                of_warnings
                and not notice.came_true
                and receiver.for_people
                and not receiver.pages_until_resolved
            ):
                return []
            step = "resolved"
        elif notice.state == "acknowledged" and told.state == "open":
            step = "acknowledged"
        elif _is_worse(notice, told):
            self.note_page(now)
        elif _has_lapsed(notice, told):
            self.paged_at = self.repeated_at = now
            step = "repeated"
        elif self.repeat_at <= now:
            self.note_page(now)
            step = "repeated"
        return [self._tell(step, notice, receiver, now)]

    def note_page(self, now: float) -> None:
        if self.notice.severity == "critical":
            self.paged_at, self.repeated_at = now if self.paged_at is None else self.paged_at, now

    def close(self, now: float) -> None:
        """Never before its events' ends, even by a fast clock: a later end is known to be news."""
        self.closed = max(now, self.notice.ended or now)

    def _tell(self, step: Step, notice: Notice, receiver: Receiver, now: float) -> Message:
        told = self.told if self.told and step in ("updated", "repeated") else notice
        self.told, self.told_at = replace(notice, lines=[], details={}), now
        self.steps += 1
        message_id = f"msg_{stable_id(receiver.name, notice.id, self.steps, notice.reopened)}"
        worse = _is_worse(notice, told) or _has_lapsed(notice, told)
        return Message(message_id, step, now, notice, worse, notice.suspect != told.suspect, self.opened_for)

    def _next_step_at(self, told: Notice, wait_s: float, update_every: float, now: float) -> float | None:
        notice = self.notice
        if notice.state not in ("open", told.state):
            return now
        if self.mode is Mode.HELD:
            return None
        if _is_worse(notice, told) or _has_lapsed(notice, told) or (notice.warnings and not told.warnings):
            return now
        other_parts = _parts(notice) != _parts(told) or len(notice.parts) != len(told.parts)
        if other_parts or notice.suspect != told.suspect:
            return now + wait_s
        if (
            notice.series > told.series
            or notice.warnings > told.warnings
            or notice.came_true > told.came_true
        ):
            return max(now + wait_s, (self.told_at or now) + update_every)
        return None

    def _with_own_acknowledgement(self, notice: Notice, share: ReceiverShare) -> Notice:
        """An acknowledgement covers the receivers that an alert concerned then, and its severity then.

        For the others the alert stays open, until another person acknowledges it. A page that was
        acknowledged opens again only for a critical alert that fires.
        """
        if notice.acknowledged_by != self.acknowledged_by:
            self.acknowledged_by = notice.acknowledged_by
            left_to_owner = self.mode is Mode.STANDING_BY and not self.told
            self.acknowledged = None if left_to_owner or not notice.acknowledged_by else self.notice.severity
        elif share.escalated or (not self.told and _parts(notice) - _parts(self.notice)):
            self.acknowledged = None  # It has reached another team.
        covered = self.acknowledged or "info"
        if notice.state == "acknowledged" and SEVERITIES.index(notice.severity) > SEVERITIES.index(covered):
            notice = replace(notice, state="open", lines=[*notice.lines[1:], f"Earlier: {notice.lines[0]}"])
        if self.told and _has_lapsed(notice, self.told) and not share.firing:
            return replace(notice, state="acknowledged")
        return notice

    def _is_owed(self, now: float) -> bool:
        """Whether an alert that was over before its first notice must still be told.

        An incident happened, however briefly. A warning or an absence that was settled in time is no news,
        but one that was already due, and waited only for the rate cap or a restart, is not dropped.
        """
        if self.mode is not Mode.TOLD or self.folded_into or self.notice.superseded:
            return False
        overdue = self.capped or (self.due is not None and self.due <= now)
        return overdue or (self.notice.kind == "incident" and not self.only_warned)


def _is_worse(notice: Notice, told: Notice) -> bool:
    return SEVERITIES.index(notice.severity) > SEVERITIES.index(told.severity)


def _has_lapsed(notice: Notice, told: Notice) -> bool:
    """Whether a page that was acknowledged no longer is."""
    return (told.severity, told.state, notice.state) == ("critical", "acknowledged", "open")


def _parts(notice: Notice) -> set[tuple[str, Severity]]:
    return {(part.key, part.severity) for part in notice.parts if not part.held}
