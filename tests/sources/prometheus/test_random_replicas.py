"""One or two model Prometheus servers resend, restart, lag and reorder. Events follow what truly fired."""

import random
from collections import defaultdict

import pytest

from tests.sources.prometheus.timeline import Timeline

STEP_S, FIRST_S, LAST_S = 5, 1000, 7000
RESEND_S, LIFETIME_S, RESOLVES_FOR_S = 60, 240, 900


def spans(chance, count, lengths, gaps):
    """The steps that lie in some random periods."""
    steps, at = set(), FIRST_S
    for _ in range(count):
        at += chance.choice(gaps)
        steps.update(range(at, at := at + chance.choice(lengths), STEP_S))
    return steps


def replica(chance, wrong, every_s, hold_s, down):
    """The steps in which its rule fires, and what it sends: when, `startsAt` and `endsAt`."""
    fires, notices, phase = set(), [], chance.randrange(0, every_s, STEP_S)
    pending = start = end = sent = None
    for now in range(FIRST_S, LAST_S, STEP_S):
        if now in down:
            pending = start = end = sent = None
        elif now % every_s == phase:
            if now in wrong:
                if pending is None:
                    pending, start, end = now, None, None
                if start is None and now >= pending + hold_s:
                    start, sent = now, None
            elif pending is not None:
                pending, end, sent = None, now, None
            if start and (sent is None or now >= sent + RESEND_S) and now < (end or now) + RESOLVES_FOR_S:
                notices.append((sent := now, start, end or now + LIFETIME_S))
        if start and not end:
            fires.add(now)
    return fires, notices


def faults(seed, names):
    chance, timeline = random.Random(seed), Timeline()
    wrong = spans(chance, 4, (20, 70, 200, 700), (20, 70, 200, 400))
    every_s, hold_s = chance.choice((15, 30, 60)), chance.choice((0, 0, 60))
    lag_s, skew_s = chance.choice((0, 10, 40)), chance.choice((0, 0, -5, 5))
    away = spans(chance, chance.choice((0, 0, 1)), (10, 400), range(100, 2000, STEP_S))  # knockon itself
    arriving, firing, restarts = defaultdict(list), [], bool(away)
    for name in names:
        down = spans(chance, chance.choice((0, 0, 2)), (10, 100, 500), range(100, 1500, STEP_S))
        behind_s = chance.choice((0, 0, 30))
        fires, notices = replica(chance, {at + behind_s for at in wrong}, every_s, hold_s, down)
        firing.append(fires)
        restarts |= bool(down)
        for at, start, end in notices:
            notice = start + skew_s, end + skew_s, name
            arriving[at + chance.randrange(0, lag_s + 1, STEP_S)].append(notice)

    def last(seconds):
        return range(now - seconds, now + 1, STEP_S)

    late_s, known, gap_s = lag_s + abs(skew_s) + STEP_S, [], 0
    for now in range(FIRST_S, LAST_S, STEP_S):
        if now in away:
            continue
        if now - STEP_S in away:
            timeline.restart(now)
        heard = arriving[now]
        chance.shuffle(heard)
        was_quiet = all(each.end and each.end < now - 2 * late_s - 60 for each in timeline.events[-1:])
        for start, end, name in heard:
            timeline.post(now, start, end, replica=name)
        timeline.alerts.expire(now)
        timeline.save()
        new, known = timeline.events[len(known) :], timeline.events.copy()
        is_open = bool(known) and known[-1].end is None
        if names != ("", "") and was_quiet and not new and any(end > now + 60 for _, end, _ in heard):
            yield f"slow: the first notice started nothing at {now}"
        gap_s = 0 if is_open else gap_s + STEP_S
        # One replica that no label tells apart may end the other's alert, for a resend and a wait.
        steady_s = late_s + (2 * RESEND_S if names == ("", "") or lag_s or away else 0)
        allowed_gap_s = steady_s if names == ("", "") else RESEND_S * (len(names) - 1)
        is_steady = any(fires.issuperset(last(steady_s)) for fires in firing)
        if is_steady and gap_s > allowed_gap_s and away.isdisjoint(last(steady_s)):
            yield f"missed: nothing is open at {now}"
        over_s = late_s + (LIFETIME_S if restarts or skew_s > 0 else RESEND_S if lag_s else 0)
        if is_open and all(steps.isdisjoint(last(over_s)) for steps in (away, *firing)):
            yield f"{'false' if new else 'stuck'}: it is open at {now}"
        for event in new:
            others = [each for each in known if each is not event]
            is_within = any(each.time < event.time < (each.end or 0) for each in others)
            if event.end and is_within and event.key not in {each.key for each in others}:
                yield f"twice: {event.time} to {event.end} was told already, at {now}"
    starts = [each.time for each in known if each.end is None]
    ends = [each.time for each in known if each.end is not None]
    if len(set(ends)) < len(ends) or len(set(starts)) < len(starts) or not set(starts) <= set(ends):
        yield f"unpaired: {starts} and {ends}"
    occurrences = max(sum(at - STEP_S not in fires for at in fires) for fires in firing)
    if len(names) == 1 and not (restarts or lag_s or skew_s) and len(ends) != occurrences:
        yield f"miscounted: {len(ends)} events for {occurrences} occurrences"


@pytest.mark.parametrize("names", [("",), ("", ""), ("a", "b")], ids=["one", "a pair", "a labelled pair"])
def test_events_follow_what_fired(names):
    for seed in range(25):
        assert next(faults(seed, names), None) is None, seed
