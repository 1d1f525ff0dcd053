"""Whatever happens in a night, no page on the far side is missed, false or stuck."""

import pytest

from knockon.core.alerts import STEADY_S
from tests.notify.night import END_S, ESCALATE_S, RECEIVERS, REPEAT_S, STEP_S, TEAMS, Night

JUST_ENDED_S = 60
BACK_WITHIN_S = 90  # after a resolve by hand, or on a long way
SUMMARY_S = 60


class Oracle:
    def __init__(self, night):
        self.night, self.moments, self.route = night, night.moments, night.route
        self.wait_s = self.route["group_wait"] + 2 * STEP_S + SUMMARY_S * (night.rate_cap == 1)
        self.wait_s += 60 * night.is_shared  # It is told again each minute.

    def faults(self):
        for alert in self.night.alerts:
            is_wanted = alert.critical or self.route["min_severity"] == "warning"
            if is_wanted and (fault := self.missed(alert)):
                yield fault
        for now, moment in self.moments.items():
            if all(each.reachable for each in self.last(self.wait_s, now)):
                yield from (f"false: {page} at {now}" for page in moment.rung if self.is_false(page, now))
                yield from (f"stuck: {page} at {now}" for page in moment.pages if self.is_stuck(page, now))

    def last(self, seconds, now):
        return [self.moments[at] for at in range(max(now - int(seconds), STEP_S), now + 1, STEP_S)]

    def teams_of(self, team):
        """Those who may be paged for the team's alerts."""
        return TEAMS if self.route["owner_only"] or team == "boss" else (team,)

    def missed(self, alert):
        """Counts for how long each thing that is owed for the alert has been left undone."""
        heard = int(alert.start.time + alert.late_s)
        untold_s = unanswered_s = lost_s = 0
        incident, place, was_told = None, None, False
        for now in range(heard, END_S, STEP_S):
            moment, firing = self.moments[now], now < alert.end
            holder = moment.incidents.get(alert)
            lost_s = lost_s + STEP_S if firing and alert.start.lasting and not holder else 0
            if lost_s > BACK_WITHIN_S + 2 * STEP_S:
                return f"lost: {alert} is in no incident at {now}"
            if holder or firing:  # A merge, a split or another owner starts the wait again.
                incident, before = holder, place
                place = holder, self.route["owner_only"] and (moment.suspects.get(holder), moment.held)
                untold_s, unanswered_s = (untold_s, unanswered_s) if place == before else (0, 0)
            if not incident or alert in moment.held or self.is_acknowledged(alert, incident, now):
                untold_s, unanswered_s, was_told = 0, 0, was_told or bool(incident)
            if not firing and (was_told or not incident or self.is_excused(alert, incident, heard, now)):
                return None
            pages = [page for page in (*moment.pages, *moment.rung) if self.tells(page, alert, incident)]
            own = [page for page in pages if page.receiver in self.teams_of(alert.team)]
            was_told |= bool(own)
            untold_s = 0 if own or not moment.reachable else untold_s + STEP_S
            if untold_s > self.wait_s + JUST_ENDED_S * self.route["owner_only"]:
                return f"missed: {alert} at {now}"
            unanswered_s = unanswered_s + STEP_S if firing and alert.critical and moment.reachable else 0
            escalated = any(page.receiver == "boss" and not page.acknowledged for page in pages)
            if self.route["escalate_to"] and unanswered_s > ESCALATE_S + self.wait_s and not escalated:
                return f"unescalated: {alert} at {now}"
            reminded = max((page.last_heard for page in own if not page.acknowledged), default=0)
            if min(unanswered_s, now - reminded) > REPEAT_S + self.wait_s:
                return f"unrepeated: {alert} at {now}"
        return None

    def tells(self, page, alert, incident):
        return incident in page.alerts and (page.critical or not alert.critical)

    def is_excused(self, alert, incident, heard, now):
        """It is over, and people stepped in before its page, or it came late to an incident that had one."""
        actions = {action for at, action in self.night.actions if alert.start.time <= at <= now}
        was_held = any(moment.held for moment in self.last(now - alert.start.time, now))
        on_its_way = (page for moment in self.last(heard - alert.end, heard) for page in moment.pages)
        had_a_page = any(self.tells(page, alert, incident) for page in on_its_way)
        return was_held or had_a_page or not actions.isdisjoint(("split", "resolve"))

    def is_acknowledged(self, alert, incident, now):
        """Somebody has answered for it, or for an earlier alert of its receiver that has yet to recover."""
        night, teams = self.night, TEAMS if self.night.is_shared else self.teams_of(alert.team)
        for at, acknowledged, seen in night.acknowledgements:
            if at <= now and (
                alert in seen or night.survivor_of(acknowledged) == night.survivor_of(incident)
            ):
                alike = [
                    each for each in night.alerts if each.team in teams and each.critical >= alert.critical
                ]
                until = max((each.end + each.late_s for each in seen if each in alike), default=-STEADY_S)
                for each in alike:
                    if each.start.time + each.late_s <= until + STEADY_S:
                        until = max(until, each.end + each.late_s)
                        if each is alert:
                            return True
        return False

    def reasons(self, page, seconds, now):
        """The page's critical alerts that were known to fire in the last seconds."""
        return [
            alert
            for alert in self.night.alerts
            if alert.critical and alert.team in self.teams_of(page.receiver)
            if alert.start.time + alert.late_s <= now and alert.end + alert.late_s >= now - seconds
            if any(
                self.night.survivor_of(moment.incidents.get(alert))
                in set(map(self.night.survivor_of, page.alerts))
                for moment in self.last(seconds + STEP_S, now)
            )
        ]

    def is_false(self, page, now):
        if page.kind == "warning" or not page.critical:
            return False
        seconds = STEP_S if page.receiver == "boss" else JUST_ENDED_S + 2 * self.wait_s
        moments = self.last(seconds, now)
        return all(each in moment.held for each in self.reasons(page, seconds, now) for moment in moments)

    def is_stuck(self, page, now):
        if page.kind == "warning":  # People hear no more of one that did not come true.
            return False
        if now == END_S - STEP_S:
            return True
        expiry_s = 300 * self.night.is_shared
        return (
            page.critical
            and now % 100 == 0
            and not self.reasons(page, STEADY_S + self.wait_s + expiry_s, now)
        )


@pytest.mark.parametrize("kind", RECEIVERS)
async def test_no_page_is_missed_false_or_stuck(kind):
    for seed in range(12):
        night = await Night(seed, kind).play()
        assert next(Oracle(night).faults(), None) is None, (seed, night.route, night.actions)
