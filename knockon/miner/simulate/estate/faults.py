"""The kinds of fault: the alerts that each raises, and the rules that this plants."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

from knockon.core.events import Item, Severity
from knockon.core.rules import Rule
from knockon.miner.simulate.estate.inventory import (
    CACHE,
    CLUSTERS,
    DATABASE,
    GATEWAY,
    MOUNT_POINTS,
    QUEUE,
    EstateParts,
    Target,
    rack_of,
)

DEPLOY = "Deploy"

ALERTING_RULES: dict[str, tuple[Severity, int]] = {  # each alert's severity, and its `for` in minutes
    DEPLOY: ("change", 0),
    "CertificateExpired": ("critical", 1),
    "ConsumerLagHigh": ("warning", 5),
    "CoreDNSErrorsHigh": ("critical", 10),
    "CPUThrottlingHigh": ("info", 15),
    "FilesystemAlmostFull": ("critical", 2),
    "FilesystemFillingUp": ("warning", 5),
    "HighErrorRate": ("critical", 2),
    "HighLatency": ("warning", 5),
    "InstanceDown": ("critical", 3),
    "KafkaPartitionsOffline": ("critical", 3),
    "KubeContainerOOMKilled": ("warning", 1),
    "KubeDeploymentReplicasMismatch": ("warning", 15),
    "KubeHpaMaxedOut": ("warning", 15),
    "KubeNodeNotReady": ("critical", 5),
    "KubePodCrashLooping": ("warning", 10),
    "KubePodNotReady": ("warning", 10),
    "NodeClockSkewDetected": ("warning", 10),
    "NodeDiskIOSaturation": ("warning", 10),
    "NodeHighLoad": ("warning", 5),
    "NodeMemoryHighUtilization": ("warning", 15),
    "PostgresSlowQueries": ("critical", 5),
    "ProbeFailed": ("critical", 1),
    "RedisEvictingKeys": ("critical", 3),
    "RedisMemoryHigh": ("warning", 10),
    "SwitchDown": ("critical", 5),
}


class Condition(NamedTuple):
    """What an alerting rule tests for became true on `target` at `onset`."""

    onset: float
    kind: str
    target: Target
    parent: "Condition | None" = None


@dataclass
class Cascade:
    """The conditions of one fault, as they follow from one another."""

    inventory: EstateParts
    random: Random
    start: float
    conditions: list[Condition] = field(default_factory=list)

    def begin(self, kind: str, target: Target) -> Condition:
        self.conditions.append(Condition(self.start, kind, target))
        return self.conditions[-1]

    def then(
        self, parent: Condition | None, kind: str, target: Target, chance: float, lag_s: float
    ) -> Condition | None:
        """With this chance, about `lag_s` after its parent, if the parent happened."""
        if parent is None or self.random.random() >= chance:
            return None
        onset = parent.onset + lag_s * self.random.lognormvariate(0, 0.35)
        self.conditions.append(Condition(onset, kind, target, parent))
        return self.conditions[-1]

    def slow_down(self, parent: Condition | None, backend: str) -> None:
        for cluster in CLUSTERS:
            for name in self.inventory.users[backend]:
                service = self.inventory.service(cluster, name)
                self.then(
                    self.then(parent, "HighLatency", service, 0.9, 60), "HighErrorRate", service, 0.6, 90
                )

    def any_service(self) -> tuple[str, str]:
        return self.random.choice(CLUSTERS), self.random.choice(self.inventory.services)


def node_fails(fault: Cascade) -> str:
    inventory, cluster = fault.inventory, fault.random.choice(CLUSTERS)
    node = fault.random.choice(inventory.nodes[cluster])
    root = fault.begin("KubeNodeNotReady", inventory.node(cluster, node))
    for name in inventory.services:
        for pod in inventory.pods(cluster, name, fault.start):
            if pod.labels["node"] == node:
                unready = fault.then(root, "KubePodNotReady", pod, 0.95, 45)
                fault.then(
                    unready, "KubeDeploymentReplicasMismatch", inventory.service(cluster, name), 0.8, 30
                )
    return node


def switch_fails(fault: Cascade) -> str:
    switch = fault.random.choice(list(fault.inventory.racks))
    root = fault.begin("SwitchDown", fault.inventory.machine(switch, "snmp", 161))
    for vm in fault.inventory.racks[switch]:
        fault.then(root, "InstanceDown", fault.inventory.machine(vm), 0.97, 20)
    return switch


def database_stalls(fault: Cascade) -> str:
    root = fault.begin("NodeDiskIOSaturation", fault.inventory.machine(DATABASE, device="sdb"))
    fault.then(root, "PostgresSlowQueries", fault.inventory.machine(DATABASE, "postgres", 9187), 1, 30)
    fault.slow_down(root, DATABASE)
    return DATABASE


def cache_fills(fault: Cascade) -> str:
    cache = fault.inventory.machine(CACHE, "redis", 9121)
    fault.slow_down(
        fault.then(fault.begin("RedisMemoryHigh", cache), "RedisEvictingKeys", cache, 1, 120), CACHE
    )
    return CACHE


def bad_deploy(fault: Cascade) -> str:
    cluster, name = fault.any_service()
    service = fault.inventory.service(cluster, name)
    root = fault.begin(DEPLOY, service)
    fault.inventory.roll_out(cluster, name, fault.start)
    pods = fault.inventory.pods(cluster, name, fault.start)
    crashes = [fault.then(root, "KubePodCrashLooping", pod, 1, 60) for pod in pods]
    fault.then(min(filter(None, crashes)), "HighErrorRate", service, 1, 60)
    return name


def disk_fills(fault: Cascade) -> str:
    vm = fault.random.choice(fault.inventory.vms)
    disk = fault.inventory.machine(vm, mountpoint=fault.random.choice(MOUNT_POINTS))
    fault.then(fault.begin("FilesystemFillingUp", disk), "FilesystemAlmostFull", disk, 1, 330)
    return vm


def dns_fails(fault: Cascade) -> str:
    cluster = fault.random.choice(CLUSTERS)
    root = fault.begin("CoreDNSErrorsHigh", fault.inventory.service(cluster, "coredns"))
    for name in fault.inventory.services:
        fault.then(root, "HighErrorRate", fault.inventory.service(cluster, name), 0.6, 45)
    return "coredns"


def queue_fails(fault: Cascade) -> str:
    root = fault.begin("KafkaPartitionsOffline", fault.inventory.machine(QUEUE, "kafka", 9308))
    for cluster in CLUSTERS:
        for name in fault.inventory.users[QUEUE]:
            service = fault.inventory.service(cluster, name)
            fault.then(
                fault.then(root, "ConsumerLagHigh", service, 0.9, 90), "HighLatency", service, 0.5, 120
            )
    return QUEUE


def certificate_expires(fault: Cascade) -> str:
    cluster, name = fault.any_service()
    service = fault.inventory.service(cluster, name)
    root = fault.begin("CertificateExpired", service)
    fault.then(root, "ProbeFailed", service, 0.9, 15)
    fault.then(root, "HighErrorRate", fault.inventory.service(cluster, GATEWAY), 0.9, 40)
    return name


def memory_leaks(fault: Cascade) -> str:
    cluster, name = fault.any_service()
    pod = fault.random.choice(fault.inventory.pods(cluster, name, fault.start))
    root = fault.begin("KubeContainerOOMKilled", pod)
    fault.then(root, "KubePodCrashLooping", pod, 0.9, 120)
    fault.then(root, "HighErrorRate", fault.inventory.service(cluster, name), 1, 90)
    return pod.host


Fault = Callable[[Cascade], str]
"""Adds a fault's conditions, and returns the name of its cause."""

