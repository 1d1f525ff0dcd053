"""Counters from /proc, as proc(5) and the kernel's iostats and psi pages lay them out."""

import os
import re
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from knockon.agent.collectors.counters import shapes

_SECTOR_BYTES = 512  # in /proc/diskstats, whatever the device's own
_MEMORY_FIELDS = (b"MemTotal:", b"MemAvailable:", b"SwapTotal:", b"SwapFree:")


def cpu() -> shapes.CpuTicks:
    # The two guest columns that follow are already counted in `user` and `nice`.
    ticks = list(map(int, _head("stat", 256).split(maxsplit=9)[1:9]))
    return shapes.CpuTicks(sum(ticks), idle=ticks[3], iowait=ticks[4], steal=ticks[7])


def load() -> float:
    return os.getloadavg()[0]


def memory() -> shapes.MemoryBytes:
    words = _head("meminfo", 2048).split()
    return shapes.MemoryBytes._make([1024 * int(words[words.index(name) + 1]) for name in _MEMORY_FIELDS])


def disks() -> dict[str, shapes.DiskCounts]:
    counts = {}
    for line in _lines("diskstats"):
        _, _, name, rest = line.split(maxsplit=3)
        if _is_whole_disk(name):
            row = rest.split()
            counts[name.decode()] = shapes.DiskCounts(
                int(row[2]) * _SECTOR_BYTES, int(row[6]) * _SECTOR_BYTES, int(row[9])
            )
    return counts


def interfaces() -> dict[str, shapes.InterfaceCounts]:
    counts = {}
    for line in _lines("net/dev")[2:]:
        name, _, rest = line.rpartition(b":")
        row = rest.split()
        errors, drops = int(row[2]) + int(row[10]), int(row[3]) + int(row[11])
        counts[os.fsdecode(name.strip())] = shapes.InterfaceCounts(int(row[0]), int(row[8]), errors, drops)
    return counts


def mounts() -> list[shapes.Mount]:
    """Those on a device or a file server."""
    on_devices = [line.strip().decode() for line in _lines("filesystems") if not line.startswith(b"nodev")]
    found = [shapes.Mount._make(map(_unescape, line.split(b" ")[:3])) for line in _lines("self/mounts")]
    return [each for each in found if each.filesystem in (*on_devices, "zfs", *shapes.REMOTE_FILESYSTEMS)]


def stalls() -> dict[str, int]:
    """Microseconds in which some task waited, by resource."""
    # some avg10=0.00 avg60=0.00 avg300=0.00 total=12345
    return {name: int(_head(f"pressure/{name}", 128).split()[4][6:]) for name in _measured_resources()}


@cache
def _measured_resources() -> list[str]:
    found = []
    for name in ("cpu", "io", "memory"):
        with suppress(OSError):  # A kernel can lack the file, or have it and refuse to read it.
            _head(f"pressure/{name}", 1)
            found.append(name)
    return found


@lru_cache(maxsize=4096)
def _is_whole_disk(name: bytes) -> bool:
    """Partitions, and volumes built on disks, would count the same bytes again."""
    return Path("/sys/block", name.decode().replace("/", "!"), "device").exists()


def _unescape(word: bytes) -> str:
    return os.fsdecode(re.sub(rb"\\([0-3][0-7]{2})", lambda match: bytes([int(match[1], 8)]), word))


@cache
def _open(name: str) -> int:
    return os.open(f"/proc/{name}", os.O_RDONLY)


def _head(name: str, size: int) -> bytes:
    """Reading from the start makes the kernel write the file afresh."""
    return os.pread(_open(name), size, 0)


def _lines(name: str) -> list[bytes]:
    text = b""
    while more := os.pread(_open(name), 16384, len(text)):
        text += more
    return text.splitlines()
