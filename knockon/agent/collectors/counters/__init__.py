"""The kernel's raw counters.

psutil reads them everywhere but on Linux, where it would be half of all the CPU that an agent uses:
there a few files under /proc are kept open instead. The tests hold the two to the same readings.
"""

import sys

if sys.platform == "linux":
    from knockon.agent.collectors.counters import linux as kernel
else:
    from knockon.agent.collectors.counters import portable as kernel

__all__ = ["kernel"]
