"""Disk traffic a second, and how full each mount is in percent."""

import math
import os
import sys
from functools import partial

from knockon.agent.collectors.background import Background
from knockon.agent.collectors.counters import kernel
from knockon.agent.collectors.interface import DeviceRates

ROOT_ATTRIBUTES = ("disk_used_root", "disk_inodes_root")

_IMAGE_FILESYSTEMS = ("squashfs", "iso9660", "cdfs", "erofs", "udf", "")  # The last is an empty drive.
_SPACE_EVERY_S = 10
_SPACE_TIMEOUT_S = 2
_FIND_MOUNTS_EVERY_S = 60


class DiskTraffic:
    def __init__(self) -> None:
        self._rates = DeviceRates()

    def __call__(self) -> dict[str, float]:
        if not (rates := self._rates(kernel.disks())):
            return {}
        read, written, busy_ms = rates
        return {
            "disk_read_bytes": sum(read),
            "disk_write_bytes": sum(written),
            "disk_busy": min(max(busy_ms) / 10, 100),
        }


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
    by_device: dict[str, str] = {}
    for mount in sorted(kernel.mounts(), key=lambda mount: len(mount.path)):
        if mount.filesystem.lower() not in _IMAGE_FILESYSTEMS:
            by_device.setdefault(mount.device, mount.path)
    paths = set(by_device.values())
    if sys.platform == "win32":
        return sorted(paths)
    return sorted(paths - {"/"} if root_is_an_image() else paths | {"/"})  # A container's is on no device.


def root_is_an_image() -> bool:
    """Whether `/` is read-only and has no room, as composefs is on bootc and CoreOS hosts.

    Being read-only is not enough: a sandbox may show the agent a real disk that way.
    """
    if sys.platform == "win32":
        return False
    usage = os.statvfs("/")
    return usage.f_bavail == 0 and bool(usage.f_flag & os.ST_RDONLY)


def space(mount: str) -> dict[str, float]:
    """How full a mount is, as `df` counts it: blocks kept for the administrator are neither used nor free."""
    name = mount.strip("/") or "root"
    if sys.platform == "win32":
        import psutil

        return {f"disk_used_{name}": psutil.disk_usage(mount).percent}
    usage = os.statvfs(mount)
    values = {}
    if usable := (used := usage.f_blocks - usage.f_bfree) + usage.f_bavail:
        values[f"disk_used_{name}"] = 100 * used / usable
    if usage.f_files:
        values[f"disk_inodes_{name}"] = 100 * (1 - usage.f_ffree / usage.f_files)
    return values
