"""Counters from psutil."""

import psutil

from knockon.agent.collectors.counters.shapes import (
    REMOTE_FILESYSTEMS,
    CpuTicks,
    DiskCounts,
    InterfaceCounts,
    MemoryBytes,
    Mount,
)


def cpu() -> CpuTicks:
    ticks = {name: round(100 * seconds) for name, seconds in psutil.cpu_times()._asdict().items()}
    total = sum(count for name, count in ticks.items() if not name.startswith("guest"))
    return CpuTicks(total, ticks["idle"], ticks.get("iowait", 0), ticks.get("steal", 0))


def load() -> float:
    return psutil.getloadavg()[0]


def memory() -> MemoryBytes:
    main, swap = psutil.virtual_memory(), psutil.swap_memory()
    return MemoryBytes(main.total, main.available, swap.total, swap.free)


def disks() -> dict[str, DiskCounts]:
    return {
        name: DiskCounts(each.read_bytes, each.write_bytes, getattr(each, "busy_time", 0))
        for name, each in psutil.disk_io_counters(perdisk=True, nowrap=False).items()
    }


def interfaces() -> dict[str, InterfaceCounts]:
    return {
        name: InterfaceCounts(
            each.bytes_recv, each.bytes_sent, each.errin + each.errout, each.dropin + each.dropout
        )
        for name, each in psutil.net_io_counters(pernic=True, nowrap=False).items()
    }


def mounts() -> list[Mount]:
    remote = [each for each in psutil.disk_partitions(all=True) if each.fstype in REMOTE_FILESYSTEMS]
    return [Mount(each.device, each.mountpoint, each.fstype) for each in psutil.disk_partitions() + remote]


def stalls() -> dict[str, int]:
    """Only Linux measures pressure."""
    return {}
