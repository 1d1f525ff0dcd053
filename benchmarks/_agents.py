"""Many real agents in one process, since a process for each would measure the machine's memory."""

import asyncio
import resource
import sys
from pathlib import Path

from msgspec import structs

from knockon.agent.node import Agent
from knockon.agent.settings import AgentSettings
from knockon.core.daemon import run_until_signalled
from testbed.daemons import Daemon, Daemons


def start_agents(daemons: Daemons, states: Path, broker: str, hosts: list[str]) -> Daemon:
    """Each has its state in a folder named after it, under `states`."""
    return daemons.run(f"agents-{hosts[0]}", [sys.executable, "-m", __name__, states, broker, *hosts])


def allow_many_open_files() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


async def _run(stop: asyncio.Event) -> None:
    folder, broker, *hosts = sys.argv[1:]
    settings = AgentSettings(broker=broker, default_thresholds=False, collectors=("cpu", "memory", "network"))
    agents = [Agent(structs.replace(settings, host=host, state=Path(folder, host))) for host in hosts]
    await asyncio.gather(*(agent.run(stop) for agent in agents))


if __name__ == "__main__":
    run_until_signalled(_run)
