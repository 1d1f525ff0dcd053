"""Disk traffic a second, and how full each mount is in percent."""

import math
import os
from functools import lru_cache, partial
from pathlib import Path

import psutil

from knockon.agent.collectors.background import Background
from knockon.agent.collectors.interface import Rates

_REMOTE_TYPES = ("nfs", "nfs4", "cifs", "smb3", "ceph", "lustre", "gpfs", "beegfs", "fuse.glusterfs")
_SPACE_EVERY_S = 10
_SPACE_TIMEOUT_S = 2
_FIND_MOUNTS_EVERY_S = 60


class DiskTraffic:
    def __init__(self) -> None:
        self._rates = Rates[tuple[str, str]]()

    def __call__(self) -> dict[str, float]:
        counters = {}
        for disk, counts in psutil.disk_io_counters(perdisk=True, nowrap=False).items():
            if _is_whole_disk(disk):
                counters["disk_read_bytes", disk] = counts.read_bytes
                counters["disk_write_bytes", disk] = counts.write_bytes
                counters["disk_busy", disk] = getattr(counts, "busy_time", 0)  # milliseconds
        values: dict[str, float] = {}
        for (name, _), rate in self._rates(counters).items():
            so_far = values.get(name, 0)
            values[name] = max(so_far, min(rate / 10, 100)) if name == "disk_busy" else so_far + rate
        return values


@lru_cache(maxsize=1024)
def _is_whole_disk(name: str) -> bool:
    """Partitions, and volumes built on disks, would count the same bytes again."""
    return not psutil.LINUX or Path("/sys/block", name.replace("/", "!"), "device").exists()


class Mounts:
    """A collector for each mount, since asking a dead file server how full it is can block for ever."""

    def __init__(self) -> None:
        self._by_mount: dict[str, Background] = {}
        self._found = -math.inf

    def collectors(self, now: float) -> list[Background]:
        if now > self._found + _FIND_MOUNTS_EVERY_S:
            self._found = now
            self._by_mount = {
                mount: self._by_mount.get(mount)
                or Background(f"disk {mount}", partial(space, mount), _SPACE_EVERY_S, _SPACE_TIMEOUT_S)
                for mount in mount_points()
            }
        return list(self._by_mount.values())


def mount_points() -> list[str]:
    """One mount point for each device. Images, such as snaps, are always full and are left out."""
    remote = [each for each in psutil.disk_partitions(all=True) if each.fstype in _REMOTE_TYPES]
    by_device: dict[str, str] = {}
    for each in sorted(psutil.disk_partitions() + remote, key=lambda each: len(each.mountpoint)):
        if each.fstype not in ("squashfs", "iso9660", "erofs", "udf"):
            by_device.setdefault(each.device, each.mountpoint)
    return sorted({"/", *by_device.values()})


def space(mount: str) -> dict[str, float]:
    """As `df` counts it: blocks kept for the administrator are neither used nor free."""
    usage = os.statvfs(mount)
    name = mount.strip("/") or "root"
    values = {}
    if usable := (used := usage.f_blocks - usage.f_bfree) + usage.f_bavail:
        values[f"disk_used_{name}"] = 100 * used / usable
    if usage.f_files:
        values[f"disk_inodes_{name}"] = 100 * (1 - usage.f_ffree / usage.f_files)
    return values
