"""Labelled alerts give each relation once, at the level at which it holds."""

import numpy as np
import pytest

import knockon
from knockon.core.events import Event
from knockon.miner.rules.levels import pool
from knockon.miner.simulate import score_levels
from knockon.miner.simulate.estate import Estate, simulate_estate
from knockon.sources.shapes import events_table
from tests.miner.rules.stories import DAY, START

SERVICES = ["api", "auth", "billing", "cart", "mail", "search", "shop", "web"]


class Cluster:
    """Three weeks of two environments, whose pods are replaced every day."""

    def __init__(self, noise=("Throttled", "Restarting", "Slow", "Unready")):
        self.random, self.events = np.random.default_rng(0), []
        for kind in noise:
            for time in self.times(250):
                self.fire(kind, time, self.pod(time))

    def times(self, count):
        return np.sort(self.random.uniform(0, 21 * DAY, count)).tolist()

    def pod(self, time, service=None, env=None, replica=None):
        service, env = service or self.random.choice(SERVICES), env or self.random.choice(["prod", "test"])
        replica = self.random.integers(3) if replica is None else replica
        name = f"{service}-{env}-{int(time // DAY)}-{replica}"
        return {"pod": name, "app": str(service), "env": str(env), "zone": f"z{SERVICES.index(service) % 2}"}

    def fire(self, kind, onset, labels, lag=0, hold=0, severity="warning"):
        onset = START + onset + lag * self.random.lognormal(0, 0.25)
        host = labels.get("pod") or labels.get("instance", "").split(":")[0] or labels["app"]
        self.events.append(Event(onset + hold, host, kind, severity, onset=onset, labels=labels))
        return onset - START

    def mine(self, **options):
        return knockon.mine(events_table(self.events), **options)

    def rules(self, **options):
        return {(str(rule), *rule.shared) for rule in self.mine(**options).rules}


def test_a_rule_between_alerts_of_one_pod_is_found_though_no_pod_shows_it_twice():
    cluster = Cluster()
    for time in cluster.times(30):
        pod = cluster.pod(time)
        cluster.fire("Restarting", cluster.fire("OutOfMemory", time, pod), pod, lag=40)
    assert cluster.rules() == {("OutOfMemory → Restarting", "pod")}
    assert not cluster.rules(by="host-event")


def test_two_mount_points_of_a_host_are_kept_apart():
    cluster = Cluster()
    for time in cluster.times(25):
        disk = {"instance": f"vm{cluster.random.integers(9)}:9100", "mount": f"/{cluster.random.integers(3)}"}
        cluster.fire("Full", cluster.fire("Filling", time, disk), disk, lag=200)
    assert cluster.rules() == {("Filling → Full", "instance", "mount")}


def test_one_database_slows_the_pods_of_only_the_services_that_use_it():
    cluster = Cluster()
    for host in range(6):
        for time in cluster.times(20):
            cluster.fire("DiskBusy", time, {"instance": f"db{host}:9100"})
            for service in ("cart", "mail") if host == 2 else ():
                for replica in range(3):
                    cluster.fire("Slow", time, cluster.pod(time, service, "prod", replica), lag=60)
    assert cluster.rules() == {
        (f'db2 DiskBusy → Slow{{app="{service}", env="prod"}}',) for service in ("cart", "mail")
    }


def test_a_rule_that_holds_in_one_zone_alone_names_it_and_one_that_is_merely_stronger_there_does_not():
    cluster = Cluster()
    for time in cluster.times(200):
        pod = cluster.pod(time)
        cluster.fire("Evicted", time, pod)
        if pod["zone"] == "z0":
            cluster.fire("Unready", time, pod, lag=30)
    for time in cluster.times(200):
        pod = cluster.pod(time)
        cluster.fire("Drained", time, pod)
        if cluster.random.random() < (0.9 if pod["zone"] == "z0" else 0.3):
            cluster.fire("Pending", time, pod, lag=200)
    assert cluster.rules() == {('Evicted{zone="z0"} → Unready', "pod"), ("Drained → Pending", "pod")}


