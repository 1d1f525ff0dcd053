"""Collectors read attributes. Each is a module here, and a callable that returns numbers by name."""

import asyncio
import time
from collections.abc import Callable

from knockon.agent.collectors import cpu, memory
from knockon.agent.collectors.background import Background
from knockon.agent.collectors.command import command_in_background
from knockon.agent.collectors.disks import DiskTraffic, Mounts
from knockon.agent.collectors.interface import Collector
from knockon.agent.collectors.log import LogPattern
from knockon.agent.collectors.network import Network
from knockon.agent.collectors.plugin import load_plugin
from knockon.agent.collectors.pressure import Pressure
from knockon.agent.collectors.prometheus import Endpoint, TextFile
from knockon.agent.settings import AgentSettings, CustomSettings
from knockon.core.daemon import Trouble
from knockon.core.wire import MAX_ATTRIBUTES

# How long a sample waits for collectors that can block. A later result goes into the next sample.
_GRACE_S = 0.25
_SYSTEM: dict[str, Callable[[], Collector]] = {
    "cpu": cpu.Cpu,
    "memory": memory.Memory,
    "load": lambda: cpu.load,
    "pressure": Pressure,
    "disks": DiskTraffic,
    "network": Network,
}


class Collectors:
    """The kernel's counters are read in place. Whatever could block gets a thread of its own."""

    def __init__(self, settings: AgentSettings) -> None:
        self._quick = [(_SYSTEM[name](), Trouble(f"collector {name}")) for name in settings.collectors]
        self._mounts = Mounts() if "disks" in settings.collectors else None
        custom: list[tuple[CustomSettings, Collector]] = [
            *((each, TextFile(each)) for each in settings.files),
            *((each, Endpoint(each)) for each in settings.endpoints),
            *((each, LogPattern(each)) for each in settings.logs),
            *((each, load_plugin(each)) for each in settings.plugins),
        ]
        self._slow = list(map(command_in_background, settings.commands))
        self._slow += [Background(each.name, read, each.every, each.timeout) for each, read in custom]
        if settings.processes:
            from knockon.agent.collectors.processes import Processes  # and with it psutil

            self._slow.append(Background("processes", Processes(settings.processes), every=0, timeout=10))
        self._too_many = Trouble("attributes")

    async def read(self) -> dict[str, float]:
        """A reading that fails or hangs is left out, and costs no other."""
        now = time.monotonic()
        slow = self._slow + (self._mounts.collectors(now) if self._mounts else [])
        started = [done for each in slow if (done := each.start_if_due(now))]
        values: dict[str, float] = {}
        for collector, trouble in self._quick:
            try:
                values.update(collector())
                trouble.clear()
            except (OSError, ValueError, LookupError, RuntimeError) as error:
                trouble.report(error)
        if started:
            await asyncio.wait(started, timeout=_GRACE_S)
        for each in slow:
            values.update(each.latest(time.monotonic()))
        if len(values) > MAX_ATTRIBUTES:
            self._too_many.report(
                f"{len(values):,} were read, and only the first {MAX_ATTRIBUTES:,} are kept"
            )
            values = dict(list(values.items())[:MAX_ATTRIBUTES])
        return values
