"""As much of Windows as Linux can imitate: its platform name, and the calls that it lacks."""

import sys

from testbed.daemons import Daemons, eventually
from tests.aggregator.support import open_site

AS_ON_WINDOWS = """
import asyncio, fcntl, os, shutil, signal, ssl, subprocess, sys, uuid
from types import SimpleNamespace as Fake
import click, paho.mqtt.client, psutil

psutil.disk_usage = lambda path: Fake(percent=50)
psutil.getloadavg = lambda: (1, 1, 1)
psutil.disk_partitions = lambda all=False: [Fake(device="C", mountpoint="C:\\\\", fstype="NTFS")]
shutil.disk_usage = lambda path: Fake(free=2**40)
sys.modules["msvcrt"] = Fake(LK_NBLCK=fcntl.LOCK_EX, locking=lambda *lock: fcntl.flock(*lock[:2]))
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pwd", "resource", "termios"]))
subprocess.signal = Fake(**vars(signal))
del os.statvfs, os.mkfifo, os.killpg, os.getloadavg, os.pread, os.O_NONBLOCK, signal.SIGKILL
asyncio.SelectorEventLoop.add_signal_handler = asyncio.AbstractEventLoop.add_signal_handler
sys.platform = "win32"

from knockon.cli import main
main()
"""


async def test_an_agent_without_posix_calls_samples_takes_emitted_events_and_stops_cleanly(tmp_path):
    knockon, state = [sys.executable, "-c", AS_ON_WINDOWS], ["--state", tmp_path / "db1"]
    (config := tmp_path / "agent.toml").write_text(
        "interval = 0.1\nsend_every = 0.1\nheartbeat = 3600\n"
        '[[command]]\nname = "slow"\nrun = ["sleep", "99"]\ntimeout = 0.1'
    )
    async with open_site(tmp_path) as site:
        with Daemons(tmp_path) as daemons:
            options = ["--host", "db1", "--broker", site.node.broker_url, "--config", config]
            agent = daemons.run("agent", [*knockon, "agent", *state, *options])
            await eventually(
                lambda: site.samples and {"cpu", "load", "disk_used_c"} <= {*site.samples[-1].values}
            )
            daemons.run("emit", [*knockon, "emit", "deploy", *state])
            await eventually(lambda: {"deploy", "slow_critical"} <= {*site.names()})
            agent.process.terminate()
            await eventually(lambda: site.heartbeat("stopping") and agent.process.poll() == 0)
    assert "Traceback" not in agent.log.read_text()
