from random import Random

import pytest
from msgspec.structs import replace

from tests.scoring.story import Story, event, rule

TEXTS = [
    f"h{host} k{kind} service=s{host % 2} env={env}" for host in range(4) for kind in range(3) for env in "ab"
]
ACTIONS = [*["start"] * 5, *["end"] * 3, "change", "split", "merge", "resolve", "attend", "retire", "restart"]


def act(story, action, random, firing):
    scorer, now = story.scorer, story.now
    incidents = [alert for alert in scorer.open_alerts() if alert.kind == "incident"]
    random.shuffle(incidents)
    if action == "start":
        severity, second = random.choice(["warning", "critical"]), story.second - random.random()
        firing.append(event(second, random.choice(TEXTS), severity, lasting=True, onset=second - 60))
        story.arrives(story.second, firing[-1])
    elif action == "end" and firing:
        story.arrives(story.second, replace(firing.pop(random.randrange(len(firing))), end=now))
    elif action == "change":
        story.at(story.second, "s0 Deploy", severity="change")
    elif action == "restart":
        story.restart()
    elif action == "retire":
        story.note(scorer.retire("h0", now))
    elif action == "merge" and len(incidents) > 1:
        story.note(scorer.merge(*incidents[:2], now))
    elif action == "split" and incidents and len({each.key for each in incidents[0].events}) > 1:
        story.note(scorer.split(incidents[0], [random.choice(incidents[0].events).key], now))
    elif action == "resolve" and incidents:
        story.note(scorer.resolve(incidents[0], now, "ana"))
    elif action == "attend" and incidents:
        story.note(scorer.acknowledge(incidents[0], "ana"))
        story.note(scorer.confirm(incidents[0], random.choice(["s0", "h1", "dns"]), "ana"))


@pytest.mark.parametrize("seed", range(20))
def test_whatever_people_do_no_firing_alert_is_lost_and_every_incident_ends(seed):
    random, story, firing = Random(seed), Story(rule("k0 -> k1"), depends_on=[("s0", "s1")]), []
    for _ in range(80):
        act(
            story.until(story.second + random.choice([1, 5, 20, 200])), random.choice(ACTIONS), random, firing
        )
        incidents = [alert for alert in story.scorer.open_alerts() if alert.kind == "incident"]
        active = [each.key for incident in incidents for each in incident.events if each.end is None]
        assert len(active) == len(set(active)) == sum(incident.active for incident in incidents)
        known = {*active, *story.scorer.backlog.dismissed}
        assert {each.key for each in firing if each.host != "h0"} <= known <= {each.key for each in firing}
        assert sorted(each.id for each in incidents) == sorted(
            each.id for each in story.incidents if not each.resolved_at
        )
    story.arrives(story.second, *(replace(each, end=story.now) for each in firing)).until(story.second + 1500)
    assert all(incident.resolved_at for incident in story.incidents)
    assert not story.scorer.incidents.lifecycle.members