def test_each_service_that_calls_another_has_its_own_rule_within_its_environment():
    cluster, calls = Cluster(), {"auth": "web", "billing": "shop", "search": "api"}
    for callee, caller in calls.items():
        for time in cluster.times(25):
            pod = cluster.pod(time, callee)
            cluster.fire("Errors", time, pod)
            cluster.fire("Slow", time, cluster.pod(time, caller, pod["env"]), lag=45)
    assert cluster.rules() == {
        (f'Errors{{app="{callee}"}} → Slow{{app="{caller}"}}', "env") for callee, caller in calls.items()
    }


def test_a_kind_can_follow_itself_from_one_service_to_another():
    cluster = Cluster()
    for time in cluster.times(30):
        pod = cluster.pod(time, "auth")
        cluster.fire("Slow", cluster.fire("Slow", time, pod), cluster.pod(time, "web", pod["env"]), lag=45)
    assert cluster.rules() == {('Slow{app="auth"} → Slow{app="web"}', "env")}


def test_rules_go_by_onset_though_the_cause_fires_last_and_on_the_next_day():
    cluster = Cluster()
    for day in range(20):
        time = (day + 1) * DAY - cluster.random.uniform(0, 40_000 if day % 4 else 600)
        pod = cluster.pod(time)
        cluster.fire("Leaking", time, pod, hold=900)
        cluster.fire("Killed", time, pod, lag=60, hold=120)
    [rule] = cluster.mine().rules
    assert (str(rule), rule.count, rule.hold_s) == ("Leaking → Killed", 20, 120)
    assert rule.lag_s.p50 == pytest.approx(60, abs=12)


@pytest.mark.parametrize("by", ["all", "host-event", "event"])
def test_a_change_can_be_a_cause_but_never_an_effect(by):
    cluster, service = Cluster(noise=()), {"app": "cart"}
    for time in cluster.times(30):
        cluster.fire("Deploy", time, service, severity="change")
        cluster.fire(
            "Rollback", cluster.fire("Errors", time, service, lag=60), service, 90, severity="change"
        )
    [rule] = cluster.mine(by=by).rules
    assert (rule.antecedent[0].event, rule.consequent.event) == ("Deploy", "Errors")


@pytest.mark.parametrize("life", [300, 3600])
def test_alerts_that_meet_only_because_their_pods_live_briefly_make_no_rule(life):
    cluster = Cluster()
    for number, time in enumerate(cluster.times(1500)):
        pod = cluster.pod(time) | {"pod": f"job-{number}"}
        for kind in cluster.random.choice(["Throttled", "Restarting", "Slow", "Unready"], 3):
            cluster.fire(str(kind), time + cluster.random.uniform(0, life), pod)
    assert not cluster.rules()


@pytest.mark.limit("events among which `mine` tries levels")
def test_past_the_pools_size_levels_are_found_in_the_latest_days(monkeypatch):
    cluster = Cluster()
    for time in cluster.times(90):
        pod = cluster.pod(time)
        cluster.fire("Restarting", cluster.fire("OutOfMemory", time, pod), pod, lag=40)
    monkeypatch.setattr(pool, "MAX_POOLED_EVENTS", len(cluster.events) // 2)
    found = cluster.mine()
    [rule] = found.rules
    assert rule.lifetime.first.timestamp() > START + 10 * DAY
    assert "latest" in found.notes[0]


def test_the_simulated_estates_rules_are_found_at_their_levels_and_its_noise_gives_none():
    estate = simulate_estate(Estate(seed=41, days=21, held_out_share=0))
    assert score_levels(knockon.mine(events_table(estate.events)), estate.truth, estate.events).f1 >= 0.9
    assert not knockon.mine(events_table(simulate_estate(Estate(outages_per_day=0)).events)).rules


@pytest.mark.parametrize("severity", ["change", "info", "critical"])
@pytest.mark.parametrize("by", ["all", "event"])
@pytest.mark.parametrize("count", [1, 12])
def test_a_tiny_or_odd_history_gives_a_note_and_no_error(severity, by, count):
    labels = [{"host": "other", "empty": ""}, {}, {"é": "\n"}]
    events = [
        Event(START + 5 * n, "h", "a", severity, onset=START - 400 * DAY * (n % 2), labels=labels[n % 3])
        for n in range(count)
    ]
    found = knockon.mine(events_table(events), by=by)
    assert (found.rules, len(found.notes)) == ([], 1)
