"""Counters from psutil."""

import psutil

from knockon.agent.collectors.counters import shapes


def cpu() -> shapes.CpuTicks:
    ticks = {name: round(100 * seconds) for name, seconds in psutil.cpu_times()._asdict().items()}
    total = sum(count for name, count in ticks.items() if not name.startswith("guest"))
    return shapes.CpuTicks(total, ticks["idle"], ticks.get("iowait", 0), ticks.get("steal", 0))


def load() -> float:
    return psutil.getloadavg()[0]


def memory() -> shapes.MemoryBytes:
    main, swap = psutil.virtual_memory(), psutil.swap_memory()
    return shapes.MemoryBytes(main.total, main.available, swap.total, swap.free)


def disks() -> dict[str, shapes.DiskCounts]:
    return {
        name: shapes.DiskCounts(each.read_bytes, each.write_bytes, getattr(each, "busy_time", 0))
        for name, each in psutil.disk_io_counters(perdisk=True, nowrap=False).items()
    }


def interfaces() -> dict[str, shapes.InterfaceCounts]:
    return {
        name: shapes.InterfaceCounts(
            each.bytes_recv, each.bytes_sent, each.errin + each.errout, each.dropin + each.dropout
        )
        for name, each in psutil.net_io_counters(pernic=True, nowrap=False).items()
    }


def mounts() -> list[shapes.Mount]:
    remote = [each for each in psutil.disk_partitions(all=True) if each.fstype in shapes.REMOTE_FILESYSTEMS]
    return [
        shapes.Mount(each.device, each.mountpoint, each.fstype) for each in psutil.disk_partitions() + remote
    ]


def stalls() -> dict[str, int]:
    """Only Linux measures pressure."""
    return {}
