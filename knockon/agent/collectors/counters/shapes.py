"""What each platform's module returns."""

from typing import NamedTuple

REMOTE_FILESYSTEMS = ("nfs", "nfs4", "cifs", "smb3", "ceph", "lustre", "gpfs", "beegfs", "fuse.glusterfs")


class CpuTicks(NamedTuple):
    """Hundredths of a second, summed over the CPUs."""

    total: int
    idle: int
    iowait: int
    steal: int


class MemoryBytes(NamedTuple):
    total: int
    available: int
    swap_total: int
    swap_free: int


class DiskCounts(NamedTuple):
    read_bytes: int
    write_bytes: int
    busy_ms: int


class InterfaceCounts(NamedTuple):
    rx_bytes: int
    tx_bytes: int
    errors: int
    drops: int


class Mount(NamedTuple):
    device: str
    path: str
    filesystem: str
