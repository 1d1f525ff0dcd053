"""The kernel's raw counters.

psutil reads them everywhere but on Linux, where it would be half of all the CPU that an agent uses:
there a few files under /proc are kept open instead. The tests hold the two to the same readings.
"""

import sys

if sys.platform == "linux":
    from knockon.agent.collectors.counters.linux import cpu, disks, interfaces, load, memory, mounts, stalls
else:
    from knockon.agent.collectors.counters.portable import (
        cpu,
        disks,
        interfaces,
        load,
        memory,
        mounts,
        stalls,
    )

__all__ = ["cpu", "disks", "interfaces", "load", "memory", "mounts", "stalls"]
