"""The alerts that belong to no outage. A few things raise most of them."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate
from random import Random
from typing import TypeVar

from knockon.miner.simulate.estate.faults import ALERTING_RULES, Condition
from knockon.miner.simulate.estate.inventory import CLUSTERS, MOUNT_POINTS, EstateParts, Target

T = TypeVar("T")

_KINDS = {  # what each is about, and its share of the noise
    "CPUThrottlingHigh": ("pod", 22),
    "KubePodCrashLooping": ("pod", 4),
    "KubePodNotReady": ("pod", 3),
    "HighLatency": ("service", 8),
    "HighErrorRate": ("service", 1),
    "KubeHpaMaxedOut": ("service", 10),
    "NodeMemoryHighUtilization": ("node", 10),
    "NodeHighLoad": ("vm", 20),
    "NodeDiskIOSaturation": ("vm", 10),
    "NodeClockSkewDetected": ("vm", 8),
    "InstanceDown": ("vm", 1),
    "FilesystemFillingUp": ("disk", 0.3),
}
_NAMES, _SHARES = list(_KINDS), list(accumulate(share for _, share in _KINDS.values()))


def noise(
    inventory: EstateParts, random: Random, time: float, flaps: bool
) -> Iterator[tuple[Condition, float]]:
    """One unrelated condition and when it ends; if it flaps, several on the same target."""
    kind = random.choices(_NAMES, cum_weights=_SHARES)[0]
    target, hold_s = _target(inventory, random, kind, time), 60 * ALERTING_RULES[kind][1]
    for _ in range(random.randint(3, 8) if flaps else 1):
        end = time + hold_s + (random.uniform(30, 180) if flaps else random.lognormvariate(6.2, 1))
        yield Condition(time, kind, target), end
        time = end + random.uniform(30, 240)


def _target(inventory: EstateParts, random: Random, kind: str, time: float) -> Target:
    def favourite(things: Sequence[T]) -> T:
        rank = random.choices(range(len(things)), cum_weights=_zipf(len(things)))[0]
        return things[(rank + 7 * _NAMES.index(kind)) % len(things)]

    cluster = random.choice(CLUSTERS)
    match _KINDS[kind][0]:
        case "pod":
            return random.choice(inventory.pods(cluster, favourite(inventory.services), time))
        case "service":
            return inventory.service(cluster, favourite(inventory.services))
        case "node":
            return inventory.node(cluster, favourite(inventory.nodes[cluster]))
        case "disk":
            return inventory.machine(favourite(inventory.vms), mountpoint=random.choice(MOUNT_POINTS))
    device = {"device": "sdb"} if kind == "NodeDiskIOSaturation" else {}
    return inventory.machine(favourite(inventory.vms), "node", 9100, **device)


@cache
def _zipf(count: int) -> list[float]:
    return list(accumulate(1 / rank for rank in range(1, count + 1)))