USUAL_FAULTS: dict[str, Fault] = {
    "node": node_fails,
    "switch": switch_fails,
    "database": database_stalls,
    "cache": cache_fills,
    "bad deploy": bad_deploy,
    "filling disk": disk_fills,
}
HELD_OUT_FAULTS: dict[str, Fault] = {
    "dns": dns_fails,
    "queue": queue_fails,
    "certificate": certificate_expires,
    "memory leak": memory_leaks,
}
"""They happen only in the last third of a history. No default is tuned on them."""


def planted_rules(inventory: EstateParts) -> Iterator[Rule]:
    """The direct relations of the usual faults. A confidence of 0 says that it is not known in advance."""

    def rule(cause: str | Item, effect: str | Item, *same: str) -> Rule:
        first, then = (Item(event=side) if isinstance(side, str) else side for side in (cause, effect))
        return Rule(antecedent=(first,), consequent=then, same=same, confidence=0)

    yield rule("KubeNodeNotReady", "KubePodNotReady", "node")
    yield rule("KubePodNotReady", "KubeDeploymentReplicasMismatch", "cluster", "service")
    yield rule("HighLatency", "HighErrorRate", "cluster", "service")
    yield rule(DEPLOY, "KubePodCrashLooping", "cluster", "service")
    yield rule("KubePodCrashLooping", "HighErrorRate", "cluster", "service")
    yield rule("FilesystemFillingUp", "FilesystemAlmostFull", "instance", "mountpoint")
    yield rule("RedisMemoryHigh", "RedisEvictingKeys")
    saturated = Item(host=DATABASE, event="NodeDiskIOSaturation")
    yield rule(saturated, "PostgresSlowQueries")
    for cause, backend in ((saturated, DATABASE), (Item(event="RedisEvictingKeys"), CACHE)):
        for service in inventory.users[backend]:
            yield rule(cause, Item(event="HighLatency", labels={"service": service}))
    for switch in inventory.racks:
        down = Item(event="InstanceDown", labels={"rack": rack_of(switch)})
        yield rule(Item(host=switch, event="SwitchDown"), down)
