"""What a simulated estate is made of, and the labels that each part's alerts carry."""

from bisect import bisect_right
from collections import defaultdict
from random import Random
from typing import NamedTuple

from msgspec import Struct

from knockon.core.events import Labels
from knockon.core.times import DAY_S

CLUSTERS = ("prod-eu", "prod-us")
DATABASE, CACHE, QUEUE = "pg-1", "redis-1", "kafka-1"
GATEWAY = "frontend"
MOUNT_POINTS = ("/", "/var/log", "/data")

_SERVICES = [
    "checkout",
    "cart",
    "catalog",
    "search",
    "payments",
    "ledger",
    "accounts",
    "shipping",
    "reviews",
    "emails",
    "reports",
]
_TEAMS = ("shop", "pay", "platform")
_REPLICAS = 3


class Estate(Struct, frozen=True, kw_only=True):
    """What can be chosen about a simulated estate."""

    days: float = 14
    seed: int = 0
    start: float = 1798761600  # 2027-01-01
    services: int = 12  # each runs in both clusters
    nodes: int = 10  # in each cluster
    racks: int = 2  # each with one switch
    vms_per_rack: int = 24
    outages_per_day: float = 6
    simultaneous_share: float = 0.15  # of the outages begin within two minutes of the one before
    held_out_share: float = 0.3  # of the outages in the last third are of kinds never seen before it
    noise_per_day: float = 300  # unrelated alerts, not counting their flapping
    flapping_share: float = 0.1
    deploys_per_day: float = 12  # harmless ones; each gives a service new pods


class Target(NamedTuple):
    """What an alert is about."""

    host: str
    labels: Labels


class EstateParts:
    def __init__(self, estate: Estate, random: Random) -> None:
        self._random = random
        spare = (f"worker{number}" for number in range(estate.services))
        self.services = [GATEWAY, *_SERVICES, *spare][: max(estate.services, 8)]
        self._teams = {name: _TEAMS[at % len(_TEAMS)] for at, name in enumerate(self.services)}
        self.nodes = {
            cluster: [f"{cluster}-node-{number + 1}" for number in range(estate.nodes)]
            for cluster in CLUSTERS
        }
        self.racks = {
            f"sw-{rack + 1}": [f"vm-{rack + 1}{number + 1:02}" for number in range(estate.vms_per_rack)]
            for rack in range(estate.racks)
        }
        self._rack_of = {vm: rack_of(switch) for switch, vms in self.racks.items() for vm in vms}
        self.vms = list(self._rack_of)
        backends = random.sample(self.services[1:], 7)
        self.users = {DATABASE: backends[:3], CACHE: backends[3:5], QUEUE: backends[5:]}
        self._rollouts: defaultdict[tuple[str, str], list[tuple[float, list[Target]]]] = defaultdict(list)
        for cluster in CLUSTERS:
            for service in self.services:
                self.roll_out(cluster, service, estate.start - DAY_S)

    def roll_out(self, cluster: str, service: str, time: float) -> None:
        """Replace a service's pods. Call it in order of time."""
        random, revision = self._random, f"{self._random.getrandbits(36):09x}"
        exporter = {"job": "kube-state-metrics", "instance": f"10.{CLUSTERS.index(cluster)}.0.7:8080"}
        pods = []
        for _ in range(_REPLICAS):
            name = f"{service}-{revision}-{''.join(random.choices('bcdfghjklmnpqrstvwxz2456789', k=5))}"
            place = {"pod": name, "container": service, "node": random.choice(self.nodes[cluster])}
            pods.append(Target(name, self.service(cluster, service).labels | exporter | place))
        self._rollouts[cluster, service].append((time, pods))

    def pods(self, cluster: str, service: str, time: float) -> list[Target]:
        rollouts = self._rollouts[cluster, service]
        return rollouts[bisect_right(rollouts, time, key=lambda rollout: rollout[0]) - 1][1]

    def service(self, cluster: str, name: str) -> Target:
        team = self._teams.get(name, "platform")
        return Target(name, {"cluster": cluster, "namespace": team, "service": name, "team": team})

    def node(self, cluster: str, name: str) -> Target:
        return Target(name, {"cluster": cluster, "node": name, "team": "platform"})

    def machine(self, name: str, job: str = "node", port: int = 9100, **more: str) -> Target:
        """A VM, a database or a switch: something outside the clusters."""
        rack = {"rack": self._rack_of[name]} if name in self._rack_of else {}
        return Target(name, {"instance": f"{name}:{port}", "job": job, "team": "infra", **rack, **more})

    def topology(self) -> list[tuple[str, str]]:
        """Pairs of a thing and what it depends on."""
        return [
            *((GATEWAY, service) for service in self.services[1:]),
            *((service, backend) for backend, services in self.users.items() for service in services),
            *((vm, switch) for switch, vms in self.racks.items() for vm in vms),
        ]


def rack_of(switch: str) -> str:
    return switch.replace("sw-", "r")
