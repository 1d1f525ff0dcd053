"""Many real agents in one process, since a process for each would measure the machine's memory."""

import asyncio
import resource
import sys
from pathlib import Path

from knockon.agent.node import Agent
from knockon.agent.settings import AgentSettings
from knockon.core.daemon import run_until_signalled
from tests.daemons import Daemon, Daemons


def start_agents(daemons: Daemons, broker: str, hosts: list[str]) -> Daemon:
    """Each has its state in the folder named after it."""
    return daemons.run(f"agents-{hosts[0]}", [sys.executable, "-m", __name__, daemons.folder, broker, *hosts])


def allow_many_open_files() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


async def _run(stop: asyncio.Event) -> None:
    folder, broker, *hosts = sys.argv[1:]
    async with asyncio.TaskGroup() as group:
        for host in hosts:
            settings = AgentSettings(
                host=host, broker=broker, state=Path(folder, host), default_thresholds=False
            )
            group.create_task(Agent(settings).run(stop))
            await asyncio.sleep(0.005)


if __name__ == "__main__":
    run_until_signalled(_run)
